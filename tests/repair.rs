//! `deja verify` finds damage, and repairs it from the sources or the remote.

use std::fs;
use std::path::PathBuf;

use crate::support::{Claude, Home, Kimi, Remote, Session, noise};

/// Two sessions, archived in two steps, so that the pieces of a log are not those of a whole read.
fn work(home: &Home) {
    let (mut first, mut second) = (Kimi::new("s1", "shop"), Claude::new("s2", "shop"));
    first.user("Fix the zeppelin").save(home);
    home.ok("snapshot");
    first.assistant(&noise(1, 900)).save(home);
    second.turn("Add tax", &noise(2, 900)).save(home);
    home.ok("snapshot");
    home.ok("gc");
}

fn pack(home: &Home, extension: &str) -> PathBuf {
    let mut files = home.files(home.repository()).into_iter();
    files
        .find(|file| file.extension().is_some_and(|e| e == extension))
        .unwrap()
}

/// Each object's id, and the offset of a byte within it.
fn objects(home: &Home) -> Vec<(String, usize)> {
    let listed = home.git(
        "",
        &format!("verify-pack -v {}", pack(home, "idx").display()),
    );
    let object = |line: &str| {
        let words: Vec<_> = line.split_whitespace().collect();
        let [size, offset] = [3, 4].map(|at| words.get(at)?.parse::<usize>().ok());
        Some((words[0].to_owned(), offset? + size? / 2))
    };
    listed.lines().filter_map(object).collect()
}

fn flip(home: &Home, extension: &str, offset: usize) {
    let mut bytes = fs::read(pack(home, extension)).unwrap();
    bytes[offset] ^= 0x10;
    home.write(pack(home, extension), bytes);
}

fn flip_a_turn_of(home: &Home, id: &str) {
    let listed = home.git(home.repository(), "ls-tree -r main");
    let is_turn = |line: &&str| line.contains(&format!("/{id}/turns/")) && line.ends_with(".zst");
    let turn = listed.lines().find(is_turn).unwrap();
    let (_, offset) = objects(home)
        .into_iter()
        .find(|(oid, _)| turn.contains(oid))
        .unwrap();
    flip(home, "pack", offset);
}

#[test]
fn damage_to_any_object_is_repaired_from_the_sources() {
    let home = Home::new();
    work(&home);
    let history = home.history();
    home.copy(".local", "intact");
    for (oid, offset) in objects(&home) {
        flip(&home, "pack", offset);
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
    work(&home);
    let history = home.history();
    home.remove_sources_and_cache();
    flip(&home, "idx", 1100);
    home.run("verify --no-repair")
        .has("is damaged")
        .lacks("whole again");
    assert_eq!(home.run("doctor --deep").code, Some(1));
    home.run("verify").has("is whole again");
    assert_eq!(home.history(), history);
}

#[test]
fn the_remote_gives_back_what_the_agent_has_deleted() {
    for plain in [false, true] {
        let remote = Remote::new(plain);
        let [home] = remote.machines(["laptop"]);
        work(&home);
        home.ok("sync");
        let history = home.history();
        home.remove_sources_and_cache();
        flip_a_turn_of(&home, "s2");
        home.run("verify").has("Repaired claude:s2.").lacks("s1");
        home.assert_intact();
        home.ok("sync");
        assert_eq!(home.history(), history);
    }
}

#[test]
fn what_nobody_has_is_named_and_costs_no_other_session() {
    let home = Home::new();
    work(&home);
    let other = home.dialogue("s1");
    home.remove_sources_and_cache();
    flip_a_turn_of(&home, "s2");
    assert_eq!(home.dialogue("s1"), other);
    home.run("verify")
        .has("what claude:s2 lacks")
        .has("[exit 1]");
    assert_eq!(home.dialogue("s1"), other);
    assert!(pack(&home, "damaged").exists());

    home.ok("forget --session s2 --yes");
    home.assert_intact();
    assert!(!home.holds("Add tax"));
    assert_eq!(home.files(home.repository().join("objects")).len(), 2);
}

#[test]
fn a_repository_that_is_not_this_version_s_is_left_alone() {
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
