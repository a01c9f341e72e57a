//! Separates what the user typed from the text that Claude Code adds to messages with the user's role.

use crate::agents::kit::speaker::starts_with_any;
use crate::agents::kit::{markup, speaker};

/// Besides what [`speaker`] knows, a block that starts with one of these was written entirely by
/// Claude Code.
const GENERATED_PREFIXES: &[&str] = &[
    "[Image: source: ",
    "[Image: original ",
    "Caveat: The messages below ",
];

/// Claude Code writes each of these as a whole block.
const GENERATED_BLOCKS: &[&str] = &["(no content)", "Tool loaded.", "Operation stopped by hook"];

/// The first line of a hook's output is the name of an event or a tool, and one of these.
const HOOK_HEADINGS: &[&str] = &[
    "hook feedback:",
    "operation feedback:",
    "operation blocked by hook:",
];

/// Claude Code answers a mistyped command with one of these and the command's name.
const UNKNOWN_COMMAND_PREFIXES: &[&str] = &["Unknown skill: ", "Unknown slash command: "];

/// A message from another agent starts with one of these.
const AGENT_MESSAGE_PREFIXES: &[&str] = &[
    "<agent-message",
    "<teammate-message",
    "<cross-session-message",
    "Another Claude session sent a message",
];

/// These commands operate Claude Code itself, so their arguments are settings and not requests.
const SETTING_COMMANDS: &[&str] = &[
    "add-dir",
    "agents",
    "clear",
    "color",
    "config",
    "context",
    "copy",
    "cost",
    "effort",
    "exit",
    "export",
    "fast",
    "help",
    "hooks",
    "ide",
    "login",
    "mcp",
    "model",
    "output-style",
    "permissions",
    "plugin",
    "rename",
    "resume",
    "sandbox",
    "skills",
    "status",
    "theme",
    "usage",
];

/// A compaction's summary starts with this. Early releases mark it in no other way.
const SUMMARY_INTRODUCTION: &str = "This session is being continued from a previous conversation";

/// The instructions that follow a compaction's summary start with one of these.
const SUMMARY_TRAILERS: &[&str] = &[
    "\nIf you need specific details from before compaction",
    "\nPlease continue the conversation from where",
    "\nContinue the conversation from where",
];

/// When the user approves a plan and clears the context, Claude Code sends the plan between these.
const PLAN_INTRODUCTION: &str = "Implement the following plan:";
const PLAN_TRAILER: &str = "\nIf you need specific details from before exiting plan mode";
/// What the user typed while approving the plan follows this.
const PLAN_FEEDBACK: &str = "\nUser feedback on this plan: ";

/// Returns what the user typed in one block of a message, or `None` if they typed none of it.
pub fn typed_text(text: &str) -> Option<String> {
    let text = speaker::typed_part(text);
    let start = text.trim_start();
    if start.is_empty() || is_generated(start) {
        return None;
    }
    if start.starts_with("<command-message>") || start.starts_with("<command-name>") {
        return typed_command(start);
    }
    if start.starts_with("<user-memory-input>") {
        let memory = markup::element_text(start, "user-memory-input")?;
        return Some(format!("# {}", memory.trim()));
    }
    Some(text.to_owned())
}

fn is_generated(text: &str) -> bool {
    let first_line = text.lines().next().unwrap_or_default().trim_end();
    let is_hook_output = first_line
        .split_once(' ')
        .is_some_and(|(_event, heading)| HOOK_HEADINGS.contains(&heading));
    let is_unknown_command = UNKNOWN_COMMAND_PREFIXES
        .iter()
        .filter_map(|prefix| text.strip_prefix(prefix))
        .any(|name| !name.trim_end().contains(char::is_whitespace));
    is_hook_output
        || is_unknown_command
        || markup::strip_leading_element(text, "tick") == Some("")
        || starts_with_any(text, GENERATED_PREFIXES)
        || GENERATED_BLOCKS.contains(&text.trim_end())
}

/// Returns whether a text is a message from a teammate or from another session. `is_marked` says
/// that the record is not the user's. Without that mark, they may have pasted such a message.
pub fn is_from_another_agent(text: &str, is_marked: bool) -> bool {
    starts_with_any(text.trim_start(), AGENT_MESSAGE_PREFIXES)
        && (is_marked || speaker::typed_part(text).is_empty())
}

/// Returns a slash command as the user typed it, unless it asks nothing of the model.
fn typed_command(text: &str) -> Option<String> {
    let name = markup::element_text(text, "command-name")?;
    let arguments = markup::element_text(text, "command-args").map(str::trim);
    let command = markup::slash_command(name, arguments);
    // A command that is sent to the model starts with its message, and one that Claude Code runs
    // itself starts with its name. The arguments of `/goal` or `/compact` are still a request.
    let is_request = text.starts_with("<command-message>")
        || (arguments.is_some_and(|text| !text.is_empty()) && !is_setting_command(&command));
    is_request.then_some(command)
}

/// Returns whether a text is a slash command such as `/model opus`.
pub fn is_setting_command(text: &str) -> bool {
    let name = text.split_whitespace().next().unwrap_or_default();
    name.strip_prefix('/')
        .is_some_and(|name| SETTING_COMMANDS.contains(&name))
}

pub fn is_summary(text: &str) -> bool {
    text.trim_start().starts_with(SUMMARY_INTRODUCTION)
}

/// Returns a compaction's summary without the instructions around it.
pub fn summary_text(mut text: &str) -> &str {
    if text.starts_with("This session is being continued from") {
        let split = text.split_once("\nSummary:\n").or(text.split_once('\n'));
        text = split.map_or(text, |(_introduction, rest)| rest);
    }
    let end = SUMMARY_TRAILERS
        .iter()
        .filter_map(|trailer| text.rfind(trailer))
        .min();
    speaker::without_attached(&text[..end.unwrap_or(text.len())]).trim()
}

/// A plan that the model wrote, and that Claude Code sent back to it once the user had approved it.
pub struct ApprovedPlan<'a> {
    pub plan: &'a str,
    /// What the user typed with their approval. It is often empty.
    pub feedback: &'a str,
}

impl<'a> ApprovedPlan<'a> {
    /// `is_marked` says that the record has a copy of the plan. Without that mark or the trailer,
    /// the user may have typed the same introduction.
    pub fn parse(text: &'a str, is_marked: bool) -> Option<Self> {
        let rest = text.strip_prefix(PLAN_INTRODUCTION);
        let rest = rest.filter(|rest| is_marked || rest.contains(PLAN_TRAILER))?;
        let (rest, feedback) = rest.rsplit_once(PLAN_FEEDBACK).unwrap_or((rest, ""));
        let plan = rest
            .rsplit_once(PLAN_TRAILER)
            .map_or(rest, |(plan, _)| plan);
        Some(Self {
            plan: plan.trim(),
            feedback: feedback.trim(),
        })
    }

    /// Returns the text of a message that [`Self::parse`] reads as this plan.
    pub fn message_for(plan: &str) -> String {
        format!("{PLAN_INTRODUCTION}\n\n{plan}")
    }

    pub fn heading(&self) -> &str {
        let first_line = self.plan.lines().next().unwrap_or_default();
        first_line.trim_start_matches(['#', ' '])
    }
}

/// Returns a tool's output without the reminders and wrappers that are meant for the model.
pub fn output_text(text: String) -> String {
    let mut kept = markup::trim_elements(&text, &["system-reminder", "tools-used-before-summary"]);
    if kept.starts_with("[Subagent hand-back]") {
        kept = kept.split_once('\n').map_or(kept, |(_, report)| report);
    } else if kept.starts_with("<tool_use_error>") {
        kept = markup::element_text(kept, "tool_use_error").unwrap_or(kept);
    }
    // An output can be large, so it is copied only if something was removed.
    if kept.len() == text.len() {
        text
    } else {
        kept.to_owned()
    }
}
