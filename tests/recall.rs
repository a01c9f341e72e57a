//! Tests that recall quotes the right outcome, never passes off discarded work as a solution,
//! explains itself, and can be muted.

use insta::assert_snapshot;
use serde_json::json;

use crate::support::{Claude, Home, Kimi, SessionBuilder};

const PROBLEM: &str = "Invoice webhooks get lost when the dispatcher restarts";
const KAFKA: &str = "The dispatcher now buffers invoice webhooks in kafka.";
const POSTGRES: &str = "Deliveries are now kept in a postgres outbox table.";
const REFUSAL: &str = "The user doesn't want to proceed with this tool use.";

/// Returns a home with this session, among sessions about other things.
fn home_with(session: &mut impl SessionBuilder) -> Home {
    let mut home = Home::new();
    session.save(&home);
    for topic in ["footer", "logo", "sitemap", "favicon"] {
        let mut other = Kimi::new(topic, "shop");
        other
            .turn(&format!("Update the {topic}"), "Updated.")
            .save(&home);
    }
    home.cd("shop").ok("snapshot");
    home
}

/// Returns the lines that a hook adds, without its fixed first and last ones.
fn run_hook(home: &Home, hook: &str, event: serde_json::Value) -> String {
    let output = home
        .pipe(&format!("{hook} --plain"), event.to_string())
        .success();
    let lines: Vec<_> = output.stdout.lines().collect();
    lines
        .get(2..lines.len().saturating_sub(2))
        .unwrap_or_default()
        .join("\n")
}

fn recall(home: &Home) -> String {
    run_hook(home, "hook-prompt", json!({"prompt": PROBLEM}))
}

fn edit<'s, S: SessionBuilder>(session: &'s mut S, path: &str) -> &'s mut S {
    let change = json!({"path": path, "file_path": path, "old_string": "a", "new_string": "b"});
    session.tool("Edit", change, "Edited.", false)
}

/// Returns a session in which the agent has answered [`PROBLEM`] with [`KAFKA`].
fn session_with_kafka() -> Kimi {
    let mut session = Kimi::new("5eed0001", "shop");
    edit(session.user(PROBLEM), "queue.py").assistant(KAFKA);
    session
}

#[test]
fn the_outcome_is_the_reply_on_the_matched_work_or_nothing() {
    let finding = "Invoice webhooks get lost because the dispatcher restarts with an empty buffer.";
    let mut session = Kimi::new("5eed0001", "shop");
    session.user("Go through the backlog").assistant(finding);
    edit(&mut session, "logo.svg").assistant("The logo is sharper now.");
    let recalled = recall(&home_with(&mut session));
    assert!(
        recalled.contains(finding) && !recalled.contains("logo"),
        "{recalled}"
    );
}

#[test]
fn work_that_follows_a_go_ahead_is_the_outcome_of_the_proposal() {
    let mut session = Kimi::new("5eed0001", "shop");
    session
        .turn(PROBLEM, "I could store them first. Shall I?")
        .user("yes, go ahead");
    edit(&mut session, "queue.py")
        .assistant(&format!("Perfect! {POSTGRES} Let me know what you think."));
    session.turn("commit this", "Committed as 4be91c0.");
    assert_snapshot!(recall(&home_with(&mut session)), @"
    [5eed0001 kimi 2025-03-01 shop] Invoice webhooks get lost when the dispatcher restarts
      turn 1: Invoice webhooks get lost when the dispatcher restarts
      outcome (turn 2): Deliveries are now kept in a postgres outbox table.
    ");
}

#[test]
fn work_that_the_user_took_back_comes_with_its_correction() {
    for (objection, label) in [
        ("no, that didn't work", "reported not to work"),
        ("revert that please", "later reverted"),
        (
            "actually use postgres instead",
            "later corrected by the user",
        ),
    ] {
        let recalled = recall(&home_with(session_with_kafka().turn(objection, POSTGRES)));
        let ending = format!("correction (turn 2): {objection}\n  instead (turn 2): {POSTGRES}");
        assert!(
            recalled.contains(label) && recalled.ends_with(&ending),
            "{recalled}"
        );
    }
}

#[test]
fn a_late_correction_counts_only_if_it_names_the_work() {
    for (objection, is_correction) in [("revert that", false), ("revert the kafka change", true)] {
        let mut session = session_with_kafka();
        for page in ["cart", "search", "profile", "checkout", "help"] {
            session.turn(&format!("Translate the {page} page"), "Translated.");
        }
        let recalled = recall(&home_with(session.turn(objection, POSTGRES)));
        assert_eq!(
            recalled.contains("later reverted"),
            is_correction,
            "{recalled}"
        );
        assert_eq!(recalled.contains(POSTGRES), is_correction, "{recalled}");
    }
}

#[test]
fn a_correction_that_was_corrected_is_not_the_solution_either() {
    let mut session = session_with_kafka();
    session.turn("that didn't work", "They go through redis now.");
    let recalled = recall(&home_with(session.turn("still failing", POSTGRES)));
    assert!(
        recalled.ends_with(POSTGRES) && !recalled.contains("redis"),
        "{recalled}"
    );
}

#[test]
fn undone_discarded_refused_and_interrupted_work_is_labelled() {
    let undone = recall(&home_with(
        session_with_kafka().undo(1).turn("Hi", "Hello."),
    ));
    assert!(undone.contains("later undone"), "{undone}");

    for (file, is_discarded) in [("queue.py", true), ("logo.svg", false)] {
        let mut session = session_with_kafka();
        session
            .user("Tidy up")
            .bash(&format!("git checkout -- {file}"), "");
        let recalled = recall(&home_with(session.assistant("The tree is clean.")));
        assert_eq!(
            recalled.contains("later reverted"),
            is_discarded,
            "{recalled}"
        );
    }

    let mut session = Claude::new("5eed0001", "shop");
    session
        .user(PROBLEM)
        .assistant("I will buffer them in kafka.");
    session.tool(
        "Write",
        json!({"file_path": "kafka.py", "content": "x"}),
        REFUSAL,
        true,
    );
    let refused = recall(&home_with(
        session.turn("We have no brokers here", POSTGRES),
    ));
    assert!(
        refused.contains("refused by the user") && refused.ends_with(POSTGRES),
        "{refused}"
    );

    let mut session = Kimi::new("5eed0001", "shop");
    session
        .user(PROBLEM)
        .assistant("Let me try kafka.")
        .bash("pip install kafka", "ok");
    let interrupted = recall(&home_with(&mut session));
    assert!(
        interrupted.contains("not finished") && !interrupted.contains("kafka"),
        "{interrupted}"
    );
}

#[test]
fn a_fix_that_was_reverted_is_not_given_as_the_fix() {
    let error = "ModuleNotFoundError: No module named 'ledger_sync'";
    let mut session = Kimi::new("5eed0001", "shop");
    session
        .user("Run it")
        .tool("Bash", json!({"command": "pytest"}), error, true);
    edit(&mut session, "conftest.py")
        .bash("pytest", "3 passed")
        .assistant("I skipped the import.");
    let home = home_with(&mut session);
    let event = json!({"tool_input": {"command": "pytest"}, "error": error});
    assert!(run_hook(&home, "hook-tool-after", event.clone()).contains("has been fixed before"));
    home.ok("log --last")
        .has("why: 5eed0001 turn 1 has the same error");

    session
        .turn("No, revert that", "I installed the package with pip.")
        .save(&home);
    home.ok("snapshot");
    let warning = run_hook(&home, "hook-tool-after", event.clone());
    assert!(!warning.contains("has been fixed before"), "{warning}");
    assert!(
        warning.contains("later reverted") && warning.contains("with pip"),
        "{warning}"
    );
    home.ok("mute 5eed");
    assert_eq!(run_hook(&home, "hook-tool-after", event), "");
}

#[test]
fn promote_takes_the_turn_that_is_meant() {
    let mut session = session_with_kafka();
    session.turn(
        "Why is the voucher total rounded twice?",
        "The cart rounds each line.",
    );
    let home = home_with(session.turn("commit this", "Committed as 4be91c0."));
    let first = home.ok("promote 5eed");
    first
        .has(KAFKA)
        .has("turn 1 of 3")
        .has("--turn")
        .lacks("Committed");
    home.ok("promote 5eed --about 'voucher rounding'")
        .has("each line")
        .lacks(KAFKA);
    let overview = run_hook(&home, "hook-context", json!({}));
    assert!(
        overview.contains("each line") && !overview.contains(KAFKA),
        "{overview}"
    );
    home.ok("promote 5eed --turn 1").has(KAFKA);
    home.run("promote 5eed --turn 4")
        .has("the session has 3 turns");
    home.run("promote 5eed --about zeppelin")
        .has("no turn is about");
}

#[test]
fn a_rejected_note_warns_of_the_approach_and_not_of_the_advice() {
    let home = home_with(&mut session_with_kafka());
    home.ok("promote 5eed --state rejected --note 'Use postgres' --to rules.md");
    assert!(home.read("shop/rules.md").contains("Do not do this."));
    for text in [recall(&home), run_hook(&home, "hook-context", json!({}))] {
        let warning = text
            .split_once("do not do this]")
            .map_or("", |(_, rest)| rest);
        assert!(warning.contains("\n  later: Use postgres"), "{text}");
        assert!(
            !warning.lines().next().unwrap().contains("postgres"),
            "{text}"
        );
    }
}

#[test]
fn the_recall_log_says_why_and_can_be_filtered() {
    let home = home_with(&mut session_with_kafka());
    let prompt = format!("{PROBLEM} zanzibar");
    run_hook(
        &home,
        "hook-prompt",
        json!({"prompt": prompt, "session_id": "today"}),
    );
    let log = home.ok("log --recalls");
    log.has("why: 5eed0001 turn 1 has the words invoice, webhooks")
        .has("deja mute ID");
    assert!(
        !home
            .read(".local/share/deja/recalls.jsonl")
            .contains("zanzibar")
    );
    for (filter, count) in [
        ("--session today", 1),
        ("--session 5eed", 1),
        ("--session logo", 0),
        ("--agent kimi --since 1d", 1),
        ("--agent claude", 0),
        ("--project blog", 0),
        ("--until 2025-06-01", 0),
    ] {
        let entries = home.json(&format!("log --recalls --json {filter}"));
        assert_eq!(entries.as_array().unwrap().len(), count, "{filter}");
    }
    home.ok("forget --session 5eed0001 --yes");
    assert!(
        !home
            .read(".local/share/deja/recalls.jsonl")
            .contains("webhooks")
    );
}

#[test]
fn a_muted_session_is_found_by_a_search_but_never_recalled() {
    let home = home_with(&mut session_with_kafka());
    home.ok("mute 5eed").has("5eed0001 is muted");
    home.remove(".cache");
    assert_eq!(home.search_ids("webhooks"), ["5eed0001"]);
    assert_eq!(recall(&home), "");
    let overview = run_hook(&home, "hook-context", json!({}));
    assert!(overview.contains("logo") && !overview.contains("5eed0001"));
    home.ok("mute --list").has("5eed0001");

    for words in [
        "mute the dispatcher",
        "mute dispatcher",
        "unmute dispatcher",
    ] {
        home.ok(words).has("webhooks");
    }
    home.run("mute 0badc0de").has("0badc0de").lacks("is muted");
    home.ok("unmute 5eed").has("no longer muted");
    home.run("unmute 5eed").has("is not muted");
    assert!(recall(&home).contains(KAFKA));
}
