//! Codex rollouts of kinds that the recordings do not have, and what its calls are taken for.

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::support::{Home, Recording, items};

const PARENT: &str = "01a2ae46-1542-7490-945d-000000000001";
const CHILD: &str = "01a2ae46-2c37-7682-9eab-000000000002";

fn path(id: &str) -> String {
    format!(".codex/sessions/2026/12/25/rollout-2026-12-25T17-35-58-{id}.jsonl")
}

fn line(kind: &str, payload: Value) -> String {
    let record = json!({"timestamp": "2026-12-25T17:35:58Z", "type": kind, "payload": payload});
    format!("{record}\n")
}

fn header(id: &str, mut meta: Value) -> String {
    (meta["id"], meta["cwd"]) = (json!(id), json!("/work/shop"));
    line("session_meta", meta) + &line("turn_context", json!({"model": "gpt-5"}))
}

fn say(role: &str, text: &str) -> String {
    let message = json!({"type": "message", "role": role, "content": [{"text": text}]});
    line("response_item", message)
}

/// Each turn takes 100 tokens of input, and older releases report that twice.
fn turn(number: u64, prompt: &str, reply: &str) -> String {
    let info = json!({
        "total_token_usage": {"total_tokens": 100 * number},
        "last_token_usage": {"input_tokens": 100},
    });
    let count = line("event_msg", json!({"type": "token_count", "info": info}));
    say("user", prompt) + &say("assistant", reply) + &count + &count
}

fn parent() -> String {
    header(PARENT, json!({}))
        + &say("user", "<environment_context>\n</environment_context>")
        + &turn(1, "Round the totals", "Rounded.")
}

#[test]
fn a_forks_unmarked_copy_is_inherited_and_counted_once() {
    let home = Home::new();
    home.write(path(PARENT), parent() + &turn(2, "And refunds?", "Too."));
    let fork = header(CHILD, json!({"forked_from_id": PARENT})) + &parent();
    home.write(path(CHILD), fork);
    home.ok("snapshot");
    home.append(path(CHILD), turn(2, "And refunds?", "They differ."));

    assert_snapshot!(home.dialogue(CHILD), @r"
    1 user (inherited): Round the totals
    1 assistant (inherited): Rounded.
    2 user: And refunds?
    2 assistant: They differ.
    ");
    let fork = home.session(CHILD);
    assert_eq!([&fork["kind"], &fork["parent"]], ["fork", PARENT]);
    assert_eq!(fork["tokens"]["gpt-5"]["input"], 100);
    assert_eq!(home.session(PARENT)["tokens"]["gpt-5"]["input"], 200);
    assert_eq!(home.found("totals"), [PARENT]);
}

#[test]
fn a_subagent_with_its_parents_header_and_no_copy_keeps_every_turn() {
    let home = Home::new();
    home.write(path(PARENT), parent());
    let source = json!({"subagent": {"thread_spawn": {"parent_thread_id": PARENT}}});
    let meta = json!({"session_id": PARENT, "forked_from_id": PARENT, "source": source});
    let own = turn(1, "Audit the prices", "One function.");
    let child = header(CHILD, meta) + &header(PARENT, json!({})) + &own;
    home.write(path(CHILD), child);

    assert_snapshot!(home.dialogue(CHILD), @r"
    1 user: Audit the prices
    1 assistant: One function.
    ");
    let child = home.session(CHILD);
    assert_eq!([&child["kind"], &child["parent"]], ["subagent", PARENT]);
    assert_eq!(child["tokens"]["gpt-5"]["input"], 100);
}

#[test]
fn a_summarisers_huge_prompt_is_kept_whole_and_indexed_in_part() {
    let home = Home::new();
    let real = turn(2, "Why does the pelican invoice fail?", "Its date is late.");
    home.write(path(PARENT), parent() + &real);
    let pasted = "Why does the pelican invoice fail? Its date is late.\n".to_owned();
    let prompt = format!("Summarise:\n{pasted}{}", crate::support::noise(1, 3 << 20));
    let summariser = header(CHILD, json!({})) + &turn(1, &prompt, "A billing fault.");
    home.write(path(CHILD), summariser);

    assert_eq!(home.found("pelican invoice"), [PARENT, CHILD]);
    let middle = prompt[1 << 20..].split(' ').find(|word| word.len() > 12);
    let exact = format!("search --json '\"{}\"'", middle.unwrap());
    assert!(items(&home.json(&exact)["hits"]).is_empty());
    assert_eq!(home.session(CHILD)["messages"][0]["text"], prompt);
}

#[test]
fn a_rollback_undoes_turns_and_a_compressed_move_changes_none() {
    let home = Home::new();
    let mut rollout = parent() + &turn(2, "Use floats", "Floats.") + &turn(3, "Ship", "Shipped.");
    home.write(path(PARENT), &rollout);
    home.ok("snapshot");
    let more = line(
        "event_msg",
        json!({"type": "thread_rolled_back", "num_turns": 2}),
    ) + &turn(4, "Use cents", "Cents.");
    home.append(path(PARENT), &more);
    let dialogue = home.dialogue(PARENT);
    assert_snapshot!(dialogue, @r"
    1 user: Round the totals
    1 assistant: Rounded.
    2 user (undone): Use floats
    2 assistant (undone): Floats.
    3 user (undone): Ship
    3 assistant (undone): Shipped.
    4 user: Use cents
    4 assistant: Cents.
    ");

    rollout += &more;
    home.remove(path(PARENT));
    let moved = path(PARENT).replace("sessions/2026/12/25", "archived_sessions") + ".zst";
    home.write(moved, zstd::encode_all(rollout.as_bytes(), 1).unwrap());
    assert_eq!(home.dialogue(PARENT), dialogue);
    assert_eq!(home.archived_at("/native/"), rollout.as_bytes());
}

#[test]
fn code_mode_and_classic_tools_come_to_the_same_calls() {
    let calls = |recording: &str| {
        let home = Home::new();
        Recording::named(recording).install(&home);
        home.dialogue(&home.ids()[0]).replace("/home/sam/shop/", "")
    };
    assert_eq!(calls("codex/code-mode-basic"), calls("codex/basic"));
}
