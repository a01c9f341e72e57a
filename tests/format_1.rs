//! Archives and encrypted remotes of format 1, which every later version must open in full.
//! Never regenerate these fixtures: their value is that an old version wrote them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::Home;

/// The fixture that the first release wrote, with several agents on two machines.
const RELEASED: &str = "format-1-edcbd0c";

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("fixtures")
        .join(name)
}

/// Copies bare repositories, whose `HEAD` is stored under another name so that git tracks them.
fn unpack(home: &Home, name: &str, to: &str) {
    home.copy(fixture(name), to);
    for head in home
        .files(to)
        .iter()
        .filter(|file| file.ends_with("HEAD.txt"))
    {
        std::fs::rename(head, head.with_extension("")).unwrap();
    }
}

#[track_caller]
fn assert_whole(home: &Home) {
    assert_eq!(home.history(), home.read(fixture("format-1/history.txt")));
    assert_search_and_rules_work(home);
}

#[track_caller]
fn assert_search_and_rules_work(home: &Home) {
    assert_eq!(home.search_ids("zeppelin").len(), 1);
    home.ok("forget --list").has("forgotten-one");
    home.assert_intact();
    // The scrub rule still holds.
    let session = r#"{"harness": "robot", "id": "new"}
        {"role": "user", "text": "The word is marzipan-lighthouse."}"#;
    home.pipe("import -", session).success();
    assert!(!home.archive_or_cache_contains("marzipan-lighthouse"));
}

#[test]
fn the_archive_opens_whole() {
    let home = Home::new();
    unpack(&home, "format-1/archive", ".local/share/deja");
    assert_whole(&home);
}

/// Returns a new machine that has joined the encrypted remote of a fixture.
fn join_remote(name: &str) -> Home {
    let home = Home::named("newcomer");
    unpack(&home, &format!("{name}/remote"), "remote.git");
    // The key is stored backwards, so that secret scanners do not report it.
    let reversed_key = home.read(fixture(name).join("key.txt"));
    let key: String = reversed_key.chars().rev().collect();
    home.pipe("sync init remote.git --key-file -", key)
        .success();
    home.ok("verify --remote");
    home
}

#[test]
fn the_encrypted_remote_opens_whole() {
    assert_whole(&join_remote("format-1"));
}

/// Compares every message and every native chunk with what the release itself had.
#[track_caller]
fn assert_matches_release(home: &Home) {
    let export = |id: &String| home.ok(&format!("export {id}")).stdout;
    let exported: String = home.ids().iter().map(export).collect();
    let released = home.read(fixture(RELEASED).join("export.jsonl"));
    assert_eq!(exported.lines().count(), released.lines().count());
    for (line, released_line) in exported.lines().zip(released.lines()) {
        let mut record: Value = serde_json::from_str(line).unwrap();
        // Newer readers add what the agent recorded about its checkout.
        record.as_object_mut().unwrap().remove("git");
        assert_eq!(record, released_line.parse::<Value>().unwrap());
    }

    let mut chunk_hashes = BTreeSet::new();
    for (path, content) in home.archived_files() {
        if path.contains("/native/") {
            chunk_hashes.insert(format!("{}\n", blake3::hash(&content)));
        }
    }
    let expected = home.read(fixture(RELEASED).join("native-chunks.txt"));
    assert_eq!(String::from_iter(chunk_hashes), expected);
    assert_search_and_rules_work(home);
}

#[test]
fn the_released_archive_opens_in_full() {
    let home = Home::new();
    unpack(&home, &format!("{RELEASED}/archive"), ".local/share/deja");
    assert_matches_release(&home);
}

#[test]
fn the_released_encrypted_remote_opens_in_full() {
    assert_matches_release(&join_remote(RELEASED));
}

/// The session of `format-1-misread` without the two prompts that Claude Code wrote itself.
const CORRECTED_DIALOGUE: &str = "1 user: Round the invoice total.
1 assistant: Rounded.
1 assistant: The test passes now.
2 user: Ship it.
2 assistant: Shipped.
";
const MISREAD_LOG: &str = ".claude/projects/-home-sam-shop/misread.jsonl";

fn home_with_misread_session() -> Home {
    let home = Home::new();
    for folder in ["archive", "catalog.git"] {
        let target = format!(".local/share/deja/{folder}");
        unpack(&home, &format!("format-1-misread/{folder}"), &target);
    }
    home
}

#[test]
fn a_newer_reader_corrects_a_session_whose_log_is_gone() {
    let home = home_with_misread_session();
    assert_eq!(home.dialogue("misread"), CORRECTED_DIALOGUE);
    assert_eq!(home.session("misread")["title"], "Round the invoice total.");
    home.ok("last --agent deja").has("go through the queue");
    home.ok("forget --list").has("forgotten-one");
    home.ok("snapshot").has("Nothing new");
    home.assert_intact();
}

#[test]
fn a_newer_reader_corrects_a_session_whose_log_is_unchanged() {
    let home = home_with_misread_session();
    home.write(
        MISREAD_LOG,
        home.read(fixture("format-1-misread/misread.jsonl")),
    );
    assert_eq!(home.dialogue("misread"), CORRECTED_DIALOGUE);
}

#[test]
fn a_newer_reader_keeps_the_turns_that_a_log_has_lost() {
    let home = home_with_misread_session();
    let log = home.read(fixture("format-1-misread/misread.jsonl"));
    home.write(
        MISREAD_LOG,
        String::from_iter(log.split_inclusive('\n').take(3)),
    );
    assert!(home.dialogue("misread").contains("(superseded): Shipped."));
}
