//! Tests that a session's copied turns are recognised without a marker, count once, and go when the
//! session that they came from is forgotten.

use insta::assert_snapshot;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::support::{Claude, Home, Remote, SessionBuilder};

/// A Claude Code log whose records are kept, so that a fork can copy them.
#[derive(Clone)]
struct Log {
    id: &'static str,
    records: Vec<Value>,
    clock: Timestamp,
}

impl Log {
    fn new(id: &'static str) -> Self {
        Self {
            id,
            records: Vec::new(),
            clock: "2025-03-01T09:00:00Z".parse().unwrap(),
        }
    }

    /// Starts a log an hour later with a copy of some of this one's records.
    fn fork(&self, id: &'static str, range: std::ops::Range<usize>) -> Self {
        Self {
            id,
            records: self.records[range].to_vec(),
            clock: self.clock + jiff::SignedDuration::from_hours(1),
        }
    }

    fn record(mut self, mut record: Value) -> Self {
        self.clock += jiff::SignedDuration::from_secs(1);
        record["uuid"] = json!(format!("{}-{}", self.id, self.records.len()));
        record["parentUuid"] = self
            .records
            .last()
            .map_or(Value::Null, |last| last["uuid"].clone());
        record["timestamp"] = json!(self.clock);
        self.records.push(record);
        self
    }

    fn user(self, text: &str) -> Self {
        self.record(json!({"type": "user", "message": {"role": "user", "content": text}}))
    }

    /// Adds a reply that cost ten output tokens.
    fn assistant(self, text: &str) -> Self {
        let message = json!({
            "id": format!("msg-{}-{}", self.id, self.records.len()), "role": "assistant",
            "model": "m", "content": [{"type": "text", "text": text}], "usage": {"output_tokens": 10},
        });
        self.record(json!({"type": "assistant", "message": message}))
    }

    fn turn(self, prompt: &str, reply: &str) -> Self {
        self.user(prompt).assistant(reply)
    }

    fn summary(self, text: &str) -> Self {
        let message = json!({"role": "user", "content": text});
        self.record(json!({"type": "user", "isCompactSummary": true, "message": message}))
    }

    /// Gives every record a new id, and moves its time by `milliseconds`.
    fn renumbered(self, milliseconds: i64) -> Self {
        let mut log = Self {
            records: Vec::new(),
            ..self.clone()
        };
        for record in self.records {
            let time: Timestamp = record["timestamp"].as_str().unwrap().parse().unwrap();
            log = log.record(record);
            log.records.last_mut().unwrap()["timestamp"] =
                json!(time + jiff::SignedDuration::from_millis(milliseconds));
        }
        log
    }

    fn path(&self) -> String {
        format!(".claude/projects/shop/{}.jsonl", self.id)
    }

    fn save(&self, home: &Home) {
        let mut text = String::new();
        for mut record in self.records.clone() {
            record["sessionId"] = json!(self.id);
            record["cwd"] = json!(home.path("shop"));
            text += &format!("{record}\n");
        }
        home.write(self.path(), text);
    }
}

fn parent() -> Log {
    Log::new("parent")
        .turn("Where is the marzipan?", "The marzipan is in the cellar.")
        .turn("Count the marzipan", "Nine bars of marzipan.")
}

fn fork() -> Log {
    parent().fork("fork", 0..4).turn("Order flour", "Ordered.")
}

/// Returns the number of messages and of output tokens in the whole history.
fn totals(home: &Home) -> (u64, u64) {
    let stats = home.json("stats --json");
    let count = |value: &Value| value.as_u64().unwrap();
    (
        count(&stats["total_messages"]),
        count(&stats["tokens"]["output"]),
    )
}

/// Lists each fork as `fork<parent`.
fn links(home: &Home) -> Vec<String> {
    let mut links = Vec::new();
    for session in home.sessions() {
        if let (Some(id), Some(parent)) = (session["id"].as_str(), session["parent"].as_str()) {
            assert_eq!(session["kind"], "fork");
            links.push(format!("{id}<{parent}"));
        }
    }
    links.sort();
    links
}

#[test]
fn a_fork_is_linked_whichever_session_is_archived_first() {
    for (first, second) in [(parent(), fork()), (fork(), parent())] {
        for are_archived_apart in [false, true] {
            let home = Home::new();
            first.save(&home);
            if are_archived_apart {
                home.ok("snapshot");
                home.remove(first.path());
            }
            second.save(&home);
            assert_eq!(links(&home), ["fork<parent"]);
            assert_eq!(totals(&home), (6, 30));
            assert_eq!(home.search_ids("marzipan"), ["parent"]);
            assert_eq!(home.session("fork")["title"], "Order flour");
        }
    }
}

#[test]
fn a_link_stays_while_both_sessions_go_on() {
    let home = Home::new();
    parent().save(&home);
    home.ok("snapshot");
    // The parent goes on only after the fork has.
    let later_parent = fork().fork("parent", 0..4).turn("Bake it", "Baked.");
    later_parent.save(&home);
    fork().save(&home);
    assert_eq!(links(&home), ["fork<parent"]);
    let longer_fork = fork().turn("And sugar", "Ordered too.");
    longer_fork.save(&home);
    assert_eq!(totals(&home), (10, 50));
    home.remove(".cache");
    longer_fork
        .fork("next", 0..8)
        .turn("Eggs", "Yes.")
        .save(&home);
    assert_eq!(links(&home), ["fork<parent", "next<fork"]);
    assert_eq!(totals(&home), (12, 60));
}

#[test]
fn a_marker_corrects_a_link_that_deja_made() {
    let home = Home::new();
    parent().save(&home);
    let mut copy = parent().fork("fork", 0..1);
    copy.save(&home);
    home.ok("snapshot");
    copy.records.push(parent().records[1].clone());
    copy.records[1]["requestSessionId"] = json!("parent");
    copy.turn("Order flour", "Ordered.").save(&home);
    assert_eq!(links(&home), ["fork<parent"]);
    assert_eq!(totals(&home), (6, 30));
    assert_eq!(home.session("parent")["title"], "Where is the marzipan?");
}

#[test]
fn a_copy_may_end_within_a_turn_or_start_later() {
    let original = Log::new("parent")
        .turn("Where is the marzipan?", "Looking for marzipan.")
        .assistant("The marzipan is in the cellar.")
        .summary("The marzipan was found.")
        .assistant("That is all about marzipan.")
        .turn("Count the marzipan", "Nine bars of marzipan.");
    let home = Home::new();
    original.save(&home);
    for (id, range) in [("cut", 0..2), ("summary", 3..5), ("late", 5..7)] {
        let fork = original.fork(id, range);
        fork.turn("Order flour", "Ordered.").save(&home);
    }
    let retried = original.fork("retried", 0..2).assistant("Try the attic.");
    retried.save(&home);
    assert_eq!(
        links(&home),
        [
            "cut<parent",
            "late<parent",
            "retried<parent",
            "summary<parent"
        ]
    );
    assert_eq!(totals(&home), (14, 80));

    home.ok("forget --session parent --yes");
    for _ in 0..2 {
        assert_eq!(totals(&home), (7, 40));
        assert_eq!(
            home.dialogue("retried").trim(),
            "1 assistant: Try the attic."
        );
        assert!(!home.any_object_contains("marzipan"));
        home.remove(".cache");
    }
    home.assert_intact();
}

#[test]
fn a_copy_with_new_ids_needs_exact_times_or_long_replies() {
    let timed = parent().renumbered(123);
    let long_reply = "The marzipan keeps for a year if it is wrapped well. ".repeat(3);
    let wordy = Log::new("parent")
        .turn("Does it keep?", &long_reply)
        .turn("Are you sure?", &long_reply);
    for (original, shift) in [(timed, 0), (wordy, 60_000)] {
        let home = Home::new();
        original.save(&home);
        let copy = original.fork("fork", 0..4).renumbered(shift);
        copy.turn("Order flour", "Ordered.").save(&home);
        assert_eq!(links(&home), ["fork<parent"]);
        assert_eq!(totals(&home), (6, 30));
        home.ok("forget --session parent --yes");
        assert_eq!(totals(&home), (2, 10));
        assert!(!home.any_object_contains("marzipan"));
    }
}

#[test]
fn a_fork_that_names_its_parent_needs_only_the_same_text() {
    let home = Home::new();
    let record = |hour: u32, kind: &str, payload: Value| {
        let time = format!("2025-03-01T{hour}:00:00Z");
        format!(
            "{}\n",
            json!({"timestamp": time, "type": kind, "payload": payload})
        )
    };
    let id = |number: u32| format!("0195a000-0000-7000-8000-00000000000{number}");
    let save = |number: u32, headers: &[u32], texts: &[&str]| {
        let mut log = String::new();
        for &header in headers {
            let payload = json!({"id": id(header), "cwd": home.path("shop")});
            log += &record(10 + number, "session_meta", payload);
        }
        for (text, role) in texts.iter().zip(["user", "assistant"].iter().cycle()) {
            let content = json!([{"type": "input_text", "text": text}]);
            let payload = json!({"type": "message", "role": role, "content": content});
            log += &record(10 + number, "response_item", payload);
        }
        home.write(
            format!(
                ".codex/sessions/rollout-2025-03-01T10-00-00-{}.jsonl",
                id(number)
            ),
            log,
        )
    };
    let parent_log = save(1, &[1], &["Any marzipan?", "Some.", "More?", "No."]);
    home.ok("snapshot");
    home.remove(parent_log);
    save(2, &[2, 1], &["Any marzipan?", "Some.", "More?", "Yes."]);
    assert_eq!(links(&home), [format!("{}<{}", id(2), id(1))]);
    assert_eq!(home.json("stats --json")["total_messages"], 6);
    home.ok(&format!("forget --session {} --yes", id(1)));
    home.remove(".cache");
    assert_eq!(home.json("stats --json")["total_messages"], 2);
    assert!(!home.any_object_contains("marzipan"));
}

#[test]
fn sessions_that_only_say_the_same_are_not_copies() {
    let home = Home::new();
    for id in ["one", "two"] {
        let log = Log::new(id).turn("run the tests", "All 41 tests pass.");
        log.turn("continue", "Done.").save(&home);
    }
    assert!(links(&home).is_empty());
    assert_eq!(totals(&home), (8, 40));
    home.ok("forget --session one --yes").lacks("two");
    home.remove(".cache");
    assert_eq!(totals(&home), (4, 20));
}

#[test]
fn a_forget_reaches_later_copies_and_can_be_undone() {
    let home = Home::new();
    parent().save(&home);
    fork().save(&home);
    assert_snapshot!(home.ok("forget --session parent --dry-run"), @"
    parent  2025-03-01  shop  Where is the marzipan?
    fork    2025-03-01  shop  (a fork: loses the inherited turns) Order flour
    Would forget 1 session.
    ");
    home.ok("forget --session parent --yes");
    let late = parent().fork("late", 0..2).turn("Buy yeast", "Bought.");
    late.save(&home);
    parent().fork("bare", 0..4).save(&home);
    home.remove(".cache");
    assert_eq!(home.ids(), ["fork", "late"]);
    assert_eq!(totals(&home), (4, 20));
    assert!(!home.any_object_contains("marzipan"));

    home.remove(".claude/projects/shop/bare.jsonl");
    home.ok("forget --unforget parent");
    assert_eq!(links(&home), ["fork<parent", "late<parent"]);
    assert_eq!(totals(&home), (8, 40));
    assert_snapshot!(home.dialogue("late"), @"
    1 user (inherited): Where is the marzipan?
    1 assistant (inherited): The marzipan is in the cellar.
    2 user: Buy yeast
    2 assistant: Bought.
    ");
}

/// Catalogs keep these fingerprints for good, so a change would let forgotten turns return.
#[test]
fn the_fingerprints_of_forgotten_turns_never_change() {
    let home = Home::new();
    parent().renumbered(123).save(&home);
    home.ok("forget --session parent --yes");
    let catalog = home.path(".local/share/deja/catalog.git");
    let records = home.git(catalog, "ls-tree -r --name-only main forgotten-turns");
    assert_eq!(
        records.trim(),
        "forgotten-turns/claude/eb/parent/415657e388bbf10670aa536db7344824"
    );
}

#[test]
fn forgetting_a_fork_leaves_its_parent_whole() {
    let home = Home::new();
    parent().save(&home);
    fork().save(&home);
    home.ok("forget --session fork --yes");
    home.remove(".cache");
    assert_eq!(home.ids(), ["parent"]);
    assert_eq!(totals(&home), (4, 20));
    assert!(!home.any_object_contains("flour"));
}

#[test]
fn a_forget_reaches_copies_that_no_machine_has_linked() {
    let remote = Remote::new(true);
    let [laptop, desktop, away] = remote.machines(["laptop", "desktop", "away"]);
    fork().save(&desktop);
    desktop.ok("sync");
    parent().save(&laptop);
    laptop.ok("sync");
    let other = parent().fork("other", 0..2).turn("Buy yeast", "Bought.");
    other.save(&away);
    away.ok("snapshot");

    laptop
        .ok("forget --session parent --yes")
        .has("(a fork: loses the inherited turns)");
    assert!(!remote.any_object_contains("marzipan", None));
    for home in [&away, &desktop, &laptop] {
        home.ok("sync");
        home.remove(".cache");
        assert_eq!(home.ids(), ["fork", "other"]);
        assert!(!home.any_object_contains("marzipan"));
    }
    assert!(!remote.any_object_contains("marzipan", None));
}

#[test]
fn forgetting_a_fork_from_another_machine_leaves_its_parent_whole() {
    let remote = Remote::new(true);
    let [laptop, desktop] = remote.machines(["laptop", "desktop"]);
    fork().save(&desktop);
    desktop.ok("sync");
    parent().save(&laptop);
    laptop.ok("sync");
    laptop.ok("forget --session fork --yes");
    for home in [&desktop, &laptop] {
        home.ok("sync");
        assert_eq!(totals(home), (4, 20));
    }
}

/// Returns the id of the only session of `agent` that is a fork.
fn fork_in(home: &Home, agent: &str) -> String {
    let is_wanted = |session: &Value| session["harness"] == agent && session["kind"] == "fork";
    let session = home.sessions().into_iter().find(is_wanted).unwrap();
    session["id"].as_str().unwrap().to_owned()
}

#[test]
fn sessions_rebuilt_for_other_agents_do_not_bring_forgotten_turns_back() {
    let remote = Remote::new(true);
    let [laptop, desktop] = remote.machines(["laptop", "desktop"]);
    parent().save(&laptop);
    laptop.ok("sync");
    desktop.ok("sync");
    let shop = desktop.mkdir("shop");
    let resume = |id: &str, agent: &str| {
        desktop.ok(&format!(
            "resume {id} --in {agent} --dir {}",
            shop.display()
        ));
        fork_in(&desktop, agent)
    };
    let in_kimi = resume(&resume("parent", "codex"), "kimi");
    let in_claude = resume(&in_kimi, "claude");
    let log = desktop.files(".claude/projects").remove(0);
    let mut continued = Claude::new(&in_claude, "shop");
    continued.on("2025-04-01").turn("Order flour", "Ordered.");
    desktop.append(
        desktop.path(".claude/projects").join(log),
        continued.take_unsaved(&desktop),
    );

    laptop.ok("forget --session parent --yes");
    for home in [&desktop, &desktop, &laptop] {
        home.ok("sync");
        assert_eq!(home.ids(), [in_claude.as_str()]);
        assert_eq!(home.search_ids("flour"), [in_claude.as_str()]);
        assert!(!home.any_object_contains("marzipan"));
        home.remove(".cache");
    }
    assert!(!remote.any_object_contains("marzipan", None));

    laptop.ok("forget --unforget parent");
    laptop.ok("sync");
    desktop.ok("sync");
    assert_eq!(desktop.search_ids("marzipan"), ["parent"]);
    assert!(
        desktop
            .dialogue(&in_claude)
            .contains("(inherited): Nine bars")
    );
}
