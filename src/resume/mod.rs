//! Readies a session to be continued in its agent, on this machine.

mod directory;
mod fit_context;
mod rebuild;
mod write;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};

use crate::agents::{self, Agent, Source};
use crate::archive::{CopyLocation, SessionCopy};
use crate::history::History;
use crate::index::SessionRow;
use crate::model::{ProjectId, SessionKey, SessionKind};
use crate::util::progress::Progress;
use fit_context::Omissions;
use rebuild::RebuildPlan;

pub struct AgentLaunch {
    pub directory: PathBuf,
    pub command: Vec<String>,
}

/// What had to be done before the agent could go on.
#[derive(PartialEq)]
pub enum ResumePreparation {
    NothingNeeded,
    /// The agent had deleted it, and has its own files back.
    NativeFilesRestored,
    /// The agent lacked it or its last turns, and has been given them under this id.
    Rebuilt(String, Omissions),
    /// Another agent has been given its turns, as a new session with this id.
    Forked(String, Omissions),
}

pub struct ResumeOptions<'a> {
    pub directory: Option<&'a Path>,
    /// The agent to go on in, if not the session's own.
    pub agent: Option<&'static Agent>,
    /// The most that a log made from turns may take of the model's context.
    pub max_tokens: usize,
}

/// A copy that this machine writes.
struct LocalCopy {
    project: ProjectId,
    slot: CopyLocation,
    copy: SessionCopy,
    directory: PathBuf,
}

pub fn prepare_resume(
    history: &History,
    row: &SessionRow,
    wish: &ResumeOptions,
    progress: &dyn Progress,
) -> Result<(AgentLaunch, ResumePreparation)> {
    if let Some(wanted) = wish.directory {
        ensure!(wanted.is_dir(), "{} is not a directory", wanted.display());
    }
    match wish.agent.filter(|agent| agent.id() != row.key.agent) {
        Some(agent) => prepare_in_other_agent(history, row, agent, wish, progress),
        None => prepare_in_own_agent(history, row, wish, progress),
    }
}

fn prepare_in_other_agent(
    history: &History,
    row: &SessionRow,
    agent: &'static Agent,
    wish: &ResumeOptions,
    progress: &dyn Progress,
) -> Result<(AgentLaunch, ResumePreparation)> {
    let cannot = || {
        let able = agents::all().iter().filter(|agent| agent.resumer.is_some());
        let (able, short) = (
            Vec::from_iter(able.map(|agent| agent.id())),
            history.short_id(row),
        );
        format!(
            "only {} can be given another agent's session; try `deja handoff {short} --to {}`",
            able.join(", "),
            agent.id()
        )
    };
    let resumer = agent.resumer.with_context(cannot)?;
    let directory = match wish.directory {
        Some(wanted) => wanted.to_owned(),
        None => directory::find_working_directory(history, row, &local_copies(history, row)?)?,
    };
    let id = resumer.new_id();
    let command = agent.resume_command(&id).with_context(cannot)?;
    let plan = RebuildPlan {
        slot: CopyLocation::local(SessionKey::new(agent.id(), &id)),
        resumer,
        directory: &directory,
        max_tokens: wish.max_tokens,
    };
    let shown = SessionCopy::open(history.open_session(row)?.with_divergence(None), row.tree)?;
    let left_out = rebuild::rebuild_log(history, row, &shown, plan, progress)?;
    Ok((
        AgentLaunch { directory, command },
        ResumePreparation::Forked(id, left_out),
    ))
}

fn prepare_in_own_agent(
    history: &History,
    row: &SessionRow,
    wish: &ResumeOptions,
    progress: &dyn Progress,
) -> Result<(AgentLaunch, ResumePreparation)> {
    let (short, key, wanted) = (history.short_id(row), row.archived_key(), wish.directory);
    let suggested = agents::SUGGESTED_RESUME_AGENT.id();
    let elsewhere =
        format!("go on with `deja resume {short} --in {suggested}` or `deja handoff {short}`");
    let harness = agents::find(&key.agent);
    let harness = harness.map_err(|_| anyhow!("deja cannot start {:?}; {elsewhere}", key.agent))?;
    let name = harness.name();
    let no_command = || format!("{name} has no command that resumes a session; {elsewhere}");
    let command = harness.resume_command(&key.id).with_context(no_command)?;
    if let Some(parent) = row.parent.as_ref().filter(|_| is_side_session(row)) {
        bail!("{short} ran inside another session; resume that with `deja resume {parent}`");
    }
    let is_one_name = write::is_safe_relative_path(&key.id)
        && !key.id.contains(['/', '\\'])
        && !key.id.starts_with('-');
    ensure!(
        is_one_name,
        "{:?} cannot be passed to an agent; read it with `deja show`",
        key.id
    );

    let shown = SessionCopy::open(history.open_session(row)?.with_divergence(None), row.tree)?;
    let (owns, sources) = (
        local_copies(history, row)?,
        discover_sources(history, harness),
    );
    let is_present = |id: &str| sources.iter().any(|source| source.contains_session(id));
    let launch = |id: &str, directory: &Path| AgentLaunch {
        directory: directory.to_owned(),
        command: harness
            .resume_command(id)
            .unwrap_or_else(|| command.clone()),
    };
    let mut current = Vec::new();
    for own in &owns {
        let is_there = wanted
            .is_none_or(|wanted| wanted.canonicalize().ok() == own.directory.canonicalize().ok());
        if is_there && own.directory.is_dir() && own.copy.contains_all_turns_of(&shown)? {
            current.push((own, own.slot.native_key().id));
        }
    }
    if let Some((own, id)) = current.iter().find(|(_, id)| is_present(id)) {
        return Ok((launch(id, &own.directory), ResumePreparation::NothingNeeded));
    }
    let directory = match wanted {
        Some(wanted) => wanted.to_owned(),
        None => directory::find_working_directory(history, row, &owns)?,
    };
    let lacks =
        || format!("{name} does not have this session here, or lacks its last turns; {elsewhere}");
    for (own, id) in &current {
        if write::restore_native_files(history, own, harness)? {
            return Ok((
                launch(id, &own.directory),
                ResumePreparation::NativeFilesRestored,
            ));
        }
    }

    let resumer = harness.resumer.with_context(lacks)?;
    // The session's id is free if the agent has no such log, and our copy of that log would lose nothing.
    let mut is_free = !is_present(&key.id);
    for own in owns.iter().filter(|own| own.slot.native_id.is_none()) {
        is_free &= shown.contains_all_turns_of(&own.copy)?
            && own.project == history.index.table.project(row.project).id;
    }
    let slot = CopyLocation {
        native_id: (!is_free).then(|| rebuild::fresh_id(&key.id)),
        ..CopyLocation::local(key)
    };
    let id = slot.native_key().id;
    let plan = RebuildPlan {
        slot,
        resumer,
        directory: &directory,
        max_tokens: wish.max_tokens,
    };
    let left_out = rebuild::rebuild_log(history, row, &shown, plan, progress)?;
    Ok((
        launch(&id, &directory),
        ResumePreparation::Rebuilt(id, left_out),
    ))
}

fn is_side_session(row: &SessionRow) -> bool {
    row.kind == SessionKind::Subagent || row.key.id.contains(':')
}

fn discover_sources(history: &History, harness: &'static Agent) -> Vec<Source> {
    harness
        .discover(&history.app.env, Some(&history.app.config))
        .sources
}

fn local_copies(history: &History, row: &SessionRow) -> Result<Vec<LocalCopy>> {
    let (table, archive, key) = (
        &history.index.table,
        &history.app.archive,
        row.archived_key(),
    );
    let mut projects: Vec<_> = table
        .copies_of(&key)
        .iter()
        .map(|held| held.project)
        .chain([row.project])
        .collect();
    projects.sort_unstable();
    projects.dedup();
    let mut owns = Vec::new();
    for project in projects.into_iter().map(|at| &table.project(at).id) {
        let tip = table
            .indexed_tips()
            .get(project)
            .cloned()
            .context("its project is gone")?;
        for (slot, tree) in archive
            .project_contents(project, tip.map_err(anyhow::Error::msg)?)?
            .sessions
        {
            if slot.key == key && slot.machine.is_none() {
                let copy = SessionCopy::open(archive.open_session(project, tree)?, tree)?;
                let directory = match copy.stored.rebuild_info()? {
                    Some(rebuilt) => rebuilt.directory,
                    None => copy
                        .stored
                        .session()?
                        .directories
                        .into_iter()
                        .next()
                        .unwrap_or_default(),
                };
                owns.push(LocalCopy {
                    project: project.clone(),
                    slot,
                    copy,
                    directory: directory.into(),
                });
            }
        }
    }
    Ok(owns)
}
