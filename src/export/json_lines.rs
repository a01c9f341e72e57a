//! Exports a session in the JSON Lines format that `deja import` reads.

use std::io::Write;

use anyhow::Result;
use serde_json::{Value, json};

use super::redactor::export_redactor;
use crate::history::{History, Transcript};
use crate::index::SessionRow;
use crate::redact::Redactor;

/// Writes a line that describes the session, then a line for each message. Each message has its
/// turn's number (from 1) and flags, such as `undone`. The first of a turn also has the turn's key,
/// which stays the same when the turn grows or is read again.
pub fn write_json_lines(history: &History, row: &SessionRow, out: &mut dyn Write) -> Result<()> {
    let redactor = export_redactor(history.app)?;
    let stored = history.open_session(row)?;
    write_redacted_line(&json!(stored.session()?), &redactor, out)?;

    let transcript = Transcript::new(stored)?;
    let mut current_turn = 0;
    transcript.for_each_message(0..usize::MAX, |entry| {
        let mut line = json!(entry.message);
        line["turn"] = json!(entry.turn);
        if entry.turn != current_turn {
            current_turn = entry.turn;
            line["key"] = json!(transcript.turns[entry.turn - 1].key);
        }
        if let Value::Object(flags) = json!(entry.flags) {
            for (name, value) in flags {
                line[name] = value;
            }
        }
        write_redacted_line(&line, &redactor, out)?;
        Ok(true)
    })
}

fn write_redacted_line(record: &Value, redactor: &Redactor, out: &mut dyn Write) -> Result<()> {
    let line = format!("{record}\n");
    Ok(out.write_all(redactor.redact_json(line.as_bytes()).bytes())?)
}
