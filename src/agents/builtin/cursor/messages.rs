//! Reconstructs turns from Cursor's messages as the model saw them. Both the transcripts and the
//! command line's database hold them in this form.

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use crate::agents::api::{Event, Reader};
use crate::agents::kit::blocks::{BlockKind, ContentBlock};
use crate::agents::kit::content::Content;
use crate::agents::kit::lenient_serde::LenientString;
use crate::agents::kit::{exit_status, markup};
use crate::model::Role;

/// A prompt, a reply or a set of tool results.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct CursorMessage {
    role: LenientString,
    content: Content<ContentBlock>,
    /// A transcript nests the content under this field.
    message: Option<Box<CursorMessage>>,
}

/// Turns a chat's messages into events.
#[derive(Default)]
pub struct CursorMessageReader {
    /// The last time that a prompt's text stated. Messages have no times of their own.
    time: Option<Timestamp>,
}

impl Reader for CursorMessageReader {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        self.read_message(serde_json::from_str(record)?, events);
        Ok(())
    }
}

impl CursorMessageReader {
    pub fn read_message(&mut self, message: CursorMessage, events: &mut Vec<Event>) {
        let content = message
            .message
            .map_or(message.content, |nested| nested.content);
        match &*message.role {
            "user" => {
                let text = content.emit_tool_results(self.time, events);
                self.read_prompt(&text, events);
            }
            "assistant" | "tool" => {
                for block in content.into_blocks() {
                    events.extend(self.block_event(block));
                }
            }
            _ => {}
        }
    }

    /// Emits what the user typed. The context that Cursor puts before it can name the directory and
    /// the time.
    fn read_prompt(&mut self, text: &str, events: &mut Vec<Event>) {
        let (context, typed) = match text.split_once("<user_query>") {
            Some((context, rest)) => {
                let query = rest.rsplit_once("</user_query>");
                (context, query.map_or("", |(query, _)| query))
            }
            None if text.starts_with("<user_info>") => (text, ""),
            None => ("", markup::trim_elements(text, &["system_reminder"])),
        };
        let workspace = context
            .lines()
            .find_map(|line| line.strip_prefix("Workspace Path: "));
        events.extend(workspace.map(|path| Event::Directory(path.to_owned())));
        let stated_time = markup::element_text(context, "timestamp").and_then(parse_prompt_time);
        self.time = stated_time.or(self.time);
        events.extend(Event::prompt(None, typed.trim(), self.time));
    }

    /// Converts one block of a reply or of a tool's message.
    fn block_event(&self, block: ContentBlock) -> Option<Event> {
        if matches!(block.block_kind(), BlockKind::Text) {
            // Cursor writes this marker in place of the model's thinking.
            let text = block.text.trim_end().trim_end_matches("[REDACTED]");
            return Event::text_message(Role::Assistant, text.trim_end(), self.time);
        }
        let mut event = block.into_event(self.time)?;
        exit_status::flag_failures(std::slice::from_mut(&mut event), |output| {
            let code = output.strip_prefix("Exit code: ");
            code.is_some_and(|code| !code.starts_with('0'))
        });
        Some(event)
    }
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
