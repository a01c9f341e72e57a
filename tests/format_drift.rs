//! Tests format drift: when an agent changes its format, deja reports it, keeps the records, and
//! can read them again later.

use insta::assert_snapshot;
use serde_json::json;

use crate::support::{Claude, Home, Kimi, Recording, SessionBuilder};

fn save_session_in_unknown_format(home: &Home) -> Claude {
    let mut session = Claude::new("s1", "shop");
    for (role, text) in [
        ("user", "Why does the zeppelin leak?"),
        ("assistant", "A torn seam."),
    ] {
        session.line(json!({"type": "utterance", "by": role, "text": text}));
    }
    session.save(home);
    session
}

#[test]
fn a_store_that_gives_no_turns_is_reported_and_archived_all_the_same() {
    let home = Home::new();
    save_session_in_unknown_format(&home);
    assert_snapshot!(home.ok("snapshot"), @"
    Nothing new.
    [stderr] deja: Claude Code may have changed its format: 1 of 1 file gave no turns or mostly unknown records, such as $HOME/.claude/projects/shop/s1.jsonl; their records are archived, so upgrade deja, which will then read them again
    [stderr] deja: Claude Code wrote 2 unknown records (2 of `utterance`), for example in session unread-s1; upgrade deja, and a release that knows them will read these sessions again
    ");
    assert_eq!(home.ok("snapshot").stderr, "");
    home.run("doctor").has("may have changed its format");
    home.remove_sources_and_cache();
    assert!(home.archive_or_cache_contains("torn seam") && home.ids().is_empty());
    home.assert_intact();

    home.ok("forget --session s1 --yes");
    assert!(!home.archive_or_cache_contains("torn seam"));
}

#[test]
fn a_drifted_session_becomes_ordinary_once_it_gives_turns() {
    let home = Home::new();
    let mut session = save_session_in_unknown_format(&home);
    home.ok("snapshot");
    session.turn("Glue it", "Glued.").save(&home);
    assert_eq!(home.search_ids("--project shop glue"), ["s1"]);
    home.run("doctor").lacks("changed its format");
    home.ok("forget --session s1 --yes");
    assert!(!home.archive_or_cache_contains("torn seam"));
}

#[test]
fn a_session_that_has_only_been_opened_is_not_drift() {
    let home = Home::new();
    Kimi::new("s1", "shop").save(&home);
    Claude::new("s2", "shop")
        .line(json!({"type": "file-history-snapshot"}))
        .save(&home);
    assert_snapshot!(home.ok("snapshot"), @"Nothing new.");
    assert!(home.repositories().is_empty());
}

#[test]
fn records_that_name_no_project_stay_out_if_one_is_excluded() {
    let home = Home::new();
    home.write(".config/deja/exclude", "shop\n");
    save_session_in_unknown_format(&home);
    home.ok("snapshot").has("may be of an excluded project");
    assert!(!home.archive_or_cache_contains("torn seam"));
}

#[test]
fn reading_every_fixture_again_from_the_archive_changes_no_turn_or_token_count() {
    let home = Home::new();
    let recordings = Recording::all();
    recordings
        .iter()
        .for_each(|recording| recording.install(&home));
    home.run("snapshot");
    let turns = home.archived_bytes_at("/turns/");
    let tokens = home.json("stats --json")["tokens"].clone();
    for (path, _) in recordings.iter().flat_map(Recording::files) {
        home.remove(path);
    }
    let report = home.json("snapshot --reread --json");
    assert_eq!(
        (&report["new_turns"], &report["failures"]),
        (&json!(0), &json!([]))
    );
    assert!(home.archived_bytes_at("/turns/") == turns);
    assert_eq!(home.json("stats --json")["tokens"], tokens);
}

#[test]
fn turns_that_an_older_reader_missed_come_from_the_archived_records() {
    let home = Home::new();
    let mut session = Claude::new("s1", "shop");
    session
        .turn("Fix it", "Fixed.")
        .turn("Ship it", "Shipped.")
        .save(&home);
    let whole = home.dialogue("s1");
    home.remove_sources_and_cache();

    // The archive is edited to look as if an older reader had understood only the first turn.
    let repository = home.repository();
    home.git("", &format!("clone {} copy", repository.display()));
    let list = home
        .files("copy/sessions")
        .into_iter()
        .find(|file| file.ends_with("list.json"))
        .unwrap();
    let turns: Vec<serde_json::Value> = serde_json::from_str(&home.read(&list)).unwrap();
    home.write(&list, json!([turns[0]]).to_string());
    home.git("copy", "commit --all --message Older");
    home.git("copy", "push");
    assert_eq!(home.dialogue("s1").lines().count(), 2);

    home.ok("snapshot --reread").has("Archived 1 turn");
    assert_eq!(home.dialogue("s1"), whole);
}
