//! Tests names, stars, tags and pinned notes on one machine.

use insta::assert_snapshot;
use serde_json::json;

use crate::support::{Claude, Home, Kimi, NONE, SessionBuilder, text};

const DEPLOY: &str = "3f9a61c2-0000-4000-8000-000000000001";
const ROLLBACK: &str = "77b0e4d1-0000-4000-8000-000000000002";

fn home_with_two_sessions() -> Home {
    let mut home = Home::new();
    Claude::new(DEPLOY, "shop")
        .turn("Deploy the zeppelin", "Deployed.")
        .save(&home);
    Claude::new(ROLLBACK, "shop")
        .on("2025-02-02")
        .turn(
            "Roll back the zeppelin: the name of the config flag broke the release process",
            "The star wars parser is fine. Pin down the tag release process next.",
        )
        .save(&home);
    home.mkdir("shop");
    home.cd("shop");
    home
}

/// Runs a command that saves a note, and returns the note's id.
pub fn save_note(home: &Home, args: &str) -> String {
    home.ok(args).stdout.split(' ').nth(2).unwrap().to_owned()
}

/// Returns what a session that starts in `shop` is told.
pub fn overview(home: &Home) -> String {
    let event = json!({"cwd": home.path("shop")}).to_string();
    home.pipe("hook-context --plain", event).success().stdout
}

#[test]
fn labels_are_shown_filter_sessions_and_outlive_the_sources_and_the_cache() {
    let home = home_with_two_sessions();
    assert_snapshot!(home.ok("name 3f9a61c2 Pelican launch"), @"3f9a61c2 is named Pelican launch.");
    assert_snapshot!(home.ok("star 'pelican launch'"), @"3f9a61c2 is starred.");
    assert_snapshot!(home.ok("tag 3f9a '#Incident' billing"), @"3f9a61c2 is tagged #incident #billing.");
    home.ok("tag 77b0e4d1 incident");
    Claude::new(DEPLOY, "shop")
        .on("2025-03-03")
        .turn("And the basket?", "Done.")
        .save(&home);
    home.ok("index --rebuild");
    home.remove_sources_and_cache();

    home.ok("log")
        .has("★ Pelican launch: Deploy the zeppelin #incident #billing");
    home.ok("zeppelin").has("★ Pelican launch: Deploy");
    let session = home.session(DEPLOY);
    assert_eq!(
        json!([session["name"], session["starred"], session["tags"]]),
        json!(["Pelican launch", true, ["incident", "billing"]])
    );
    assert_eq!(home.ids(), [DEPLOY, ROLLBACK]);
    assert_eq!(home.search_ids("zeppelin --starred"), [DEPLOY]);
    assert_eq!(
        home.search_ids("zeppelin --tag INCIDENT"),
        [DEPLOY, ROLLBACK]
    );
    assert_eq!(
        home.search_ids("zeppelin --tag incident --tag billing"),
        [DEPLOY]
    );
    assert_eq!(home.search_ids("pelican"), [DEPLOY]);
    home.ok("log --tag incidnet").has("No session has the tag");
    assert_snapshot!(home.ok("tag --list"), @"
    billing   1 session
    incident  2 sessions
    ");
    home.ok("name --list").has("3f9a61c2").lacks("77b0e4d1");
    assert_eq!(home.json("star --list --json")["sessions"][0]["id"], DEPLOY);
    home.ok("verify").has("2 sessions");

    home.run("untag 3f9a61c2 billing nothing")
        .has("has no tag \"nothing\"");
    assert_snapshot!(home.ok("untag 3f9a61c2 billing"), @"3f9a61c2 is tagged #incident.");
    home.ok("unstar 3f9a61c2");
    home.ok("name 3f9a61c2 --remove");
    assert_eq!(home.search_ids("zeppelin --starred"), NONE);
    assert_eq!(home.search_ids("pelican"), NONE);
    assert_eq!(home.search_ids("basket"), [DEPLOY]);
    home.assert_intact();
}

#[test]
fn a_name_works_wherever_an_id_does() {
    let home = home_with_two_sessions();
    home.ok("name 3f9a61c2 flag");
    for command in ["show", "ctx", "handoff", "share", "export", "log --session"] {
        home.ok(&format!("{command} flag"))
            .has("Deploy the zeppelin")
            .lacks("Roll back");
    }
    home.ok("resume flag").has(DEPLOY);
    home.ok("mute flag").has("3f9a61c2 is muted");
    // The other session has the word in its title and its text.
    let best = &home.json("flag --json")["hits"][0];
    assert_eq!(text(&best["session"]["id"]), DEPLOY);

    home.run("forget flag").has("flag: Deploy the zeppelin");
    home.ok("forget flag --yes").has("Forgot 1 session");
    assert_eq!(home.ids(), [ROLLBACK]);
    home.run("show flag").has("[exit 1]");
}

#[test]
fn a_name_is_never_an_id_and_is_not_taken_silently() {
    let home = home_with_two_sessions();
    Kimi::new("session_661f0781-0132-4bf7", "shop")
        .turn("Hello", "Hi.")
        .save(&home);
    for name in ["77b0e4d1", "cafe", "2026-03", "session", "claude:77b0"] {
        home.run(&format!("name 3f9a61c2 {name}"))
            .has("could be taken for a session ID");
    }
    home.run("name 3f9a61c2 ' '").has("is empty");
    home.run("name 3f9a61c2 -- --json")
        .has("cannot start with a dash");
    home.run("name 3f9a61c2 'a\u{1b}[2Jz'")
        .has("control characters");
    home.run(&format!("name 3f9a61c2 {}", "x".repeat(101)))
        .has("at most 100");

    home.ok("name 3f9a61c2 launch");
    home.run("name 77b0e4d1 LAUNCH")
        .has("session 3f9a61c2 has the name")
        .has("[exit 1]");
    home.ok("name 77b0e4d1 launch --force")
        .has("3f9a61c2 no longer has that name");
    assert_eq!(home.session("launch")["id"], ROLLBACK);
    home.ok("name 3f9a61c2").has("has no name");
}

#[test]
fn words_that_name_no_session_are_a_search_and_an_unknown_id_is_an_error() {
    let home = home_with_two_sessions();
    for words in [
        "name of the config flag",
        "star wars parser",
        "tag release process",
        "tag 3 release process",
        "pin down the release",
        "name",
        "tag release --since 2020-01-01 -kafka",
    ] {
        let hits = home.json(&format!("{words} --json"));
        assert_eq!(hits["hits"][0]["session"]["id"], ROLLBACK, "{words}");
    }
    for command in [
        "name 9c1d22ab launch",
        "star 3f9a61c2 9c1d22ab",
        "tag 9c1d22 x",
        "name nothing --remove",
    ] {
        home.run(command)
            .has("no session has the id")
            .has("[exit 1]");
    }
    assert_eq!(home.search_ids("zeppelin --starred"), NONE);
}

#[test]
fn the_tags_of_a_note_are_tags_like_any_other() {
    let home = home_with_two_sessions();
    let note = save_note(&home, "remember Zeppelins need helium --tag infra");
    assert_eq!(home.search_ids("zeppelin --tag infra").len(), 1);
    home.ok(&format!("untag {note} infra"));
    assert_eq!(home.search_ids("zeppelin --tag infra"), NONE);
    home.ok(&format!("promote {note} --tag infra"));
    assert_eq!(home.search_ids("zeppelin --tag infra").len(), 1);
}

#[test]
fn a_pinned_note_starts_every_session_in_full_or_is_said_not_to_fit() {
    let home = home_with_two_sessions();
    let rule = format!(
        "Never migrate on a Friday. {}The end.",
        "It went wrong before. ".repeat(20)
    );
    let pinned = save_note(&home, &format!("remember --pin '{rule}'"));
    for number in 0..5 {
        home.ok(&format!("remember Later note {number}"));
    }
    let told = overview(&home);
    assert!(told.find(&rule).unwrap() < told.find("Later note").unwrap());
    home.run("pin 3f9a61c2").has("only notes are pinned");

    let long = save_note(
        &home,
        &format!("remember '{}'", "Mind the gap. ".repeat(200)),
    );
    home.ok(&format!("pin {long}"))
        .has(&format!("no room for the whole of {long}"));
    let told = overview(&home);
    assert!(
        told.contains(&rule) && told.contains("Mind the gap"),
        "{told}"
    );
    assert!(
        told.contains("1 pinned note did not fit") && told.len() <= 1536,
        "{told}"
    );
    home.ok(&format!("unpin {long}"));

    home.ok(&format!(
        "remember Migrate on any day --supersedes {pinned}"
    ))
    .has("and pinned it");
    home.ok("pin --list").has("any day").lacks("Friday");
    assert!(!overview(&home).contains("Friday"));
}

#[test]
fn labels_are_redacted_scrubbed_and_forgotten() {
    let home = home_with_two_sessions();
    let key = format!("AKIA{}", "Q7RZ3MW5XK2PJ6TD");
    home.ok(&format!("name 3f9a61c2 key {key}"))
        .has("was redacted");
    home.ok(&format!("tag 3f9a61c2 {key}")).has("was redacted");
    assert!(!home.archive_or_cache_contains(&key));
    assert!(!home.archive_or_cache_contains(&key.to_lowercase()));

    home.ok("name 77b0e4d1 for quetzalcoatlus");
    home.ok("tag 77b0e4d1 quetzalcoatlus ichthyosaur");
    home.pipe("scrub", "quetzalcoatlus").success();
    assert!(!home.archive_or_cache_contains("quetzalcoatlus"));
    assert_eq!(home.search_ids("zeppelin --tag ichthyosaur"), [ROLLBACK]);

    home.ok("forget 77b0e4d1 --yes");
    assert!(!home.archive_or_cache_contains("ichthyosaur"));
    home.ok("forget --list").lacks("label");
    home.assert_intact();
}
