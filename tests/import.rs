//! Tests `deja import`, and `deja sync import` of deja-vu's batches.

use insta::assert_snapshot;
use serde_json::json;

use crate::support::{Home, Kimi, SessionBuilder};

const IMPORT_LINES: &str = r#"{"harness": "robot", "id": "r1", "directory": "/work/shop", "title": "Leaks"}
{"role": "user", "text": "Why does the zeppelin leak?", "time": "2025-03-01T09:00:00Z"}
{"role": "tool-call", "tool": "bash", "args": {"command": "make test"}, "call": "c"}
{"role": "tool-output", "text": "DB_PASSWORD=hunter2hunter2", "call": "c"}
{"role": "assistant", "text": "A torn seam."}
"#;

#[test]
fn a_session_can_be_imported_and_later_extended() {
    let home = Home::new();
    assert_snapshot!(home.pipe("import -", IMPORT_LINES), @"Archived 1 turn of 1 session (1 new) in 1 project.");
    assert_snapshot!(home.pipe("import -", IMPORT_LINES), @"Nothing new.");
    let more = format!(
        "{IMPORT_LINES}{}\n",
        json!({"role": "user", "text": "Glue it"})
    );
    home.pipe("import -", more).has("Archived 1 turn");
    home.remove(".cache");
    assert_snapshot!(home.dialogue("r1"), @"
    1 user: Why does the zeppelin leak?
    1 tool-call: make test
    1 tool-output: DB_PASSWORD=[redacted:password]
    1 assistant: A torn seam.
    2 user: Glue it
    ");
    assert_eq!(
        home.search_ids("--project shop --harness robot zeppelin"),
        ["r1"]
    );
    home.ok("how make --all-projects").has("make test");
    home.assert_intact();

    home.ok("forget --session r1 --yes");
    home.pipe("import -", IMPORT_LINES)
        .has("Left out 1 session");
    assert!(!home.archive_or_cache_contains("torn seam"));
}

#[test]
fn a_file_as_people_save_it_gives_the_same_session() {
    let saved = IMPORT_LINES
        .replace("T09:00:00Z", " 09:00:00")
        .replace("\"user\"", "\"User\"");
    let saved = format!("\u{feff}{}", saved.replace('\n', "\r\n\r\n"));
    let [clean, messy] = [IMPORT_LINES, &saved].map(|file| {
        let home = Home::new();
        home.pipe("import -", file).success();
        home.session("r1")
    });
    assert_eq!(clean, messy);
}

#[test]
fn a_bad_line_is_named_and_nothing_is_imported() {
    let home = Home::new();
    let bad = [
        format!("{IMPORT_LINES}{{\"role\": \"oracle\", \"text\": \"\"}}"),
        format!("{IMPORT_LINES}{{\"role\": \"user\", \"text\": \"\", \"time\": \"soon\"}}"),
        format!("{IMPORT_LINES}{IMPORT_LINES}"),
        IMPORT_LINES.replace("robot", "../x"),
        IMPORT_LINES.lines().skip(1).collect::<Vec<_>>().join("\n"),
        String::new(),
    ];
    let said: String = bad
        .iter()
        .map(|file| home.pipe("import -", file).stderr)
        .collect();
    assert_snapshot!(said, @r#"
    deja: cannot import -: line 6: unknown variant `oracle`, expected one of `user`, `assistant`, `tool-call`, `tool-output`, `summary`
    deja: cannot import -: line 6: "soon" is not a time such as 2026-03-01T09:00:00Z
    deja: cannot import -: line 6: robot:r1 came before; keep a session's lines together
    deja: cannot import -: line 1: `harness` must be up to 40 letters, digits, `-` and `_`
    deja: cannot import -: line 1: a session starts with a line that has `harness` and `id`, but `harness` is missing
    deja: cannot import -: line 1: it holds no session
    "#);
    assert!(home.repositories().is_empty());
}

#[test]
fn an_export_imports_unchanged_and_is_not_duplicated_in_its_own_archive() {
    let (home, other) = (Home::new(), Home::new());
    let mut session = Kimi::new("s1", "/work/shop");
    session
        .user("Fix it")
        .bash("make", "ok")
        .assistant("Fixed.");
    session
        .turn("Break it", "Broken.")
        .undo(1)
        .turn("Ship it", "Shipped.")
        .save(&home);
    let exported = home.ok("export s1").stdout;
    for target in [&home, &other] {
        target.pipe("import -", &exported).success();
        assert_eq!(target.ids(), ["s1"]);
    }
    assert_eq!(
        other.session("s1")["messages"],
        home.session("s1")["messages"]
    );
}

#[test]
fn batches_import_the_sessions_that_only_deja_vu_had() {
    let home = Home::new();
    Kimi::new("kept", "shop")
        .turn("Add tax", "Added.")
        .save(&home);
    let record = |id: &str, second: u8, role: &str, text: &str| {
        let time = format!("2025-01-05T10:00:0{second}+01:00");
        let record = json!({"harness": "kimi", "session_id": id, "project": "shop", "role": role, "text": text, "time": time, "origin": "desk"});
        format!("{record}\n")
    };
    let prompt = record("gone", 1, "user", "Why does the zeppelin leak?");
    let first = [&*record("kept", 1, "user", "Add tax"), &prompt, "{torn\n"].concat();
    home.write("old/deja-sync-a-1.jsonl", first);
    let note = r#"{"ts": "2025-01-05T09:00:00Z", "project": "shop", "text": "Never on Fridays"}"#;
    home.write(".local/share/deja/notes.jsonl", note);
    let note = record("day", 1, "user", "Never on Fridays").replace("kimi", "deja");
    home.write("old/deja-sync-a-3.jsonl", note);
    let second = [
        record("gone", 3, "assistant", "A torn seam."),
        prompt,
        record("gone", 2, "command", "$ make"),
    ];
    home.write("old/deja-sync-a-2.jsonl", second.concat());
    assert_snapshot!(home.run("sync import old"), @"
    Archived 1 turn of 1 session (1 new) in 1 project.
    The archive already had 1 session in full.
    [stderr] deja: old/deja-sync-a-1.jsonl, line 3: key must be a string at line 1 column 2
    [stderr] deja: those lines were skipped; all else is imported
    [exit 1]
    ");
    home.run("sync import old").has("Nothing new.");
    assert_eq!(home.ids().len(), 3);
    assert_eq!(home.repositories().len(), 1);
    assert_snapshot!(home.dialogue("gone"), @"
    1 user: Why does the zeppelin leak?
    1 tool-call: make
    1 assistant: A torn seam.
    ");
    assert_eq!(home.search_ids("--machine desk zeppelin"), ["gone"]);
}
