//! Takes what is new in a branch into the archive, once it has been checked.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};

use super::branch::Branch;
use super::listing::{self, CATALOG, Item, Listed, Listing};
use super::local::{Gate, Local};
use super::quarantine::{Quarantine, is_damage};
use crate::app::App;
use crate::archive::{
    ArchiveLock, CatalogRecords, CopyLocation, ObjectSpool, Oid, RepackMode, SessionCopy,
    StagedObjects, StoredSession, record_supersedes, validate_synced_file,
};
use crate::model::{Project, ProjectId, SessionKey};
use crate::redact::Redactor;
use crate::util::progress::Progress;
use crate::util::text::pluralize;

/// Adds the branch's catalog records that beat `ours` to those, and to `new`.
pub fn take_records(branch: &mut Branch, ours: &mut CatalogRecords, new: &mut CatalogRecords) {
    for (path, item) in &branch.listing {
        if let (Some(path), Item::Text(text)) = (path.strip_prefix(CATALOG), item)
            && ours.get(path) != Some(text)
        {
            match record_supersedes(path, text, ours.get(path).map(String::as_str)) {
                Ok(false) => {}
                Ok(true) => {
                    ours.insert(path.to_owned(), text.clone());
                    new.insert(path.to_owned(), text.clone());
                }
                Err(error) => branch.problems.push(format!("{error:#}")),
            }
        }
    }
}

/// The projects of a branch that may come here, each joined with what is known of it already.
pub fn projects(
    listing: &Listing,
    local: &Local,
    gate: &Gate,
    problems: &mut Vec<String>,
) -> BTreeMap<ProjectId, Project> {
    let mut projects = BTreeMap::new();
    for (path, item) in listing {
        let (Some((id, "project.json")), Item::Text(text)) = (listing::in_project(path), item)
        else {
            continue;
        };
        let Ok(theirs) = serde_json::from_str::<Project>(text) else {
            problems.push(format!("{path} is not valid"));
            continue;
        };
        let mut project = local.projects.get(&id).unwrap_or(&theirs).clone();
        project.id = id.clone();
        project.is_checkout |= theirs.is_checkout;
        project.remotes.extend(theirs.remotes);
        project.root_commits.extend(theirs.root_commits);
        project.paths.extend(theirs.paths);
        for (name, value) in theirs.unknown {
            project.unknown.entry(name).or_insert(value);
        }
        if gate.admits_project(&project) && !local.broken.contains_key(&id) {
            projects.insert(id, project);
        }
    }
    projects
}

pub struct Receiver<'a> {
    pub deja: &'a App,
    pub lock: &'a ArchiveLock,
    pub gate: &'a Gate<'a>,
    pub quarantine: &'a Quarantine<'a>,
    pub scrubber: &'a Redactor,
    pub me: &'a str,
    pub progress: &'a dyn Progress,
}

struct Offer {
    path: String,
    slot: CopyLocation,
    tree: Oid,
    /// It comes from the machine that writes it.
    first_hand: bool,
}

impl Receiver<'_> {
    /// Returns the sessions that changed here.
    pub fn receive(&self, branch: &mut Branch, local: &mut Local) -> Result<BTreeSet<SessionKey>> {
        let projects = projects(&branch.listing, local, self.gate, &mut branch.problems);
        let mut offers: BTreeMap<ProjectId, Vec<Offer>> = BTreeMap::new();
        for listed in listing::sessions(&branch.listing) {
            if projects.contains_key(&listed.project) && self.gate.admits(&listed.slot.key) {
                let project = listed.project.clone();
                offers.entry(project).or_default().extend(self.offer(
                    listed,
                    &branch.manifest.machine,
                    local,
                ));
            }
        }
        let paths: Vec<_> = offers
            .values()
            .flatten()
            .map(|offer| offer.path.clone())
            .collect();
        self.quarantine.unpack(branch, &paths)?;

        self.progress.start("Checking", paths.len() as u64);
        let (mut received, mut refused) = (BTreeSet::new(), Vec::new());
        for (id, offers) in offers {
            let spool = self.deja.archive.new_spool(self.lock)?;
            let (mut objects, mut taken) = (spool.new_staging(), Vec::new());
            for offer in offers {
                match self.take(&id, &offer, local, &spool) {
                    Ok(None) => {}
                    Ok(Some(more)) => {
                        objects.append(more);
                        taken.push((offer.slot, offer.tree));
                    }
                    Err(error) if is_damage(&error) => {
                        refused.push(format!("{} ({error:#})", offer.slot.key))
                    }
                    Err(error) => return Err(error),
                }
                self.progress.advance(1);
            }
            let project = &projects[&id];
            let message = match taken.len() {
                0 if local.projects.get(&id).is_none_or(|known| known == project) => continue,
                0 => "Learn the project's other paths".to_owned(),
                // By its id: a commit's message is no place for what a stranger could choose.
                sessions => format!(
                    "Receive {} from machine {}",
                    pluralize(sessions, "session"),
                    branch.manifest.machine
                ),
            };
            self.deja
                .archive
                .commit_sessions(self.lock, project, &taken, objects, &message)?;
            self.deja
                .archive
                .repack(self.lock, &id, RepackMode::IfNeeded)?;
            self.quarantine.reopen_archive();
            received.extend(taken.iter().map(|(slot, _)| slot.key.clone()));
            local.sessions.entry(id.clone()).or_default().extend(taken);
            local.projects.insert(id, project.clone());
        }
        if let Some(first) = refused.first() {
            branch.problems.push(format!(
                "refused {}, such as {first}",
                pluralize(refused.len(), "session")
            ));
        }
        Ok(received)
    }

    /// Where a listed copy would go here, unless it is here already.
    fn offer(&self, listed: Listed, from: &str, local: &Local) -> Option<Offer> {
        let Listed {
            path,
            project,
            mut slot,
            tree,
        } = listed;
        let first_hand = slot.machine.is_none();
        if slot.machine.get_or_insert_with(|| from.to_owned()) == self.me {
            slot.machine = None;
            if local.tree(&project, &slot).is_some() {
                if self.quarantine.is_archived(&project, tree) {
                    return None;
                }
                // We sent it and no longer have it, as after a restore. It must not be overwritten.
                slot.machine = Some(format!("{}-{}", self.me, tree.to_hex_with_len(8)));
            }
        }
        (local.tree(&project, &slot) != Some(tree)).then(|| Offer {
            path: path.to_owned(),
            slot,
            tree,
            first_hand,
        })
    }

    /// The objects that the copy needs, or None if it is not wanted.
    fn take<'s>(
        &self,
        project: &ProjectId,
        offer: &Offer,
        local: &Local,
        spool: &'s ObjectSpool,
    ) -> Result<Option<StagedObjects<'s>>> {
        let repo = self.quarantine.repo(project)?;
        let open = |tree| SessionCopy::open(StoredSession::open(repo.clone(), tree)?, tree);
        let theirs = open(offer.tree)?;
        let session = theirs.stored.session()?;
        ensure!(
            session.key() == offer.slot.key,
            "its session.json names {}",
            session.key()
        );
        let base = theirs
            .stored
            .rebuild_info()?
            .map_or(0, |rebuilt| rebuilt.base_turns);
        ensure!(base <= theirs.turns.len(), "it lacks turns");
        let privacy = &self.deja.exclusions;
        if privacy.is_forgotten_by_deja_vu(&offer.slot.key, session.subagent_parent_id())
            || session
                .directories
                .iter()
                .any(|d| privacy.is_name_or_path_excluded(d))
        {
            return Ok(None);
        }

        let held = local.tree(project, &offer.slot);
        let is_rescue = offer
            .slot
            .machine
            .as_ref()
            .is_some_and(|machine| machine.starts_with(self.me));
        let own = local
            .tree(
                project,
                &CopyLocation {
                    machine: None,
                    ..offer.slot.clone()
                },
            )
            .filter(|_| is_rescue);
        if let Some(ours) = held.or(own) {
            let ours = open(ours).context("our own copy is damaged")?;
            let (gains, loses) = (
                !ours.contains_all_turns_of(&theirs)?,
                !theirs.contains_all_turns_of(&ours)?,
            );
            // A copy never shrinks, and only its own machine can change it in other ways.
            let wanted = match offer.first_hand && !is_rescue {
                true => gains || !loses,
                false => gains && (!loses || held.is_none()),
            };
            if !wanted {
                return Ok(None);
            }
        }
        let mut objects = spool.new_staging();
        if !self.quarantine.is_archived(project, offer.tree) {
            objects.copy_tree(&repo, offer.tree, held, &|name, bytes| {
                validate_synced_file(name, bytes, self.scrubber)
            })?;
        }
        Ok(Some(objects))
    }
}
