//! A session as Markdown or JSON lines, for someone else's eyes.

use std::io::Write;

use anyhow::Result;
use serde_json::json;

use crate::history::{History, Transcript, TranscriptMessage};
use crate::index::{SessionRow, path_within};
use crate::model::{Message, Role, ToolClass};
use crate::redact::Redactor;
use crate::util::text::{ellipsize, strip_recall_blocks, to_single_line};

/// Of a tool's call or output, unless all of it is asked for.
const BRIEF: usize = 600;

/// The archive may have been written with redaction off, or before a rule was added.
fn redactor(history: &History) -> Result<Redactor> {
    Ok(Redactor::new(true)
        .with_custom_rules(&history.app.config.custom_redaction)
        .with_scrubs(&history.app.archive.removal_rules()?.scrubs))
}

/// Without `full`, undone turns and tools' output are left out, except for errors.
pub fn markdown(
    history: &History,
    row: &SessionRow,
    full: bool,
    out: &mut dyn Write,
) -> Result<()> {
    let (redactor, transcript) = (
        redactor(history)?,
        Transcript::new(history.open_session(row)?)?,
    );
    let home = format!("{}/", history.app.env.home.display());
    // Before anything is cut short, since half a secret is not recognised.
    let clean = |text: &str| {
        redactor
            .redact_str(&strip_recall_blocks(text))
            .replace(if home.len() > 2 { &home } else { "~/" }, "~/")
    };
    let about = format!(
        "{} in {}, {}",
        row.key,
        history.project_name(row),
        row.started.strftime("%Y-%m-%d")
    );
    writeln!(
        out,
        "# {}\n\n{}",
        to_single_line(&clean(&row.title), 200),
        code(&about)
    )?;
    let mut current = 0;
    transcript.for_each_message(
        0..usize::MAX,
        |TranscriptMessage {
             turn,
             flags,
             message,
             ..
         }| {
            if flags.is_undone && !full {
                return Ok(true);
            }
            if std::mem::replace(&mut current, turn) != turn {
                writeln!(
                    out,
                    "\n## Turn {turn}{}",
                    if flags.is_undone { " (undone)" } else { "" }
                )?;
            }
            let cut = |text: &str| {
                ellipsize(
                    clean(text).trim_end(),
                    if full { usize::MAX } else { BRIEF },
                )
                .into_owned()
            };
            let block = match message.role {
                Role::User => clean(&message.text)
                    .trim()
                    .lines()
                    .map(|line| format!("> {line}"))
                    .collect::<Vec<_>>()
                    .join("\n"),
                Role::Assistant => clean(&message.text).trim().to_owned(),
                Role::Summary => {
                    format!("*Summary of the earlier turns:*\n\n{}", cut(&message.text))
                }
                Role::ToolCall => call(&message, row, full, &cut),
                Role::ToolOutput
                    if (full || message.is_error) && !message.text.trim().is_empty() =>
                {
                    fenced("text", &cut(&message.text))
                }
                Role::ToolOutput => String::new(),
            };
            if !block.is_empty() {
                writeln!(out, "\n{block}")?;
            }
            Ok(true)
        },
    )
}

fn call(message: &Message, row: &SessionRow, full: bool, cut: &dyn Fn(&str) -> String) -> String {
    if message.class == Some(ToolClass::Command) {
        return fenced("sh", &cut(&message.text));
    }
    let subject = message
        .file_path()
        .and_then(|file| path_within(file, &row.directory))
        .unwrap_or(&message.text);
    let mut text = format!(
        "- {}",
        code(&to_single_line(
            &cut(&format!(
                "{} {subject}",
                message.tool.as_deref().unwrap_or("tool")
            )),
            200
        ))
    );
    for change in message.changes.iter().filter(|_| full) {
        let marked = |mark: char, text: &str| {
            cut(text)
                .lines()
                .map(|line| format!("{mark}{line}\n"))
                .collect::<String>()
        };
        let diff =
            marked('-', change.old.as_deref().unwrap_or_default()) + &marked('+', &change.new);
        text += &format!("\n\n{}", fenced("diff", diff.trim_end()));
    }
    text
}

/// More backticks than the text has in a row, so that it cannot end its own block.
fn ticks(text: &str, least: usize) -> String {
    "`".repeat(least.max(text.split(|c| c != '`').map(str::len).max().unwrap_or(0) + 1))
}

fn code(text: &str) -> String {
    let (ticks, space) = (ticks(text, 1), if text.contains('`') { " " } else { "" });
    format!("{ticks}{space}{text}{space}{ticks}")
}

fn fenced(language: &str, text: &str) -> String {
    let ticks = ticks(text, 3);
    format!("{ticks}{language}\n{text}\n{ticks}")
}

/// In the form that `deja import` takes.
pub fn json_lines(history: &History, row: &SessionRow, out: &mut dyn Write) -> Result<()> {
    let (redactor, stored) = (redactor(history)?, history.open_session(row)?);
    let mut write = |record: serde_json::Value| {
        Ok::<_, anyhow::Error>(
            out.write_all(
                redactor
                    .redact_json(format!("{record}\n").as_bytes())
                    .bytes(),
            )?,
        )
    };
    write(json!(stored.session()?))?;
    let (transcript, mut current) = (Transcript::new(stored)?, 0);
    transcript.for_each_message(
        0..usize::MAX,
        |TranscriptMessage {
             turn,
             flags,
             message,
             ..
         }| {
            let mut line = json!(message);
            line["turn"] = json!(turn);
            if std::mem::replace(&mut current, turn) != turn {
                line["key"] = json!(transcript.turns[turn - 1].key);
            }
            for (name, flag) in json!(flags).as_object().into_iter().flatten() {
                line[name] = flag.clone();
            }
            write(line).map(|()| true)
        },
    )
}
