//! Tests `deja resume` into Gemini CLI, which files chats under names of its own choice, and into
//! opencode, whose program has to import them.

use std::path::PathBuf;

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::support::{Claude, Home, Recording, SessionBuilder, items, text};

const CONTINUED_FORK: &str = "\
1 user (inherited): Why does the zeppelin leak?
1 tool-call (inherited): make test
1 tool-output (inherited): 1 failed
1 assistant (inherited): A torn seam.
2 user (inherited): /var/seams has more
2 assistant (inherited): Three more.
3 user: Glue it
3 assistant: Glued.
";

fn home_with_claude_session() -> Home {
    let home = Home::new();
    home.mkdir("shop");
    let mut session = Claude::new("c1", "shop");
    session
        .user("Why does the zeppelin leak?")
        .bash("make test", "1 failed");
    session.assistant("A torn seam.");
    session
        .turn("/var/seams has more", "Three more.")
        .save(&home);
    home
}

fn resume(home: &Home, args: &str) -> String {
    text(&home.json(&format!("resume {args} --json"))["id"]).to_owned()
}

fn assert_is_continued_fork(home: &Home, id: &str) {
    assert_eq!(home.dialogue(id), CONTINUED_FORK);
    let fork = home.session(id);
    assert_eq!([&fork["kind"], &fork["parent"]], ["fork", "c1"]);
    let usage = json!({"input": 100, "output": 7, "cache_read": 0, "cache_write": 0});
    assert_eq!(fork["tokens"], json!({"m1": usage}));
    assert_eq!(home.ids().len(), 2);
    assert_eq!(home.search_ids("zeppelin"), ["c1"]);
}

/// Returns the chat that has the session `id`.
fn gemini_chat(home: &Home, id: &str) -> PathBuf {
    let mut files = home.files(".gemini/tmp").into_iter();
    let end = format!("{}.jsonl", &id[..8]);
    files
        .find(|file| file.to_string_lossy().ends_with(&end))
        .unwrap()
}

#[test]
fn gemini_gets_a_chat_whose_new_turns_go_to_the_fork() {
    let home = home_with_claude_session();
    let id = resume(&home, "c1 --in gemini");
    let chat = gemini_chat(&home, &id);
    let records = home.read(&chat);
    let records = Vec::from_iter(records.lines().map(|line| line.parse::<Value>().unwrap()));
    assert_eq!(records[0]["sessionId"], id);
    let call = &records[2]["toolCalls"][0];
    assert_eq!(call["args"]["command"], "make test");
    let response = &call["result"][0]["functionResponse"];
    assert_eq!(response["id"], call["id"]);
    assert!(response["response"].to_string().contains("1 failed"));
    // Gemini CLI would drop a prompt that starts with a slash.
    assert_eq!(records[4]["content"][0]["text"], "> /var/seams has more");

    let tokens = json!({"input": 100, "output": 7});
    for record in [
        json!({"id": "u", "type": "user", "content": "Glue it"}),
        json!({"id": "g", "type": "gemini", "content": "Glued.", "model": "m1", "tokens": tokens}),
    ] {
        home.append(&chat, format!("{record}\n"));
    }
    assert_is_continued_fork(&home, &id);

    let continued = home.read(&chat);
    home.remove(".gemini");
    assert_eq!(resume(&home, "c1 --in gemini"), id);
    assert_eq!(home.read(&chat), continued);
    assert_is_continued_fork(&home, &id);
}

#[test]
fn gemini_gets_the_chat_in_the_folder_that_it_will_use() {
    for (path, contents, expected) in [
        ("settings.json", "{}", "shop"),
        ("projects.json", r#"{"projects": {SHOP: "store"}}"#, "store"),
        ("projects.json", r#"{"projects": {SHOP: "../out"}}"#, "shop"),
        (
            "projects.json",
            r#"{"projects": {"/other/shop": "shop"}}"#,
            "shop-1",
        ),
        ("projects.json", "{", "shop"),
        ("tmp/shop/.project_root", "/other/shop", "shop-1"),
        ("history/store/.project_root", "OWNER\n", "store"),
    ] {
        let home = home_with_claude_session();
        let shop = home.path("shop");
        let contents = contents.replace("SHOP", &json!(shop).to_string());
        let contents = contents.replace("OWNER", shop.to_str().unwrap());
        home.write(format!(".gemini/{path}"), &contents);
        let chat = gemini_chat(&home, &resume(&home, "c1 --in gemini"));
        let folder = home.path(".gemini/tmp").join(expected);
        assert!(
            home.path(chat).starts_with(folder.join("chats")),
            "{contents}"
        );
        assert_eq!(
            home.read(folder.join(".project_root")),
            shop.to_str().unwrap()
        );
        assert_eq!(home.read(format!(".gemini/{path}")), contents);
    }
}

#[test]
fn a_hashed_folder_that_gemini_has_yet_to_copy_is_not_hidden() {
    let home = home_with_claude_session();
    let chat = home.read(gemini_chat(&home, &resume(&home, "c1 --in gemini")));
    let header: Value = chat.lines().next().unwrap().parse().unwrap();
    home.remove(".gemini");
    let hashed = home.mkdir(format!(".gemini/tmp/{}", text(&header["projectHash"])));
    let chat = gemini_chat(&home, &resume(&home, "c1 --in gemini --new-fork"));
    assert!(home.path(chat).starts_with(hashed));
    assert!(!home.path(".gemini/tmp/shop").exists());
}

#[test]
fn a_gemini_session_that_is_rebuilt_elsewhere_stays_one_session() {
    let home = Home::new();
    Recording::named("gemini/basic").install(&home);
    let (ids, elsewhere) = (home.ids(), home.mkdir("elsewhere"));
    let (dialogue, tokens) = (
        home.dialogue(&ids[0]),
        home.session(&ids[0])["tokens"].take(),
    );
    let new_id = resume(&home, &format!("{} --dir {}", ids[0], elsewhere.display()));
    assert!(home.read(gemini_chat(&home, &new_id)).contains("sessionId"));
    assert_ne!(new_id, ids[0]);
    assert_eq!(home.ids(), ids);
    assert_eq!(home.dialogue(&ids[0]), dialogue);
    assert_eq!(home.session(&ids[0])["tokens"], tokens);
}

#[test]
fn opencode_has_to_be_installed() {
    let mut home = home_with_claude_session();
    home.set("PATH", "");
    assert_snapshot!(home.run("resume c1 --in opencode"), @"
    [stderr] deja: only opencode itself can add a session to its database, and it is not on PATH; install it, or go on with `deja handoff c1`
    [exit 1]
    ");
}

#[cfg(unix)]
mod with_a_stand_in_for_opencode {
    use std::os::unix::fs::PermissionsExt;

    use rusqlite::Connection;

    use super::*;

    const TABLES: &str = "
        CREATE TABLE session (id, project_id, directory, title, revert, time_created, time_updated);
        CREATE TABLE message (id PRIMARY KEY, session_id, time_created, time_updated, data);
        CREATE TABLE part (id PRIMARY KEY, message_id, session_id, time_updated, data);";

    /// Hands the file to [`resume_with_import`], and waits until that has taken it.
    const IMPORT: &str = r#"cp "$2" ~/part && mv ~/part ~/import.json
        while [ -e ~/import.json ]; do sleep 0.01; done; cat "$2""#;

    fn install_opencode(home: &mut Home, config: &str, import: &str) {
        let script = format!(
            "#!/bin/sh\necho \"$1 $2 in $PWD\" >> ~/calls\n\
             case $1 in debug) echo '{config}';; import) {import};; esac\n"
        );
        let program = home.write("bin/opencode", script);
        std::fs::set_permissions(program, PermissionsExt::from_mode(0o755)).unwrap();
        home.set(
            "PATH",
            format!("{}:/usr/bin:/bin", home.path("bin").display()),
        );
    }

    fn new_database(home: &Home) -> Connection {
        let folder = home.mkdir(".local/share/opencode");
        let database = Connection::open(folder.join("opencode.db")).unwrap();
        database.execute_batch(TABLES).unwrap();
        database
    }

    fn add_message(database: &Connection, session: &str, message: &Value) {
        let (info, id) = (&message["info"], text(&message["info"]["id"]));
        let row = (
            id,
            session,
            info["time"]["created"].as_i64(),
            info.to_string(),
        );
        let insert = "INSERT INTO message VALUES (?1, ?2, ?3, ?3, ?4)";
        database.execute(insert, row).unwrap();
        for part in items(&message["parts"]) {
            let row = (text(&part["id"]), id, session, part.to_string());
            let insert = "INSERT INTO part VALUES (?1, ?2, ?3, 0, ?4)";
            database.execute(insert, row).unwrap();
        }
    }

    /// Runs `deja resume`, does the import that it asks for, and returns the imported file.
    fn resume_with_import(home: &Home, database: &Connection, args: &str) -> Value {
        std::thread::scope(|scope| {
            let resuming = scope.spawn(|| resume(home, args));
            while !home.path("import.json").exists() {
                assert!(!resuming.is_finished(), "nothing was imported");
                std::thread::sleep(std::time::Duration::from_millis(10));
            }
            let export: Value = home.read("import.json").parse().unwrap();
            let (info, id) = (&export["info"], text(&export["info"]["id"]));
            let created = info["time"]["created"].as_i64();
            let row = (id, text(&info["directory"]), text(&info["title"]), created);
            let insert = "INSERT INTO session VALUES (?1, 'p', ?2, ?3, NULL, ?4, ?4)";
            database.execute(insert, row).unwrap();
            for message in items(&export["messages"]) {
                add_message(database, id, message);
            }
            home.remove("import.json");
            assert_eq!(resuming.join().unwrap(), id);
            export
        })
    }

    #[test]
    fn new_turns_go_to_the_fork_even_after_it_is_deleted_and_imported_again() {
        let mut home = home_with_claude_session();
        install_opencode(&mut home, r#"{"model": "router/acme/m1"}"#, IMPORT);
        let database = new_database(&home);
        let export = resume_with_import(&home, &database, "c1 --in opencode");
        let (id, messages) = (text(&export["info"]["id"]), items(&export["messages"]));
        let model = json!({"providerID": "router", "modelID": "acme/m1"});
        assert_eq!(messages[0]["info"]["model"], model);
        assert_eq!(
            messages[1]["parts"][0]["state"]["input"]["command"],
            "make test"
        );
        for pair in messages.windows(2) {
            let [earlier, later] = [0, 1].map(|n| &pair[n]["info"]);
            assert!(text(&earlier["id"]) < text(&later["id"]));
            assert!(earlier["time"]["created"].as_i64() < later["time"]["created"].as_i64());
        }
        assert!(
            home.read("calls")
                .lines()
                .all(|call| call.ends_with("/shop"))
        );

        let now = export["info"]["time"]["updated"].as_i64().unwrap();
        for (number, role, said, input, output) in [
            (1, "user", "Glue it", 0, 0),
            (2, "assistant", "Glued.", 100, 7),
        ] {
            let info = json!({
                "id": role, "role": role, "time": {"created": now + number, "completed": now},
                "modelID": "m1", "tokens": {"input": input, "output": output},
            });
            let parts = json!([{"id": role, "type": "text", "text": said}]);
            add_message(&database, id, &json!({"info": info, "parts": parts}));
        }
        assert_is_continued_fork(&home, id);
        assert_eq!(resume(&home, "c1 --in opencode"), id);

        let delete = "DELETE FROM session; DELETE FROM message; DELETE FROM part";
        database.execute_batch(delete).unwrap();
        let again = resume_with_import(&home, &database, id);
        assert_ne!(again["info"]["id"], id);
        assert!(again.to_string().contains("Glued."));
        assert_is_continued_fork(&home, id);
        home.assert_intact();
    }

    #[test]
    fn without_a_configured_model_the_last_chosen_one_is_used() {
        let mut home = home_with_claude_session();
        install_opencode(&mut home, "{}", IMPORT);
        let model = json!({"providerID": "acme", "modelID": "m2"});
        home.write(
            ".local/state/opencode/model.json",
            json!({"recent": [model]}).to_string(),
        );
        let export = resume_with_import(&home, &new_database(&home), "c1 --in opencode");
        assert_eq!(export["messages"][0]["info"]["model"], model);
    }

    #[test]
    fn a_failed_import_is_reported_and_leaves_no_session() {
        let mut home = home_with_claude_session();
        install_opencode(&mut home, "{}", "echo database is locked >&2; exit 3");
        home.run("resume c1 --in opencode")
            .has("`opencode import` failed")
            .has("database is locked")
            .lacks("--session");
        assert!(home.read("calls").contains("session delete"));
        assert_eq!(home.ids(), ["c1"]);
    }
}
