//! Interprets the texts that Copilot CLI writes in both of its layouts.

use crate::agents::kit::{exit_status, markup, speaker};

/// The elements that Copilot CLI sends in the user's name.
const INJECTED_TAGS: &[&str] = &[
    "skill-context",
    "system_notification",
    "system_reminder",
    "reminder",
    "current_datetime",
];

/// Removes from a user message what Copilot CLI added to it.
pub fn without_injected(text: &str) -> &str {
    speaker::typed_part(markup::trim_elements(text, INJECTED_TAGS))
}

/// The tool with which the model puts a question to the user.
pub const QUESTION_TOOL: &str = "ask_user";

/// Returns the words with which the user refused a call, if its output reports any.
pub fn refusal_feedback(output: &str) -> Option<&str> {
    output.strip_prefix("The user rejected this tool call. User feedback: ")
}

/// Returns the user's answer in the output of [`QUESTION_TOOL`].
pub fn question_answer(output: &str) -> Option<&str> {
    let typed = output.strip_prefix("User responded: ");
    typed.or(output.strip_prefix("User selected: "))
}

/// Returns whether a command's output ends with a line such as `<exited with exit code 2>`.
pub fn reports_failure(output: &str) -> bool {
    let line = exit_status::last_line(output.trim_end());
    let notice = line
        .strip_prefix('<')
        .and_then(|rest| rest.strip_suffix('>'));
    let code = notice.and_then(|text| text.rsplit_once(" with exit code ")?.1.parse::<i64>().ok());
    code.is_some_and(|code| code != 0)
}

/// Returns the folder in a notice of trust, which is the only place where early releases name it.
pub fn trusted_folder(notice: &str) -> Option<String> {
    let rest = notice.strip_prefix("Folder ")?;
    let (folder, _) = rest.rsplit_once(" has been added to trusted folders")?;
    Some(folder.to_owned())
}
