//! Removes whatever the catalog's tombstones and scrub rules forbid from the archive, the recall
//! log, the read state and the index.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::app::App;
use crate::archive::{
    ArchiveLock, CatalogRecords, Oid, RemovalRules, StoredSession, TombstoneState,
};
use crate::model::{Session, SessionKey};
use crate::recall::recall_log;
use crate::redact::Redactor;
use crate::snapshot;
use crate::util::files;
use crate::util::progress::Progress;

/// The rules that the last finished purge applied. They are saved in the file `purged`.
#[derive(Default, Serialize, Deserialize)]
struct AppliedRules {
    /// The catalog's tip at that time. While it is the same, the rules need not even be read.
    #[serde(rename = "catalog")]
    catalog_tip: Option<Oid>,
    /// The [`RemovalRules::digest`] of the rules.
    digest: String,
    #[serde(rename = "scrubs")]
    scrub_ids: BTreeSet<String>,
}

impl AppliedRules {
    fn path(app: &App) -> PathBuf {
        app.env.data_dir().join("purged")
    }

    /// Loads the file. If it is missing or invalid, no rule counts as applied.
    fn load(app: &App) -> Self {
        files::load_cache(&Self::path(app)).unwrap_or_default()
    }

    fn save(&self, app: &App) -> Result<()> {
        files::save_cache(&Self::path(app), self)
    }
}

/// Returns whether the catalog has a rule that no finished purge has applied.
pub fn is_purge_pending(app: &App) -> Result<bool> {
    let applied = AppliedRules::load(app);
    let rules = app.archive.removal_rules()?;
    Ok(!rules.is_empty() && rules.digest != applied.digest)
}

/// Purges if the rules have changed since the last finished purge, or with `force` if there are
/// any. Returns how many sessions were removed or rewritten.
pub fn finish_purge(
    app: &App,
    lock: &ArchiveLock,
    force: bool,
    progress: &dyn Progress,
) -> Result<usize> {
    let applied = AppliedRules::load(app);
    if app.archive.catalog_tip()? == applied.catalog_tip && !force {
        return Ok(0);
    }
    let mut rules = app.archive.removal_rules()?;
    let mut changed_count = 0;
    if !rules.is_empty() && (force || rules.digest != applied.digest) {
        let has_new_scrub = rules.scrub_ids() != applied.scrub_ids;
        // Clearing the digest keeps the purge pending if it is killed, even a forced one.
        let pending = AppliedRules {
            scrub_ids: applied.scrub_ids,
            ..AppliedRules::default()
        };
        pending.save(app)?;
        changed_count = propagate_tombstones(app, lock, &mut rules)
            .and_then(|()| purge_everywhere(app, lock, &rules, has_new_scrub, progress))
            .context("the purge is not finished; `deja gc` tries again")?;
        rules = app.archive.removal_rules()?;
    }
    let applied = AppliedRules {
        catalog_tip: app.archive.catalog_tip()?,
        scrub_ids: rules.scrub_ids(),
        digest: rules.digest,
    };
    applied.save(app)?;
    Ok(changed_count)
}

/// The metadata of one archived copy of a session.
struct CopyMetadata {
    /// The key under which the agent knows the copy, which a rebuild may have changed.
    native_key: SessionKey,
    session: Session,
}

/// Gives their own tombstones to the subagents, the forks and the rebuilt copies of forgotten
/// sessions. This must come first, because the purge removes the records that link them.
fn propagate_tombstones(app: &App, lock: &ArchiveLock, rules: &mut RemovalRules) -> Result<()> {
    let copies = read_all_copies(app, rules)?;
    let mut records = CatalogRecords::new();
    let now = Timestamp::now();
    // A new tombstone can reach further descendants, so repeat until none is added.
    let mut has_added = true;
    while has_added {
        has_added = false;
        for copy in &copies {
            let Some((state, cause)) = rules.tombstone_for(&copy.session) else {
                continue;
            };
            let native_key = (state == TombstoneState::Forgotten).then(|| copy.native_key.clone());
            for key in std::iter::once(copy.session.key()).chain(native_key) {
                let is_stronger = rules
                    .own_tombstone(&key)
                    .is_none_or(|(recorded, _)| (recorded as u8) < state as u8);
                if is_stronger {
                    rules.add_tombstone(key, (state, Some(cause.clone())), now, &mut records)?;
                    has_added = true;
                }
            }
        }
    }
    app.archive
        .commit_catalog_records(lock, &records, "Forget what belongs to forgotten sessions")
}

/// Reads the metadata of every copy in the archive. A damaged one is an error unless it is
/// forgotten, since forgetting is also the way to get rid of a damaged session.
fn read_all_copies(app: &App, rules: &RemovalRules) -> Result<Vec<CopyMetadata>> {
    let mut copies = Vec::new();
    for (project, tip) in app.archive.tips()? {
        let repo = app.archive.open_repo(&project)?;
        let tip = tip.map_err(anyhow::Error::msg)?;
        for (location, tree) in app.archive.project_contents(&project, tip)?.sessions {
            match StoredSession::open(repo.clone(), tree).and_then(|stored| stored.session()) {
                Ok(session) => copies.push(CopyMetadata {
                    native_key: location.native_key(),
                    session,
                }),
                Err(_) if rules.is_forgotten(&location.key) => {}
                Err(error) => return Err(error.context(format!("session {}", location.key))),
            }
        }
    }
    Ok(copies)
}

/// Purges every repository and everything derived from them. Returns how many sessions changed.
fn purge_everywhere(
    app: &App,
    lock: &ArchiveLock,
    rules: &RemovalRules,
    has_new_scrub: bool,
    progress: &dyn Progress,
) -> Result<usize> {
    let tips = app.archive.tips()?;
    progress.start("Purging", tips.len() as u64);
    app.archive.empty_trash(lock)?;
    let mut changed = HashSet::new();
    for (project, tip) in tips {
        let tip = tip.map_err(anyhow::Error::msg)?;
        changed.extend(
            app.archive
                .purge_repository(lock, &project, tip, rules, has_new_scrub)?,
        );
        progress.advance(1);
    }

    purge_recall_log(app, rules, &changed)?;
    files::create_private_dir(&app.env.cache_dir())?;
    snapshot::purge_read_state(app, lock, has_new_scrub)?;
    // The index is rebuilt, because deleting a passage only hides it and leaves its words on disk.
    files::remove_if_exists(&app.index_dir())?;
    app.update_index(lock, true, progress)?;
    Ok(changed.len())
}

/// Drops the recall log's entries that cite a purged session, and scrubs the text of the rest.
fn purge_recall_log(app: &App, rules: &RemovalRules, changed: &HashSet<SessionKey>) -> Result<()> {
    let scrubber = Redactor::new(false).with_scrubs(&rules.scrubs);
    recall_log::purge(&app.env, |mut entry| {
        let cites_forgotten = entry
            .cited
            .iter()
            .filter_map(|key| key.split_once(':'))
            .any(|(agent, id)| rules.own_tombstone(&SessionKey::new(agent, id)).is_some());
        // A quotation may be cut off within a scrubbed string, where no rule would find it.
        let cites_changed = changed
            .iter()
            .any(|key| entry.cited.contains(&key.to_string()));
        entry.text = scrubber.redact_str(&entry.text).into_owned();
        (!cites_forgotten && !cites_changed).then_some(entry)
    })
}
