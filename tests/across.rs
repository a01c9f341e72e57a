//! `deja resume --in`: a session goes on in another agent.

use insta::assert_snapshot;
use serde_json::json;

use crate::support::{Claude, Home, Kimi, Recording, Session, noise, text};

fn solved() -> Home {
    let home = Home::new();
    home.mkdir("shop");
    let mut session = Claude::new("c1", "shop");
    session
        .user("Why does the zeppelin leak?")
        .bash("make test", "1 failed");
    session.assistant("A torn seam.").save(&home);
    home
}

/// The id in the command that was printed.
fn resume(home: &Home, args: &str) -> String {
    let printed = home.ok(&format!("resume {args}")).stdout;
    printed.split_whitespace().last().unwrap().to_owned()
}

fn written(home: &Home, store: &str) -> String {
    home.files(store)
        .iter()
        .map(|file| home.read(file))
        .collect()
}

#[test]
fn each_agent_gets_the_real_turns_and_the_archive_keeps_them_once() {
    let home = solved();
    home.ok("snapshot");
    let mut id = "c1".to_owned();
    for (agent, store) in [
        ("kimi", ".kimi-code"),
        ("codex", ".codex"),
        ("claude", ".claude"),
    ] {
        let fork = resume(&home, &format!("{id} --in {agent}"));
        for said in [
            "From deja: This conversation began in",
            "1 failed",
            "A torn seam.",
        ] {
            assert!(written(&home, store).contains(said), "{agent} lacks {said}");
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
        assert_eq!(home.found("zeppelin"), ["c1"]);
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
    let home = solved();
    let fork = resume(&home, "c1 --in kimi");
    let log = home
        .files(".kimi-code")
        .into_iter()
        .find(|file| file.ends_with("wire.jsonl"));
    let mut more = Kimi::new(&fork, "shop");
    more.unsaved(&home);
    home.append(
        log.unwrap(),
        more.on("2025-03-02")
            .turn("Glue it", "Glued.")
            .unsaved(&home),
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
    assert!(!home.keeps("torn seam") && !home.keeps("zeppelin"));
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
    let log = written(&home, ".claude");
    assert!(log.contains("The first prompt was: Port the shop to Rust") && log.contains("Step 59"));
    assert!(!log.contains("Step 3\""));
    let fork = &home.sessions()[0];
    assert_eq!(
        home.json(&format!("show {} --json", text(&fork["id"])))["window"]["total"],
        json!(242)
    );
}

#[test]
fn an_agent_that_takes_no_session_is_refused_with_a_way_out() {
    assert_snapshot!(solved().run("resume c1 --in gemini"), @"
    [stderr] deja: only kimi, claude, codex can be given another agent's session; try `deja handoff c1 --to gemini`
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
