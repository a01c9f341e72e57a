//! Tests which directories count as one project, with real git checkouts.

use std::fs;

use insta::assert_snapshot;
use serde_json::json;

use crate::support::{Home, Kimi, SessionBuilder, items, text};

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
