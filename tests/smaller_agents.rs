//! Tests Ante, Command Code, Crush, DeepSeek Harness, Droid, Junie, Muse Code and Zed on shapes that
//! their fixtures do not contain.

use rusqlite::Connection;
use serde_json::{Value, json};

use crate::support::{Home, Recording, items, text};

/// Writes a log and takes a snapshot, which must have nothing to report.
#[track_caller]
pub fn archive(home: &Home, path: &str, records: &[Value]) {
    home.write(
        path,
        String::from_iter(records.iter().map(|record| format!("{record}\n"))),
    );
    assert_eq!(home.ok("snapshot").stderr, "");
}

/// Returns the texts of one role in the home's only session.
pub fn said(home: &Home, role: &str) -> Vec<String> {
    let session = home.session(&home.ids()[0]);
    let messages = items(&session["messages"])
        .iter()
        .filter(|message| message["role"] == role);
    messages
        .map(|message| text(&message["text"]).to_owned())
        .collect()
}

#[test]
fn a_change_to_a_metadata_file_alone_is_archived() {
    let home = Home::new();
    archive(
        &home,
        ".commandcode/projects/boat/tide.jsonl",
        &[json!({"role": "user", "content": "Go"})],
    );
    archive(
        &home,
        ".commandcode/projects/boat/tide.meta.json",
        &[json!({"title": "Neap tides"})],
    );
    assert_eq!(home.session("tide")["title"], "Neap tides");

    archive(
        &home,
        ".ante/sessions/wind/events.jsonl",
        &[json!({"event": {"UserInput": "Go"}})],
    );
    archive(
        &home,
        ".ante/sessions/wind/meta.json",
        &[json!({"forked_from": "breeze"})],
    );
    assert!(
        home.session("wind")["parent"]
            .to_string()
            .contains("breeze")
    );
}

#[test]
fn an_early_droid_session_has_its_directory_and_its_tokens() {
    let home = Home::new();
    let content = json!([
        {"type": "text", "text": "<system-reminder>\nThe machine\n% pwd\n/home/sam/boat\n</system-reminder>"},
        {"type": "text", "text": "Chart the tide"},
    ]);
    home.write(
        ".factory/sessions/tide.settings.json",
        r#"{"tokenUsage": {"outputTokens": 9}}"#,
    );
    archive(
        &home,
        ".factory/sessions/tide.jsonl",
        &[
            json!({"type": "session_start", "id": "tide"}),
            json!({"type": "message", "message": {"role": "user", "content": content}}),
            json!({"type": "todo_state"}),
        ],
    );
    assert_eq!(said(&home, "user"), ["Chart the tide"]);
    assert_eq!(home.session("tide")["project"], "boat");
    assert_eq!(home.json("stats --json")["tokens"]["output"], 9);
}

#[test]
fn a_deepseek_goal_is_a_prompt_and_a_script_has_its_calls() {
    let home = Home::new();
    let call = json!({"subCallId": "c", "name": "write", "content": [{"type": "text", "text": "Saved"}],
        "arguments": {"file_path": "sea.py", "content": "x = 1"}});
    home.write(".dsh/sessions/boat/tide/session.jsonl", "{}\n");
    archive(
        &home,
        ".dsh/sessions/boat/tide/session.v3.jsonl",
        &[
            json!({"type": "command/run", "data": {"name": "goal", "args": " reach port"}}),
            json!({"type": "tool/code-dispatch", "data": call}),
            json!({"type": "command/run", "data": {"name": "goal", "args": " pause"}}),
            json!({"type": "plugin/own", "ignorable": true}),
        ],
    );
    assert_eq!(said(&home, "user"), ["/goal reach port"]);
    assert_eq!(said(&home, "tool-call"), ["sea.py"]);
    assert_eq!(said(&home, "tool-output"), ["Saved"]);
}

#[test]
fn muse_keeps_steering_and_summaries() {
    let home = Home::new();
    let inbox = |source, body| json!({"kind": "inbox_item_drained", "delivery_snapshot": {"source": {"source": source}, "body": body}});
    let run_events = [
        json!({"kind": "started", "prompt": "Paint the hull"}),
        inbox("background", "A task is over."),
        inbox("user_steer", "In blue"),
        json!({"kind": "context_compaction_installed", "replacement": {"text": "It is blue."}}),
    ];
    let records = run_events.map(|event| {
        json!({"stream": {"kind": "session"}, "payload_type": "runtime.session", "payload": {"kind": "run", "event": event}})
    });
    archive(
        &home,
        ".local/share/muse/sessions/2026/03/02/tide/session.jsonl",
        &records,
    );
    assert_eq!(said(&home, "user"), ["Paint the hull", "In blue"]);
    assert_eq!(said(&home, "summary"), ["It is blue."]);
}

#[test]
fn junie_counts_tokens() {
    let home = Home::new();
    let usage = json!({"kind": "LlmResponseMetadataEvent", "modelUsage": [{"model": "small", "outputTokens": 4}]});
    archive(
        &home,
        ".junie/sessions/tide/events.jsonl",
        &[
            json!({"kind": "UserPromptEvent", "prompt": "Go"}),
            json!({"kind": "SessionA2uxEvent", "event": {"agentEvent": usage}}),
        ],
    );
    assert_eq!(home.json("stats --json")["tokens"]["output"], 4);
}

#[test]
fn a_zed_thread_without_a_version_is_read() {
    let mut home = Home::new();
    let path = home.mkdir("zed").join("threads.db");
    let thread = json!({"messages": [
        {"role": "user", "text": "Chart the tide"},
        {"role": "assistant", "text": "Looking."},
        {"role": "user", "text": "The results follow.", "tool_results": [{"content": "High at six"}]},
    ]});
    let database = Connection::open(&path).unwrap();
    database
        .execute_batch("CREATE TABLE threads (id, summary, updated_at, data)")
        .unwrap();
    let insert = "INSERT INTO threads VALUES ('tide', 'Tides', '2025-03-01T09:00:00Z', ?1)";
    database.execute(insert, [thread.to_string()]).unwrap();
    home.set("DEJA_ZED_DB", &path).ok("snapshot");
    assert_eq!(said(&home, "user"), ["Chart the tide"]);
    assert_eq!(said(&home, "assistant"), ["Looking."]);
    assert_eq!(said(&home, "tool-output"), ["High at six"]);
}

#[test]
fn the_prompt_that_crush_repeats_after_a_compaction_counts_once() {
    let mut home = Home::new();
    Recording::named("crush/basic").install(&home);
    let folder = home.path("shop/.crush");
    home.set("DEJA_CRUSH_ROOT", &folder).ok("snapshot");
    let before = said(&home, "user");
    let repeat =
        "The previous session was interrupted because it got too long, the request was: `Go`";
    let parts = json!([{"type": "text", "data": {"text": repeat}}]).to_string();
    let insert = "INSERT INTO messages (id, session_id, role, parts, created_at, updated_at)
        SELECT 'again' || id, id, 'user', ?1, updated_at + 9, updated_at + 9 FROM sessions";
    let database = Connection::open(folder.join("crush.db")).unwrap();
    assert!(database.execute(insert, [parts]).unwrap() > 0);
    home.ok("snapshot");
    assert_eq!(said(&home, "user"), before);
}
