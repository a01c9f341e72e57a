//! Prints a session's messages for reading: conversation text in full, and tool activity in brief.

use std::collections::HashMap;
use std::io::Write;

use anstyle::Style;
use anyhow::Result;
use serde_json::Value;

use super::styles::{BAD, BOLD, DIM, GOOD, ID, NAME};
use super::table::truncate_to_width;
use crate::cli::ui::Ui;
use crate::history::TranscriptMessage;
use crate::index::SessionRow;
use crate::model::{FileChange, Message, Role, ToolClass};
use crate::util::dates;
use crate::util::text::{escape_controls, pluralize, to_single_line};
use crate::view::diff::{self, DiffLine};
use crate::view::{strip_ansi_colours, turn_flag_labels};

// These limits apply to tool activity unless `--full` is given.
const MAX_OUTPUT_LINES: usize = 4;
const MAX_DIFF_LINES: usize = 10;
const MAX_CALL_BYTES: usize = 400;
const MIN_CALL_WIDTH: usize = 20;
const WIDTH_WHEN_PIPED: usize = 160;

/// The columns that are reserved for the indent and the markers of tool activity.
const TOOL_MARGIN: usize = 6;
/// How much of a call's argument is repeated above an output that does not follow it directly.
const MAX_CALL_LABEL_BYTES: usize = 60;

/// One line of a tool's output, arguments or diff.
struct StyledLine {
    style: Style,
    text: String,
}

/// Prints the messages of one session, which must be passed to it in order.
pub struct TranscriptPrinter<'a> {
    ui: &'a mut Ui,
    session: &'a SessionRow,
    /// Whether tool activity is printed in full.
    is_full: bool,
    /// The width at which lines of tool activity are truncated, if they are.
    width: Option<usize>,
    /// The turn whose heading was printed last, or 0 at the start.
    current_turn: usize,
    /// Whether the previous message was conversation text, which a blank line must follow.
    is_after_conversation: bool,
    /// A label for each tool call whose output has not come yet, by call id.
    pending_calls: HashMap<String, String>,
    /// The id of the latest tool call. Its output needs no label if it comes next.
    last_call_id: Option<String>,
}

impl<'a> TranscriptPrinter<'a> {
    pub fn new(ui: &'a mut Ui, session: &'a SessionRow, is_full: bool) -> Self {
        Self {
            width: (!is_full).then(|| ui.width().unwrap_or(WIDTH_WHEN_PIPED) - TOOL_MARGIN),
            ui,
            session,
            is_full,
            current_turn: 0,
            is_after_conversation: false,
            pending_calls: HashMap::new(),
            last_call_id: None,
        }
    }

    /// Prints the model's thinking, which belongs to the turn of `entry`.
    pub fn print_thinking(&mut self, entry: &TranscriptMessage, text: &str) -> Result<()> {
        self.start_turn(entry)?;
        self.is_after_conversation = true;
        let heading = DIM.bold();
        writeln!(self.ui, "\n{heading}thinking:{heading:#}")?;
        for line in escape_controls(text).lines() {
            writeln!(self.ui, "{DIM}{}{DIM:#}", format!("│ {line}").trim_end())?;
        }
        Ok(())
    }

    /// Prints the next message, under a heading if it starts a turn.
    pub fn print(&mut self, entry: &TranscriptMessage) -> Result<()> {
        self.start_turn(entry)?;
        let message = &entry.message;
        let is_conversation = !matches!(message.role, Role::ToolCall | Role::ToolOutput);
        if is_conversation || self.is_after_conversation {
            writeln!(self.ui)?;
        }
        self.is_after_conversation = is_conversation;
        match message.role {
            Role::User => self.print_text("user", GOOD.bold(), message),
            Role::Assistant => self.print_text(&self.session.key.agent, NAME.bold(), message),
            Role::Summary => self.print_text("summary of what came before", DIM.bold(), message),
            Role::ToolCall => self.print_tool_call(message),
            Role::ToolOutput => self.print_tool_output(message),
        }
    }

    /// Prints the heading of the message's turn, unless it has been printed.
    fn start_turn(&mut self, entry: &TranscriptMessage) -> Result<()> {
        if std::mem::replace(&mut self.current_turn, entry.turn) == entry.turn {
            return Ok(());
        }
        let time = entry.message.time.map(dates::format_date_time);
        let flags = turn_flag_labels(entry.flags).map(str::to_owned);
        let details = time.into_iter().chain(flags);
        let details: String = details.map(|detail| format!(" · {detail}")).collect();
        let turn = entry.turn;
        writeln!(self.ui, "\n{ID}── turn {turn}{ID:#}{DIM}{details}{DIM:#}")?;
        Ok(())
    }

    /// Prints a prompt, a reply or a summary under the name of its speaker.
    fn print_text(&mut self, speaker: &str, style: Style, message: &Message) -> Result<()> {
        let remark = if message.is_partial {
            " (cut short)"
        } else if message.is_error {
            " (error)"
        } else {
            ""
        };
        let speaker = escape_controls(speaker);
        writeln!(self.ui, "{style}{speaker}:{style:#}{DIM}{remark}{DIM:#}")?;
        let text = escape_controls(&message.text);
        Ok(writeln!(self.ui, "{}", text.trim_matches('\n').trim_end())?)
    }

    /// Prints a line for the call, then its diff or, with `--full`, its other arguments.
    fn print_tool_call(&mut self, message: &Message) -> Result<()> {
        let tool = message.tool.as_deref().unwrap_or("tool");
        let main_argument = main_argument(message, &self.session.directory);
        let args = message
            .args
            .as_ref()
            .filter(|args| args.as_object().is_none_or(|fields| !fields.is_empty()));
        self.print_call_line(tool, main_argument, args)?;

        self.last_call_id.clone_from(&message.call_id);
        if let Some(id) = &message.call_id {
            let label = format!(
                "{tool} {}",
                to_single_line(main_argument, MAX_CALL_LABEL_BYTES)
            );
            self.pending_calls.insert(id.clone(), label);
        }

        if !message.changes.is_empty() {
            return self.print_lines(&changed_lines(&message.changes), MAX_DIFF_LINES);
        }
        if self.is_full
            && let Some(args) = args
        {
            let has_other_arguments = args.as_object().is_some_and(|fields| fields.len() > 1);
            if main_argument.is_empty() || has_other_arguments {
                self.print_lines(&styled_lines(&format!("{args:#}"), DIM), 0)?;
            }
        }
        Ok(())
    }

    /// Prints the tool's name with its main argument, or with all `args` if it has no main one.
    fn print_call_line(
        &mut self,
        tool: &str,
        main_argument: &str,
        args: Option<&Value>,
    ) -> Result<()> {
        let text = match args {
            _ if self.is_full => main_argument.to_owned(),
            Some(args) if main_argument.is_empty() => {
                to_single_line(&args.to_string(), MAX_CALL_BYTES)
            }
            _ => to_single_line(main_argument, MAX_CALL_BYTES),
        };
        let room = self
            .width
            .map(|width| width.saturating_sub(tool.len()).max(MIN_CALL_WIDTH));
        let text = truncate_to_width(&escape_controls(&text), room);
        let tool = escape_controls(tool);
        Ok(writeln!(self.ui, "  {BOLD}▸ {tool}{BOLD:#} {text}")?)
    }

    /// Prints a tool's output. That of a successful file operation needs `--full`.
    fn print_tool_output(&mut self, message: &Message) -> Result<()> {
        let call_label = message
            .call_id
            .as_ref()
            .and_then(|id| self.pending_calls.remove(id));
        let is_file_operation = matches!(
            message.class,
            Some(ToolClass::Read | ToolClass::Edit | ToolClass::Write)
        );
        let is_hidden = is_file_operation && !message.is_error && !self.is_full;
        if is_hidden || message.text.trim().is_empty() {
            return Ok(());
        }
        if let Some(label) = call_label
            && self.last_call_id.take() != message.call_id
        {
            let label = truncate_to_width(&escape_controls(&label), self.width);
            writeln!(self.ui, "  {DIM}◂ {label}{DIM:#}")?;
        }
        let style = if message.is_error { BAD } else { DIM };
        let lines = styled_lines(message.text.trim_matches('\n').trim_end(), style);
        self.print_lines(&lines, MAX_OUTPUT_LINES)
    }

    /// Prints indented lines. Without `--full`, those after `max_lines` are replaced by a count,
    /// unless there is only one of them.
    fn print_lines(&mut self, lines: &[StyledLine], max_lines: usize) -> Result<()> {
        let shown = if self.is_full || lines.len() <= max_lines + 1 {
            lines.len()
        } else {
            max_lines
        };
        for StyledLine { style, text } in &lines[..shown] {
            let text = escape_controls(text).replace('\t', "    ");
            let text = truncate_to_width(text.trim_end(), self.width);
            writeln!(self.ui, "    {style}{text}{style:#}")?;
        }
        if shown < lines.len() {
            let omitted = pluralize(lines.len() - shown, "more line");
            writeln!(self.ui, "    {DIM}… {omitted} (--full){DIM:#}")?;
        }
        Ok(())
    }
}

/// Returns a call's command, pattern or path. A path inside `directory` is made relative to it.
fn main_argument<'m>(call: &'m Message, directory: &str) -> &'m str {
    call.file_path()
        .and_then(|path| path.strip_prefix(directory)?.strip_prefix(['/', '\\']))
        .unwrap_or(&call.text)
}

/// Splits text into lines of one style, without the colours that it came with.
fn styled_lines(text: &str, style: Style) -> Vec<StyledLine> {
    let to_line = |line| StyledLine {
        style,
        text: strip_ansi_colours(line).into_owned(),
    };
    text.lines().map(to_line).collect()
}

/// Returns the removed and added lines of a call's edits, without context.
fn changed_lines(changes: &[FileChange]) -> Vec<StyledLine> {
    let to_line = |line| {
        let (style, text) = match line {
            DiffLine::Removed(text) => (BAD, format!("- {text}")),
            DiffLine::Added(text) => (GOOD, format!("+ {text}")),
            _ => return None,
        };
        Some(StyledLine { style, text })
    };
    diff::diff_lines(changes, 0)
        .into_iter()
        .filter_map(to_line)
        .collect()
}
