//! Classifying a tool call. Agents name their tools and arguments much alike, so they share one
//! vocabulary, in which letter case and underscores do not matter.

use jiff::Timestamp;
use serde_json::Value;

use super::patch;
use crate::model::{FileChange, Message, Role, ToolClass};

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

const PATH_ARGS: &[&str] = &[
    "file_path",
    "path",
    "notebook_path",
    "absolute_path",
    "target_file",
    "relative_workspace_path",
];
/// Lists of the files that one call reads.
const FILE_LIST_ARGS: &[&str] = &["files", "paths", "file_paths", "operations"];
/// Lists of the edits that one call makes.
const EDIT_LIST_ARGS: &[&str] = &["edits", "edit", "replacements", "replacement_chunks"];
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
const PATCH_ARGS: &[&str] = &["input", "patch", "patch_text"];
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

pub fn call_message(tool: &str, id: Option<&str>, args: Value, time: Option<Timestamp>) -> Message {
    // One tool for all work on files, whose `command` says which.
    let action = match tool {
        "str_replace_editor"
        | "str_replace_based_edit_tool"
        | "file_editor"
        | "developer__text_editor"
        | "fs_write"
        | "write" => string_arg(&args, &["command"]),
        _ => None,
    };
    let named = |names: &[&str]| {
        names
            .iter()
            .any(|n| is_same_name(n, action.unwrap_or(tool)))
    };
    let listed = TOOLS_BY_CLASS.iter().find(|(_, names)| named(names));
    let class = listed.map_or(ToolClass::Other, |(class, _)| *class);
    call_message_with_class(class, tool, id, args, time)
}

/// For a tool whose name does not tell what it does.
pub fn call_message_with_class(
    class: ToolClass,
    tool: &str,
    id: Option<&str>,
    args: Value,
    time: Option<Timestamp>,
) -> Message {
    let changes = file_changes(class, &args);
    let text = match class {
        ToolClass::Read | ToolClass::Edit | ToolClass::Write => string_arg(&args, PATH_ARGS)
            .or(changes.first().map(|change| &*change.path))
            .or_else(|| first_file(&args))
            .map(str::to_owned),
        ToolClass::Command | ToolClass::Other => command_line(&args["command"])
            .or_else(|| join_commands(&args["commands"]))
            .or_else(|| {
                string_arg(&args, MAIN_ARGS)
                    .or(args.as_str())
                    .map(str::to_owned)
            }),
    };
    Message {
        tool: Some(tool.to_owned()),
        class: Some(class),
        call_id: id.map(str::to_owned),
        args: Some(args),
        changes,
        ..Message::new(Role::ToolCall, text.unwrap_or_default(), time)
    }
}

/// Arguments that come as JSON in a string. A model's broken JSON is kept as it is.
pub fn parse_arguments(json: String) -> Value {
    serde_json::from_str(&json).unwrap_or(Value::String(json))
}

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

/// A command given as a list of words, as one would type it.
pub fn command_line(words: &Value) -> Option<String> {
    let words: Option<Vec<_>> = words.as_array()?.iter().map(Value::as_str).collect();
    match words?[..] {
        [_, .., "-c" | "-lc" | "-Command", script] => Some(script.to_owned()),
        ref words => shlex::try_join(words.iter().copied()).ok(),
    }
}

/// Several commands of one call, each on a line.
fn join_commands(commands: &Value) -> Option<String> {
    let commands = commands.as_array()?.iter();
    let lines = commands.filter_map(|command| command.as_str().or(command["command"].as_str()));
    Some(Vec::from_iter(lines).join("\n"))
}

fn first_file(args: &Value) -> Option<&str> {
    let first = FILE_LIST_ARGS
        .iter()
        .find_map(|name| find_arg(args, name)?.get(0))?;
    first.as_str().or_else(|| string_arg(first, PATH_ARGS))
}

fn file_changes(class: ToolClass, args: &Value) -> Vec<FileChange> {
    let path = string_arg(args, PATH_ARGS);
    let change = |edit: &Value| {
        let old = || {
            string_arg(edit, OLD_TEXT_ARGS)
                .unwrap_or_default()
                .to_owned()
        };
        Some(FileChange {
            path: string_arg(edit, PATH_ARGS)
                .or(path)
                .unwrap_or_default()
                .to_owned(),
            old: (class == ToolClass::Edit).then(old),
            new: string_arg(edit, NEW_TEXT_ARGS)?.to_owned(),
        })
    };
    let marked =
        string_arg(args, &["diff", "patch", "content"]).filter(|_| class == ToolClass::Edit);
    let replaced = path
        .zip(marked)
        .map(|(path, blocks)| patch::parse_search_replace(path, blocks));
    if let Some(changes) = replaced.filter(|changes| !changes.is_empty()) {
        return changes;
    }
    let edits = EDIT_LIST_ARGS.iter().find_map(|name| find_arg(args, name));
    let patch = args.as_str().or_else(|| string_arg(args, PATCH_ARGS));
    match (class, edits, patch) {
        (ToolClass::Edit, Some(Value::Array(edits)), _) => {
            edits.iter().filter_map(change).collect()
        }
        (ToolClass::Edit, Some(edit @ Value::Object(_)), _) => Vec::from_iter(change(edit)),
        (ToolClass::Edit, _, Some(patch)) => patch::parse_apply_patch(patch),
        (ToolClass::Edit | ToolClass::Write, ..) => change(args).into_iter().collect(),
        _ => Vec::new(),
    }
}

fn string_arg<'a>(args: &'a Value, names: &[&str]) -> Option<&'a str> {
    names.iter().find_map(|name| find_arg(args, name)?.as_str())
}

fn find_arg<'a>(args: &'a Value, name: &str) -> Option<&'a Value> {
    let mut fields = args.as_object()?.iter();
    fields.find_map(|(key, value)| is_same_name(key, name).then_some(value))
}

fn is_same_name(one: &str, other: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = u8> {
        let letters = name.bytes().filter(|&b| b != b'_');
        letters.map(|b| b.to_ascii_lowercase())
    }
    letters(one).eq(letters(other))
}
