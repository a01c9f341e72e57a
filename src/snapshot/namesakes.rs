//! Keeps apart the subagents of different sessions that have the same id.
//!
//! Some agents make a subagent's id unique only within its session. The first subagent with an id
//! keeps it, and any other is archived as `<parent>:<id>`. They would otherwise be merged into one
//! session, and forgetting either parent would take both.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use rayon::prelude::*;

use super::capture::Capturer;
use super::read_state::ReadState;
use crate::agents::Source;
use crate::app::App;
use crate::archive::{ArchiveLock, RemovalRules, TombstoneState};
use crate::model::{Session, SessionKey};

/// Sets [`Source::owner`] on each changed source whose id belongs to another session's subagent.
pub fn separate_namesakes(
    app: &App,
    lock: &ArchiveLock,
    state: &ReadState,
    sources: &mut [Source],
) -> Result<()> {
    let mut changed: Vec<_> = sources
        .iter_mut()
        .filter(|source| state.has_changed(source) && !source.id.contains(':'))
        .collect();
    if changed.is_empty() {
        return Ok(());
    }
    // The order decides which of two new subagents keeps the id.
    changed.sort_by(|a, b| a.log.cmp(&b.log));
    let rules = app.archive.removal_rules()?;
    let known = KnownIds::new(app, state, &rules, &changed);

    // Only reading a source shows its parent, so that is done just for the ids that may be shared.
    let spool = app.archive.new_spool(lock)?;
    let capturer =
        std::sync::LazyLock::new(|| Capturer::new(app, &rules, &spool, state.original_ids.clone()));
    let find_parent = |source: &Source| {
        // A faulty setting or an unreadable source is reported when the source is archived.
        let capturer = capturer.as_ref().ok()?;
        let session = capturer.capture(source, None, None).ok()?.version?.session;
        session.subagent_parent_id().map(str::to_owned)
    };
    let parents: Vec<_> = changed
        .par_iter()
        .map(|source| known.may_be_shared(source).then(|| find_parent(source))?)
        .collect();

    let mut first_parents = HashMap::new();
    for (source, parent) in changed.into_iter().zip(parents) {
        let Some(parent) = parent else { continue };
        let key = source.key();
        if known.needs_parent_in_id(&key, &parent)
            || *first_parents.entry(key).or_insert_with(|| parent.clone()) != parent
        {
            source.owner = Some(parent);
        }
    }
    Ok(())
}

/// What the archive, the tombstones and the changed sources say about who has which id.
struct KnownIds<'a> {
    app: &'a App,
    state: &'a ReadState,
    rules: &'a RemovalRules,
    /// The keys that several changed sources have, or that occur with a parent in the id.
    contested: HashSet<SessionKey>,
}

impl<'a> KnownIds<'a> {
    fn new(
        app: &'a App,
        state: &'a ReadState,
        rules: &'a RemovalRules,
        changed: &[&mut Source],
    ) -> Self {
        let without_parent = |key: &SessionKey| {
            let (_, id) = key.id.split_once(':')?;
            Some(SessionKey::new(&key.agent, id))
        };
        let recorded_keys = state.sessions.keys().chain(rules.tombstones.keys());
        let mut contested: HashSet<_> = recorded_keys.filter_map(without_parent).collect();
        let mut seen = HashSet::new();
        contested.extend(
            changed
                .iter()
                .filter_map(|source| seen.replace(source.key())),
        );
        Self {
            app,
            state,
            rules,
            contested,
        }
    }

    /// Returns whether the source's id may belong to a subagent of another session.
    fn may_be_shared(&self, source: &Source) -> bool {
        let (key, path) = (source.key(), source.log.to_string_lossy());
        match self.archived_subagent(&key) {
            Some(archived) => archived.path != path,
            // A log whose path names the forgotten session is that session's own subagent.
            None => {
                self.contested.contains(&key)
                    || self
                        .forgotten_with(&key)
                        .is_some_and(|session| !path.contains(&session.id))
            }
        }
    }

    /// Returns whether the subagent of `parent` is already known as `<parent>:<id>`, or another
    /// session's subagent has the plain id.
    fn needs_parent_in_id(&self, key: &SessionKey, parent: &str) -> bool {
        let with_parent = SessionKey::new(&key.agent, format!("{parent}:{}", key.id));
        if self.state.sessions.contains_key(&with_parent)
            || self.rules.tombstones.contains_key(&with_parent)
        {
            return true;
        }
        match self.archived_subagent(key) {
            Some(archived) => archived.subagent_parent_id() != Some(parent),
            None => {
                self.forgotten_with(key).is_some()
                    && !self
                        .rules
                        .is_forgotten(&SessionKey::new(&key.agent, parent))
            }
        }
    }

    /// Returns this machine's archived session with this key, if it is a subagent.
    fn archived_subagent(&self, key: &SessionKey) -> Option<Session> {
        let copy = self.state.sessions.get(key)?;
        let stored = self.app.archive.open_session(&copy.project, copy.tree);
        let session = stored.and_then(|stored| stored.session()).ok()?;
        session.subagent_parent_id().is_some().then_some(session)
    }

    /// Returns the session that the user forgot, if the one with this key only went with it.
    fn forgotten_with<'k>(&'k self, key: &'k SessionKey) -> Option<&'k SessionKey> {
        match self.rules.own_tombstone(key)? {
            (TombstoneState::Forgotten, cause) if cause != key => Some(cause),
            _ => None,
        }
    }
}
