//! Removes forgotten sessions and scrubbed strings from one project's repository, including its
//! history.

use std::sync::Mutex;

use anyhow::{Context, Result};
use rayon::prelude::*;

use super::copy_location::CopyLocation;
use super::git::{ObjectSpool, Oid, Repo, TreeEntry};
use super::removal_rules::RemovalRules;
use super::rewrite_session::{RewriteOutcome, rewrite_session};
use super::root::{Archive, ArchiveLock, ProjectContents};
use super::scrub_metadata::scrubbed_project_file;
use crate::model::{ProjectId, SessionKey};
use crate::redact::Redactor;
use crate::util::platform;

impl Archive {
    /// Applies the rules to every session of a project, and returns the keys of the copies that
    /// were rewritten or removed.
    ///
    /// With `scrub`, it also looks for scrubbed strings. The history is then deleted even if no
    /// session changed, because an earlier version of one may hold such a string.
    pub fn purge_repository(
        &self,
        lock: &ArchiveLock,
        id: &ProjectId,
        tip: Oid,
        rules: &RemovalRules,
        scrub: bool,
    ) -> Result<Vec<SessionKey>> {
        let repo = self.open_repo(id)?;
        let spool = self.new_spool(lock)?;
        let ProjectContents { project, sessions } = self.project_contents(id, tip)?;
        let outcomes = rewrite_sessions(&repo, &sessions, rules, scrub, &spool);

        let mut objects = spool.new_staging();
        let mut changes = Vec::new();
        let mut changed_keys = Vec::new();
        for ((location, _), outcome) in sessions.iter().zip(outcomes) {
            let entry = match outcome? {
                RewriteOutcome::Unchanged => continue,
                RewriteOutcome::Removed => None,
                RewriteOutcome::Rewritten(tree, new_objects) => {
                    objects.append(new_objects);
                    Some(TreeEntry::Folder(tree))
                }
            };
            changes.push((location.path(), entry));
            changed_keys.push(location.key.clone());
        }

        let removed_count = changes.iter().filter(|(_, entry)| entry.is_none()).count();
        if removed_count > 0 && removed_count == sessions.len() {
            self.delete_repository(lock, &repo)?;
        } else if !changes.is_empty() || scrub || repo.has_unfinished_purge() {
            if scrub {
                let scrubber = Redactor::new(false).with_scrubs(&rules.scrubs);
                let file =
                    objects.add_file(scrubbed_project_file(&project, &scrubber)?.as_bytes())?;
                changes.push(("project.json".to_owned(), Some(TreeEntry::File(file))));
            }
            let changes = changes
                .iter()
                .map(|(path, entry)| (path.as_str(), *entry))
                .collect();
            let root = repo.edit_tree(Some(repo.root_tree_id(tip)?), changes, &mut objects)?;
            repo.replace_history(objects, root, "Start afresh after a purge")?;
        }
        Ok(changed_keys)
    }

    /// Moves a repository to the trash before deleting it, so that no reader finds half of it.
    fn delete_repository(&self, lock: &ArchiveLock, repo: &Repo) -> Result<()> {
        // Repositories are purged in parallel, and the trash has room for one.
        static TRASH_IN_USE: Mutex<()> = Mutex::new(());
        let _turn = TRASH_IN_USE.lock();
        self.empty_trash(lock)?;
        platform::rename_folder(repo.path(), &self.trash_path())?;
        self.empty_trash(lock)
    }
}

/// Applies the rules to the sessions in parallel, and returns the outcomes in the same order.
fn rewrite_sessions<'s>(
    repo: &Repo,
    sessions: &[(CopyLocation, Oid)],
    rules: &RemovalRules,
    scrub: bool,
    spool: &'s ObjectSpool,
) -> Vec<Result<RewriteOutcome<'s>>> {
    let rewrite = |repo: &mut Repo, (location, tree): &(CopyLocation, Oid)| {
        if rules.is_forgotten(&location.key) {
            return Ok(RewriteOutcome::Removed);
        }
        rewrite_session(repo.clone(), *tree, rules, scrub, spool)
            .with_context(|| format!("session {}", location.key))
    };
    sessions
        .par_iter()
        .map_with(repo.clone(), rewrite)
        .collect()
}
