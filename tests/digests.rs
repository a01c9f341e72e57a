//! Tests what a digest and the overview keep: the goal, the decisions and the unfinished work.

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::support::{Claude, Home, Kimi, SessionBuilder};

const REFUSAL: &str = "The user doesn't want to proceed with this tool use. The tool use was \
    rejected. To tell you how to proceed, the user said:\n";

fn digest_of(build: impl FnOnce(&mut Claude)) -> String {
    let home = Home::new();
    let mut session = Claude::new("c1", "shop");
    build(&mut session);
    session.save(&home);
    home.ok("ctx c1").stdout
}

/// Returns the text under a heading, or nothing if the digest lacks it.
fn section(digest: &str, heading: &str) -> String {
    let lines = digest
        .lines()
        .skip_while(|line| *line != format!("## {heading}"));
    let is_body = |line: &&str| !line.is_empty() && !line.starts_with("The whole session");
    Vec::from_iter(lines.skip(1).take_while(is_body)).join("\n")
}

fn fail<'a>(session: &'a mut Claude, command: &str, output: &str) -> &'a mut Claude {
    session.tool("Bash", json!({"command": command}), output, true)
}

#[test]
fn the_goal_is_the_first_real_request() {
    let log = "2025-03-01T09:00:00Z INFO worker started on port 8080\n".repeat(40);
    let pasted = format!("{log}KeyError: 'sku'\n{log}\nWhy does the import crash?");
    let digest = digest_of(|session| {
        session
            .turn("hi there!", "Hello.")
            .turn("/status-report", "All quiet.");
        session.turn(&pasted, "A column is missing.");
    });
    assert_snapshot!(section(&digest, "Goal"), @"
    KeyError: 'sku' […]
    Why does the import crash?
    ");
    assert!(
        digest.contains("Why does the import crash?\nIn "),
        "{digest}"
    );

    let plan = "Implement the following plan:\n\n# Plan: Round once\n\n## Context\n\nTotals drift.";
    let digest = digest_of(|session| {
        session.turn(plan, "Done.");
        session.turn(
            "Change of plan: move the rounding to the invoice.",
            "Moved.",
        );
    });
    assert_snapshot!(section(&digest, "Goal"), @"
    Carry out the plan: Round once
    Totals drift.
    The goal changed in turn 2: Change of plan: move the rounding to the invoice.
    ");
}

#[test]
fn decisions_come_from_the_user_and_from_conclusions() {
    let questions = json!({"questions": [{"question": "Which queue?"}]});
    let answers = "User has answered your questions: \"Which queue?\"=\"Postgres\". Go on.";
    let plan = |title: &str| json!({"plan": format!("# {title}\n\nAdd one table.")});
    let digest = digest_of(|session| {
        session
            .user("Send the receipts in the background")
            .assistant("Let me look at the mailer instead of guessing.")
            .tool("AskUserQuestion", questions, answers, false)
            .tool(
                "ExitPlanMode",
                plan("Threads"),
                &format!("{REFUSAL}One process only"),
                true,
            )
            .tool(
                "ExitPlanMode",
                plan("A jobs table"),
                "User has approved your plan.",
                false,
            )
            .assistant("Ways to retry:\n1. At once\n2. With backoff\n\nWhich one?")
            .turn(
                "2",
                "The root cause was a blocking SMTP call. Want me to commit?",
            )
            .turn("yes", "Committed.")
            .turn("Never log the addresses.", "Removed them.");
    });
    assert_snapshot!(section(&digest, "Decisions"), @r#"
    - Turn 1, asked "Which queue?", the user said: Postgres
    - Turn 1, the user stopped the plan and said: One process only
    - Turn 1, the user approved the plan: A jobs table. Add one table.
    - Turn 2, the user chose: With backoff
    - Turn 2, the agent: The root cause was a blocking SMTP call.
    - Turn 4, the user: Never log the addresses.
    "#);
}

#[test]
fn what_was_taken_back_is_not_a_decision() {
    let digest = digest_of(|session| {
        session
            .turn("Speed up the catalogue", "I chose Redis for the cache.")
            .turn(
                "Why is the page blank?",
                "The root cause is the zeppelin plugin.",
            )
            .turn("That didn't work.", "The root cause is a missing template.")
            .turn("Always inline the walrus styles.", "Inlined.")
            .turn("Actually, revert that.", "Reverted.")
            .turn("Use a file instead of Redis.", "Done.")
            .turn("Add a footer", "Added.");
    });
    assert_snapshot!(section(&digest, "Decisions"), @"
    - Turn 3, the user: That didn't work.
    - Turn 3, the agent: The root cause is a missing template.
    - Turn 6, the user: Use a file instead of Redis.
    ");
    assert!(!digest.contains("zeppelin"), "{digest}");
    assert!(
        digest.contains("walrus styles. (taken back in the next turn)"),
        "{digest}"
    );
}

#[test]
fn every_shape_of_todo_list_is_read_in_its_last_state() {
    let list = |field: &str, done: &str, open: &str| json!([{field: "Copy invoices", "status": done}, {field: "Move refunds", "status": open}]);
    let checklist = "- [x] Copy invoices\n- [ ] Move refunds";
    let calls: [(&str, Value); 9] = [
        (
            "TodoWrite",
            json!({"todos": list("content", "completed", "pending")}),
        ),
        (
            "todowrite",
            json!({"todos": list("content", "cancelled", "pending").to_string()}),
        ),
        (
            "SetTodoList",
            json!({"todos": list("title", "Done", "Pending")}),
        ),
        (
            "TodoList",
            json!({"todos": list("title", "done", "pending")}),
        ),
        (
            "write_todos",
            json!({"todos": list("description", "completed", "blocked")}),
        ),
        (
            "update_plan",
            json!({"plan": list("step", "completed", "pending")}),
        ),
        (
            "manage_todo_list",
            json!({"todoList": list("title", "completed", "not-started")}),
        ),
        ("update_todo_list", json!({"todos": checklist})),
        ("todo__todo_write", json!({"content": checklist})),
    ];
    let home = Home::new();
    for (number, (tool, args)) in calls.into_iter().enumerate() {
        let earlier = json!({"todos": [{"content": "Plan it", "status": "pending"}]});
        Kimi::new(&format!("k{number}"), "shop")
            .user("Migrate the billing")
            .tool("TodoList", earlier.clone(), "Saved.", false)
            .tool(tool, args, "Saved.", false)
            .tool("TodoList", earlier, "Invalid.", true)
            .tool("TodoList", json!({}), "The list has two tasks.", false)
            .assistant("The invoices are copied.")
            .save(&home);
        let digest = home.ok(&format!("ctx k{number}")).stdout;
        assert_eq!(
            section(&digest, "Still open"),
            "- To do: Move refunds",
            "{tool}"
        );
    }
}

#[test]
fn tasks_are_followed_by_their_ids() {
    let digest = digest_of(|session| {
        session.user("Migrate the billing");
        for (id, subject) in [(7, "Copy"), (8, "Move"), (9, "Drop"), (10, "Check")] {
            let output = format!("Task #{id} created successfully: {subject}");
            session.tool("TaskCreate", json!({"subject": subject}), &output, false);
        }
        for (id, status) in [("7", "completed"), ("8", "in_progress"), ("9", "deleted")] {
            session.tool(
                "TaskUpdate",
                json!({"taskId": id, "status": status}),
                "Updated",
                false,
            );
        }
        session.tool(
            "mcp__tracker__create_task",
            json!({"title": "Hire"}),
            "Task 3",
            false,
        );
        session
            .assistant("Copied.")
            .turn("How many were there?", "Twelve.");
    });
    assert_snapshot!(section(&digest, "Still open"), @"
    - In progress: Move (as of turn 1)
    - To do: Check (as of turn 1)
    ");
}

#[test]
fn a_failure_is_open_until_the_same_check_passes() {
    let open_after = |failed: &str, passed: &str| {
        let digest = digest_of(|session| {
            fail(
                session.user("Fix the cart"),
                failed,
                "error: money_t is unknown",
            );
            session.bash(passed, "ok").assistant("That is all.");
        });
        section(&digest, "Still open")
    };
    assert_eq!(
        open_after("make", "make clean"),
        "- `make` failed: error: money_t is unknown"
    );
    assert_ne!(open_after("pytest", "pytest tests/cart.py"), "");
    assert_ne!(open_after("npm test", "git commit -m 'Add a test'"), "");
    assert_eq!(open_after("cd shop && make 2>&1 | tail", "make"), "");
    assert_eq!(open_after("go test -run Cart", "go test ./..."), "");
    assert_eq!(open_after("git push", "git push -u origin tax"), "");
}

#[test]
fn the_way_the_last_turn_ended_is_kept() {
    let open = |build: fn(&mut Claude) -> &mut Claude| {
        let digest = digest_of(|session| _ = build(session.user("Fix the cart")));
        section(&digest, "Still open")
    };
    assert_snapshot!(
        open(|session| session.assistant("Fixed. Should the older orders be rounded again as well?")),
        @"- The agent asked: Should the older orders be rounded again as well?"
    );
    assert_snapshot!(
        open(|session| fail(session, "make deploy", REFUSAL)),
        @"- The agent had not finished: Fix the cart (its last step was `make deploy`)"
    );
    assert_snapshot!(
        open(|session| session.assistant("Let me read the cart.")),
        @"- The agent had not finished: Fix the cart"
    );
    assert_eq!(
        open(|session| session.assistant("Fixed. Anything else?")),
        ""
    );
    assert_eq!(
        open(|session| session.assistant("Fixed.").user("thanks!")),
        ""
    );
}

#[test]
fn the_overview_says_what_the_latest_session_left_open() {
    let mut home = Home::new();
    home.mkdir("shop");
    let todos = json!({"todos": [{"content": "Move refunds", "status": "pending"}]});
    let mut session = Claude::new("c1", "shop");
    session
        .turn("hello", "Hello.")
        .turn("Migrate the billing", "Started.");
    session
        .user("Keep the old table.")
        .tool("TodoWrite", todos, "Saved.", false);
    fail(&mut session, "make", "error: money_t is unknown")
        .assistant("Stuck.")
        .save(&home);
    home.ok("snapshot");
    let overview = home.cd("shop").ok("hook-context --plain").stdout;
    let lines = overview.lines().skip_while(|line| !line.starts_with("[c1"));
    assert_snapshot!(Vec::from_iter(lines.take(4)).join("\n"), @"
    [c1 claude 2025-03-01 shop] Migrate the billing
      open: `make` failed: error: money_t is unknown
      to do: Move refunds
      the user said: Keep the old table.
    ");
}
