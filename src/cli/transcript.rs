//! A session's messages as people read them: speech in full, tool traffic in brief.

use std::collections::HashMap;
use std::io::Write;

use anstyle::Style;
use anyhow::Result;

use super::table::fit;
use super::ui::{BAD, BOLD, DIM, GOOD, ID, NAME, Ui};
use crate::history::TranscriptMessage;
use crate::index::SessionRow;
use crate::model::{FileChange, Message, Role, ToolClass};
use crate::util::dates;
use crate::util::text::{escape_controls, pluralize, to_single_line};
use crate::view::{diff, strip_ansi_colours, turn_flag_labels};

const OUTPUT_LINES: usize = 4;
const DIFF_LINES: usize = 10;

pub struct Printer<'a> {
    ui: &'a mut Ui,
    row: &'a SessionRow,
    full: bool,
    width: Option<usize>,
    turn: usize,
    after_speech: bool,
    /// Calls by id, to name one whose output does not follow it directly.
    calls: HashMap<String, String>,
    last_call: Option<String>,
}

impl<'a> Printer<'a> {
    pub fn new(ui: &'a mut Ui, row: &'a SessionRow, full: bool) -> Self {
        Self {
            width: (!full).then(|| ui.width().unwrap_or(160) - 6),
            ui,
            row,
            full,
            turn: 0,
            after_speech: false,
            calls: HashMap::new(),
            last_call: None,
        }
    }

    pub fn print(&mut self, placed: &TranscriptMessage) -> Result<()> {
        let message = &placed.message;
        if std::mem::replace(&mut self.turn, placed.turn) != placed.turn {
            self.turn_heading(placed)?;
        }
        let is_speech = !matches!(message.role, Role::ToolCall | Role::ToolOutput);
        if std::mem::replace(&mut self.after_speech, is_speech) || is_speech {
            writeln!(self.ui)?;
        }
        match message.role {
            Role::User => self.speech("user", GOOD.bold(), message),
            Role::Assistant => self.speech(&self.row.key.agent, NAME.bold(), message),
            Role::Summary => self.speech("summary of what came before", DIM.bold(), message),
            Role::ToolCall => self.call(message),
            Role::ToolOutput => self.output(message),
        }
    }

    fn turn_heading(&mut self, placed: &TranscriptMessage) -> Result<()> {
        let flags = turn_flag_labels(placed.flags).map(str::to_owned);
        let details = placed
            .message
            .time
            .map(dates::format_date_time)
            .into_iter()
            .chain(flags);
        let details: String = details.map(|detail| format!(" · {detail}")).collect();
        Ok(writeln!(
            self.ui,
            "\n{ID}── turn {}{ID:#}{DIM}{details}{DIM:#}",
            placed.turn
        )?)
    }

    fn speech(&mut self, speaker: &str, style: Style, message: &Message) -> Result<()> {
        let note = match (message.is_partial, message.is_error) {
            (true, _) => " (cut short)",
            (_, true) => " (error)",
            _ => "",
        };
        writeln!(
            self.ui,
            "{style}{}:{style:#}{DIM}{note}{DIM:#}",
            escape_controls(speaker)
        )?;
        let text = escape_controls(&message.text);
        Ok(writeln!(self.ui, "{}", text.trim_matches('\n').trim_end())?)
    }

    fn call(&mut self, message: &Message) -> Result<()> {
        let tool = message.tool.as_deref().unwrap_or("tool");
        let inside = message
            .file_path()
            .and_then(|path| path.strip_prefix(&self.row.directory));
        let main = inside
            .and_then(|path| path.strip_prefix('/'))
            .unwrap_or(&message.text);
        let args = message
            .args
            .as_ref()
            .filter(|args| args.as_object().is_none_or(|o| !o.is_empty()));
        let line = match (main, args) {
            ("", Some(args)) if !self.full => to_single_line(&args.to_string(), 400),
            _ if self.full => main.to_owned(),
            _ => to_single_line(main, 400),
        };
        let line = fit(
            &escape_controls(&line),
            self.width.map(|w| w.saturating_sub(tool.len()).max(20)),
        );
        writeln!(
            self.ui,
            "  {BOLD}▸ {}{BOLD:#} {line}",
            escape_controls(tool)
        )?;
        self.last_call.clone_from(&message.call_id);
        self.calls.extend(
            message
                .call_id
                .clone()
                .map(|id| (id, format!("{tool} {}", to_single_line(main, 60)))),
        );

        if !message.changes.is_empty() {
            return self.lines(changed(&message.changes), DIFF_LINES);
        }
        let says_more = |args: &&serde_json::Value| {
            main.is_empty() || args.as_object().is_some_and(|o| o.len() > 1)
        };
        match args.filter(|args| self.full && says_more(args)) {
            Some(args) => self.lines(styled(&format!("{args:#}"), DIM), 0),
            None => Ok(()),
        }
    }

    fn output(&mut self, message: &Message) -> Result<()> {
        let call = message
            .call_id
            .as_ref()
            .and_then(|id| self.calls.remove(id));
        let on_file = matches!(
            message.class,
            Some(ToolClass::Read | ToolClass::Edit | ToolClass::Write)
        );
        if message.text.trim().is_empty() || on_file && !message.is_error && !self.full {
            return Ok(());
        }
        if let Some(call) = call.filter(|_| self.last_call.take() != message.call_id) {
            writeln!(
                self.ui,
                "  {DIM}◂ {}{DIM:#}",
                fit(&escape_controls(&call), self.width)
            )?;
        }
        let style = if message.is_error { BAD } else { DIM };
        self.lines(
            styled(message.text.trim_matches('\n').trim_end(), style),
            OUTPUT_LINES,
        )
    }

    fn lines(&mut self, lines: Vec<(Style, String)>, brief: usize) -> Result<()> {
        let shown = if self.full || lines.len() <= brief + 1 {
            lines.len()
        } else {
            brief
        };
        for (style, line) in &lines[..shown] {
            let line = fit(
                escape_controls(line).replace('\t', "    ").trim_end(),
                self.width,
            );
            writeln!(self.ui, "    {style}{line}{style:#}")?;
        }
        if shown < lines.len() {
            writeln!(
                self.ui,
                "    {DIM}… {} (--full){DIM:#}",
                pluralize(lines.len() - shown, "more line")
            )?;
        }
        Ok(())
    }
}

fn styled(text: &str, style: Style) -> Vec<(Style, String)> {
    let line = |line| (style, strip_ansi_colours(line).into_owned());
    text.lines().map(line).collect()
}

fn changed(changes: &[FileChange]) -> Vec<(Style, String)> {
    let line = |line| match line {
        diff::DiffLine::Removed(text) => Some((BAD, format!("- {text}"))),
        diff::DiffLine::Added(text) => Some((GOOD, format!("+ {text}"))),
        _ => None,
    };
    diff::diff_lines(changes, 0)
        .into_iter()
        .filter_map(line)
        .collect()
}
