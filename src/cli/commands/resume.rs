//! `deja resume`, which continues a session in its own agent or in another.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use crate::app::App;
use crate::cli::args::{canonical_agent_id, find_session};
use crate::cli::launch::{exec_agent, to_shell_command};
use crate::cli::output::json::{SCHEMA_VERSION, session_to_json};
use crate::cli::output::progress::TerminalProgress;
use crate::cli::ui::Ui;
use crate::history::History;
use crate::index::SessionRow;
use crate::project::GitCheckout;
use crate::resume::{
    self, BranchMatch, EarlierFork, LatestSession, PreparedResume, ResumeOptions, ResumePreparation,
};
use crate::util::dates;
use crate::util::env::Env;
use crate::util::progress::Progress;
use crate::util::text::{ellipsize, escape_controls, pluralize};
use crate::{agents, sync};

const MAX_TITLE_BYTES: usize = 80;

/// Continue a session in its own agent or in another one
///
/// Prints the command that resumes the session, or runs it with --exec. If sync is set up, deja
/// first spends a few seconds at most on fetching what other machines have pushed. If the agent has
/// deleted the session, or the session was recorded or continued on another machine, deja restores
/// it from the archive. The agent's existing files are never modified.
#[derive(clap::Args, Debug)]
pub struct ResumeArgs {
    /// The session ID, or a unique prefix of it [default: the latest session of the current project and branch]
    id: Option<String>,
    /// Consider only the sessions of this agent
    #[arg(long = "harness", visible_alias = "agent", value_name = "ID")]
    agent: Option<String>,
    /// Run the command instead of printing it
    #[arg(long)]
    exec: bool,
    /// Continue in a different agent (kimi, claude, codex, gemini or opencode), as a fork of the session
    #[arg(long = "in", value_name = "AGENT")]
    target_agent: Option<String>,
    /// With --in, make a new fork even if the agent already has one of the same turns
    #[arg(long, requires = "target_agent")]
    new_fork: bool,
    /// Token limit for a transcript that deja rebuilds for the agent; the oldest turns are cut first [default: 120000]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(4000..))]
    max_tokens: Option<u32>,
    /// The working directory to continue in [default: the session's own, or else a checkout of its project]
    #[arg(long)]
    dir: Option<PathBuf>,
    /// Do not fetch from the sync remote first
    #[arg(long)]
    no_fetch: bool,
    /// Print the session, the command and what deja did as JSON
    #[arg(long, conflicts_with = "exec")]
    json: bool,
    /// Ignored, for compatibility with deja-vu; deja always restores a deleted session
    #[arg(long, hide = true)]
    write_back: bool,
    /// Extra arguments to pass to the agent
    #[arg(last = true)]
    args: Vec<String>,
}

/// How the fetch before a resume ended. The names are values in the JSON output.
#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum FetchOutcome {
    Skipped,
    Complete,
    /// The remote was reached, but some of its content was refused or could not be read.
    Partial,
    Failed,
}

pub fn run(ui: &mut Ui, env: &Env, args: ResumeArgs) -> Result<()> {
    let app = App::open(env)?;
    let progress = TerminalProgress::new();
    let directory = args.dir.map(|dir| env.absolute_path(&dir));
    let options = ResumeOptions {
        directory: directory.as_deref(),
        agent: args.target_agent.as_deref().map(agents::find).transpose()?,
        max_tokens: args.max_tokens.map(|limit| limit as usize),
        wants_new_fork: args.new_fork,
        will_run: args.exec,
    };
    let fetch_outcome = match args.no_fetch {
        true => FetchOutcome::Skipped,
        false => fetch(&app, &progress),
    };
    let turn = resume::wait_for_turn(&app, &progress);
    let history = app.fresh_history(&progress)?;
    let mut notes = Vec::new();
    let row = match &args.id {
        Some(id) => find_session(&history, id, args.agent.as_deref())?,
        None => {
            let agent = args.agent.as_deref().map(canonical_agent_id);
            let latest = resume::find_latest_session(&history, agent)?;
            notes.extend(explain_choice(&history, &latest));
            latest.row
        }
    };
    // The choice is shown first, so that an error below is seen to be about that session.
    print_notes(ui, &notes);
    let printed_count = notes.len();
    let mut prepared = resume::prepare_resume(&history, row, options, &progress)?;
    drop(turn);

    notes.extend(explain_divergence(&history, row));
    if options.directory.is_none() {
        let directory = &prepared.launch.directory;
        notes.extend(explain_directory(
            &history,
            row,
            directory,
            args.id.is_none(),
        ));
    }
    let resumer = prepared.agent.resumer;
    if !resumer.is_some_and(|resumer| resumer.can_write(env)) && !Path::new(&row.directory).is_dir()
    {
        let (name, short_id) = (prepared.agent.name(), history.short_id(row));
        notes.push(format!(
            "If {name} does not find the session there, go on with `deja handoff {short_id}`."
        ));
    }
    let is_installed = prepared.agent.is_installed(env);
    if options.agent.is_some() && !is_installed {
        let name = prepared.agent.name();
        notes.push(format!("{name} is not on PATH, so the command may fail."));
    }
    notes.extend(prepared.earlier_fork.as_ref().map(explain_earlier_fork));
    notes.extend(explain_preparation(&prepared, options));
    print_notes(ui, &notes[printed_count..]);

    prepared.launch.command.extend(args.args);
    if args.exec {
        return exec_agent(ui, env, &prepared.launch);
    }
    let shell_command = to_shell_command(env, &prepared.launch)?;
    if !args.json {
        return Ok(writeln!(ui, "{}", escape_controls(&shell_command))?);
    }
    ui.print_json(&json!({
        "schema_version": SCHEMA_VERSION,
        "session": session_to_json(&history, row)?,
        "harness": prepared.agent.id(),
        "id": prepared.native_id,
        "installed": is_installed,
        "directory": prepared.launch.directory.to_string_lossy(),
        "command": prepared.launch.command,
        "shell": shell_command,
        "action": match prepared.preparation {
            ResumePreparation::NothingNeeded => "none",
            ResumePreparation::NativeFilesRestored | ResumePreparation::ReclaimedFilesRestored => "restored",
            ResumePreparation::Rebuilt(_) => "rebuilt",
            ResumePreparation::Forked(_) => "forked",
        },
        "fetch": fetch_outcome,
        "notes": notes,
    }))
}

fn print_notes(ui: &mut Ui, notes: &[String]) {
    for note in notes {
        ui.note(escape_controls(note));
    }
}

/// Fetches from the remote. Any failure is only a warning, since the archive here may be enough.
fn fetch(app: &App, progress: &dyn Progress) -> FetchOutcome {
    const CONSEQUENCE: &str = "Going on with what is here, which may lack another machine's last turns; `deja sync` gets them";
    let (outcome, problem) = match sync::fetch_briefly(app, progress) {
        Ok(None) => return FetchOutcome::Skipped,
        Ok(Some(summary)) => match summary.problems.into_iter().next() {
            Some(problem) => (FetchOutcome::Partial, problem),
            None if summary.skipped_branches > 0 => {
                let problem = "another machine uses a newer format, so upgrade deja";
                (FetchOutcome::Partial, problem.to_owned())
            }
            None => return FetchOutcome::Complete,
        },
        Err(error) => (FetchOutcome::Failed, format!("{error:#}")),
    };
    let problem = escape_controls(problem.trim_end_matches('.'));
    progress.warn(&format!(
        "could not fetch the latest history: {problem}. {CONSEQUENCE}"
    ));
    outcome
}

/// Says which session deja chose, and why.
fn explain_choice(history: &History, latest: &LatestSession) -> Vec<String> {
    let (row, project) = (latest.row, history.project_name(latest.row));
    let reason = match &latest.branch_match {
        BranchMatch::OnBranch(branch) => format!("The latest session of {project} on {branch} is"),
        BranchMatch::NoneOnBranch(branch) => {
            format!("No session is known to be on {branch}. The latest of {project} is")
        }
        BranchMatch::DetachedHead => {
            format!("HEAD is detached. The latest session of {project} on any branch is")
        }
        BranchMatch::NoRepository => {
            format!("This is not a git repository. The latest session of {project} is")
        }
    };
    let mut details = vec![row.key.agent.clone(), dates::format_age(row.updated)];
    if !matches!(latest.branch_match, BranchMatch::OnBranch(_)) {
        details.extend(row.branches.last().map(|branch| format!("on {branch}")));
    }
    if !history.app.is_this_machine(&row.machine, row.started) {
        details.push(format!("from {}", row.machine));
    }
    let (short_id, title) = (
        history.short_id(row),
        ellipsize(&row.title, MAX_TITLE_BYTES),
    );
    let mut notes = vec![format!(
        "{reason} {short_id} ({}): {title}",
        details.join(", ")
    )];
    notes.extend(latest.later_without_branch.map(|later| {
        let short_id = history.short_id(later);
        format!(
            "A later session has no recorded branch. To continue that: `deja resume {short_id}`."
        )
    }));
    notes
}

/// Names the versions of the session whose last turns the resumed one does not have.
fn explain_divergence(history: &History, row: &SessionRow) -> Vec<String> {
    let explain = |other: &SessionRow| {
        let (machine, short_id) = (&other.machine, history.short_id(other));
        format!(
            "It was continued differently on {machine}. To continue that version: `deja resume {short_id}`."
        )
    };
    let versions = resume::diverged_versions(history, row);
    versions.into_iter().map(explain).collect()
}

/// Explains a directory that the user may not expect: one that stands in for a deleted directory,
/// or, if deja chose the session, one outside the current checkout.
fn explain_directory(
    history: &History,
    row: &SessionRow,
    directory: &Path,
    is_chosen_by_deja: bool,
) -> Option<String> {
    let (env, original) = (&history.app.env, Path::new(&row.directory));
    let shown = env.display_path(directory);
    if history.app.is_this_machine(&row.machine, row.started) && !original.is_dir() {
        let branch =
            GitCheckout::containing(directory, &env.home).and_then(|checkout| checkout.branch());
        let other_branch = match (branch, row.branches.last()) {
            (Some(now), Some(then)) if !row.branches.contains(&now) => {
                format!(", which is on {now} and not on {then}")
            }
            _ => String::new(),
        };
        let original = env.display_path(original);
        return Some(format!(
            "{original} is gone, so it continues in {shown}{other_branch}."
        ));
    }
    let is_related = directory.starts_with(&env.cwd) || env.cwd.starts_with(directory);
    (is_chosen_by_deja && !is_related)
        .then(|| format!("It continues in {shown}. Add `--dir .` to continue it here."))
}

fn explain_earlier_fork(fork: &EarlierFork) -> String {
    let (id, own_turns) = (&fork.short_id, pluralize(fork.own_turns, "turn"));
    match (fork.is_reused, fork.own_turns > 0) {
        (true, false) => format!("Using the fork {id}, which an earlier resume made."),
        (true, true) => format!(
            "Using the fork {id}, which has {own_turns} of its own. Add --new-fork to start without them."
        ),
        (false, false) => format!("The earlier fork {id} is left as it is."),
        (false, true) => format!(
            "The earlier fork {id} has {own_turns} that the new one lacks. To continue that: `deja resume {id}`."
        ),
    }
}

/// Tells the user what deja has written into the agent's store, and what it had to leave out.
fn explain_preparation(prepared: &PreparedResume, options: ResumeOptions) -> Vec<String> {
    let id = &prepared.native_id;
    let (written, omitted) = match &prepared.preparation {
        ResumePreparation::NothingNeeded => return Vec::new(),
        ResumePreparation::NativeFilesRestored => {
            let written = "The agent no longer had this session. Wrote it back from the archive; \
                 secrets in it stay redacted.";
            (written.to_owned(), None)
        }
        ResumePreparation::ReclaimedFilesRestored => {
            let written = "This session was reclaimed. Put its files back from the archive.";
            (written.to_owned(), None)
        }
        ResumePreparation::Forked(omissions) => {
            let written = format!(
                "Wrote its turns as the new session {id}; secrets in it stay redacted. \
                 It is archived as a fork."
            );
            (written, omissions.describe())
        }
        ResumePreparation::Rebuilt(omissions) => {
            let written = format!(
                "Rebuilt it for the agent as {id}, from the archive; secrets in it stay redacted. \
                 New turns go to the same session."
            );
            (written, omissions.describe())
        }
    };
    let max_tokens = options.max_tokens.unwrap_or(resume::DEFAULT_MAX_TOKENS);
    let omitted = omitted.map(|omitted| {
        format!("Left out to fit --max-tokens {max_tokens}: {omitted}. The archive has all.")
    });
    [written].into_iter().chain(omitted).collect()
}
