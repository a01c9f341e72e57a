//! Tests the Copilot CLI reader on layouts and records that the recordings do not contain.

use serde_json::{Value, json};

use crate::support::Home;

const LOG: &str = ".copilot/session-state/c1/events.jsonl";

fn append(home: &Home, kind: &str, data: Value) {
    let record = json!({"type": kind, "data": data, "timestamp": "2026-03-01T09:00:00Z"});
    home.append(LOG, format!("{record}\n"));
}

#[test]
fn totals_at_shutdown_count_once_whether_or_not_a_resume_resets_them() {
    for (input, output) in [(700, 30), (1200, 50)] {
        let home = Home::new();
        home.write(LOG, "");
        for (prompt, reply_tokens, input, output) in
            [("Plan it", 20, 500, 20), ("Do it", 30, input, output)]
        {
            append(&home, "user.message", json!({"content": prompt}));
            append(
                &home,
                "assistant.message",
                json!({"content": "Done.", "outputTokens": reply_tokens}),
            );
            let usage = json!({"inputTokens": input, "outputTokens": output});
            append(
                &home,
                "session.shutdown",
                json!({"modelMetrics": {"m": {"usage": usage}}}),
            );
            home.ok("snapshot");
        }
        let tokens = &home.json("stats --json")["tokens"];
        assert_eq!([&tokens["input"], &tokens["output"]], [1200, 50]);
    }
}

#[test]
fn an_old_document_is_read_until_a_log_replaces_it() {
    let home = Home::new();
    let timeline = json!([{"type": "user", "text": "Tune the harp"}]);
    let document = json!({"startTime": "2025-09-30T09:00:00Z", "timeline": timeline});
    home.write(
        ".copilot/history-session-state/session_c1_1759222800000.json",
        document.to_string(),
    );
    assert_eq!(home.search_ids("harp"), ["c1"]);

    home.write(LOG, "");
    for content in [
        "Tune the harp",
        "<skill-context name=\"tune\">Listen.</skill-context>",
        "Now the cello",
    ] {
        append(&home, "user.message", json!({"content": content}));
    }
    assert_eq!(home.search_ids("cello"), ["c1"]);
    assert!(home.search_ids("listen").is_empty());
}

#[test]
fn a_log_keeps_the_document_that_it_imported() {
    let home = Home::new();
    home.write(LOG, "");
    let timeline = json!([
        {"type": "user", "id": "t1", "text": "Tune the harp"},
        {"type": "copilot", "id": "t2", "text": "Tuned."},
    ]);
    let document = json!({"chatMessages": [], "timeline": timeline});
    append(
        &home,
        "session.import_legacy",
        json!({"legacySession": document}),
    );
    append(&home, "user.message", json!({"content": "Now the cello"}));
    assert_eq!(
        home.dialogue("c1"),
        "1 user: Tune the harp\n1 assistant: Tuned.\n2 user: Now the cello\n"
    );
}

#[test]
fn answers_refusals_and_shell_commands_are_the_users_words() {
    let home = Home::new();
    home.write(LOG, "");
    append(&home, "user.message", json!({"content": "Restring it"}));
    let requests = json!([
        {"toolCallId": "ask", "name": "ask_user"},
        {"toolCallId": "run", "name": "bash"},
        {"toolCallId": "cat", "name": "bash"},
    ]);
    append(
        &home,
        "assistant.message",
        json!({"toolRequests": requests}),
    );
    home.ok("snapshot");
    for (id, success, text) in [
        ("ask", true, "User responded: With gut"),
        (
            "run",
            false,
            "The user rejected this tool call. User feedback: Not yet",
        ),
        ("cat", true, "User responded: a line of a file"),
    ] {
        let data = json!({"toolCallId": id, "success": success, "result": {"content": text}});
        append(&home, "tool.execution_complete", data);
    }
    let automatic = json!({"content": "Keep going", "isAutopilotContinuation": true});
    append(&home, "user.message", automatic);
    append(
        &home,
        "tool.user_requested",
        json!({"arguments": {"command": "ls"}}),
    );
    let dialogue = home.dialogue("c1");
    let prompts = dialogue
        .lines()
        .filter_map(|line| Some(line.split_once(" user: ")?.1));
    assert_eq!(
        Vec::from_iter(prompts),
        ["Restring it", "With gut", "Not yet", "!ls"]
    );
}
