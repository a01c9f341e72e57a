//! Exports a session as Markdown.

use std::io::Write;
use std::path::Path;

use anyhow::Result;

use super::redactor::export_redactor;
use crate::history::{History, Transcript};
use crate::index::{SessionRow, path_within};
use crate::model::{Message, Role, ToolClass};
use crate::redact::Redactor;
use crate::util::markdown::{code_block, inline_code};
use crate::util::platform;
use crate::util::text::{ellipsize, strip_recall_blocks, to_single_line};

/// The limit on a summary, a tool call or a tool's output in a brief export.
const MAX_BRIEF_BYTES: usize = 600;
/// The limit on the title, and on the line that describes a tool call.
const MAX_LINE_BYTES: usize = 200;

/// How much of a session the Markdown has.
#[derive(Clone, Copy, PartialEq)]
pub enum MarkdownDetail {
    /// Undone turns, diffs and the output of successful tools are left out. Other tool activity
    /// and summaries are shortened.
    Brief,
    Full,
}

/// Writes the session's title, then a section for each turn.
pub fn write_markdown(
    history: &History,
    row: &SessionRow,
    detail: MarkdownDetail,
    out: &mut dyn Write,
) -> Result<()> {
    let renderer = MessageRenderer {
        redactor: export_redactor(history.app)?,
        home: &history.app.env.home,
        session_directory: &row.directory,
        is_full: detail == MarkdownDetail::Full,
    };
    let transcript = Transcript::new(history.open_session(row)?)?;

    let title = to_single_line(&renderer.sanitize(&row.title), MAX_LINE_BYTES);
    let date = row.started.strftime("%Y-%m-%d");
    let origin = format!("{} in {}, {date}", row.key, history.project_name(row));
    writeln!(out, "# {title}\n\n{}", inline_code(&origin))?;

    let mut current_turn = 0;
    transcript.for_each_message(0..usize::MAX, |entry| {
        if entry.flags.is_undone && !renderer.is_full {
            return Ok(true);
        }
        if entry.turn != current_turn {
            current_turn = entry.turn;
            let remark = if entry.flags.is_undone {
                " (undone)"
            } else {
                ""
            };
            writeln!(out, "\n## Turn {current_turn}{remark}")?;
        }
        let block = renderer.render(&entry.message);
        if !block.is_empty() {
            writeln!(out, "\n{block}")?;
        }
        Ok(true)
    })
}

/// Turns the messages of one session into blocks of Markdown.
struct MessageRenderer<'a> {
    redactor: Redactor,
    /// The user's home directory, which the export shows as `~`.
    home: &'a Path,
    /// Paths inside this directory are shown relative to it.
    session_directory: &'a str,
    is_full: bool,
}

impl MessageRenderer<'_> {
    /// Returns the message as Markdown, or an empty string if it is left out.
    fn render(&self, message: &Message) -> String {
        let text = &message.text;
        match message.role {
            Role::User => block_quote(self.sanitize(text).trim()),
            Role::Assistant => self.sanitize(text).trim().to_owned(),
            Role::Summary => format!("*Summary of the earlier turns:*\n\n{}", self.excerpt(text)),
            Role::ToolCall => self.render_tool_call(message),
            Role::ToolOutput if (self.is_full || message.is_error) && !text.trim().is_empty() => {
                code_block("text", &self.excerpt(text))
            }
            Role::ToolOutput => String::new(),
        }
    }

    /// Renders a shell command as a code block, and any other call as a list item, which a full
    /// export follows with its diffs.
    fn render_tool_call(&self, call: &Message) -> String {
        if call.class == Some(ToolClass::Command) {
            return code_block("sh", &self.excerpt(&call.text));
        }
        let tool = call.tool.as_deref().unwrap_or("tool");
        let argument = call
            .file_path()
            .and_then(|path| path_within(path, self.session_directory))
            .unwrap_or(&call.text);
        let line = to_single_line(&self.excerpt(&format!("{tool} {argument}")), MAX_LINE_BYTES);
        let mut markdown = format!("- {}", inline_code(&line));
        if self.is_full {
            for change in &call.changes {
                let old = change.old.as_deref().unwrap_or_default();
                let diff = self.diff_lines('-', old) + &self.diff_lines('+', &change.new);
                markdown += &format!("\n\n{}", code_block("diff", diff.trim_end()));
            }
        }
        markdown
    }

    /// Puts `sign` in front of each line of `text`.
    fn diff_lines(&self, sign: char, text: &str) -> String {
        self.excerpt(text)
            .lines()
            .map(|line| format!("{sign}{line}\n"))
            .collect()
    }

    /// Sanitizes text and, in a brief export, shortens it. The order matters, because the redactor
    /// would not recognise half of a secret.
    fn excerpt(&self, text: &str) -> String {
        let max_bytes = if self.is_full {
            usize::MAX
        } else {
            MAX_BRIEF_BYTES
        };
        ellipsize(self.sanitize(text).trim_end(), max_bytes).into_owned()
    }

    /// Removes secrets, the path of the home directory, and text that deja itself had recalled.
    fn sanitize(&self, text: &str) -> String {
        let text = strip_recall_blocks(text);
        let text = self.redactor.redact_str(&text);
        // A home directory of `/` would match far too much.
        match self.home.parent() {
            Some(_) => platform::abbreviate_home(&text, self.home),
            None => text.into_owned(),
        }
    }
}

fn block_quote(text: &str) -> String {
    let lines: Vec<_> = text.lines().map(|line| format!("> {line}")).collect();
    lines.join("\n")
}
