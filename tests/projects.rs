//! Tests which directories count as one project, with real git checkouts.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::support::{Claude, Home, Kimi, SessionBuilder, items, text};

fn create_checkout(home: &Home, folder: &str) {
    home.git(folder, "init -q -b main");
    home.git(folder, &format!("commit -q --allow-empty -m {folder}"));
}

fn archive_session_in(home: &Home, id: &str, folder: &str) {
    home.mkdir(folder);
    Kimi::new(id, folder).turn("Work", "Done.").save(home);
    home.ok("snapshot");
}

/// Returns the ids of the sessions that `deja log` lists in a folder.
fn ids_logged_in(home: &mut Home, folder: &str) -> String {
    let log = home.cd(folder).json("log --json");
    let ids = items(&log["sessions"]).iter().map(|s| text(&s["id"]));
    ids.collect::<Vec<_>>().join(" ")
}

/// Saves a session on a branch, in a folder that need not exist. It runs each command in `steps`.
fn save_session(home: &Home, id: &str, folder: &str, branch: &str, steps: &[(&str, &str)]) {
    let mut session = Claude::new(id, folder);
    let prompt = json!({"role": "user", "content": "Work"});
    session.record(json!({"type": "user", "gitBranch": branch, "message": prompt}));
    for (command, output) in steps {
        session.bash(command, output);
    }
    session.assistant("Done.").save(home);
}

/// Saves a Codex session whose header holds `git`. `id` is one hexadecimal digit.
fn save_codex_session(home: &Home, id: &str, folder: &str, git: Value) {
    let id = format!("{id}0000000-0000-7000-8000-000000000000");
    let header = json!({"id": id, "cwd": home.path(folder), "git": git});
    let content = json!([{"type": "input_text", "text": "Work"}]);
    let prompt = json!({"type": "message", "role": "user", "content": content});
    let lines = [("session_meta", header), ("response_item", prompt)].map(|(kind, payload)| {
        let record = json!({"timestamp": "2025-03-01T09:00:00Z", "type": kind, "payload": payload});
        format!("{record}\n")
    });
    let path = format!(".codex/sessions/2025/03/01/rollout-2025-03-01T09-00-00-{id}.jsonl");
    home.write(path, lines.concat());
}

fn head_commit(home: &Home, folder: &str) -> String {
    let mut git = home.command("git");
    git.current_dir(home.path(folder))
        .args(["rev-parse", "HEAD"]);
    let output = git.output().unwrap().stdout;
    String::from_utf8(output).unwrap().trim().to_owned()
}

fn add_and_remove_worktree(home: &Home, checkout: &str, folder: &str, options: &str) {
    let path = home.path(folder);
    home.git(checkout, &format!("worktree add -q {options} {path:?}"));
    home.git(checkout, &format!("worktree remove {path:?}"));
}

/// Lists each project's name with the first letters of its sessions' ids, as in `blog=c shop=ab`.
fn projects(home: &Home) -> String {
    let mut letters: BTreeMap<String, BTreeSet<char>> = BTreeMap::new();
    for session in items(&home.json("last 99 --json")["sessions"]) {
        let project = letters.entry(text(&session["project"]).to_owned());
        project
            .or_default()
            .extend(text(&session["id"]).chars().next());
    }
    let describe = |(name, ids)| format!("{name}={}", String::from_iter(ids));
    let entries: Vec<_> = letters.into_iter().map(describe).collect();
    entries.join(" ")
}

#[test]
fn worktrees_subfolders_and_links_belong_to_the_checkouts_project() {
    let mut home = Home::new();
    create_checkout(&home, "shop");
    home.git("shop", "worktree add -q ../tax");
    std::os::unix::fs::symlink("shop", home.path("link")).unwrap();
    for (id, folder) in [
        ("a", "tax"),
        ("b", "shop/src"),
        ("c", "link"),
        ("d", "shop"),
    ] {
        archive_session_in(&home, id, folder);
    }
    assert_eq!(home.repositories().len(), 1);
    assert_eq!(home.session("a")["project"], "shop");
    assert_eq!(ids_logged_in(&mut home, "tax/docs"), "a b c d");
}

#[test]
fn a_moved_checkout_keeps_its_history_and_another_in_its_place_starts_anew() {
    let mut home = Home::new();
    create_checkout(&home, "shop");
    archive_session_in(&home, "a", "shop");
    fs::rename(home.path("shop"), home.path("store")).unwrap();
    assert_eq!(ids_logged_in(&mut home, "store"), "a");
    archive_session_in(&home, "b", "store");
    create_checkout(&home, "other");
    fs::rename(home.path("other"), home.path("shop")).unwrap();
    archive_session_in(&home, "c", "shop");
    assert_eq!(ids_logged_in(&mut home, "store"), "a b");
    assert_eq!(ids_logged_in(&mut home, "shop"), "c");
}

#[test]
fn a_remote_added_later_joins_the_clones_and_its_password_is_not_kept() {
    let mut home = Home::new();
    create_checkout(&home, "shop");
    archive_session_in(&home, "a", "shop");
    create_checkout(&home, "clone");
    home.git("clone", "remote add origin git@git.example:acme/shop.git");
    archive_session_in(&home, "b", "clone");
    assert_eq!(ids_logged_in(&mut home, "shop"), "a");

    let remote = "https://sam:hunter2@git.example/acme/shop";
    home.git("shop", &format!("remote add origin {remote}"));
    archive_session_in(&home, "c", "shop");
    assert_eq!(ids_logged_in(&mut home, "shop"), "a b c");
    assert_eq!(ids_logged_in(&mut home, "clone"), "a b c");
    assert!(!home.archive_or_cache_contains("hunter2"));
}

#[test]
fn two_projects_from_one_template_stay_apart() {
    let mut home = Home::new();
    create_checkout(&home, "template");
    for name in ["shop", "blog"] {
        home.git("", &format!("clone -q template {name}"));
        let remote = format!("remote set-url origin git@git.example:acme/{name}");
        home.git(name, &remote);
        archive_session_in(&home, name, name);
    }
    assert_eq!(ids_logged_in(&mut home, "shop"), "shop");
}

#[test]
fn dotfiles_in_git_do_not_make_the_home_one_project() {
    let mut home = Home::new();
    create_checkout(&home, ".");
    archive_session_in(&home, "a", "shop");
    archive_session_in(&home, "b", "blog");
    assert_eq!(ids_logged_in(&mut home, "shop"), "a");
}

#[test]
fn a_merge_moves_nothing_outlives_the_cache_and_can_be_undone() {
    let mut home = Home::new();
    archive_session_in(&home, "a", "shop");
    archive_session_in(&home, "b", "store");
    let archived = home.archived_files();
    assert_snapshot!(home.ok("project merge store shop"), @"Merge store-030f187a37 into shop-8f3efdf5d4: done.");
    home.remove(".cache");
    assert_snapshot!(home.ok("project list"), @"shop-8f3efdf5d4  shop  2 sessions  long ago  ~/shop, ~/store");
    assert_eq!(ids_logged_in(&mut home, "store"), "a b");
    assert_snapshot!(home.run("project merge shop store"), @"
    [stderr] deja: those are one project already
    [exit 1]
    ");

    home.ok("project split shop");
    assert_eq!(ids_logged_in(&mut home, "store"), "b");
    assert_eq!(home.archived_files(), archived);
    home.git(".local/share/deja/catalog.git", "fsck --strict");
}

#[test]
fn a_repository_cloned_into_another_home_is_read_and_added_to() {
    let (laptop, mut desktop) = (Home::new(), Home::new());
    archive_session_in(&laptop, "a", "shop");
    let clone = format!("clone -q --bare --no-local {:?}", laptop.repository());
    desktop.git(".local/share/deja/archive", &clone);
    desktop.set("DEJA_MACHINE", "desktop");
    archive_session_in(&desktop, "b", "shop");

    assert_eq!(ids_logged_in(&mut desktop, "shop"), "a b");
    assert_eq!(desktop.repositories().len(), 1);
    assert_eq!(
        desktop.session("a")["source"],
        json!({"origin": "imported"})
    );
    assert_eq!(desktop.search_ids("work --from laptop"), ["a"]);
    assert_eq!(desktop.search_ids("work --machine local"), ["b"]);
    desktop.assert_intact();
}

#[test]
fn deleted_worktrees_join_their_checkout_whichever_is_seen_first() {
    for is_checkout_first in [true, false] {
        let home = Home::new();
        create_checkout(&home, "mill");
        home.git("mill", "remote add origin git@git.example:acme/mill.git");
        if is_checkout_first {
            archive_session_in(&home, "a", "mill");
        }
        for (id, folder, branch) in [
            ("b", "mill-2", "fix/gears"),
            ("c", "trees/sails", "sam/sails"),
            ("d", "conductor/workspaces/mill/oslo", "sam/flour"),
            ("g", "mill.worktrees/brakes", "brakes"),
        ] {
            add_and_remove_worktree(&home, "mill", folder, &format!("-b {branch}"));
            save_session(&home, id, folder, branch, &[]);
        }
        save_session(&home, "h", ".cursor/worktrees/mill/x7", "HEAD", &[]);
        home.git("mill", "worktree add -q --detach ../unpruned");
        home.remove("unpruned");
        save_session(&home, "i", "unpruned", "HEAD", &[]);
        let remote = json!({"repository_url": "https://git.example/Acme/mill"});
        save_codex_session(&home, "e", "scratch/one", remote);
        let commit = json!({"commit_hash": head_commit(&home, "mill")});
        save_codex_session(&home, "f", "scratch/two", commit);
        home.ok("snapshot");
        if !is_checkout_first {
            archive_session_in(&home, "a", "mill");
        }
        assert_eq!(projects(&home), "mill=abcdefghi");
        home.remove_sources_and_cache();
        assert_eq!(projects(&home), "mill=abcdefghi");
    }
}

#[test]
fn a_checkout_without_sessions_finds_those_of_its_deleted_worktrees() {
    let mut home = Home::new();
    create_checkout(&home, "mill");
    for (id, branch) in [("a", "gears"), ("b", "sails")] {
        let folder = format!("mill-{branch}");
        add_and_remove_worktree(&home, "mill", &folder, &format!("-b {branch}"));
        save_session(&home, id, &folder, branch, &[]);
    }
    assert_eq!(ids_logged_in(&mut home, "mill"), "a b");
}

#[test]
fn a_deleted_folder_with_a_similar_name_stays_apart() {
    let home = Home::new();
    create_checkout(&home, "mill");
    home.git("mill", "remote add origin git@git.example:acme/mill.git");
    home.git("mill", "checkout -q -b ticket-7");
    home.git("mill", "checkout -q main");
    archive_session_in(&home, "a", "mill");
    save_session(&home, "b", "mill-admin", "main", &[]);
    save_session(&home, "c", "mill-docs", "ticket-7", &[]);
    save_session(&home, "d", "other/mill", "ticket-7", &[]);
    let url = "git@git.example:rival/mill.git";
    let fork = json!({"repository_url": url, "commit_hash": head_commit(&home, "mill")});
    save_codex_session(&home, "e", ".codex/worktrees/9f/mill", fork);
    assert_snapshot!(projects(&home), @"acme/mill=a mill-admin=b mill-docs=c other/mill=d rival/mill=e");
}

#[test]
fn a_worktree_that_fits_two_checkouts_joins_neither() {
    let home = Home::new();
    for (id, folder) in [("a", "north/api"), ("b", "south/api")] {
        create_checkout(&home, folder);
        archive_session_in(&home, id, folder);
        if id == "a" {
            save_session(&home, "c", ".cursor/worktrees/api/x7", "HEAD", &[]);
            assert_eq!(projects(&home), "api=ac");
        }
    }
    add_and_remove_worktree(&home, "south/api", ".cursor/worktrees/api/y8", "-b quota");
    save_session(&home, "d", ".cursor/worktrees/api/y8", "quota", &[]);
    assert_eq!(projects(&home), "north/api=a south/api=bd x7=c");
    assert_eq!(home.search_ids("work --project north/api"), ["a"]);
    let both = home.json("last 9 --project api --json");
    assert_eq!(items(&both["sessions"]).len(), 3);
}

#[test]
fn a_recorded_remote_tells_apart_the_repositories_that_one_path_has_held() {
    let home = Home::new();
    create_checkout(&home, "work");
    home.git("work", "remote add origin git@git.example:acme/mill.git");
    archive_session_in(&home, "a", "work");
    let url = "https://sam:hunter2@git.example/acme/barn.git";
    let earlier = json!({"repository_url": url, "commit_hash": "ab".repeat(20)});
    save_codex_session(&home, "b", "work", earlier);
    let url = "git@git.example:acme/old-name.git";
    let renamed = json!({"repository_url": url, "commit_hash": head_commit(&home, "work")});
    save_codex_session(&home, "c", "work", renamed);
    assert_eq!(projects(&home), "acme/barn=b acme/mill=ac");
    assert!(!home.archive_or_cache_contains("hunter2"));
}

#[test]
fn aliases_of_a_remote_are_one_project() {
    let home = Home::new();
    home.write(".ssh/config", "\u{feff}Include hosts/*.conf\r\n");
    let hosts = "Host *-job !not-job\n  hostname = \"git.example\" # Work\nHost git\n HostName %h.example\n";
    home.write(".ssh/hosts/work.conf", hosts);
    home.append(".gitconfig", "[include]\npath = short.inc\n");
    home.write(
        "short.inc",
        "[url \"git@my-job:acme/\"]\ninsteadOf = acme:\n",
    );
    for (id, url) in [
        ("a", "https://git.example:8443/acme/mill/"),
        ("b", "git@my-job:acme/mill.git"),
        ("c", "ssh://git:2222/acme/mill"),
        ("d", "acme:mill"),
        ("e", "git@not-job:acme/mill.git"),
    ] {
        create_checkout(&home, id);
        home.git(id, &format!("remote add origin {url}"));
        archive_session_in(&home, id, id);
    }
    assert_eq!(projects(&home), "a=abcd e=e");
}

#[test]
fn an_alias_that_is_defined_later_joins_what_is_archived() {
    let home = Home::new();
    for (id, host) in [("a", "github.com"), ("b", "job")] {
        let folder = format!("{id}/mill");
        create_checkout(&home, &folder);
        home.git(&folder, &format!("remote add origin git@{host}:acme/mill"));
        archive_session_in(&home, id, &folder);
    }
    assert_eq!(projects(&home), "github.com/acme/mill=a job/acme/mill=b");
    home.write(
        ".ssh/config",
        "Host job\nHostName ssh.github.com\nPort 443\n",
    );
    assert_eq!(projects(&home), "mill=ab");
}

#[test]
fn reftable_and_sha256_checkouts_are_recognised_after_a_move() {
    for format in ["--ref-format=reftable", "--object-format=sha256"] {
        let home = Home::new();
        let mut init = home.command("git");
        init.args(["init", "-q", "-b", "gears", format])
            .arg(home.path("mill"));
        if !init.output().unwrap().status.success() {
            // Git has had reftable only since version 2.45.
            continue;
        }
        home.git("mill", "commit -q --allow-empty -m Start");
        let mut running = Claude::new("a", "mill");
        let prompt = json!({"role": "user", "content": "Work"});
        let time = jiff::Timestamp::now();
        running.record(
            json!({"type": "user", "timestamp": time, "gitBranch": null, "message": prompt}),
        );
        running.save(&home);
        home.ok("snapshot");
        assert_eq!(home.session("a")["branches"], json!(["gears"]));
        fs::rename(home.path("mill"), home.path("barn")).unwrap();
        archive_session_in(&home, "b", "barn");
        assert_eq!(projects(&home), "mill=ab");
    }
}

#[test]
fn the_worktrees_of_a_bare_repository_are_one_project() {
    let home = Home::new();
    create_checkout(&home, "seed");
    home.git("", "clone -q --bare seed mill.git");
    home.git("mill.git", "remote remove origin");
    home.git("mill.git", "worktree add -q ../live main");
    archive_session_in(&home, "a", "live");
    for (id, folder, branch) in [
        ("b", "mill.git/gears", "gears"),
        ("c", "mill-sails", "sails"),
    ] {
        add_and_remove_worktree(&home, "mill.git", folder, &format!("-b {branch}"));
        save_session(&home, id, folder, branch, &[]);
    }
    assert_eq!(projects(&home), "mill=abc");
}

#[test]
fn folders_from_other_machines_are_grouped_by_what_git_printed() {
    let mut home = Home::new();
    let push = ("git push", "To git.example:acme/mill.git\n");
    let commit = ("git commit -m Oil", "[main 1a2b3c4] Oil\n");
    let log = ("git log --oneline", "1a2b3c4 Oil\n5d6e7f8 Start\n");
    let template_log = ("git log --oneline", "9a9a9a9 Start\n8b8b8b8 Empty\n");
    let fetch = ("git fetch origin", "From https://git.example/acme/mill\n");
    let elsewhere = ("cd ../mill && git push", push.1);
    let upstream = ("git fetch upstream", fetch.1);
    save_session(&home, "a", "/srv/ann/mill", "main", &[push, commit, log]);
    save_session(&home, "b", "/srv/bo/mill", "main", &[fetch]);
    save_session(&home, "c", "/srv/cy/mill", "main", &[log]);
    save_session(
        &home,
        "d",
        "/srv/di/mill",
        "main",
        &[template_log, elsewhere],
    );
    save_session(
        &home,
        "e",
        "/srv/ed/mill",
        "main",
        &[template_log, upstream],
    );
    assert_eq!(projects(&home), "acme/mill=abc di/mill=d ed/mill=e");

    create_checkout(&home, "fresh");
    home.git("fresh", "remote add origin git@git.example:acme/mill");
    assert_eq!(ids_logged_in(&mut home, "fresh"), "a b c");
}

#[test]
fn a_fresh_clone_can_be_merged_before_it_has_sessions() {
    for command in ["project merge mill .", "project merge . mill"] {
        let mut home = Home::new();
        save_session(&home, "a", "/srv/ann/mill", "main", &[]);
        create_checkout(&home, "fresh");
        assert_eq!(ids_logged_in(&mut home, "fresh"), "");
        home.ok(command);
        assert_eq!(ids_logged_in(&mut home, "fresh"), "a");
        home.cd("").assert_intact();
    }
}

#[test]
fn excluding_a_checkout_keeps_out_its_deleted_worktrees() {
    for rule in ["~/clients/mill", "~/clients", "~/clients/*", "clients/mill"] {
        let home = Home::new();
        create_checkout(&home, "clients/mill");
        home.git(
            "clients/mill",
            "remote add origin git@git.example:acme/mill.git",
        );
        home.write(".config/deja/exclude", rule);
        save_session(&home, "a", "clients/mill", "main", &[]);
        save_session(&home, "b", "blog", "main", &[]);
        for (id, folder, branch) in [
            ("c", "clients/mill-2", "gears"),
            ("d", "trees/sails", "sails"),
        ] {
            add_and_remove_worktree(&home, "clients/mill", folder, &format!("-b {branch}"));
            save_session(&home, id, folder, branch, &[]);
        }
        let remote = json!({"repository_url": "https://git.example/acme/mill"});
        save_codex_session(&home, "e", ".codex/worktrees/9f/mill", remote);
        save_session(&home, "f", ".cursor/worktrees/mill/x7", "HEAD", &[]);
        assert_eq!(projects(&home), "blog=b", "{rule}");
        assert_eq!(home.repositories().len(), 1, "{rule}");
    }
}

#[test]
fn excluding_a_checkout_without_sessions_hides_a_deleted_worktree_with_its_remote() {
    let home = Home::new();
    create_checkout(&home, "clients/mill");
    home.git(
        "clients/mill",
        "remote add origin git@git.example:acme/mill.git",
    );
    let remote = json!({"repository_url": "https://git.example/acme/mill"});
    save_codex_session(&home, "e", ".codex/worktrees/9f/mill", remote);
    save_session(&home, "b", "blog", "main", &[]);
    assert_eq!(home.ids().len(), 2);
    home.ok("exclude ~/clients")
        .has("1 archived session (mill)");
    assert_eq!(home.ids(), ["b"]);
}

#[test]
fn excluding_a_checkout_later_hides_its_deleted_worktrees() {
    let home = Home::new();
    create_checkout(&home, "clients/mill");
    archive_session_in(&home, "a", "clients/mill");
    add_and_remove_worktree(&home, "clients/mill", "trees/sails", "-b sails");
    save_session(&home, "b", "trees/sails", "sails", &[]);
    save_session(&home, "c", "blog", "main", &[]);
    assert_eq!(projects(&home), "blog=c mill=ab");
    home.write(".config/deja/exclude", "~/clients/mill");
    assert_eq!(projects(&home), "blog=c");
}

#[test]
fn forget_refuses_a_name_that_fits_part_of_a_project_or_several() {
    let home = Home::new();
    for (id, folder) in [("a", "north/api"), ("b", "south/api")] {
        create_checkout(&home, folder);
        archive_session_in(&home, id, folder);
    }
    add_and_remove_worktree(&home, "north/api", "north/api-tax", "-b tax");
    save_session(&home, "c", "north/api-tax", "tax", &[]);
    for name in ["api", "api-tax", "~/north/api-tax", "~/north/api/typo"] {
        let output = home.run(&format!("forget --project {name} --yes"));
        assert!(output.to_string().contains("north/api ("), "{output}");
        assert_eq!(projects(&home), "north/api=ac south/api=b");
    }
    home.ok("forget --project north/api --yes");
    home.run("forget --project north/api --yes");
    let remaining = home.json("last 9 --json");
    assert_eq!(items(&remaining["sessions"]).len(), 1);
    assert_eq!(remaining["sessions"][0]["id"], "b");
}
