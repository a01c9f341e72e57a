//! Tests how `deja resume` chooses a session and a directory, fetches first, and avoids copies.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use insta::assert_snapshot;
use serde_json::json;

use crate::support::{Claude, Home, Kimi, Remote, SessionBuilder, text};

fn create_checkout(home: &Home, folder: &str) {
    home.git(folder, "init -q -b main");
    home.git(folder, &format!("commit -q --allow-empty -m {folder}"));
}

fn save_session(home: &Home, id: &str, folder: &str, branch: &str, day: &str) -> Claude {
    let mut session = Claude::new(id, folder);
    session.fields["gitBranch"] = branch.into();
    session
        .on(day)
        .turn(&format!("Work on {id}"), "Done.")
        .save(home);
    session
}

fn install_script(home: &Home, name: &str, body: &str) {
    let path = home.write(format!("bin/{name}"), format!("#!/bin/sh\n{body}\n"));
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

fn count_logs(home: &Home, store: &str) -> usize {
    let files = home.files(store).into_iter();
    files
        .filter(|file| file.extension().is_some_and(|end| end == "jsonl"))
        .count()
}

/// Adds a turn to the one log that Kimi Code has, as Kimi Code would.
fn continue_in_kimi(home: &Home, id: &str) {
    let mut files = home.files(".kimi-code").into_iter();
    let log = files.find(|file| file.ends_with("wire.jsonl")).unwrap();
    let mut more = Kimi::new(id, "shop");
    more.take_unsaved(home);
    more.on("2025-04-01").turn("Glue it", "Glued.");
    home.append(log, more.take_unsaved(home));
}

#[test]
fn without_an_id_it_takes_the_latest_session_of_the_branch_and_says_which() {
    let mut home = Home::new();
    create_checkout(&home, "shop");
    create_checkout(&home, "blog");
    save_session(&home, "old", "shop", "main", "2025-03-01");
    save_session(&home, "cart", "shop", "main", "2025-03-02");
    save_session(&home, "tax", "shop", "tax", "2025-03-03");
    save_session(&home, "post", "blog", "main", "2025-03-04");
    home.cd("shop/src").ok("remember 'The tax is rounded last'");
    home.ok("resume tax --in codex");
    let resumed = home.ok("resume");
    resumed.has("cd $HOME/shop && claude --resume cart");
    resumed.has("The latest session of shop on main is cart (claude, ");

    home.git("shop", "checkout -q -b refunds");
    let resumed = home.ok("resume");
    resumed
        .has("No session is known to be on refunds")
        .has("--resume tax");
    home.git("shop", "checkout -q --detach");
    home.ok("resume")
        .has("HEAD is detached")
        .has("--resume tax");

    assert_snapshot!(home.cd("empty").run("resume"), @"
    [stderr] deja: no session to resume in ~/empty; the latest elsewhere is in blog: `deja resume post`. `deja log --all` lists the others
    [exit 1]
    ");
    Home::new()
        .run("resume")
        .has("there is no session to resume");
}

#[test]
fn a_subagent_is_passed_over_and_a_session_without_a_branch_is_pointed_out() {
    let mut home = Home::new();
    let mut session = Kimi::new("k1", "shop");
    session.on("2025-03-05").turn("Audit", "Done.").save(&home);
    session
        .subagent("agent-0", "Audit it")
        .on("2025-03-06")
        .assistant("Fine.")
        .save(&home);
    let resumed = home.cd("shop").ok("resume");
    resumed
        .has("not a git repository")
        .has("kimi --session k1\n");

    create_checkout(&home, "shop");
    save_session(&home, "cart", "shop", "main", "2025-03-02");
    let resumed = home.ok("resume");
    resumed
        .has("--resume cart")
        .has("no recorded branch. To continue that: `deja resume k1`");
    home.ok("resume --agent kimi").has("--session k1");
}

#[test]
fn a_removed_worktree_gives_way_to_the_current_checkout_or_the_main_one() {
    let mut home = Home::new();
    create_checkout(&home, "shop");
    for name in ["tax", "vat", "other"] {
        home.git("shop", &format!("worktree add -q -b {name} ../shop-{name}"));
    }
    save_session(&home, "tax", "shop-tax", "tax", "2025-03-01");
    save_session(&home, "vat", "shop-vat", "vat", "2025-03-01");
    home.ok("snapshot");
    home.git("shop", "worktree remove ../shop-tax");
    home.git("shop", "worktree remove ../shop-vat");

    let first = home.ok("resume tax");
    first.has("~/shop-tax is gone, so it continues in ~/shop, which is on main and not on tax.");
    assert_eq!(home.ok("resume tax").stdout, first.stdout);
    home.cd("shop-other/src")
        .ok("resume vat")
        .has("cd $HOME/shop-other && ");
    assert_eq!((count_logs(&home, ".claude"), home.ids().len()), (4, 2));
}

#[test]
fn a_fresh_clone_lists_and_resumes_the_sessions_of_its_predecessor() {
    let mut home = Home::new();
    create_checkout(&home, "shop");
    home.git("shop", "remote add origin git@git.example:acme/shop.git");
    save_session(&home, "cart", "shop", "main", "2025-03-01");
    home.ok("snapshot");
    create_checkout(&home, "new");
    home.git("new", "remote add origin https://git.example/acme/shop");
    let resumed = home.cd("new").ok("resume");
    resumed.has("It continues in ~/shop. Add `--dir .`");

    home.remove("shop");
    home.ok("log").has("Work on cart");
    home.ok("resume")
        .has("cd $HOME/new && claude --resume cart-");
}

#[test]
fn a_fork_is_reused_until_its_source_grows_and_is_never_overwritten() {
    let home = Home::new();
    home.mkdir("shop");
    let mut source = save_session(&home, "c1", "shop", "main", "2025-03-01");
    let resume = |more: &str| home.json(&format!("resume c1 --in kimi --json {more}"));
    let (first, second) = (resume(""), resume(""));
    assert_eq!([&first["action"], &second["action"]], ["forked", "none"]);
    assert_eq!(first["command"], second["command"]);
    let fork = text(&first["id"]);

    continue_in_kimi(&home, fork);
    home.ok("resume c1 --in kimi")
        .has(fork)
        .has("has 1 turn of its own");
    home.remove(".kimi-code");
    assert_eq!([&resume("")["id"], &resume("")["action"]], [fork, "none"]);
    let continued = home.dialogue(fork);

    source.turn("And the tax?", "Added.").save(&home);
    let grown = resume("");
    assert_ne!(grown["id"], fork);
    assert!(
        grown["notes"]
            .to_string()
            .contains("1 turn that the new one lacks")
    );
    assert_eq!(resume("")["id"], grown["id"]);
    assert_ne!(resume("--new-fork")["id"], grown["id"]);
    assert_eq!((home.dialogue(fork), home.ids().len()), (continued, 4));
}

#[test]
fn another_token_limit_gets_another_log_once() {
    let home = Home::new();
    home.mkdir("shop");
    save_session(&home, "c1", "shop", "main", "2025-03-01");
    for limit in ["", "--max-tokens 5000", "--max-tokens 5000", ""] {
        home.ok(&format!("resume c1 --in codex {limit}"));
    }
    assert_eq!((count_logs(&home, ".codex"), home.ids().len()), (2, 2));
}

#[test]
fn a_log_that_is_not_archived_is_written_once_too() {
    let home = Home::new();
    save_session(&home, "c1", "shop", "main", "2025-03-01");
    home.mkdir("private");
    home.write(".config/deja/exclude", "~/private");
    let resume = || home.ok("resume c1 --in codex --dir private").stdout;
    assert_eq!(resume(), resume());
    home.remove(".codex");
    resume();
    assert_eq!(count_logs(&home, ".codex"), 1);
}

#[test]
fn resumes_that_start_together_make_one_fork() {
    let home = Home::new();
    home.mkdir("shop");
    save_session(&home, "c1", "shop", "main", "2025-03-01");
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| home.ok("resume c1 --in codex"));
        }
    });
    assert_eq!(count_logs(&home, ".codex"), 1);
}

#[test]
fn the_agent_is_given_the_real_directory() {
    let home = Home::new();
    save_session(&home, "c1", "shop", "main", "2025-03-01");
    symlink(home.mkdir("disk/shop"), home.path("link")).unwrap();
    for directory in ["link", "disk/../disk/shop/"] {
        let resumed = home.json(&format!("resume c1 --in kimi --json --dir {directory}"));
        assert_eq!(resumed["directory"], json!(home.path("disk/shop")));
    }
    assert_eq!(home.ids().len(), 2);
    assert_eq!(
        home.read(".kimi-code/session_index.jsonl").lines().count(),
        1
    );
}

#[test]
fn only_installed_agents_are_suggested_and_nothing_is_written_for_a_missing_one() {
    let mut home = Home::new();
    home.mkdir("shop");
    save_session(&home, "c1", "shop", "main", "2025-03-01");
    install_script(&home, "codex", "");
    home.write("bin/kimi", "This file is not executable.");
    home.set("PATH", home.path("bin"));
    assert_snapshot!(home.run("resume c1 --in kimi --exec"), @"
    [stderr] deja: cannot run kimi, because it is not on PATH; install it, or go on with `deja resume c1 --in codex` or `deja handoff c1`
    [exit 1]
    ");
    assert!(!home.path(".kimi-code").exists());
    home.ok("resume c1 --in kimi")
        .has("Kimi Code is not on PATH");
    home.ok("resume c1 --in codex").lacks("not on PATH");
}

#[test]
fn it_fetches_first_and_pushes_nothing() {
    for is_plain in [true, false] {
        let remote = Remote::new(is_plain);
        let [mut laptop, desktop] = remote.machines(["laptop", "desktop"]);
        laptop.mkdir("shop");
        save_session(&laptop, "unsent", "blog", "main", "2025-03-01");
        let mut session = save_session(&desktop, "c1", "shop", "main", "2025-03-01");
        desktop.ok("sync");
        laptop
            .run("resume c1 --no-fetch")
            .has("no session has the id");
        laptop
            .set("DEJA_OFFLINE", "1")
            .run("resume c1")
            .has("no session has the id");
        let first = laptop
            .unset("DEJA_OFFLINE")
            .cd("shop")
            .json("resume --json");
        assert_eq!([&first["id"], &first["fetch"]], ["c1", "complete"]);

        session.turn("Now the heron step", "Done.").save(&desktop);
        desktop.ok("sync");
        let refs = remote.git("for-each-ref");
        let second = laptop.json("resume c1 --json");
        let name = format!("{}.jsonl", text(&second["id"]));
        let mut logs = laptop.files(".claude").into_iter();
        let log = logs.find(|log| log.ends_with(&name)).unwrap();
        assert!(laptop.read(log).contains("heron"));
        assert_eq!(laptop.json("resume c1 --json")["id"], second["id"]);
        assert_eq!(remote.git("for-each-ref"), refs);

        laptop.ok("sync");
        desktop.ok("sync");
        assert_eq!(laptop.history(), desktop.history());
        assert_eq!(desktop.ids().len(), 2);
    }
}

#[test]
fn a_fetch_brings_a_forget_with_it() {
    let remote = Remote::new(true);
    let [laptop, desktop] = remote.machines(["laptop", "desktop"]);
    laptop.mkdir("shop");
    save_session(&desktop, "zeppelin", "shop", "main", "2025-03-01");
    desktop.ok("sync");
    laptop.ok("sync");
    desktop.ok("forget --session zeppelin --yes");
    laptop.run("resume zeppelin").has("no session has the id");
    assert!(!laptop.any_object_contains("Work on zeppelin"));
}

#[test]
fn a_remote_that_hangs_or_wants_a_password_or_is_gone_is_only_a_warning() {
    let remote = Remote::new(true);
    let [mut home] = remote.machines(["laptop"]);
    home.mkdir("shop");
    save_session(&home, "c1", "shop", "main", "2025-03-01");
    let assert_warns = |home: &Home, cause: &str| {
        let resumed = home.ok("resume c1");
        resumed
            .has("could not fetch")
            .has(cause)
            .has("claude --resume c1");
    };
    remote.host.remove("history.git");
    assert_warns(&home, "cannot reach");

    // A script stands in for ssh, so no connection is made.
    let path = remote.path().display().to_string();
    let rewrite = format!("[url \"mock.invalid:history\"]\ninsteadOf = {path}\n");
    home.write(".gitconfig", rewrite);
    home.set("GIT_SSH", home.path("bin/mock"))
        .set("GIT_SSH_VARIANT", "simple");
    let ask =
        r#"[ "$SSH_ASKPASS_REQUIRE" = force ] && ! "$SSH_ASKPASS" && echo 'Permission denied' >&2"#;
    install_script(&home, "mock", ask);
    assert_warns(&home, "Permission denied");
    install_script(&home, "mock", "while echo waiting >&2; do sleep 0.1; done");
    assert_warns(&home, "timed out");
    home.ok("sync status").lacks("timed out");
}
