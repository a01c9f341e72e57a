//! Tests the files that Vibe, Hermes, Grok and Goose wrote before, or beside, their present stores.

use serde_json::{Value, json};

use crate::support::{Home, Recording, items};

fn home_with(recording: &str) -> Home {
    let home = Home::new();
    Recording::named(recording).install(&home);
    home
}

fn input_tokens(home: &Home) -> Value {
    home.json("stats --json")["tokens"]["input"].clone()
}

#[test]
fn a_vibe_file_that_moves_into_a_folder_stays_one_session() {
    const ID: &str = "41d0c2aa-5b1e-4c57-9a10-0c6d1f7e2b01";
    const FOLDER: &str = ".vibe/logs/session/session_20251212_090000_41d0c2aa";
    let home = home_with("vibe/written-single-file");
    let before = home.dialogue(ID);
    assert_eq!(input_tokens(&home), 1800);
    assert!(!home.archive_or_cache_contains("SETTING"));

    let file = format!("{FOLDER}.json");
    let session: Value = serde_json::from_str(&home.read(&file)).unwrap();
    let lines = items(&session["messages"]).iter().map(|m| format!("{m}\n"));
    home.write(format!("{FOLDER}/messages.jsonl"), String::from_iter(lines));
    home.write(
        format!("{FOLDER}/meta.json"),
        session["metadata"].to_string(),
    );
    assert_eq!(home.ok("snapshot").stderr, "");
    assert_eq!(home.ids().len(), 2);
    assert_eq!(home.dialogue(ID), before);
    assert_eq!(input_tokens(&home), 1800);
}

#[test]
fn hermes_database_is_preferred_to_a_session_file() {
    let home = home_with("hermes/basic");
    let ids = home.ids();
    let before = home.dialogue(&ids[0]);
    let file = json!({"messages": [{"role": "user", "content": "An older copy."}]});
    home.write(
        format!(".hermes/sessions/session_{}.json", ids[0]),
        file.to_string(),
    );
    assert_eq!(home.ok("snapshot").stderr, "");
    assert_eq!(home.dialogue(&ids[0]), before);
    assert_eq!(home.ids(), ids);
}

#[test]
fn groks_updates_are_preferred_and_an_interjection_stays_in_its_turn() {
    const ID: &str = "01a20000-0000-7000-8000-00000000000b";
    let home = home_with("grok/written-chat-history");
    let chunk = |kind: &str, text: &str| {
        let update = json!({"sessionUpdate": kind, "content": {"type": "text", "text": text}});
        format!(
            "{}\n",
            json!({"timestamp": 1_780_000_000, "params": {"update": update}})
        )
    };
    let interjection = "The user sent a message while you were working:\n\
        <user_query>\nand on Friday\n</user_query>\nFinish the earlier task too.";
    let log = [
        chunk("user_message_chunk", "Who closes?"),
        chunk("agent_message_chunk", "Looking."),
        chunk("user_message_chunk", interjection),
    ];
    let folder = format!(".grok/sessions/%2Fhome%2Fsam%2Fshop/{ID}");
    home.write(format!("{folder}/updates.jsonl"), log.concat());
    assert_eq!(home.ok("snapshot").stderr, "");
    assert_eq!(
        home.dialogue(ID),
        "1 user: Who closes?\n1 assistant: Looking.\n1 user: and on Friday\n"
    );
}

#[test]
fn gooses_totals_count_only_if_no_message_has_tokens() {
    assert_eq!(input_tokens(&home_with("goose/basic")), 11_000);

    let home = Home::new();
    let session = json!({"working_dir": "/home/sam/shop", "accumulated_input_tokens": 450});
    let prompt = json!({"role": "user", "content": [{"type": "text", "text": "Open up."}]});
    let log = ".local/share/goose/sessions/20250601_080000.jsonl";
    home.write(log, format!("{session}\n{prompt}\n"));
    assert_eq!(input_tokens(&home), 450);
}
