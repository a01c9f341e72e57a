//! Tests the Claude Code reader on records that the recordings do not contain.

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::support::{Claude, Home, SessionBuilder, text};

#[test]
fn a_rewind_flags_the_abandoned_turns_and_a_return_clears_them() {
    let home = Home::new();
    let mut session = Claude::new("s1", "shop");
    let first = session.turn("Fix the total", "How?").leaf.clone();
    session.turn("With floats", "They drift.").save(&home);
    home.ok("snapshot");

    let floats = std::mem::replace(&mut session.leaf, first);
    session.turn("With decimals", "Exact.").save(&home);
    assert_snapshot!(home.dialogue("s1"), @"
    1 user: Fix the total
    1 assistant: How?
    2 user (undone): With floats
    2 assistant (undone): They drift.
    3 user: With decimals
    3 assistant: Exact.
    ");

    session.leaf = floats;
    session.turn("Live with it", "Fine.").save(&home);
    assert_snapshot!(home.dialogue("s1"), @"
    1 user: Fix the total
    1 assistant: How?
    2 user: With floats
    2 assistant: They drift.
    3 user (undone): With decimals
    3 assistant (undone): Exact.
    4 user: Live with it
    4 assistant: Fine.
    ");
}

#[test]
fn commands_and_queued_prompts_read_as_they_were_typed() {
    let home = Home::new();
    let queued = json!({"type": "queued_command", "prompt": "and the tests"});
    Claude::new("s1", "shop")
        .user("<command-message>review</command-message>\n<command-name>/review</command-name>\n<command-args>cart.py</command-args>")
        .record(json!({"type": "user", "isMeta": true, "message": {"content": "The skill's body"}}))
        .line(json!({"type": "queue-operation", "operation": "enqueue", "content": "and the tests"}))
        .line(json!({"type": "queue-operation", "operation": "remove"}))
        .record(json!({"type": "attachment", "attachment": queued}))
        .assistant("Reviewed both.")
        .user("<command-name>/cost</command-name>")
        .user("<local-command-stdout>$0.02</local-command-stdout>")
        .user("<bash-input>git status</bash-input>")
        .user("<bash-stdout>clean</bash-stdout><bash-stderr></bash-stderr>")
        .user("<system-reminder>Be brief</system-reminder>\nCommit it")
        .save(&home);
    assert_snapshot!(home.dialogue("s1"), @"
    1 user: /review cart.py
    1 user: and the tests
    1 assistant: Reviewed both.
    2 user: !git status
    2 tool-output: clean
    3 user: Commit it
    ");
}

#[test]
fn a_title_comes_from_the_user_then_from_a_summary_of_this_session() {
    let home = Home::new();
    let mut session = Claude::new("s1", "shop");
    session.line(json!({"type": "summary", "summary": "Elsewhere", "leafUuid": "other"}));
    session.turn("Fix the total", "Fixed.").save(&home);
    assert_eq!(home.session("s1")["title"], "Fix the total");

    let summary = json!({"type": "summary", "summary": "Rounding", "leafUuid": session.leaf});
    session.line(summary.clone()).save(&home);
    assert_eq!(home.session("s1")["title"], "Rounding");

    session.line(json!({"type": "custom-title", "customTitle": "Mine"}));
    session.line(summary).save(&home);
    assert_eq!(home.session("s1")["title"], "Mine");
}

#[test]
fn a_session_that_changes_directory_stays_one_session_in_one_project() {
    let home = Home::new();
    let mut session = Claude::new("s1", "/work/shop");
    session.turn("Fix the total", "Fixed.").save(&home);
    home.ok("snapshot");
    session.fields["cwd"] = json!("/work/blog");
    session.turn("Write about it", "Written.").save(&home);

    let [session] = home.sessions().try_into().unwrap();
    assert_eq!(session["project"], "shop");
    assert_eq!(session["directories"], json!(["/work/shop", "/work/blog"]));
    assert_eq!(session["turns"], 2);
    assert_eq!(home.repositories().len(), 1);
}

const REFUSAL: &str = "The user doesn't want to proceed with this tool use. To tell you how to proceed, the user said:\n";

/// Returns the messages of a session that have the user's role.
fn prompts(home: &Home, id: &str) -> Vec<String> {
    let dialogue = home.dialogue(id);
    let prompts = dialogue
        .lines()
        .filter_map(|line| line.split_once(" user: "));
    prompts.map(|(_turn, text)| text.to_owned()).collect()
}

fn output_tokens(home: &Home) -> Value {
    home.json("stats --json")["tokens"]["output"].take()
}

/// Returns a reply that cost this many output tokens. Its text is also its id.
fn paid_reply(text: &str, tokens: u64) -> Value {
    let usage = json!({"output_tokens": tokens});
    json!({"type": "assistant", "message": {"id": text, "model": "m", "content": text, "usage": usage}})
}

fn queue(operation: &str, content: Option<&str>) -> Value {
    json!({"type": "queue-operation", "operation": operation, "content": content})
}

fn command(name: &str, arguments: &str) -> String {
    format!("<command-name>{name}</command-name>\n<command-args>{arguments}</command-args>")
}

#[test]
fn text_written_in_the_users_name_is_no_prompt() {
    let home = Home::new();
    let mut session = Claude::new("s1", "shop");
    for injected in [
        "Caveat: The messages below were generated by the user while running local commands.",
        "This session is being continued from a previous conversation:\nTaxes are half done.",
        "Stop hook feedback:\n- [lint]: a long line",
        "Edit operation feedback:\n- [format]: reformatted",
        "Operation stopped by hook: the branch is locked",
        "Unknown skill: deplyo",
        "(no content)",
        "<post-tool-use-hook>formatted</post-tool-use-hook>",
        "<teammate-message teammate_id=\"qa\">The lighthouse test fails.</teammate-message>",
        &command("/model", "opus"),
    ] {
        session.user(injected);
    }
    let origin = json!({"kind": "task-notification"});
    session.record(json!({"type": "user", "origin": origin, "message": {"content": "Build done"}}));
    let typed = [
        "Why does Stop hook feedback: show twice?",
        "Unknown skill: what does that error mean?",
        "Caveat: prices are in cents",
        "Implement the following plan: tax first",
    ];
    for prompt in typed {
        session.turn(prompt, "Noted.");
    }
    session.save(&home);
    assert_eq!(prompts(&home, "s1"), typed);
    assert_eq!(home.session("s1")["title"], typed[0]);
    assert_eq!(home.search_ids("lighthouse"), ["s1"]);
}

#[test]
fn words_typed_into_commands_and_dialogs_are_the_users() {
    let home = Home::new();
    let form =
        "The user wants to clarify these questions.\n- \"Port?\"\n  Answer: 8080\n- \"Host?\"";
    let quoted =
        r#"User has answered your questions: "Db?"="the "old" one", "When?"="now". Go on."#;
    let result = json!({"type": "tool_result", "content": "The user answered: \"Tax?\"=\"net\""});
    let filled = json!({"answers": {"Tax?": "net"}, "annotations": {"Tax?": {"notes": "for now"}}});
    Claude::new("s1", "shop")
        .user(&command("/goal", "all tests pass"))
        .tool("Bash", json!({}), &format!("{REFUSAL}use make"), true)
        .tool("ExitPlanMode", json!({}), &format!("{REFUSAL}smaller steps"), true)
        .tool("Bash", json!({}), "The user doesn't want to proceed with this tool use.", true)
        .bash("cat notes.txt", &format!("{REFUSAL}only a quotation"))
        .tool("AskUserQuestion", json!({}), &format!("{REFUSAL}{form}"), true)
        .tool("AskUserQuestion", json!({}), quoted, false)
        .record(json!({"type": "user", "message": {"content": [result]}, "toolUseResult": filled}))
        .record(json!({"type": "system", "subtype": "local_command", "content": command("/btw", "why?")}))
        .user("<user-memory-input>prefer tabs</user-memory-input>")
        .save(&home);
    let session = home.session("s1");
    let messages = session["messages"].as_array().unwrap().iter();
    let said = messages.filter(|message| message["role"] == "user");
    assert_eq!(
        Vec::from_iter(said.map(|message| text(&message["text"]))),
        [
            "/goal all tests pass",
            "use make",
            "smaller steps",
            "8080",
            "the \"old\" one\nnow",
            "net\nfor now",
            "/btw why?",
            "# prefer tabs",
        ]
    );
}

#[test]
fn an_approved_plan_is_context_and_names_the_session() {
    let home = Home::new();
    let content = "Implement the following plan:\n\n# Split the cart\n\nUser feedback on this plan: go slowly";
    Claude::new("s1", "shop")
        .record(json!({"type": "user", "planContent": "# Split the cart", "message": {"content": content}}))
        .assistant("Split.")
        .save(&home);
    assert_snapshot!(home.dialogue("s1"), @"
    1 summary: # Split the cart
    1 user: go slowly
    1 assistant: Split.
    ");
    assert_eq!(home.session("s1")["title"], "Split the cart");
}

#[test]
fn each_queued_prompt_appears_once_whatever_else_is_waiting() {
    let home = Home::new();
    let notification = "<task-notification>done</task-notification>";
    let attached = |prompt| json!({"type": "attachment", "attachment": {"type": "queued_command", "prompt": prompt}});
    let mut session = Claude::new("s1", "shop");
    session.turn("Start", "Working.");
    for text in [notification, "faster", "and cheaper"] {
        session.line(queue("enqueue", Some(text)));
    }
    session.save(&home);
    home.ok("snapshot");
    session
        .line(queue("remove", None))
        .line(queue("remove", None))
        .record(attached("faster"))
        .record(attached("and cheaper"))
        .line(queue("enqueue", Some("faster")))
        .line(queue("dequeue", None))
        .user(notification)
        .assistant("Still working.")
        .line(queue("remove", None))
        .line(queue("enqueue", Some("never mind")))
        .line(queue("popAll", Some("never mind")))
        .line(queue("enqueue", Some("Now the docs")))
        .line(queue("dequeue", None))
        .turn("Now the docs", "Written.")
        .line(queue("enqueue", Some("lost in a restart")))
        .save(&home);
    let expected = ["Start", "faster", "and cheaper", "faster", "Now the docs"];
    assert_eq!(prompts(&home, "s1"), expected);
}

#[test]
fn records_that_are_written_again_count_once_also_across_snapshots() {
    for first_repeated in 0..4 {
        let home = Home::new();
        let mut session = Claude::new("s1", "shop");
        session.user("One").record(paid_reply("First.", 1));
        session.user("Two").record(paid_reply("Second.", 10));
        session.user("Three").record(paid_reply("Third.", 100));
        session.save(&home);
        home.ok("snapshot");
        for line in home.read(session.path()).lines().skip(first_repeated) {
            session.raw(format!("{line}\n"));
        }
        session.user("One").record(paid_reply("Again.", 1000));
        session.save(&home);
        assert_eq!(prompts(&home, "s1"), ["One", "Two", "Three", "One"]);
        assert_eq!(home.dialogue("s1").lines().count(), 8);
        assert_eq!(output_tokens(&home), 1111);
    }
}

#[test]
fn a_side_question_inherits_the_conversation_that_it_repeats() {
    let home = Home::new();
    let mut session = Claude::new("s1", "shop");
    session.user("Add an index").record(paid_reply("Added.", 5));
    session.save(&home);
    let aside = session
        .path()
        .with_extension("")
        .join("subagents/agent-aside_question-1f.jsonl");
    home.write(&aside, home.read(session.path()));
    session
        .user("on what?")
        .record(paid_reply("On the id.", 70));
    home.append(&aside, session.take_unsaved(&home));
    assert_snapshot!(home.dialogue("aside_question-1f"), @"
    1 user (inherited): Add an index
    1 assistant (inherited): Added.
    2 user: on what?
    2 assistant: On the id.
    ");
    assert_eq!(output_tokens(&home), 75);
}

#[test]
fn inline_subagents_that_run_in_parallel_become_sessions() {
    let home = Home::new();
    let mut session = Claude::new("s1", "shop");
    session
        .user("Audit it")
        .record(paid_reply("Delegating.", 1));
    let main = session.leaf.take();
    session.fields["isSidechain"] = json!(true);
    let taxes = session.user("Check the taxes").leaf.take();
    let labels = session.user("Check the labels").leaf.take();
    session.leaf = taxes;
    session
        .record(paid_reply("Walnut is untaxed.", 20))
        .save(&home);
    home.ok("snapshot");
    session.leaf = labels;
    session.record(paid_reply("Quince has two.", 300));
    (session.leaf, session.fields["isSidechain"]) = (main, json!(false));
    session.assistant("Audited.").save(&home);

    assert_eq!(prompts(&home, "s1"), ["Audit it"]);
    assert_eq!(home.search_ids("quince"), [""; 0]);
    let [subagent] = home.search_ids("--subagents quince").try_into().unwrap();
    assert_eq!(home.session(&subagent)["parent"], "s1");
    assert_eq!(prompts(&home, &subagent), ["Check the labels"]);
    assert_eq!(output_tokens(&home), 321);

    home.ok("forget --session s1 --yes");
    assert_eq!(home.ids(), [""; 0]);
    assert!(!home.archive_or_cache_contains("Quince"));
}

#[test]
fn qoders_editor_keeps_transcripts_in_a_folder_of_their_own() {
    let home = Home::new();
    let mut session = Claude::new("q1", "shop");
    session.line(json!({"type": "session_meta", "data": {"meta_type": "session_info"}}));
    let records = session
        .turn("Count the jars", "Twelve.")
        .take_unsaved(&home);
    home.write(".qoder/projects/shop/transcript/q1.jsonl", records);
    assert_eq!(prompts(&home, "q1"), ["Count the jars"]);
}

#[test]
fn a_pasted_notification_or_teammate_message_is_still_a_prompt() {
    let home = Home::new();
    let notice = "<task-notification><status>failed</status></task-notification>";
    let report = "<teammate-message teammate_id=\"a\">Done</teammate-message>";
    let typed = [format!("{notice} Why?"), format!("{report} Who is a?")];
    let mut session = Claude::new("s1", "shop");
    session
        .turn(&typed[0], "A timeout.")
        .turn(&typed[1], "A tester.");
    session.user(notice).user(report).user("<tick>9:00</tick>");
    session.assistant("Noted.").save(&home);
    assert_eq!(prompts(&home, "s1"), typed);
}

#[test]
fn the_prompt_hook_recalls_nothing_for_a_notification() {
    let home = Home::new();
    let problem = "the ledger export drops trailing zeros in quarterly invoices";
    Claude::new("s1", "shop")
        .turn(problem, "The cells were floats.")
        .save(&home);
    for topic in ["logo", "footer", "sitemap", "favicon", "banner", "fonts"] {
        let mut session = Claude::new(topic, "shop");
        session
            .turn(&format!("Update the {topic}"), "Updated.")
            .save(&home);
    }
    home.ok("snapshot");
    let recall = |id: &str, prompt: &str| {
        let event = json!({"session_id": id, "cwd": home.path("shop"), "prompt": prompt});
        home.pipe("hook-prompt --plain", event.to_string()).stdout
    };
    assert!(recall("typed", problem).contains("floats"));
    let notice = format!("<task-notification>{problem}</task-notification>");
    assert_eq!(recall("notified", &notice), "");
}

#[test]
fn unknown_records_and_files_are_reported_and_known_ones_are_not() {
    let home = Home::new();
    let mut session = Claude::new("s1", "shop");
    session.turn("Fix the total", "Fixed.");
    session.line(json!({"type": "permission-mode"}));
    session.record(json!({"type": "system", "subtype": "away_summary", "content": "A recap"}));
    session.record(json!({"type": "attachment", "attachment": {"type": "todo_reminder"}}));
    session.save(&home);
    let project = session.path().with_file_name("");
    home.write(project.join("memory/MEMORY.md"), "Notes");
    home.write(project.join("gone/tool-results/a.txt"), "Output");
    assert_eq!(home.ok("snapshot").stderr, "");

    session.record(json!({"type": "attachment", "attachment": {"type": "voice_note"}}));
    session.message("assistant", json!([{"type": "sketch"}]));
    session.save(&home);
    home.write(project.join("s2.chat"), "Hello");
    let accounting = home.run("snapshot").stderr + &home.run("doctor --json").stdout;
    for unknown in ["attachment/voice_note", "content/sketch", "s2.chat"] {
        assert!(accounting.contains(unknown), "{accounting}");
    }
}

#[test]
fn a_log_with_only_a_subagents_records_gives_no_warning() {
    let home = Home::new();
    let mut session = Claude::new("s1", "shop");
    session.fields["isSidechain"] = json!(true);
    session
        .turn("Find the rounding", "It is in cart.py.")
        .save(&home);
    assert_eq!(home.ok("snapshot").stderr, "");
    assert_eq!(home.search_ids("--subagents rounding").len(), 1);
}

#[test]
fn the_database_of_release_0_2_is_read_unless_a_transcript_has_the_session() {
    let home = Home::new();
    Claude::new("s2", "shop")
        .turn("Add a coupon", "Added.")
        .save(&home);
    let database = rusqlite::Connection::open(home.path(".claude/__store.db")).unwrap();
    let schema = "
        CREATE TABLE base_messages (uuid, parent_uuid, session_id, timestamp, message_type, cwd, version, isSidechain);
        CREATE TABLE user_messages (uuid, message);
        CREATE TABLE assistant_messages (uuid, message, is_api_error_message DEFAULT 0);
        CREATE TABLE conversation_summaries (leaf_uuid, summary);
        INSERT INTO conversation_summaries VALUES ('b', 'Rounding');";
    database.execute_batch(schema).unwrap();
    for (uuid, parent, session, role, is_sidechain, text) in [
        ("a", None, "s1", "user", false, "Fix the total"),
        ("t", None, "s1", "user", true, "Search for marzipan"),
        ("b", Some("a"), "s1", "assistant", false, "Fixed."),
        ("c", None, "s2", "user", false, "Add a coupon"),
    ] {
        let insert =
            "INSERT INTO base_messages VALUES (?, ?, ?, 1746000000, ?, '/work/shop', '0.2.100', ?)";
        let row = (uuid, parent, session, role, is_sidechain);
        database.execute(insert, row).unwrap();
        let message = json!({"role": role, "content": [{"type": "text", "text": text}]});
        let insert = format!("INSERT INTO {role}_messages (uuid, message) VALUES (?, ?)");
        database
            .execute(&insert, (uuid, message.to_string()))
            .unwrap();
    }

    assert_eq!(home.ok("snapshot").stderr, "");
    assert_snapshot!(home.dialogue("s1"), @"
    1 user: Fix the total
    1 assistant: Fixed.
    ");
    let session = home.session("s1");
    assert_eq!(session["title"], "Rounding");
    assert_eq!(session["directories"], json!(["/work/shop"]));
    assert!(
        session["started"]
            .as_str()
            .unwrap()
            .starts_with("2025-04-30")
    );
    assert_eq!(home.search_ids("--subagents marzipan"), ["s1-subagents"]);
    assert_eq!(prompts(&home, "s2"), ["Add a coupon"]);
}
