//! Classifying a tool call from a table of the agent's tools.

use jiff::Timestamp;
use serde_json::Value;

use crate::model::{Change, Class, Message, Role};

/// The names under which agents pass the same things.
const PATH: &[&str] = &["file_path", "path", "notebook_path"];
const OLD: &[&str] = &["old_string"];
const NEW: &[&str] = &["new_string", "content", "new_source"];
const MAIN: &[&str] = &[
    "command",
    "pattern",
    "prompt",
    "query",
    "q",
    "url",
    "plan",
    "skill",
    "subject",
    "file_path",
    "path",
    "description",
];

pub fn call(
    classes: &[(&str, Class)],
    tool: &str,
    id: Option<&str>,
    args: Value,
    time: Option<Timestamp>,
) -> Message {
    let listed = classes.iter().find(|(name, _)| *name == tool);
    let class = listed.map_or(Class::Other, |(_, class)| *class);
    let text = match class {
        Class::Read | Class::Edit | Class::Write => string(&args, PATH),
        Class::Command | Class::Other => string(&args, MAIN),
    };
    let text = text.unwrap_or_default();
    let change = |edit: &Value| {
        let old = || string(edit, OLD).unwrap_or_default().to_owned();
        Some(Change {
            path: text.to_owned(),
            old: (class == Class::Edit).then(old),
            new: string(edit, NEW)?.to_owned(),
        })
    };
    let changes = match (class, args["edits"].as_array()) {
        (Class::Edit, Some(edits)) => edits.iter().filter_map(change).collect(),
        (Class::Edit | Class::Write, _) => change(&args).into_iter().collect(),
        _ => Vec::new(),
    };
    let message = Message::new(Role::ToolCall, text, time);
    Message {
        tool: Some(tool.to_owned()),
        class: Some(class),
        call: id.map(str::to_owned),
        args: Some(args),
        changes,
        ..message
    }
}

pub fn output(id: Option<&str>, text: String, is_error: bool, time: Option<Timestamp>) -> Message {
    Message {
        call: id.map(str::to_owned),
        is_error,
        ..Message::new(Role::ToolOutput, text, time)
    }
}

fn string<'a>(args: &'a Value, names: &[&str]) -> Option<&'a str> {
    names.iter().find_map(|name| args.get(name)?.as_str())
}
