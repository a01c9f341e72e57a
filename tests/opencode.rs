//! Tests opencode's generations of storage, alone and after one was imported into the next.

use insta::assert_snapshot;
use rusqlite::Connection;
use serde_json::{Value, json};

use crate::support::{Home, Recording};

const STORE: &str = ".local/share/opencode";
const START: i64 = 1_760_000_000_000;

const OLDER_TABLES: &str = "
    CREATE TABLE session (id, project_id, directory, title, revert, time_created, time_updated);
    CREATE TABLE message (id, session_id, time_created, time_updated, data);
    CREATE TABLE part (id, message_id, session_id, time_updated, data);
    INSERT INTO session VALUES ('ses_new', 'p', '/home/sam/shop', 'Stock', NULL, 1760000000000, 0);";
const SESSION_MESSAGE_TABLE: &str =
    "CREATE TABLE session_message (id, session_id, type, seq, time_created, time_updated, data);";
const VERSION_2_TABLES: &str = "
    CREATE TABLE session_v2 (id, directory, title, revert, time_created, time_updated);
    CREATE TABLE session_part (message_id, ordinal, time_updated, data);
    INSERT INTO session_v2 VALUES ('ses_new', '/home/sam/shop', 'Stock', NULL, 1760000000000, 0);";

/// A database with the one session `ses_new`. Times are seconds since its start.
struct Database(Connection);

impl Database {
    fn new(home: &Home, tables: &[&str]) -> Self {
        let connection = Connection::open(home.mkdir(STORE).join("opencode.db")).unwrap();
        connection.execute_batch(&tables.concat()).unwrap();
        Self(connection)
    }

    /// Adds a row of `message` with one text part.
    fn message(&self, id: &str, second: i64, role: &str, text: &str) {
        let data = json!({"role": role, "time": {"completed": 1}}).to_string();
        let insert = "INSERT INTO message VALUES (?1, 'ses_new', ?2, ?2, ?3)";
        self.0
            .execute(insert, (id, START + 1000 * second, data))
            .unwrap();
        let insert = "INSERT INTO part VALUES (?1, ?1, 'ses_new', 0, ?2)";
        self.0
            .execute(insert, (id, text_item(text).to_string()))
            .unwrap();
    }

    fn session_message(&self, id: &str, second: i64, kind: &str, data: Value) {
        let insert = "INSERT INTO session_message VALUES (?1, 'ses_new', ?2, ?3, ?3, ?3, ?4)";
        let row = (id, kind, START + 1000 * second, data.to_string());
        self.0.execute(insert, row).unwrap();
    }

    fn turn(&self, ids: [&str; 2], second: i64, prompt: &str, answer: &str) {
        self.session_message(ids[0], second, "user", json!({"text": prompt}));
        self.session_message(ids[1], second + 1, "assistant", reply(&[text_item(answer)]));
    }
}

fn text_item(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn reply(content: &[Value]) -> Value {
    json!({
        "model": {"id": "scripted"}, "content": content, "time": {"completed": 1},
        "tokens": {"input": 100, "output": 7, "reasoning": 3},
    })
}

fn home_with_json_storage() -> Home {
    let home = Home::new();
    Recording::named("opencode/written-json-storage").install(&home);
    home
}

#[test]
fn a_database_of_version_2_is_read() {
    let home = Home::new();
    let database = Database::new(&home, &[VERSION_2_TABLES, SESSION_MESSAGE_TABLE]);
    database.session_message("a", 1, "agent-switched", json!({"agent": "build"}));
    database.session_message("b", 2, "user", json!({"text": "Check the stock."}));
    database.session_message("c", 3, "synthetic", json!({"text": "Be brief."}));
    database.session_message("d", 4, "assistant", reply(&[text_item("It is low.")]));
    let call = json!({"type": "tool", "id": "c1", "name": "bash", "state": {
        "status": "completed", "input": {"command": "make stock"},
        "content": [text_item("2 short")], "structured": {"exit": 1},
    }});
    let insert = "INSERT INTO session_part VALUES ('d', 0, 0, ?1)";
    database.0.execute(insert, [call.to_string()]).unwrap();
    database.session_message("e", 5, "compaction", json!({"summary": "Stock is low."}));
    assert_eq!(home.ok("snapshot").stderr, "");

    let shell = json!({"command": "date", "output": "Friday", "time": {"completed": 1}});
    database.session_message("f", 6, "shell", shell);
    assert_snapshot!(home.dialogue("ses_new"), @r"
    1 user: Check the stock.
    1 tool-call: make stock
    1 tool-output (is_error): 2 short
    1 assistant: It is low.
    1 summary: Stock is low.
    2 user: !date
    2 tool-output: Friday
    ");
    let tokens = &home.json("stats --json")["tokens"];
    assert_eq!([&tokens["input"], &tokens["output"]], [100, 10]);
}

#[test]
fn a_turn_that_is_in_both_tables_counts_once() {
    // An import keeps the ids. Writing to both tables at once does not.
    for (ids, tables) in [(["m1", "m2"], VERSION_2_TABLES), (["e1", "e2"], "")] {
        let home = Home::new();
        let database = Database::new(&home, &[OLDER_TABLES, SESSION_MESSAGE_TABLE, tables]);
        database.message("m1", 1, "user", "Check the stock.");
        database.message("m2", 2, "assistant", "It is low.");
        database.turn(ids, 1, "Check the stock.", "It is low.");
        database.turn(["m3", "m4"], 3, "Order more.", "Ordered.");
        database.message("m5", 5, "user", "Thanks.");
        assert_eq!(home.ids(), ["ses_new"]);
        assert_eq!(
            home.dialogue("ses_new"),
            "1 user: Check the stock.\n1 assistant: It is low.\n\
            2 user: Order more.\n2 assistant: Ordered.\n3 user: Thanks.\n"
        );
    }
}

#[test]
fn a_session_that_was_imported_from_json_files_is_read_once() {
    let home = home_with_json_storage();
    let store = home.path(STORE);
    let first_generation = store.join("project/home-sam-shop/storage/session");
    let copy = |from: &str, to: &str| {
        home.write(store.join(to), home.read(first_generation.join(from)));
    };
    copy("info/ses_first.json", "storage/session/9c1e/ses_first.json");
    for name in [
        "message/ses_first/msg_0.json",
        "message/ses_first/msg_1.json",
    ] {
        copy(name, &format!("storage/{name}"));
    }
    let database = Database::new(&home, &[OLDER_TABLES]);
    database.message("m1", 1, "user", "Only the database has this.");

    assert_eq!(home.ok("snapshot").stderr, "");
    assert_eq!(home.ids().len(), 3);
    assert_eq!(
        home.dialogue("ses_new"),
        "1 user: Only the database has this.\n"
    );
    assert_eq!(home.json("stats --json")["tokens"]["input"], 600);
}

#[test]
fn a_new_part_file_is_noticed() {
    let home = home_with_json_storage();
    home.ok("snapshot");
    let part = format!("{STORE}/storage/part/msg_new1/prt_9.json");
    home.write(part, text_item("I will order them.").to_string());
    assert!(home.dialogue("ses_new").ends_with("I will order them.\n"));
}

#[test]
fn the_parts_of_a_damaged_message_are_reported_and_given_to_nobody() {
    let home = home_with_json_storage();
    home.write(
        format!("{STORE}/storage/message/ses_new/msg_new1.json"),
        "{\"role\": \"assi",
    );
    assert_ne!(home.run("snapshot").stderr, "");
    assert_eq!(
        home.dialogue("ses_new"),
        "1 user: Check the stock levels.\n"
    );
    assert!(home.archive_or_cache_contains("Two items are short."));
}
