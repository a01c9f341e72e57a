//! Finds the sessions behind an id that was typed for a forget or an unforget.
//!
//! An id is matched against the sessions that are gone as well as those that are there. A command
//! that is run twice therefore means the same session both times.

use std::collections::HashSet;

use anyhow::{Result, anyhow, bail};

use crate::archive::TombstoneState;
use crate::history::{History, is_exact_id, matches_id_prefix};
use crate::index::SessionRow;
use crate::model::SessionKey;
use crate::util::text::ellipsize;

/// The error for an ambiguous id lists at most this many sessions.
const MAX_LISTED_CANDIDATES: usize = 10;
const CANDIDATE_TITLE_BYTES: usize = 60;

/// The sessions that a typed id fits.
pub struct NamedSessions<'h> {
    pub archived: Vec<&'h SessionRow>,
    /// The sessions that an earlier forget has removed.
    pub forgotten: Vec<SessionKey>,
}

/// Finds the session that `typed` names, or with `all_matches` every session that it fits.
pub fn sessions_to_forget<'h>(
    history: &'h History,
    typed: &str,
    agent: Option<&str>,
    all_matches: bool,
) -> Result<NamedSessions<'h>> {
    let typed = typed.trim();
    let mut archived = history.find_sessions(typed, agent);
    let mut forgotten = forgotten_keys(history)?;
    forgotten.retain(|key| fits(key, typed, agent));
    // A session whose purge is unfinished is in both lists. deja-vu's keys are in lower case.
    let lowercase = |key: &SessionKey| key.to_string().to_lowercase();
    let mut seen: HashSet<_> = archived.iter().map(|row| lowercase(&row.key)).collect();
    forgotten.retain(|key| seen.insert(lowercase(key)));

    let names_archived = history.archived_id(typed) != typed
        || archived
            .iter()
            .any(|row| is_exact_id(&row.key, typed) || row.labels.has_name(typed));
    if names_archived || forgotten.iter().any(|key| is_exact_id(key, typed)) {
        forgotten.retain(|key| is_exact_id(key, typed));
        archived.retain(|_| names_archived);
    }
    match archived.len() + forgotten.len() {
        0 => bail!("no session has the id {typed:?}; `deja log --all` lists them"),
        2.. if !all_matches && !archived.is_empty() => {
            let archived = archived.iter().map(|row| {
                (
                    &row.key,
                    ellipsize(&row.title, CANDIDATE_TITLE_BYTES).to_string(),
                )
            });
            let forgotten = forgotten.iter().map(|key| (key, "(forgotten)".to_owned()));
            Err(ambiguous_id_error(
                typed,
                archived.chain(forgotten).collect(),
            ))
        }
        _ => Ok(NamedSessions {
            archived,
            forgotten,
        }),
    }
}

/// The session that was named for an unforget.
pub enum UnforgetTarget {
    Forgotten(SessionKey),
    /// The session was never forgotten, or has been let back in already.
    NotForgotten(SessionKey),
}

/// Finds the one session that `typed` names for an unforget.
pub fn session_to_unforget(
    history: &History,
    typed: &str,
    agent: Option<&str>,
) -> Result<UnforgetTarget> {
    let typed = typed.trim();
    let rules = history.app.archive.removal_rules()?;
    let listed = super::forgotten_sessions(history.app)?;
    let chosen: HashSet<_> = listed.iter().map(|session| &session.key).collect();

    let mut keys: Vec<_> = chosen.iter().copied().collect();
    keys.extend(rules.tombstones.iter().filter_map(|(key, tombstone)| {
        (tombstone.state == TombstoneState::Lifted || is_exact_id(key, typed)).then_some(key)
    }));
    // The whole id of an archived session must not stand for a longer one that is forgotten.
    let archived = history.rows().map(|(_, row)| &row.key);
    keys.extend(archived.filter(|key| is_exact_id(key, typed)));
    keys.retain(|key| fits(key, typed, agent));
    if keys.iter().any(|key| is_exact_id(key, typed)) {
        keys.retain(|key| is_exact_id(key, typed));
    }
    keys.sort_by_cached_key(|key| (key.to_string().to_lowercase(), !chosen.contains(key)));
    keys.dedup_by_key(|key| key.to_string().to_lowercase());

    match keys[..] {
        [] => bail!("no forgotten session has the id {typed:?}; `deja forget --list` shows them"),
        [key] if chosen.contains(key) => Ok(UnforgetTarget::Forgotten(key.clone())),
        [key] => match rules.own_tombstone(key) {
            Some((_, cause)) => {
                bail!("{key} went with {cause}; run `deja forget --unforget {cause}`")
            }
            None => Ok(UnforgetTarget::NotForgotten(key.clone())),
        },
        _ => {
            let describe = |key| match chosen.contains(key) {
                true => (key, "(forgotten)".to_owned()),
                false => (key, "(not forgotten)".to_owned()),
            };
            Err(ambiguous_id_error(
                typed,
                keys.into_iter().map(describe).collect(),
            ))
        }
    }
}

/// Returns the keys of all forgotten sessions, including those that went with another.
fn forgotten_keys(history: &History) -> Result<Vec<SessionKey>> {
    let rules = history.app.archive.removal_rules()?;
    let with_tombstone = rules
        .tombstones
        .keys()
        .filter(|key| rules.is_forgotten(key));
    let listed = super::forgotten_sessions(history.app)?;
    let listed = listed.into_iter().map(|session| session.key);
    Ok(with_tombstone.cloned().chain(listed).collect())
}

fn fits(key: &SessionKey, typed: &str, agent: Option<&str>) -> bool {
    agent.is_none_or(|agent| key.agent == agent)
        && matches_id_prefix(key, typed)
        && !key.is_label_change()
}

/// Lists the candidates by their whole keys, each with a remark.
fn ambiguous_id_error(typed: &str, candidates: Vec<(&SessionKey, String)>) -> anyhow::Error {
    let listed: String = candidates
        .iter()
        .take(MAX_LISTED_CANDIDATES)
        .map(|(key, remark)| format!("\n  {key}  {remark}"))
        .collect();
    anyhow!(
        "{typed:?} fits {} sessions, so nothing was changed; give more of the id:{listed}",
        candidates.len()
    )
}
