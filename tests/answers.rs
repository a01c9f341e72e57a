//! Tests the commands that answer a question from history: `how`, `files`, `fix`, `friction` and
//! `restore`.

use insta::assert_snapshot;
use serde_json::json;

use crate::support::{Claude, Home, Kimi, SessionBuilder, items, text};

fn add_failed_command(session: &mut impl SessionBuilder, command: &str, output: &str) {
    session.tool("Bash", json!({"command": command}), output, true);
}

fn add_edit(session: &mut impl SessionBuilder, path: &str, old: &str, new: &str) {
    let path = format!("{{cwd}}/{path}");
    session.tool(
        "Edit",
        json!({"path": path, "file_path": path, "old_string": old, "new_string": new}),
        "Done.",
        false,
    );
}

/// Returns a home with two sessions that hit the same compile error, of which the first fixed it.
fn home_with_two_failures() -> Home {
    let mut home = Home::new();
    let mut first = Kimi::new("tax00001", "shop");
    first.user("Add the sales tax to the cart");
    add_edit(
        &mut first,
        "src/cart.go",
        "return sum",
        "return sum + roundTax(sum)",
    );
    add_failed_command(
        &mut first,
        "go test ./...",
        "src/cart.go:12:9: undefined: roundTax\nFAIL",
    );
    first.assistant("The helper lives in the money package, which is not imported.");
    add_edit(
        &mut first,
        "src/cart.go",
        "roundTax(sum)",
        "money.RoundTax(sum)",
    );
    first
        .bash("cd {cwd} && go test ./... 2>&1", "ok")
        .assistant("Tax is added.")
        .save(&home);

    let mut second = Claude::new("blog0001", "shop");
    second
        .on("2025-03-05")
        .user("Why is the invoice wrong?")
        .bash("cat test.log", "error: an old log line");
    add_failed_command(
        &mut second,
        "go test ./invoice",
        "invoice/pdf.go:340:2: undefined: roundTax",
    );
    add_edit(&mut second, "invoice/pdf.go", "a", "b");
    second
        .bash("go test -race ./... | tail", "--- FAIL: TestInvoice (0.2s)")
        .bash("go test ./...", "ok")
        .save(&home);
    home.cd("shop");
    home
}

#[test]
fn how_lists_only_what_worked_and_groups_its_spellings() {
    let home = home_with_two_failures();
    assert_snapshot!(home.ok("how do I test"), @"
    $ go test ./...
        worked 2 times in 2 sessions
        blog0001 turn 1  claude · long ago · Why is the invoice wrong?
    ");
    let found = home.json("how test --json");
    assert_eq!(
        (
            text(&found["commands"][0]["command"]),
            &found["commands"][0]["sessions"]
        ),
        ("go test ./...", &json!(2))
    );
    home.ok("how deploy")
        .has("No command that worked matches")
        .has("--all-projects");
}

#[test]
fn files_lists_the_files_touched_for_a_topic() {
    assert_snapshot!(home_with_two_failures().ok("files sales tax"), @"
    src/cart.go
        2 edits and 0 reads in 1 session
        tax00001 turn 1  kimi · long ago · Add the sales tax to the cart
    ");
}

#[test]
fn fix_recognises_an_error_at_another_location_and_says_whether_the_command_passed() {
    let home = home_with_two_failures();
    assert_snapshot!(home.pipe("fix", "\u{feff}# shop\r\n\u{1b}[31m./refund/new.go:7:1: undefined: roundTax\u{1b}[0m\r\n"), @"
    src/cart.go:12:9: undefined: roundTax
        from   go test ./...
        agent  The helper lives in the money package, which is not imported.
        edited src/cart.go: roundTax(sum) → money.RoundTax(sum)
        then   the command passed
        tax00001 turn 1  kimi · long ago · Add the sales tax to the cart

    invoice/pdf.go:340:2: undefined: roundTax
        from   go test ./invoice
        edited invoice/pdf.go: a → b
        ran    go test ./...
        then   the command was not run again
        blog0001 turn 1  claude · long ago · Why is the invoice wrong?
    ");
    assert_eq!(
        items(&home.json("fix roundTax --json")["fixes"])[0]["tier"],
        "close"
    );
    home.ok("fix 'a.go:1:1: undefined: shippingCost'")
        .has("No earlier session met this error");
    assert_snapshot!(home.ok("friction"), @"
    invoice/pdf.go:340:2: undefined: roundTax
        2 times in 2 sessions
        blog0001 turn 1  claude · long ago · Why is the invoice wrong?
    ");
}

#[test]
fn a_failed_command_brings_its_known_fix_to_the_agent_once() {
    let home = home_with_two_failures();
    home.ok("snapshot");
    let after = |command: &str, error: &str| {
        let event = json!({
            "hook_event_name": "PostToolUseFailure", "session_id": "now", "cwd": home.path("shop"),
            "tool_input": {"command": command}, "error": error,
        });
        home.pipe("hook-tool-after", event.to_string())
            .success()
            .stdout
    };
    assert_eq!(after("go vet", "b.go:3:1: undefined: somethingElse"), "");
    assert_eq!(after("cat build.log", "b.go:3:1: undefined: roundTax"), "");
    let reply = after("go vet", "Exit code 1\nb.go:3:1: undefined: roundTax");
    assert!(
        reply.contains("PostToolUseFailure")
            && reply.contains("money.RoundTax")
            && reply.contains("the command passed"),
        "{reply}"
    );
    assert_eq!(after("go vet", "b.go:3:1: undefined: roundTax"), "");
}

#[test]
fn a_file_that_the_shell_wrote_is_part_of_the_fix() {
    let error = "error: QuorumLeaseExpired on shard 4";
    for commands in [
        &["echo grace=45 > app.conf && sh migrate.sh"][..],
        &["printf grace=45 >> app.conf; sh migrate.sh"],
        &["echo grace=45 | tee app.conf", "sh migrate.sh"],
        &["cat > app.conf <<EOF\ngrace=45\nEOF", "sh migrate.sh"],
    ] {
        let home = Home::new();
        let mut session = Claude::new("s1", "shop");
        session.user("Migrate");
        session.tool("Bash", json!({"command": "sh migrate.sh"}), error, true);
        for command in commands {
            session.bash(command, "");
        }
        session.save(&home);
        home.pipe("fix", error)
            .has("app.conf")
            .has("the command passed");
    }
}

#[test]
fn restore_recovers_what_was_written_and_what_it_overwrote() {
    let mut home = Home::new();
    let mut session = Claude::new("s1", "shop");
    let path = "{cwd}/notes/plan.md";
    session.user("Rewrite the plan").tool(
        "Read",
        json!({"file_path": path}),
        "     1→My only copy\n     2→of the plan\n     3→",
        false,
    );
    let token = format!("ghp_{}", "k7x2m9q4w8e1r5t3y6u0z2c4v6b8n1p3s5d7");
    session.tool(
        "Write",
        json!({"file_path": path, "content": format!("One\nTwo\n{token}\n")}),
        "Written.",
        false,
    );
    add_edit(&mut session, "notes/plan.md", "One", "First");
    add_edit(&mut session, "notes/plan.md", "Two", "Second");
    session.tool(
        "Edit",
        json!({"file_path": path, "old_string": "First", "new_string": "Never"}),
        "Refused",
        true,
    );
    session.save(&home);
    home.cd("shop");
    assert_snapshot!(home.ok("restore notes/plan.md"), @"
    1. the whole file, after the session's edits: 3 lines, with a secret redacted
        s1 turn 1  claude · long ago · Rewrite the plan

    2. text that an edit replaced: 1 line
        Two
        s1 turn 1  claude · long ago · Rewrite the plan

    3. text that an edit replaced: 1 line
        One
        s1 turn 1  claude · long ago · Rewrite the plan

    4. the whole file, as written: 3 lines, with a secret redacted
        s1 turn 1  claude · long ago · Rewrite the plan

    5. the whole file, as read: 2 lines
        s1 turn 1  claude · long ago · Rewrite the plan
    ");
    assert_eq!(
        home.ok("restore plan.md --span 5").stdout,
        "My only copy\nof the plan\n"
    );

    home.ok("restore notes/plan.md -o notes/plan.md")
        .has("was redacted");
    assert_eq!(
        home.read("shop/notes/plan.md"),
        "First\nSecond\n[redacted:github-token]\n"
    );
    home.run("restore notes/plan.md --span 5 -o notes/plan.md")
        .has("pass --force");
    assert!(home.read("shop/notes/plan.md").starts_with("First"));
    home.ok("restore notes/plan.md --span 5 -o notes/plan.md --force");
    assert_eq!(
        home.read("shop/notes/plan.md"),
        "My only copy\nof the plan\n"
    );
    home.run("restore notes/plan.md --span 9")
        .has("the list ends at 5");
}

#[test]
fn every_answer_is_an_mcp_tool_too() {
    let home = home_with_two_failures();
    for (tool, args, expected) in [
        (
            "fix",
            json!({"error": "x.go:1:1: undefined: roundTax"}),
            "money.RoundTax",
        ),
        ("how", json!({"what": "test"}), "$ go test ./..."),
        ("blame", json!({"path": "cart.go"}), "Add the sales tax"),
        (
            "deja",
            json!({"mode": "files", "q": "sales tax"}),
            "src/cart.go",
        ),
        (
            "remember",
            json!({"text": "Tax is rounded once", "tags": ["money"]}),
            "Saved note",
        ),
        (
            "deja",
            json!({"mode": "recall", "q": "rounded money"}),
            "Tax is rounded once #money",
        ),
    ] {
        let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": args}});
        home.pipe("mcp", format!("{call}\n"))
            .has(expected)
            .lacks("\"isError\":true");
    }
}

#[test]
fn fix_says_passed_only_if_the_same_command_showed_its_success() {
    let error = "cart.c:12:3: error: unknown type name 'money_t'";
    let hidden = "its exit status was hidden";
    for (later, output, outcome) in [
        (json!({"command": "make 2>&1"}), "", "the command passed"),
        (json!({"command": "make clean"}), "", "was not run again"),
        (
            json!({"command": "make", "workdir": "docs"}),
            "",
            "was not run again",
        ),
        (json!({"command": "make || true"}), "", hidden),
        (json!({"command": "make | tail -1"}), "cc cart.c", hidden),
        (
            json!({"command": "make"}),
            "Command running in background with ID: b1",
            hidden,
        ),
        (
            json!({"command": "make | tail -1"}),
            "error: cannot link libm",
            "still failed",
        ),
    ] {
        let home = Home::new();
        let mut session = Claude::new("cart0001", "shop");
        add_failed_command(session.user("Build it"), "make", error);
        add_edit(&mut session, "cart.c", "money_t", "long");
        session.tool("Bash", later, output, false).save(&home);
        home.pipe("fix", error).has(outcome);
    }
}
