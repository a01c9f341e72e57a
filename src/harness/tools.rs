//! Classifying a tool call. Agents name their tools and arguments much alike, so they share one
//! vocabulary, in which letter case and underscores do not matter.

use jiff::Timestamp;
use serde_json::Value;

use super::patch;
use crate::model::{Change, Class, Message, Role};

const TOOLS: &[(Class, &[&str])] = &[
    (
        Class::Command,
        &[
            "bash",
            "powershell",
            "pwsh",
            "shell",
            "shell_command",
            "local_shell",
            "exec_command",
            "run_shell_command",
        ],
    ),
    (
        Class::Edit,
        &[
            "edit",
            "multi_edit",
            "notebook_edit",
            "replace",
            "str_replace",
            "apply_patch",
            "patch",
        ],
    ),
    (Class::Write, &["write", "write_file", "create"]),
    (
        Class::Read,
        &["read", "read_file", "read_media_file", "view"],
    ),
];

const PATH: &[&str] = &["file_path", "path", "notebook_path", "absolute_path"];
const OLD: &[&str] = &["old_string", "old_str", "old_text"];
const NEW: &[&str] = &[
    "new_string",
    "new_str",
    "new_text",
    "content",
    "file_text",
    "new_source",
];
const PATCH: &[&str] = &["input", "patch", "patch_text"];
const MAIN: &[&str] = &[
    "command",
    "cmd",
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
];

pub fn call(tool: &str, id: Option<&str>, args: Value, time: Option<Timestamp>) -> Message {
    // One tool for all work on files, whose `command` says which.
    let action = match tool {
        "str_replace_editor" | "str_replace_based_edit_tool" => string(&args, &["command"]),
        _ => None,
    };
    let named = |names: &[&str]| names.iter().any(|n| same(n, action.unwrap_or(tool)));
    let listed = TOOLS.iter().find(|(_, names)| named(names));
    let class = listed.map_or(Class::Other, |(class, _)| *class);
    let changes = changes(class, &args);
    let text = match class {
        Class::Read | Class::Edit | Class::Write => string(&args, PATH)
            .or(changes.first().map(|change| &*change.path))
            .map(str::to_owned),
        Class::Command | Class::Other => command_line(&args["command"])
            .or_else(|| string(&args, MAIN).or(args.as_str()).map(str::to_owned)),
    };
    Message {
        tool: Some(tool.to_owned()),
        class: Some(class),
        call: id.map(str::to_owned),
        args: Some(args),
        changes,
        ..Message::new(Role::ToolCall, text.unwrap_or_default(), time)
    }
}

/// Arguments that come as JSON in a string. A model's broken JSON is kept as it is.
pub fn arguments(json: String) -> Value {
    serde_json::from_str(&json).unwrap_or(Value::String(json))
}

pub fn output(id: Option<&str>, text: String, is_error: bool, time: Option<Timestamp>) -> Message {
    Message {
        call: id.map(str::to_owned),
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

fn changes(class: Class, args: &Value) -> Vec<Change> {
    let path = string(args, PATH);
    let change = |edit: &Value| {
        let old = || string(edit, OLD).unwrap_or_default().to_owned();
        Some(Change {
            path: path.unwrap_or_default().to_owned(),
            old: (class == Class::Edit).then(old),
            new: string(edit, NEW)?.to_owned(),
        })
    };
    let patch = args.as_str().or_else(|| string(args, PATCH));
    match (class, args["edits"].as_array(), patch) {
        (Class::Edit, Some(edits), _) => edits.iter().filter_map(change).collect(),
        (Class::Edit, _, Some(patch)) => patch::changes(patch),
        (Class::Edit | Class::Write, ..) => change(args).into_iter().collect(),
        _ => Vec::new(),
    }
}

fn string<'a>(args: &'a Value, names: &[&str]) -> Option<&'a str> {
    let fields = args.as_object()?;
    let field = |name: &&str| fields.iter().find(|(key, _)| same(key, name))?.1.as_str();
    names.iter().find_map(field)
}

fn same(one: &str, other: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = u8> {
        let letters = name.bytes().filter(|&b| b != b'_');
        letters.map(|b| b.to_ascii_lowercase())
    }
    letters(one).eq(letters(other))
}
