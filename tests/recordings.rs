//! What the real clients wrote is archived exactly, and outlives their files.

use serde_json::Value;

use crate::support::{Home, Recording, items, text};

#[test]
fn kimi_0_10() {
    check_all("kimi/0.10.0");
}

#[test]
fn kimi_0_28() {
    check_all("kimi/0.28.0");
}

#[test]
fn kimi_later() {
    check(|name| name.starts_with("kimi/") && name > "kimi/0.29");
}

#[test]
fn other_agents() {
    check(|name| !name.starts_with("kimi/"));
}

fn check_all(folder: &str) {
    check(|name| name.starts_with(folder));
}

fn check(chosen: impl Fn(&str) -> bool) {
    let mut recordings = Recording::all();
    recordings.retain(|recording| chosen(&recording.name));
    assert!(!recordings.is_empty());
    for recording in recordings {
        println!("{}", recording.name);
        let home = Home::new();
        for state in recording.before().iter().chain([&recording]) {
            state.install(&home);
            assert_eq!(home.ok("snapshot").stderr, "");
        }
        let read = || Vec::from_iter(home.ids().iter().map(|id| home.session(id)));
        let sessions = read();
        home.remove_sources_and_cache();
        assert_eq!(read(), sessions);

        let expected = recording.expected();
        assert_eq!(sessions.len(), items(&expected["sessions"]).len());
        for want in items(&expected["sessions"]) {
            let got = sessions.iter().find(|got| got["id"] == want["id"]).unwrap();
            compare(want, got);
            assert_found_by_its_prompt(&home, want);
        }
        let turns = String::from_utf8(home.archived_at("/turns/")).unwrap();
        for unwanted in items(&expected["must_not_contain"]) {
            assert!(!turns.contains(text(unwanted)), "kept {unwanted}");
        }
    }
}

fn compare(want: &Value, got: &Value) {
    assert_eq!(got["kind"], want["kind"]);
    assert_eq!(got["parent"], want["parent"]);
    assert_eq!(got["directories"][0], want["workdir"]);
    match want.get("title") {
        Some(Value::Null) => assert_eq!(got.get("agent_title"), None),
        Some(title) => assert_eq!(&got["title"], title),
        None => {}
    }
    // The results of parallel calls come in any order, so only speech is compared by position.
    let is_speech = |message: &&Value| !text(&message["role"]).starts_with("tool");
    let [(said, used), (spoken, mut traffic)]: [(Vec<_>, Vec<_>); 2] =
        [want, got].map(|session| items(&session["messages"]).iter().partition(is_speech));
    assert_eq!(spoken.len(), said.len(), "{spoken:#?}");
    for (want, got) in said.iter().zip(spoken) {
        assert!(matches(want, got), "expected {want}, found {got}");
    }
    for want in used {
        let twin = traffic.iter().position(|got| matches(want, got));
        traffic.remove(twin.unwrap_or_else(|| panic!("no {want} in {traffic:#?}")));
    }
    assert_eq!(traffic, [] as [&Value; 0]);
}

fn matches(want: &Value, got: &Value) -> bool {
    let (wanted, found) = (text(&want["text"]).trim(), text(&got["text"]).trim());
    let same_text = match text(&want["role"]) {
        "user" | "assistant" if want["match"] != "contains" => found == wanted,
        _ => found.contains(wanted),
    };
    let same_flag = |flag: &&str| (want[flag] == true) == (got[flag] == true);
    let same_if_given = |field: &&str| want.get(field).is_none_or(|value| got[field] == *value);
    same_text
        && ["role", "tool", "args"].iter().all(same_if_given)
        && ["undone", "inherited", "partial"].iter().all(same_flag)
        && (want.get("is_error").is_none() || same_flag(&"is_error"))
}

fn assert_found_by_its_prompt(home: &Home, session: &Value) {
    let messages = items(&session["messages"]).iter();
    let own = messages.filter(|m| m["role"] == "user" && m["inherited"] != true);
    if let Some(prompt) = own.map(|m| text(&m["text"])).max_by_key(|text| text.len()) {
        let query = shlex::try_quote(prompt).unwrap();
        let found = home.found(&format!("--subagents -- {query}"));
        assert!(found.iter().any(|id| session["id"] == **id), "{prompt}");
    }
}
