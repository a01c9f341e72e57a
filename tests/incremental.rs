//! Tests that snapshots of a log that is still being written add up to one snapshot of the whole
//! log.

use std::collections::BTreeMap;
use std::path::PathBuf;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};

use crate::support::{Claude, Home, Kimi, Recording, SessionBuilder, items, noise};

/// Files, each as its path in a home and its bytes.
type Files = Vec<(PathBuf, Vec<u8>)>;

#[test]
fn recordings_can_be_read_in_arbitrary_pieces() {
    let mut files = Files::new();
    // Only a real recording, not a constructed fixture, shows how an agent's files grow.
    let agents = Home::new().json("sources --json");
    let is_recorded = |recording: &&Recording| {
        let mut agents = items(&agents["harnesses"]).iter();
        agents.any(|agent| agent["id"] == recording.agent() && agent["evidence"] == "recorded")
    };
    for recording in Recording::all().iter().filter(is_recorded) {
        files.extend(recording.files());
    }
    // Half of a database or document is not a state that the agent ever wrote.
    files.retain(|(_, bytes)| !bytes.is_empty());
    files.retain(|(path, _)| path.extension().is_none_or(|e| e != "db" && e != "vscdb"));
    // Every Kimi recording has a list of sessions, and they now share a store.
    let lists = files.extract_if(.., |(path, _)| path.ends_with("session_index.jsonl"));
    let list = lists.flat_map(|(_, bytes)| bytes).collect();
    files.push((".kimi-code/session_index.jsonl".into(), list));
    assert_pieces_equal_whole_read(&files, 3, 5, "redis rounding tax cart");
}

#[test]
fn rewinds_queues_titles_and_undo_can_be_read_in_arbitrary_pieces() {
    let home = Home::new();
    for copy in 0..12 {
        eventful_claude(&format!("claude-{copy}")).save(&home);
        eventful_kimi(&format!("kimi-{copy}")).save(&home);
    }
    assert_pieces_equal_whole_read(&agent_files(&home), 3, 9, "rounding decimal refunds");
}

#[test]
fn a_turn_of_several_parts_can_be_read_in_arbitrary_pieces() {
    let home = Home::new();
    let mut session = Claude::new("long", "/work/shop");
    session
        .turn("Say hello", "Hello.")
        .user("Read all the logs");
    for log in 0..40 {
        session.bash("cat next.log", &noise(log, 400).repeat(50));
    }
    session.assistant("The logs are clean.");
    session.turn("Thanks", "Any time.").save(&home);
    home.ok("snapshot");
    let archived = home.archived_files();
    let parts = archived.iter().filter(|(path, _)| path.contains("/turns/"));
    assert!(parts.count() >= 6);
    assert_pieces_equal_whole_read(&agent_files(&home), 2, 5, "logs clean");
}

/// Builds a session with queued prompts, rewinds, titles, and two records on one line.
fn eventful_claude(id: &str) -> Claude {
    let mut session = Claude::new(id, "/work/shop");
    let queue = |operation, text| json!({"type": "queue-operation", "operation": operation, "content": text});
    session.line(json!({"type": "summary", "summary": "Of another session", "leafUuid": "x"}));
    session.turn("Fix the rounding of 折扣", "Rounded per line.");
    let first = session.leaf.clone();
    session.user("Use floats");
    session.line(queue("enqueue", "and the refunds too"));
    session.bash("make test", "2 passed");
    session.line(queue("remove", ""));
    session.assistant("Floats drift.");
    session.line(queue("enqueue", "Show the drift"));
    session.line(queue("dequeue", ""));
    session.turn("Show the drift", "A cent in a thousand.");
    let abandoned = std::mem::replace(&mut session.leaf, first);
    session.turn("Use decimal", "Decimal is exact.");
    let title = json!({"type": "summary", "summary": "Rounding", "leafUuid": session.leaf});
    session.raw(title.to_string());
    session.turn("Two records share this line", "So they do.");
    session.leaf = abandoned;
    session.turn("Back to floats", "As you wish.");
    session.turn("Ship it", "Shipped.");
    session
}

/// Builds a session with a fork, a mid-turn prompt, undos, a compaction and a corrupt line.
fn eventful_kimi(id: &str) -> Kimi {
    let mut session = Kimi::new(id, "/work/shop");
    session.turn("Fix the rounding", "Rounded per line.");
    session.record(json!({"type": "forked"}));
    session.user("Use floats").bash("make test", "2 passed");
    session.message("and refunds", json!({"kind": "user", "inTurn": true}));
    session.event(json!({"type": "step.begin"}));
    session.part("Floats ").part("drift ").part("a little.");
    session.event(json!({"type": "step.end"})).undo(1);
    session.record(json!({"type": "context.apply_compaction", "summary": "About rounding"}));
    session.raw("not a record\n");
    session.turn("Use decimal", "Decimal is exact.");
    session.turn("Ship it", "Shipped.").undo(1);
    session
}

fn agent_files(home: &Home) -> Files {
    let paths = [home.files(".claude"), home.files(".kimi-code")].concat();
    let read = |path: &PathBuf| {
        let relative = path.strip_prefix(home.path("")).unwrap();
        (relative.to_owned(), std::fs::read(path).unwrap())
    };
    paths.iter().map(read).collect()
}

/// Writes the logs in `cuts + 1` random pieces with a snapshot after each, and asserts that the
/// result equals one snapshot of the whole. Each log is split at its own offsets, so that few
/// snapshots try many splits.
fn assert_pieces_equal_whole_read(files: &Files, cases: u32, cuts: usize, query: &str) {
    let home = Home::new();
    let start_over = |home: &Home| {
        home.remove_sources_and_cache();
        home.remove(".local");
        for (path, bytes) in files {
            home.write(path, bytes);
        }
    };
    // Some agents' sessions have no time but their file's.
    let now = std::time::SystemTime::now();
    let date_files = |home: &Home| {
        for (path, _) in files {
            let file = std::fs::File::open(home.path(path)).unwrap();
            file.set_modified(now).unwrap();
        }
    };
    start_over(&home);
    date_files(&home);
    let whole = read_outcome(&home, query);
    assert!(!whole.hits.is_empty());

    let is_log = |path: &PathBuf| {
        let lists = ["session_index.jsonl", "index.jsonl", "history.jsonl"];
        path.extension().is_some_and(|e| e == "jsonl") && !lists.iter().any(|l| path.ends_with(l))
    };
    let logs: Vec<_> = files.iter().filter(|(path, _)| is_log(path)).collect();
    let places = prop::collection::vec(prop::collection::vec(any::<Index>(), cuts), logs.len());
    let drops_cache = prop::collection::vec(prop::bool::weighted(0.2), cuts + 1);
    let mut runner = TestRunner::new(Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..Config::default()
    });
    let result = runner.run(&(places, drops_cache), |(places, drops_cache)| {
        start_over(&home);
        logs.iter().for_each(|(path, _)| home.remove(path));
        for (step, drop_cache) in drops_cache.into_iter().enumerate() {
            for ((path, bytes), places) in logs.iter().zip(&places) {
                let mut ends: Vec<_> = places.iter().map(|at| at.index(bytes.len())).collect();
                ends.extend([0, bytes.len()]);
                ends.sort();
                home.append(path, &bytes[ends[step]..ends[step + 1]]);
            }
            if drop_cache {
                home.remove(".cache");
            }
            date_files(&home);
            home.ok("snapshot");
        }
        let pieced = read_outcome(&home, query);
        let only =
            |a: &Outcome, b: &Outcome| a.files.keys().find(|k| !b.files.contains_key(*k)).cloned();
        assert_eq!((only(&pieced, &whole), only(&whole, &pieced)), (None, None));
        for (path, content) in &pieced.files {
            assert_eq!(content, &whole.files[path], "{path}");
        }
        assert_eq!(pieced.sessions, whole.sessions);
        assert_eq!(pieced.hits, whole.hits);
        Ok(())
    });
    assert!(result.is_ok(), "see the failure above");
}

/// What must be the same however the logs were split.
struct Outcome {
    sessions: Vec<Value>,
    hits: Vec<Value>,
    /// The joined content of each archived folder. It is joined because the chunks of native
    /// records depend on when they were read.
    files: BTreeMap<String, String>,
}

fn read_outcome(home: &Home, query: &str) -> Outcome {
    let sessions = home.sessions();
    let hits = home.json(&format!("search --json --all --subagents {query}"));
    let mut files = BTreeMap::<_, String>::new();
    // On a slow machine, a log that stops before its first prompt can look abandoned.
    let archived = home.archived_files().into_iter();
    for (path, bytes) in archived.filter(|(path, _)| !path.contains("@unread-")) {
        let folder = path.rsplit_once('/').map_or("", |(folder, _)| folder);
        *files.entry(folder.to_owned()).or_default() += &String::from_utf8(bytes).unwrap();
    }
    Outcome {
        sessions,
        hits: items(&hits["hits"]).to_vec(),
        files,
    }
}
