//! `deja mute` and `deja unmute`, which keep a session out of automatic recall and let it back in.

use std::ffi::OsString;
use std::io::Write;

use anyhow::{Result, bail};

use super::browse::RunCommandLine;
use crate::app::App;
use crate::cli::args::{canonical_agent_id, find_session};
use crate::cli::output::progress::TerminalProgress;
use crate::cli::output::sessions::{id_prefix, print_session_table};
use crate::cli::ui::Ui;
use crate::history::{History, looks_like_id, matches_id_prefix};
use crate::model::SessionKey;
use crate::recall::MutedSessions;
use crate::util::env::Env;
use crate::util::text::escape_controls;

/// Stop hooks from recalling a session or a note
///
/// A search still finds it. The list of muted sessions is kept on this machine only.
#[derive(clap::Args, Debug)]
pub struct MuteArgs {
    /// The ID of a session or a note, or a unique prefix of it
    #[arg(required_unless_present = "list")]
    id: Option<String>,
    /// List the muted sessions
    #[arg(long, conflicts_with = "id")]
    list: bool,
    /// The session's agent, if several agents have a session with this ID
    #[arg(long = "harness", visible_alias = "agent", value_name = "ID")]
    agent: Option<String>,
}

/// Let hooks recall a muted session again
#[derive(clap::Args, Debug)]
pub struct UnmuteArgs {
    /// The ID of a muted session or note, or a unique prefix of it
    id: String,
    /// The session's agent, if several agents have a session with this ID
    #[arg(long = "harness", visible_alias = "agent", value_name = "ID")]
    agent: Option<String>,
}

/// Returns whether the words after `mute` or `unmute` can be its arguments, and not a search.
pub fn accepts_words(words: &[OsString]) -> bool {
    let mut words = words.iter().map(|word| word.to_string_lossy());
    let mut ids = Vec::new();
    while let Some(word) = words.next() {
        match word.split('=').next().unwrap_or_default() {
            "--list" | "--help" | "-h" => return true,
            "--harness" | "--agent" if word.contains('=') => {}
            "--harness" | "--agent" => drop(words.next()),
            _ if word.starts_with('-') || word.contains(' ') => return false,
            _ => ids.push(word),
        }
    }
    // Several ids get an error, since a search for them would look as if they had been muted.
    ids.len() == 1 || !ids.is_empty() && ids.iter().all(|id| looks_like_id(id))
}

pub fn mute(ui: &mut Ui, env: &Env, args: MuteArgs, run_command: RunCommandLine) -> Result<()> {
    let app = App::open(env)?;
    let progress = TerminalProgress::new();
    let history = app.fresh_history(&progress)?;
    let Some(id) = args.id else {
        return list_muted(ui, &history);
    };
    if is_search_word(&history, &id) {
        return run_command(ui, search_arguments("mute", id, args.agent));
    }
    let row = find_session(&history, &id, args.agent.as_deref())?;
    let _lock = app.lock(&progress)?;
    let mut muted = MutedSessions::load(env)?;
    let is_new = muted.mute(row.archived_key());
    muted.save()?;
    let id = history.short_id(row);
    let id = escape_controls(&id);
    let state = if is_new {
        "is muted"
    } else {
        "was muted already"
    };
    Ok(writeln!(
        ui,
        "{id} {state}. Hooks will not recall it until you run `deja unmute {id}`."
    )?)
}

pub fn unmute(ui: &mut Ui, env: &Env, args: UnmuteArgs, run_command: RunCommandLine) -> Result<()> {
    let app = App::open(env)?;
    let progress = TerminalProgress::new();
    let history = app.fresh_history(&progress)?;
    let agent = args.agent.as_deref().map(canonical_agent_id);
    // A muted session may have been forgotten or excluded since, so the list itself is searched.
    let shown = history.find_session(&args.id, agent.as_deref()).ok();
    let shown_key = shown.map(|row| row.archived_key());
    let is_meant = |key: &&SessionKey| match &shown_key {
        Some(shown_key) => *key == shown_key,
        None => {
            matches_id_prefix(key, &args.id)
                && agent.as_ref().is_none_or(|agent| key.agent == *agent)
        }
    };
    let matches: Vec<_> = MutedSessions::load(env)?
        .keys()
        .filter(is_meant)
        .cloned()
        .collect();
    match &matches[..] {
        [key] => {
            let _lock = app.lock(&progress)?;
            let mut muted = MutedSessions::load(env)?;
            muted.unmute(key);
            muted.save()?;
            Ok(writeln!(
                ui,
                "{} is no longer muted.",
                escape_controls(id_prefix(key))
            )?)
        }
        [] if is_search_word(&history, &args.id) => {
            run_command(ui, search_arguments("unmute", args.id, args.agent))
        }
        [] => bail!("{} is not muted; `deja mute --list` shows what is", args.id),
        _ => bail!(
            "several muted sessions start with {}; give more of the ID",
            args.id
        ),
    }
}

fn list_muted(ui: &mut Ui, history: &History) -> Result<()> {
    let muted = MutedSessions::load(&history.app.env)?;
    if muted.keys().next().is_none() {
        ui.note("No session is muted. `deja mute ID` keeps one out of automatic recall.");
        return Ok(());
    }
    let rows = history.rows().map(|(_, row)| row);
    let rows: Vec<_> = rows
        .filter(|row| muted.keys().any(|key| *key == row.key))
        .collect();
    print_session_table(ui, history, &rows)?;
    for key in muted.keys().filter(|key| !history.has_session(key)) {
        writeln!(
            ui,
            "{}  (no longer listed)",
            escape_controls(&key.to_string())
        )?;
    }
    Ok(())
}

/// Returns whether the one word after the command is an ordinary word, as in `deja mute alerts`.
fn is_search_word(history: &History, word: &str) -> bool {
    !looks_like_id(word) && !history.refers_to_session(word)
}

fn search_arguments(command: &str, word: String, agent: Option<String>) -> Vec<OsString> {
    let mut arguments = vec!["search".into(), command.into(), word.into()];
    arguments.extend(agent.map(|agent| format!("--harness={agent}").into()));
    arguments
}
