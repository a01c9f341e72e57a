//! Tests the Codex reader on rollouts that the recordings do not contain, and how it classifies
//! tool calls.

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::support::{Home, Recording, items};

const PARENT: &str = "01a2ae46-1542-7490-945d-000000000001";
const CHILD: &str = "01a2ae46-2c37-7682-9eab-000000000002";

fn rollout_path(id: &str) -> String {
    format!(".codex/sessions/2026/12/25/rollout-2026-12-25T17-35-58-{id}.jsonl")
}

fn record_line(kind: &str, payload: Value) -> String {
    let record = json!({"timestamp": "2026-12-25T17:35:58Z", "type": kind, "payload": payload});
    format!("{record}\n")
}

fn header_lines(id: &str, mut meta: Value) -> String {
    (meta["id"], meta["cwd"]) = (json!(id), json!("/work/shop"));
    record_line("session_meta", meta) + &record_line("turn_context", json!({"model": "gpt-5"}))
}

fn message_line(role: &str, text: &str) -> String {
    let message = json!({"type": "message", "role": role, "content": [{"text": text}]});
    record_line("response_item", message)
}

/// Returns a turn that uses 100 input tokens. The count is written twice, as older releases do.
fn turn_lines(number: u64, prompt: &str, reply: &str) -> String {
    let info = json!({
        "total_token_usage": {"total_tokens": 100 * number},
        "last_token_usage": {"input_tokens": 100},
    });
    let count = record_line("event_msg", json!({"type": "token_count", "info": info}));
    message_line("user", prompt) + &message_line("assistant", reply) + &count + &count
}

fn parent_rollout() -> String {
    header_lines(PARENT, json!({}))
        + &message_line("user", "<environment_context>\n</environment_context>")
        + &turn_lines(1, "Round the totals", "Rounded.")
}

#[test]
fn a_forks_unmarked_copy_is_inherited_and_counted_once() {
    let home = Home::new();
    home.write(
        rollout_path(PARENT),
        parent_rollout() + &turn_lines(2, "And refunds?", "Too."),
    );
    let fork = header_lines(CHILD, json!({"forked_from_id": PARENT})) + &parent_rollout();
    home.write(rollout_path(CHILD), fork);
    home.ok("snapshot");
    home.append(
        rollout_path(CHILD),
        turn_lines(2, "And refunds?", "They differ."),
    );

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
    assert_eq!(home.search_ids("totals"), [PARENT]);
}

#[test]
fn a_subagent_with_its_parents_header_and_no_copy_keeps_every_turn() {
    let home = Home::new();
    home.write(rollout_path(PARENT), parent_rollout());
    let source = json!({"subagent": {"thread_spawn": {"parent_thread_id": PARENT}}});
    let meta = json!({"session_id": PARENT, "forked_from_id": PARENT, "source": source});
    let own = turn_lines(1, "Audit the prices", "One function.");
    let child = header_lines(CHILD, meta) + &header_lines(PARENT, json!({})) + &own;
    home.write(rollout_path(CHILD), child);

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
    let real = turn_lines(2, "Why does the pelican invoice fail?", "Its date is late.");
    home.write(rollout_path(PARENT), parent_rollout() + &real);
    let pasted = "Why does the pelican invoice fail? Its date is late.\n".to_owned();
    let prompt = format!("Summarise:\n{pasted}{}", crate::support::noise(1, 3 << 20));
    let summariser = header_lines(CHILD, json!({})) + &turn_lines(1, &prompt, "A billing fault.");
    home.write(rollout_path(CHILD), summariser);

    assert_eq!(home.search_ids("pelican invoice"), [PARENT, CHILD]);
    let middle = prompt[1 << 20..].split(' ').find(|word| word.len() > 12);
    let exact = format!("search --json '\"{}\"'", middle.unwrap());
    assert!(items(&home.json(&exact)["hits"]).is_empty());
    assert_eq!(home.session(CHILD)["messages"][0]["text"], prompt);
}

#[test]
fn a_rollback_undoes_turns_and_a_compressed_move_changes_none() {
    let home = Home::new();
    let mut rollout = parent_rollout()
        + &turn_lines(2, "Use floats", "Floats.")
        + &turn_lines(3, "Ship", "Shipped.");
    home.write(rollout_path(PARENT), &rollout);
    home.ok("snapshot");
    let more = record_line(
        "event_msg",
        json!({"type": "thread_rolled_back", "num_turns": 2}),
    ) + &turn_lines(4, "Use cents", "Cents.");
    home.append(rollout_path(PARENT), &more);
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
    home.remove(rollout_path(PARENT));
    let moved = rollout_path(PARENT).replace("sessions/2026/12/25", "archived_sessions") + ".zst";
    home.write(moved, zstd::encode_all(rollout.as_bytes(), 1).unwrap());
    assert_eq!(home.dialogue(PARENT), dialogue);
    assert_eq!(home.archived_bytes_at("/native/"), rollout.as_bytes());
}

#[test]
fn code_mode_and_classic_tools_give_the_same_calls() {
    let calls = |recording: &str| {
        let home = Home::new();
        Recording::named(recording).install(&home);
        home.dialogue(&home.ids()[0]).replace("/home/sam/shop/", "")
    };
    assert_eq!(calls("codex/code-mode-basic"), calls("codex/basic"));
}

fn item_line(item: Value) -> String {
    record_line("response_item", item)
}

/// Returns the prompts that deja shows for a session.
fn prompts(home: &Home, id: &str) -> Vec<Value> {
    let session = home.session(id);
    let messages = items(&session["messages"]).iter();
    let prompts = messages.filter(|message| message["role"] == "user");
    prompts.map(|message| message["text"].clone()).collect()
}

#[test]
fn text_that_codex_writes_in_the_users_role_is_no_prompt() {
    let home = Home::new();
    let mut rollout = header_lines(PARENT, json!({}));
    for text in [
        "<recommended_plugins>\n- Maps\n</recommended_plugins>",
        "<environment_context>\n</environment_context>\nPrice the kettles",
        "<codex_internal_context source=\"goal\">\nGo on.\n</codex_internal_context>",
        "<goal_context>\nGo on.\n</goal_context>",
        "<hook_prompt hook_run_id=\"1\">Run the linter.</hook_prompt>",
        "<external_ticket>Kettles</external_ticket>",
        "Warning: apply_patch was requested via shell. Use the tool.",
        "Another language model started to solve this problem and left notes.",
        "Warning: kettles are hot. Put that on the page",
        "<image-gallery> shows no kettle",
    ] {
        rollout += &(message_line("user", text) + &message_line("assistant", "Yes."));
    }
    let goal = "<codex_internal_context source=\"user_goal\">\nUser set the goal: \"Sell them\"\n";
    rollout += &item_line(json!({
        "type": "message", "role": "user", "content": [{"text": goal}],
        "internal_chat_message_metadata_passthrough": {"content_item_kinds": ["user.goal"]},
    }));
    let answers = json!({"answers": {"colour": {"answers": ["Red", "user_note: but matt"]}}});
    rollout += &item_line(json!({"type": "function_call_output", "output": answers.to_string()}));
    home.write(rollout_path(PARENT), rollout);

    assert_eq!(
        prompts(&home, PARENT),
        [
            "Price the kettles",
            "Warning: kettles are hot. Put that on the page",
            "<image-gallery> shows no kettle",
            "/goal Sell them",
            "but matt",
        ]
    );
}

#[test]
fn a_patch_in_a_shell_command_is_an_edit() {
    let patch = "*** Begin Patch\n*** Update File: tax.py\n@@\n-a = 1\n+a = 'b; c'\n*** End Patch";
    let heredoc = format!("apply_patch <<'EOF'\n{patch}\nEOF\n");
    let quoted = shlex::try_quote(patch).unwrap();
    let calls = [
        (json!({"command": ["apply_patch", patch]}), Some("tax.py")),
        (
            json!({"cmd": ["applypatch", patch], "workdir": "/work/shop/lib/"}),
            Some("/work/shop/lib/tax.py"),
        ),
        (json!({"command": ["bash", "-lc", heredoc]}), Some("tax.py")),
        (
            json!({"cmd": format!("cd 'my lib' && {heredoc}")}),
            Some("my lib/tax.py"),
        ),
        (
            json!({"cmd": format!("cd ../api\n{heredoc}"), "workdir": "/work/shop"}),
            Some("/work/api/tax.py"),
        ),
        (
            json!({"command": format!("cat <<EOF | apply_patch\n{patch}\nEOF")}),
            Some("tax.py"),
        ),
        (
            json!({"command": format!("cd lib; apply_patch {quoted}")}),
            Some("lib/tax.py"),
        ),
        (
            json!({"command": format!("cat > howto.md <<'END'\n{heredoc}END")}),
            None,
        ),
        (
            json!({"command": format!("echo apply_patch {quoted}")}),
            None,
        ),
    ];
    let mut rollout = parent_rollout();
    for (args, _) in &calls {
        rollout += &item_line(json!({"type": "function_call", "name": "shell", "arguments": args}));
    }
    let refusal = "apply_patch verification failed: no such line";
    rollout += &item_line(json!({"type": "function_call_output", "output": refusal}));
    let home = Home::new();
    home.write(rollout_path(PARENT), rollout);

    let session = home.session(PARENT);
    let messages = &items(&session["messages"])[2..];
    for ((args, path), call) in calls.iter().zip(messages) {
        let changes =
            path.map(|path| json!([{"path": path, "old": "a = 1\n", "new": "a = 'b; c'\n"}]));
        assert_eq!(call.get("changes"), changes.as_ref(), "{args}");
        assert_eq!(call["class"], path.map_or("command", |_| "edit"), "{args}");
    }
    assert_eq!(messages[calls.len()]["is_error"], true);
}

#[test]
fn running_totals_are_counted_across_snapshots_and_restarts() {
    let total = |input: u64, cached: u64| {
        let usage = json!({"input_tokens": input, "cached_input_tokens": cached});
        let count = json!({"type": "token_count", "info": {"total_token_usage": usage}});
        message_line("user", "More")
            + &message_line("assistant", "Yes.")
            + &record_line("event_msg", count)
    };
    let home = Home::new();
    home.write(
        rollout_path(PARENT),
        header_lines(PARENT, json!({})) + &total(300, 0) + &total(700, 200),
    );
    home.ok("snapshot");
    home.append(rollout_path(PARENT), total(700, 200) + &total(50, 10));

    let tokens = &home.session(PARENT)["tokens"]["gpt-5"];
    assert_eq!([&tokens["input"], &tokens["cache_read"]], [540, 210]);
}

#[test]
fn a_copied_header_alone_links_a_fork() {
    let home = Home::new();
    home.write(rollout_path(PARENT), parent_rollout());
    let own = turn_lines(2, "Round up instead", "Rounded up.");
    home.write(
        rollout_path(CHILD),
        header_lines(CHILD, json!({})) + &parent_rollout() + &own,
    );

    let fork = home.session(CHILD);
    assert_eq!([&fork["kind"], &fork["parent"]], ["fork", PARENT]);
    assert_eq!(fork["messages"][1]["inherited"], true);
    assert_eq!(fork["tokens"]["gpt-5"]["input"], 100);
}

#[test]
fn a_session_that_codex_starts_for_itself_is_a_subagent() {
    for source in [
        json!({"subagent": {"other": "guardian"}}),
        json!({"subagent": "review"}),
        json!({"internal": "memory_consolidation"}),
    ] {
        let home = Home::new();
        let turn = turn_lines(1, "Assess the deletion", "Allowed.");
        home.write(
            rollout_path(CHILD),
            header_lines(CHILD, json!({"source": source})) + &turn,
        );
        assert_eq!(home.session(CHILD)["kind"], "subagent");
        assert!(home.search_ids("deletion").is_empty());
    }
}

#[test]
fn the_node_clients_document_is_read_again_when_it_grows() {
    let home = Home::new();
    let path = format!(".codex/sessions/rollout-2025-05-02-{PARENT}.json");
    let mut said = Vec::new();
    for prompt in ["Weigh the parcels", "And label them"] {
        said.push(json!({"type": "message", "role": "user", "content": [{"text": prompt}]}));
        said.push(json!({"type": "message", "role": "assistant", "content": [{"text": "Done."}]}));
        let session = json!({"timestamp": "2025-05-02T08:00:00.000Z", "id": PARENT});
        home.write(
            &path,
            format!("{:#}", json!({"session": session, "items": said})),
        );
        home.ok("snapshot");
    }
    assert_eq!(
        prompts(&home, PARENT),
        ["Weigh the parcels", "And label them"]
    );
    assert_eq!(home.session(PARENT)["started"], "2025-05-02T08:00:00Z");
}

#[test]
fn prompts_that_cannot_be_read_are_reported() {
    let event = record_line(
        "event_msg",
        json!({"type": "user_message", "message": "Add tax"}),
    );
    let (prompt, reply) = (
        message_line("user", "Add tax"),
        message_line("assistant", "Added."),
    );
    let home = Home::new();
    let both_orders = format!("{prompt}{event}{reply}{event}{prompt}{reply}");
    home.write(rollout_path(PARENT), parent_rollout() + &both_orders);
    assert_eq!(home.ok("snapshot").stderr, "");

    let untyped = item_line(json!({"role": "user", "content": "Add a discount"}));
    home.append(rollout_path(PARENT), event + &reply + &untyped);
    home.ok("snapshot");
    let report = home.run("doctor");
    report
        .has("event_msg/user_message")
        .has("response_item/(no type)");
}

#[test]
fn diffs_and_powershell_patches_are_edits() {
    let diff = "--- a/lib/tax.py\t2026-01-01\n+++ b/lib/tax.py\n@@ -1,9 +1,9 @@\n-a = 1\n+a = 2";
    let patch = "*** Begin Patch\n*** Update File: tax.py\n@@\n-a = 1\n+a = 2\n*** End Patch";
    let fed = |command: &str| format!("{command} <<'EOF'\n{diff}\nEOF\n");
    let edit = |path: &str| json!([{"path": path, "old": "a = 1\n", "new": "a = 2\n"}]);
    let new_file =
        "diff --git a/n b/n\nnew file mode 100644\n--- /dev/null\n+++ b/n\n@@ -0,0 +1 @@\n+x";
    let scripts = [
        (fed("git apply"), edit("lib/tax.py")),
        (
            fed("cd api && git apply --3way - 2>&1"),
            edit("api/lib/tax.py"),
        ),
        (fed("git -C /work/api apply -p2"), edit("/work/api/tax.py")),
        (fed("patch -Np1 -d api"), edit("api/lib/tax.py")),
        (fed("patch rates.py"), edit("rates.py")),
        (
            format!("cat <<EOF | patch -p 1\n{diff}\nEOF"),
            edit("lib/tax.py"),
        ),
        (
            fed("cat > f.diff") + "git apply --check f.diff && git apply f.diff",
            edit("lib/tax.py"),
        ),
        (
            fed("cat >f.diff") + "patch -p1 < f.diff",
            edit("lib/tax.py"),
        ),
        (
            fed("git apply -R"),
            json!([{"path": "lib/tax.py", "old": "a = 2\n", "new": "a = 1\n"}]),
        ),
        (
            format!("git apply <<EOF\n{diff}\n{new_file}\nEOF"),
            json!([edit("lib/tax.py")[0], {"path": "n", "new": "x\n"}]),
        ),
        (fed("git apply --check"), Value::Null),
        (fed("patch --dry-run -p1"), Value::Null),
        (fed("cat > f.diff") + "git apply other.diff", Value::Null),
        (format!("@'\r\n{patch}\r\n'@ | apply_patch"), edit("tax.py")),
        (
            format!("Set-Location lib; apply_patch @\"\n{patch}\n\"@"),
            edit("lib/tax.py"),
        ),
        (
            format!("$patch = @'\n{patch}\n'@\n& apply_patch $patch"),
            edit("tax.py"),
        ),
        (
            format!("$p=@'\n{patch}\n'@; $p | apply_patch"),
            edit("tax.py"),
        ),
        (format!("@'\n{diff}\n'@ | git apply"), edit("lib/tax.py")),
        (
            format!("@'\napply_patch '{patch}'\n'@ | Out-File howto.md"),
            Value::Null,
        ),
    ];
    let mut rollout = parent_rollout();
    for (script, _) in &scripts {
        let args = json!({"command": script});
        rollout += &item_line(json!({"type": "function_call", "name": "shell", "arguments": args}));
    }
    let home = Home::new();
    home.write(rollout_path(PARENT), rollout);

    let session = home.session(PARENT);
    let calls = &items(&session["messages"])[2..];
    assert_eq!(calls.len(), scripts.len());
    for ((script, changes), call) in scripts.iter().zip(calls) {
        assert_eq!(&call["changes"], changes, "{script}");
    }
}
