//! An archive and an encrypted remote of format 1, which every later version must open whole.
//! The files under `fixtures/format-1` are never written again.

use std::path::{Path, PathBuf};

use crate::support::Home;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("fixtures/format-1")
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
    assert_eq!(home.history(), home.read(fixture("history.txt")));
    assert_eq!(home.found("zeppelin").len(), 1);
    home.ok("forget --list").has("forgotten-one");
    home.assert_intact();
    // The scrub rule still holds.
    let session = r#"{"harness": "robot", "id": "new"}
        {"role": "user", "text": "The word is marzipan-lighthouse."}"#;
    home.pipe("import -", session).success();
    assert!(!home.keeps("marzipan-lighthouse"));
}

#[test]
fn the_archive_opens_whole() {
    let home = Home::new();
    unpack(&home, "archive", ".local/share/deja");
    assert_whole(&home);
}

#[test]
fn the_encrypted_remote_opens_whole() {
    let home = Home::named("newcomer");
    unpack(&home, "remote", "remote.git");
    // Stored backwards, so that no scanner takes it for a leak.
    let key = home
        .read(fixture("key.txt"))
        .chars()
        .rev()
        .collect::<String>();
    home.pipe("sync init remote.git --key-file -", key)
        .success();
    home.ok("verify --remote");
    assert_whole(&home);
}
