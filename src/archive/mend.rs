//! Makes a damaged repository whole again, from copies of its objects and from its sessions' sources.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use anyhow::{Context, Result};

use super::git::{DonorRepos, Oid, Repo, StagedObjects, Tree, TreeEntry};
use super::layout::{FORMAT_VERSION, ListedPart, Turn};
use super::{Archive, ArchiveLock, CopyLocation, to_pretty_json};
use crate::model::{Project, ProjectId, Session, SessionKey};

/// What is left of a project's repository.
pub struct DamagedRepo {
    id: ProjectId,
    repo: Repo,
    pub donors: DonorRepos,
    /// The top folder's other entries.
    root_entries: Tree,
    sessions: BTreeMap<CopyLocation, Oid>,
    /// The folders above the sessions were lost, so those were picked out of the packs.
    is_recovered_from_packs: bool,
}

#[derive(Default)]
pub struct RepairReport {
    pub repaired: BTreeSet<SessionKey>,
    pub lost: BTreeSet<SessionKey>,
}

impl Archive {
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
        let top = tip.and_then(|tip| donors.find_tree(donors.find_root_tree_id(tip)?));
        let is_ours = top.as_ref().is_none_or(|top| top.get("format").is_some());
        anyhow::ensure!(is_ours, "{id} is no archive of deja's, so it is left alone");
        let listed = top.as_ref().and_then(|top| list_sessions(&donors, top));
        let is_pieced = listed.is_none();
        let (found_top, sessions) = match listed {
            Some(sessions) => (Tree::default(), sessions),
            None => recover_from_packs(&donors, &repo.packed_object_ids()?),
        };
        anyhow::ensure!(
            !sessions.is_empty(),
            "no session can be found in {id}, so it is left alone"
        );
        let mut top = top.unwrap_or(found_top);
        top.0.remove("sessions");
        // A later format may keep its sessions elsewhere.
        let format = top
            .get("format")
            .and_then(|oid| serde_json::from_slice(&donors.find_file(oid)?).ok());
        anyhow::ensure!(
            format.unwrap_or(FORMAT_VERSION) <= FORMAT_VERSION,
            "only a newer deja can repair {id}"
        );
        Ok(DamagedRepo {
            id: id.clone(),
            repo,
            donors,
            root_entries: top,
            sessions,
            is_recovered_from_packs: is_pieced,
        })
    }

    /// `afresh` has a tree for each session whose source was read again, by the agent's id.
    pub fn repair_repo(
        &self,
        lock: &ArchiveLock,
        remains: DamagedRepo,
        afresh: &HashMap<SessionKey, Oid>,
    ) -> Result<RepairReport> {
        let own = DonorRepos(vec![remains.repo.clone()]);
        let (spool, mut seen, mut mended) = (
            self.new_spool(lock)?,
            HashSet::new(),
            RepairReport::default(),
        );
        let (mut objects, mut changes, mut is_exact) = (
            spool.new_staging(),
            Vec::new(),
            !remains.is_recovered_from_packs,
        );
        for (slot, &tree) in &remains.sessions {
            let mut entry = TreeEntry::Folder(tree);
            if !remains.donors.has_complete(entry) {
                is_exact = false;
                let source = afresh
                    .get(&slot.native_key())
                    .filter(|_| slot.machine.is_none());
                match source.and_then(|new| patch_session(&remains.donors, tree, *new)) {
                    Some(parts) => {
                        entry =
                            write_patched_session(&remains.donors, parts, &mut objects, &mut seen)?
                    }
                    None => drop(mended.lost.insert(slot.key.clone())),
                }
            }
            if !own.has_complete(TreeEntry::Folder(tree)) && !mended.lost.contains(&slot.key) {
                mended.repaired.insert(slot.key.clone());
            }
            remains.donors.copy_into(entry, &mut objects, &mut seen)?;
            changes.push((slot.path(), entry));
        }
        for (name, entry) in remains.repaired_root_entries(&mut objects)? {
            remains.donors.copy_into(entry, &mut objects, &mut seen)?;
            changes.push((name, entry));
        }
        let changes = changes
            .iter()
            .map(|(path, entry)| (path.as_str(), Some(*entry)))
            .collect();
        let root = remains.repo.edit_tree(None, changes, &mut objects)?;
        let started = remains.repo.replace_all_objects(
            objects,
            root,
            "Start afresh after a repair",
            !is_exact,
        );
        started.with_context(|| format!("cannot repair {}", remains.repo.path().display()))?;
        Ok(mended)
    }
}

impl DamagedRepo {
    /// This machine's copies that the donors cannot make whole, by the agent's id.
    pub fn incomplete_sessions(&self) -> impl Iterator<Item = SessionKey> {
        let own = self
            .sessions
            .iter()
            .filter(|(slot, _)| slot.machine.is_none());
        let incomplete =
            own.filter(|(_, tree)| !self.donors.has_complete(TreeEntry::Folder(**tree)));
        incomplete.map(|(slot, _)| slot.native_key())
    }

    /// A lost `project.json` starts from the sessions' directories, and snapshots teach it the rest.
    fn repaired_root_entries(
        &self,
        objects: &mut StagedObjects,
    ) -> Result<BTreeMap<String, TreeEntry>> {
        let mut files = self.root_entries.0.clone();
        files.retain(|_, entry| self.donors.has_complete(*entry));
        files.insert(
            "format".into(),
            TreeEntry::File(objects.add_file(format!("{FORMAT_VERSION}\n").as_bytes())?),
        );
        if !files.contains_key("project.json") {
            let sessions = self
                .sessions
                .values()
                .filter_map(|tree| read_session_file(&self.donors, &self.donors.find_tree(*tree)?));
            let project = Project {
                id: self.id.clone(),
                name: self
                    .id
                    .0
                    .rsplit_once('-')
                    .map_or(&*self.id.0, |(name, _)| name)
                    .to_owned(),
                is_checkout: false,
                remotes: Default::default(),
                root_commits: Default::default(),
                paths: sessions
                    .filter_map(|s| s.directories.into_iter().next())
                    .collect(),
                unknown: Default::default(),
            };
            files.insert(
                "project.json".into(),
                TreeEntry::File(objects.add_file(to_pretty_json(&project)?.as_bytes())?),
            );
        }
        Ok(files)
    }
}

fn list_sessions(donors: &DonorRepos, top: &Tree) -> Option<BTreeMap<CopyLocation, Oid>> {
    let mut sessions = BTreeMap::new();
    for (harness, buckets) in donors.find_tree(top.get("sessions")?)?.folders() {
        for (_, bucket) in donors.find_tree(buckets)?.folders() {
            let folders = donors.find_tree(bucket)?;
            sessions.extend(
                folders
                    .folders()
                    .map(|(name, tree)| (CopyLocation::from_folder_names(harness, name), tree)),
            );
        }
    }
    Some(sessions)
}

fn read_session_file(donors: &DonorRepos, folder: &Tree) -> Option<Session> {
    serde_json::from_slice(&donors.find_file(folder.get("session.json")?)?).ok()
}

/// Some version of the top folder, and the fullest version of each session.
fn recover_from_packs(donors: &DonorRepos, objects: &[Oid]) -> (Tree, BTreeMap<CopyLocation, Oid>) {
    let (mut top, mut names, mut versions) = (Tree::default(), HashMap::new(), Vec::new());
    for (oid, tree) in objects
        .iter()
        .filter_map(|oid| Some((*oid, donors.find_tree(*oid)?)))
    {
        names.extend(tree.folders().map(|(name, below)| (below, name.to_owned())));
        if let Some(session) = read_session_file(donors, &tree) {
            let messages: usize = count_turns(donors, &tree).0.values().sum();
            versions.push(((messages, session.updated), session.key(), oid));
        } else if tree.get("project.json").is_some() {
            top = tree;
        }
    }
    versions.sort();
    let slot = |key: SessionKey, oid| match names.get(&oid) {
        Some(name) => CopyLocation::from_folder_names(&super::escape_name(&key.agent), name),
        None => CopyLocation::local(key),
    };
    (
        top,
        versions
            .into_iter()
            .map(|(_, key, oid)| (slot(key, oid), oid))
            .collect(),
    )
}

/// How many messages each turn has, as far as the lists can be read, and how many folders there are.
fn count_turns(donors: &DonorRepos, session: &Tree) -> (HashMap<String, usize>, usize) {
    let folders = session
        .get("turns")
        .and_then(|oid| donors.find_tree(oid))
        .unwrap_or_default();
    let list = |(_, oid)| -> Option<Vec<Turn<ListedPart>>> {
        serde_json::from_slice(&donors.find_file(donors.find_tree(oid)?.get("list.json")?)?).ok()
    };
    let mut messages = HashMap::new();
    for turn in folders.folders().filter_map(list).flatten() {
        let count: usize = turn
            .parts
            .iter()
            .map(|part| part.message_count as usize)
            .sum();
        *messages.entry(turn.key).or_default() += count;
    }
    (messages, folders.0.len())
}

/// A session's folder and its folder of native files, with what is damaged taken from `new`.
/// None if that would lose something that the old one is known to have had.
fn patch_session(donors: &DonorRepos, old: Oid, new: Oid) -> Option<(Tree, Tree)> {
    let new = donors.find_tree(new)?;
    let old = donors.find_tree(old).unwrap_or_else(|| new.clone());
    let native = |root: &Tree| donors.find_tree(root.get("native")?);
    let patch = |mut old: Tree, new: &Tree| {
        for (name, entry) in old
            .0
            .iter_mut()
            .filter(|(_, entry)| !donors.has_complete(**entry))
        {
            *entry = *new.0.get(name)?;
        }
        Some(old)
    };
    let ((had, folders), (has, new_folders)) =
        (count_turns(donors, &old), count_turns(donors, &new));
    let covers = folders <= new_folders
        && had
            .iter()
            .all(|(key, messages)| has.get(key) >= Some(messages));
    let is_whole = old
        .0
        .get("turns")
        .is_none_or(|entry| donors.has_complete(*entry));
    if !is_whole && (!covers || old.get("rebuilt.json").is_some()) {
        return None;
    }
    let new_files = native(&new).unwrap_or_default();
    let files = patch(
        native(&old).unwrap_or_else(|| new_files.clone()),
        &new_files,
    )?;
    let mut root = old;
    root.0.remove("native");
    Some((patch(root, &new)?, files))
}

fn write_patched_session(
    donors: &DonorRepos,
    (mut root, native): (Tree, Tree),
    to: &mut StagedObjects,
    seen: &mut HashSet<Oid>,
) -> Result<TreeEntry> {
    for entry in root.0.values().chain(native.0.values()) {
        donors.copy_into(*entry, to, seen)?;
    }
    if !native.0.is_empty() {
        root.set("native", TreeEntry::Folder(native.write(to)?));
    }
    root.write(to).map(TreeEntry::Folder)
}
