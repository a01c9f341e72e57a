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
