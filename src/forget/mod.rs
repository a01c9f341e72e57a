//! `forget` and `scrub`: the only ways in which anything leaves the archive.
//!
//! Each records its rule first. The purge that follows can be killed at any point, and the next
//! command that writes finishes it.

mod purge;

use std::collections::{HashMap, HashSet};

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;

pub use purge::{finish, is_pending};

use crate::app::Deja;
use crate::archive::{Fate, Lock, Records, Rules};
use crate::history::History;
use crate::index::Row;
use crate::model::{Kind, SessionKey};
use crate::redact::Fingerprint;
use crate::util::progress::Progress;
use crate::util::text::count;

#[derive(Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reach {
    Chosen,
    /// A sub-agent or a side question, a note made from it, or a continuation that is stored with the session.
    Part,
    /// A fork, which loses the turns that it inherited and keeps its own.
    InheritedTurns,
}

/// All that forgetting these sessions touches.
pub fn reach<'h>(history: &'h History, chosen: &[&'h Row]) -> Result<Vec<(&'h Row, Reach)>> {
    let keys: HashSet<_> = chosen.iter().map(|row| &row.key).collect();
    if let Some(row) = chosen.iter().find(|row| !keys.contains(&row.stored_key())) {
        let (id, session) = (history.short_id(row), row.stored_key().id);
        bail!(
            "{id} is another machine's continuation of {session}, and is stored with it; forget {session} to remove both"
        );
    }
    let mut children: HashMap<SessionKey, Vec<&Row>> = HashMap::new();
    for row in history
        .index
        .table
        .all_rows()
        .map(|(_, row)| row)
        .filter(|row| !keys.contains(&row.key))
    {
        if let Some(parent) = row.parent_key().or(row.key.owner()) {
            children.entry(parent).or_default().push(row);
        }
    }
    let mut reached: Vec<_> = chosen.iter().map(|row| (*row, Reach::Chosen)).collect();
    let mut next = 0;
    while let Some(&(parent, reach)) = reached.get(next) {
        for row in children.remove(&parent.key).unwrap_or_default() {
            let is_inside = row.kind == Kind::Subagent
                || row.key.owner().is_some()
                || row.parting.is_some()
                || row.note.is_some();
            if is_inside && reach != Reach::InheritedTurns {
                reached.push((row, Reach::Part));
            } else {
                reached.push((row, Reach::InheritedTurns));
            }
        }
        next += 1;
    }
    Ok(reached)
}

pub fn forget(
    deja: &Deja,
    lock: &Lock,
    keys: &[SessionKey],
    progress: &dyn Progress,
) -> Result<()> {
    let message = format!("Forget {}", count(keys.len(), "session"));
    record(deja, lock, keys, Fate::Forgotten, &message)?;
    finish(deja, lock, false, progress).map(drop)
}

/// Lets the session be archived again, from a source that still has it.
pub fn unforget(deja: &Deja, lock: &Lock, key: &SessionKey) -> Result<()> {
    record(
        deja,
        lock,
        std::slice::from_ref(key),
        Fate::Lifted,
        "Unforget a session",
    )
}

fn record(deja: &Deja, lock: &Lock, keys: &[SessionKey], fate: Fate, message: &str) -> Result<()> {
    let (mut rules, mut records, now) = (deja.archive.rules()?, Records::new(), Timestamp::now());
    for key in keys {
        rules.set(key.clone(), (fate, None), now, &mut records)?;
    }
    deja.archive.record(lock, &records, message)
}

/// Returns how many sessions held the string.
pub fn scrub(deja: &Deja, lock: &Lock, secret: &str, progress: &dyn Progress) -> Result<usize> {
    let fingerprint = Fingerprint::of(secret)?;
    if !deja
        .archive
        .rules()?
        .scrubs
        .iter()
        .any(|rule| rule.is_of(secret))
    {
        deja.archive
            .record(lock, &Rules::scrub_record(&fingerprint)?, "Scrub a string")?;
    }
    finish(deja, lock, false, progress)
}

/// A session that the user has forgotten. One that deja-vu forgot has no time.
pub struct Forgotten {
    pub key: SessionKey,
    pub time: Option<Timestamp>,
}

pub fn forgotten(deja: &Deja) -> Result<Vec<Forgotten>> {
    let stones = deja.archive.rules()?.tombstones.into_iter();
    let own = stones.filter(|(_, stone)| stone.state == Fate::Forgotten && stone.cause.is_none());
    let mut all: Vec<_> = own
        .map(|(key, stone)| Forgotten {
            key,
            time: Some(stone.time),
        })
        .collect();
    let listed: HashSet<_> = all
        .iter()
        .map(|one| one.key.to_string().to_lowercase())
        .collect();
    let older = deja
        .privacy
        .deja_vu_tombstones()
        .filter(|line| !listed.contains(*line));
    let older = older.filter_map(|line| line.split_once(':'));
    all.extend(older.map(|(harness, id)| Forgotten {
        key: SessionKey::new(harness, id),
        time: None,
    }));
    Ok(all)
}

/// Takes an id or its start, as for a session that is still there.
pub fn find_forgotten(deja: &Deja, wanted: &str) -> Result<SessionKey> {
    let wanted = wanted.trim().to_lowercase();
    let names = |key: &SessionKey| {
        [
            key.to_string(),
            key.id.clone(),
            key.distinct_id().to_owned(),
        ]
        .map(|name| name.to_lowercase())
    };
    let mut keys: Vec<_> = forgotten(deja)?.into_iter().map(|one| one.key).collect();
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
