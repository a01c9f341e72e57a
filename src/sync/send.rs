//! Writes a branch's next commit into the local mirror, from where it is pushed.

use anyhow::Result;
use jiff::Timestamp;

use super::branch::MachineBranch;
use super::encrypted::{EncryptedTreeWriter, count_bundles_to_keep};
use super::key::SyncKey;
use super::listing::{Listing, ListingEntry, listed_sessions, split_project_path};
use super::plain::write_plain_tree;
use super::quarantine::{Quarantine, RemoteSession, is_damaged_data};
use super::transport::{BranchUpdate, Transport};
use crate::archive::{CopyLocation, ObjectSpool, validate_synced_file};
use crate::redact::Redactor;

/// The rough size of a commit's manifest and trees, which the next commit makes obsolete.
const COMMIT_OVERHEAD_BYTES: u64 = 6 << 10;

/// Turns branches in memory into commits.
pub struct BranchWriter<'a> {
    pub transport: &'a Transport<'a>,
    pub quarantine: &'a Quarantine<'a>,
    /// The key to encrypt with, or `None` for a plain remote.
    pub key: Option<&'a SyncKey>,
    /// A replacement is committed on top of the old branch, so that it needs no force-push.
    pub keeps_history: bool,
}

impl BranchWriter<'_> {
    /// Reads every session of the branch that the archive lacks, and removes the damaged ones from
    /// the listing. It also removes any tree that is not at a session's path.
    pub fn drop_damaged_sessions(&self, branch: &mut MachineBranch) -> Result<()> {
        let unarchived: Vec<_> = listed_sessions(&branch.listing)
            .filter(|session| !self.quarantine.is_archived(&session.project, session.tree))
            .map(RemoteSession::from)
            .collect();
        self.quarantine.unpack_sessions(branch, &unarchived)?;
        let validate =
            |name: &str, bytes: &[u8]| validate_synced_file(name, bytes, &Redactor::new(false));
        for session in unarchived {
            // Copying reads and validates every object. The copy itself is thrown away.
            let spool = ObjectSpool::new(self.quarantine.path())?;
            let repo = self.quarantine.open_repo(&session.project)?;
            match spool
                .new_staging()
                .copy_tree(&repo, session.tree, None, &validate)
            {
                Err(error) if is_damaged_data(&error) => drop(branch.listing.remove(&session.path)),
                other => other?,
            }
        }
        branch
            .listing
            .retain(|path, entry| matches!(entry, ListingEntry::Text(_)) || is_session_path(path));
        Ok(())
    }

    /// Writes a commit with the branch's listing and `additions`, and updates `branch` to match.
    ///
    /// A branch that needs replacing must have been through [`Self::drop_damaged_sessions`].
    pub fn write_commit(
        &self,
        branch: &mut MachineBranch,
        additions: Listing,
    ) -> Result<BranchUpdate> {
        let repo = self.transport.open_mirror()?;
        let spool = ObjectSpool::new(self.quarantine.path())?;
        let mut objects = spool.new_staging();
        let mut listing = branch.listing.clone();
        listing.extend(additions);

        let parent = branch.fetched_commit.filter(|_| !branch.needs_replacing);
        let parent_tree = parent.map(|commit| repo.root_tree_id(commit)).transpose()?;
        let mut manifest = branch.manifest.clone();
        let commit_parent = parent.or(branch.fetched_commit.filter(|_| self.keeps_history));
        let mut kept_bundles = 0;
        if parent.is_some() {
            kept_bundles = count_bundles_to_keep(&manifest);
            self.unpack_bundles_after(branch, kept_bundles)?;
        } else {
            manifest.epoch = next_epoch(manifest.epoch);
            let has_removed_data = branch.needs_purging || branch.has_removed_data_in_history();
            manifest.unpurged_epoch =
                (commit_parent.is_some() && has_removed_data).then_some(manifest.epoch);
        }
        manifest.wasted_bytes = if parent.is_some() && self.key.is_some() {
            manifest.wasted_bytes + COMMIT_OVERHEAD_BYTES
        } else {
            0
        };

        let root = match self.key {
            None => write_plain_tree(
                &repo,
                parent_tree,
                &branch.listing,
                &listing,
                &manifest,
                self.quarantine,
                &mut objects,
            )?,
            Some(key) => {
                let writer = EncryptedTreeWriter {
                    key,
                    quarantine: self.quarantine,
                    spool: &spool,
                    objects: &mut objects,
                    tree_edits: Vec::new(),
                    progress: self.transport.git.progress,
                };
                let kept_listings = &branch.bundle_listings[..kept_bundles];
                writer.write_tree(&repo, parent_tree, kept_listings, &mut manifest, &listing)?
            }
        };
        let new_commit = objects.add_commit(root, commit_parent, "Sync")?;
        objects.write_missing_as_pack(&repo)?;
        branch.manifest = manifest;
        branch.listing = listing;
        Ok(BranchUpdate {
            machine: branch.manifest.machine_id.clone(),
            expected_commit: branch.fetched_commit,
            new_commit,
        })
    }

    /// Decrypts the sessions in all but the first `kept_bundles`, which are about to be repacked.
    fn unpack_bundles_after(&self, branch: &mut MachineBranch, kept_bundles: usize) -> Result<()> {
        let paths: Vec<_> = branch.bundle_listings[kept_bundles..]
            .iter()
            .flat_map(|listing| listing.keys().cloned())
            .collect();
        self.quarantine.unpack_paths(branch, &paths)
    }
}

fn is_session_path(path: &str) -> bool {
    split_project_path(path).is_some_and(|(_, rest)| CopyLocation::from_path(rest).is_some())
}

/// Returns the epoch for a replaced branch. It follows the clock, so that it is also above an epoch
/// that only another machine has seen.
fn next_epoch(epoch: u64) -> u64 {
    let now = u64::try_from(Timestamp::now().as_second()).unwrap_or(0);
    now.max(epoch.saturating_add(1))
}
