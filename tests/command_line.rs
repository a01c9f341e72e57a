//! Tests what people and scripts see of the command line: output, exit codes, filters and JSON.

use std::io::Read;
use std::process::Stdio;

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::support::{Claude, Home, Kimi, NONE, SessionBuilder, items, noise};

const KIMI: &str = "session_3f9a61c2-0000-4000";
const CLAUDE: &str = "b7d20e14-0000";

fn home_with_two_projects() -> Home {
    let home = Home::new();
    let edit =
        json!({"path": "src/cart.py", "old_string": "round(x)", "new_string": "round(x, 2)"});
    Kimi::new(KIMI, "shop")
        .user("Why is the total off by a cent?")
        .tool("Bash", json!({"command": "pytest"}), "1 failed", true)
        .tool("Edit", edit, "Replaced.", false)
        .assistant("Each line was rounded to a whole number.")
        .turn("Commit it", "Committed.")
        .save(&home);
    let mut post = Claude::new(CLAUDE, "blog");
    post.fields["gitBranch"] = json!("drafts");
    post.on("2025-03-02");
    post.turn("Show the total of readers", "Added a counter.");
    post.save(&home);
    home
}

#[test]
fn the_basic_commands_work_on_a_new_history() {
    let mut home = home_with_two_projects();
    assert_snapshot!(home.ok("snapshot"), @"Archived 3 turns of 2 sessions (2 new) in 2 projects.");
    assert_snapshot!(home.cd("shop").ok("log"), @"
    3f9a61c2  shop  kimi · long ago · 2 turns
        Why is the total off by a cent?
    ");
    assert_snapshot!(home.ok("last"), @"
    b7d20e14  long ago  claude  blog  Show the total of readers
    3f9a61c2  long ago  kimi    shop  Why is the total off by a cent?
    ");
    assert_snapshot!(home.ok("off by a cent"), @"
    3f9a61c2  shop  kimi · long ago · 2 turns
        Why is the total off by a cent?
        turn 1, user: Why is the total off by a cent?
    [stderr]
    [stderr] 1 of 1 session. Read the first with `deja show 3f9a61c2 --turn 1`.
    ");
    assert_snapshot!(home.ok("show 3f9a"), @"
    3f9a61c2  shop  kimi · long ago · 2 turns
    Why is the total off by a cent?
    kimi:session_3f9a61c2-0000-4000  ~/shop  2025-03-01 09:00

    ── turn 1 · 2025-03-01 09:00

    user:
    Why is the total off by a cent?

      ▸ Bash pytest
        1 failed
      ▸ Edit src/cart.py
        - round(x)
        + round(x, 2)

    kimi:
    Each line was rounded to a whole number.

    ── turn 2 · 2025-03-01 09:00

    user:
    Commit it

    kimi:
    Committed.
    ");
    home.ok("show 3f9a --turn 2")
        .has("Committed")
        .lacks("pytest");
}

#[test]
fn an_empty_result_succeeds_and_says_what_to_try() {
    assert_snapshot!(Home::new().ok("search cart"), @"[stderr] Nothing is archived yet. `deja sources` shows where deja looks for history.");
    let home = home_with_two_projects();
    assert_snapshot!(home.ok("log"), @"[stderr] No session here. `deja log --all` lists those of every project.");
    assert_snapshot!(home.ok("zeppelin"), @"[stderr] No session matches. Try other words, no quotes, `--subagents`, or `--re` for part of a word.");
    assert_snapshot!(home.ok("total --project garage"), @r#"[stderr] No project is called "garage". `deja project list` shows them."#);
    assert_snapshot!(home.ok("last --since 1h"), @"[stderr] No session passes these filters. Try with fewer.");
    assert_snapshot!(home.ok("search --json zeppelin").json(), @r#"{"schema_version":2,"tier":"relevance","total":0,"hits":[]}"#);
}

#[test]
fn every_error_exits_1_with_a_line_that_starts_with_deja() {
    let home = home_with_two_projects();
    for args in [
        "search",
        "search ''",
        "search --limit 0 total",
        "search --limit 101 total",
        "search --role nobody total",
        "search --re '('",
        "last many",
        "last --since soon",
        "last --since 1d --until 2d",
        "log --nonsense",
        "show",
        "show ffff",
        "show 3f9a --turn 3",
        "ctx zeppelin",
        "handoff 3f9a --to nobody",
        "project merge shop garage",
    ] {
        let output = home.run(args);
        assert_eq!((output.code, &*output.stdout), (Some(1), ""), "{args}");
        assert!(output.stderr.starts_with("deja: "), "{args}: {output}");
        output.lacks("internal error");
    }
}

#[test]
fn help_and_version_go_to_standard_output_and_create_nothing() {
    let home = Home::new();
    for args in ["version", "--version", "-version"] {
        let expected = format!("deja {}\n", env!("CARGO_PKG_VERSION"));
        assert_eq!(home.ok(args).stdout, expected);
    }
    for args in ["", "help", "-h", "--help", "search --help", "help show"] {
        assert!(home.ok(args).stdout.contains("Usage: deja"), "{args}");
    }
    assert!(home.files("").is_empty());
}

#[test]
fn a_closed_pipe_is_a_normal_end() {
    let home = Home::new();
    let mut session = Kimi::new("s1", "shop");
    session.turn("Go on", &noise(1, 200_000)).save(&home);
    for args in ["show s1", "show s1 --json"] {
        let mut command = home.deja(args);
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
        let output = child.wait_with_output().unwrap();
        assert_eq!((output.status.code(), output.stderr), (Some(0), vec![]));
    }
}

#[test]
fn escape_sequences_in_a_transcript_never_reach_the_terminal() {
    let mut home = Home::new();
    let evil = "zeppelin\x1b]0;owned\x07\x1b[2J\u{9b}2J\r\u{202e}";
    let mut session = Claude::new(&format!("s1{evil}"), format!("shop{evil}"));
    session.fields["gitBranch"] = json!(evil);
    session.fields["cwd"] = json!(format!("/work/{evil}"));
    let write = json!({"file_path": evil, "content": evil});
    session
        .user(evil)
        .tool(evil, json!({evil: evil}), evil, true);
    session.tool("Write", write, evil, false).bash(evil, evil);
    session.assistant(evil).save(&home);
    // Colour is forced, because piped output is stripped of escapes anyway and that would hide a
    // bug.
    home.set("CLICOLOR_FORCE", "1");
    let colour = regex::Regex::new("\x1b\\[[0-9;]*m").unwrap();
    for args in [
        "search zeppelin",
        "search --re zep+elin",
        "log --all",
        "last",
        "show s1",
        "show s1 --full",
        "ctx s1",
        "handoff s1",
        "resume s1",
        "project list",
    ] {
        let output = home.run(args).has("zeppelin").to_string();
        let plain = colour.replace_all(&output, "");
        let harmful = ['\x1b', '\x07', '\u{9b}', '\r', '\u{202e}'];
        assert!(!plain.contains(harmful), "{args}: {plain:?}");
    }
    assert_eq!(home.session("s1")["messages"][0]["text"], evil);
}

#[test]
fn each_filter_narrows_a_search() {
    let mut home = home_with_two_projects();
    home.cd("shop");
    assert_eq!(home.search_ids("total"), [CLAUDE, KIMI]);
    for (filter, expected) in [
        ("--project .", KIMI),
        ("--project BLO", CLAUDE),
        ("--harness kimi", KIMI),
        ("--agent=claude", CLAUDE),
        ("--session b7d2", CLAUDE),
        ("--since 2025-03-02", CLAUDE),
        ("--until 2025-03-01", KIMI),
        ("--branch drafts", CLAUDE),
        ("--file cart.py", KIMI),
    ] {
        assert_eq!(home.search_ids(&format!("total {filter}")), [expected]);
    }
    for (role, word) in [
        ("user", "cent"),
        ("assistant", "whole"),
        ("command", "pytest"),
        ("tool", "failed"),
        ("edit", "round"),
        ("files", "cart.py"),
    ] {
        assert_eq!(home.search_ids(&format!("--role {role} {word}")), [KIMI]);
    }
    assert_eq!(home.search_ids("--role assistant cent"), NONE);
}

fn field_names(object: &Value) -> String {
    let names = object.as_object().unwrap().keys();
    names.cloned().collect::<Vec<_>>().join(" ")
}

#[test]
fn json_has_the_fields_that_scripts_rely_on() {
    let mut home = home_with_two_projects();
    home.set("DEJA_SOURCE_INSTANCE", "work");
    assert_snapshot!(home.ok("show 3f9a --json --harness kimi --offset 2 --limit 2"), @r#"
    {
      "schema_version": 2,
      "session": {
        "harness": "kimi",
        "id": "session_3f9a61c2-0000-4000",
        "project": "shop",
        "started": "2025-03-01T09:00:01Z",
        "updated": "2025-03-01T09:00:11Z",
        "source": {
          "origin": "local",
          "instance": "work"
        },
        "path": "$HOME/.kimi-code/sessions/wd_shop/session_3f9a61c2-0000-4000/agents/main/wire.jsonl",
        "title": "Why is the total off by a cent?",
        "kind": "main",
        "machine": "laptop",
        "directories": [
          "$HOME/shop"
        ],
        "turns": 2,
        "messages": [
          {
            "role": "tool-output",
            "time": "2025-03-01T09:00:03Z",
            "text": "1 failed",
            "tool": "Bash",
            "class": "command",
            "call": "call_1740819601000",
            "is_error": true,
            "turn": 1
          },
          {
            "role": "tool-call",
            "time": "2025-03-01T09:00:04Z",
            "text": "src/cart.py",
            "tool": "Edit",
            "class": "edit",
            "call": "call_1740819603000",
            "args": {
              "path": "src/cart.py",
              "old_string": "round(x)",
              "new_string": "round(x, 2)"
            },
            "changes": [
              {
                "path": "src/cart.py",
                "old": "round(x)",
                "new": "round(x, 2)"
              }
            ],
            "turn": 1
          }
        ]
      },
      "window": {
        "offset": 2,
        "limit": 2,
        "total": 8,
        "returned": 2
      }
    }
    "#);
    let results = home.json("search --json --no-embed --limit 1 total");
    assert_snapshot!(field_names(&results), @"schema_version tier total capped hits");
    assert_snapshot!(field_names(&results["hits"][0]), @"session count snippets matches score tier");
    assert_eq!(
        (&results["total"], &results["tier"]),
        (&json!(2), &json!("exact"))
    );
    assert_snapshot!(field_names(&home.json("last --json")), @"schema_version sessions");
    assert_snapshot!(field_names(&home.json("sources --json")["harnesses"][0]), @"id name evidence version path paths found excluded sessions files bytes");
    assert_snapshot!(field_names(&home.json("doctor --json --offline")), @"schema_version version stores accounting archive index embed mcp sqlite3 policy healthy findings");
    assert_eq!(home.json("log --recalls --json"), json!([]));
}

#[test]
fn json_pages_through_a_long_session() {
    let home = Home::new();
    let mut session = Kimi::new("s1", "shop");
    for turn in 1..=110 {
        session.turn(&format!("Step {turn}"), "Done.");
    }
    session.save(&home);
    for (flags, returned, first) in [
        ("", 50, json!("Step 1")),
        ("--limit 999", 200, json!("Step 1")),
        ("--offset 200", 20, json!("Step 101")),
        ("--turn 33-34", 4, json!("Step 33")),
        ("--offset 999", 0, Value::Null),
    ] {
        let page = home.json(&format!("show s1 --json {flags}"));
        assert_eq!(page["window"]["total"], 220);
        assert_eq!(items(&page["session"]["messages"]).len(), returned);
        assert_eq!(page["session"]["messages"][0]["text"], first);
    }
}

#[test]
fn a_short_id_is_long_enough_and_accepted_in_any_form() {
    let home = home_with_two_projects();
    let mut twin = Kimi::new("session_3f9a61c2-1111-4000", "shop");
    twin.turn("Add tax", "Added.").save(&home);
    assert_snapshot!(home.ok("log --all --oneline"), @"
    b7d20e14    long ago  claude  blog  Show the total of readers
    3f9a61c2-0  long ago  kimi    shop  Why is the total off by a cent?
    3f9a61c2-1  long ago  kimi    shop  Add tax
    ");
    assert_snapshot!(home.run("show 3f9a"), @r#"
    [stderr] deja: "3f9a" fits 2 sessions; give more of the id:
    [stderr]   kimi:3f9a61c2-0  Why is the total off by a cent?
    [stderr]   kimi:3f9a61c2-1  Add tax
    [exit 1]
    "#);
    for id in [
        "3f9a61c2-0",
        "3F9A61C2-0",
        "session_3f9a61c2-0",
        "kimi:3f9a61c2-0",
    ] {
        assert_eq!(home.session(id)["id"], KIMI);
    }
}
