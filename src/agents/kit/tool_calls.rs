//! Builds the messages for tool calls and their outputs, and works out what a call does.
//!
//! Agents name their tools and arguments much alike, so one set of tables serves them all. Letter
//! case and underscores in a name are ignored.

use jiff::Timestamp;
use serde_json::Value;

use super::{patch, shell_patch};
use crate::agents::api::Event;
use crate::model::{FileChange, Message, Role, ToolClass};

/// The names of the tools in each class. A tool that is not listed is [`ToolClass::Other`].
const TOOLS_BY_CLASS: &[(ToolClass, &[&str])] = &[
    (
        ToolClass::Command,
        &[
            "bash",
            "powershell",
            "pwsh",
            "shell",
            "shell_command",
            "local_shell",
            "container.exec",
            "exec_command",
            "run_shell_command",
            "exec_shell",
            "execute",
            "terminal",
            "developer__shell",
            "execute_bash",
            "execute_cmd",
            "execute_command",
            "execute_pwsh",
            "run_command",
            "run_commands",
            "run_in_terminal",
            "run_terminal_cmd",
            "run_terminal_command",
            "run_terminal_command_v2",
        ],
    ),
    (
        ToolClass::Edit,
        &[
            "edit",
            "multi_edit",
            "notebook_edit",
            "replace",
            "str_replace",
            "apply_patch",
            "patch",
            "multi_patch",
            "edit_file",
            "search_replace",
            "append",
            "apply_diff",
            "edit_existing_file",
            "edit_file_v2",
            "editor",
            "fs_append",
            "insert",
            "insert_content",
            "insert_edit_into_file",
            "multi_replace_file_content",
            "multi_replace_string_in_file",
            "replace_file_content",
            "replace_in_file",
            "replace_string_in_file",
            "search_and_replace",
            "single_find_and_replace",
            "str_replace_file",
        ],
    ),
    (
        ToolClass::Write,
        &[
            "write",
            "write_file",
            "create",
            "save",
            "create_file",
            "create_new_file",
            "fs_write",
            "write_to_file",
        ],
    ),
    (
        ToolClass::Read,
        &[
            "read",
            "read_file",
            "read_media_file",
            "view",
            "fs_read",
            "read_file_v2",
            "read_files",
            "view_file",
        ],
    ),
];

/// Tools that can do any work on a file, and whose `command` argument names the operation.
const MULTI_PURPOSE_TOOLS: &[&str] = &[
    "str_replace_editor",
    "str_replace_based_edit_tool",
    "file_editor",
    "developer__text_editor",
    "fs_write",
    "write",
];

// In each of the following lists of argument names, the first name that a call has is used.

/// Arguments that hold the path of a file.
const PATH_ARGS: &[&str] = &[
    "file_path",
    "path",
    "notebook_path",
    "absolute_path",
    "target_file",
    "relative_workspace_path",
];
/// Arguments that list the files that one call reads.
const FILE_LIST_ARGS: &[&str] = &["files", "paths", "file_paths", "operations"];
/// Arguments that hold the edits that one call makes.
const EDIT_LIST_ARGS: &[&str] = &["edits", "edit", "replacements", "replacement_chunks"];
/// Arguments that hold the text that an edit replaces.
const OLD_TEXT_ARGS: &[&str] = &[
    "old_string",
    "old_str",
    "old_text",
    "find",
    "old",
    "before",
    "search",
    "target_content",
];
/// Arguments that hold the replacement, or the content of a file that is written.
const NEW_TEXT_ARGS: &[&str] = &[
    "new_string",
    "new_str",
    "new_text",
    "content",
    "file_text",
    "new_source",
    "replace",
    "new",
    "after",
    "contents",
    "text",
    "code",
    "changes",
    "code_content",
    "code_edit",
    "replacement_content",
    "streaming_content",
];
/// Arguments that may hold search-and-replace blocks.
const SEARCH_REPLACE_ARGS: &[&str] = &["diff", "patch", "content"];
/// Arguments that hold a patch in the `*** Begin Patch` format.
const PATCH_ARGS: &[&str] = &["input", "patch", "patch_text"];
/// Arguments that hold a shell command, as a script or as an array of words.
const COMMAND_ARGS: &[&str] = &["command", "cmd", "command_line"];
/// Arguments that hold the directory in which a command runs.
const DIRECTORY_ARGS: &[&str] = &["workdir", "working_directory", "cwd"];
/// Arguments that best describe a call which does not read or change a file.
const MAIN_ARGS: &[&str] = &[
    "command",
    "cmd",
    "code",
    "command_line",
    "pattern",
    "prompt",
    "query",
    "q",
    "url",
    "plan",
    "skill",
    "subject",
    "message",
    "file_path",
    "path",
    "description",
    "task",
    "goal",
    "instructions",
    "regex",
    "glob_pattern",
];

/// Builds the event for a tool call whose arguments may be JSON in a string.
pub fn call_event(tool: &str, id: Option<&str>, args: Value, time: Option<Timestamp>) -> Event {
    let args = match args {
        Value::String(json) => parse_arguments(json),
        args => args,
    };
    Event::Message(call_message(tool, id, args, time))
}

/// Builds the message for a tool call, and classifies it by the tool's name.
pub fn call_message(tool: &str, id: Option<&str>, args: Value, time: Option<Timestamp>) -> Message {
    call_message_with_class(classify(tool, &args), tool, id, args, time)
}

/// Builds the message for a call of a tool whose name does not tell what it does. A command that
/// applies a patch becomes an edit.
pub fn call_message_with_class(
    class: ToolClass,
    tool: &str,
    id: Option<&str>,
    args: Value,
    time: Option<Timestamp>,
) -> Message {
    let changes = file_changes(class, &args);
    let class = match class {
        ToolClass::Command if !changes.is_empty() => ToolClass::Edit,
        class => class,
    };
    let text = main_argument(class, &args, &changes).unwrap_or_default();
    Message {
        tool: Some(tool.to_owned()),
        class: Some(class),
        call_id: id.map(str::to_owned),
        args: Some(args),
        changes,
        ..Message::new(Role::ToolCall, text, time)
    }
}

/// Builds the message for the output of the tool call `id`.
pub fn output_message(
    id: Option<&str>,
    text: String,
    is_error: bool,
    time: Option<Timestamp>,
) -> Message {
    Message {
        call_id: id.map(str::to_owned),
        is_error,
        ..Message::new(Role::ToolOutput, text, time)
    }
}

/// Parses arguments that come as JSON in a string. If the model wrote invalid JSON, the string is
/// kept as it is.
pub fn parse_arguments(json: String) -> Value {
    serde_json::from_str(&json).unwrap_or(Value::String(json))
}

/// Converts an array of words to the command as a person would type it. A shell invocation such as
/// `["bash", "-c", script]` gives only its script.
pub fn command_line(words: &Value) -> Option<String> {
    let words = string_words(words)?;
    match shell_script(&words) {
        Some(script) => Some(script.to_owned()),
        None => shlex::try_join(words.iter().copied()).ok(),
    }
}

fn string_words(words: &Value) -> Option<Vec<&str>> {
    words.as_array()?.iter().map(Value::as_str).collect()
}

/// Returns the script of a command that only starts a shell.
fn shell_script<'a>(words: &[&'a str]) -> Option<&'a str> {
    match *words {
        [_, .., "-c" | "-lc" | "-Command" | "-command", script] => Some(script),
        _ => None,
    }
}

fn classify(tool: &str, args: &Value) -> ToolClass {
    let operation = if MULTI_PURPOSE_TOOLS.contains(&tool) {
        string_arg(args, &["command"]).unwrap_or(tool)
    } else {
        tool
    };
    TOOLS_BY_CLASS
        .iter()
        .find(|(_, names)| names.iter().any(|name| is_same_name(name, operation)))
        .map_or(ToolClass::Other, |(class, _)| *class)
}

/// Returns the text that stands for a call in search and in transcripts, such as its path or its
/// command.
fn main_argument(class: ToolClass, args: &Value, changes: &[FileChange]) -> Option<String> {
    match class {
        ToolClass::Read | ToolClass::Edit | ToolClass::Write => string_arg(args, PATH_ARGS)
            .or(changes.first().map(|change| &*change.path))
            .or_else(|| first_listed_file(args))
            .map(str::to_owned),
        ToolClass::Command | ToolClass::Other => command_line(&args["command"])
            .or_else(|| command_line(&args["cmd"]))
            .or_else(|| join_commands(&args["commands"]))
            .or_else(|| string_arg(args, MAIN_ARGS).map(str::to_owned))
            .or_else(|| args.as_str().map(str::to_owned)),
    }
}

/// Joins the commands of a call that runs several, one to a line.
fn join_commands(commands: &Value) -> Option<String> {
    let commands = commands.as_array()?.iter();
    let lines = commands.filter_map(|command| command.as_str().or(command["command"].as_str()));
    Some(Vec::from_iter(lines).join("\n"))
}

/// Returns the first path of a call that takes a list of files.
fn first_listed_file(args: &Value) -> Option<&str> {
    let first = FILE_LIST_ARGS
        .iter()
        .find_map(|name| find_arg(args, name)?.get(0))?;
    first.as_str().or_else(|| string_arg(first, PATH_ARGS))
}

/// Returns the changes that a call makes to files.
fn file_changes(class: ToolClass, args: &Value) -> Vec<FileChange> {
    match class {
        ToolClass::Edit => edit_changes(args),
        ToolClass::Write => Vec::from_iter(written_file(args)),
        ToolClass::Command => command_changes(args).unwrap_or_default(),
        _ => Vec::new(),
    }
}

/// Returns the changes of the patches that a shell command applies.
fn command_changes(args: &Value) -> Option<Vec<FileChange>> {
    let directory = string_arg(args, DIRECTORY_ARGS).unwrap_or_default();
    let command = COMMAND_ARGS.iter().find_map(|name| find_arg(args, name));
    let command = command.unwrap_or(args);
    if let Some(script) = command.as_str() {
        return Some(shell_patch::changes_in_script(script, directory));
    }
    let words = string_words(command)?;
    Some(match shell_script(&words) {
        Some(script) => shell_patch::changes_in_script(script, directory),
        None => shell_patch::changes_in_words(&words, directory),
    })
}

/// Returns the change of a call that writes a whole file.
fn written_file(args: &Value) -> Option<FileChange> {
    Some(FileChange {
        path: string_arg(args, PATH_ARGS).unwrap_or_default().to_owned(),
        old: None,
        new: string_arg(args, NEW_TEXT_ARGS)?.to_owned(),
    })
}

/// Returns the changes of an edit call. They may come as search-and-replace blocks, as a list of
/// edits, as a patch, or as one pair of old and new text.
fn edit_changes(args: &Value) -> Vec<FileChange> {
    let path = string_arg(args, PATH_ARGS);
    if let (Some(path), Some(blocks)) = (path, string_arg(args, SEARCH_REPLACE_ARGS)) {
        let changes = patch::parse_search_replace(path, blocks);
        if !changes.is_empty() {
            return changes;
        }
    }
    let to_change = |edit: &Value| {
        Some(FileChange {
            path: string_arg(edit, PATH_ARGS)
                .or(path)
                .unwrap_or_default()
                .to_owned(),
            old: Some(
                string_arg(edit, OLD_TEXT_ARGS)
                    .unwrap_or_default()
                    .to_owned(),
            ),
            new: string_arg(edit, NEW_TEXT_ARGS)?.to_owned(),
        })
    };
    let edits = EDIT_LIST_ARGS.iter().find_map(|name| find_arg(args, name));
    let patch_text = args.as_str().or_else(|| string_arg(args, PATCH_ARGS));
    match (edits, patch_text) {
        (Some(Value::Array(edits)), _) => edits.iter().filter_map(to_change).collect(),
        (Some(edit @ Value::Object(_)), _) => Vec::from_iter(to_change(edit)),
        (_, Some(patch_text)) => patch::parse_apply_patch(patch_text),
        _ => Vec::from_iter(to_change(args)),
    }
}

/// Returns the first of the named arguments that is a string.
fn string_arg<'a>(args: &'a Value, names: &[&str]) -> Option<&'a str> {
    names.iter().find_map(|name| find_arg(args, name)?.as_str())
}

fn find_arg<'a>(args: &'a Value, name: &str) -> Option<&'a Value> {
    let mut fields = args.as_object()?.iter();
    fields.find_map(|(key, value)| is_same_name(key, name).then_some(value))
}

/// Compares names without regard to case and underscores, so `filePath` equals `file_path`.
fn is_same_name(left: &str, right: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = u8> {
        let letters = name.bytes().filter(|&byte| byte != b'_');
        letters.map(|byte| byte.to_ascii_lowercase())
    }
    letters(left).eq(letters(right))
}
