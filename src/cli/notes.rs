//! `deja remember` and `deja promote`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::filters::harness_id;
use super::ui::{Bar, Ui};
use crate::app::App;
use crate::model::NoteState;
use crate::notes;
use crate::util::env::Env;
use crate::util::text::{escape_controls, truncate_bytes};

/// Save a note, which is synced, searched and recalled before any session
#[derive(clap::Args, Debug)]
pub struct RememberArgs {
    /// The note
    #[arg(required = true, value_name = "TEXT")]
    query: Vec<String>,
    /// Its project, if not the one that you are in: a name or a directory
    #[arg(long, value_name = "NAME")]
    project: Option<String>,
    /// A word to find it by; may be repeated
    #[arg(long)]
    tag: Vec<String>,
    /// Mark this earlier note as superseded by the new one
    #[arg(long, value_name = "ID")]
    supersedes: Option<String>,
}

/// Make a note of how a session ended, or mark a session or a note as rejected or out of date
#[derive(clap::Args, Debug)]
pub struct PromoteArgs {
    /// The id of a session or a note, or its first characters
    id: String,
    /// How it stands
    #[arg(long, default_value = "accepted", ignore_case = true)]
    state: NoteState,
    /// The note's text, instead of the session's own conclusion
    #[arg(long, value_name = "TEXT")]
    note: Option<String>,
    /// A word to find it by; may be repeated
    #[arg(long)]
    tag: Vec<String>,
    /// Also add it to the end of this Markdown file
    #[arg(long, value_name = "PATH")]
    to: Option<PathBuf>,
    /// The agent, if two have a session with this id
    #[arg(long, visible_alias = "agent", value_name = "ID")]
    harness: Option<String>,
}

pub fn remember(ui: &mut Ui, env: &Env, args: RememberArgs) -> Result<()> {
    let (deja, bar) = (App::open(env)?, Bar::new());
    let history = deja.fresh_history(&bar)?;
    let old = args
        .supersedes
        .map(|id| history.find(&id, None))
        .transpose()?;
    ensure!(
        old.is_none_or(|row| row.note_state.is_some()),
        "that is a session; mark it with `deja promote ID --state superseded`"
    );
    let (key, project) = notes::remember(
        &history,
        &args.query.join(" "),
        args.project.as_deref(),
        &args.tag,
        &bar,
    )?;
    let id = truncate_bytes(key.id_without_prefix(), 8);
    if let Some(old) = old {
        notes::promote(
            &history,
            old,
            NoteState::Superseded,
            Some(&format!("Superseded by note {id}.")),
            &[],
            &bar,
        )?;
    }
    Ok(writeln!(
        ui,
        "Saved note {id} in {}.",
        escape_controls(&project.name)
    )?)
}

pub fn promote(ui: &mut Ui, env: &Env, args: PromoteArgs) -> Result<()> {
    let (deja, bar) = (App::open(env)?, Bar::new());
    let history = deja.fresh_history(&bar)?;
    let row = history.find(&args.id, args.harness.as_deref().map(harness_id).as_deref())?;
    let (key, text) = notes::promote(
        &history,
        row,
        args.state,
        args.note.as_deref(),
        &args.tag,
        &bar,
    )?;
    writeln!(
        ui,
        "Note {} is {}:\n{}",
        truncate_bytes(key.id_without_prefix(), 8),
        args.state,
        escape_controls(&text)
    )?;
    if let Some(path) = args.to {
        let day = crate::util::dates::format_date(row.updated);
        let section = format!(
            "\n## {} ({})\n\n{text}\n\nFrom {}, {day}.\n",
            row.title, args.state, row.key
        );
        let file = std::fs::File::options()
            .append(true)
            .create(true)
            .open(env.absolute_path(&path));
        let section = crate::redact::Redactor::new(true).redact_str(&section);
        file.and_then(|mut file| file.write_all(section.as_bytes()))
            .with_context(|| {
                format!(
                    "the note is saved, but cannot be added to {}",
                    path.display()
                )
            })?;
    }
    Ok(())
}
