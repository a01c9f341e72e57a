//! Tests the Claude Code reader on records that the recordings do not contain.

use insta::assert_snapshot;
use serde_json::json;

use crate::support::{Claude, Home, SessionBuilder};

#[test]
fn a_rewind_flags_the_abandoned_turns_and_a_return_clears_them() {
    let home = Home::new();
    let mut session = Claude::new("s1", "shop");
    let first = session.turn("Fix the total", "How?").leaf.clone();
    session.turn("With floats", "They drift.").save(&home);
    home.ok("snapshot");

    let floats = std::mem::replace(&mut session.leaf, first);
    session.turn("With decimals", "Exact.").save(&home);
    assert_snapshot!(home.dialogue("s1"), @"
    1 user: Fix the total
    1 assistant: How?
    2 user (undone): With floats
    2 assistant (undone): They drift.
    3 user: With decimals
    3 assistant: Exact.
    ");

    session.leaf = floats;
    session.turn("Live with it", "Fine.").save(&home);
    assert_snapshot!(home.dialogue("s1"), @"
    1 user: Fix the total
    1 assistant: How?
    2 user: With floats
    2 assistant: They drift.
    3 user (undone): With decimals
    3 assistant (undone): Exact.
    4 user: Live with it
    4 assistant: Fine.
    ");
}

#[test]
fn commands_and_queued_prompts_read_as_they_were_typed() {
    let home = Home::new();
    let queued = json!({"type": "queued_command", "prompt": "and the tests"});
    Claude::new("s1", "shop")
        .user("<command-message>review</command-message>\n<command-name>/review</command-name>\n<command-args>cart.py</command-args>")
        .record(json!({"type": "user", "isMeta": true, "message": {"content": "The skill's body"}}))
        .line(json!({"type": "queue-operation", "operation": "enqueue", "content": "and the tests"}))
        .line(json!({"type": "queue-operation", "operation": "remove"}))
        .record(json!({"type": "attachment", "attachment": queued}))
        .assistant("Reviewed both.")
        .user("<command-name>/cost</command-name>")
        .user("<local-command-stdout>$0.02</local-command-stdout>")
        .user("<bash-input>git status</bash-input>")
        .user("<bash-stdout>clean</bash-stdout><bash-stderr></bash-stderr>")
        .user("<system-reminder>Be brief</system-reminder>\nCommit it")
        .save(&home);
    assert_snapshot!(home.dialogue("s1"), @"
    1 user: /review cart.py
    1 user: and the tests
    1 assistant: Reviewed both.
    2 user: !git status
    2 tool-output: clean
    3 user: Commit it
    ");
}

#[test]
fn a_title_comes_from_the_user_then_from_a_summary_of_this_session() {
    let home = Home::new();
    let mut session = Claude::new("s1", "shop");
    session.line(json!({"type": "summary", "summary": "Elsewhere", "leafUuid": "other"}));
    session.turn("Fix the total", "Fixed.").save(&home);
    assert_eq!(home.session("s1")["title"], "Fix the total");

    let summary = json!({"type": "summary", "summary": "Rounding", "leafUuid": session.leaf});
    session.line(summary.clone()).save(&home);
    assert_eq!(home.session("s1")["title"], "Rounding");

    session.line(json!({"type": "custom-title", "customTitle": "Mine"}));
    session.line(summary).save(&home);
    assert_eq!(home.session("s1")["title"], "Mine");
}

#[test]
fn a_session_that_changes_directory_stays_one_session_in_one_project() {
    let home = Home::new();
    let mut session = Claude::new("s1", "/work/shop");
    session.turn("Fix the total", "Fixed.").save(&home);
    home.ok("snapshot");
    session.fields["cwd"] = json!("/work/blog");
    session.turn("Write about it", "Written.").save(&home);

    let [session] = home.sessions().try_into().unwrap();
    assert_eq!(session["project"], "shop");
    assert_eq!(session["directories"], json!(["/work/shop", "/work/blog"]));
    assert_eq!(session["turns"], 2);
    assert_eq!(home.repositories().len(), 1);
}
