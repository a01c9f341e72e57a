//! Finds what the user typed into a dialog, which Claude Code records inside a tool's result: the
//! reason for refusing a call or a plan, and the answers to the model's questions.

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::agents::kit::speaker::starts_with_any;

/// The result of a refused call starts with one of these.
const REFUSAL_PREFIXES: &[&str] = &[
    "The user doesn't want to proceed with this tool use",
    "The user doesn't want to take this action",
    "Permission for this tool use was denied",
];

/// The user's reason follows one of these, in the first line of a refusal.
const REASON_INTRODUCTIONS: &[&str] = &[
    "the user said:",
    "The user said:",
    "The user provided the following reason for the rejection:",
];

/// When the user leaves a form of questions early, Claude Code writes a reason that starts with one
/// of these, and lists the answers so far.
const UNFINISHED_FORM_PREFIXES: &[&str] = &[
    "The user wants to clarify these questions",
    "The user has indicated they have provided enough answers",
];

/// The result of a form of questions starts with one of these.
const ANSWER_PREFIXES: &[&str] = &[
    "User has answered your questions: ",
    "Your questions have been answered: ",
    "The user answered: ",
    "The user responded: ",
];

/// Returns the user's words in a tool's result. A refusal's reason is also removed from `output`.
/// `record` is the line that holds the result.
pub fn take_user_words(output: &mut String, is_error: bool, record: &str) -> Option<String> {
    let words = match is_error {
        true => take_refusal_reason(output)?,
        false => answers(output, record)?,
    };
    (!words.is_empty()).then_some(words)
}

fn take_refusal_reason(output: &mut String) -> Option<String> {
    if !starts_with_any(output, REFUSAL_PREFIXES) {
        return None;
    }
    let first_line = output.lines().next()?;
    let start = REASON_INTRODUCTIONS
        .iter()
        .filter_map(|introduction| Some(first_line.find(introduction)? + introduction.len()))
        .min()?;
    let reason = output[start..].trim();
    if starts_with_any(reason, UNFINISHED_FORM_PREFIXES) {
        let lines = reason.lines();
        let answers = lines.filter_map(|line| line.strip_prefix("  Answer: "));
        return Some(Vec::from_iter(answers).join("\n"));
    }
    let reason = reason.to_owned();
    output.truncate(start);
    Some(reason)
}

/// A record's structured copy of its tool result.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct StructuredResult {
    tool_use_result: Option<FilledForm>,
}

/// The user's input to a form. Both maps are keyed by the question.
#[derive(Default, Deserialize)]
#[serde(default)]
struct FilledForm {
    answers: Map<String, Value>,
    annotations: Value,
    /// Text that the user wrote about the form as a whole.
    response: Value,
}

/// Returns the user's answers and notes, one to a line.
fn answers(output: &str, record: &str) -> Option<String> {
    if !starts_with_any(output, ANSWER_PREFIXES) {
        return None;
    }
    let structured: StructuredResult = serde_json::from_str(record).ok()?;
    let Some(form) = structured.tool_use_result else {
        return Some(quoted_answers(output).join("\n"));
    };
    let mut values = Vec::new();
    for (question, answer) in &form.answers {
        match answer {
            Value::Array(choices) => values.extend(choices),
            answer => values.push(answer),
        }
        values.push(&form.annotations[question]["notes"]);
    }
    values.push(&form.response);
    let texts = values.into_iter().filter_map(Value::as_str);
    Some(Vec::from_iter(texts.filter(|text| !text.is_empty())).join("\n"))
}

/// Returns the answers in a list of the form `"question"="answer", "question"="answer".`, in which
/// quotes are not escaped.
fn quoted_answers(output: &str) -> Vec<&str> {
    let mut pieces = Vec::from_iter(output.split("\"=\"").skip(1));
    let last = pieces.pop().and_then(|piece| piece.rsplit_once('"'));
    let earlier = pieces
        .iter()
        .filter_map(|piece| piece.rsplit_once("\", \""));
    earlier.chain(last).map(|(answer, _)| answer).collect()
}
