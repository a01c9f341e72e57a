//! Applies the exclusions to the sessions that a snapshot has read, and remembers which rules have
//! kept each one out.

use std::collections::HashMap;

use anyhow::Result;

use super::capture::ArchivedVersion;
use super::capture_result::SessionVersion;
use super::read_state::{LeftOutSessions, ReadState};
use crate::app::App;
use crate::archive::{ObjectSpool, SessionDraft};
use crate::model::{Session, SessionKey};
use crate::privacy::{Purpose, RuleId, SessionOutline};
use crate::util::env::Env;

/// deja 0.1 recorded at most this many of a session's directories.
const FORMER_DIRECTORY_LIMIT: usize = 32;

/// Returns the sessions that the last snapshots left out. It reads only the cache.
pub fn left_out_sessions(env: &Env) -> LeftOutSessions {
    ReadState::load(env).left_out
}

/// Returns the rules that match the session's directories, if any of them keeps it out.
pub fn rules_excluding(app: &App, version: &SessionVersion) -> Option<Vec<RuleId>> {
    // Redaction may have changed the very name that a rule is about.
    let directories = || {
        version
            .session
            .directories
            .iter()
            .chain(&version.unredacted_directories)
    };
    let exclusions = &app.exclusions;
    let is_excluded = directories().any(|path| exclusions.excludes_directory(Purpose::Local, path));
    let rule_sets = exclusions.rule_sets(Purpose::Sync);
    is_excluded.then(|| {
        rule_sets
            .flat_map(|rules| rules.rules_matching(directories()))
            .collect()
    })
}

/// Returns whether each session is excluded, itself or through an ancestor. The ancestor may be
/// among `sessions`, in the archive, or left out of it.
pub fn are_excluded(app: &App, state: &ReadState, sessions: &[&Session]) -> Vec<bool> {
    if app.exclusions.is_empty(Purpose::Local) {
        return vec![false; sessions.len()];
    }
    let by_key: HashMap<_, _> = sessions
        .iter()
        .map(|session| (session.key(), *session))
        .collect();
    let find_session = |key: &SessionKey| {
        if state.left_out.contains_key(key) {
            return Some(SessionOutline::left_out(key.clone()));
        }
        if let Some(session) = by_key.get(key) {
            return Some(SessionOutline::of(session));
        }
        let copy = state.sessions.get(key)?;
        let stored = app.archive.open_session(&copy.project, copy.tree).ok()?;
        Some(SessionOutline::of(&stored.session().ok()?))
    };
    let is_excluded = |session: &&Session| {
        let outline = SessionOutline::of(session);
        app.exclusions
            .excludes_session(Purpose::Local, outline, find_session)
    };
    sessions.iter().map(is_excluded).collect()
}

/// Completes the directories of an excluded session that deja 0.1 archived with only the first of
/// them, so that it is hidden and not sent. Nothing else of the `excluded` version is taken.
pub fn complete_directories<'s>(
    archived: &ArchivedVersion,
    excluded: &Session,
    spool: &'s ObjectSpool,
) -> Result<Option<SessionVersion<'s>>> {
    let mut session = archived.stored.session()?;
    if session.directories.len() != FORMER_DIRECTORY_LIMIT {
        return Ok(None);
    }
    session.directories.clone_from(&excluded.directories);
    let mut draft = SessionDraft::new(Some(&archived.stored), spool.new_staging())?;
    draft.set_session(&session)?;
    let (tree, objects) = draft.finish()?;
    Ok(Some(SessionVersion {
        session,
        unredacted_directories: Vec::new(),
        tree,
        objects,
        new_turn_count: 0,
        is_records_only: false,
    }))
}
