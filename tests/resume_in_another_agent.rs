//! Tests `deja resume --in`, which continues a session in another agent.

use insta::assert_snapshot;
use serde_json::json;

use crate::support::{Claude, Home, Kimi, Recording, SessionBuilder, noise, text};

fn home_with_claude_session() -> Home {
    let home = Home::new();
    home.mkdir("shop");
    let mut session = Claude::new("c1", "shop");
    session
        .user("Why does the zeppelin leak?")
        .bash("make test", "1 failed");
    session.assistant("A torn seam.").save(&home);
    home
}

/// Runs `deja resume`, and returns the session id in the command that it prints.
fn resume_and_get_id(home: &Home, args: &str) -> String {
    let printed = home.ok(&format!("resume {args}")).stdout;
    printed.split_whitespace().last().unwrap().to_owned()
}

/// Returns the joined text of all files in an agent's store.
fn text_of_store(home: &Home, store: &str) -> String {
    home.files(store)
        .iter()
        .map(|file| home.read(file))
        .collect()
}

#[test]
fn each_agent_gets_the_real_turns_and_the_archive_keeps_them_once() {
    let home = home_with_claude_session();
    home.ok("snapshot");
    let mut id = "c1".to_owned();
    for (agent, store) in [
        ("kimi", ".kimi-code"),
        ("codex", ".codex"),
        ("claude", ".claude"),
    ] {
        let fork = resume_and_get_id(&home, &format!("{id} --in {agent}"));
        for said in [
            "From deja: This conversation began in",
            "1 failed",
            "A torn seam.",
        ] {
            assert!(
                text_of_store(&home, store).contains(said),
                "{agent} lacks {said}"
            );
        }
        let session = home.session(&fork);
        assert_eq!(
            [&session["harness"], &session["kind"], &session["parent"]],
            [agent, "fork", &id]
        );
        assert_eq!(
            home.dialogue(&fork).replace(" (inherited)", ""),
            home.dialogue("c1")
        );
        assert_eq!(home.search_ids("zeppelin"), ["c1"]);
        id = fork;
    }
    let listed = home.git(home.repository(), "ls-tree -r main");
    let turns = listed
        .lines()
        .filter(|line| line.contains("/turns/") && line.ends_with(".zst"));
    let objects: std::collections::HashSet<_> = turns.map(|line| line.split('\t').next()).collect();
    assert_eq!(objects.len(), 1);
    home.assert_intact();
}

#[test]
fn new_turns_go_to_the_fork_and_a_forget_takes_only_what_it_inherited() {
    let home = home_with_claude_session();
    let fork = resume_and_get_id(&home, "c1 --in kimi");
    let log = home
        .files(".kimi-code")
        .into_iter()
        .find(|file| file.ends_with("wire.jsonl"));
    let mut more = Kimi::new(&fork, "shop");
    more.take_unsaved(&home);
    home.append(
        log.unwrap(),
        more.on("2025-03-02")
            .turn("Glue it", "Glued.")
            .take_unsaved(&home),
    );
    assert_snapshot!(home.dialogue(&fork), @"
    1 user (inherited): Why does the zeppelin leak?
    1 tool-call (inherited): make test
    1 tool-output (inherited): 1 failed
    1 assistant (inherited): A torn seam.
    2 user: Glue it
    2 assistant: Glued.
    ");
    home.remove(".cache");
    home.ok("forget --session c1 --yes");
    assert_eq!(
        home.dialogue(&fork),
        "1 user: Glue it\n1 assistant: Glued.\n"
    );
    assert!(
        !home.archive_or_cache_contains("torn seam") && !home.archive_or_cache_contains("zeppelin")
    );
}

#[test]
fn a_long_session_is_cut_to_fit_and_says_so() {
    let home = Home::new();
    home.mkdir("shop");
    let mut session = Kimi::new("k1", "shop");
    session.turn("Port the shop to Rust", "Starting.");
    for turn in 0..60 {
        session
            .user(&format!("Step {turn}"))
            .bash("cat log", &noise(turn, 9000));
        session.assistant(&noise(100 + turn, 300));
    }
    session.save(&home);
    let resumed = home.ok("resume k1 --in claude --max-tokens 8000");
    assert_snapshot!(resumed.stderr.lines().last().unwrap(), @"Left out to fit --max-tokens 8000: the first 33 turns, the tool calls of 23 turns, the ends of 5 long texts. The archive has all.");
    let log = text_of_store(&home, ".claude");
    assert!(log.contains("The first prompt was: Port the shop to Rust") && log.contains("Step 59"));
    assert!(!log.contains("Step 3\""));
    let fork = &home.sessions()[0];
    assert_eq!(
        home.json(&format!("show {} --json", text(&fork["id"])))["window"]["total"],
        json!(242)
    );
}

#[test]
fn an_agent_that_cannot_take_a_session_is_refused_with_an_alternative() {
    assert_snapshot!(home_with_claude_session().run("resume c1 --in qwen"), @"
    [stderr] deja: only kimi, claude, codex, opencode, gemini can be given another agent's session; try `deja handoff c1 --to qwen`
    [exit 1]
    ");
}

#[test]
fn files_go_back_where_they_were_for_agents_that_look_there() {
    for (name, store) in [("codex/basic", ".codex/sessions"), ("pi/basic", ".pi")] {
        let home = Home::new();
        Recording::named(name).install(&home);
        // The recorded directory is not on this machine.
        for file in home.files(store) {
            let shop = home.mkdir("shop");
            home.write(
                &file,
                home.read(&file)
                    .replace("/home/sam/shop", shop.to_str().unwrap()),
            );
        }
        let id = home.ids().remove(0);
        let before = home.dialogue(&id);
        home.remove(store);
        home.ok(&format!("resume {id}")).has("Wrote it back");
        home.remove(".local");
        assert_eq!(home.dialogue(&id), before);
    }
}
