//! Tests notes, sharing, and the notes, policy and commands that a deja-vu user brings along.

use insta::assert_snapshot;
use serde_json::json;

use crate::support::{Home, Kimi, NONE, Remote, SessionBuilder, items, text};

/// Runs a command that saves a note, and returns the note's id.
fn save_note(home: &Home, args: &str) -> String {
    home.ok(args).stdout.split(' ').nth(2).unwrap().to_owned()
}

/// Runs a hook in the project `shop`, and returns what it recalls.
fn run_hook(home: &Home, hook: &str, prompt: &str) -> String {
    let event = json!({"cwd": home.path("shop"), "prompt": prompt});
    home.pipe(&format!("{hook} --plain"), event.to_string())
        .success()
        .stdout
}

fn add_session(home: &mut Home) {
    Kimi::new("s1", "shop")
        .turn(
            "Which queue for the invoice webhooks?",
            "Use kafka for invoice webhooks.",
        )
        .save(home);
    home.cd("shop");
}

#[test]
fn a_note_is_found_and_recalled_first_until_it_is_superseded() {
    let mut home = Home::new();
    add_session(&mut home);
    let old = save_note(
        &home,
        "remember Invoice webhooks go through the postgres queue --tag '#Infra'",
    );
    let hits = home.json("search invoice webhooks queue --json");
    assert_eq!(
        (
            text(&hits["hits"][0]["session"]["harness"]),
            &hits["hits"][0]["session"]["tags"]
        ),
        ("deja", &json!(["infra"]))
    );
    let digest = run_hook(&home, "hook-context", "");
    assert!(
        digest.find("postgres queue").unwrap() < digest.find("Which queue").unwrap(),
        "{digest}"
    );
    assert!(
        run_hook(&home, "hook-prompt", "invoice webhooks postgres queue")
            .contains("postgres queue #infra")
    );

    home.ok(&format!(
        "remember Invoice webhooks are sent directly --supersedes {old}"
    ));
    assert_eq!(home.session(&old)["lifecycle"], "superseded");
    for hook in ["hook-context", "hook-prompt"] {
        assert!(!run_hook(&home, hook, "invoice webhooks postgres queue").contains("postgres"));
    }
    home.ok(&format!("forget --session {old} --yes"));
    assert!(!home.any_object_contains("postgres"));
    home.run("remember ' '").has("the note is empty");
}

#[test]
fn a_rejected_session_is_recalled_as_a_warning_on_every_machine() {
    let remote = Remote::new(true);
    let [mut laptop, desktop] = remote.machines(["laptop", "desktop"]);
    add_session(&mut laptop);
    laptop
        .ok("promote s1 --to decisions.md")
        .has("is accepted")
        .has("Use kafka");
    assert!(
        laptop
            .read("shop/decisions.md")
            .contains("Use kafka for invoice webhooks.\n\nFrom kimi:s1")
    );
    laptop.ok("sync");
    desktop.ok("sync");
    desktop.ok("promote s1 --state Rejected --note 'Kafka lost messages'");
    desktop.ok("sync");
    laptop.ok("sync");
    assert_eq!(
        (laptop.ids().len(), text(&laptop.session("s1")["lifecycle"])),
        (2, "rejected")
    );
    let warning = run_hook(&laptop, "hook-prompt", "kafka for invoice webhooks?");
    assert!(
        warning.contains("marked rejected by the user")
            && warning.contains("later: Kafka lost messages"),
        "{warning}"
    );
    laptop
        .ok("forget --session s1 --yes")
        .has("Forgot 2 sessions");
    assert_eq!(laptop.ids(), NONE);
}

#[test]
fn deja_vus_notes_are_imported_once_and_its_file_is_left_alone() {
    let mut home = Home::new();
    add_session(&mut home);
    let lines = [
        json!({"ts": "2025-03-02T10:00:00.5Z", "project": "shop", "text": "Never deploy on Fridays", "tags": ["ops"]}),
        json!({"ts": "2025-03-02 11:00:00", "text": "A zeppelin"}),
        json!({"ts": "2025-03-03T10:00:00Z", "project": "shop", "kind": "promoted", "session": "kimi:s1", "text": "Kafka", "title": "Queue"}),
        json!({"ts": "2025-03-04T10:00:00+01:00", "project": "shop", "kind": "promoted", "session": "kimi:s1", "state": "Stale", "text": "Old"}),
        json!({"text": "No time"}),
    ];
    let file = format!(
        "\u{feff}{}",
        lines.map(|line| format!("{line}\r\n\r\n")).concat()
    );
    home.write(".local/share/deja/notes.jsonl", &file);
    assert_snapshot!(home.ok("log --all"), @"
    c05dca70  shop  deja · long ago · 2 turns · stale · note of s1
        Queue

    86123ade  notes  deja · long ago · 1 turn · accepted
        A zeppelin

    1d83fc15  shop  deja · long ago · 1 turn · accepted
        Never deploy on Fridays #ops

    s1  shop  kimi · long ago · 1 turn · stale
        Which queue for the invoice webhooks?
    [stderr] deja: $HOME/.local/share/deja/notes.jsonl, line 9: not a note (missing field `ts` at line 1 column 18)
    ");
    let history = home.history();
    home.remove(".cache");
    assert_eq!(home.history(), history);
    assert_eq!(home.read(".local/share/deja/notes.jsonl"), file);
    home.append(
        ".local/share/deja/notes.jsonl",
        r#"{"ts":"2025-04-01T00:00:00Z","project":"shop","text":"A submarine"}"#,
    );
    assert_eq!(home.search_ids("submarine").len(), 1);
}

#[test]
fn the_policy_limits_whose_sessions_each_interface_shows() {
    let mut home = Home::named("desktop");
    add_session(&mut home);
    home.ok("snapshot");
    home.set("DEJA_MACHINE", "laptop");
    home.write(
        ".config/deja/policy.json",
        "\u{feff}{\"activations\": {\"auto\": {\"imported\": false}}}\r\n",
    );
    assert_eq!(
        (home.ids().len(), run_hook(&home, "hook-context", "")),
        (1, String::new())
    );
    home.write(
        ".config/deja/policy.json",
        r#"{"activations": {"search": {"imported": true, "imported:shop": false}}}"#,
    );
    assert_eq!(home.ids(), NONE);
    assert!(run_hook(&home, "hook-context", "").contains("Which queue"));
    home.write(".config/deja/policy.json", "{");
    home.run("last").has("cannot use the policy in");
}

#[test]
fn what_is_shared_is_redacted_even_if_the_archive_is_not() {
    let mut home = Home::new();
    let token = format!("ghp_{}", "k7x2m9q4w8e1r5t3y6u0z2c4v6b8n1p3s5d7");
    let mut session = Kimi::new("s1", "shop");
    session
        .user(&format!("Push with {token}\nfrom {{cwd}}/src"))
        .tool(
            "Bash",
            json!({"command": "echo ``` && git push"}),
            "denied",
            true,
        );
    session
        .tool(
            "Edit",
            json!({"path": "a.py", "old_string": "x", "new_string": "y"}),
            "Done.",
            false,
        )
        .assistant("Pushed.")
        .save(&home);
    home.set("DEJA_NO_REDACT", "1").ok("show s1").has(&token);
    assert_snapshot!(home.ok("share s1"), @"
    # Push with [redacted:github-token] from ~/shop/src

    `kimi:s1 in shop, 2025-03-01`

    ## Turn 1

    > Push with [redacted:github-token]
    > from ~/shop/src

    ````sh
    echo ``` && git push
    ````

    ```text
    denied
    ```

    - `Edit a.py`

    Pushed.
    ");
    home.ok("export s1 -o all.md");
    assert!(home.read("all.md").contains("```diff\n-x\n+y\n```"));
    home.run("export s1 -o all.md").has("pass --force");
    home.ok("export s1").lacks(&token).has("Pushed.");
}

#[test]
fn no_command_of_deja_vu_falls_through_to_a_search() {
    let mut home = Home::new();
    add_session(&mut home);
    let retired = "aider,bench,check -,goose,rules sync,tests,update --force,sync export x,sync ssh x,sync forget x";
    for command in retired.split(',') {
        let output = home.run(command);
        assert!(
            output.code == Some(1)
                && output.stderr.lines().count() == 1
                && output.stderr.contains("there is no `"),
            "{output}"
        );
    }
    home.set("DEJA_VAULT_FILE", "x")
        .run("doctor")
        .has("DEJA_VAULT_FILE has no effect");
    for shell in ["bash", "zsh", "fish", "powershell"] {
        home.ok(&format!("completion {shell}")).has("all-projects");
    }
    home.ok("man")
        .has(".TH deja 1")
        .has(".SH \"DEJA SYNC INIT\"");
    assert!(items(&home.json("search kafka --json --no-embed")["hits"]).len() == 1);
}

#[test]
fn a_question_after_remember_is_searched_for_and_not_saved() {
    let mut home = Home::new();
    add_session(&mut home);
    for question in [
        "when we picked the invoice queue",
        "'the invoice webhooks?'",
        "how invoice webhooks are queued --limit 1",
    ] {
        home.ok(&format!("remember {question}"))
            .has("Which queue")
            .has("deja remember -- <text>");
    }
    assert_eq!(home.sessions().len(), 1);
    for note in [
        "when deploying, run migrations first",
        "-- when we picked the invoice queue",
        "why we chose kafka --tag=infra",
        "'What we learned is in the wiki'",
    ] {
        home.ok(&format!("remember {note}")).has("Saved note");
    }
}

#[test]
fn a_secret_in_a_tag_is_redacted_before_it_loses_its_capitals() {
    let home = Home::new();
    let key = ["AKIA", "Q7RZ4M2XW9TB5LKD"].concat();
    home.ok(&format!(
        "remember 'The uploader has its own account' --tag {key}"
    ));
    assert!(!home.archive_or_cache_contains(&key.to_lowercase()));
    home.ok("search uploader").has("own account");
}
