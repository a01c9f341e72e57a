//! Repairs a project's damaged repository, using intact copies of its objects and sessions that
//! were read again from their sources.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use anyhow::{Context, Result, ensure};

use super::copy_location::CopyLocation;
use super::git::{DonorRepos, Oid, Repo, StagedObjects, Tree, TreeEntry};
use super::layout::{FORMAT_VERSION, to_pretty_json};
use super::root::{Archive, ArchiveLock};
use super::salvage_sessions::{
    PatchedSession, list_sessions, patch_session, read_session_file, recover_from_packs,
};
use crate::model::{Project, ProjectId, SessionKey};

/// A damaged repository, with the sessions that can still be found in it.
pub struct DamagedRepo {
    id: ProjectId,
    repo: Repo,
    /// The repositories that may have its objects, starting with the damaged one itself.
    pub donors: DonorRepos,
    /// The entries of the root folder other than `sessions`.
    root_entries: Tree,
    sessions: BTreeMap<CopyLocation, Oid>,
    /// The folders above the sessions are lost, so the sessions were found by searching the packs.
    is_recovered_from_packs: bool,
}

/// The sessions that a repair found damaged.
#[derive(Default)]
pub struct RepairReport {
    pub repaired: BTreeSet<SessionKey>,
    /// These sessions could not be restored completely. Whatever was found of them is kept.
    pub lost: BTreeSet<SessionKey>,
}

impl Archive {
    /// Finds the sessions of a damaged repository. `others` are further repositories that may have
    /// its objects.
    ///
    /// It fails for a repository that is not deja's, has a newer format or has no sessions left.
    pub fn open_damaged_repo(
        &self,
        _: &ArchiveLock,
        id: &ProjectId,
        others: &[Repo],
    ) -> Result<DamagedRepo> {
        self.open_repo(id)?.repair_pack_indexes()?;
        let repo = self.open_repo(id)?;
        let donors = DonorRepos([std::slice::from_ref(&repo), others].concat());
        let tip = Repo::tip(repo.path()).ok().flatten();
        let root = tip.and_then(|tip| donors.find_tree(donors.find_root_tree_id(tip)?));
        let is_ours = root
            .as_ref()
            .is_none_or(|root| root.get("format").is_some());
        ensure!(is_ours, "{id} is no archive of deja's, so it is left alone");

        let listed = root.as_ref().and_then(|root| list_sessions(&donors, root));
        let is_recovered_from_packs = listed.is_none();
        let (recovered_root, sessions) = match listed {
            Some(sessions) => (Tree::default(), sessions),
            None => recover_from_packs(&donors, &repo.packed_object_ids()?),
        };
        ensure!(
            !sessions.is_empty(),
            "no session can be found in {id}, so it is left alone"
        );
        let mut root_entries = root.unwrap_or(recovered_root);
        root_entries.0.remove("sessions");
        // A later format may keep its sessions elsewhere, and a repair would drop them.
        let format = root_entries
            .get("format")
            .and_then(|oid| serde_json::from_slice(&donors.find_file(oid)?).ok());
        ensure!(
            format.unwrap_or(FORMAT_VERSION) <= FORMAT_VERSION,
            "only a newer deja can repair {id}"
        );
        Ok(DamagedRepo {
            id: id.clone(),
            repo,
            donors,
            root_entries,
            sessions,
            is_recovered_from_packs,
        })
    }

    /// Replaces a damaged repository with one commit of everything that can be restored.
    ///
    /// `recaptured` has the tree of each session whose source was read again, by the key that the
    /// session has in its agent.
    pub fn repair_repo(
        &self,
        lock: &ArchiveLock,
        damaged: DamagedRepo,
        recaptured: &HashMap<SessionKey, Oid>,
    ) -> Result<RepairReport> {
        let DamagedRepo { repo, donors, .. } = &damaged;
        let own_objects = DonorRepos(vec![repo.clone()]);
        let spool = self.new_spool(lock)?;
        let mut objects = spool.new_staging();
        let mut seen = HashSet::new();
        let mut changes = Vec::new();
        let mut report = RepairReport::default();
        // The old packs are deleted only if the repair restores exactly what was there.
        let mut keep_old_packs = damaged.is_recovered_from_packs;

        for (location, &tree) in &damaged.sessions {
            let mut entry = TreeEntry::Folder(tree);
            if !donors.has_complete(entry) {
                keep_old_packs = true;
                match damaged.patch_from_source(location, tree, recaptured) {
                    Some(patched) => entry = patched.write(donors, &mut objects, &mut seen)?,
                    None => {
                        report.lost.insert(location.key.clone());
                    }
                }
            }
            let was_damaged = !own_objects.has_complete(TreeEntry::Folder(tree));
            if was_damaged && !report.lost.contains(&location.key) {
                report.repaired.insert(location.key.clone());
            }
            donors.copy_into(entry, &mut objects, &mut seen)?;
            changes.push((location.path(), entry));
        }
        for (name, entry) in damaged.repaired_root_entries(&mut objects)? {
            donors.copy_into(entry, &mut objects, &mut seen)?;
            changes.push((name, entry));
        }

        let changes = changes
            .iter()
            .map(|(path, entry)| (path.as_str(), Some(*entry)))
            .collect();
        let root = repo.edit_tree(None, changes, &mut objects)?;
        repo.replace_all_objects(objects, root, "Start afresh after a repair", keep_old_packs)
            .with_context(|| format!("cannot repair {}", repo.path().display()))?;
        Ok(report)
    }
}

impl DamagedRepo {
    /// Returns this machine's copies that the donors cannot restore, by the key that each has in
    /// its agent. Their sources have to be read again.
    pub fn incomplete_sessions(&self) -> impl Iterator<Item = SessionKey> {
        self.sessions
            .iter()
            .filter(|(location, _)| location.machine.is_none())
            .filter(|(_, tree)| !self.donors.has_complete(TreeEntry::Folder(**tree)))
            .map(|(location, _)| location.native_key())
    }

    /// Fills the gaps in one of this machine's copies from its recaptured source, if that loses
    /// nothing.
    fn patch_from_source(
        &self,
        location: &CopyLocation,
        tree: Oid,
        recaptured: &HashMap<SessionKey, Oid>,
    ) -> Option<PatchedSession> {
        if location.machine.is_some() {
            return None;
        }
        patch_session(&self.donors, tree, *recaptured.get(&location.native_key())?)
    }

    /// Returns the root folder's intact entries, with a new `format` file and, if it is lost, a new
    /// `project.json`.
    fn repaired_root_entries(
        &self,
        objects: &mut StagedObjects,
    ) -> Result<BTreeMap<String, TreeEntry>> {
        let mut entries = self.root_entries.0.clone();
        entries.retain(|_, entry| self.donors.has_complete(*entry));
        let format = objects.add_file(format!("{FORMAT_VERSION}\n").as_bytes())?;
        entries.insert("format".into(), TreeEntry::File(format));
        if !entries.contains_key("project.json") {
            let project = objects.add_file(to_pretty_json(&self.recreate_project())?.as_bytes())?;
            entries.insert("project.json".into(), TreeEntry::File(project));
        }
        Ok(entries)
    }

    /// Describes the project from its id and its sessions' directories. Later snapshots add its
    /// remotes and root commit.
    fn recreate_project(&self) -> Project {
        let id = self.id.0.as_str();
        let name = id.rsplit_once('-').map_or(id, |(name, _hash)| name);
        let mut project = Project::new(self.id.clone(), name.to_owned());
        project.paths = self
            .sessions
            .values()
            .filter_map(|tree| read_session_file(&self.donors, &self.donors.find_tree(*tree)?))
            .filter_map(|session| session.directories.into_iter().next())
            .collect();
        project
    }
}
