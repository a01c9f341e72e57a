//! Tests that `deja forget` and `deja scrub` really delete, on every machine.

use insta::assert_snapshot;
use serde_json::json;

use crate::support::{Claude, Home, Kimi, NONE, Remote, SessionBuilder};

/// Builds a session about a zeppelin. With a `parent`, it is a fork that has one turn of its own.
fn zeppelin_session(id: &str, parent: Option<&str>) -> Kimi {
    let mut session = Kimi::new(id, "shop");
    session.state["title"] = json!("The zeppelin");
    session.turn("Why does the zeppelin leak?", "A torn seam.");
    if let Some(parent) = parent {
        session.state["forkedFrom"] = json!(parent);
        session
            .record(json!({"type": "forked"}))
            .turn(&format!("Try glue in {id}"), "Glued.");
    }
    session
}

#[test]
fn forgetting_lists_what_it_reaches_and_leaves_no_trace() {
    let home = Home::new();
    let (mut session, mut fork) = (
        zeppelin_session("s1", None),
        zeppelin_session("f1", Some("s1")),
    );
    session.save(&home);
    session
        .subagent("agent-0", "Inspect the zeppelin")
        .assistant("Seen.")
        .save(&home);
    fork.save(&home);
    zeppelin_session("f2", Some("f1")).save(&home);
    Claude::new("other", "shop")
        .turn("Add tax", "Added.")
        .save(&home);
    home.ok("snapshot");
    let prompt = json!({"session_id": "now", "cwd": home.path("shop"), "prompt": "zeppelin leak, torn seam"});
    home.pipe("hook-context --plain", prompt.to_string())
        .has("zeppelin");

    assert_snapshot!(home.ok("forget --session s1 --dry-run"), @"
    s1          2025-03-01  shop  The zeppelin
    f1          2025-03-01  shop  (a fork: loses the inherited turns) The zeppelin
    s1:agent-0  2025-03-01  shop  (goes with it) Inspect the zeppelin
    f2          2025-03-01  shop  (a fork: loses the inherited turns) The zeppelin
    Would forget 2 sessions.
    ");
    home.run("forget --session s1").has("pass --yes");
    assert!(home.any_object_contains("zeppelin"));
    home.ok("forget --session s1 --yes")
        .has("Forgot 2 sessions.");
    assert!(!home.any_object_contains("zeppelin"));
    home.assert_intact();

    // The agent's files still exist, and the session continues.
    session.turn("More zeppelin", "Yes.").save(&home);
    fork.turn("And tape", "Taped.").save(&home);
    zeppelin_session("f3", Some("f1")).save(&home);
    home.remove(".cache");
    assert_snapshot!(home.history(), @r#"
    f1 of "s1" in "shop"
    1 user: Try glue in f1
    1 assistant: Glued.
    2 user: And tape
    2 assistant: Taped.
    f2 of "f1" in "shop"
    1 user: Try glue in f2
    1 assistant: Glued.
    f3 of "f1" in "shop"
    1 user: Try glue in f3
    1 assistant: Glued.
    other of null in "shop"
    1 user: Add tax
    1 assistant: Added.
    "#);
    assert!(!home.any_object_contains("zeppelin"));
    home.ok("forget --list").has("kimi:s1").lacks("f1");

    home.ok("forget --unforget s1").has("is archived again");
    assert_eq!(home.ids(), ["f1", "f2", "f3", "other", "s1", "s1:agent-0"]);
    assert_snapshot!(home.dialogue("f1"), @"
    1 user (inherited): Why does the zeppelin leak?
    1 assistant (inherited): A torn seam.
    2 user: Try glue in f1
    2 assistant: Glued.
    3 user: And tape
    3 assistant: Taped.
    ");
}

#[test]
fn a_project_or_an_age_is_forgotten_even_if_excluded() {
    let home = Home::new();
    Kimi::new("old", "shop").turn("One", "Done.").save(&home);
    Kimi::new("new", "shop")
        .on("2025-06-01")
        .turn("Two", "Done.")
        .save(&home);
    Kimi::new("secret", "moonshot")
        .turn("Three", "Done.")
        .save(&home);
    home.ok("forget --project shop --before 2025-04-01 --yes")
        .has("Forgot 1 session.");
    home.write(".config/deja/exclude", "moonshot");
    home.ok("forget --project moonshot --yes");
    assert_eq!(home.ids(), ["new"]);
    assert!(!home.any_object_contains("moonshot"));
    home.run("forget --yes").has("required");
}

#[test]
fn an_unforget_lifts_a_tombstone_of_deja_vu() {
    let home = Home::new();
    home.write(".config/deja/tombstones", "kimi:s1\n");
    zeppelin_session("s1", None).save(&home);
    assert_eq!(home.ids(), NONE);
    assert_snapshot!(home.ok("forget --list"), @"kimi:s1  by deja-vu");
    home.ok("forget --unforget s1");
    assert_eq!(home.ids(), ["s1"]);
}

#[test]
fn a_forget_reaches_a_stale_machine_a_retired_branch_and_a_fork() {
    for plain in [false, true] {
        let remote = Remote::new(plain);
        let [laptop, retired, stale] = remote.machines(["laptop", "retired", "stale"]);
        zeppelin_session("s1", None).save(&retired);
        zeppelin_session("f1", Some("s1")).save(&retired);
        Kimi::new("kept", "blog")
            .turn("A submarine", "Yes.")
            .save(&retired);
        for home in [&retired, &stale, &laptop] {
            home.ok("sync");
        }
        assert!(
            remote.any_object_contains("zeppelin", Some(&laptop))
                && stale.any_object_contains("zeppelin")
        );

        laptop
            .ok("forget --session s1 --yes")
            .has("It is gone from the remote");
        assert!(
            !remote.any_object_contains("zeppelin", Some(&laptop))
                && !laptop.any_object_contains("zeppelin")
        );
        // This machine has not heard of the forget yet, and has a fork that no other machine has
        // seen.
        zeppelin_session("f2", Some("f1")).save(&stale);
        stale.ok("sync").has("Purged");
        laptop.ok("sync");
        assert!(
            !remote.any_object_contains("zeppelin", Some(&laptop))
                && !stale.any_object_contains("zeppelin")
                && !laptop.any_object_contains("zeppelin")
        );
        assert_eq!(laptop.ids(), ["f1", "f2", "kept"]);

        let new = Home::new();
        remote.join(&new, Some(&laptop));
        retired.ok("sync").lacks("new id");
        assert!(
            !remote.any_object_contains("zeppelin", Some(&laptop))
                && !retired.any_object_contains("zeppelin")
        );
        for home in [&stale, &new, &retired] {
            assert_eq!(home.history(), laptop.history());
            home.assert_intact();
        }
    }
}

#[test]
fn a_forget_while_the_remote_is_unreachable_is_complete_locally_and_pending_there() {
    let remote = Remote::new(true);
    let [laptop] = remote.machines(["laptop"]);
    zeppelin_session("s1", None).save(&laptop);
    laptop.ok("sync");
    let away = remote.host.path("away");
    std::fs::rename(remote.path(), &away).unwrap();
    laptop
        .run("forget --session s1 --yes")
        .has("the remote has it until a sync succeeds");
    assert!(!laptop.any_object_contains("zeppelin"));
    laptop.ok("sync status").has("has not reached the remote");
    std::fs::rename(away, remote.path()).unwrap();
    laptop.ok("sync");
    assert!(
        !remote.any_object_contains("zeppelin", None) && !laptop.any_object_contains("zeppelin")
    );
}

#[test]
fn an_interrupted_purge_is_finished_by_the_next_command() {
    let home = Home::new();
    zeppelin_session("s1", None).save(&home);
    Kimi::new("s2", "shop")
        .turn("Add tax", "Added.")
        .save(&home);
    home.ok("snapshot");
    let before = Home::new();
    before.copy(home.path(""), "");
    home.ok("forget --session s1 --yes");
    // Only the tombstone was written.
    for folder in [".local/share/deja/archive", ".cache"] {
        home.remove(folder);
        home.copy(before.path(folder), folder);
    }
    home.remove(".local/share/deja/purged");
    home.ok("forget --list").has("A purge was interrupted");
    assert_eq!(home.ids(), ["s2"]);
    assert!(!home.any_object_contains("zeppelin"));
}

#[test]
fn a_scrubbed_string_is_removed_everywhere_and_stays_out() {
    const SECRET: &str = "hunter\"two\\marmalade";
    for plain in [false, true] {
        let remote = Remote::new(plain);
        let [laptop, retired, stale] = remote.machines(["laptop", "retired", "stale"]);
        let mut session = Kimi::new("s1", "shop");
        session.turn(
            &format!("{} use {SECRET} there", "Please ".repeat(25)),
            "Using it.",
        );
        session
            .bash(
                &format!("login {SECRET}"),
                &json!({"said": SECRET}).to_string(),
            )
            .save(&laptop);
        laptop.write(
            session.path().with_file_name("tasks/t/output.log"),
            format!("log\n{SECRET}\n"),
        );
        Claude::new("s2", "blog")
            .turn(&format!("Is {SECRET} good?"), "No.")
            .save(&retired);
        for home in [&retired, &laptop, &stale] {
            home.ok("sync");
        }
        laptop
            .pipe("scrub", format!("\u{feff}{SECRET}\r\n"))
            .success()
            .has("Scrubbed it from 2 sessions");
        session
            .turn(&format!("Again {SECRET}"), "Again.")
            .save(&laptop);
        Claude::new("s3", "blog")
            .turn(&format!("Try {SECRET}"), "Tried.")
            .save(&stale);
        for home in [&laptop, &stale, &laptop] {
            home.ok("sync");
        }
        for part in ["hunter", "marmalad"] {
            assert!(
                !remote.any_object_contains(part, Some(&laptop))
                    && !laptop.any_object_contains(part)
                    && !stale.any_object_contains(part),
                "{part}"
            );
        }
        let history = laptop.history();
        assert_eq!(
            history.matches("[redacted:scrubbed]").count(),
            6,
            "{history}"
        );
        assert!(
            !history.contains("superseded") && stale.history() == history,
            "{history}"
        );
        stale.assert_intact();
        laptop.ok("verify --remote");
    }
    Home::new()
        .pipe("scrub", "short")
        .has("needs at least 8 bytes");
}
