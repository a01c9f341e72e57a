//! Tests the Kimi Code reader on records that the recordings do not contain.

use insta::assert_snapshot;
use serde_json::json;

use crate::support::{Home, Kimi, NONE, SessionBuilder};

#[test]
fn an_unfinished_reply_is_searchable_and_stored_once_when_it_continues() {
    let home = Home::new();
    let mut session = Kimi::new("s1", "shop");
    session.user("Why is the total off?");
    session.event(json!({"type": "step.begin"}));
    session.part("The discount is").save(&home);
    assert_eq!(home.search_ids("discount"), ["s1"]);
    assert_snapshot!(home.dialogue("s1"), @"
    1 user: Why is the total off?
    1 assistant (partial): The discount is
    ");

    session.part(" applied twice.");
    session.event(json!({"type": "step.end"})).save(&home);
    assert_snapshot!(home.dialogue("s1"), @"
    1 user: Why is the total off?
    1 assistant: The discount is applied twice.
    ");
}

#[test]
fn a_change_to_the_state_file_alone_is_picked_up() {
    let home = Home::new();
    let mut session = Kimi::new("s1", "shop");
    session.turn("Fix the cart", "Fixed.").save(&home);
    assert_eq!(home.session("s1")["title"], "Fix the cart");

    session.state["title"] = json!("Zeppelin checkout");
    session.save(&home);
    assert_snapshot!(home.ok("snapshot"), @"Updated 1 session in 1 project.");
    assert_eq!(home.session("s1")["title"], "Zeppelin checkout");
    assert_eq!(home.search_ids("zeppelin"), ["s1"]);
}

#[test]
fn a_protocol_1_0_import_is_stored_once_though_a_resume_rewrites_it() {
    let home = Home::new();
    let mut session = Kimi::new("s1", "shop");
    session.save(&home);
    let wire = |protocol, call| {
        let messages = [
            json!({"role": "user", "content": [{"type": "text", "text": "List the files"}]}),
            json!({"role": "assistant", "content": [{"type": "think", "think": "hm"}], "toolCalls": [call]}),
            json!({"role": "tool", "content": [{"type": "text", "text": "cart.py"}], "toolCallId": "c1"}),
            json!({"role": "assistant", "content": [{"type": "text", "text": "One file."}]}),
        ];
        let records = messages.map(|m| json!({"type": "context.append_message", "message": m}));
        let header = json!({"type": "metadata", "protocol_version": protocol});
        format!("{header}\n") + &records.map(|record| format!("{record}\n")).concat()
    };
    let arguments = r#"{"command":"ls"}"#;
    let nested = json!({"id": "c1", "function": {"name": "Shell", "arguments": arguments}});
    home.write(session.path(), wire("1.0", nested));
    assert_eq!(home.search_ids("--role command ls"), ["s1"]);

    let flat = json!({"id": "c1", "name": "Shell", "arguments": arguments});
    home.write(session.path(), wire("1.5", flat));
    session.turn("And now?", "Still one.").save(&home);
    assert_snapshot!(home.dialogue("s1"), @"
    1 user: List the files
    1 tool-call: ls
    1 tool-output: cart.py
    1 assistant: One file.
    2 user: And now?
    2 assistant: Still one.
    ");
}

#[test]
fn only_what_the_user_typed_counts_as_a_prompt() {
    let home = Home::new();
    let skill = |trigger| json!({"kind": "skill_activation", "trigger": trigger, "skillName": "review", "skillArgs": "cart.py"});
    let shell = |phase| json!({"kind": "shell_command", "phase": phase});
    Kimi::new("s1", "shop")
        .message("The body of the skill", skill("user-slash"))
        .message("A skill that the model chose", skill("model-tool"))
        .assistant("Reviewed.")
        .message("<bash-input>\ngit status\n</bash-input>", shell("input"))
        .message(
            "<bash-stdout>clean</bash-stdout><bash-stderr></bash-stderr>",
            shell("output"),
        )
        .message("A reminder", json!({"kind": "injection"}))
        .message("A task has ended", json!({"kind": "task"}))
        .turn("<system-reminder>pasted</system-reminder>", "Noted.")
        .save(&home);
    assert_snapshot!(home.dialogue("s1"), @"
    1 user: /review cart.py
    1 assistant: Reviewed.
    2 user: !git status
    2 tool-output: clean
    3 user: <system-reminder>pasted</system-reminder>
    3 assistant: Noted.
    ");
}

#[test]
fn undo_skips_a_mid_turn_prompt_and_reaches_turns_already_archived() {
    let home = Home::new();
    let mut session = Kimi::new("s1", "shop");
    session.turn("Add a cart", "Added.");
    session.turn("Add coupons", "Working on it.");
    session.message("Percentages only", json!({"kind": "user", "inTurn": true}));
    session.assistant("Coupons added.").save(&home);
    home.ok("snapshot");
    session.undo(1).turn("Add tax", "Taxed.").save(&home);
    assert_snapshot!(home.dialogue("s1"), @"
    1 user: Add a cart
    1 assistant: Added.
    2 user (undone): Add coupons
    2 assistant (undone): Working on it.
    3 user (undone): Percentages only
    3 assistant (undone): Coupons added.
    4 user: Add tax
    4 assistant: Taxed.
    ");
}

#[test]
fn media_is_left_out_of_turns_and_stored_once() {
    let home = Home::new();
    let picture = "iVBORw0KGgoAAAANSUhEUgAA".repeat(220_000);
    let content = json!([
        {"type": "text", "text": "What is in this screenshot?"},
        {"type": "image_url", "imageUrl": {"url": format!("data:image/png;base64,{picture}")}},
    ]);
    for id in ["s1", "s2"] {
        let message = json!({"role": "user", "content": content});
        Kimi::new(id, "shop")
            .record(json!({"type": "context.append_message", "message": message}))
            .assistant("A broken basket.")
            .save(&home);
    }
    assert_eq!(home.search_ids("basket --session s2"), ["s2"]);
    assert_snapshot!(home.dialogue("s1"), @"
    1 user: What is in this screenshot?
    1 assistant: A broken basket.
    ");
    let archived = home.archived_files();
    let large = archived.iter().filter(|(_, bytes)| bytes.len() > 5_000_000);
    let names: Vec<_> = large.map(|(path, _)| path.rsplit('-').next()).collect();
    assert_eq!(names, [names[0]; 2]);
}

#[test]
fn subagents_are_archived_but_listed_only_on_request() {
    let mut home = Home::new();
    let mut session = Kimi::new("s1", "shop");
    session.turn("Audit the code", "Done.").save(&home);
    let mut child = session.subagent("agent-0", "Count the zeppelins");
    child.assistant("There are none.").save(&home);
    assert_eq!(home.search_ids("zeppelins"), NONE);
    assert_eq!(home.search_ids("zeppelins --subagents"), ["s1:agent-0"]);
    home.set("DEJA_INCLUDE_SUBAGENTS", "1");
    assert_snapshot!(home.ok("log --all"), @"
    s1:agent-0  shop  kimi · long ago · 1 turn · sub-agent of s1
        Count the zeppelins

    s1  shop  kimi · long ago · 1 turn
        Audit the code
    ");
}

#[test]
fn environment_variables_move_the_store() {
    let mut home = Home::new();
    for store in ["theirs", "ours"] {
        Kimi::new(store, "shop").turn("Hi", "Hello.").save(&home);
        std::fs::rename(home.path(".kimi-code"), home.path(store)).unwrap();
    }
    home.set("KIMI_CODE_HOME", "~/theirs");
    home.set("DEJA_KIMI_ROOT", "~/ours");
    assert_eq!(home.ids(), ["ours"]);
    assert_eq!(home.unset("DEJA_KIMI_ROOT").ids(), ["ours", "theirs"]);
}

#[test]
fn words_typed_into_dialogs_and_commands_are_the_users() {
    let home = Home::new();
    let mut session = Kimi::new("s1", "shop");
    let content = ["The skill's body", "Tidy up"].map(|text| json!({"type": "text", "text": text}));
    let origin = json!({"kind": "user", "skillActivations": [{"skillName": "tidy"}]});
    let message = json!({"role": "user", "content": content, "origin": origin});
    session.record(json!({"type": "context.append_message", "message": message}));
    let refusal = "Tool \"Bash\" was not run because the user rejected the approval request. Reason: Back up first";
    let answers = r#"{"answers":{"Where?":"On tape"}}"#;
    session.tool("Bash", json!({"command": "dropdb"}), refusal, true);
    session.tool("AskUserQuestion", json!({}), answers, false);
    session.tool("Bash", json!({"command": "cat form.json"}), answers, false);
    let plan = "User rejected the plan. Feedback:\n\nKeep the logs";
    session.tool("ExitPlanMode", json!({}), plan, false);
    let origin = json!({
        "kind": "plugin_command", "trigger": "user-slash",
        "pluginId": "db", "commandName": "dump", "commandArgs": "orders",
    });
    session.message("The command's body", origin).save(&home);

    let dialogue = home.dialogue("s1");
    let prompts = Vec::from_iter(dialogue.lines().filter(|line| line.contains(" user: ")));
    assert_snapshot!(prompts.join("\n"), @"
    1 user: Tidy up
    1 user: Back up first
    1 user: On tape
    1 user: Keep the logs
    2 user: /db:dump orders
    ");
}

#[test]
fn kimi_cli_has_side_questions_refusals_and_early_subagents() {
    let home = Home::new();
    let refusal = "The tool call is rejected by the user. User feedback: Back up first";
    let result = json!({"is_error": true, "output": "", "message": refusal});
    let records = [
        ("TurnBegin", json!({"user_input": "Tidy up"})),
        (
            "ToolResult",
            json!({"tool_call_id": "c1", "return_value": result}),
        ),
        ("BtwBegin", json!({"question": "Which table?"})),
        ("BtwEnd", json!({"response": "Orders."})),
    ];
    for (kind, payload) in records {
        let record = json!({"timestamp": 1.79e9, "message": {"type": kind, "payload": payload}});
        home.append(".kimi/sessions/a1/s1/wire.jsonl", format!("{record}\n"));
    }
    let task = json!({"role": "user", "content": "Search for marzipan"});
    home.write(
        ".kimi/sessions/a1/s1/context_sub_1.jsonl",
        format!("{task}\n"),
    );

    assert_eq!(home.ok("snapshot").stderr, "");
    assert_eq!(home.search_ids("--role user back up"), ["s1"]);
    assert!(
        home.dialogue("s1")
            .contains("1 user: /btw Which table?\n1 assistant: Orders.")
    );
    assert_eq!(home.search_ids("--subagents marzipan"), ["s1:sub_1"]);
}

#[test]
fn the_directory_is_found_in_the_log_when_the_state_file_is_gone() {
    let home = Home::new();
    let mut session = Kimi::new("s1", "shop");
    session.record(json!({"type": "config.update", "cwd": "/work/blog"}));
    session.turn("Fix the feed", "Fixed.").save(&home);
    home.remove(session.folder().join("state.json"));
    assert_eq!(home.session("s1")["directories"], json!(["/work/blog"]));
}

#[test]
fn a_prompt_that_is_only_announced_is_read_once_as_the_log_grows() {
    let home = Home::new();
    let mut session = Kimi::new("s1", "shop");
    for (prompt, reply) in [("Weigh the parcel", "Two kilos."), ("Post it", "Posted.")] {
        let input = json!([{"type": "text", "text": prompt}]);
        session.record(json!({"type": "turn.prompt", "input": input, "origin": {"kind": "user"}}));
        session.event(json!({"type": "step.begin"}));
        session.part(reply).save(&home);
        home.ok("snapshot");
        session.event(json!({"type": "step.end"})).save(&home);
        home.ok("snapshot");
    }
    assert_snapshot!(home.dialogue("s1"), @"
    1 user: Weigh the parcel
    1 assistant: Two kilos.
    2 user: Post it
    2 assistant: Posted.
    ");
}
