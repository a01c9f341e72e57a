//! Tests that records and files which deja does not know are counted, kept and reported.

use insta::assert_snapshot;
use serde_json::json;

use crate::support::{Claude, Home, SessionBuilder};

fn save_session_with_unknown_records(home: &Home) -> Claude {
    let mut session = Claude::new("s1", "shop");
    session.fields["version"] = json!("9.10.0");
    session
        .turn("Fix the zeppelin", "Fixed.")
        .line(json!({"type": "file-history-snapshot"}))
        .line(json!({"type": "dictation", "text": "and paint it mauve"}))
        .line(json!({"type": "dictation", "text": "twice"}))
        .save(home);
    session
}

#[test]
fn a_snapshot_warns_once_about_each_unknown_kind_and_keeps_the_records() {
    let home = Home::new();
    let mut session = save_session_with_unknown_records(&home);
    assert_snapshot!(home.ok("snapshot").stderr, @"deja: Claude Code 9.10.0 wrote 2 unknown records (2 of `dictation`), for example in session s1; upgrade deja, and a release that knows them will read these sessions again");

    session.line(json!({"type": "dictation"})).save(&home);
    assert_eq!(home.ok("snapshot").stderr, "");
    session.line(json!({"type": "sketch"})).save(&home);
    home.ok("snapshot").has("1 of `sketch`").lacks("dictation");

    home.remove_sources_and_cache();
    assert!(home.archive_or_cache_contains("paint it mauve"));
}

#[test]
fn doctor_counts_each_record_once_while_a_log_grows() {
    let home = Home::new();
    let mut session = save_session_with_unknown_records(&home);
    home.ok("snapshot");
    for prompt in ["Again", "Once more"] {
        session.turn(prompt, "Done.");
        session.line(json!({"type": "dictation"})).save(&home);
        home.ok("snapshot");
    }
    let account = &home.json("doctor --json")["accounting"]["claude"];
    assert_eq!(account["records"], 11);
    assert_eq!(account["ignored_records"].as_object().unwrap().len(), 1);
    assert_eq!(
        account["unknown_records"],
        json!({"dictation":
            {"count": 4, "sessions": 1, "client_version": "9.10.0", "example_session": "s1"}})
    );
    home.run("doctor").has("9.10.0 wrote 4 unknown records");
}

#[test]
fn a_search_does_not_use_up_the_warning() {
    let home = Home::new();
    save_session_with_unknown_records(&home);
    assert_eq!(home.search_ids("zeppelin"), ["s1"]);
    home.ok("snapshot").has("2 of `dictation`");
}

#[test]
fn a_kind_that_holds_a_secret_is_not_shown_or_cached() {
    let home = Home::new();
    let key = format!("ghp_{}", "a1B2c3D4e".repeat(4));
    let mut session = Claude::new("s1", "shop");
    session.turn("Hi", "Hello.").line(json!({"type": key}));
    session.save(&home);
    home.ok("snapshot").has("1 of `(other)`");
    assert!(!home.archive_or_cache_contains(&key));
}

#[test]
fn unknown_files_are_reported_and_litter_is_not() {
    let mut home = Home::new();
    Claude::new("s1", "shop").turn("Hi", "Hello.").save(&home);
    home.write(".claude/projects/shop/.DS_Store", "x");
    home.write(".claude/projects/shop/empty.chat", "");
    assert_eq!(home.ok("snapshot").stderr, "");

    home.write(".claude/projects/shop/s2.chat", "user: where is the otter?");
    assert_snapshot!(home.ok("snapshot"), @"
    Nothing new.
    [stderr] deja: Claude Code has 1 unknown file in its history folder, such as $HOME/.claude/projects/shop/s2.chat; they are not archived, so if they hold conversations, keep them and upgrade deja
    ");
    home.write(".claude/projects/shop/s3.chat", "user: and the heron?");
    assert_eq!(home.ok("snapshot").stderr, "");
    home.run("doctor").has("2 unknown files");

    home.set("DEJA_EXCLUDE_HARNESSES", "claude");
    home.run("doctor").lacks("unknown file");
}

#[test]
fn a_document_that_stays_invalid_is_reported_once_it_is_idle() {
    let home = Home::new();
    let path = home.write(".local/share/amp/threads/T-1.json", r#"{"messages": ["#);
    assert_eq!(home.ok("snapshot").stderr, "");
    let file = std::fs::File::options().write(true).open(path).unwrap();
    file.set_modified(std::time::UNIX_EPOCH).unwrap();
    home.ok("snapshot").has("T-1.json: not read");
}

#[test]
fn a_document_over_the_size_limit_is_reported_at_once() {
    let home = Home::new();
    let path = home.write(".local/share/amp/threads/T-1.json", "{");
    let file = std::fs::File::options().write(true).open(path).unwrap();
    file.set_len((256 << 20) + 1).unwrap();
    home.ok("snapshot")
        .has("T-1.json: not read, since it is over 256 MiB");
    home.run("doctor").has("over 256 MiB");
}
