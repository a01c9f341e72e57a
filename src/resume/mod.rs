//! Prepares a session to be continued on this machine, in its own agent or in another.
//!
//! If the agent no longer has the session, its native files are restored from the archive. Where
//! that is not possible or not enough, a new log is rebuilt from the session's turns.
//!
//! The archive can hold several copies of a session, each written from one log on one machine. The
//! *listed copy* is the one that deja shows, and the *local copies* are those from this machine.

mod agent_store;
mod directory;
mod fit_context;
mod local_copy;
mod rebuild;
mod restore;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};

use crate::agents::{self, Agent};
use crate::archive::{CopyLocation, SessionCopy};
use crate::history::History;
use crate::index::SessionRow;
use crate::model::SessionKey;
use crate::util::progress::Progress;
use agent_store::{discover_sources, is_safe_relative_path};
use directory::find_working_directory;
use fit_context::Omissions;
use local_copy::{LocalCopy, local_copies};
use rebuild::{RebuildPlan, fresh_id, rebuild_log};
use restore::{is_nested_session, restore_native_files};

/// A command that starts an agent, and the directory to run it in.
pub struct AgentLaunch {
    pub directory: PathBuf,
    /// The program, followed by its arguments.
    pub command: Vec<String>,
}

/// What deja had to do before the agent could continue the session.
#[derive(PartialEq)]
pub enum ResumePreparation {
    /// The agent still has the whole session.
    NothingNeeded,
    /// The agent had deleted the session, and now has its own files back.
    NativeFilesRestored,
    /// The agent lacked the session or its last turns, and has been given a new log with this id.
    Rebuilt(String, Omissions),
    /// Another agent has been given the turns, as a new session with this id.
    Forked(String, Omissions),
}

/// The user's choices for `deja resume`.
pub struct ResumeOptions<'a> {
    /// The directory to continue in, if deja is not to find one.
    pub directory: Option<&'a Path>,
    /// The agent to continue in, if not the session's own.
    pub agent: Option<&'static Agent>,
    /// The most that a rebuilt log may take of the model's context window.
    pub max_tokens: usize,
}

/// Makes sure that the agent has the session, and returns the command that resumes it.
pub fn prepare_resume(
    history: &History,
    row: &SessionRow,
    options: &ResumeOptions,
    progress: &dyn Progress,
) -> Result<(AgentLaunch, ResumePreparation)> {
    if let Some(directory) = options.directory {
        ensure!(
            directory.is_dir(),
            "{} is not a directory",
            directory.display()
        );
    }
    match options.agent.filter(|agent| agent.id() != row.key.agent) {
        Some(agent) => prepare_in_other_agent(history, row, agent, options, progress),
        None => prepare_in_own_agent(history, row, options, progress),
    }
}

/// Forks the session into a new session of `agent`.
fn prepare_in_other_agent(
    history: &History,
    row: &SessionRow,
    agent: &'static Agent,
    options: &ResumeOptions,
    progress: &dyn Progress,
) -> Result<(AgentLaunch, ResumePreparation)> {
    let unsupported = || {
        let supported = agents::all().iter().filter(|agent| agent.resumer.is_some());
        let supported_ids: Vec<_> = supported.map(|agent| agent.id()).collect();
        format!(
            "only {} can be given another agent's session; try `deja handoff {} --to {}`",
            supported_ids.join(", "),
            history.short_id(row),
            agent.id()
        )
    };
    let resumer = agent.resumer.with_context(unsupported)?;
    let directory = match options.directory {
        Some(directory) => directory.to_owned(),
        None => find_working_directory(history, row, &local_copies(history, row)?)?,
    };
    let id = resumer.new_id();
    let command = agent.resume_command(&id).with_context(unsupported)?;
    let plan = RebuildPlan {
        location: CopyLocation::local(SessionKey::new(agent.id(), &id)),
        resumer,
        directory: &directory,
        max_tokens: options.max_tokens,
    };
    let listed_copy = open_listed_copy(history, row)?;
    let omissions = rebuild_log(history, row, &listed_copy, plan, progress)?;
    let launch = AgentLaunch { directory, command };
    Ok((launch, ResumePreparation::Forked(id, omissions)))
}

/// Uses the agent's own log if it is complete, else restores that log, else rebuilds one.
fn prepare_in_own_agent(
    history: &History,
    row: &SessionRow,
    options: &ResumeOptions,
    progress: &dyn Progress,
) -> Result<(AgentLaunch, ResumePreparation)> {
    let key = row.archived_key();
    let (agent, default_command) = own_agent_and_command(history, row)?;
    let launch = |id: &str, directory: &Path| AgentLaunch {
        directory: directory.to_owned(),
        command: agent
            .resume_command(id)
            .unwrap_or_else(|| default_command.clone()),
    };
    let listed_copy = open_listed_copy(history, row)?;
    let copies = local_copies(history, row)?;
    let sources = discover_sources(history.app, agent);
    let is_in_store = |id: &str| sources.iter().any(|source| source.contains_session(id));

    let usable = usable_copies(&copies, &listed_copy, options.directory)?;
    if let Some(copy) = usable.iter().find(|copy| is_in_store(&copy.native_id())) {
        let launch = launch(&copy.native_id(), &copy.directory);
        return Ok((launch, ResumePreparation::NothingNeeded));
    }
    let directory = match options.directory {
        Some(directory) => directory.to_owned(),
        None => find_working_directory(history, row, &copies)?,
    };
    for copy in usable {
        if restore_native_files(history, copy, agent)? {
            let launch = launch(&copy.native_id(), &copy.directory);
            return Ok((launch, ResumePreparation::NativeFilesRestored));
        }
    }

    let resumer = agent.resumer.with_context(|| {
        let (name, advice) = (agent.name(), alternatives(history, row));
        format!("{name} does not have this session here, or lacks its last turns; {advice}")
    })?;
    let keeps_id =
        can_replace_original(history, row, &copies, &listed_copy)? && !is_in_store(&key.id);
    let location = CopyLocation {
        native_id: (!keeps_id).then(|| fresh_id(&key.id)),
        ..CopyLocation::local(key)
    };
    let id = location.native_key().id;
    let plan = RebuildPlan {
        location,
        resumer,
        directory: &directory,
        max_tokens: options.max_tokens,
    };
    let omissions = rebuild_log(history, row, &listed_copy, plan, progress)?;
    Ok((
        launch(&id, &directory),
        ResumePreparation::Rebuilt(id, omissions),
    ))
}

/// Returns the session's agent and its command to resume the session's id. Fails, with advice, if
/// the session cannot be resumed there.
fn own_agent_and_command(
    history: &History,
    row: &SessionRow,
) -> Result<(&'static Agent, Vec<String>)> {
    let key = row.archived_key();
    let advice = alternatives(history, row);
    let agent = agents::find(&key.agent)
        .map_err(|_| anyhow!("deja cannot start {:?}; {advice}", key.agent))?;
    let command = agent.resume_command(&key.id).with_context(|| {
        format!(
            "{} has no command that resumes a session; {advice}",
            agent.name()
        )
    })?;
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
    Ok((agent, command))
}

/// Returns the advice for a session that its own agent cannot resume.
fn alternatives(history: &History, row: &SessionRow) -> String {
    let short_id = history.short_id(row);
    let suggested = agents::SUGGESTED_RESUME_AGENT.id();
    format!("go on with `deja resume {short_id} --in {suggested}` or `deja handoff {short_id}`")
}

/// Opens the copy that deja lists for this row. A diverged copy keeps its stored id, instead of the
/// fork's id under which it is shown.
fn open_listed_copy(history: &History, row: &SessionRow) -> Result<SessionCopy> {
    SessionCopy::open(history.open_session(row)?.with_divergence(None), row.tree)
}

/// Returns the local copies that could be resumed as they are: they have every turn of the listed
/// copy, and their directory exists and is the requested one, if any was requested.
fn usable_copies<'a>(
    copies: &'a [LocalCopy],
    listed_copy: &SessionCopy,
    requested_directory: Option<&Path>,
) -> Result<Vec<&'a LocalCopy>> {
    let mut usable = Vec::new();
    for copy in copies {
        let is_requested = requested_directory.is_none_or(|requested| {
            requested.canonicalize().ok() == copy.directory.canonicalize().ok()
        });
        if is_requested
            && copy.directory.is_dir()
            && copy.content.contains_all_turns_of(listed_copy)?
        {
            usable.push(copy);
        }
    }
    Ok(usable)
}

/// Returns whether a rebuilt log under the session's original id could replace the archive's local
/// copy with that id. That copy must be in the same project, and must lose no turn.
fn can_replace_original(
    history: &History,
    row: &SessionRow,
    copies: &[LocalCopy],
    listed_copy: &SessionCopy,
) -> Result<bool> {
    let project = &history.index.table.project(row.project).id;
    let mut can_replace = true;
    for copy in copies
        .iter()
        .filter(|copy| copy.location.native_id.is_none())
    {
        can_replace &=
            listed_copy.contains_all_turns_of(&copy.content)? && copy.project == *project;
    }
    Ok(can_replace)
}
