//! `forget` and `scrub`: the only ways in which anything leaves the archive.
//!
//! Each records its rule first. The purge that follows can be killed at any point, and the next
//! command that writes finishes it.

mod finish_purge;

use std::collections::{HashMap, HashSet};

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;

pub use finish_purge::{finish_purge, is_purge_pending};

use crate::app::App;
use crate::archive::{ArchiveLock, CatalogRecords, RemovalRules, TombstoneState};
use crate::history::History;
use crate::index::SessionRow;
use crate::model::{SessionKey, SessionKind};
use crate::redact::ScrubFingerprint;
use crate::util::progress::Progress;
use crate::util::text::pluralize;

#[derive(Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ForgetEffect {
    Chosen,
    /// A sub-agent or a side question, a note made from it, or a continuation that is stored with the session.
    #[serde(rename = "part")]
    PartOfChosen,
    /// A fork, which loses the turns that it inherited and keeps its own.
    #[serde(rename = "inherited-turns")]
    LosesInheritedTurns,
}

/// All that forgetting these sessions touches.
pub fn affected_sessions<'h>(
    history: &'h History,
    chosen: &[&'h SessionRow],
) -> Result<Vec<(&'h SessionRow, ForgetEffect)>> {
    let keys: HashSet<_> = chosen.iter().map(|row| &row.key).collect();
    if let Some(row) = chosen
        .iter()
        .find(|row| !keys.contains(&row.archived_key()))
    {
        let (id, session) = (history.short_id(row), row.archived_key().id);
        bail!(
            "{id} is another machine's continuation of {session}, and is stored with it; forget {session} to remove both"
        );
    }
    let mut children: HashMap<SessionKey, Vec<&SessionRow>> = HashMap::new();
    for row in history
        .index
        .table
        .all_rows()
        .map(|(_, row)| row)
        .filter(|row| !keys.contains(&row.key))
    {
        if let Some(parent) = row.parent_key().or(row.key.owning_session()) {
            children.entry(parent).or_default().push(row);
        }
    }
    let mut reached: Vec<_> = chosen
        .iter()
        .map(|row| (*row, ForgetEffect::Chosen))
        .collect();
    let mut next = 0;
    while let Some(&(parent, reach)) = reached.get(next) {
        for row in children.remove(&parent.key).unwrap_or_default() {
            let is_inside = row.kind == SessionKind::Subagent
                || row.key.owning_session().is_some()
                || row.diverged_copy.is_some()
                || row.note_state.is_some();
            if is_inside && reach != ForgetEffect::LosesInheritedTurns {
                reached.push((row, ForgetEffect::PartOfChosen));
            } else {
                reached.push((row, ForgetEffect::LosesInheritedTurns));
            }
        }
        next += 1;
    }
    Ok(reached)
}

pub fn forget(
    deja: &App,
    lock: &ArchiveLock,
    keys: &[SessionKey],
    progress: &dyn Progress,
) -> Result<()> {
    let message = format!("Forget {}", pluralize(keys.len(), "session"));
    record_tombstones(deja, lock, keys, TombstoneState::Forgotten, &message)?;
    finish_purge(deja, lock, false, progress).map(drop)
}

/// Lets the session be archived again, from a source that still has it.
pub fn unforget(deja: &App, lock: &ArchiveLock, key: &SessionKey) -> Result<()> {
    record_tombstones(
        deja,
        lock,
        std::slice::from_ref(key),
        TombstoneState::Lifted,
        "Unforget a session",
    )
}

fn record_tombstones(
    deja: &App,
    lock: &ArchiveLock,
    keys: &[SessionKey],
    fate: TombstoneState,
    message: &str,
) -> Result<()> {
    let (mut rules, mut records, now) = (
        deja.archive.removal_rules()?,
        CatalogRecords::new(),
        Timestamp::now(),
    );
    for key in keys {
        rules.add_tombstone(key.clone(), (fate, None), now, &mut records)?;
    }
    deja.archive.commit_catalog_records(lock, &records, message)
}

/// Returns how many sessions held the string.
pub fn scrub(
    deja: &App,
    lock: &ArchiveLock,
    secret: &str,
    progress: &dyn Progress,
) -> Result<usize> {
    let fingerprint = ScrubFingerprint::of(secret)?;
    if !deja
        .archive
        .removal_rules()?
        .scrubs
        .iter()
        .any(|rule| rule.matches(secret))
    {
        deja.archive.commit_catalog_records(
            lock,
            &RemovalRules::scrub_record(&fingerprint)?,
            "Scrub a string",
        )?;
    }
    finish_purge(deja, lock, false, progress)
}

/// A session that the user has forgotten. One that deja-vu forgot has no time.
pub struct ForgottenSession {
    pub key: SessionKey,
    pub time: Option<Timestamp>,
}

pub fn forgotten_sessions(deja: &App) -> Result<Vec<ForgottenSession>> {
    let stones = deja.archive.removal_rules()?.tombstones.into_iter();
    let own = stones
        .filter(|(_, stone)| stone.state == TombstoneState::Forgotten && stone.cause.is_none());
    let mut all: Vec<_> = own
        .map(|(key, stone)| ForgottenSession {
            key,
            time: Some(stone.time),
        })
        .collect();
    let listed: HashSet<_> = all
        .iter()
        .map(|one| one.key.to_string().to_lowercase())
        .collect();
    let older = deja
        .exclusions
        .deja_vu_tombstones()
        .filter(|line| !listed.contains(*line));
    let older = older.filter_map(|line| line.split_once(':'));
    all.extend(older.map(|(harness, id)| ForgottenSession {
        key: SessionKey::new(harness, id),
        time: None,
    }));
    Ok(all)
}

/// Takes an id or its start, as for a session that is still there.
pub fn find_forgotten(deja: &App, wanted: &str) -> Result<SessionKey> {
    let wanted = wanted.trim().to_lowercase();
    let names = |key: &SessionKey| {
        [
            key.to_string(),
            key.id.clone(),
            key.id_without_prefix().to_owned(),
        ]
        .map(|name| name.to_lowercase())
    };
    let mut keys: Vec<_> = forgotten_sessions(deja)?
        .into_iter()
        .map(|one| one.key)
        .collect();
    keys.retain(|key| {
        !wanted.is_empty() && names(key).iter().any(|name| name.starts_with(&wanted))
    });
    if keys.iter().any(|key| names(key).contains(&wanted)) {
        keys.retain(|key| names(key).contains(&wanted));
    }
    ensure!(
        !keys.is_empty(),
        "no forgotten session has the id {wanted:?}; `deja forget --list` shows them"
    );
    ensure!(
        keys.len() == 1,
        "{wanted:?} fits {} forgotten sessions; give more of the id",
        keys.len()
    );
    Ok(keys.remove(0))
}
