//! Writes a branch's next commit into the transport repository.

use anyhow::Result;
use jiff::Timestamp;

use super::branch::Branch;
use super::key::SyncKey;
use super::listing::{self, Item, Listing};
use super::quarantine::{Quarantine, is_damage};
use super::transport::{Transport, Update};
use super::{plain, sealed};
use crate::archive::{ObjectSpool, validate_synced_file};
use crate::redact::Redactor;

/// Roughly what a commit's own manifest and trees take.
const COMMIT_BYTES: u64 = 6 << 10;

pub struct Sender<'a> {
    pub transport: &'a Transport<'a>,
    pub quarantine: &'a Quarantine<'a>,
    pub key: Option<&'a SyncKey>,
}

impl Sender<'_> {
    /// Opens all that a branch holds, and drops from its listing what is damaged.
    pub fn salvage(&self, branch: &mut Branch) -> Result<()> {
        let elsewhere = listing::sessions(&branch.listing)
            .filter(|l| !self.quarantine.is_archived(&l.project, l.tree));
        let elsewhere: Vec<_> = elsewhere
            .map(|l| (l.path.to_owned(), l.project, l.tree))
            .collect();
        self.quarantine.unpack(
            branch,
            &elsewhere
                .iter()
                .map(|(path, ..)| path.clone())
                .collect::<Vec<_>>(),
        )?;
        for (path, project, tree) in elsewhere {
            let spool = ObjectSpool::new(self.quarantine.path())?;
            let check =
                |name: &str, bytes: &[u8]| validate_synced_file(name, bytes, &Redactor::new(false));
            match spool.new_staging().copy_tree(
                &self.quarantine.repo(&project)?,
                tree,
                None,
                &check,
            ) {
                Err(error) if is_damage(&error) => drop(branch.listing.remove(&path)),
                other => other?,
            }
        }
        let is_stray = |path: &str| {
            listing::in_project(path)
                .is_none_or(|(_, rest)| crate::archive::CopyLocation::from_path(rest).is_none())
        };
        branch
            .listing
            .retain(|path, item| matches!(item, Item::Text(_)) || !is_stray(path));
        Ok(())
    }

    /// A branch that is to be replaced must have been through [`Self::salvage`].
    pub fn write(&self, branch: &mut Branch, additions: Listing) -> Result<Update> {
        let (repo, spool) = (
            self.transport.repo()?,
            ObjectSpool::new(self.quarantine.path())?,
        );
        let (mut objects, mut new) = (spool.new_staging(), branch.listing.clone());
        new.extend(additions);
        let parent = branch.commit.filter(|_| !branch.replace);
        let onto = parent.map(|commit| repo.root_tree_id(commit)).transpose()?;
        let kept = parent.map_or(0, |_| sealed::parcels_to_keep(&branch.manifest));
        let joined = branch.lists[kept..]
            .iter()
            .flat_map(|list| list.keys().cloned())
            .collect::<Vec<_>>();
        if parent.is_some() {
            self.quarantine.unpack(branch, &joined)?;
        }

        let mut manifest = branch.manifest.clone();
        manifest.waste = parent
            .and(self.key)
            .map_or(0, |_| manifest.waste + COMMIT_BYTES);
        if parent.is_none() {
            // By the clock, so that it is also above an epoch that only another machine has seen.
            let now = u64::try_from(Timestamp::now().as_second()).unwrap_or(0);
            manifest.epoch = now.max(manifest.epoch.saturating_add(1));
        }
        let root = match self.key {
            None => plain::write(
                &repo,
                onto,
                &branch.listing,
                (&manifest, &new),
                self.quarantine,
                &mut objects,
            )?,
            Some(key) => {
                let (from, progress) = (self.quarantine, self.transport.git.progress);
                let writer = sealed::Writer {
                    key,
                    from,
                    spool: &spool,
                    objects: &mut objects,
                    changes: Vec::new(),
                    progress,
                };
                writer.write(&repo, onto, &branch.lists[..kept], (&mut manifest, &new))?
            }
        };
        let commit = objects.add_commit(root, parent, "Sync")?;
        objects.write_missing_as_pack(&repo)?;
        (branch.manifest, branch.listing) = (manifest, new);
        Ok(Update {
            machine: branch.manifest.machine.clone(),
            expected: branch.commit,
            commit,
        })
    }
}
