//! Tests each kind of store (logs, documents, databases) in states that the recordings do not show.

use insta::assert_snapshot;
use rusqlite::Connection;
use serde_json::{Value, json};

use crate::support::{Home, Recording, items, text};

const OPENCODE: &str = ".local/share/opencode/opencode.db";
const OPENCODE_ID: &str = "ses_d51badd1affeGir58lpASLYbRZ";

fn home_with_recording(recording: &str) -> Home {
    let home = Home::new();
    Recording::named(recording).install(&home);
    home
}

fn json_lines(records: &[Value]) -> String {
    records.iter().map(|record| format!("{record}\n")).collect()
}

fn last_lines(dialogue: &str, count: usize) -> String {
    let lines: Vec<_> = dialogue.lines().collect();
    lines[lines.len() - count..].join("\n")
}

#[test]
fn the_same_work_in_any_agent_gives_the_same_classes_changes_and_tokens() {
    for agent in ["codex", "opencode", "gemini", "qwen", "copilot", "pi"] {
        let home = home_with_recording(&format!("{agent}/basic"));
        let session = home.session(&home.ids()[0]);
        let messages = items(&session["messages"]);
        let of = |role: &'static str| messages.iter().filter(move |m| m["role"] == role);
        let calls: Vec<_> = of("tool-call").collect();
        assert_eq!(calls[3]["class"], "command", "{agent}");
        assert_eq!(
            calls[3]["text"],
            "python3 -c 'import cart; cart.discount()'"
        );
        let (edit, write) = (&calls[1]["changes"][0], &calls[2]["changes"][0]);
        assert!(text(&edit["path"]).ends_with("cart.py"), "{agent}");
        assert_eq!(text(&edit["old"]).trim(), "return int(sum(prices))");
        assert_eq!(text(&edit["new"]).trim(), "return round(sum(prices), 2)");
        assert_eq!(write["new"], "Totals keep two decimals.\n", "{agent}");
        assert_eq!(write.get("old"), None);
        let failed = of("tool-output").map(|output| output["is_error"] == true);
        assert_eq!(Vec::from_iter(failed), [false, false, false, true, false]);

        // Seven requests of 1200 tokens, 200 of them cached, each answered with 40.
        let tokens = session["tokens"].as_object().unwrap().values().next();
        let expected = json!({"input": 7000, "output": 280, "cache_read": 1400, "cache_write": 0});
        assert_eq!(tokens, Some(&expected), "{agent}");
    }
}

#[test]
fn homes_in_the_settings_are_read_beside_the_usual_one() {
    let mut home = home_with_recording("pi/basic");
    home.copy(".pi", "clients/acme");
    home.remove(".pi");
    Recording::named("pi/wired").install(&home);
    let settings = "[Homes]\r\nPi = [\"~/clients/acme/agent\"]\r\n";
    home.write(".config/deja/config.toml", settings);
    assert_eq!(home.ids().len(), 2);
    home.ok("sources").has("~/.pi/agent/sessions and 1 more");
    home.set("DEJA_PI_ROOT", "/nowhere")
        .ok("sources")
        .lacks(".pi");

    home.write(".config/deja/config.toml", "[homes]\npie = [\"~/x\"]");
    home.run("snapshot")
        .has("[homes] in the settings: unknown agent \"pie\"");
}

fn insert_opencode_message(database: &Connection, id: &str, time: i64, data: Value) {
    let insert = "INSERT INTO message VALUES (?1, ?2, ?3, ?3, ?4)";
    let row = (id, OPENCODE_ID, 1_798_230_000_000 + time, data.to_string());
    database.execute(insert, row).unwrap();
}

fn upsert_opencode_part(database: &Connection, id: &str, message: &str, time: i64, data: Value) {
    let insert = "INSERT OR REPLACE INTO part VALUES (?1, ?2, ?3, 0, ?4, ?5)";
    let row = (id, message, OPENCODE_ID, time, data.to_string());
    database.execute(insert, row).unwrap();
}

#[test]
fn reading_a_closed_database_creates_no_files_beside_it() {
    let home = home_with_recording("opencode/basic");
    assert_eq!(home.ids(), [OPENCODE_ID]);
    assert_eq!(home.files(".local/share/opencode"), [home.path(OPENCODE)]);
}

#[test]
fn an_open_database_is_followed_as_its_rows_change() {
    let home = home_with_recording("opencode/basic");
    let database = Connection::open(home.path(OPENCODE)).unwrap();
    let secret = format!("ghp_{}", "aB3dE6gH9".repeat(4));
    let other_table = "CREATE TABLE logins AS SELECT 'pelican-password' AS value";
    database.execute_batch(other_table).unwrap();
    insert_opencode_message(&database, "m1", 1, json!({"role": "user"}));
    let prompt = json!({"type": "text", "text": format!("Push with {secret}")});
    upsert_opencode_part(&database, "p1", "m1", 1, prompt);
    insert_opencode_message(&database, "m2", 2, json!({"role": "assistant"}));
    let bash = |command: &str, output: Option<&str>| {
        let state = json!({"status": "running", "input": {"command": command}, "output": output});
        json!({"type": "tool", "tool": "bash", "callID": command, "state": state})
    };
    upsert_opencode_part(&database, "p2", "m2", 2, bash("git push", None));
    upsert_opencode_part(&database, "p3", "m2", 3, bash("date", Some("Friday")));

    // deja does not see an uncommitted transaction, and does not wait for it.
    database.execute_batch("BEGIN IMMEDIATE").unwrap();
    upsert_opencode_part(&database, "p2", "m2", 4, bash("git push", Some("pushed")));
    assert_snapshot!(last_lines(&home.dialogue(OPENCODE_ID), 1), @"3 tool-call: git push");
    database.execute_batch("COMMIT").unwrap();
    assert_snapshot!(last_lines(&home.dialogue(OPENCODE_ID), 5), @r"
    3 user: Push with [redacted:github-token]
    3 tool-call: git push
    3 tool-output: pushed
    3 tool-call: date
    3 tool-output: Friday
    ");
    let archived = String::from_utf8(home.archived_bytes_at("")).unwrap();
    assert!(archived.contains(r#"{"table":"part","row":{"id":"p3""#));
    assert!(!archived.contains(&secret) && !archived.contains("pelican-password"));
    let retired = || {
        home.archived_files()
            .iter()
            .any(|(path, _)| path.contains(".records~"))
    };
    assert!(!retired());

    let revert = r#"UPDATE session SET revert = '{"messageID":"m1"}'"#;
    database.execute_batch(revert).unwrap();
    let last = || last_lines(&home.dialogue(OPENCODE_ID), 1);
    assert_snapshot!(last(), @"3 tool-output (undone): Friday");
    let cleanup = "DELETE FROM message WHERE id IN ('m1', 'm2'); UPDATE session SET revert = NULL";
    database.execute_batch(cleanup).unwrap();
    assert_snapshot!(last(), @"3 tool-output (undone) (superseded): Friday");
    assert!(retired());
}

#[test]
fn a_corrupt_database_is_reported_and_other_sources_are_still_read() {
    let home = home_with_recording("pi/basic");
    home.write(OPENCODE, "not a database ".repeat(20));
    let output = home.run("snapshot");
    output.has("opencode.db: file is not a database");
    assert_eq!((output.code, home.ids().len()), (Some(1), 1));
}

#[test]
fn a_gemini_document_is_kept_exactly_and_continues_as_a_log() {
    let home = Home::new();
    let path = ".gemini/tmp/shop/chats/session-2026-01-05T10-00-7f3a.json";
    let say = |id: &str, kind: &str, text: &str| json!({"id": id, "type": kind, "content": text});
    let mut messages = vec![
        say("1", "user", "Round totals"),
        say("2", "gemini", "Done."),
    ];
    let save = |messages: &[Value]| {
        let document = json!({"sessionId": "7f3a", "count": messages.len(), "messages": messages});
        let text = format!("\u{feff}{document:#}").replace('\n', "\r\n");
        home.write(path, &text);
        text
    };
    save(&messages);
    home.ok("snapshot");
    messages.extend([
        say("3", "user", "Use floats"),
        say("4", "gemini", "Floats."),
    ]);
    let whole = save(&messages);
    home.ok("snapshot");
    assert_eq!(home.archived_bytes_at("/native/"), whole.as_bytes());

    let dialogue = home.dialogue("7f3a");
    home.write(path, &whole[..whole.len() / 2]);
    assert_eq!(home.dialogue("7f3a"), dialogue);

    let log = format!("{path}l");
    home.write(
        &log,
        json_lines(&[json!({"sessionId": "7f3a"})]) + &json_lines(&messages),
    );
    home.ok("snapshot");
    home.append(
        &log,
        json_lines(&[json!({"$rewindTo": "3"}), say("5", "user", "Use cents")]),
    );
    assert_snapshot!(home.dialogue("7f3a"), @r"
    1 user: Round totals
    1 assistant: Done.
    2 user (undone): Use floats
    2 assistant (undone): Floats.
    3 user: Use cents
    ");
}

#[test]
fn an_abandoned_branch_is_marked_undone_in_pi_and_qwen() {
    let home = Home::new();
    let pi = |id: &str, parent: Option<&str>, text: &str| {
        let message = json!({"role": "user", "content": text});
        json!({"type": "message", "id": id, "parentId": parent, "message": message})
    };
    let qwen = |id: &str, parent: Option<&str>, text: &str| {
        let message = json!({"parts": [{"text": text}]});
        json!({"type": "user", "uuid": id, "parentUuid": parent, "message": message})
    };
    let (pi_log, qwen_log) = (
        ".pi/agent/sessions/x/pi1.jsonl",
        ".qwen/projects/x/chats/qwen1.jsonl",
    );
    home.write(
        pi_log,
        json_lines(&[pi("a", None, "One"), pi("b", Some("a"), "Two")]),
    );
    home.write(
        qwen_log,
        json_lines(&[qwen("a", None, "One"), qwen("b", Some("a"), "Two")]),
    );
    home.ok("snapshot");
    home.append(pi_log, json_lines(&[pi("c", Some("a"), "Three")]));
    let to_the_start = json!({"type": "system", "subtype": "rewind", "uuid": "r"});
    home.append(
        qwen_log,
        json_lines(&[to_the_start, qwen("c", Some("r"), "Three")]),
    );
    assert_snapshot!(home.dialogue("pi1") + &home.dialogue("qwen1"), @r"
    1 user: One
    2 user (undone): Two
    3 user: Three
    1 user (undone): One
    2 user (undone): Two
    3 user: Three
    ");
}

#[test]
fn a_truncated_zstd_frame_loses_only_itself_and_a_format_upgrade_keeps_the_session() {
    let home = Home::new();
    let frame = |id: &str, text: &str| {
        let content = json!([{"type": "text", "text": text}]);
        let data = json!({"id": id, "content": content, "source": {"kind": "user"}});
        let line = json_lines(&[json!({"type": "user/message", "data": data})]);
        zstd::encode_all(line.as_bytes(), 1).unwrap()
    };
    let (first, second) = (frame("a", "One"), frame("b", "Two"));
    let folder = ".dsh/sessions/--shop--/session-1";
    let torn = [&first, &second[..20]].concat();
    home.write(format!("{folder}/session.jsonl.zstd"), torn);
    assert_snapshot!(home.dialogue("session-1"), @"1 user: One");
    home.write(
        format!("{folder}/session.v4.jsonl.zstd"),
        [first, second].concat(),
    );
    assert_snapshot!(home.dialogue("session-1"), @r"
    1 user: One
    2 user: Two
    ");
}

const AIDER_LOG: &str = "
# aider chat started at 2026-03-01 09:30:00

> Main model: m1 with diff edit format  

#### /add cart.py  
> Added cart.py to the chat  

#### /ask Why?  

#### Why?  

#### A heading
> A quote

#### Round it  
####   twice  

cart.py
```
<<<<<<< SEARCH
int(x)
=======
round(x)
>>>>>>> REPLACE
```

> Tokens: 2.4k sent, 1k cache hit, 100 received.  
> Applied edit to cart.py  
> Commit 1a2b3c4 fix: round  

#### /undo  
> Removed: 1a2b3c4 fix: round  
";

#[test]
fn aiders_log_is_found_in_the_checkout_however_it_was_saved() {
    let read = |log: String| {
        let mut home = Home::new();
        home.mkdir(".aider");
        home.git("shop", "init");
        home.write("shop/.aider.chat.history.md", log);
        let id = home.cd("shop/src").ids().remove(0);
        // The project is known from now on, wherever deja runs.
        let later = "\n# aider chat started at 2026-03-02 10:00:00\n\n#### Hello  \n";
        home.cd("").append("shop/.aider.chat.history.md", later);
        assert_eq!(home.ids().len(), 2);
        let session = home.session(&id);
        let tokens = json!({"input": 1400, "output": 100, "cache_read": 1000, "cache_write": 0});
        assert_eq!(session["tokens"]["m1"], tokens);
        assert_eq!(session["started"], "2026-03-01T09:30:00Z");
        let change = json!({"path": "cart.py", "old": "int(x)\n", "new": "round(x)\n"});
        assert_eq!(session["messages"][4]["changes"], json!([change]));
        format!("{id}\n{}", home.dialogue(&id))
    };
    let plain = read(AIDER_LOG.to_owned());
    assert_snapshot!(plain.split_once('\n').unwrap().1, @r"
    1 user: /ask Why?
    1 assistant: #### A heading
    > A quote
    2 user (undone): Round it
      twice
    2 assistant (undone): cart.py
    ```
    <<<<<<< SEARCH
    int(x)
    =======
    round(x)
    >>>>>>> REPLACE
    ```
    2 tool-call (undone): cart.py
    ");
    assert_eq!(
        read(format!("\u{feff}{}", &AIDER_LOG[1..]).replace('\n', "\r\n")),
        plain
    );
}
