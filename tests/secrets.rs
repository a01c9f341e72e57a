//! Tests where `deja scrub` reaches, and `deja secrets`, which lists and redacts archived secrets.

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::support::{Claude, Home, Kimi, Remote, SessionBuilder, items};

const SETTINGS: &str = ".config/deja/config.toml";
const TICKET: &str = "ACME-7f3K9q2Lm8Zx41Tb";
const CUSTOM_RULES: &str = "[redact]\npatterns = ['ACME-[A-Za-z0-9]{16}', 'door=([a-z]+)']\n";

#[test]
fn a_scrub_reaches_numbers_and_keys_and_leaves_valid_json() {
    let home = Home::new();
    let args =
        json!({"card": 4000056655665556_u64, "gooseberry": {"type": "gooseberry"}, "copies": 2});
    let mut session = Claude::new("s1", "shop");
    session
        .user("Pay")
        .tool("charge", args.clone(), "Paid.", false)
        .save(&home);
    home.ok("snapshot");
    home.pipe(
        "scrub --lines",
        "\u{feff}4000056655665556\r\n\r\ngooseberry\r\nelderflower\r\ngooseberry",
    )
    .success()
    .has("Scrubbed string 1 from 1 session")
    .has("Scrubbed string 2 from 1 session")
    .has("No archived session holds string 3")
    .lacks("string 4");
    session
        .user("Again")
        .tool("charge", args, "Paid.", false)
        .save(&home);
    home.ok("snapshot");

    assert!(
        !home.any_object_contains("4000056655665556") && !home.any_object_contains("gooseberry")
    );
    let marker = "[redacted:scrubbed]";
    let expected = json!({"card": marker, marker: {"type": marker}, "copies": 2});
    let messages = home.session("s1")["messages"].clone();
    let calls = items(&messages)
        .iter()
        .filter(|message| message["args"] == expected);
    assert_eq!(calls.count(), 2, "{messages}");
    for line in String::from_utf8(home.archived_bytes_at("/native/"))
        .unwrap()
        .lines()
    {
        serde_json::from_str::<Value>(line).unwrap();
    }
    home.assert_intact();
}

#[test]
fn several_lines_are_one_string_unless_asked_otherwise() {
    let home = Home::new();
    Claude::new("s1", "shop")
        .turn(
            "Use first half\nsecond half here",
            "The first half is fine.",
        )
        .save(&home);
    home.ok("snapshot");
    home.pipe("scrub --lines", "first half\nshort\n")
        .has("nothing was scrubbed, because of string 2");
    home.pipe("scrub", "first half\r\nsecond half\r\n")
        .success()
        .has("Scrubbed it from 1 session")
        .has("--lines");
    assert!(!home.any_object_contains("second half"));
    home.ok("show s1").has("The first half is fine.");
}

#[test]
fn a_scrub_reaches_names_and_metadata_and_they_stay_clean() {
    const NAME: &str = "Blue_Heron";
    let remote = Remote::new(true);
    let [laptop, desktop] = remote.machines(["laptop", "desktop"]);
    let mut session = Claude::new("s1", format!("{NAME}/shop"));
    let add_turn = |session: &mut Claude| {
        let reply = json!({"role": "assistant", "model": NAME, "content": "Done.", "usage": {"output_tokens": 5}});
        session.user("Go on").tool(NAME, json!({}), "Ran.", false);
        session.record(json!({"type": "assistant", "gitBranch": NAME, "message": reply}));
        session
            .line(json!({"type": "custom-title", "customTitle": NAME}))
            .save(&laptop);
    };
    add_turn(&mut session);
    let side_file = session
        .path()
        .with_extension("")
        .join(format!("tool-results/{NAME}.txt"));
    laptop.write(side_file, "Long output\n");
    laptop.ok(&format!("promote s1 --tag {NAME}-tag"));
    laptop.ok("sync");
    desktop.ok("sync");
    assert!(
        laptop
            .archived_files()
            .iter()
            .any(|(path, _)| path.contains(NAME))
    );

    laptop.pipe("scrub", NAME).success();
    add_turn(&mut session);
    laptop.write("NOTES.md", "");
    laptop.ok(&format!("promote s1 --note {NAME} --to NOTES.md"));
    assert!(laptop.read("NOTES.md").contains("\n[redacted:scrubbed]\n"));
    for home in [&laptop, &desktop] {
        home.ok("sync");
        assert!(!home.any_object_contains(NAME));
        home.assert_intact();
    }
    assert!(!remote.any_object_contains(NAME, None));
    assert_eq!(laptop.archived_bytes_at("tool-results"), b"Long output\n");
}

#[test]
fn the_pieces_of_a_streamed_reply_are_masked_afterwards() {
    let home = Home::new();
    let mut session = Kimi::new("s1", "shop");
    session.user("What were they?");
    for piece in [
        "They are goose",
        "berry-jam and ACME-7f3K9",
        "q2Lm8Zx41Tb, door=walrus.",
    ] {
        session.part(piece);
    }
    session.turn("Thanks", "Welcome.").save(&home);
    home.ok("snapshot");
    home.remove_sources_and_cache();

    home.pipe("scrub", "gooseberry-jam")
        .success()
        .has("Scrubbed it from 1 session");
    home.write(SETTINGS, CUSTOM_RULES);
    home.ok("secrets --scrub --yes")
        .has("streamed")
        .has("Redacted 1 session.");
    for piece in ["goose", "berry-jam", "7f3K9", "q2Lm8Zx", "walrus"] {
        assert!(!home.any_object_contains(piece), "{piece}");
    }
    assert!(home.archive_or_cache_contains("They are *****"));
    home.assert_intact();
}

#[test]
fn a_scrub_says_where_a_string_must_remain() {
    let home = Home::new();
    let mut session = Claude::new("kingfisher-1", "sandpiper");
    session
        .user("Ask kingfisher")
        .tool("login", json!({"user": "ann", "pin": "12"}), "In.", false)
        .save(&home);
    home.ok("snapshot");
    for string in ["kingfisher", r#""user":"ann","pin":"12""#] {
        let output = home.pipe("scrub", string);
        output
            .has("remains in 1 session (claude:kingfisher-1)")
            .lacks("Scrubbed it")
            .lacks("No archived");
    }
    home.pipe("scrub", "sandpiper")
        .success()
        .has("It remains in the id of the project sandpiper-");
    home.ok("show kingfisher-1").has("Ask [redacted:scrubbed]");
    home.assert_intact();
}

#[test]
fn a_scrub_never_lifts_an_exclusion() {
    let home = Home::new();
    Claude::new("s1", "nightjar/api")
        .turn("Hello", "Hi.")
        .save(&home);
    home.write(SETTINGS, "[sync]\nexclude = ['~/nightjar']\n");
    home.ok("snapshot");
    home.pipe("scrub", "nightjar")
        .has("nothing was changed: an exclusion matches");
    assert!(home.archive_or_cache_contains("nightjar"));
}

#[test]
fn secrets_are_listed_by_kind_and_session_without_their_values() {
    let home = Home::new();
    let mut session = Kimi::new("s1", "shop");
    session
        .turn("Set DB_PASSWORD=tiger-42x in the env file", "Set.")
        .save(&home);
    session
        .subagent("agent-0", "Try DB_PASSWORD=otter-17q")
        .assistant("Tried.")
        .save(&home);
    Claude::new("s2", "blog")
        .on("2025-04-01")
        .turn(&format!("Close {TICKET}"), "Closed.")
        .save(&home);
    home.ok("snapshot");
    home.write(SETTINGS, CUSTOM_RULES);

    assert_snapshot!(home.ok("secrets"), @"
    custom    s2          2025-04-01  blog  3 not redacted
    password  s1:agent-0  2025-03-01  shop  1 in turns, 1 in native records
    password  s1          2025-03-01  shop  1 in turns, 1 in native records
    [stderr] Secrets are not redacted yet in 1 session. `deja secrets --scrub` removes them.
    ");
    let listed = home.json("secrets --json --project blog");
    let counts = json!({"turns": 0, "native": 0, "unredacted": 3});
    assert_eq!(items(&listed["kinds"]).len(), 1);
    assert_eq!(listed["kinds"][0]["sessions"][0]["id"], "s2");
    assert_eq!(listed["kinds"][0]["counts"], counts);
    assert!(!listed.to_string().contains(TICKET));
    home.ok("secrets --project nowhere")
        .has("No project is called");
    home.ok("secrets in the env file").has("Set DB_PASSWORD");
}

#[test]
fn todays_rules_are_applied_to_earlier_history_on_every_machine() {
    let remote = Remote::new(false);
    let [laptop, desktop] = remote.machines(["laptop", "desktop"]);
    let prompt = format!("{} {TICKET} with door=walrus", "Please ".repeat(27));
    Claude::new("gone", "shop")
        .turn(&prompt, "A tusked animal.")
        .save(&laptop);
    laptop.ok("sync");
    laptop.remove_sources_and_cache();
    let mut live = Claude::new("live", "shop");
    live.turn("Try door=narwhal now", "A narwhal swims.")
        .save(&laptop);
    let mut other = Claude::new("other", "shop");
    other
        .turn(&format!("Is {TICKET} open?"), "Yes.")
        .save(&desktop);
    for home in [&desktop, &laptop, &desktop] {
        home.ok("sync");
    }
    Claude::new("unsynced", "shop")
        .turn(&format!("And {TICKET}?"), "Too.")
        .save(&desktop);
    desktop.ok("snapshot");

    laptop.write(SETTINGS, CUSTOM_RULES);
    laptop
        .ok("secrets --scrub --dry-run")
        .has("Would redact 3 sessions.")
        .lacks(TICKET);
    laptop.run("secrets --scrub").has("nothing was changed");
    assert!(laptop.any_object_contains("walrus"));
    laptop
        .ok("secrets --scrub --yes")
        .has("Redacted 3 sessions.");

    desktop.ok("sync");
    live.turn("Go on", "Going.").save(&laptop);
    other.turn("Go on", "Going.").save(&desktop);
    for home in [&desktop, &laptop, &desktop] {
        home.ok("sync");
    }
    for secret in ["ACME-7f", "walrus", "door=narwhal"] {
        assert!(
            !remote.any_object_contains(secret, Some(&laptop)),
            "{secret}"
        );
        assert!(
            !laptop.any_object_contains(secret) && !desktop.any_object_contains(secret),
            "{secret}"
        );
    }
    let history = laptop.history();
    assert!(history.contains("A narwhal swims.") && history.contains("door=[redacted:custom]"));
    assert!(
        !history.contains("superseded") && history == desktop.history(),
        "{history}"
    );
    assert_eq!(desktop.ids().len(), 4);
    laptop.ok("secrets --scrub").has("nothing more to redact");
    desktop.assert_intact();
}

#[test]
fn turns_whose_keys_come_from_their_prompts_are_not_doubled_by_a_scrub() {
    let home = Home::new();
    let lines = [
        json!({"harness": "mine", "id": "s1"}),
        json!({"role": "user", "text": "Use marmalade-42"}),
        json!({"role": "user", "text": "Then stop"}),
    ];
    home.write("log.jsonl", lines.map(|line| format!("{line}\n")).concat());
    home.ok("import log.jsonl");
    home.pipe("scrub", "marmalade-42").success();
    home.ok("import log.jsonl");
    assert_eq!(items(&home.session("s1")["messages"]).len(), 2);
}
