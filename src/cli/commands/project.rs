//! `deja project`, which lists projects and corrects how the archive's repositories are grouped
//! into them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::io::Write;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::app::App;
use crate::archive::ProjectMerges;
use crate::cli::output::json::{SCHEMA_VERSION, without_empty_fields};
use crate::cli::output::progress::TerminalProgress;
use crate::cli::output::sessions::EMPTY_ARCHIVE_MESSAGE;
use crate::cli::output::styles::{DIM, ID, NAME, PLAIN};
use crate::cli::output::table::print_table;
use crate::cli::ui::Ui;
use crate::history::{History, SessionFilter};
use crate::index::ProjectNumber;
use crate::model::{Project, ProjectId};
use crate::project::ProjectIdentity;
use crate::util::dates;
use crate::util::env::Env;
use crate::util::platform;
use crate::util::text::{escape_controls, pluralize};

/// The table lists at most this many paths of a project.
const MAX_PATHS_SHOWN: usize = 3;

/// List, merge or split projects
///
/// Without a subcommand, this lists the projects.
#[derive(clap::Args, Debug)]
pub struct ProjectArgs {
    #[command(subcommand)]
    command: Option<ProjectCommand>,
}

/// The subcommands of `deja project`.
#[derive(clap::Subcommand, Debug)]
enum ProjectCommand {
    /// List projects, most recently used first
    List {
        /// Print the list as JSON
        #[arg(long)]
        json: bool,
    },
    /// Merge one project into another
    ///
    /// Use this when deja lists one project twice. No data is moved, and `deja project split`
    /// undoes the merge.
    Merge {
        /// The project to merge: an ID, a name or a directory
        from: String,
        /// The project to merge it into, whose name is kept
        into: String,
    },
    /// Split a merged project back into separate projects
    Split {
        /// The project to split: an ID, a name or a directory
        project: String,
    },
}

pub fn run(ui: &mut Ui, env: &Env, args: ProjectArgs) -> Result<()> {
    let app = App::open(env)?;
    let progress = TerminalProgress::new();
    let history = app.fresh_history(&progress)?;
    let Regrouping {
        merges,
        new_project,
        message,
    } = match args.command {
        None => return list_projects(ui, &history, false),
        Some(ProjectCommand::List { json }) => return list_projects(ui, &history, json),
        Some(ProjectCommand::Merge { from, into }) => plan_merge(&history, &from, &into)?,
        Some(ProjectCommand::Split { project }) => plan_split(&history, &project)?,
    };
    let lock = app.lock(&progress)?;
    if let Some(project) = new_project {
        let spool = app.archive.new_spool(&lock)?;
        let objects = spool.new_staging();
        app.archive
            .commit_sessions(&lock, &project, &[], objects, "Add a checkout")?;
    }
    app.archive.commit_project_merges(&lock, merges, &message)?;
    Ok(writeln!(ui, "{}: done.", escape_controls(&message))?)
}

/// A merge or a split that is ready to be committed to the catalog.
struct Regrouping {
    merges: ProjectMerges,
    /// A folder without sessions that takes part in the merge, and so needs a repository.
    new_project: Option<Project>,
    /// The commit message, which is also shown to the user.
    message: String,
}

/// Points every repository of the project `from` at the main repository of the project `into`.
fn plan_merge(history: &History, from: &str, into: &str) -> Result<Regrouping> {
    let (from_ids, into_ids, new_project) = match (
        new_project_at(history, from)?,
        new_project_at(history, into)?,
    ) {
        (Some(new), None) => (
            vec![new.id.clone()],
            repository_ids(history, into)?,
            Some(new),
        ),
        (None, Some(new)) => (
            repository_ids(history, from)?,
            vec![new.id.clone()],
            Some(new),
        ),
        _ => (
            repository_ids(history, from)?,
            repository_ids(history, into)?,
            None,
        ),
    };
    ensure!(from_ids != into_ids, "those are one project already");
    let target = &into_ids[0];
    Ok(Regrouping {
        message: format!("Merge {} into {target}", from_ids[0]),
        merges: from_ids
            .into_iter()
            .map(|id| (id, Some(target.clone())))
            .collect(),
        new_project,
    })
}

/// Finds the project that has exactly this name, or else the one that a project of this name has
/// been merged into.
fn find_project_or_part(history: &History, name: &str) -> Result<ProjectNumber> {
    history.find_project_exactly(name).or_else(|error| {
        let has_name = |part: &&Project| part.name.to_lowercase() == name.to_lowercase();
        let mut projects = history.projects();
        projects.retain(|_, parts| parts.iter().any(has_name));
        match Vec::from_iter(projects.into_keys())[..] {
            [only] => Ok(only),
            _ => Err(error.into()),
        }
    })
}

/// Returns the ids of the named project's repositories, the main one first.
fn repository_ids(history: &History, name: &str) -> Result<Vec<ProjectId>> {
    let repositories = &history.projects()[&find_project_or_part(history, name)?];
    Ok(repositories
        .iter()
        .map(|project| project.id.clone())
        .collect())
}

/// Makes a project for `name` if that is a folder without any history, such as a fresh clone.
fn new_project_at(history: &History, name: &str) -> Result<Option<Project>> {
    let app = history.app;
    let folder = app.env.absolute_path(name.as_ref());
    let is_folder = platform::is_written_as_path(name) && folder.is_dir();
    if !is_folder || history.project_at(&folder).is_some() {
        return Ok(None);
    }
    let mut created = BTreeMap::new();
    let identity = ProjectIdentity::of_directory(&app.env, &folder.to_string_lossy(), false);
    let id = identity.find_or_create_project(&mut created);
    // A repository with this id exists only if the folder's project is hidden.
    let is_excluded =
        app.archive.tips()?.contains_key(&id) || app.is_project_excluded(&created[&id]);
    ensure!(
        !is_excluded,
        "{} is excluded; remove its exclusion to merge it",
        app.env.display_path(&folder)
    );
    Ok(created.remove(&id))
}

/// Makes every repository of the named project a project of its own.
fn plan_split(history: &History, name: &str) -> Result<Regrouping> {
    let projects = history.projects();
    let repositories = &projects[&find_project_or_part(history, name)?];
    let count = repositories.len();
    ensure!(count > 1, "{name:?} is a single repository");
    let merges = repositories
        .iter()
        .map(|repository| (repository.id.clone(), None));
    Ok(Regrouping {
        merges: merges.collect(),
        new_project: None,
        message: format!("Split {} into {count} projects", repositories[0].id),
    })
}

fn list_projects(ui: &mut Ui, history: &History, as_json: bool) -> Result<()> {
    let projects = summarize_projects(history)?;
    if as_json {
        let objects: Vec<_> = projects
            .iter()
            .map(|project| project.to_json(history.app))
            .collect();
        return ui.print_json(&json!({"schema_version": SCHEMA_VERSION, "projects": objects}));
    }
    if projects.is_empty() {
        ui.note(EMPTY_ARCHIVE_MESSAGE);
    }
    let rows = projects.iter().map(ProjectSummary::to_table_row).collect();
    print_table(ui, [ID, NAME, PLAIN, DIM, PLAIN], rows)
}

/// Returns every project, most recently used first.
fn summarize_projects<'h>(history: &'h History) -> Result<Vec<ProjectSummary<'h>>> {
    let mut summaries = HashMap::new();
    for (number, repositories) in history.projects() {
        let summary = ProjectSummary {
            name: history.name_of_project(number),
            repositories,
            session_count: 0,
            last_active: None,
        };
        summaries.insert(number, summary);
    }
    for row in history.list(&SessionFilter::default())? {
        if let Some(summary) = summaries.get_mut(&history.project_of(row)) {
            summary.session_count += 1;
            // The sessions come newest first.
            summary.last_active.get_or_insert(row.updated);
        }
    }
    let mut summaries: Vec<_> = summaries.into_values().collect();
    summaries.sort_by_key(|summary| (Reverse(summary.last_active), &summary.main().id));
    Ok(summaries)
}

/// One entry of `deja project list`.
struct ProjectSummary<'h> {
    name: &'h str,
    /// The repositories in the archive that make up the project, the main one first.
    repositories: Vec<&'h Project>,
    session_count: usize,
    last_active: Option<Timestamp>,
}

impl<'h> ProjectSummary<'h> {
    /// Returns the repository whose id stands for the project.
    fn main(&self) -> &'h Project {
        self.repositories[0]
    }

    /// Returns the directories in which the project has been worked on.
    fn paths(&self) -> Vec<&str> {
        let paths = self
            .repositories
            .iter()
            .flat_map(|repository| &repository.paths);
        let mut paths: Vec<_> = paths.map(String::as_str).collect();
        // Worktrees under an agent's hidden folder are the least informative.
        paths.sort_by_key(|path| path.contains("/."));
        paths
    }

    /// Lists the first few paths. A project that agents make worktrees for can have hundreds.
    fn describe_paths(&self) -> String {
        let paths = self.paths();
        match paths.split_at_checked(MAX_PATHS_SHOWN) {
            Some((shown, rest)) if !rest.is_empty() => {
                format!("{} and {} more", shown.join(", "), rest.len())
            }
            _ => paths.join(", "),
        }
    }

    fn to_table_row(&self) -> [String; 5] {
        [
            self.main().id.to_string(),
            self.name.to_owned(),
            pluralize(self.session_count, "session"),
            self.last_active.map(dates::format_age).unwrap_or_default(),
            self.describe_paths(),
        ]
    }

    fn to_json(&self, app: &App) -> Value {
        let mut remotes = Vec::new();
        let mut archive_paths = Vec::new();
        for repository in &self.repositories {
            for remote in repository.known_remotes() {
                if !remotes.contains(&remote) {
                    remotes.push(remote);
                }
            }
            archive_paths.push(app.archive.repo_path(&repository.id).display().to_string());
        }
        without_empty_fields(json!({
            "id": self.main().id,
            "name": self.name,
            "sessions": self.session_count,
            "updated": self.last_active,
            "paths": self.paths(),
            "remotes": remotes,
            "repositories": archive_paths,
        }))
    }
}
