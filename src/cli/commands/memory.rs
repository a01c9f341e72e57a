//! `deja memory`, which lists, shows and restores the agents' memory and plan files.

use std::ffi::OsString;
use std::io::{IsTerminal, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::error::ErrorKind;
use serde_json::{Value, json};

use crate::app::App;
use crate::cli::args::canonical_agent_id;
use crate::cli::output::json::{SCHEMA_VERSION, without_empty_fields};
use crate::cli::output::progress::TerminalProgress;
use crate::cli::output::styles::{DIM, ID, NAME, PLAIN};
use crate::cli::output::table::{print_table, sanitize_cell};
use crate::cli::ui::Ui;
use crate::history::{History, SessionFilter};
use crate::memory::{
    self, ArchivedFile, FileVersion, RestoreOptions, RestoreOutcome, RestoreResult,
};
use crate::util::dates;
use crate::util::env::Env;
use crate::util::text::{escape_controls, pluralize};

const REDACTION_NOTE: &str = "a secret was redacted from it; look for `[redacted:` and put it back";

/// List, read and restore the agents' memory and plan files
///
/// deja archives a new version of each file whenever its text changes. Without a command, this
/// lists the files. Other words are a search, as in `deja memory leak in the parser`.
#[derive(clap::Args, Debug)]
pub struct MemoryArgs {
    #[command(subcommand)]
    command: Option<MemoryCommand>,
    /// Only include the files of this project: a name, or a directory such as `.`
    #[arg(long, global = true, value_name = "NAME")]
    project: Option<String>,
    /// Only include the files of this agent
    #[arg(
        long = "harness",
        visible_alias = "agent",
        global = true,
        value_name = "ID"
    )]
    agent: Option<String>,
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand, Debug)]
enum MemoryCommand {
    /// List the archived files, most recently changed first
    List,
    /// Print a file as it was archived
    Show(ShowArgs),
    /// Put files back where their agent looks for them on this machine
    ///
    /// Without FILE, this restores the current project's files. It replaces a file only with a later
    /// version of it, and never one whose text the archive lacks.
    Restore(RestoreArgs),
}

#[derive(clap::Args, Debug)]
struct ShowArgs {
    /// The file's ID, or its name such as MEMORY.md
    file: String,
    /// Print this version instead of the latest; the oldest is 1
    #[arg(long, value_name = "N")]
    version: Option<usize>,
    /// List the file's versions
    #[arg(long, conflicts_with = "version")]
    versions: bool,
}

#[derive(clap::Args, Debug)]
struct RestoreArgs {
    /// The file's ID, or its name such as MEMORY.md
    file: Option<String>,
    /// Restore this version instead of the latest; the oldest is 1
    #[arg(long, value_name = "N", requires = "file")]
    version: Option<usize>,
    /// Restore the files of every project, and those that belong to none
    #[arg(long, conflicts_with_all = ["file", "dir"])]
    all: bool,
    /// The project's checkout on this machine, if deja does not find it
    #[arg(long, value_name = "DIR")]
    dir: Option<PathBuf>,
    /// Also replace a file that is newer or has changes of its own, if its text is archived
    #[arg(long)]
    force: bool,
    /// Show what would be restored, and write nothing
    #[arg(long)]
    dry_run: bool,
}

/// Returns whether the words after `memory` are meant for this command, and are not a query.
pub fn accepts_words(words: &[OsString]) -> bool {
    let command = <MemoryArgs as clap::Args>::augment_args(clap::Command::new("memory"));
    let parsed = command.no_binary_name(true).try_get_matches_from(words);
    !matches!(
        parsed.map_err(|error| error.kind()),
        Err(ErrorKind::InvalidSubcommand | ErrorKind::UnknownArgument)
    )
}

pub fn run(ui: &mut Ui, env: &Env, args: MemoryArgs) -> Result<()> {
    let app = App::open(env)?;
    let history = app.fresh_history(&TerminalProgress::new())?;
    let project = args.project.as_deref();
    let project = project.map(|name| history.find_project(name)).transpose()?;
    let filter = SessionFilter {
        projects: project.map(|project| vec![project]),
        agent: args.agent.as_deref().map(canonical_agent_id),
        ..SessionFilter::default()
    };
    match &args.command {
        None | Some(MemoryCommand::List) => list(ui, &history, &filter, args.json),
        Some(MemoryCommand::Show(show_args)) => show(ui, &history, &filter, show_args, args.json),
        Some(MemoryCommand::Restore(restore_args)) => {
            restore(ui, &history, filter, restore_args, args.json)
        }
    }
}

fn list(ui: &mut Ui, history: &History, filter: &SessionFilter, as_json: bool) -> Result<()> {
    let files = memory::list_files(history, filter)?;
    if as_json {
        let files = Vec::from_iter(files.iter().map(|file| file_to_json(history, file)));
        return ui.print_json(&json!({"schema_version": SCHEMA_VERSION, "files": files}));
    }
    let to_cells = |ArchivedFile { row, .. }: &ArchivedFile| {
        [
            history.short_id(row),
            dates::format_age(row.updated),
            row.key.agent.clone(),
            history.project_name(row).to_owned(),
            row.machine.clone(),
            pluralize(row.turn_count, "version"),
            row.title.clone(),
        ]
    };
    let cells = files.iter().map(to_cells).collect();
    print_table(ui, [ID, DIM, DIM, NAME, DIM, DIM, PLAIN], cells)?;
    if files.is_empty() {
        ui.note("No memory or plan file is archived.");
    }
    if !history.app.exclusions.projects.is_empty() {
        ui.note("Since you exclude a project, files whose project is unknown are left out.");
    }
    Ok(())
}

fn show(
    ui: &mut Ui,
    history: &History,
    filter: &SessionFilter,
    args: &ShowArgs,
    as_json: bool,
) -> Result<()> {
    let archived = memory::find_file(history, filter, &args.file)?;
    let mut object = file_to_json(history, &archived);
    object["schema_version"] = json!(SCHEMA_VERSION);
    if args.versions {
        let (mut entries, mut cells) = (Vec::new(), Vec::new());
        for version in archived.versions(history) {
            let version = version?;
            entries.push(version_to_json(&version));
            cells.push([
                version.number.to_string(),
                dates::format_date_time(version.time),
                pluralize(version.text.lines().count(), "line"),
            ]);
        }
        object["history"] = entries.into();
        return match as_json {
            true => ui.print_json(&object),
            false => print_table(ui, [ID, DIM, PLAIN], cells),
        };
    }

    let version = archived.version(history, args.version)?;
    if as_json {
        object["version"] = version_to_json(&version);
        object["text"] = json!(version.text);
        return ui.print_json(&object);
    }
    if std::io::stdout().is_terminal() {
        write!(
            ui,
            "{}",
            escape_controls(&version.text.replace("\r\n", "\n"))
        )?;
    } else {
        ui.print_raw(&version.text)?;
    }
    let (number, row) = (version.number, archived.row);
    let mut note = format!(
        "Version {number} of {}, from {}",
        row.turn_count, row.machine
    );
    if version.is_redacted() {
        note += &format!("; {REDACTION_NOTE}");
    }
    ui.note(sanitize_cell(&note) + ".");
    Ok(())
}

fn restore(
    ui: &mut Ui,
    history: &History,
    mut filter: SessionFilter,
    args: &RestoreArgs,
    as_json: bool,
) -> Result<()> {
    let env = &history.app.env;
    let directory = args.dir.as_ref().map(|dir| env.absolute_path(dir));
    if args.file.is_none() && !args.all && filter.projects.is_none() {
        let project = history.project_at(directory.as_deref().unwrap_or(&env.cwd));
        filter.projects = Some(vec![project.context(
            "this folder is in no archived project; name a file, or use --project or --all",
        )?]);
    }
    let files = match &args.file {
        Some(typed) => vec![memory::find_file(history, &filter, typed)?],
        None => memory::list_files(history, &filter)?,
    };
    ensure!(
        !files.is_empty(),
        "there is no memory or plan file to restore; `deja memory` lists them all"
    );
    let options = RestoreOptions {
        version: args.version,
        directory: directory.as_deref(),
        force: args.force,
        dry_run: args.dry_run,
    };
    let results = memory::restore_files(history, &files, &options)?;
    // Archiving the restored text now lets the agent's next edit continue the same history.
    history.app.fresh_history(&TerminalProgress::new())?;
    if as_json {
        let files = Vec::from_iter(results.iter().map(|it| result_to_json(history, it)));
        let dry_run = args.dry_run;
        ui.print_json(
            &json!({"schema_version": SCHEMA_VERSION, "dry_run": dry_run, "files": files}),
        )?;
    } else {
        for result in &results {
            let line = describe_result(env, result, args.dry_run);
            writeln!(ui, "{}", sanitize_cell(&line))?;
        }
    }
    let is_skipped = |result: &&RestoreResult| matches!(result.outcome, RestoreOutcome::Skipped(_));
    let skipped = results.iter().filter(is_skipped).count();
    ensure!(skipped == 0, "skipped {}", pluralize(skipped, "file"));
    Ok(())
}

fn describe_result(env: &Env, result: &RestoreResult, is_dry_run: bool) -> String {
    let ArchivedFile { row, file } = result.archived;
    let path = result.path.as_ref();
    let path = path.map_or(file.name.clone(), |path| env.display_path(path));
    let verb = match (&result.outcome, is_dry_run) {
        (RestoreOutcome::Skipped(reason), _) => return format!("Skipped {path}: {reason}."),
        (RestoreOutcome::Unchanged, _) => return format!("{path} is up to date."),
        (RestoreOutcome::Created, false) => "Restored",
        (RestoreOutcome::Created, true) => "Would restore",
        (RestoreOutcome::Replaced, false) => "Replaced",
        (RestoreOutcome::Replaced, true) => "Would replace",
    };
    let (number, machine) = (result.version.number, &row.machine);
    let line = format!("{verb} {path} (version {number} from {machine})");
    match result.version.is_redacted() {
        true => format!("{line}; {REDACTION_NOTE}."),
        false => format!("{line}."),
    }
}

fn file_to_json(history: &History, archived: &ArchivedFile) -> Value {
    let ArchivedFile { row, file } = archived;
    json!({
        "id": row.key.id,
        "harness": row.key.agent,
        "kind": file.kind,
        "scope": file.scope,
        "name": file.name,
        "title": row.title,
        "project": history.project_name(row),
        "machine": row.machine,
        "updated": row.updated,
        "versions": row.turn_count,
    })
}

fn version_to_json(version: &FileVersion) -> Value {
    json!({
        "number": version.number,
        "time": version.time,
        "bytes": version.text.len(),
        "redacted": version.is_redacted(),
    })
}

fn result_to_json(history: &History, result: &RestoreResult) -> Value {
    let (outcome, reason) = match &result.outcome {
        RestoreOutcome::Created => ("created", None),
        RestoreOutcome::Replaced => ("replaced", None),
        RestoreOutcome::Unchanged => ("unchanged", None),
        RestoreOutcome::Skipped(reason) => ("skipped", Some(reason)),
    };
    let mut object = file_to_json(history, &result.archived);
    object["version"] = version_to_json(&result.version);
    object["path"] = json!(result.path.as_ref().map(|path| path.to_string_lossy()));
    object["outcome"] = json!(outcome);
    object["reason"] = json!(reason);
    without_empty_fields(object)
}
