//! Computes what the index stores about a tool call or output besides its words, so that `how`,
//! `fix`, `files`, `friction` and `blame` can count and group without opening the archive.

use std::collections::HashMap;

use super::message_text::indexed_text;
use super::schema;
use crate::config::IndexSettings;
use crate::model::{Message, Role, ToolClass};
use crate::util::shell;

/// The extra data indexed with a tool call or output. Other messages have the default value.
#[derive(Default)]
pub struct ToolCallAttributes {
    /// A hash shared by calls that run the same command, or that touch the same file within the
    /// session's directory. It is 0 for every other message.
    pub call_group: u32,
    /// Whether the output reports a failure. A command with no output also counts as failed.
    pub has_failed: bool,
    /// The file tags of a call, or the error tags of an output.
    pub tags: Vec<String>,
}

impl ToolCallAttributes {
    /// Returns one value for each message of a part. `directory` is where the session started.
    pub fn for_messages(
        messages: &[Message],
        directory: &str,
        settings: IndexSettings,
    ) -> Vec<Self> {
        let mut all = Vec::<Self>::with_capacity(messages.len());
        let mut unanswered_calls = HashMap::new();
        for (position, message) in messages.iter().enumerate() {
            let attributes = match message.role {
                Role::ToolCall => {
                    unanswered_calls.insert(&message.call_id, position);
                    Self::for_call(message, directory, settings)
                }
                Role::ToolOutput => {
                    let call_position = unanswered_calls.remove(&message.call_id);
                    let call = call_position.map(|position| &messages[position]);
                    let attributes = Self::for_output(message, call);
                    if let Some(call_position) = call_position {
                        all[call_position].has_failed = attributes.has_failed;
                    }
                    attributes
                }
                _ => Self::default(),
            };
            all.push(attributes);
        }
        all
    }

    fn for_call(call: &Message, directory: &str, settings: IndexSettings) -> Self {
        let is_command = call.class == Some(ToolClass::Command);
        let command_or_file = match is_command {
            true => Some(shell::bare_command(&call.text)),
            false => call
                .file_path()
                .and_then(|file| path_within(file, directory)),
        };
        let mut tags = Vec::new();
        if settings.paths {
            let changed_files = call.changes.iter().map(|change| change.path.as_str());
            let files = call.file_path().into_iter().chain(changed_files);
            tags.extend(files.flat_map(schema::file_tags));
            tags.sort_unstable();
            tags.dedup();
        }
        Self {
            call_group: command_or_file.map_or(0, shell::short_hash),
            has_failed: is_command,
            tags,
        }
    }

    fn for_output(output: &Message, call: Option<&Message>) -> Self {
        // A successful `cat` or `grep` may print error messages that did not just happen.
        let is_inspection = call.is_some_and(|call| shell::is_inspection(&call.text));
        let mut tags = Vec::new();
        if output.class == Some(ToolClass::Command) && (output.is_error || !is_inspection) {
            let text = indexed_text(output);
            let errors = shell::error_lines(&text, output.is_error);
            tags.extend(
                errors
                    .iter()
                    .map(|error| schema::error_tag(error.signature)),
            );
        }
        Self {
            call_group: 0,
            has_failed: output.is_error || !tags.is_empty(),
            tags,
        }
    }
}

/// Returns `file` relative to `directory`, or `None` if it is an absolute path outside it. The
/// paths may come from any operating system, so they are compared as text.
pub fn path_within<'a>(file: &'a str, directory: &str) -> Option<&'a str> {
    let has_drive_letter = file.get(1..2) == Some(":");
    let is_absolute = file.starts_with(['/', '~', '\\']) || has_drive_letter;
    let relative = file
        .strip_prefix(directory)
        .filter(|_| !directory.is_empty())
        .and_then(|rest| rest.strip_prefix(['/', '\\']));
    match relative {
        None if !is_absolute => Some(file.trim_start_matches("./")),
        relative => relative,
    }
}
