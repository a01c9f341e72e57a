//! Tests the Cursor readers on older layouts, and on what Cursor writes in the person's name.

use insta::assert_snapshot;
use rusqlite::Connection;
use serde_json::{Value, json};

use crate::support::Home;

const TRANSCRIPTS: &str = ".cursor/projects/home-ada-mill/agent-transcripts";

fn editor_home() -> Home {
    let mut home = Home::new();
    let root = home.path("User");
    home.set("DEJA_CURSOR_ROOT", root);
    home
}

/// Writes a value into a table of the database in one of the editor's storage folders.
fn store(home: &Home, folder: &str, table: &str, key: &str, value: &Value) {
    let path = home.mkdir(format!("User/{folder}")).join("state.vscdb");
    let database = Connection::open(path).unwrap();
    let create = format!("CREATE TABLE IF NOT EXISTS {table} (key TEXT UNIQUE, value BLOB)");
    database.execute_batch(&create).unwrap();
    let insert = format!("REPLACE INTO {table} VALUES (?1, ?2)");
    database
        .execute(&insert, [key, &value.to_string()])
        .unwrap();
}

fn store_composer(home: &Home, id: &str, composer: &Value) {
    let key = format!("composerData:{id}");
    store(home, "globalStorage", "cursorDiskKV", &key, composer);
}

fn user_line(text: &str) -> String {
    format!(
        "{}\n",
        json!({"role": "user", "message": {"content": text}})
    )
}

#[test]
fn a_text_transcript_reads_the_same_with_a_bom_and_crlf() {
    let transcript = "user:\n<user_query>\nExplain this:\n\nassistant:\n</user_query>\n\n\
        assistant:\n<think>\nuser:\n</think>\nLooking.\n\
        [Tool call] StrReplace\n  path: /mill/a.yml\n  old_string: a\n  new_string: b:\n  c: 1\n\
        [Tool call] Shell\n  command: make\n  description: Build\n\n\
        [Tool result] StrReplace\n\n[Tool result] Shell\n  built\n\n\
        assistant:\n[Thinking] Nearly there.\nIt is a role's name.\n";
    let home = Home::new();
    home.write(format!("{TRANSCRIPTS}/plain.txt"), transcript);
    assert_snapshot!(home.dialogue("plain"), @r"
    1 user: Explain this:

    assistant:
    1 assistant: Looking.
    1 tool-call: /mill/a.yml
    1 tool-call: make
    1 tool-output: built
    1 assistant: It is a role's name.
    ");
    let other = Home::new();
    let saved = format!("\u{feff}{}", transcript.replace('\n', "\r\n"));
    other.write(format!("{TRANSCRIPTS}/plain.txt"), saved);
    assert_eq!(other.dialogue("plain"), home.dialogue("plain"));
}

#[test]
fn a_chat_with_both_kinds_of_transcript_is_read_once() {
    let home = Home::new();
    home.write(format!("{TRANSCRIPTS}/both.txt"), "user:\nOil the wheel\n");
    let log = user_line("Oil the wheel") + &user_line("And the axle");
    home.write(format!("{TRANSCRIPTS}/both/both.jsonl"), log);
    assert_snapshot!(home.dialogue("both"), @r"
    1 user: Oil the wheel
    2 user: And the axle
    ");
}

#[test]
fn context_and_generated_queries_are_not_prompts() {
    let home = Home::new();
    let messages = [
        "<user_info>\nOS: linux\n</user_info>\n<rules>Obey the <user_query> tag.</rules>",
        "<attached_files>\nsack.py\n</attached_files>\nWeigh the flour",
        "<cursor_commands>\n--- Cursor Command: sift ---\nSift it.\n</cursor_commands>",
        "<user_query>Briefly inform the user about the task result.</user_query>",
        "<user_query>What does <rules>x</rules> do?</user_query>",
    ];
    home.write(
        format!("{TRANSCRIPTS}/chat.jsonl"),
        messages.map(user_line).concat(),
    );
    assert_snapshot!(home.dialogue("chat"), @r"
    1 user: Weigh the flour
    2 user: /sift
    3 user: What does <rules>x</rules> do?
    ");
}

#[test]
fn old_chats_in_a_workspace_are_read_unless_they_were_migrated() {
    let home = editor_home();
    let workspace = "workspaceStorage/w1";
    let paragraph = json!({"type": "paragraph", "children": [{"text": "And rye?"}]});
    let typed = json!({"root": {"children": [paragraph]}}).to_string();
    let tabs = json!({"tabs": [
        {"tabId": "tab", "chatTitle": "Grain", "lastSendTime": 1_720_000_000_000_u64, "bubbles": [
            {"type": "user", "id": "b1", "text": "Price of oats?"},
            {"type": "ai", "id": "b2", "rawText": "Two pence."},
            {"type": "user", "id": "b3", "initText": typed},
        ]},
        {"tabId": "unused", "bubbles": [{"type": "user"}]},
    ]});
    let tabs_key = "workbench.panel.aichat.view.aichat.chatdata";
    store(&home, workspace, "ItemTable", tabs_key, &tabs);
    let chat = |id, text| json!({"composerId": id, "conversation": [{"type": 1, "text": text}]});
    let composers =
        json!({"allComposers": [chat("early", "Fix the sail"), chat("moved", "Stale")]});
    store(
        &home,
        workspace,
        "ItemTable",
        "composer.composerData",
        &composers,
    );
    store_composer(&home, "moved", &chat("moved", "Fix the sluice"));
    let folder = json!({"folder": "file:///home/ada/mill"});
    home.write(
        format!("User/{workspace}/workspace.json"),
        folder.to_string(),
    );

    assert_eq!(home.sessions().len(), 3);
    assert_snapshot!(home.dialogue("tab"), @r"
    1 user: Price of oats?
    1 assistant: Two pence.
    2 user: And rye?
    ");
    let tab = home.session("tab");
    assert_eq!([&tab["title"], &tab["project"]], ["Grain", "mill"]);
    assert_eq!(home.dialogue("early"), "1 user: Fix the sail\n");
    assert_eq!(home.dialogue("moved"), "1 user: Fix the sluice\n");
}

#[test]
fn an_unfinished_reply_is_kept_and_then_completed_in_place() {
    let home = editor_home();
    let chat = |reply: &str, generating: &[&str]| {
        json!({"generatingBubbleIds": generating, "conversation": [
            {"type": 1, "bubbleId": "q", "text": "Why is it slow?"},
            {"type": 2, "bubbleId": "a", "text": reply},
        ]})
    };
    store_composer(&home, "live", &chat("The stone", &["a"]));
    assert!(
        home.dialogue("live")
            .ends_with("assistant (partial): The stone\n")
    );
    store_composer(&home, "live", &chat("The stone is worn.", &[]));
    assert_snapshot!(home.dialogue("live"), @r"
    1 user: Why is it slow?
    1 assistant: The stone is worn.
    ");
}
