//! Tests MiniMax Code's history while it changes. The `conformance` tests check what is read from
//! it.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::{Home, Recording, items, text};

const ID: &str = "mvs_3f1c9a7e5b2d4c6e8a0b1d3f5e7c9a2b";
const DATABASE: &str = ".minimax/v2/sqlite/runtime-state.sqlite";

/// Returns a home with the fixture, and the folder of its first session.
fn home_with_fixture() -> (Home, PathBuf) {
    let home = Home::new();
    Recording::named("mcode/constructed").install(&home);
    let first = home.files(".minimax/v2/sessions").remove(0);
    (home, first.parent().unwrap().to_owned())
}

fn message_texts(session: &Value) -> Vec<&str> {
    let messages = items(&session["messages"]).iter();
    messages.map(|message| text(&message["text"])).collect()
}

#[test]
fn a_compaction_between_two_snapshots_changes_nothing() {
    let (whole, _) = home_with_fixture();
    let (home, folder) = home_with_fixture();
    let log = folder.join("messages.jsonl");
    let last = home.read(&log);
    for earlier in ["g000000000000--trim-1", "g000000000001--checkpoint-1"] {
        home.write(
            &log,
            home.read(folder.join(format!("snapshots/{earlier}.jsonl"))),
        );
        home.ok("snapshot");
    }
    home.write(&log, last);
    assert_eq!(home.session(ID)["messages"], whole.session(ID)["messages"]);
}

#[test]
fn a_new_title_and_a_finished_line_are_noticed() {
    let (home, folder) = home_with_fixture();
    let before = message_texts(&home.session(ID)).len();
    let database = rusqlite::Connection::open(home.path(DATABASE)).unwrap();
    let rename = "UPDATE local_runtime_sessions SET title = 'Tax' WHERE session_id = ?1";
    database.execute(rename, [ID]).unwrap();
    assert_eq!(home.json("snapshot --json")["updated_sessions"], 1);
    assert_eq!(home.session(ID)["title"], "Tax");

    // A range that lies outside the text is ignored.
    let range = json!({"startOffset": 9, "endOffset": 900});
    let message = json!({"role": "user", "content": "Go on.", "canonicalTextRange": range});
    let line = json!({"message_id": "msg-13", "message": message}).to_string() + "\r\n";
    home.append(folder.join("messages.jsonl"), &line[..30]);
    assert_eq!(home.ok("snapshot").stderr, "");
    home.append(folder.join("messages.jsonl"), &line[30..]);
    assert_eq!(message_texts(&home.session(ID))[before..], ["Go on."]);
}

#[test]
fn a_session_is_read_without_its_database_manifest_and_snapshots() {
    let (mut home, folder) = home_with_fixture();
    for gone in [
        home.path(DATABASE),
        folder.join("manifest.json"),
        folder.join("snapshots"),
    ] {
        home.remove(gone);
    }
    fs::rename(home.path(".minimax"), home.path("moved")).unwrap();
    home.set("MINIMAX_DATA_DIR", "~/moved");
    assert!(message_texts(&home.session(ID)).contains(&"Does the refund path need one too?"));
}
