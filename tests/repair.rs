//! Tests that `deja verify` finds damage, and repairs it from the sources or the remote.

use std::fs;
use std::path::PathBuf;

use crate::support::{Claude, Home, Kimi, Remote, SessionBuilder, noise};

/// Archives two sessions in two snapshots, so that a log's chunks differ from those of a single
/// read.
fn archive_two_sessions(home: &Home) {
    let (mut first, mut second) = (Kimi::new("s1", "shop"), Claude::new("s2", "shop"));
    first.user("Fix the zeppelin").save(home);
    home.ok("snapshot");
    first.assistant(&noise(1, 900)).save(home);
    second.turn("Add tax", &noise(2, 900)).save(home);
    home.ok("snapshot");
    home.ok("gc");
}

/// Returns the repository's file with this extension, which is `pack` or `idx`.
fn pack_file(home: &Home, extension: &str) -> PathBuf {
    let mut files = home.files(home.repository()).into_iter();
    files
        .find(|file| file.extension().is_some_and(|e| e == extension))
        .unwrap()
}

/// Returns each object's id, and the offset in the pack of a byte in its middle.
fn packed_objects(home: &Home) -> Vec<(String, usize)> {
    let listed = home.git(
        "",
        &format!("verify-pack -v {}", pack_file(home, "idx").display()),
    );
    let object = |line: &str| {
        let words: Vec<_> = line.split_whitespace().collect();
        let [size, offset] = [3, 4].map(|at| words.get(at)?.parse::<usize>().ok());
        Some((words[0].to_owned(), offset? + size? / 2))
    };
    listed.lines().filter_map(object).collect()
}

fn flip_bit(home: &Home, extension: &str, offset: usize) {
    let mut bytes = fs::read(pack_file(home, extension)).unwrap();
    bytes[offset] ^= 0x10;
    home.write(pack_file(home, extension), bytes);
}

fn corrupt_a_turn_of(home: &Home, id: &str) {
    let listed = home.git(home.repository(), "ls-tree -r main");
    let is_turn = |line: &&str| line.contains(&format!("/{id}/turns/")) && line.ends_with(".zst");
    let turn = listed.lines().find(is_turn).unwrap();
    let (_, offset) = packed_objects(home)
        .into_iter()
        .find(|(oid, _)| turn.contains(oid))
        .unwrap();
    flip_bit(home, "pack", offset);
}

#[test]
fn damage_to_any_object_is_repaired_from_the_sources() {
    let home = Home::new();
    archive_two_sessions(&home);
    let history = home.history();
    home.copy(".local", "intact");
    for (oid, offset) in packed_objects(&home) {
        flip_bit(&home, "pack", offset);
        println!("{oid}");
        home.run("verify").has("is whole again").has("[exit 1]");
        home.assert_intact();
        assert_eq!(home.history(), history);
        home.remove(".local");
        home.copy("intact", ".local");
    }
}

#[test]
fn a_damaged_pack_index_needs_no_source() {
    let home = Home::new();
    archive_two_sessions(&home);
    let history = home.history();
    home.remove_sources_and_cache();
    flip_bit(&home, "idx", 1100);
    home.run("verify --no-repair")
        .has("is damaged")
        .lacks("whole again");
    assert_eq!(home.run("doctor --deep").code, Some(1));
    home.run("verify").has("is whole again");
    assert_eq!(home.history(), history);
}

#[test]
fn the_remote_repairs_what_the_agent_has_deleted() {
    for plain in [false, true] {
        let remote = Remote::new(plain);
        let [home] = remote.machines(["laptop"]);
        archive_two_sessions(&home);
        home.ok("sync");
        let history = home.history();
        home.remove_sources_and_cache();
        corrupt_a_turn_of(&home, "s2");
        home.run("verify").has("Repaired claude:s2.").lacks("s1");
        home.assert_intact();
        home.ok("sync");
        assert_eq!(home.history(), history);
    }
}

#[test]
fn unrepairable_damage_is_reported_and_loses_no_other_session() {
    let home = Home::new();
    archive_two_sessions(&home);
    let other = home.dialogue("s1");
    home.remove_sources_and_cache();
    corrupt_a_turn_of(&home, "s2");
    assert_eq!(home.dialogue("s1"), other);
    home.run("verify")
        .has("what claude:s2 lacks")
        .has("[exit 1]");
    assert_eq!(home.dialogue("s1"), other);
    assert!(pack_file(&home, "damaged").exists());

    home.ok("forget --session s2 --yes");
    home.assert_intact();
    assert!(!home.any_object_contains("Add tax"));
    assert_eq!(home.files(home.repository().join("objects")).len(), 2);
}

#[test]
fn a_repository_that_is_not_in_this_versions_format_is_left_alone() {
    for format in [None, Some("2")] {
        let home = Home::new();
        home.git("other", "init --initial-branch main");
        home.write(
            format.map_or("other/README", |_| "other/format"),
            format.unwrap_or("Mine"),
        );
        home.git("other", "add --all");
        home.git("other", "commit --message Mine");
        home.git(
            "",
            "clone --bare --no-local other .local/share/deja/archive/other.git",
        );
        let files = home.files(home.repository());
        home.run("verify").has("left alone").has("[exit 1]");
        assert_eq!(home.files(home.repository()), files);
    }
}
