//! Makes a damaged repository whole again, from copies of its objects and from its sessions' sources.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use anyhow::{Context, Result};

use super::git::{Donors, Entry, Objects, Oid, Repo, Tree};
use super::layout::{FORMAT, ListedPart, Turn};
use super::{Archive, Lock, Slot, to_json};
use crate::model::{Project, ProjectId, Session, SessionKey};

/// What is left of a project's repository.
pub struct Remains {
    id: ProjectId,
    repo: Repo,
    pub donors: Donors,
    /// The top folder's other entries.
    top: Tree,
    sessions: BTreeMap<Slot, Oid>,
    /// The folders above the sessions were lost, so those were picked out of the packs.
    is_pieced: bool,
}

#[derive(Default)]
pub struct Mended {
    pub repaired: BTreeSet<SessionKey>,
    pub lost: BTreeSet<SessionKey>,
}

impl Archive {
    pub fn remains(&self, _: &Lock, id: &ProjectId, others: &[Repo]) -> Result<Remains> {
        self.repo(id)?.mend_indexes()?;
        let repo = self.repo(id)?;
        let donors = Donors([std::slice::from_ref(&repo), others].concat());
        let tip = Repo::tip(repo.path()).ok().flatten();
        let top = tip.and_then(|tip| donors.tree(donors.root(tip)?));
        let is_ours = top.as_ref().is_none_or(|top| top.get("format").is_some());
        anyhow::ensure!(is_ours, "{id} is no archive of deja's, so it is left alone");
        let listed = top.as_ref().and_then(|top| listed(&donors, top));
        let is_pieced = listed.is_none();
        let (found_top, sessions) = match listed {
            Some(sessions) => (Tree::default(), sessions),
            None => pieced_together(&donors, &repo.packed()?),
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
            .and_then(|oid| serde_json::from_slice(&donors.file(oid)?).ok());
        anyhow::ensure!(
            format.unwrap_or(FORMAT) <= FORMAT,
            "only a newer deja can repair {id}"
        );
        Ok(Remains {
            id: id.clone(),
            repo,
            donors,
            top,
            sessions,
            is_pieced,
        })
    }

    /// `afresh` has a tree for each session whose source was read again, by the agent's id.
    pub fn mend(
        &self,
        lock: &Lock,
        remains: Remains,
        afresh: &HashMap<SessionKey, Oid>,
    ) -> Result<Mended> {
        let own = Donors(vec![remains.repo.clone()]);
        let (spool, mut seen, mut mended) = (self.spool(lock)?, HashSet::new(), Mended::default());
        let (mut objects, mut changes, mut is_exact) =
            (spool.objects(), Vec::new(), !remains.is_pieced);
        for (slot, &tree) in &remains.sessions {
            let mut entry = Entry::Folder(tree);
            if !remains.donors.have_all(entry) {
                is_exact = false;
                let source = afresh
                    .get(&slot.native_key())
                    .filter(|_| slot.machine.is_none());
                match source.and_then(|new| patched(&remains.donors, tree, *new)) {
                    Some(parts) => entry = write(&remains.donors, parts, &mut objects, &mut seen)?,
                    None => drop(mended.lost.insert(slot.key.clone())),
                }
            }
            if !own.have_all(Entry::Folder(tree)) && !mended.lost.contains(&slot.key) {
                mended.repaired.insert(slot.key.clone());
            }
            remains.donors.give(entry, &mut objects, &mut seen)?;
            changes.push((slot.path(), entry));
        }
        for (name, entry) in remains.top_files(&mut objects)? {
            remains.donors.give(entry, &mut objects, &mut seen)?;
            changes.push((name, entry));
        }
        let changes = changes
            .iter()
            .map(|(path, entry)| (path.as_str(), Some(*entry)))
            .collect();
        let root = remains.repo.edit(None, changes, &mut objects)?;
        let started =
            remains
                .repo
                .start_over(objects, root, "Start afresh after a repair", !is_exact);
        started.with_context(|| format!("cannot repair {}", remains.repo.path().display()))?;
        Ok(mended)
    }
}

impl Remains {
    /// This machine's copies that the donors cannot make whole, by the agent's id.
    pub fn incomplete(&self) -> impl Iterator<Item = SessionKey> {
        let own = self
            .sessions
            .iter()
            .filter(|(slot, _)| slot.machine.is_none());
        let incomplete = own.filter(|(_, tree)| !self.donors.have_all(Entry::Folder(**tree)));
        incomplete.map(|(slot, _)| slot.native_key())
    }

    /// A lost `project.json` starts from the sessions' directories, and snapshots teach it the rest.
    fn top_files(&self, objects: &mut Objects) -> Result<BTreeMap<String, Entry>> {
        let mut files = self.top.0.clone();
        files.retain(|_, entry| self.donors.have_all(*entry));
        files.insert(
            "format".into(),
            Entry::File(objects.add_file(format!("{FORMAT}\n").as_bytes())?),
        );
        if !files.contains_key("project.json") {
            let sessions = self
                .sessions
                .values()
                .filter_map(|tree| session(&self.donors, &self.donors.tree(*tree)?));
            let project = Project {
                id: self.id.clone(),
                name: self
                    .id
                    .0
                    .rsplit_once('-')
                    .map_or(&*self.id.0, |(name, _)| name)
                    .to_owned(),
                checkout: false,
                remotes: Default::default(),
                root_commits: Default::default(),
                paths: sessions
                    .filter_map(|s| s.directories.into_iter().next())
                    .collect(),
                unknown: Default::default(),
            };
            files.insert(
                "project.json".into(),
                Entry::File(objects.add_file(to_json(&project)?.as_bytes())?),
            );
        }
        Ok(files)
    }
}

fn listed(donors: &Donors, top: &Tree) -> Option<BTreeMap<Slot, Oid>> {
    let mut sessions = BTreeMap::new();
    for (harness, buckets) in donors.tree(top.get("sessions")?)?.folders() {
        for (_, bucket) in donors.tree(buckets)?.folders() {
            let folders = donors.tree(bucket)?;
            sessions.extend(
                folders
                    .folders()
                    .map(|(name, tree)| (Slot::from_names(harness, name), tree)),
            );
        }
    }
    Some(sessions)
}

fn session(donors: &Donors, folder: &Tree) -> Option<Session> {
    serde_json::from_slice(&donors.file(folder.get("session.json")?)?).ok()
}

/// Some version of the top folder, and the fullest version of each session.
fn pieced_together(donors: &Donors, objects: &[Oid]) -> (Tree, BTreeMap<Slot, Oid>) {
    let (mut top, mut names, mut versions) = (Tree::default(), HashMap::new(), Vec::new());
    for (oid, tree) in objects
        .iter()
        .filter_map(|oid| Some((*oid, donors.tree(*oid)?)))
    {
        names.extend(tree.folders().map(|(name, below)| (below, name.to_owned())));
        if let Some(session) = session(donors, &tree) {
            let messages: usize = turns(donors, &tree).0.values().sum();
            versions.push(((messages, session.updated), session.key(), oid));
        } else if tree.get("project.json").is_some() {
            top = tree;
        }
    }
    versions.sort();
    let slot = |key: SessionKey, oid| match names.get(&oid) {
        Some(name) => Slot::from_names(&super::escape(&key.harness), name),
        None => Slot::own(key),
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
fn turns(donors: &Donors, session: &Tree) -> (HashMap<String, usize>, usize) {
    let folders = session
        .get("turns")
        .and_then(|oid| donors.tree(oid))
        .unwrap_or_default();
    let list = |(_, oid)| -> Option<Vec<Turn<ListedPart>>> {
        serde_json::from_slice(&donors.file(donors.tree(oid)?.get("list.json")?)?).ok()
    };
    let mut messages = HashMap::new();
    for turn in folders.folders().filter_map(list).flatten() {
        let count: usize = turn.parts.iter().map(|part| part.messages as usize).sum();
        *messages.entry(turn.key).or_default() += count;
    }
    (messages, folders.0.len())
}

/// A session's folder and its folder of native files, with what is damaged taken from `new`.
/// None if that would lose something that the old one is known to have had.
fn patched(donors: &Donors, old: Oid, new: Oid) -> Option<(Tree, Tree)> {
    let new = donors.tree(new)?;
    let old = donors.tree(old).unwrap_or_else(|| new.clone());
    let native = |root: &Tree| donors.tree(root.get("native")?);
    let patch = |mut old: Tree, new: &Tree| {
        for (name, entry) in old
            .0
            .iter_mut()
            .filter(|(_, entry)| !donors.have_all(**entry))
        {
            *entry = *new.0.get(name)?;
        }
        Some(old)
    };
    let ((had, folders), (has, new_folders)) = (turns(donors, &old), turns(donors, &new));
    let covers = folders <= new_folders
        && had
            .iter()
            .all(|(key, messages)| has.get(key) >= Some(messages));
    let is_whole = old
        .0
        .get("turns")
        .is_none_or(|entry| donors.have_all(*entry));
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

fn write(
    donors: &Donors,
    (mut root, native): (Tree, Tree),
    to: &mut Objects,
    seen: &mut HashSet<Oid>,
) -> Result<Entry> {
    for entry in root.0.values().chain(native.0.values()) {
        donors.give(*entry, to, seen)?;
    }
    if !native.0.is_empty() {
        root.set("native", Entry::Folder(native.write(to)?));
    }
    root.write(to).map(Entry::Folder)
}
