//! Makes the archive, the index, the read state and the recall log obey the catalog's rules.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::app::Deja;
use crate::archive::{Fate, Lock, Oid, Records, Rules};
use crate::model::{Session, SessionKey};
use crate::recall::journal;
use crate::redact::Redactor;
use crate::snapshot;
use crate::util::files;
use crate::util::progress::Progress;

/// The rules that the last finished purge applied.
#[derive(Default, Serialize, Deserialize)]
struct Applied {
    /// Spares reading the rules when the catalog has not moved.
    catalog: Option<Oid>,
    digest: String,
    scrubs: BTreeSet<String>,
}

fn path(deja: &Deja) -> PathBuf {
    deja.env.data_dir().join("purged")
}

pub fn is_pending(deja: &Deja) -> Result<bool> {
    let applied: Applied = files::load_cache(&path(deja)).unwrap_or_default();
    let rules = deja.archive.rules()?;
    Ok(!rules.is_empty() && rules.digest != applied.digest)
}

/// Returns how many sessions changed. `force` looks even if no rule is new.
pub fn finish(deja: &Deja, lock: &Lock, force: bool, progress: &dyn Progress) -> Result<usize> {
    let applied: Applied = files::load_cache(&path(deja)).unwrap_or_default();
    if deja.archive.catalog_tip()? == applied.catalog && !force {
        return Ok(0);
    }
    let (mut rules, mut changed) = (deja.archive.rules()?, 0);
    if !rules.is_empty() && (force || rules.digest != applied.digest) {
        let scrub = rules.scrub_ids() != applied.scrubs;
        // Until this purge has finished too, a kill must leave it pending.
        files::save_cache(
            &path(deja),
            &Applied {
                scrubs: applied.scrubs,
                ..Applied::default()
            },
        )?;
        let purged = extend(deja, lock, &mut rules)
            .and_then(|()| purge(deja, lock, &rules, scrub, progress));
        changed = purged.context("the purge is not finished; `deja gc` tries again")?;
        rules = deja.archive.rules()?;
    }
    let applied = Applied {
        catalog: deja.archive.catalog_tip()?,
        scrubs: rules.scrub_ids(),
        digest: rules.digest,
    };
    files::save_cache(&path(deja), &applied)?;
    Ok(changed)
}

/// Gives a tombstone to all that follows from one: sub-agents, forks, and the ids of rebuilt copies.
/// Those must outlast the records from which they can be told.
fn extend(deja: &Deja, lock: &Lock, rules: &mut Rules) -> Result<()> {
    let mut copies: Vec<(SessionKey, Session)> = Vec::new();
    for (id, tip) in deja.archive.tips()? {
        let repo = deja.archive.repo(&id)?;
        for (slot, tree) in deja
            .archive
            .contents(&id, tip.map_err(anyhow::Error::msg)?)?
            .sessions
        {
            match crate::archive::Stored::open(repo.clone(), tree)
                .and_then(|stored| stored.session())
            {
                Ok(session) => copies.push((slot.native_key(), session)),
                // Forgetting is also how a damaged session is got rid of.
                Err(_) if rules.forgets(&slot.key) => {}
                Err(error) => return Err(error.context(format!("session {}", slot.key))),
            }
        }
    }
    let (mut records, now, mut growing) = (Records::new(), Timestamp::now(), true);
    while std::mem::take(&mut growing) {
        for (native, session) in &copies {
            let Some((fate, cause)) = rules.judge(session) else {
                continue;
            };
            let native = (fate == Fate::Forgotten).then(|| native.clone());
            for key in [session.key()].into_iter().chain(native) {
                if rules
                    .recorded(&key)
                    .is_none_or(|(recorded, _)| (recorded as u8) < fate as u8)
                {
                    rules.set(key, (fate, Some(cause.clone())), now, &mut records)?;
                    growing = true;
                }
            }
        }
    }
    deja.archive
        .record(lock, &records, "Forget what belongs to forgotten sessions")
}

fn purge(
    deja: &Deja,
    lock: &Lock,
    rules: &Rules,
    scrub: bool,
    progress: &dyn Progress,
) -> Result<usize> {
    let (tips, mut changed) = (deja.archive.tips()?, HashSet::new());
    progress.start("Purging", tips.len() as u64);
    deja.archive.empty_trash(lock)?;
    for (id, tip) in tips {
        changed.extend(deja.archive.purge(
            lock,
            &id,
            tip.map_err(anyhow::Error::msg)?,
            rules,
            scrub,
        )?);
        progress.advance(1);
    }

    let scrubber = Redactor::new(false).scrubbing(&rules.scrubs);
    journal::purge(&deja.env, |mut entry| {
        let mut cited = entry.cited.iter().filter_map(|key| key.split_once(':'));
        let quotes_one =
            cited.any(|(harness, id)| rules.recorded(&SessionKey::new(harness, id)).is_some());
        // A quotation is cut short, perhaps within the string.
        let of_scrubbed = changed
            .iter()
            .any(|key| entry.cited.contains(&key.to_string()));
        entry.text = scrubber.text(&entry.text).into_owned();
        (!quotes_one && !of_scrubbed).then_some(entry)
    })?;
    files::create_private_dir(&deja.env.cache_dir())?;
    snapshot::after_purge(deja, lock, scrub)?;
    // Deleting a passage only hides it, and its words stay in the segment.
    files::remove(&deja.index_dir())?;
    deja.update_index(lock, true, progress)?;
    Ok(changed.len())
}
