//! Takes all that the rules forbid out of one project's repository, from every commit.

use anyhow::{Context, Result};
use rayon::prelude::*;

use super::cleanse::{RewriteOutcome, rewrite_session};
use super::git::TreeEntry;
use super::{Archive, ArchiveLock, CopyLocation, Oid, RemovalRules};
use crate::model::{ProjectId, SessionKey};
use crate::util::files;

impl Archive {
    /// Returns the sessions that changed. With `scrub`, the history goes even if none did, since
    /// an earlier version of one may hold the string.
    pub fn purge_repository(
        &self,
        lock: &ArchiveLock,
        id: &ProjectId,
        tip: Oid,
        rules: &RemovalRules,
        scrub: bool,
    ) -> Result<Vec<SessionKey>> {
        let (repo, spool) = (self.open_repo(id)?, self.new_spool(lock)?);
        let sessions = self.project_contents(id, tip)?.sessions;
        let cleanse = |repo: &mut super::Repo, (slot, tree): &(CopyLocation, Oid)| match rules
            .is_forgotten(&slot.key)
        {
            true => Ok(RewriteOutcome::Removed),
            false => rewrite_session(repo.clone(), *tree, rules, scrub, &spool)
                .with_context(|| format!("session {}", slot.key)),
        };
        let cleansed: Vec<_> = sessions
            .par_iter()
            .map_with(repo.clone(), cleanse)
            .collect();

        let (mut objects, mut changes, mut keys) = (spool.new_staging(), Vec::new(), Vec::new());
        for ((slot, _), cleansed) in sessions.iter().zip(cleansed) {
            let entry = match cleansed? {
                RewriteOutcome::Unchanged => continue,
                RewriteOutcome::Removed => None,
                RewriteOutcome::Rewritten(tree, more) => {
                    objects.append(more);
                    Some(TreeEntry::Folder(tree))
                }
            };
            changes.push((slot.path(), entry));
            keys.push(slot.key.clone());
        }
        if !changes.is_empty()
            && changes.iter().filter(|(_, entry)| entry.is_none()).count() == sessions.len()
        {
            // Moved first, so that no reader meets half a repository.
            self.empty_trash(lock)?;
            std::fs::rename(repo.path(), self.root.join("trash"))?;
            self.empty_trash(lock)?;
        } else if !changes.is_empty() || scrub || repo.has_unfinished_purge() {
            let changes = changes
                .iter()
                .map(|(path, entry)| (path.as_str(), *entry))
                .collect();
            let root = repo.edit_tree(Some(repo.root_tree_id(tip)?), changes, &mut objects)?;
            repo.replace_history(objects, root, "Start afresh after a purge")?;
        }
        Ok(keys)
    }

    /// An empty repository in the trash, where the next purge finds it if this process is killed.
    pub fn new_scratch_repo(&self, lock: &ArchiveLock) -> Result<super::Repo> {
        self.empty_trash(lock)?;
        super::Repo::open_or_create(&self.root.join("trash"))
    }

    pub fn empty_trash(&self, _: &ArchiveLock) -> Result<()> {
        files::remove_if_exists(&self.root.join("trash"))
    }
}
