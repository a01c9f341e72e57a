//! Parses the XML-like elements in which agents wrap what they add to a message, such as
//! `<system-reminder>`, and formats the shell and slash commands that users type.

use jiff::Timestamp;

use crate::agents::api::Event;
use crate::model::{Message, Role, ToolClass};

/// Returns the text between the first `<tag>` and its `</tag>`.
pub fn element_text<'a>(text: &'a str, tag: &str) -> Option<&'a str> {
    let (_, rest) = text.split_once(&format!("<{tag}>"))?;
    Some(rest.split_once(&format!("</{tag}>"))?.0)
}

/// Removes elements with these tags from the start and the end of a text. One in the middle stays,
/// because there the user is more likely quoting it.
pub fn trim_elements<'a>(mut text: &'a str, tags: &[&str]) -> &'a str {
    loop {
        let shorter = tags.iter().find_map(|tag| {
            strip_leading_element(text.trim_start(), tag)
                .or_else(|| strip_trailing_element(text.trim_end(), tag))
        });
        match shorter {
            Some(rest) => text = rest,
            None => return text,
        }
    }
}

/// Returns what follows the element at the start, which may have attributes or close itself.
pub fn strip_leading_element<'a>(text: &'a str, tag: &str) -> Option<&'a str> {
    let rest = text.strip_prefix('<')?.strip_prefix(tag)?;
    let (attributes, rest) = rest.split_once('>')?;
    let rest = match attributes.chars().next() {
        Some(' ') if attributes.ends_with('/') => rest,
        Some(' ') | None => rest.split_once(&format!("</{tag}>"))?.1,
        // The element has another name that only starts with `tag`.
        Some(_) => return None,
    };
    Some(rest.trim_start())
}

/// Returns what precedes the element at the end, which must start on a line of its own.
fn strip_trailing_element<'a>(text: &'a str, tag: &str) -> Option<&'a str> {
    let rest = text
        .strip_suffix('>')?
        .strip_suffix(tag)?
        .strip_suffix("</")?;
    Some(rest.rsplit_once(&format!("\n<{tag}>"))?.0.trim_end())
}

/// Emits the events for a command that the user ran with `!`, which starts a turn, or for its
/// output. Returns false, and emits nothing, if the text is neither.
pub fn read_shell_markup(
    text: &str,
    turn_key: Option<String>,
    time: Option<Timestamp>,
    events: &mut Vec<Event>,
) -> bool {
    if text.starts_with("<bash-input>") {
        let command = element_text(text, "bash-input").unwrap_or_default().trim();
        let message = Message::new(Role::User, format!("!{command}"), time);
        events.extend([Event::TurnStarted(turn_key), Event::Message(message)]);
    } else if text.starts_with("<bash-stdout>") || text.starts_with("<bash-stderr>") {
        let streams =
            ["bash-stdout", "bash-stderr"].map(|tag| element_text(text, tag).unwrap_or_default());
        events.push(Event::Message(Message {
            class: Some(ToolClass::Command),
            ..Message::new(Role::ToolOutput, streams.join("\n").trim(), time)
        }));
    } else {
        return false;
    }
    true
}

/// Returns the messages for a shell command that the user ran, written as `!command`, and for its
/// output.
pub fn user_command_events(
    command: &str,
    output: &str,
    is_error: bool,
    time: Option<Timestamp>,
) -> [Event; 2] {
    let output = Message {
        class: Some(ToolClass::Command),
        is_error,
        ..Message::new(Role::ToolOutput, output, time)
    };
    let command = Message::new(Role::User, format!("!{command}"), time);
    [Event::Message(command), Event::Message(output)]
}

/// Formats a slash command as the user typed it: `/name arguments`.
pub fn slash_command(name: &str, arguments: Option<&str>) -> String {
    let (name, arguments) = (name.trim_start_matches('/'), arguments.unwrap_or_default());
    format!("/{name} {arguments}").trim_end().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_elements_at_the_edges_are_trimmed() {
        let trim = |text| trim_elements(text, &["note", "git-context"]);
        assert_eq!(
            trim("<note>a</note>\n<note>b</note> hi\n\n<note>c</note>\n"),
            "hi"
        );
        assert_eq!(trim("<git-context status=\"x\"/>\n\ntask"), "task");
        for kept in [
            "why <note>x</note> here?",
            "<note>unclosed",
            "<notes>x</notes>",
            " a ",
        ] {
            assert_eq!(trim(kept), kept);
        }
    }
}
