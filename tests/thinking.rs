//! Tests `show --thinking`, and the thinking in the web view. It comes from the native records.

use serde_json::{Value, json};

use crate::support::{Claude, Home, Kimi, Recording, SessionBuilder, items, text};

fn think<'c>(session: &'c mut Claude, thought: &str) -> &'c mut Claude {
    let block = json!({"type": "thinking", "thinking": thought, "signature": "c2ln"});
    session.message("assistant", json!([block]))
}

fn think_in_parts(session: &mut Kimi, parts: &[&str]) {
    session.event(json!({"type": "step.begin"}));
    for part in parts {
        session.event(json!({"type": "content.part", "part": {"type": "think", "think": part}}));
    }
}

#[test]
fn thinking_is_shown_on_request_before_what_it_led_to() {
    let home = Home::new();
    let mut session = Kimi::new("session_one", "shop");
    think_in_parts(
        session.user("Fix the total"),
        &["The pel", "ican", " ", "rounds."],
    );
    session.bash("pytest", "1 failed").assistant("Fixed.");
    think_in_parts(
        session.user("And the tax?"),
        &["Interrupted\n\nhere \x1b[31m"],
    );
    session.turn("Never mind", "Fine.").save(&home);
    home.ok("snapshot");
    home.remove_sources_and_cache();

    insta::assert_snapshot!(home.ok("show session_one --thinking").stdout.split_once("\n\n").unwrap().1, @r"
    ── turn 1 · 2025-03-01 09:00

    user:
    Fix the total

    thinking:
    │ The pelican rounds.

      ▸ Bash pytest
        1 failed

    kimi:
    Fixed.

    ── turn 2 · 2025-03-01 09:00

    user:
    And the tax?

    thinking:
    │ Interrupted
    │
    │ here ␛[31m

    ── turn 3 · 2025-03-01 09:00

    user:
    Never mind

    kimi:
    Fine.
    ");
    home.ok("show session_one --thinking --turn 2")
        .has("Interrupted")
        .lacks("pelican");
    home.ok("show session_one --thinking --turn 3")
        .has("No thinking was recorded");
    let shown = home.json("show session_one --thinking --json");
    let messages = items(&shown["session"]["messages"]);
    assert_eq!(messages[1]["thinking"], "The pelican rounds.");
    assert!(text(&messages[4]["thinking_after"]).starts_with("Interrupted"));
    home.ok("view session_one --out -")
        .has("<details class=\"thinking\"><summary><b>Thinking</b><span>The pelican rounds.")
        .has("Interrupted\n\nhere ␛[31m");

    for command in [
        "show session_one --full",
        "show session_one --json",
        "handoff session_one",
    ] {
        home.ok(command).lacks("pelican");
    }
    assert!(home.search_ids("pelican").is_empty());
}

#[test]
fn a_secret_or_a_scrubbed_string_does_not_come_back_through_thinking() {
    let home = Home::new();
    let token = format!("ghp_{}", "aB3dE6gH9".repeat(4));
    let mut session = Kimi::new("session_one", "shop");
    let parts = [
        "Use ",
        &token[..20],
        &token[20..],
        " for project-night",
        "ingale-seven now",
    ];
    think_in_parts(session.user("Deploy"), &parts);
    session.part("Done.").save(&home);
    home.ok("show session_one --thinking")
        .has("project-nightingale-seven");
    home.pipe("scrub --yes", "project-nightingale-seven");
    for command in ["show session_one --thinking", "view session_one --out -"] {
        let shown = home.ok(command);
        shown.has("Use ****").has("**** for ****").has("**** now");
        shown.lacks("aB3dE6gH9").lacks("ingale");
    }
}

#[test]
fn a_fork_loses_the_thinking_of_its_forgotten_parent() {
    let home = Home::new();
    let mut parent = Claude::new("aaaaaaaa-1111", "shop");
    think(
        parent.user("Plan the layoffs of the spring"),
        "The pelican goes first.",
    );
    parent.assistant("Here is the whole plan for the spring.");
    let records = parent.take_unsaved(&home);
    home.append(parent.path(), &records);
    let mut fork = Claude::new("bbbbbbbb-2222", "shop");
    fork.leaf = parent.leaf.clone();
    fork.raw(&records)
        .on("2025-03-02")
        .turn("Now the menu", "Soup.")
        .save(&home);
    home.ok("show bbbbbbbb --thinking").has("pelican");

    home.ok("forget aaaaaaaa --yes");
    fork.turn("And dessert?", "Cake.").save(&home);
    home.ok("show bbbbbbbb --thinking")
        .has("Cake.")
        .lacks("pelican");
    home.ok("view bbbbbbbb --out -").lacks("pelican");
}

#[test]
fn thinking_that_cannot_be_shown_is_reported() {
    for (native, reason) in [
        ("1", "in 2 places, where Claude Code stored it encrypted"),
        ("0", "of 2 turns, because native records are turned off"),
    ] {
        let mut home = Home::new();
        home.set("DEJA_NATIVE", native);
        let mut session = Claude::new("aaaaaaaa-1111", "shop");
        think(session.user("One"), "")
            .assistant("First.")
            .user("Two");
        session.message(
            "assistant",
            json!([{"type": "redacted_thinking", "data": "c2VjcmV0"}]),
        );
        session.assistant("Second.").save(&home);
        for command in [
            "show aaaa --thinking",
            "show aaaa --thinking --json",
            "view aaaa --out -",
        ] {
            home.ok(command).has(reason).lacks("c2VjcmV0");
        }
    }
}

#[test]
fn a_turn_that_the_agent_dropped_keeps_its_thinking() {
    let home = Home::new();
    let mut session = Claude::new("aaaaaaaa-1111", "shop");
    think(session.user("One"), "About one.").assistant("First.");
    let first_turn = session.take_unsaved(&home);
    home.append(session.path(), &first_turn);
    think(session.user("Two"), "About two.")
        .assistant("Second.")
        .save(&home);
    home.ok("snapshot");
    home.write(session.path(), first_turn);
    let shown = home.ok("show aaaa --thinking");
    shown
        .has("dropped by the agent")
        .has("│ About two.\n\nclaude:\nSecond.");
    assert_eq!(shown.stdout.matches("About one.").count(), 1);
}

/// The recordings mark their thinking with words such as `THINKING-ONE`, which their turns must lack.
#[test]
fn the_thinking_of_every_recording_is_shown_once_and_before_the_models_message() {
    let mut problems = Vec::new();
    for recording in Recording::all() {
        let expected = recording.expected();
        let is_in_files = |marker: &str| {
            let mut files = recording.files().into_iter();
            files.any(|(_, bytes)| String::from_utf8_lossy(&bytes).contains(marker))
        };
        let mut markers = Vec::from_iter(items(&expected["must_not_contain"]).iter().map(text));
        // Some recordings list only the start that their markers share.
        if markers.iter().any(|marker| marker.starts_with("THINKING")) {
            markers.extend(["THINKING-ONE", "THINKING-TWO"]);
        }
        markers.sort_unstable();
        markers.dedup();
        markers.retain(|marker| {
            let is_thinking = marker.starts_with("THINK") || marker.contains("THOUGHT");
            // That one is in the notes from which an agent writes a summary.
            is_thinking && !marker.contains("COMPACT") && is_in_files(marker)
        });
        if markers.is_empty() {
            continue;
        }
        let mut home = Home::new();
        for (name, value) in expected["variables"].as_object().into_iter().flatten() {
            home.set(name, text(value));
        }
        recording.install(&home);
        let read = |id: &String| home.json(&format!("show '{id}' --thinking --json --limit 200"));
        let sessions: Vec<Value> = home.ids().iter().map(read).collect();
        let messages = sessions
            .iter()
            .flat_map(|shown| items(&shown["session"]["messages"]));
        let messages = Vec::from_iter(messages);
        for marker in markers {
            let count_in =
                |message: &Value| message["thinking"].to_string().matches(marker).count();
            let found = Vec::from_iter(messages.iter().filter(|message| count_in(message) > 0));
            let is_models =
                |message: &Value| ["assistant", "tool-call"].contains(&text(&message["role"]));
            let is_right = found
                .iter()
                .all(|message| count_in(message) == 1 && is_models(message));
            if found.is_empty() || !is_right {
                problems.push(format!("{}: {marker} is in {found:?}", recording.name));
            }
        }
    }
    assert_eq!(problems, [""; 0]);
}
