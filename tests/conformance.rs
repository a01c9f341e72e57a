//! Checks every agent's fixtures: they are archived exactly and only once, their sessions outlive
//! the agent's files, and no damage to those files stops deja or loses a message.

use serde_json::Value;

use crate::support::{Home, Recording, items, text};

/// The fixtures are divided among this many tests, so that they run in parallel.
const SHARDS: usize = 3;

#[test]
fn every_agent_has_a_fixture() {
    let recordings = Recording::all();
    for agent in items(&Home::new().json("sources --json")["harnesses"]) {
        let id = text(&agent["id"]);
        let has_one = recordings.iter().any(|recording| recording.agent() == id);
        assert!(has_one, "no expected.json under fixtures/{id}");
    }
}

#[test]
fn fixtures_in_shard_1() {
    check_shard(0);
}

#[test]
fn fixtures_in_shard_2() {
    check_shard(1);
}

#[test]
fn fixtures_in_shard_3() {
    check_shard(2);
}

/// Checks one shard of the fixtures. Set `FIXTURE=codex/basic,pi` to check only those whose names
/// start in one of those ways.
fn check_shard(shard: usize) {
    let only = std::env::var("FIXTURE").unwrap_or_default();
    let recordings = Recording::all().into_iter().skip(shard).step_by(SHARDS);
    let is_chosen = |name: &str| only.split(',').any(|prefix| name.starts_with(prefix));
    for recording in recordings.filter(|recording| is_chosen(&recording.name)) {
        println!("{}", recording.name);
        check_recording(&recording);
    }
}

/// Archives a recording and compares it with its `expected.json`. Then checks that the result
/// survives losing the cache, losing the agent's files, and damage to them.
fn check_recording(recording: &Recording) {
    let (expected, mut home) = (recording.expected(), Home::new());
    for (name, value) in expected["variables"].as_object().into_iter().flatten() {
        home.set(name, text(value));
    }
    for state in recording.before().iter().chain([recording]) {
        state.install(&home);
        assert_eq!(home.ok("snapshot").stderr, "");
    }
    let read = || Vec::from_iter(home.ids().iter().map(|id| home.session(id)));
    let sessions = read();
    assert_eq!(sessions.len(), items(&expected["sessions"]).len());
    for want in items(&expected["sessions"]) {
        // If the agent has no session ids, the session is identified by its first message.
        let is_wanted = |got: &&Value| match want["id"].is_null() {
            true => got["messages"][0]["text"] == want["messages"][0]["text"],
            false => got["id"] == want["id"],
        };
        let got = sessions.iter().find(is_wanted);
        let got = got.unwrap_or_else(|| panic!("no session {}", want["id"]));
        assert_eq!(got["harness"], recording.agent());
        assert_same_session(&home, want, got);
        assert_found_by_its_prompt(&home, want, &got["id"]);
    }
    let turns = String::from_utf8(home.archived_bytes_at("/turns/")).unwrap();
    for unwanted in items(&expected["must_not_contain"]) {
        assert!(!turns.contains(text(unwanted)), "kept {unwanted}");
    }

    home.remove(".cache");
    let again = home.json("snapshot --json");
    assert_eq!(again["new_sessions"], 0);
    assert_eq!(again["updated_sessions"], 0);

    for (path, _) in recording.files() {
        home.remove(path);
    }
    home.remove(".cache");
    assert_eq!(read(), sessions);

    assert_reports_an_unknown_record(&home, recording, &sessions);
    assert_survives_damage(&home, recording);
    let after = String::from_utf8(home.archived_bytes_at("/turns/")).unwrap();
    for message in turns.lines().filter(|line| line.contains("{\"role\":")) {
        assert!(after.contains(message), "lost {message}");
    }
}

/// Adds a record of an invented kind to a log of JSON lines, and asserts that a snapshot says so.
fn assert_reports_an_unknown_record(home: &Home, recording: &Recording, sessions: &[Value]) {
    let mut logs = sessions.iter().map(|session| text(&session["path"]));
    let Some(log) = logs.find(|path| path.ends_with(".jsonl")) else {
        return;
    };
    recording.install(home);
    if home.path(log).exists() {
        home.append(log, "\n{\"type\":\"novelty\",\"role\":\"novelty\"}\n");
        let warnings = home.run("snapshot").stderr;
        let is_reported =
            warnings.contains("unknown record") || warnings.contains("skipped 1 line");
        assert!(is_reported, "an unknown record in {log} gave {warnings:?}");
    }
}

/// Truncates the recording's files, then corrupts them, and asserts that no snapshot crashes.
fn assert_survives_damage(home: &Home, recording: &Recording) {
    let cut_short = |bytes: &mut Vec<u8>| bytes.truncate(bytes.len() * 3 / 5);
    let scribbled = |bytes: &mut Vec<u8>| {
        let noise = b"\xff\"{\n0\\]\0".iter().cycle();
        for (byte, noise) in bytes.iter_mut().skip(150).step_by(211).zip(noise) {
            *byte = *noise;
        }
    };
    for damage in [cut_short, scribbled] {
        for (path, mut bytes) in recording.files() {
            damage(&mut bytes);
            home.write(path, bytes);
        }
        let output = home.run("snapshot");
        assert!(matches!(output.code, Some(0 | 1)), "{output}");
        output.lacks("panicked");
    }
}

/// Compares a session from `expected.json` with the one that deja shows.
fn assert_same_session(home: &Home, want: &Value, got: &Value) {
    assert_eq!(got["kind"], want["kind"]);
    assert_eq!(got["parent"], want["parent"]);
    let workdir = text(&want["workdir"]).replace('~', home.path("").to_str().unwrap());
    assert_eq!(text(&got["directories"][0]), workdir);
    match want.get("title") {
        Some(Value::Null) => assert_eq!(got.get("agent_title"), None),
        Some(title) => assert_eq!(&got["title"], title),
        None => {}
    }
    // The results of parallel calls come in any order, so only conversation text is compared by
    // position.
    let is_conversation = |message: &&Value| !text(&message["role"]).starts_with("tool");
    // A fixture may leave out all that a fork inherited.
    let lists_copies = items(&want["messages"])
        .iter()
        .any(|m| m["inherited"] == true);
    let is_listed = |message: &&Value| lists_copies || message["inherited"] != true;
    let [(wanted_text, wanted_tools), (got_text, mut got_tools)]: [(Vec<_>, Vec<_>); 2] =
        [want, got].map(|session| {
            items(&session["messages"])
                .iter()
                .filter(is_listed)
                .partition(is_conversation)
        });
    assert_eq!(got_text.len(), wanted_text.len(), "{got_text:#?}");
    for (want, got) in wanted_text.iter().zip(got_text) {
        assert!(is_same_message(want, got), "expected {want}, found {got}");
    }
    for want in wanted_tools {
        let position = got_tools.iter().position(|got| is_same_message(want, got));
        got_tools.remove(position.unwrap_or_else(|| panic!("no {want} in {got_tools:#?}")));
    }
    assert_eq!(got_tools, [] as [&Value; 0]);
}

/// Returns whether a message that deja shows fits one from `expected.json`.
fn is_same_message(want: &Value, got: &Value) -> bool {
    let (wanted, found) = (text(&want["text"]).trim(), text(&got["text"]).trim());
    let same_text = match text(&want["role"]) {
        "user" | "assistant" if want["match"] != "contains" => found == wanted,
        "tool-call" if !found.contains(wanted) => got["args"].to_string().contains(wanted),
        _ => found.contains(wanted),
    };
    let same_flag = |flag: &&str| (want[flag] == true) == (got[flag] == true);
    let same_if_given = |field: &&str| want.get(field).is_none_or(|value| got[field] == *value);
    same_text
        && ["role", "tool", "args", "class", "changes"]
            .iter()
            .all(same_if_given)
        && ["undone", "inherited", "partial"].iter().all(same_flag)
        && (want.get("is_error").is_none() || same_flag(&"is_error"))
}

/// Asserts that searching for a session's longest prompt finds the session.
fn assert_found_by_its_prompt(home: &Home, session: &Value, id: &Value) {
    let messages = items(&session["messages"]).iter();
    let own = messages.filter(|m| m["role"] == "user" && m["inherited"] != true);
    if let Some(prompt) = own.map(|m| text(&m["text"])).max_by_key(|text| text.len()) {
        let query = shlex::try_quote(prompt).unwrap();
        let found = home.search_ids(&format!("--subagents -- {query}"));
        assert!(found.iter().any(|found| id == found), "{prompt}");
    }
}
