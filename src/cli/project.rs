//! `deja project`.

use std::cmp::Reverse;
use std::io::Write;

use anyhow::{Result, ensure};
use serde_json::json;

use super::ui::{Bar, DIM, ID, NAME, Ui};
use super::{json, table};
use crate::app::App;
use crate::archive::ProjectMerges;
use crate::history::{History, SessionFilter};
use crate::util::dates;
use crate::util::env::Env;
use crate::util::text::{escape_controls, pluralize};

/// List projects, and join those that deja could not tell are one
#[derive(clap::Args, Debug)]
pub struct ProjectArgs {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand, Debug)]
enum Action {
    /// List the projects, most recently used first
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Make one project part of another. Nothing is moved, and `split` undoes it
    Merge {
        /// The project to add: an id, a name or a directory
        from: String,
        /// The project whose name the two will go by
        into: String,
    },
    /// Make a project's repositories separate projects again
    Split {
        /// An id, a name or a directory
        project: String,
    },
}

pub fn run(ui: &mut Ui, env: &Env, args: ProjectArgs) -> Result<()> {
    let (deja, bar) = (App::open(env)?, Bar::new());
    let history = deja.fresh_history(&bar)?;
    let projects = history.projects();
    let (merges, message): (ProjectMerges, _) =
        match args.action.unwrap_or(Action::List { json: false }) {
            Action::List { json } => return list(ui, &history, json),
            Action::Merge { from, into } => {
                let (from, into) = (history.find_project(&from)?, history.find_project(&into)?);
                ensure!(from != into, "those are one project already");
                let target = &projects[&into][0].id;
                let merges = projects[&from]
                    .iter()
                    .map(|p| (p.id.clone(), Some(target.clone())));
                (
                    merges.collect(),
                    format!("Merge {} into {target}", projects[&from][0].id),
                )
            }
            Action::Split { project } => {
                let members = &projects[&history.find_project(&project)?];
                ensure!(members.len() > 1, "{project:?} is a single repository");
                let message = format!("Split {} into {} projects", members[0].id, members.len());
                (
                    members.iter().map(|p| (p.id.clone(), None)).collect(),
                    message,
                )
            }
        };
    deja.archive
        .commit_project_merges(&deja.lock(&bar)?, merges, &message)?;
    Ok(writeln!(ui, "{}: done.", escape_controls(&message))?)
}

fn list(ui: &mut Ui, history: &History, as_json: bool) -> Result<()> {
    let mut used = std::collections::HashMap::new();
    for row in history.list(&SessionFilter::default())? {
        used.entry(history.project_of(row))
            .or_insert((0, row.updated))
            .0 += 1;
    }
    let mut projects: Vec<_> = history
        .projects()
        .into_iter()
        .map(|(at, members)| (members, used.get(&at)))
        .collect();
    projects
        .sort_by_key(|(members, used)| (Reverse(used.map(|(_, updated)| updated)), &members[0].id));
    let (mut objects, mut lines) = (Vec::new(), Vec::new());
    for (members, used) in projects {
        let (sessions, updated) = used.copied().unzip();
        let (main, sessions) = (members[0], sessions.unwrap_or(0));
        let paths: Vec<_> = members
            .iter()
            .flat_map(|p| &p.paths)
            .map(String::as_str)
            .collect();
        let remotes: Vec<_> = members.iter().flat_map(|p| &p.remotes).collect();
        let repositories = members
            .iter()
            .map(|p| history.app.archive.repo_path(&p.id).display().to_string());
        objects.push(json::without_empty(json!({
            "id": main.id, "name": main.name, "sessions": sessions, "updated": updated,
            "paths": paths, "remotes": remotes, "repositories": repositories.collect::<Vec<_>>(),
        })));
        let updated = updated.map(dates::format_age).unwrap_or_default();
        lines.push([
            main.id.to_string(),
            main.name.clone(),
            pluralize(sessions, "session"),
            updated,
            paths.join(", "),
        ]);
    }
    if as_json {
        return ui.json(&json!({"schema_version": json::SCHEMA_VERSION, "projects": objects}));
    }
    if lines.is_empty() {
        ui.note("Nothing is archived yet. `deja sources` shows where deja looks for history.");
    }
    let plain = anstyle::Style::new();
    table::print(ui, [ID, NAME, plain, DIM, plain], lines)
}
