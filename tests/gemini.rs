//! Tests the Gemini CLI reader on layouts and records that the recordings do not contain.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::Home;

const LOG: &str = ".gemini/tmp/atlas/chats/session-2026-05-01T09-00-g1.jsonl";

fn message(id: &str, kind: &str, content: Value) -> Value {
    json!({"id": id, "type": kind, "content": content, "timestamp": "2026-05-01T09:00:00Z"})
}

fn append(home: &Home, records: &[Value]) {
    for record in records {
        home.append(LOG, format!("{record}\n"));
    }
}

#[test]
fn a_checkpoint_adds_only_the_messages_that_are_new() {
    let home = Home::new();
    home.write(LOG, "{\"sessionId\":\"g1\"}\n");
    let (prompt, reply) = (
        message("1", "user", json!("Draw the coast")),
        message("2", "gemini", json!("Drawn.")),
    );
    append(&home, &[prompt.clone(), reply]);
    home.ok("snapshot");
    let renumbered = message("7", "gemini", json!("Drawn."));
    let added = message("8", "user", json!("Add the rivers"));
    append(
        &home,
        &[json!({"$set": {"messages": [prompt, renumbered, added]}})],
    );
    home.ok("snapshot");
    assert_eq!(
        home.dialogue("g1").trim(),
        "1 user: Draw the coast\n1 assistant: Drawn.\n2 user: Add the rivers"
    );
}

#[test]
fn prompts_hold_only_what_the_user_typed() {
    let home = Home::new();
    home.write(LOG, "{\"sessionId\":\"g1\"}\n");
    let hint = "User steering update:\n<user_input>\nUse miles\n</user_input>\nInternal instruction: adapt.";
    append(
        &home,
        &[
            message(
                "1",
                "user",
                json!("Scale @map.svg\n--- Content from referenced files ---\n<svg/>"),
            ),
            message(
                "2",
                "user",
                json!([{"text": hint}, {"functionResponse": {"name": "glob"}}]),
            ),
            message(
                "3",
                "user",
                json!("System: Potential loop detected. Step back."),
            ),
            message("4", "user", json!("System: Linux. Does that matter?")),
        ],
    );
    home.ok("snapshot");
    assert_eq!(
        home.dialogue("g1").trim(),
        "1 user: Scale @map.svg\n1 user: Use miles\n2 user: System: Linux. Does that matter?"
    );
}

#[test]
fn documents_in_a_hashed_folder_share_an_id_and_find_their_project() {
    let home = Home::new();
    let project = home.mkdir("atlas").display().to_string();
    let hash = Vec::from_iter(
        Sha256::digest(&project)
            .iter()
            .map(|byte| format!("{byte:02x}")),
    )
    .concat();
    for (minute, prompt) in [
        ("00", format!("Open {project}/maps/north.svg")),
        ("40", "Label the lakes".to_owned()),
    ] {
        let document =
            json!({"sessionId": "g1", "messages": [message(minute, "user", json!(prompt))]});
        home.write(
            format!(".gemini/tmp/{hash}/chats/session-2025-10-01T09-{minute}-g1.json"),
            document.to_string(),
        );
    }
    home.ok("snapshot");
    assert_eq!(home.session("g1")["project"], "atlas");
    assert_eq!(home.search_ids("north"), ["g1"]);
    assert_eq!(home.search_ids("lakes"), ["g1-2025-10-01T09-40"]);
}

/// Returns the folder in which releases up to 0.28 kept the project `/work/atlas`.
fn hashed_folder() -> String {
    let digest = Sha256::digest("/work/atlas");
    let hash = String::from_iter(digest.iter().map(|byte| format!("{byte:02x}")));
    format!(".gemini/tmp/{hash}")
}

/// Writes `logs.json` from entries of a session id, a time and what was typed.
fn write_prompt_log(home: &Home, entries: &[(&str, &str, &str)]) {
    let entries = entries.iter().map(|(id, time, typed)| {
        json!({"sessionId": id, "timestamp": time, "type": "user", "message": typed})
    });
    let path = format!("{}/logs.json", hashed_folder());
    home.write(path, Value::from_iter(entries).to_string());
}

fn write_document(home: &Home, minute: &str, messages: &[Value]) -> String {
    let path = format!(
        "{}/chats/session-2025-10-01T09-{minute}-g1.json",
        hashed_folder()
    );
    home.write(
        &path,
        json!({"sessionId": "g1", "messages": messages}).to_string(),
    );
    path
}

#[test]
fn a_later_file_keeps_its_id_when_the_first_is_deleted() {
    let home = Home::new();
    write_prompt_log(&home, &[("g1", "2025-10-01T09:00:30Z", "Shade the hills")]);
    let first = write_document(
        &home,
        "00",
        &[message("1", "user", json!("Shade the hills"))],
    );
    write_document(
        &home,
        "40",
        &[message("2", "user", json!("Label the lakes"))],
    );
    home.ok("snapshot");
    home.remove(first);
    home.remove(".cache");
    home.ok("snapshot");
    assert_eq!(home.dialogue("g1").trim(), "1 user: Shade the hills");
    assert_eq!(home.search_ids("lakes"), ["g1-2025-10-01T09-40"]);
}

#[test]
fn the_nudge_to_continue_is_no_prompt() {
    let home = Home::new();
    let messages = [
        message("1", "user", json!({"text": "Name the peaks"})),
        message("2", "gemini", json!("Next come the eastern ones.")),
        message("3", "user", json!("Please continue.")),
        message("4", "user", json!(["Please continue. Skip the low ones."])),
    ];
    write_document(&home, "00", &messages);
    assert_eq!(
        home.dialogue("g1").trim(),
        "1 user: Name the peaks\n1 assistant: Next come the eastern ones.\n\
         2 user: Please continue. Skip the low ones."
    );
}

#[test]
fn sessions_before_recording_are_read_once_from_the_log_and_checkpoints() {
    let home = Home::new();
    write_prompt_log(
        &home,
        &[
            ("early", "2025-07-01T09:00:00Z", "Trace the glacier"),
            ("early", "2025-07-01T09:05:00Z", "/chat save ice"),
            ("early", "2025-07-01T09:06:00Z", "/maps/fjord.svg is blank"),
            ("idle", "2025-07-02T09:00:00Z", "/quit"),
            ("deleted", "2025-09-30T09:00:00Z", "Count the islands"),
            ("g1", "2025-10-01T09:00:30Z", "Shade the hills"),
            ("g1", "2025-10-01T09:01:00Z", "/chat save hills"),
        ],
    );
    write_document(
        &home,
        "00",
        &[message("1", "user", json!("Shade the hills"))],
    );
    let said = |role: &str, text: &str| json!({"role": role, "parts": [{"text": text}]});
    let context = "This is the Gemini CLI. We are setting up the context for our chat.\n  \
        I'm currently working in the directory: /work/atlas";
    let early = json!([
        said("user", context),
        said("model", "Got it. Thanks for the context!"),
        said("user", "Trace the glacier"),
        said("model", "Traced."),
    ]);
    let recorded = json!({"history": [said("user", "Shade the hills")]});
    for (tag, checkpoint) in [("ice", early), ("hills", recorded)] {
        let path = format!("{}/checkpoint-{tag}.json", hashed_folder());
        home.write(path, checkpoint.to_string());
    }

    assert_eq!(home.ok("snapshot").stderr, "");
    let ids = home.ids();
    assert_eq!(ids[1..], ["early", "g1"]);
    assert_eq!(
        home.dialogue(&ids[0]).trim(),
        "1 user: Trace the glacier\n1 assistant: Traced."
    );
    assert_eq!(home.session(&ids[0])["directories"][0], "/work/atlas");
    assert_eq!(
        home.dialogue("early").trim(),
        "1 user: /maps/fjord.svg is blank"
    );
}

#[test]
fn messages_without_an_id_are_kept_and_reported() {
    let home = Home::new();
    let prompts = ["Shade the hills", "Label the lakes"];
    write_document(
        &home,
        "00",
        &prompts.map(|text| json!({"type": "user", "content": text})),
    );
    home.ok("snapshot");
    home.run("doctor").has("message without an id");
    assert_eq!(
        home.dialogue("g1").trim(),
        "1 user: Shade the hills\n2 user: Label the lakes"
    );
}

#[test]
fn antigravity_is_read_although_its_list_of_workspaces_is_corrupt() {
    let home = Home::new();
    let store = ".gemini/antigravity-cli";
    let step = json!({"source": "USER_EXPLICIT", "type": "USER_INPUT", "content": "Fold the map"});
    home.write(
        format!("{store}/brain/a1/.system_generated/logs/transcript.jsonl"),
        format!("{step}\n"),
    );
    home.write(format!("{store}/cache/last_conversations.json"), "{\"/work");
    home.write(
        format!("{store}/history.jsonl"),
        "{\"conversationId\":\"a1\",\"workspace\":\"/work/atlas\"}\n",
    );
    assert_eq!(home.ok("snapshot").stderr, "");
    assert_eq!(home.session("a1")["directories"][0], "/work/atlas");
}
