//! Formats the answers of `deja blame`, `how`, `fix` and similar commands as text or JSON.

use std::io::Write;

use anyhow::Result;
use serde_json::{Value, json};

use super::json::{session_to_json, without_empty_fields};
use super::styles::{BOLD, DIM, ID};
use super::table::truncate_to_width;
use crate::answers::Answer;
use crate::cli::ui::Ui;
use crate::history::History;
use crate::util::dates;
use crate::util::env::Env;
use crate::util::text::{ellipsize, escape_controls};

/// The columns of a citation line that its indent and its gap take.
const CITATION_MARGIN: usize = 6;
/// The limit on the description of a cited session, which also holds when the output is piped.
const MAX_DESCRIPTION_BYTES: usize = 140;

/// Prints formatted answers: JSON as it is, and text through the pager.
pub fn print_formatted(ui: &mut Ui, env: &Env, output: &str, is_json: bool) -> Result<()> {
    if is_json || output.is_empty() {
        return ui.print_raw(output);
    }
    ui.start_pager(env);
    Ok(ui.write_all(output.as_bytes())?)
}

/// Returns one object for each answer, with its session and its non-empty fields.
pub fn answers_to_json(history: &History, answers: &[Answer]) -> Result<Vec<Value>> {
    let to_json = |answer: &Answer| {
        let mut object = without_empty_fields(json!({"turn": answer.turn, "time": answer.time}));
        object["session"] = session_to_json(history, answer.row)?;
        for (name, value) in &answer.json_fields {
            if !value.is_null() && value != "" {
                object[name] = value.clone();
            }
        }
        Ok(object)
    };
    answers.iter().map(to_json).collect()
}

/// Formats each answer as a paragraph: its headline, its details and the session it comes from.
pub fn format_answers(history: &History, answers: &[Answer], width: Option<usize>) -> String {
    let format_answer = |answer: &Answer| {
        let mut text = format!("{BOLD}{}{BOLD:#}\n", escape_controls(&answer.headline));
        for (label, detail) in &answer.details {
            let label = if label.is_empty() {
                String::new()
            } else {
                format!("{DIM}{label:7}{DIM:#}")
            };
            text += &format!("    {label}{}\n", escape_controls(detail));
        }
        text + &format_citation(history, answer, width)
    };
    let paragraphs: Vec<_> = answers.iter().map(format_answer).collect();
    paragraphs.join("\n")
}

/// Formats the line that names the session and the turn behind an answer.
fn format_citation(history: &History, answer: &Answer, width: Option<usize>) -> String {
    let row = answer.row;
    let id = history.short_id(row);
    let turn = answer
        .turn
        .map(|turn| format!(" turn {turn}"))
        .unwrap_or_default();
    let age = dates::format_age(answer.time.unwrap_or(row.updated));
    let description = format!("{} · {age} · {}", row.key.agent, row.title);
    let room = width.map(|width| width.saturating_sub(id.len() + turn.len() + CITATION_MARGIN));
    let description = truncate_to_width(&escape_controls(&description), room);
    format!(
        "    {ID}{}{ID:#}{turn}  {DIM}{}{DIM:#}\n",
        escape_controls(&id),
        ellipsize(&description, MAX_DESCRIPTION_BYTES)
    )
}
