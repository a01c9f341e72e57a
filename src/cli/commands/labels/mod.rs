//! The commands that label sessions, and the flags and output that they share.

pub mod name;
pub mod pin;
pub mod star;
pub mod tag;

use std::io::Write;

use anyhow::Result;

use crate::app::App;
use crate::cli::args::{canonical_agent_id, find_session};
use crate::cli::output::progress::TerminalProgress;
use crate::cli::output::sessions::{print_session_table, print_sessions_json};
use crate::cli::ui::Ui;
use crate::history::{History, SessionFilter};
use crate::index::SessionRow;
use crate::labels::{EditReport, LabelEdit, edit_labels};
use crate::model::{Labels, SessionKey};
use crate::util::text::escape_controls;

/// The flags of every command that labels sessions.
#[derive(clap::Args, Debug)]
pub struct LabelFlags {
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    /// The session's agent, if several agents have a session with this ID
    #[arg(long = "harness", visible_alias = "agent", value_name = "ID")]
    agent: Option<String>,
}

impl LabelFlags {
    /// Applies an edit to the sessions with these ids or names, and prints them as they are then.
    /// Without `--json`, each gets a line with its short id and what `describe` says of its labels.
    fn edit(
        &self,
        ui: &mut Ui,
        app: &App,
        ids: &[String],
        edit: LabelEdit,
        describe: impl Fn(&Labels) -> String,
    ) -> Result<Vec<SessionKey>> {
        let progress = TerminalProgress::new();
        let history = app.fresh_history(&progress)?;
        let mut keys = Vec::new();
        for id in ids {
            let key = &find_session(&history, id, self.agent.as_deref())?.key;
            if !keys.contains(key) {
                keys.push(key.clone());
            }
        }
        let report = edit_labels(app, &keys, edit, &progress)?;

        let history = app.indexed_history()?;
        let rows: Vec<_> = keys.iter().filter_map(|key| history.row_of(key)).collect();
        if self.json {
            print_sessions_json(ui, &history, &rows)?;
        } else {
            for row in rows {
                let line = format!("{} {}.", history.short_id(row), describe(&row.labels));
                writeln!(ui, "{}", escape_controls(&line))?;
            }
        }
        print_report(ui, &report);
        Ok(keys)
    }

    /// Prints the labels of one session that `select` picks, one to a line.
    fn show(
        &self,
        ui: &mut Ui,
        app: &App,
        id: &str,
        kind: &str,
        select: impl Fn(&Labels) -> &[String],
    ) -> Result<()> {
        let history = app.fresh_history(&TerminalProgress::new())?;
        let row = find_session(&history, id, self.agent.as_deref())?;
        if self.json {
            return print_sessions_json(ui, &history, &[row]);
        }
        let labels = select(&row.labels);
        if labels.is_empty() {
            let id = history.short_id(row);
            ui.note(format!(
                "{id} has no {kind}. `deja {kind} {id} <{kind}>` gives it one."
            ));
        }
        for label in labels {
            writeln!(ui, "{}", escape_controls(label))?;
        }
        Ok(())
    }

    /// Returns the sessions of all projects whose labels `is_wanted` accepts, latest first.
    fn select<'h>(
        &self,
        history: &'h History,
        is_wanted: impl Fn(&Labels) -> bool,
    ) -> Result<Vec<&'h SessionRow>> {
        let mut rows = history.list(&SessionFilter {
            agent: self.agent.as_deref().map(canonical_agent_id),
            include_subagents: true,
            ..SessionFilter::default()
        })?;
        rows.retain(|row| is_wanted(&row.labels));
        Ok(rows)
    }

    fn print_list(
        &self,
        ui: &mut Ui,
        history: &History,
        rows: &[&SessionRow],
        empty_message: &str,
    ) -> Result<()> {
        if self.json {
            return print_sessions_json(ui, history, rows);
        }
        if rows.is_empty() {
            ui.note(empty_message);
        }
        print_session_table(ui, history, rows)
    }
}

fn print_report(ui: &mut Ui, report: &EditReport) {
    for id in &report.previous_owners {
        ui.note(format!("{id} no longer has that name."));
    }
    if report.is_redacted {
        ui.note("Part of it looked like a secret, and was redacted.");
    }
}
