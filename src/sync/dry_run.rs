//! Works out what a sync would send and what it would hold back, without changing the remote.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde::Serialize;

use super::branch::Branches;
use super::filter::SyncFilter;
use super::git::GitRunner;
use super::listing::{CATALOG_PREFIX, Listing, listed_sessions, session_path, split_project_path};
use super::local::LocalInventory;
use super::remote_view::{fetch_branches, merge_remote_catalog};
use super::state::SyncFolder;
use crate::app::App;
use crate::archive::{Oid, RemovalRules, StoredSession};
use crate::model::{Project, ProjectId, SessionKey};
use crate::util::progress::Progress;

/// The remote that a dry run compares the archive with.
#[derive(Clone, Copy)]
pub enum DryRunRemote {
    /// The remote that is set up, which is fetched. With `is_unattended`, git never prompts.
    Configured { is_unattended: bool },
    /// A remote that has nothing yet.
    Empty,
}

/// What a sync would send. The fields are also the keys of its JSON.
#[derive(Serialize)]
pub struct SyncPreview {
    pub projects: Vec<OutgoingProject>,
    /// The paths of the tombstones, scrub rules and project merges.
    pub catalog_records: Vec<String>,
    pub held_back: Vec<HeldBackSessions>,
    /// The sync would also remove forgotten or scrubbed text from the remote.
    pub purges_remote: bool,
    /// The error of each project that cannot be read.
    pub problems: Vec<String>,
}

/// A project whose description would be sent, with any sessions that are new or have grown.
#[derive(Serialize)]
pub struct OutgoingProject {
    pub id: ProjectId,
    pub name: String,
    pub sessions: Vec<OutgoingSession>,
}

#[derive(Serialize)]
pub struct OutgoingSession {
    /// The session's key, as `<agent>:<id>`.
    pub key: String,
    pub title: String,
}

/// The archived sessions of one project that stay on this machine for one reason.
#[derive(Serialize)]
pub struct HeldBackSessions {
    pub project: String,
    pub reason: &'static str,
    pub sessions: BTreeSet<String>,
}

/// Selects what to send as a sync does, including the tombstones that it would first receive.
pub fn preview(app: &App, remote: DryRunRemote, progress: &dyn Progress) -> Result<SyncPreview> {
    let (mut branches, mut own_id, mut purges_remote) = (Branches::new(), String::new(), false);
    if let DryRunRemote::Configured { is_unattended } = remote {
        let folder = SyncFolder::new(&app.env);
        let (mut state, rules) = (folder.require_state()?, app.archive.removal_rules()?);
        let git = GitRunner {
            is_unattended,
            deadline: None,
            progress,
        };
        branches = fetch_branches(&folder, &mut state, &rules, git)?;
        purges_remote = state.has_unpruned_rules(&rules);
        own_id = state.machine_id;
    }
    let _lock = app.lock(progress)?;
    let mut local = LocalInventory::read(app)?;
    merge_remote_catalog(&mut branches, &mut local.catalog);
    let rules = RemovalRules::from_records(&local.catalog)?;
    let filter = SyncFilter::new(app);
    let outgoing = local.outgoing(&filter, &rules, &own_id, &branches)?;
    // What even an empty remote would not get is held back.
    let sendable = local.outgoing(&filter, &rules, &own_id, &Branches::new())?;
    let catalog_paths = (outgoing.keys()).filter_map(|path| path.strip_prefix(CATALOG_PREFIX));
    Ok(SyncPreview {
        projects: outgoing_projects(app, &local, &outgoing)?,
        catalog_records: catalog_paths.map(str::to_owned).collect(),
        held_back: held_back_sessions(app, &filter, &rules, &local, &sendable),
        purges_remote,
        problems: local.unreadable_projects.into_values().collect(),
    })
}

fn outgoing_projects(
    app: &App,
    local: &LocalInventory,
    outgoing: &Listing,
) -> Result<Vec<OutgoingProject>> {
    let mut trees: BTreeMap<ProjectId, BTreeMap<SessionKey, Oid>> = (outgoing.keys())
        .filter_map(|path| Some((split_project_path(path)?.0, BTreeMap::new())))
        .collect();
    for session in listed_sessions(outgoing) {
        let in_project = trees.entry(session.project).or_default();
        in_project.insert(session.location.key, session.tree);
    }
    let mut projects = Vec::new();
    for (id, trees) in trees {
        let project = local.projects.get(&id);
        let repo = project.map(|_| app.archive.open_repo(&id)).transpose()?;
        let title_of = |tree| {
            let stored = StoredSession::open(repo.clone()?, tree).ok()?;
            let session = stored.session().ok()?;
            Some(match &session.labels {
                Some(change) => format!("(a change to the labels of {})", change.session),
                None => session.display_title().to_owned(),
            })
        };
        let sessions = trees.into_iter().map(|(key, tree)| OutgoingSession {
            key: key.to_string(),
            title: title_of(tree).unwrap_or_default(),
        });
        projects.push(OutgoingProject {
            name: project.map_or(&id.0, |project| &project.name).clone(),
            sessions: sessions.collect(),
            id,
        });
    }
    Ok(projects)
}

fn held_back_sessions(
    app: &App,
    filter: &SyncFilter,
    rules: &RemovalRules,
    local: &LocalInventory,
    sendable: &Listing,
) -> Vec<HeldBackSessions> {
    let mut groups = Vec::new();
    for (id, project) in &local.projects {
        let mut keys_by_reason: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for location in local.session_trees[id].keys() {
            if !sendable.contains_key(&session_path(id, location)) {
                let reason = reason_to_hold_back(app, filter, rules, project, &location.key);
                let keys = keys_by_reason.entry(reason).or_default();
                keys.insert(location.key.to_string());
            }
        }
        let to_group = |(reason, sessions)| HeldBackSessions {
            project: project.name.clone(),
            reason,
            sessions,
        };
        groups.extend(keys_by_reason.into_iter().map(to_group));
    }
    groups
}

/// Explains why [`LocalInventory::outgoing`] has left a session out.
fn reason_to_hold_back(
    app: &App,
    filter: &SyncFilter,
    rules: &RemovalRules,
    project: &Project,
    key: &SessionKey,
) -> &'static str {
    if rules.is_forgotten(key) || app.exclusions.is_forgotten_by_deja_vu(key, None) {
        "forgotten"
    } else if app.exclusions.is_agent_excluded(&key.agent) {
        "the agent is excluded"
    } else if app.is_project_excluded(project) {
        "the project is excluded"
    } else if !filter.allows_project(project) {
        "the project is in `[sync] exclude`"
    } else {
        "worked in an excluded folder"
    }
}
