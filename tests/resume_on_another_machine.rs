//! Tests continuing a session on another machine, and then on the first one again.

use insta::assert_snapshot;
use serde_json::json;

use crate::support::{Claude, Home, Kimi, Remote, SessionBuilder};

/// Records a session on the laptop, and syncs it to the desktop. Returns both homes and the
/// session.
fn sync_session_from_laptop(remote: &Remote) -> ([Home; 2], Kimi) {
    let [laptop, desktop] = remote.machines(["laptop", "desktop"]);
    laptop.mkdir("shop");
    let mut session = Kimi::new("s1", "shop");
    session
        .user("Fix the total")
        .bash("pytest", "1 failed")
        .assistant("Fixed.")
        .save(&laptop);
    laptop.ok("sync");
    desktop.ok("sync");
    ([laptop, desktop], session)
}

/// Resumes a session as the user would, and appends records as the agent would. Returns the id
/// under which the agent continues it.
#[track_caller]
fn resume_and_append(
    home: &Home,
    args: &str,
    day: &str,
    add: impl Fn(&mut Kimi) -> &mut Kimi,
) -> String {
    let command = home.ok(&format!("resume {args}")).stdout;
    let id = command.trim().rsplit(' ').next().unwrap();
    let is_its = |file: &std::path::PathBuf| file.ends_with(format!("{id}/agents/main/wire.jsonl"));
    let log = home.files(".kimi-code").into_iter().find(is_its).unwrap();
    let mut records = Kimi::new(id, "");
    records.take_unsaved(home);
    home.append(log, add(records.on(day)).take_unsaved(home));
    id.to_owned()
}

#[test]
fn a_round_trip_keeps_one_session_with_no_duplicates() {
    let remote = Remote::new(false);
    let ([laptop, desktop], _) = sync_session_from_laptop(&remote);
    desktop
        .run("resume s1")
        .has("knows no checkout of shop here")
        .has("--dir");
    desktop.mkdir("code/store");
    assert_eq!(
        resume_and_append(&desktop, "s1 --dir code/store", "2025-03-02", |s| s
            .turn("Now refunds", "Refunded.")),
        "s1"
    );
    assert_snapshot!(desktop.ok("resume s1"), @"cd $HOME/code/store && kimi --session s1");
    desktop.ok("sync");
    laptop.ok("sync");

    let before = laptop
        .files(".kimi-code/sessions/wd_shop")
        .iter()
        .map(|file| laptop.read(file))
        .collect::<Vec<_>>();
    let fresh = resume_and_append(&laptop, "s1", "2025-03-03", |s| s.turn("Now tax", "Taxed."));
    assert_ne!(fresh, "s1");
    assert_eq!(
        before,
        laptop
            .files(".kimi-code/sessions/wd_shop")
            .iter()
            .map(|file| laptop.read(file))
            .collect::<Vec<_>>()
    );
    assert_eq!(
        resume_and_append(&laptop, "s1", "2025-03-04", |s| s.undo(2)),
        fresh
    );
    laptop.ok("sync");
    desktop.ok("sync");
    assert_snapshot!(laptop.history(), @r#"
    s1 of null in "shop"
    1 user: Fix the total
    1 tool-call: pytest
    1 tool-output: 1 failed
    1 assistant: Fixed.
    2 user (undone): Now refunds
    2 assistant (undone): Refunded.
    3 user (undone): Now tax
    3 assistant (undone): Taxed.
    "#);
    assert_eq!(desktop.history(), laptop.history());
    assert_eq!(laptop.session(&fresh)["id"], "s1");
    laptop.remove(".cache");
    assert_eq!(desktop.history(), laptop.history());
    laptop.assert_intact();

    // The copy under the fresh id must not come back as a session of its own.
    desktop.ok("forget --session s1 --yes");
    laptop.ok("sync");
    laptop.remove(".cache");
    assert_eq!(laptop.history(), "");
    assert!(!laptop.any_object_contains("Now refunds"));
}

#[test]
fn if_both_machines_continue_a_session_both_copies_are_kept() {
    let remote = Remote::new(true);
    let ([laptop, desktop], mut session) = sync_session_from_laptop(&remote);
    desktop.mkdir("shop");
    resume_and_append(&desktop, "s1", "2025-03-02", |s| {
        s.turn("Try a zeppelin", "Flown.")
    });
    session.turn("Try a submarine", "Dived.").save(&laptop);
    for home in [&laptop, &desktop, &laptop] {
        home.ok("sync");
    }
    assert_snapshot!(laptop.history(), @r#"
    fork_83861b0698dec7b4 of "s1" in "shop"
    1 user (inherited): Fix the total
    1 tool-call (inherited): pytest
    1 tool-output (inherited): 1 failed
    1 assistant (inherited): Fixed.
    2 user: Try a zeppelin
    2 assistant: Flown.
    s1 of null in "shop"
    1 user: Fix the total
    1 tool-call: pytest
    1 tool-output: 1 failed
    1 assistant: Fixed.
    2 user: Try a submarine
    2 assistant: Dived.
    "#);
    assert_eq!(desktop.history(), laptop.history());
    let [fork] = laptop.search_ids("zeppelin").try_into().unwrap();
    assert_eq!(laptop.search_ids("total"), ["s1"]);
    laptop
        .run(&format!("forget --session {fork} --yes"))
        .has("forget s1 to remove both");

    laptop
        .ok("resume s1")
        .has("It was continued differently on desktop");

    // Each copy can be continued on either machine, and keeps its id.
    resume_and_append(&laptop, &fork, "2025-03-03", |s| {
        s.turn("Higher", "Higher.")
    });
    resume_and_append(&desktop, "s1", "2025-03-03", |s| {
        s.turn("Deeper", "Deeper.")
    });
    for home in [&laptop, &desktop, &laptop] {
        home.ok("sync");
    }
    assert_eq!(desktop.history(), laptop.history());
    assert_eq!(
        (laptop.search_ids("higher"), laptop.search_ids("deeper")),
        (vec![fork], vec!["s1".to_owned()])
    );
    assert_eq!(laptop.ids().len(), 2);
}

#[test]
fn a_session_from_windows_resumes_in_the_same_subfolder_of_a_local_checkout() {
    let remote = Remote::new(false);
    let [laptop, desktop] = remote.machines(["laptop", "desktop"]);
    for (id, directory) in [
        ("s1", r"C:\Users\kim\code\shop"),
        ("s2", r"\\?\c:\users\kim\code\shop\src\cart"),
    ] {
        let mut session = Claude::new(id, "shop");
        session.fields["cwd"] = directory.into();
        session.turn("Fix the total", "Fixed.").save(&laptop);
        laptop.ok("sync");
    }
    desktop.ok("sync");
    let cart = desktop.mkdir("code/shop/src/cart");

    let resumed = desktop.json("resume s2 --json");
    assert_eq!(resumed["directory"], cart.to_str().unwrap());
    let log = desktop.read(&desktop.files(".claude/projects")[0]);
    assert!(log.contains(&format!("\"cwd\":{}", resumed["directory"])));
}

#[test]
fn the_files_in_a_windows_sessions_calls_are_mapped_and_its_commands_are_not() {
    let remote = Remote::new(false);
    let [laptop, desktop] = remote.machines(["laptop", "desktop"]);
    let mut session = Claude::new("s1", "shop");
    session.fields["cwd"] = r"C:\Users\kim\code\shop".into();
    session.user("Fix the total");
    let total = r"c:\Users\kim\code\shop\src\total.py";
    let unmapped = [
        r"C:\Users\kim\code\shop\deleted.py",
        r"C:\Users\kim\code\shop\..\shop\src\total.py",
        r"C:\Users\kim\code\shopping\src\total.py",
    ];
    for path in unmapped.into_iter().chain([total]) {
        session.tool("Read", json!({"file_path": path}), "pass", false);
    }
    session.tool("Bash", json!({"command": total}), "12", false);
    session.assistant("Fixed.").save(&laptop);
    laptop.ok("sync");
    desktop.ok("sync");
    let local_total = desktop.write("code/shop/src/total.py", "");

    desktop.ok("resume s1");
    let log = desktop.read(&desktop.files(".claude/projects")[0]);
    let mut calls = Vec::from(unmapped.map(|path| json!({"file_path": path})));
    calls.extend([json!({"file_path": local_total}), json!({"command": total})]);
    for call in calls {
        assert!(log.contains(&call.to_string()), "{call} is not in {log}");
    }
    assert!(log.contains(r"Earlier turns ran in C:\\Users\\kim\\code\\shop on another system"));

    // The archive keeps what was recorded.
    desktop.remove(".cache");
    desktop.ok("show s1").lacks("From deja");
    assert_eq!(desktop.ids(), ["s1"]);
}
