//! Prints the recall log: what deja gave to agents, and why.

use std::io::Write;

use anyhow::Result;

use super::styles::{DIM, NAME};
use crate::cli::ui::Ui;
use crate::recall::recall_log::{RecallLogEntry, RecallReason};
use crate::util::dates;
use crate::util::text::{escape_controls, pluralize};

/// Prints the entries. With `oneline`, their texts are left out.
pub fn print_recalls(ui: &mut Ui, entries: &[RecallLogEntry], oneline: bool) -> Result<()> {
    for entry in entries {
        let kind = escape_controls(&entry.kind);
        let age = dates::format_age(entry.time);
        let size = pluralize(entry.bytes, "byte");
        let recipient = match &entry.session {
            Some(id) => format!(" · to {}", escape_controls(id)),
            None => String::new(),
        };
        write!(
            ui,
            "{NAME}{kind}{NAME:#}  {DIM}{age} · {size}{recipient}{DIM:#}"
        )?;
        let reasons = explain(entry);
        if oneline {
            let reasons: String = reasons
                .iter()
                .map(|reason| format!(" · {reason}"))
                .collect();
            writeln!(ui, "{}", escape_controls(&reasons))?;
            continue;
        }
        writeln!(ui)?;
        for reason in reasons {
            writeln!(ui, "  why: {}", escape_controls(&reason))?;
        }
        for line in escape_controls(&entry.text).lines() {
            writeln!(ui, "    {line}")?;
        }
    }
    if !oneline && entries.iter().any(RecallLogEntry::is_automatic) {
        writeln!(
            ui,
            "{DIM}To stop hooks from recalling a session, run `deja mute ID`.{DIM:#}"
        )?;
    }
    Ok(())
}

fn explain(entry: &RecallLogEntry) -> Vec<String> {
    if entry.kind == "hook-context" {
        return vec!["a session started, and these are the project's latest".to_owned()];
    }
    entry.reasons.iter().map(describe_reason).collect()
}

fn describe_reason(reason: &RecallReason) -> String {
    let mut evidence = Vec::new();
    if reason.is_same_error {
        evidence.push("has the same error".to_owned());
    }
    if !reason.words.is_empty() {
        evidence.push(format!("has the words {}", reason.words.join(", ")));
    }
    if let Some(similarity) = reason.similarity {
        evidence.push(format!("is close in meaning (similarity {similarity:.2})"));
    }
    if evidence.is_empty() {
        evidence.push("matches".to_owned());
    }
    let turn = reason.turn.map(|turn| format!(" turn {turn}"));
    format!(
        "{}{} {}",
        reason.id,
        turn.unwrap_or_default(),
        evidence.join(" and ")
    )
}
