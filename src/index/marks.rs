//! What the index notes about a tool's call or output besides its words, so that `how`, `fix`,
//! `files`, `friction` and `blame` can count and group without opening the archive.

use std::collections::HashMap;

use super::passage::{TextOrigin, indexed_text};
use super::schema;
use crate::config::IndexSettings;
use crate::model::{Message, Role, ToolClass};
use crate::util::shell;

#[derive(Default)]
pub struct ToolCallAttributes {
    /// The same for calls of one command, or on one file. 0 for all else.
    pub group: u32,
    /// For a command, that it is not known to have worked.
    pub failed: bool,
    pub tags: Vec<String>,
}

/// One for each message of a part. `directory` is where the session started.
pub fn marks(
    messages: &[Message],
    directory: &str,
    settings: IndexSettings,
) -> Vec<ToolCallAttributes> {
    let (mut all, mut open) = (
        Vec::<ToolCallAttributes>::with_capacity(messages.len()),
        HashMap::new(),
    );
    for (at, message) in messages.iter().enumerate() {
        let mut marks = ToolCallAttributes::default();
        if message.role == Role::ToolCall {
            open.insert(&message.call_id, at);
            if message.class == Some(ToolClass::Command) {
                (marks.group, marks.failed) =
                    (shell::short_hash(shell::bare_command(&message.text)), true);
            }
            marks.group = message
                .file_path()
                .and_then(|file| path_within(file, directory))
                .map_or(marks.group, shell::short_hash);
            let files = message
                .file_path()
                .into_iter()
                .chain(message.changes.iter().map(|change| change.path.as_str()));
            marks
                .tags
                .extend(files.filter(|_| settings.paths).flat_map(schema::file_tags));
            marks.tags.sort_unstable();
            marks.tags.dedup();
        } else if message.role == Role::ToolOutput {
            let call = open.remove(&message.call_id);
            let looked = call.is_some_and(|call| shell::is_inspection(&messages[call].text));
            if message.class == Some(ToolClass::Command)
                && TextOrigin::of(message) == TextOrigin::CommandOutput
                && (message.is_error || !looked)
            {
                let text = indexed_text(message);
                marks.tags.extend(
                    shell::error_lines(&text, message.is_error)
                        .iter()
                        .map(|c| schema::error_tag(c.signature)),
                );
            }
            marks.failed = message.is_error || !marks.tags.is_empty();
            if let Some(call) = call {
                all[call].failed = marks.failed;
            }
        }
        all.push(marks);
    }
    all
}

/// A file's path from the session's directory, unless it lies elsewhere.
pub fn path_within<'a>(file: &'a str, directory: &str) -> Option<&'a str> {
    let is_absolute = file.starts_with(['/', '~', '\\']) || file.get(1..2) == Some(":");
    match file
        .strip_prefix(directory)
        .filter(|_| !directory.is_empty())
        .and_then(|rest| rest.strip_prefix(['/', '\\']))
    {
        None if !is_absolute => Some(file.trim_start_matches("./")),
        other => other,
    }
}
