//! Tests pi, Oh My Pi and OpenClaw on shapes that their recordings do not contain.

use serde_json::{Value, json};

use crate::smaller_agents::{archive, said};
use crate::support::Home;

const PI_LOG: &str = ".pi/agent/sessions/--boat--/2025-11-02T09-00-00-000Z_tide.jsonl";
const OPENCLAW_LOG: &str = ".openclaw/agents/main/sessions/tide.jsonl";

fn message(role: &str, content: impl Into<Value>) -> Value {
    let message = json!({"role": role, "content": content.into()});
    json!({"type": "message", "timestamp": "2025-11-02T09:00:01Z", "message": message})
}

#[test]
fn a_format_1_fork_names_its_parent_and_is_not_doubled_by_its_migration() {
    let home = Home::new();
    let parent = "/old/2025-11-01T09-00-00-000Z_source.jsonl";
    let mut log = [
        json!({"type": "session", "cwd": "/boat", "branchedFrom": parent}),
        message("user", "Chart the tide"),
        message("hookMessage", "From a hook"),
        message("assistant", "Charted."),
    ];
    archive(&home, PI_LOG, &log);
    let before = home.dialogue("tide");
    assert!(
        home.session("tide")["parent"]
            .to_string()
            .contains("source")
    );

    for (number, entry) in log.iter_mut().enumerate().skip(1) {
        entry["id"] = json!(format!("e{number}"));
    }
    archive(&home, PI_LOG, &log);
    assert_eq!(home.dialogue("tide"), before);
}

#[test]
fn pasted_files_and_skills_become_what_the_user_typed() {
    let home = Home::new();
    let mut reminder = message("user", "Carry on with the plan.");
    reminder["message"]["synthetic"] = json!(true);
    archive(
        &home,
        PI_LOG,
        &[
            message(
                "user",
                "<file name=\"/boat/log.md\">\nDay one\n</file>\nShorten it",
            ),
            reminder,
            json!({"type": "custom_message", "customType": "skill-prompt", "content": "Its text",
            "details": {"name": "knots", "args": "a bowline"}}),
            json!({"type": "usage", "model": "small", "usage": {"input": 7}}),
        ],
    );
    assert_eq!(
        said(&home, "user"),
        ["@/boat/log.md Shorten it", "/skill:knots a bowline"]
    );
    assert_eq!(home.json("stats --json")["tokens"]["input"], 7);
}

#[test]
fn openclaw_prompts_hold_only_the_words_of_the_user() {
    let home = Home::new();
    let mut scheduled = message("user", "Check the mooring.");
    scheduled["message"]["provenance"] = json!({"kind": "internal_system"});
    let texts = [
        "[Mon 2026-03-02 09:30 UTC] Sender: ⟦openclaw:ctx⟧\n```json\n{}\n```\n\nHoist the jib",
        "Read HEARTBEAT.md if it exists (workspace context).",
        "[Queued messages while agent was busy]\n\n---\nQueued #1 (from Sam)\nReef\n\n---\nQueued #2\nTack",
        "[Inter-session message] sourceSession=crew\nThe anchor is up.",
        "[Mon at dawn] we sail",
    ];
    let mut log = Vec::from(texts.map(|text| message("user", text)));
    log.push(scheduled);
    archive(&home, OPENCLAW_LOG, &log);
    assert_eq!(
        said(&home, "user"),
        ["Hoist the jib", "Reef\n\nTack", "[Mon at dawn] we sail"]
    );
}

#[test]
fn a_patch_that_openclaw_runs_in_a_shell_is_an_edit() {
    let home = Home::new();
    let command =
        "apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: sea.py\n+x = 1\n*** End Patch\nEOF";
    let call = json!({"type": "toolCall", "name": "exec", "arguments": {"command": command}});
    archive(
        &home,
        OPENCLAW_LOG,
        &[
            message("user", "Add it"),
            message("assistant", json!([call])),
        ],
    );
    assert_eq!(said(&home, "tool-call"), ["sea.py"]);
}

#[test]
fn unknown_entries_roles_blocks_and_files_are_reported() {
    let home = Home::new();
    home.write(".pi/agent/sessions/--boat--/voyage.bin", "?");
    let log = [
        message("user", "Chart the tide"),
        message(
            "assistant",
            json!([{"type": "sonar"}, {"type": "text", "text": "Charted."}]),
        ),
        message("pilot", "Hard to port"),
        json!({"type": "squall"}),
    ];
    home.write(PI_LOG, log.map(|entry| format!("{entry}\n")).concat());
    home.ok("snapshot");
    let accounting = home.run("doctor --json").json()["accounting"].to_string();
    for unknown in ["content/sonar", "message/pilot", "squall", "voyage.bin"] {
        assert!(
            accounting.contains(unknown),
            "{unknown} is not in {accounting}"
        );
    }
}
