//! Tests that input beyond a documented limit is refused with a clear message, and that odd files
//! in a store do no harm.

use std::ffi::OsStr;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;

use insta::assert_snapshot;
use serde_json::json;

use crate::support::{Claude, Home, Kimi, SessionBuilder};

#[test]
fn a_long_query_a_costly_pattern_and_a_huge_event_are_refused() {
    let home = Home::new();
    Kimi::new("s1", "shop").turn("Hi", "Hello.").save(&home);
    assert_snapshot!(home.run(&format!("search {}", "word ".repeat(4000))), @"
    [stderr] deja: a query can have at most 16 KiB; search for the lines that matter
    [exit 1]
    ");
    assert_snapshot!(home.run("search --re '(\\pL{99}){99}'"), @"
    [stderr] deja: the pattern is too costly: it compiles to over 4 MiB
    [exit 1]
    ");
    assert_snapshot!(home.pipe("hook-prompt", vec![b' '; 33 << 20]), @"[stderr] deja: a hook takes at most 32 MiB of input");
}

#[test]
fn a_record_nested_too_deep_is_skipped_and_kept() {
    let home = Home::new();
    let deep = format!("{}\"abyss\"{}", "[".repeat(200_000), "]".repeat(200_000));
    let call = format!(
        r#"{{"type":"assistant","message":{{"content":[{{"type":"tool_use","input":{deep}}}]}}}}"#
    );
    let mut session = Claude::new("s1", "shop");
    session
        .turn("Before", "One.")
        .raw(call + "\n")
        .assistant("Two.")
        .save(&home);
    home.ok("snapshot").has("nested over 128 deep");
    assert_eq!(home.dialogue("s1").lines().count(), 3);
    assert!(home.archive_or_cache_contains("abyss"));
}

#[test]
fn a_decompression_bomb_is_refused() {
    let home = Home::new();
    let mut frame = zstd::Encoder::new(Vec::new(), 1).unwrap();
    frame.write_all(&vec![b' '; 16 << 20]).unwrap();
    let bomb = frame.finish().unwrap().repeat(1000);
    home.write(
        ".codex/sessions/rollout-2026-01-31T23-59-59-x.jsonl.zst",
        bomb,
    );
    Kimi::new("s1", "shop").turn("Hi", "Hello.").save(&home);
    home.run("snapshot").has("unpacks to over 256 MiB");
    assert_eq!(home.ids(), ["s1"]);
}

#[test]
fn an_id_that_git_could_not_hold_is_refused() {
    let home = Home::new();
    let header = json!({"sessionId": "x".repeat(600), "projectHash": "0"});
    let prompt = json!({"id": "1", "type": "user", "content": "Hi"});
    home.write(
        ".gemini/tmp/shop/chats/session-1.jsonl",
        format!("{header}\n{prompt}\n"),
    );
    home.run("snapshot").has("id is empty or over 512 bytes");
    assert!(home.repositories().is_empty());
}

#[test]
fn symlink_loops_pipes_and_non_utf8_names_do_no_harm() {
    let home = Home::new();
    let (mut kimi, mut claude) = (Kimi::new("s1", "shop"), Claude::new("s2", "shop"));
    kimi.turn("Hi", "Hello.").save(&home);
    claude.turn("Hi", "Hello.").save(&home);
    let folder = home.path(claude.path()).with_file_name("");
    for (target, link) in [("..", "up"), ("self.jsonl", "self.jsonl"), (".", "s2")] {
        std::os::unix::fs::symlink(target, folder.join(link)).unwrap();
    }
    home.write(
        folder.join(OsStr::from_bytes(b"\xff\xfe.jsonl")),
        home.read(claude.path()),
    );
    home.remove(kimi.folder().join("state.json"));
    let mut mkfifo = home.command("mkfifo");
    mkfifo
        .arg(folder.join("pipe.jsonl"))
        .arg(kimi.folder().join("state.json"));
    home.output(mkfifo, "").success();

    home.run("snapshot")
        .has("it is a pipe")
        .lacks("internal error");
    for id in ["s1", "s2"] {
        assert_eq!(home.dialogue(id), "1 user: Hi\n1 assistant: Hello.\n");
    }
    home.assert_intact();
}
