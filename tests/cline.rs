//! Tests the reader of Cline's and Roo Code's tasks on the files of their early releases.

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::support::Home;

const ID: &str = "1725000000000";

fn home_with(variable: &str, files: &[(&str, &Value)]) -> Home {
    let mut home = Home::new();
    let root = home.path("extension");
    home.set(variable, root);
    for (name, messages) in files {
        home.write(format!("extension/tasks/{ID}/{name}"), messages.to_string());
    }
    home
}

fn displayed_messages() -> Value {
    let say = |kind: &str, text: &str| json!({"type": "say", "say": kind, "text": text});
    json!([
        say("text", "Label the jars"),
        say("api_req_started", r#"{"request": "…"}"#),
        say("api_req_finished", r#"{"tokensIn": 900, "tokensOut": 40}"#),
        say("text", "I will list them."),
        {"type": "ask", "ask": "command", "text": "ls jars"},
        say("command_output", "plum"),
        say("user_feedback", "Only the plum"),
        say("completion_result", "Labelled."),
    ])
}

#[test]
fn a_task_with_only_its_displayed_messages_is_read() {
    let home = home_with(
        "DEJA_CLINE_ROOTS",
        &[("claude_messages.json", &displayed_messages())],
    );
    assert_snapshot!(home.dialogue(ID), @r"
    1 user: Label the jars
    1 assistant: I will list them.
    1 tool-call: ls jars
    1 tool-output: plum
    2 user: Only the plum
    2 assistant: Labelled.
    ");
}

#[test]
fn the_old_file_may_also_hold_the_models_messages() {
    let messages = json!([
        {"role": "user", "content": "<task>\nLabel the jars\n</task>"},
        {"role": "assistant", "content": "Labelled."},
    ]);
    let home = home_with("DEJA_ROO_ROOTS", &[("claude_messages.json", &messages)]);
    assert_eq!(
        home.dialogue(ID),
        "1 user: Label the jars\n1 assistant: Labelled.\n"
    );
}

#[test]
fn an_early_task_has_its_project_and_tokens_and_is_read_once() {
    let details = "<potentially_relevant_details>\n\
        # Current Working Directory ('/home/ada/pantry') Files\n</potentially_relevant_details>";
    let messages = json!([{"role": "user", "content": [
        {"type": "text", "text": "<task>\nLabel the jars\n</task>"},
        {"type": "text", "text": details},
    ]}]);
    let files = [
        ("api_conversation_history.json", &messages),
        ("claude_messages.json", &displayed_messages()),
    ];
    let home = home_with("DEJA_CLINE_ROOTS", &files);
    assert_eq!(home.dialogue(ID), "1 user: Label the jars\n");
    assert_eq!(home.session(ID)["project"], "pantry");
    let tokens = &home.json("stats --json")["tokens"];
    assert_eq!([&tokens["input"], &tokens["output"]], [900, 40]);
}
