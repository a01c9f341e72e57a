//! What this machine has, what of it may travel, and what of that the remote lacks.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use anyhow::Result;

use super::branch::Branch;
use super::listing::{self, CATALOG, Item, Listing};
use crate::app::App;
use crate::archive::{
    CatalogRecords, CopyLocation, Oid, RemovalRules, escape_name, to_pretty_json,
};
use crate::model::{Project, ProjectId, SessionKey};
use crate::privacy::ProjectPatterns;

/// The user's choices of what stays on one machine.
pub struct Gate<'a> {
    deja: &'a App,
    kept_out: ProjectPatterns,
}

impl<'a> Gate<'a> {
    pub fn new(deja: &'a App) -> Result<Self> {
        Ok(Self {
            deja,
            kept_out: ProjectPatterns::new(&deja.env, &deja.config.sync_exclude)?,
        })
    }

    pub fn admits_project(&self, project: &Project) -> bool {
        !self.deja.is_project_excluded(project) && !self.kept_out.matches_project(project)
    }

    pub fn admits(&self, key: &SessionKey) -> bool {
        let privacy = &self.deja.exclusions;
        !privacy.is_agent_excluded(&key.agent) && !privacy.is_forgotten_by_deja_vu(key, None)
    }
}

#[derive(Default)]
pub struct Local {
    pub projects: BTreeMap<ProjectId, Project>,
    pub sessions: BTreeMap<ProjectId, BTreeMap<CopyLocation, Oid>>,
    pub catalog: CatalogRecords,
    /// Repositories that cannot be read, and why.
    pub broken: BTreeMap<ProjectId, String>,
}

impl Local {
    pub fn read(deja: &App) -> Result<Self> {
        let mut local = Self {
            catalog: deja.archive.catalog_records(|_| true)?,
            ..Self::default()
        };
        for (id, tip) in deja.archive.tips()? {
            match tip
                .map_err(anyhow::Error::msg)
                .and_then(|tip| deja.archive.project_contents(&id, tip))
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

    pub fn tree(&self, project: &ProjectId, slot: &CopyLocation) -> Option<Oid> {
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
                    .any(|id| path.ends_with(&escape_name(id)) || text.contains(*id))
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
        rules: &RemovalRules,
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
                    with_others.insert(CopyLocation {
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
                if wanted && gate.admits(&slot.key) && !rules.is_forgotten(&slot.key) {
                    outgoing.insert(listing::session_path(&project.id, slot), Item::Tree(*tree));
                }
            }
            let (path, record) = (
                listing::project_path(&project.id),
                Item::Text(to_pretty_json(project)?),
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
