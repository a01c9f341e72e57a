//! Prepares a session to be continued on this machine, in its own agent or in another.
//!
//! If the agent no longer has the session, its native files are restored from the archive. Where
//! that is not possible or not enough, a new log is rebuilt from the session's turns.
//!
//! The archive can hold several copies of a session, each written from one log on one machine. The
//! *listed copy* is the one that deja shows, and the *local copies* are those from this machine.

mod agent_store;
mod archived_copies;
mod directory;
mod fit_context;
mod forks;
mod latest;
mod local_copy;
mod moved_paths;
mod rebuild;
mod reclaimed;
mod reclaimed_file;
mod restore;
mod signed_thinking;
mod suggestion;
mod tool_results;
mod unarchived_logs;

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};

pub use archived_copies::{ArchivedCopies, CommittedCopy};
pub use forks::diverged_versions;
pub use latest::{BranchMatch, LatestSession, find_latest_session};
pub use reclaimed::{RestoredTime, Restorer};
pub use reclaimed_file::{hash_chunks, hash_file, move_back, set_aside_path};
pub use suggestion::{Continuation, suggest_command};

use crate::agents::{self, Agent};
use crate::app::App;
use crate::archive::{CopyLocation, SessionCopy};
use crate::history::History;
use crate::index::SessionRow;
use crate::model::SessionKey;
use crate::util::env::Env;
use crate::util::files;
use crate::util::progress::Progress;
use agent_store::{discover_sources, has_log_in_home, is_safe_relative_path};
use directory::{find_working_directory, resolve_links};
use fit_context::Omissions;
use forks::EarlierForks;
use local_copy::{can_replace_original, local_copies, usable_copies};
use rebuild::{RebuildPlan, fresh_id, rebuild_log};
use reclaimed::restore_for_resume;
use restore::{is_nested_session, restore_native_files};
use unarchived_logs::UnarchivedLog;

/// The most that a rebuilt log takes of the model's context window, unless the user says otherwise.
pub const DEFAULT_MAX_TOKENS: usize = 120_000;

/// A command that starts an agent, and the directory to run it in.
pub struct AgentLaunch {
    pub directory: PathBuf,
    /// The program, followed by its arguments.
    pub command: Vec<String>,
}

/// What deja had to do before the agent could continue the session.
pub enum ResumePreparation {
    /// The agent already has the whole session.
    NothingNeeded,
    /// The agent had deleted the session, and now has its own files back.
    NativeFilesRestored,
    /// `deja reclaim` had deleted the session's files, and they are back where they were.
    ReclaimedFilesRestored,
    /// The agent lacked the session or its last turns, and has been given a new log.
    Rebuilt(Omissions),
    /// Another agent has been given the turns, as a new session.
    Forked(Omissions),
}

/// A session that its agent is ready to continue.
pub struct PreparedResume {
    pub agent: &'static Agent,
    /// The id under which the agent knows the session.
    pub native_id: String,
    pub launch: AgentLaunch,
    pub preparation: ResumePreparation,
    /// The fork that an earlier resume made for this agent, if there is one.
    pub earlier_fork: Option<EarlierFork>,
}

/// A fork that an earlier resume made of the same session, for the same agent.
pub struct EarlierFork {
    pub short_id: String,
    /// The number of turns that have been added to the fork since.
    pub own_turns: usize,
    /// The fork is the session that is being resumed. Otherwise a new one has been made beside it.
    pub is_reused: bool,
}

/// The user's choices for `deja resume`.
#[derive(Clone, Copy)]
pub struct ResumeOptions<'a> {
    /// The directory to continue in, if deja is not to find one.
    pub directory: Option<&'a Path>,
    /// The agent to continue in, if not the session's own.
    pub agent: Option<&'static Agent>,
    /// The token limit of a rebuilt log. If it is set, no log that had another limit is reused.
    pub max_tokens: Option<usize>,
    /// Another agent gets a new fork, even if it already has one of the same turns.
    pub wants_new_fork: bool,
    /// The command will be run at once, so nothing is written for an agent that is not installed.
    pub will_run: bool,
}

/// Waits for any other resume and any snapshot to finish. Later resumes wait until the returned
/// file is dropped, so two that start together make one copy.
///
/// It returns `None` on a read-only disk, where a session that the agent has must still resume.
pub fn wait_for_turn(app: &App, progress: &dyn Progress) -> Option<File> {
    let folder = app.env.cache_dir();
    files::create_private_dir(&folder).ok()?;
    let file = files::open_lock_file(&folder.join("resume.lock")).ok()?;
    file.lock().ok()?;
    // The history is read as it is while the archive is locked, and may then lack the last turns.
    drop(app.lock(progress));
    Some(file)
}

/// Returns the installed agents that can be given the session, apart from its own.
pub fn other_installed_agents(env: &Env, row: &SessionRow) -> Vec<&'static Agent> {
    let mut agents = agents::all().to_vec();
    agents.retain(|agent| {
        agent.resumer.is_some() && agent.id() != row.key.agent && agent.is_installed(env)
    });
    agents
}

/// Makes sure that the agent has the session, and returns the command that resumes it.
pub fn prepare_resume(
    history: &History,
    row: &SessionRow,
    options: ResumeOptions,
    progress: &dyn Progress,
) -> Result<PreparedResume> {
    ensure!(
        !row.is_memory_file(),
        "this is a memory or plan file; put it back with `deja memory restore {}`",
        history.short_id(row)
    );
    if let Some(directory) = options.directory {
        ensure!(
            directory.is_dir(),
            "{} is not a directory",
            directory.display()
        );
    }
    let directory = options.directory.map(resolve_links);
    let options = ResumeOptions {
        directory: directory.as_deref(),
        ..options
    };
    match options.agent.filter(|agent| agent.id() != row.key.agent) {
        Some(agent) => prepare_in_other_agent(history, row, agent, options, progress),
        None => prepare_in_own_agent(history, row, options, progress),
    }
}

/// Forks the session into a new session of `agent`, unless that has a fork of the same turns.
fn prepare_in_other_agent(
    history: &History,
    row: &SessionRow,
    agent: &'static Agent,
    options: ResumeOptions,
    progress: &dyn Progress,
) -> Result<PreparedResume> {
    let resumer = agent.resumer.with_context(|| {
        let supported = agents::all().iter().filter(|agent| agent.resumer.is_some());
        let supported_ids: Vec<_> = supported.map(|agent| agent.id()).collect();
        format!(
            "only {} can be given another agent's session; try `deja handoff {} --to {}`",
            supported_ids.join(", "),
            history.short_id(row),
            agent.id()
        )
    })?;
    ensure_runnable(history, row, agent, options)?;
    let listed_copy = open_listed_copy(history, row)?;
    let forks = EarlierForks::find(history, row, &listed_copy, agent)?;
    if let Some(fork) = forks.up_to_date().filter(|_| !options.wants_new_fork) {
        return Ok(PreparedResume {
            earlier_fork: Some(fork.describe(history, true)),
            ..prepare_in_own_agent(history, fork.row, options, progress)?
        });
    }

    ensure!(
        resumer.can_write(&history.app.env),
        "only {} itself can add a session to its database, and it is not on PATH; install it, or {}",
        agent.name(),
        alternatives(history, row)
    );
    let directory = match options.directory {
        Some(directory) => directory.to_owned(),
        None => find_working_directory(history, row, &local_copies(history, row)?)?,
    };
    let plan = RebuildPlan {
        location: CopyLocation::local(SessionKey::new(agent.id(), resumer.new_id())),
        resumer,
        directory: &directory,
        max_tokens: options.max_tokens.unwrap_or(DEFAULT_MAX_TOKENS),
    };
    Ok(PreparedResume {
        earlier_fork: forks.latest().map(|fork| fork.describe(history, false)),
        ..write_log_once(history, row, &listed_copy, plan, options, progress)?
    })
}

/// Puts back the session's files if they were reclaimed, and then goes on as if they had stayed.
fn prepare_in_own_agent(
    history: &History,
    row: &SessionRow,
    options: ResumeOptions,
    progress: &dyn Progress,
) -> Result<PreparedResume> {
    if let Ok(agent) = own_agent(history, row) {
        ensure_runnable(history, row, agent, options)?;
    }
    let is_restored = restore_for_resume(history.app, &row.archived_key(), progress)?;
    let prepared = use_or_write_log(history, row, options, progress);
    if !is_restored {
        return prepared;
    }
    let mut prepared = prepared.context("the session's reclaimed files are back in place")?;
    if matches!(prepared.preparation, ResumePreparation::NothingNeeded) {
        prepared.preparation = ResumePreparation::ReclaimedFilesRestored;
    }
    Ok(prepared)
}

/// Uses the agent's own log if it is complete, else restores that log, else rebuilds one.
fn use_or_write_log(
    history: &History,
    row: &SessionRow,
    options: ResumeOptions,
    progress: &dyn Progress,
) -> Result<PreparedResume> {
    let (env, key) = (&history.app.env, row.archived_key());
    let agent = own_agent(history, row)?;
    let listed_copy = open_listed_copy(history, row)?;
    let copies = local_copies(history, row)?;
    let sources = discover_sources(history.app, agent);
    let is_in_store = |id: &str| sources.iter().any(|source| source.contains_session(id));

    let usable = usable_copies(&copies, &listed_copy, options)?;
    if let Some(copy) = usable.iter().find(|copy| is_in_store(&copy.native_id())) {
        let preparation = ResumePreparation::NothingNeeded;
        return prepared(agent, copy.native_id(), &copy.directory, preparation);
    }
    for copy in usable {
        if restore_native_files(history, copy, agent)? {
            let preparation = ResumePreparation::NativeFilesRestored;
            return prepared(agent, copy.native_id(), &copy.directory, preparation);
        }
    }

    let directory = match options.directory {
        Some(directory) => directory.to_owned(),
        None => find_working_directory(history, row, &copies)?,
    };
    let resumer = agent.resumer.filter(|resumer| resumer.can_write(env));
    // An agent that cannot be given a new log may still find its own from another directory.
    for copy in copies.iter().filter(|_| resumer.is_none()) {
        if !copy.directory.is_dir()
            && is_in_store(&copy.native_id())
            && copy.content.contains_all_turns_of(&listed_copy)?
        {
            let preparation = ResumePreparation::NothingNeeded;
            return prepared(agent, copy.native_id(), &directory, preparation);
        }
    }
    let resumer = resumer.with_context(|| {
        let (name, advice) = (agent.name(), alternatives(history, row));
        let directory = env.display_path(&directory);
        format!(
            "{name} does not have this session in {directory}, or lacks its last turns; {advice}"
        )
    })?;
    // An import under the old id would add to a session of that id, instead of being refused.
    let keeps_id = resumer.session_folder(env, &key.id, &directory).is_some()
        && can_replace_original(history, row, &copies, &listed_copy)?
        && !is_in_store(&key.id)
        && !has_log_in_home(env, agent, &key.id);
    let plan = RebuildPlan {
        location: CopyLocation {
            native_id: (!keeps_id).then(|| fresh_id(&key.id)),
            ..CopyLocation::local(key)
        },
        resumer,
        directory: &directory,
        max_tokens: options.max_tokens.unwrap_or(DEFAULT_MAX_TOKENS),
    };
    write_log_once(history, row, &listed_copy, plan, options, progress)
}

/// Writes the planned log, unless an earlier resume wrote the same one and could not archive it.
fn write_log_once(
    history: &History,
    row: &SessionRow,
    listed_copy: &SessionCopy,
    plan: RebuildPlan,
    options: ResumeOptions,
    progress: &dyn Progress,
) -> Result<PreparedResume> {
    let (env, directory) = (&history.app.env, plan.directory);
    let agent = agents::find(&plan.location.key.agent)?;
    let record = UnarchivedLog::new(env, &row.archived_key(), listed_copy, &plan);
    if let Some(id) = record.native_id()
        && !options.wants_new_fork
        && has_log_in_home(env, agent, &id)
    {
        return prepared(agent, id, directory, ResumePreparation::NothingNeeded);
    }
    let native_id = plan.location.native_key().id;
    let log = rebuild_log(history, row, listed_copy, plan, progress)?;
    if !log.is_archived {
        record.save(&native_id)?;
    }
    let preparation = match agent.id() == row.key.agent {
        true => ResumePreparation::Rebuilt(log.omissions),
        false => ResumePreparation::Forked(log.omissions),
    };
    prepared(agent, native_id, directory, preparation)
}

fn prepared(
    agent: &'static Agent,
    native_id: String,
    directory: &Path,
    preparation: ResumePreparation,
) -> Result<PreparedResume> {
    let command = agent.resume_command(&native_id);
    let launch = AgentLaunch {
        command: command.context("the agent has no command that resumes a session")?,
        directory: directory.to_owned(),
    };
    Ok(PreparedResume {
        agent,
        native_id,
        launch,
        preparation,
        earlier_fork: None,
    })
}

/// Fails, with advice, if the agent is to be started and is not installed.
fn ensure_runnable(
    history: &History,
    row: &SessionRow,
    agent: &Agent,
    options: ResumeOptions,
) -> Result<()> {
    if options.will_run && !agent.is_installed(&history.app.env) {
        let command = agent.resume_command("").unwrap_or_default();
        let program = command.first().map_or(agent.id(), String::as_str);
        let advice = alternatives(history, row);
        bail!("cannot run {program}, because it is not on PATH; install it, or {advice}");
    }
    Ok(())
}

/// Returns the session's agent. Fails, with advice, if the session cannot be resumed there.
fn own_agent(history: &History, row: &SessionRow) -> Result<&'static Agent> {
    let key = row.archived_key();
    let advice = alternatives(history, row);
    let agent = agents::find(&key.agent)
        .map_err(|_| anyhow!("deja cannot start {:?}; {advice}", key.agent))?;
    ensure!(
        agent.resume_command(&key.id).is_some(),
        "{} has no command that resumes a session; {advice}",
        agent.name()
    );
    if let Some(parent) = &row.parent
        && is_nested_session(row)
    {
        let short_id = history.short_id(row);
        bail!("{short_id} ran inside another session; resume that with `deja resume {parent}`");
    }
    // The id becomes a file name and an argument, and may have come from another machine.
    let is_safe_id =
        is_safe_relative_path(&key.id) && !key.id.contains(['/', '\\']) && !key.id.starts_with('-');
    ensure!(
        is_safe_id,
        "{:?} cannot be passed to an agent; read it with `deja show`",
        key.id
    );
    Ok(agent)
}

/// Returns the advice for a session that its own agent cannot resume.
fn alternatives(history: &History, row: &SessionRow) -> String {
    let short_id = history.short_id(row);
    let others = other_installed_agents(&history.app.env, row);
    let resume_in = |agent: &&Agent| format!("`deja resume {short_id} --in {}` or ", agent.id());
    let commands: String = others.iter().map(resume_in).collect();
    format!("go on with {commands}`deja handoff {short_id}`")
}

/// Opens the copy that deja lists for this row. A diverged copy keeps its stored id, instead of the
/// fork's id under which it is shown.
fn open_listed_copy(history: &History, row: &SessionRow) -> Result<SessionCopy> {
    SessionCopy::open(history.open_session(row)?.with_divergence(None), row.tree)
}
