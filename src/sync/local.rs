//! What this machine has, what of it may travel, and what of that the remote lacks.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use anyhow::Result;

use super::branch::Branch;
use super::listing::{self, CATALOG, Item, Listing};
use crate::app::Deja;
use crate::archive::{Oid, Records, Rules, Slot, escape, to_json};
use crate::model::{Project, ProjectId, SessionKey};
use crate::privacy::Patterns;

/// The user's choices of what stays on one machine.
pub struct Gate<'a> {
    deja: &'a Deja,
    kept_out: Patterns,
}

impl<'a> Gate<'a> {
    pub fn new(deja: &'a Deja) -> Result<Self> {
        Ok(Self {
            deja,
            kept_out: Patterns::new(&deja.env, &deja.config.sync_exclude)?,
        })
    }

    pub fn admits_project(&self, project: &Project) -> bool {
        !self.deja.excludes(project) && !self.kept_out.matches_project(project)
    }

    pub fn admits(&self, key: &SessionKey) -> bool {
        let privacy = &self.deja.privacy;
        !privacy.excludes_harness(&key.harness) && !privacy.buries(key, None)
    }
}

#[derive(Default)]
pub struct Local {
    pub projects: BTreeMap<ProjectId, Project>,
    pub sessions: BTreeMap<ProjectId, BTreeMap<Slot, Oid>>,
    pub catalog: Records,
    /// Repositories that cannot be read, and why.
    pub broken: BTreeMap<ProjectId, String>,
}

impl Local {
    pub fn read(deja: &Deja) -> Result<Self> {
        let mut local = Self {
            catalog: deja.archive.records(|_| true)?,
            ..Self::default()
        };
        for (id, tip) in deja.archive.tips()? {
            match tip
                .map_err(anyhow::Error::msg)
                .and_then(|tip| deja.archive.contents(&id, tip))
            {
                Ok(contents) => {
                    local
                        .sessions
                        .insert(id.clone(), contents.sessions.into_iter().collect());
                    local.projects.insert(id, contents.project);
                }
                Err(error) => drop(local.broken.insert(id, format!("{error:#}"))),
            }
        }
        Ok(local)
    }

    pub fn tree(&self, project: &ProjectId, slot: &Slot) -> Option<Oid> {
        self.sessions.get(project)?.get(slot).copied()
    }

    /// The catalog, without the merges that would name a project which stays here.
    pub fn shared_catalog(&self, gate: &Gate) -> Listing {
        let private = self
            .projects
            .values()
            .filter(|project| !gate.admits_project(project));
        let private: Vec<_> = private.map(|project| &project.id.0).collect();
        let names_one = |path: &str, text: &str| {
            path.starts_with("merges/")
                && private
                    .iter()
                    .any(|id| path.ends_with(&escape(id)) || text.contains(*id))
        };
        let shared = self
            .catalog
            .iter()
            .filter(|(path, text)| !names_one(path, text));
        shared
            .map(|(path, text)| (format!("{CATALOG}{path}"), Item::Text(text.clone())))
            .collect()
    }

    /// What machine `me` must add to its branch. Other machines' copies go too, if no branch has them.
    pub fn outgoing(
        &self,
        gate: &Gate,
        rules: &Rules,
        me: &str,
        branches: &BTreeMap<String, Branch>,
    ) -> Result<Listing> {
        let everywhere = branches.values().flat_map(|branch| &branch.listing);
        let everywhere: HashSet<(&String, &Item)> = everywhere.collect();
        let (mut trees, mut with_others) = (HashSet::new(), HashSet::new());
        for (machine, branch) in branches {
            for listed in listing::sessions(&branch.listing) {
                trees.insert(listed.tree);
                if machine != me {
                    let machine = listed.slot.machine.or(Some(machine.clone()));
                    with_others.insert(Slot {
                        machine,
                        ..listed.slot
                    });
                }
            }
        }
        let mut outgoing = self.shared_catalog(gate);
        outgoing.retain(|path, item| !everywhere.contains(&(path, item)));

        let none = Listing::new();
        let own = branches.get(me).map_or(&none, |branch| &branch.listing);
        for project in self
            .projects
            .values()
            .filter(|project| gate.admits_project(project))
        {
            let before = outgoing.len();
            for (slot, tree) in &self.sessions[&project.id] {
                let wanted = !trees.contains(tree) && !with_others.contains(slot);
                if wanted && gate.admits(&slot.key) && !rules.forgets(&slot.key) {
                    outgoing.insert(listing::session_path(&project.id, slot), Item::Tree(*tree));
                }
            }
            let (path, record) = (
                listing::project_path(&project.id),
                Item::Text(to_json(project)?),
            );
            let is_due = match own.contains_key(&path) {
                true => !everywhere.contains(&(&path, &record)),
                false => outgoing.len() > before,
            };
            outgoing.extend(is_due.then_some((path, record)));
        }
        Ok(outgoing)
    }
}

pub fn session_keys(listing: &Listing) -> BTreeSet<SessionKey> {
    listing::sessions(listing)
        .map(|listed| listed.slot.key)
        .collect()
}
