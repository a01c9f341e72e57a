//! Tells whether a command failed, from an exit status in a JSON field or in the output's text.

use serde_json::Value;

use crate::agents::api::Event;
use crate::model::Role;

/// Agents put a few more lines after the exit status, so this many are searched for it.
const TRAILER_LINES: usize = 4;

/// Returns whether a JSON field is an integer other than zero.
pub fn is_nonzero(status: &Value) -> bool {
    status.as_i64().is_some_and(|status| status != 0)
}

/// Returns whether a line is `label` followed by anything but `0`.
pub fn is_nonzero_after(line: &str, label: &str) -> bool {
    line.strip_prefix(label).is_some_and(|status| status != "0")
}

/// Returns whether the output ends with a status other than zero, on a line that starts with
/// `label`. A few more lines may follow it.
pub fn is_nonzero_in_last_lines(output: &str, label: &str) -> bool {
    let parse_status = |line: &str| line.strip_prefix(label)?.trim().parse::<i64>().ok();
    let status = last_lines(output).find_map(parse_status);
    status.is_some_and(|status| status != 0)
}

/// Returns the lines at the end of an output that may hold its exit status, last line first.
pub fn last_lines(output: &str) -> impl Iterator<Item = &str> {
    output.lines().rev().take(TRAILER_LINES)
}

/// Returns the last line of an output, which is where many agents put the exit status.
pub fn last_line(output: &str) -> &str {
    output.lines().next_back().unwrap_or_default()
}

/// Marks as an error each tool output whose text `is_failure` accepts, for agents that set no flag.
pub fn flag_failures(events: &mut [Event], is_failure: impl Fn(&str) -> bool) {
    for event in events {
        if let Event::Message(message) = event
            && message.role == Role::ToolOutput
        {
            message.is_error |= is_failure(&message.text);
        }
    }
}
