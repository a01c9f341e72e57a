//! Makes the archive, the index, the read state and the recall log obey the catalog's rules.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::app::App;
use crate::archive::{ArchiveLock, CatalogRecords, Oid, RemovalRules, TombstoneState};
use crate::model::{Session, SessionKey};
use crate::recall::journal;
use crate::redact::Redactor;
use crate::snapshot;
use crate::util::files;
use crate::util::progress::Progress;

/// The rules that the last finished purge applied.
#[derive(Default, Serialize, Deserialize)]
struct AppliedRules {
    /// Spares reading the rules when the catalog has not moved.
    catalog: Option<Oid>,
    digest: String,
    scrubs: BTreeSet<String>,
}

fn applied_rules_path(deja: &App) -> PathBuf {
    deja.env.data_dir().join("purged")
}

pub fn is_purge_pending(deja: &App) -> Result<bool> {
    let applied: AppliedRules = files::load_cache(&applied_rules_path(deja)).unwrap_or_default();
    let rules = deja.archive.removal_rules()?;
    Ok(!rules.is_empty() && rules.digest != applied.digest)
}

/// Returns how many sessions changed. `force` looks even if no rule is new.
pub fn finish_purge(
    deja: &App,
    lock: &ArchiveLock,
    force: bool,
    progress: &dyn Progress,
) -> Result<usize> {
    let applied: AppliedRules = files::load_cache(&applied_rules_path(deja)).unwrap_or_default();
    if deja.archive.catalog_tip()? == applied.catalog && !force {
        return Ok(0);
    }
    let (mut rules, mut changed) = (deja.archive.removal_rules()?, 0);
    if !rules.is_empty() && (force || rules.digest != applied.digest) {
        let scrub = rules.scrub_ids() != applied.scrubs;
        // Until this purge has finished too, a kill must leave it pending.
        files::save_cache(
            &applied_rules_path(deja),
            &AppliedRules {
                scrubs: applied.scrubs,
                ..AppliedRules::default()
            },
        )?;
        let purged = propagate_tombstones(deja, lock, &mut rules)
            .and_then(|()| purge_everywhere(deja, lock, &rules, scrub, progress));
        changed = purged.context("the purge is not finished; `deja gc` tries again")?;
        rules = deja.archive.removal_rules()?;
    }
    let applied = AppliedRules {
        catalog: deja.archive.catalog_tip()?,
        scrubs: rules.scrub_ids(),
        digest: rules.digest,
    };
    files::save_cache(&applied_rules_path(deja), &applied)?;
    Ok(changed)
}

/// Gives a tombstone to all that follows from one: sub-agents, forks, and the ids of rebuilt copies.
/// Those must outlast the records from which they can be told.
fn propagate_tombstones(deja: &App, lock: &ArchiveLock, rules: &mut RemovalRules) -> Result<()> {
    let mut copies: Vec<(SessionKey, Session)> = Vec::new();
    for (id, tip) in deja.archive.tips()? {
        let repo = deja.archive.open_repo(&id)?;
        for (slot, tree) in deja
            .archive
            .project_contents(&id, tip.map_err(anyhow::Error::msg)?)?
            .sessions
        {
            match crate::archive::StoredSession::open(repo.clone(), tree)
                .and_then(|stored| stored.session())
            {
                Ok(session) => copies.push((slot.native_key(), session)),
                // Forgetting is also how a damaged session is got rid of.
                Err(_) if rules.is_forgotten(&slot.key) => {}
                Err(error) => return Err(error.context(format!("session {}", slot.key))),
            }
        }
    }
    let (mut records, now, mut growing) = (CatalogRecords::new(), Timestamp::now(), true);
    while std::mem::take(&mut growing) {
        for (native, session) in &copies {
            let Some((fate, cause)) = rules.tombstone_for(session) else {
                continue;
            };
            let native = (fate == TombstoneState::Forgotten).then(|| native.clone());
            for key in [session.key()].into_iter().chain(native) {
                if rules
                    .own_tombstone(&key)
                    .is_none_or(|(recorded, _)| (recorded as u8) < fate as u8)
                {
                    rules.add_tombstone(key, (fate, Some(cause.clone())), now, &mut records)?;
                    growing = true;
                }
            }
        }
    }
    deja.archive
        .commit_catalog_records(lock, &records, "Forget what belongs to forgotten sessions")
}

fn purge_everywhere(
    deja: &App,
    lock: &ArchiveLock,
    rules: &RemovalRules,
    scrub: bool,
    progress: &dyn Progress,
) -> Result<usize> {
    let (tips, mut changed) = (deja.archive.tips()?, HashSet::new());
    progress.start("Purging", tips.len() as u64);
    deja.archive.empty_trash(lock)?;
    for (id, tip) in tips {
        changed.extend(deja.archive.purge_repository(
            lock,
            &id,
            tip.map_err(anyhow::Error::msg)?,
            rules,
            scrub,
        )?);
        progress.advance(1);
    }

    let scrubber = Redactor::new(false).with_scrubs(&rules.scrubs);
    journal::purge(&deja.env, |mut entry| {
        let mut cited = entry.cited.iter().filter_map(|key| key.split_once(':'));
        let quotes_one =
            cited.any(|(harness, id)| rules.own_tombstone(&SessionKey::new(harness, id)).is_some());
        // A quotation is cut short, perhaps within the string.
        let of_scrubbed = changed
            .iter()
            .any(|key| entry.cited.contains(&key.to_string()));
        entry.text = scrubber.redact_str(&entry.text).into_owned();
        (!quotes_one && !of_scrubbed).then_some(entry)
    })?;
    files::create_private_dir(&deja.env.cache_dir())?;
    snapshot::purge_read_state(deja, lock, scrub)?;
    // Deleting a passage only hides it, and its words stay in the segment.
    files::remove_if_exists(&deja.index_dir())?;
    deja.update_index(lock, true, progress)?;
    Ok(changed.len())
}
