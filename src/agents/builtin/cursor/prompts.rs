//! Finds what the person typed in a user message that Cursor sent to the model.

use jiff::{SignedDuration, Timestamp};

use crate::agents::api::Event;
use crate::agents::kit::{markup, speaker};
use crate::model::Role;

/// The elements that Cursor puts around a prompt.
const CONTEXT_TAGS: &[&str] = &[
    "additional_data",
    "agent_skills",
    "agent_transcripts",
    "always_applied_workspace_rules",
    "attached_files",
    "available_skills",
    "code_selection",
    "cursor_commands",
    "cursor_rules_context",
    "dynamic_tools",
    "external_links",
    "git_diff_from_branch_to_main",
    "git_status",
    "hooks_context",
    "image_files",
    "manually_attached_skills",
    "mcp_file_system",
    "mcp_instructions",
    "open_and_recently_viewed_files",
    "project_layout",
    "rules",
    "system_notification",
    "system_reminder",
    "terminal_files_information",
    "timestamp",
    "uploaded_documents",
    "user_info",
    "user_rules",
];

/// Cursor sends a query that starts with one of these when a background task ends.
const GENERATED_OPENINGS: &[&str] = &[
    "Briefly inform the user about the task result",
    "Perform any necessary follow-up actions",
];

const SUMMARY_OPENING: &str = "[Previous conversation summary]:";

/// Turns a chat's user messages into events.
#[derive(Default)]
pub struct PromptReader {
    /// The last time that a prompt's context stated. Messages have no times of their own.
    pub time: Option<Timestamp>,
}

impl PromptReader {
    /// Emits what the user typed, and the directory if the context before it names one.
    pub fn read(&mut self, message: &str, events: &mut Vec<Event>) {
        let message = message.trim();
        if let Some(summary) = message.strip_prefix(SUMMARY_OPENING) {
            events.extend(Event::text_message(
                Role::Summary,
                summary.trim(),
                self.time,
            ));
            return;
        }
        let typed = typed_part(message);
        let context = match typed {
            "" => message,
            typed => message.rsplit_once(typed).map_or("", |(before, _)| before),
        };
        let workspace = context
            .lines()
            .find_map(|line| line.strip_prefix("Workspace Path: "));
        events.extend(workspace.map(|path| Event::Directory(path.to_owned())));
        let stated_time = markup::element_text(context, "timestamp").and_then(parse_prompt_time);
        self.time = stated_time.or(self.time);
        match (typed, command_name(context)) {
            ("", Some(command)) => {
                events.extend(Event::prompt(
                    None,
                    &markup::slash_command(command, None),
                    self.time,
                ));
            }
            _ => emit_prompt(None, typed, self.time, events),
        }
    }
}

/// Starts a turn with a query, unless Cursor wrote it in the person's name.
pub fn emit_prompt(
    key: Option<String>,
    query: &str,
    time: Option<Timestamp>,
    events: &mut Vec<Event>,
) {
    let typed = speaker::typed_part(query);
    if typed.is_empty() || speaker::starts_with_any(typed, GENERATED_OPENINGS) {
        events.push(Event::Ignored("written by the client"));
    } else {
        events.extend(Event::prompt(key, typed, time));
    }
}

/// Returns the text in `<user_query>`, or else what is left of a message without its context.
fn typed_part(message: &str) -> &str {
    // The context goes first, because rules and attached files can mention the query's tag.
    let rest = markup::trim_elements(message, CONTEXT_TAGS);
    match rest.split_once("<user_query>") {
        Some((_, query)) => {
            let closed = query.rsplit_once("</user_query>");
            closed.map_or(query, |(query, _)| query).trim()
        }
        // A chat's opening message is all context, and releases keep adding elements to it.
        None if message.starts_with("<user_info>") && rest.starts_with('<') => "",
        None => rest.trim(),
    }
}

/// Returns the name of the first slash command whose expansion is in the context.
fn command_name(context: &str) -> Option<&str> {
    let commands = markup::element_text(context, "cursor_commands")?;
    let (_, rest) = commands.split_once("--- Cursor Command: ")?;
    Some(rest.split_once(" ---")?.0.trim_end_matches(".md"))
}

/// Parses a time such as `Sunday, Jul 26, 2026, 1:06 PM (UTC+5:30)`.
fn parse_prompt_time(text: &str) -> Option<Timestamp> {
    let (_weekday, rest) = text.split_once(", ")?;
    let (local, offset) = rest.split_once(" (UTC")?;
    let as_if_utc = Timestamp::strptime("%b %d, %Y, %I:%M %p %z", format!("{local} +0000")).ok()?;
    as_if_utc
        .checked_sub(parse_utc_offset(offset.strip_suffix(')')?))
        .ok()
}

/// Parses an offset such as `+3` or `-3:30`. Anything else counts as zero.
fn parse_utc_offset(offset: &str) -> SignedDuration {
    let (hours, minutes) = offset.split_once(':').unwrap_or((offset, "0"));
    let number = |digits: &str| i64::from(digits.parse::<i8>().unwrap_or(0));
    let sign = if hours.starts_with('-') { -1 } else { 1 };
    SignedDuration::from_mins(number(hours) * 60 + sign * number(minutes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prompts_time_is_parsed_with_its_utc_offset() {
        for (text, utc) in [
            (
                "Sunday, Jul 26, 2026, 1:06 PM (UTC+3)",
                "2026-07-26T10:06:00Z",
            ),
            (
                "Friday, Jan 2, 2026, 12:10 AM (UTC-3:30)",
                "2026-01-02T03:40:00Z",
            ),
            ("Friday, Jan 2, 2026, 9:00 AM (UTC)", "2026-01-02T09:00:00Z"),
        ] {
            assert_eq!(parse_prompt_time(text), utc.parse().ok());
        }
    }
}
