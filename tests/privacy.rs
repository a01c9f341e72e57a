//! Tests that redaction, exclusions and tombstones apply before anything is stored.

use insta::assert_snapshot;
use serde_json::json;

use crate::support::{Claude, Home, Kimi, NONE, SessionBuilder};

/// The secret is in lower case, because that is how the index would store it.
const SECRET: &str = "k7x2m9q4w8e1r5t3y6u0z2c4v6b8n1p3s5d7";

fn github_token() -> String {
    format!("ghp_{SECRET}")
}

#[test]
fn a_secret_reaches_neither_the_archive_nor_the_cache() {
    let (home, token) = (Home::new(), github_token());
    let mut kimi = Kimi::new("s1", "shop");
    kimi.state["title"] = json!(format!("Rotate {token}"));
    kimi.turn(&format!("Use {token}"), "Using it.");
    kimi.bash(&format!("export API_KEY={SECRET}"), &format!("ok\n{token}"));
    let write = json!({"path": ".env", "content": format!("DB=postgres://sam:{SECRET}@db/shop")});
    kimi.tool("Write", write, "Written.", false);
    kimi.raw(format!("corrupt {token}\n"));
    kimi.turn("Thanks", "Welcome.").save(&home);
    let output = kimi.path().with_file_name("tasks/bash-1/output.log");
    home.write(output, format!("a long log\n{token}\n"));

    let mut claude = Claude::new("s2", "shop");
    claude.line(json!({"type": "summary", "summary": token, "leafUuid": "other"}));
    claude.line(json!({"type": "queue-operation", "operation": "enqueue", "content": token}));
    claude
        .turn(&format!("Is {token} valid?"), "No.")
        .save(&home);
    home.write(".claude/projects/shop/s2/tool-results/1.txt", &token);

    assert_snapshot!(home.dialogue("s1"), @"
    1 user: Use [redacted:github-token]
    1 assistant: Using it.
    1 tool-call: export API_KEY=[redacted:secret]
    1 tool-output: ok
    [redacted:github-token]
    1 tool-call: .env
    1 tool-output: Written.
    2 user: Thanks
    2 assistant: Welcome.
    ");
    assert_snapshot!(home.ok("last"), @"
    s1  long ago  kimi    shop  Rotate [redacted:github-token]
    s2  long ago  claude  shop  Is [redacted:github-token] valid?
    ");
    assert!(home.archive_or_cache_contains("a long log"));
    for (path, bytes) in home.archived_files() {
        let content = String::from_utf8(bytes).unwrap();
        assert!(!content.contains(&SECRET[..16]), "{path}: {content}");
    }
    assert!(!home.archive_or_cache_contains(&SECRET[..16]));
}

#[test]
fn a_half_written_secret_is_not_archived_early() {
    let home = Home::new();
    let mut session = Claude::new("s1", "shop");
    session.turn("Hi", "Hello.");
    session.raw(r#"{"type":"user","message":{"content":""#);
    session.raw(&github_token()[..20]).save(&home);
    home.ok("snapshot");
    session.raw(&github_token()[20..]).raw("\"}}\n").save(&home);
    assert_snapshot!(home.dialogue("s1"), @"
    1 user: Hi
    1 assistant: Hello.
    2 user: [redacted:github-token]
    ");
    assert!(
        !home.archive_or_cache_contains(&SECRET[..16])
            && !home.archive_or_cache_contains(&SECRET[16..])
    );
}

#[test]
fn opaque_provider_fields_stay_exact() {
    let home = Home::new();
    let opaque = format!("EqQBCkYIBxgC/{}/AKIAQ7X2M9Q4W8E1R5T3+==", github_token());
    let thinking = json!({
        "type": "thinking", "thinking": "Hm.",
        "signature": opaque, "thinkingSignature": opaque, "encrypted_content": opaque,
    });
    let mut session = Claude::new("s1", "shop");
    session.user("Hi").message("assistant", json!([thinking]));
    session.save(&home);
    home.ok("snapshot");
    let native = String::from_utf8(home.archived_bytes_at("/native/")).unwrap();
    assert_eq!(native, home.read(session.path()));
}

#[test]
fn redaction_can_be_turned_off() {
    let mut home = Home::new();
    Kimi::new("s1", "shop")
        .turn(&github_token(), "Ok.")
        .save(&home);
    home.set("DEJA_NO_REDACT", "1").ok("show s1").has(SECRET);
}

fn home_with_own_and_client_project() -> Home {
    let home = Home::new();
    Kimi::new("s1", "shop").turn("Cart", "Ok.").save(&home);
    let mut client = Kimi::new("s2", "clients/Acme-Portal");
    client.turn("The zeppelin merger", "Ok.").save(&home);
    client.subagent("agent-0", "Audit the zeppelin").save(&home);
    home
}

#[test]
fn an_excluded_project_is_never_stored_however_the_list_is_spelt() {
    for (file, text) in [
        ("exclude", "\u{feff}ACME\r\n# shop\r\n\r\n"),
        ("exclude", "  acme-*  "),
        ("exclude", "~/clients/"),
        (
            "config.toml",
            "\u{feff}[index]\r\nexclude_projects = ['acme']",
        ),
    ] {
        let home = home_with_own_and_client_project();
        home.write(format!(".config/deja/{file}"), text);
        assert_eq!(home.ids(), ["s1"], "{text}");
        assert!(
            !home.archive_or_cache_contains("zeppelin") && !home.archive_or_cache_contains("Acme"),
            "{text}"
        );
    }
}

#[test]
fn an_exclusion_hides_what_is_archived_and_lifting_it_catches_up() {
    let mut home = home_with_own_and_client_project();
    home.set("DEJA_EXCLUDE_PROJECTS", "other, acme,");
    assert_snapshot!(home.ok("snapshot"), @"Archived 1 turn of 1 session (1 new) in 1 project. Left out 2 sessions, as you asked.");
    home.unset("DEJA_EXCLUDE_PROJECTS");
    assert_eq!(home.search_ids("zeppelin"), ["s2"]);

    home.write(".config/deja/exclude", "acme");
    assert_eq!(home.search_ids("zeppelin"), NONE);
    home.run("show s2").has("no session has the id");
    home.ok("project list").lacks("Acme");
}

#[test]
fn a_tombstone_keeps_out_a_session_and_its_subagents() {
    for file in [".config/deja/tombstones", ".cache/deja/index.db/tombstones"] {
        let home = home_with_own_and_client_project();
        home.write(file, "\u{feff}Kimi:S2\r\n# kimi:s1\r\nclaude:s1\r\n");
        assert_eq!(home.ids(), ["s1"]);
        assert!(!home.archive_or_cache_contains("zeppelin"));
    }
}

#[test]
fn an_excluded_agent_is_not_read() {
    let home = home_with_own_and_client_project();
    Claude::new("s3", "shop").turn("Hi", "Hello.").save(&home);
    let settings = "[index]\nexclude_harnesses = ['Kimi']";
    home.write(".config/deja/config.toml", settings);
    assert_eq!(home.ids(), ["s3"]);
    assert!(!home.archive_or_cache_contains("zeppelin"));
}

#[test]
fn nothing_is_archived_while_the_rules_cannot_be_read() {
    let home = home_with_own_and_client_project();
    home.write(".config/deja/config.toml", "[index]\nexclude_projects = [");
    assert_snapshot!(home.run("snapshot"), @"
    [stderr] deja: cannot use the settings in $HOME/.config/deja/config.toml: TOML parse error at line 2, column 21
    [stderr]   |
    [stderr] 2 | exclude_projects = [
    [stderr]   |                     ^
    [stderr] unclosed array, expected `]`
    [stderr]
    [exit 1]
    ");
    home.remove(".config");
    home.write(".config/deja/exclude", b"\xff\xfea\0c\0m\0e\0");
    assert_snapshot!(home.run("snapshot"), @"
    [stderr] deja: cannot read $HOME/.config/deja/exclude: stream did not contain valid UTF-8
    [exit 1]
    ");
    assert!(home.repositories().is_empty());
}
