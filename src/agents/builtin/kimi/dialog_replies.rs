//! Finds what the user typed into a dialog, which Kimi Code and Kimi CLI record inside a tool's
//! result: the reason for refusing a call or a plan, and the answers to the model's questions.

use serde_json::Value;

/// The tool with which the model asks the user questions.
pub const QUESTION_TOOL: &str = "AskUserQuestion";

/// How the result of a refusal starts, and what comes just before the user's reason.
const REFUSALS: &[(&str, &str)] = &[
    (
        "Tool \"",
        "was not run because the user rejected the approval request. Reason: ",
    ),
    (
        "Tool \"",
        "was not run because the approval request was cancelled. Reason: ",
    ),
    ("User rejected the plan.", " Feedback:\n\n"),
    // Kimi CLI writes these.
    ("The tool call is rejected by the user.", " User feedback: "),
    (
        "ERROR: The tool call is rejected by the user.",
        " User feedback: ",
    ),
    ("User wants to revise the plan.", "\n\nUser feedback: "),
];

/// In a subagent's log, advice that starts like this follows the reason.
const SUBAGENT_ADVICE: &str = " Try a different approach — don't retry";

/// Removes the user's reason from the result of a refused call or plan, and returns it.
pub fn take_refusal_reason(output: &mut String) -> Option<String> {
    let first_line_end = output.find('\n').unwrap_or(output.len());
    let start = REFUSALS
        .iter()
        .filter(|(opening, _)| output.starts_with(opening))
        .find_map(|(_, introduction)| {
            let position = output.find(introduction)?;
            (position <= first_line_end).then_some(position + introduction.len())
        })?;
    let rest = output.split_off(start);
    let reason = rest.rsplit_once(SUBAGENT_ADVICE);
    Some(reason.map_or(&*rest, |(reason, _)| reason).to_owned())
}

/// Returns the user's answers in a result of [`QUESTION_TOOL`], one to a line.
pub fn answers(output: &str) -> Option<String> {
    let result: Value = serde_json::from_str(output).ok()?;
    let answers = result["answers"].as_object()?.values();
    Some(Vec::from_iter(answers.filter_map(Value::as_str)).join("\n"))
}
