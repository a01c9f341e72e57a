//! Readies a session to be continued in its agent, on this machine.

mod directory;
mod fit;
mod rebuild;
mod write;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};

use crate::agents::{self, Harness, Source};
use crate::archive::{SessionCopy, Slot};
use crate::history::History;
use crate::index::Row;
use crate::model::{Kind, ProjectId, SessionKey};
use crate::util::progress::Progress;
use fit::LeftOut;
use rebuild::Plan;

pub struct Launch {
    pub directory: PathBuf,
    pub command: Vec<String>,
}

/// What had to be done before the agent could go on.
#[derive(PartialEq)]
pub enum Readied {
    AsItWas,
    /// The agent had deleted it, and has its own files back.
    WrittenBack,
    /// The agent lacked it or its last turns, and has been given them under this id.
    Rebuilt(String, LeftOut),
    /// Another agent has been given its turns, as a new session with this id.
    Forked(String, LeftOut),
}

pub struct Wish<'a> {
    pub directory: Option<&'a Path>,
    /// The agent to go on in, if not the session's own.
    pub agent: Option<&'static Harness>,
    /// The most that a log made from turns may take of the model's context.
    pub tokens: usize,
}

/// A copy that this machine writes.
struct Own {
    project: ProjectId,
    slot: Slot,
    copy: SessionCopy,
    directory: PathBuf,
}

pub fn prepare(
    history: &History,
    row: &Row,
    wish: &Wish,
    progress: &dyn Progress,
) -> Result<(Launch, Readied)> {
    if let Some(wanted) = wish.directory {
        ensure!(wanted.is_dir(), "{} is not a directory", wanted.display());
    }
    match wish.agent.filter(|agent| agent.id() != row.key.harness) {
        Some(agent) => in_another(history, row, agent, wish, progress),
        None => in_its_own(history, row, wish, progress),
    }
}

fn in_another(
    history: &History,
    row: &Row,
    agent: &'static Harness,
    wish: &Wish,
    progress: &dyn Progress,
) -> Result<(Launch, Readied)> {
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
        None => directory::find(history, row, &own_copies(history, row)?)?,
    };
    let id = resumer.new_id();
    let command = agent.resume_command(&id).with_context(cannot)?;
    let plan = Plan {
        slot: Slot::own(SessionKey::new(agent.id(), &id)),
        resumer,
        directory: &directory,
        tokens: wish.tokens,
    };
    let shown = SessionCopy::open(history.open(row)?.parted(None), row.tree)?;
    let left_out = rebuild::rebuild(history, row, &shown, plan, progress)?;
    Ok((Launch { directory, command }, Readied::Forked(id, left_out)))
}

fn in_its_own(
    history: &History,
    row: &Row,
    wish: &Wish,
    progress: &dyn Progress,
) -> Result<(Launch, Readied)> {
    let (short, key, wanted) = (history.short_id(row), row.stored_key(), wish.directory);
    let elsewhere = format!("go on with `deja resume {short} --in kimi` or `deja handoff {short}`");
    let harness = agents::find(&key.harness);
    let harness =
        harness.map_err(|_| anyhow!("deja cannot start {:?}; {elsewhere}", key.harness))?;
    let name = harness.name();
    let no_command = || format!("{name} has no command that resumes a session; {elsewhere}");
    let command = harness.resume_command(&key.id).with_context(no_command)?;
    if let Some(parent) = row.parent.as_ref().filter(|_| is_side_session(row)) {
        bail!("{short} ran inside another session; resume that with `deja resume {parent}`");
    }
    let is_one_name =
        write::is_inside(&key.id) && !key.id.contains(['/', '\\']) && !key.id.starts_with('-');
    ensure!(
        is_one_name,
        "{:?} cannot be passed to an agent; read it with `deja show`",
        key.id
    );

    let shown = SessionCopy::open(history.open(row)?.parted(None), row.tree)?;
    let (owns, sources) = (own_copies(history, row)?, sources(history, harness));
    let is_present = |id: &str| sources.iter().any(|source| source.holds(id));
    let launch = |id: &str, directory: &Path| Launch {
        directory: directory.to_owned(),
        command: harness
            .resume_command(id)
            .unwrap_or_else(|| command.clone()),
    };
    let mut current = Vec::new();
    for own in &owns {
        let is_there = wanted
            .is_none_or(|wanted| wanted.canonicalize().ok() == own.directory.canonicalize().ok());
        if is_there && own.directory.is_dir() && own.copy.covers(&shown)? {
            current.push((own, own.slot.native_key().id));
        }
    }
    if let Some((own, id)) = current.iter().find(|(_, id)| is_present(id)) {
        return Ok((launch(id, &own.directory), Readied::AsItWas));
    }
    let directory = match wanted {
        Some(wanted) => wanted.to_owned(),
        None => directory::find(history, row, &owns)?,
    };
    let lacks =
        || format!("{name} does not have this session here, or lacks its last turns; {elsewhere}");
    for (own, id) in &current {
        if write::native(history, own, harness)? {
            return Ok((launch(id, &own.directory), Readied::WrittenBack));
        }
    }

    let resumer = harness.resumer.with_context(lacks)?;
    // The session's id is free if the agent has no such log, and our copy of that log would lose nothing.
    let mut is_free = !is_present(&key.id);
    for own in owns.iter().filter(|own| own.slot.native.is_none()) {
        is_free &=
            shown.covers(&own.copy)? && own.project == history.index.table.project(row.project).id;
    }
    let slot = Slot {
        native: (!is_free).then(|| rebuild::fresh_id(&key.id)),
        ..Slot::own(key)
    };
    let id = slot.native_key().id;
    let plan = Plan {
        slot,
        resumer,
        directory: &directory,
        tokens: wish.tokens,
    };
    let left_out = rebuild::rebuild(history, row, &shown, plan, progress)?;
    Ok((launch(&id, &directory), Readied::Rebuilt(id, left_out)))
}

fn is_side_session(row: &Row) -> bool {
    row.kind == Kind::Subagent || row.key.id.contains(':')
}

fn sources(history: &History, harness: &'static Harness) -> Vec<Source> {
    harness
        .discover(&history.deja.env, Some(&history.deja.config))
        .sources
}

fn own_copies(history: &History, row: &Row) -> Result<Vec<Own>> {
    let (table, archive, key) = (
        &history.index.table,
        &history.deja.archive,
        row.stored_key(),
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
            .contents(project, tip.map_err(anyhow::Error::msg)?)?
            .sessions
        {
            if slot.key == key && slot.machine.is_none() {
                let copy = SessionCopy::open(archive.session(project, tree)?, tree)?;
                let directory = match copy.stored.rebuilt()? {
                    Some(rebuilt) => rebuilt.directory,
                    None => copy
                        .stored
                        .session()?
                        .directories
                        .into_iter()
                        .next()
                        .unwrap_or_default(),
                };
                owns.push(Own {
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
