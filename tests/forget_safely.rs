//! Tests that `deja forget` takes only what was named, and succeeds only when all of it is gone.

use std::process::Stdio;

use insta::assert_snapshot;
use serde_json::json;

use crate::support::{Claude, Home, Kimi, NONE, Remote, SessionBuilder};

const ARCHIVE: &str = ".local/share/deja/archive";

fn save(home: &Home, id: &str, folder: &str, prompt: &str) {
    Kimi::new(id, folder).turn(prompt, "Done.").save(home);
}

/// Saves a Claude Code session with one subagent, whose id is always `a1`.
fn save_with_subagent(home: &Home, id: &str, task: &str) {
    Claude::new(id, "shop").turn("Delegate", "Done.").save(home);
    let record = json!({
        "type": "user", "uuid": format!("{id}-task"), "sessionId": id, "isSidechain": true,
        "cwd": home.path("shop"), "timestamp": "2025-03-01T10:00:00Z",
        "message": {"role": "user", "content": task},
    });
    let log = format!(".claude/projects/shop/{id}/subagents/agent-a1.jsonl");
    home.write(log, format!("{record}\n"));
}

fn recalled(home: &Home) -> String {
    let event = json!({"session_id": "now", "cwd": home.path("shop")});
    home.pipe("hook-context --plain", event.to_string()).stdout
}

#[test]
fn a_partial_or_blank_name_deletes_nothing() {
    let home = Home::new();
    home.git("storefront", "init");
    home.mkdir("storefront/docs");
    save(&home, "s1", "storefront", "Add tax");
    home.run("forget --project store --yes")
        .has("did you mean storefront")
        .has("[exit 1]");
    for args in [
        "--project ' '",
        "--project ./storefront/docs",
        "--project ./storefront/dosc",
        "--project store --all-matches",
        "--session ''",
        "''",
        "--unforget ''",
        "--before 1d --agent ''",
        "--before 1d --agent kimmy",
        "--before 6m",
    ] {
        home.run(&format!("forget {args} --yes")).has("[exit 1]");
    }
    home.run("project split store").has("did you mean");
    home.run("project merge store storefront")
        .has("did you mean");
    assert_eq!(home.ids(), ["s1"]);
    home.ok("forget --project ./storefront/ --yes");
    assert_eq!(home.ids(), NONE);
}

#[test]
fn a_repeated_command_never_moves_on_to_another_session() {
    let home = Home::new();
    for id in ["s1", "s10", "s100", "t55"] {
        save(&home, id, "shop", "Add tax");
    }
    home.ok("forget s1 t5 --yes").has("Forgot 2 sessions");
    assert_snapshot!(home.ok("forget s1 --yes"), @"kimi:s1 was forgotten earlier.");
    save(&home, "t56", "shop", "Add shipping");
    assert_snapshot!(home.run("forget t5 --yes"), @r#"
    [stderr] deja: "t5" fits 2 sessions, so nothing was changed; give more of the id:
    [stderr]   kimi:t56  Add shipping
    [stderr]   kimi:t55  (forgotten)
    [exit 1]
    "#);
    home.ok("forget --session s10 --yes");
    home.ok("forget --unforget s1").has("is archived again");
    home.ok("forget --unforget s1").has("is not forgotten");
    assert_eq!(home.ids(), ["s1", "s100", "t56"]);

    Claude::new("s1", "shop")
        .turn("Add a logo", "Done.")
        .save(&home);
    home.run("forget s1 --yes").has("fits 2 sessions");
    home.ok("forget kimi:s1 --yes");
    home.run("forget s1 --yes").has("fits 2 sessions");
    home.ok("show s1").has("Add a logo");
}

#[test]
fn a_repeated_command_never_moves_on_to_another_project() {
    let home = Home::new();
    save(&home, "s1", "work/blog", "Add a feed");
    save(&home, "s2", "blogroll", "Add links");
    home.ok("forget --project blog --yes");
    home.ok("forget --project blog --yes")
        .has("was forgotten earlier");
    save(&home, "s3", "hobby/blog", "Add photos");
    home.run("forget --project Blog --yes")
        .has("stood for another project");
    assert_eq!(home.ids(), ["s2", "s3"]);
}

#[test]
fn a_sentence_that_starts_with_forget_is_a_search() {
    let home = Home::new();
    save(&home, "s1", "shop", "Forget about the cache for now");
    for words in [
        "about the cache",
        "cache --limit 3",
        "the cache --project shop",
    ] {
        home.ok(&format!("forget {words}")).has("s1");
    }
    home.run("forget s1").has("pass --yes");
    home.run("forget the cache --yes")
        .has("no session has the id");
    assert_eq!(home.ids(), ["s1"]);
}

#[test]
fn a_change_is_finished_although_nobody_reads_the_output() {
    let remote = Remote::new(true);
    let [home] = remote.machines(["laptop"]);
    save(&home, "s1", "shop", "Patch the zeppelin");
    home.ok("sync");
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = home.deja("forget s1 --yes");
    let status = command.stdout(writer).stderr(Stdio::null()).status();
    assert!(status.unwrap().success());
    assert!(!home.any_object_contains("zeppelin") && !remote.any_object_contains("zeppelin", None));
}

#[test]
fn subagents_with_one_id_go_only_with_their_own_parent() {
    let home = Home::new();
    save_with_subagent(&home, "p1", "Patch the zeppelin");
    save_with_subagent(&home, "p2", "Paint the submarine");
    assert_eq!(home.ids(), ["a1", "p1", "p2", "p2:a1"]);
    home.ok("forget p1 --yes").lacks("submarine");
    save_with_subagent(&home, "p3", "Tune the tractor");
    home.remove(".cache");
    assert_eq!(home.ids(), ["p2", "p2:a1", "p3", "p3:a1"]);
    home.ok("forget p2 --yes");
    assert!(!home.any_object_contains("zeppelin") && !home.any_object_contains("submarine"));
    home.ok("show p3:a1").has("tractor");
}

#[test]
fn a_subagent_with_the_same_id_on_another_machine_is_kept() {
    let remote = Remote::new(true);
    let [laptop, desktop] = remote.machines(["laptop", "desktop"]);
    save_with_subagent(&laptop, "p1", "Patch the zeppelin");
    save_with_subagent(&desktop, "p2", "Paint the submarine");
    desktop.ok("snapshot");
    desktop.remove_sources_and_cache();
    laptop.ok("sync");
    laptop.ok("forget p1 --yes");
    for home in [&desktop, &laptop] {
        home.ok("sync");
        home.ok("show a1").has("submarine");
        assert!(!home.any_object_contains("zeppelin"));
    }
}

#[test]
fn a_damaged_project_is_named_and_purged_later() {
    let home = Home::new();
    save(&home, "s1", "shop", "Patch the zeppelin");
    save(&home, "s2", "blog", "Praise the submarine");
    save(&home, "s3", "blog", "Add a feed");
    home.ok("snapshot");
    assert!(recalled(&home).contains("zeppelin"));
    let is_blog_pack = |file: &std::path::PathBuf| {
        file.to_string_lossy().contains("/blog-")
            && file.extension().is_some_and(|end| end == "pack")
    };
    let pack = home.files(ARCHIVE).into_iter().find(is_blog_pack).unwrap();
    let bytes = std::fs::read(&pack).unwrap();
    home.write(&pack, "");

    home.run("forget s1 s2 --yes")
        .has("the project blog-")
        .has("[exit 1]");
    assert!(!recalled(&home).contains("zeppelin"));
    home.run("search zeppelin submarine")
        .lacks("s1 ")
        .lacks("s2 ");
    home.write(&pack, bytes);
    home.ok("forget s1 s2 --yes");
    assert!(!home.any_object_contains("zeppelin") && !home.any_object_contains("submarine"));
    assert_eq!(home.ids(), ["s3"]);
}

#[test]
fn hooks_do_not_recall_what_a_killed_purge_has_left() {
    let (home, before) = (Home::new(), Home::new());
    save(&home, "s1", "shop", "Patch the zeppelin");
    save(&home, "s2", "shop", "Add tax");
    home.ok("snapshot");
    before.copy(home.path(""), "");
    home.ok("forget s1 --yes");
    for folder in [ARCHIVE, ".cache"] {
        home.remove(folder);
        home.copy(before.path(folder), folder);
    }
    home.remove(".local/share/deja/purged");
    let text = recalled(&home);
    assert!(
        text.contains("Add tax") && !text.contains("zeppelin"),
        "{text}"
    );
}

#[test]
fn a_restored_repository_is_purged_again() {
    let (home, backup) = (Home::new(), Home::new());
    save(&home, "s1", "shop", "Patch the zeppelin");
    save(&home, "s2", "shop", "The door code is marmalade-42");
    home.ok("snapshot");
    backup.copy(home.path(ARCHIVE), "archive");
    home.ok("forget s1 --yes");
    home.pipe("scrub", "marmalade-42").success();
    home.copy(backup.path("archive"), ARCHIVE);
    assert_eq!(home.ids(), ["s2"]);
    assert!(!home.any_object_contains("zeppelin") && !home.any_object_contains("marmalade"));

    // deja's own commits cause no further purge, which would drop the history.
    save(&home, "s3", "shop", "Add tax");
    home.ok("snapshot");
    home.ok("snapshot");
    let repository = std::fs::read_dir(home.path(ARCHIVE))
        .unwrap()
        .next()
        .unwrap();
    let count = home.git(repository.unwrap().path(), "rev-list --count main");
    assert_eq!(count.trim(), "2");
}

#[test]
fn sync_goes_on_when_the_remote_refuses_force_pushes() {
    for plain in [false, true] {
        let remote = Remote::new(plain);
        remote.git("config receive.denyNonFastForwards true");
        let [laptop, desktop] = remote.machines(["laptop", "desktop"]);
        save(&laptop, "s1", "shop", "Patch the zeppelin");
        laptop.ok("sync");
        desktop.ok("sync");
        laptop
            .run("forget s1 --yes")
            .has(&format!("earlier commits of deja/{}", laptop.machine_id()))
            .has("[exit 1]");
        laptop.ok("sync status").has("has not reached the remote");

        save(&laptop, "s2", "shop", "Add tax");
        laptop.ok("sync --unattended").has("Sent 1 session");
        desktop.ok("sync").has("allow force-pushes");
        let new = Home::new();
        remote.join(&new, Some(&laptop));
        for home in [&laptop, &desktop, &new] {
            assert_eq!(home.ids(), ["s2"]);
            assert!(!home.any_object_contains("zeppelin"));
        }
        assert!(remote.any_object_contains("zeppelin", Some(&laptop)));

        remote.git("config receive.denyNonFastForwards false");
        desktop.ok("sync").lacks("force-push");
        assert!(!remote.any_object_contains("zeppelin", Some(&laptop)));
        laptop.ok("sync").lacks("force-push").lacks("new id");
    }
}
