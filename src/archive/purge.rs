//! Takes all that the rules forbid out of one project's repository, from every commit.

use anyhow::{Context, Result};
use rayon::prelude::*;

use super::cleanse::{Cleansed, cleanse};
use super::git::Entry;
use super::{Archive, Lock, Oid, Rules, Slot};
use crate::model::{ProjectId, SessionKey};
use crate::util::files;

impl Archive {
    /// Returns the sessions that changed. With `scrub`, the history goes even if none did, since
    /// an earlier version of one may hold the string.
    pub fn purge(
        &self,
        lock: &Lock,
        id: &ProjectId,
        tip: Oid,
        rules: &Rules,
        scrub: bool,
    ) -> Result<Vec<SessionKey>> {
        let (repo, spool) = (self.repo(id)?, self.spool(lock)?);
        let sessions = self.contents(id, tip)?.sessions;
        let cleanse =
            |repo: &mut super::Repo, (slot, tree): &(Slot, Oid)| match rules.forgets(&slot.key) {
                true => Ok(Cleansed::Gone),
                false => cleanse(repo.clone(), *tree, rules, scrub, &spool)
                    .with_context(|| format!("session {}", slot.key)),
            };
        let cleansed: Vec<_> = sessions
            .par_iter()
            .map_with(repo.clone(), cleanse)
            .collect();

        let (mut objects, mut changes, mut keys) = (spool.objects(), Vec::new(), Vec::new());
        for ((slot, _), cleansed) in sessions.iter().zip(cleansed) {
            let entry = match cleansed? {
                Cleansed::Same => continue,
                Cleansed::Gone => None,
                Cleansed::Changed(tree, more) => {
                    objects.absorb(more);
                    Some(Entry::Folder(tree))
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
        } else if !changes.is_empty() || scrub || repo.was_interrupted_in_purge() {
            let changes = changes
                .iter()
                .map(|(path, entry)| (path.as_str(), *entry))
                .collect();
            let root = repo.edit(Some(repo.root(tip)?), changes, &mut objects)?;
            repo.replace_history(objects, root, "Start afresh after a purge")?;
        }
        Ok(keys)
    }

    /// An empty repository in the trash, where the next purge finds it if this process is killed.
    pub fn scratch(&self, lock: &Lock) -> Result<super::Repo> {
        self.empty_trash(lock)?;
        super::Repo::open_or_create(&self.root.join("trash"))
    }

    pub fn empty_trash(&self, _: &Lock) -> Result<()> {
        files::remove(&self.root.join("trash"))
    }
}
