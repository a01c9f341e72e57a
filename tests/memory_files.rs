//! Tests archiving, searching, syncing and restoring the agents' memory and plan files.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::{Claude, Home, Kimi, NONE, Remote, SessionBuilder, items, text};

const SECRET: &str = "ghp_Zq8Lm3Xv9Rt2Kw7Yb4Nc6Hd1Jf5Gs0Pa3UeT";

/// Returns the path of Claude Code's `MEMORY.md` for a directory in the home.
fn memory_path(home: &Home, directory: &str) -> PathBuf {
    let directory = home.path(directory).display().to_string();
    let folder = directory.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    home.path(format!(".claude/projects/{folder}/memory/MEMORY.md"))
}

/// Writes a project's memory and takes a snapshot. Returns the file's path.
fn remember(home: &Home, directory: &str, content: &str) -> PathBuf {
    home.mkdir(directory);
    let path = home.write(memory_path(home, directory), content);
    home.ok("snapshot");
    path
}

/// Records a Claude Code session that writes the plan `<slug>.md`.
fn plan(home: &Home, id: &str, directory: &str, slug: &str, content: &str) {
    home.mkdir(directory);
    let mut session = Claude::new(id, directory);
    session.fields["slug"] = json!(slug);
    session.turn("Lay out the work", "Done.").save(home);
    home.write(format!(".claude/plans/{slug}.md"), content);
}

/// Lists the archived files as `<project> <name>`, sorted.
fn listed(home: &Home) -> Vec<String> {
    let listing = home.json("memory --json");
    let describe = |file: &Value| format!("{} {}", text(&file["project"]), text(&file["name"]));
    let mut files = Vec::from_iter(items(&listing["files"]).iter().map(describe));
    files.sort();
    files
}

fn clone_at(home: &Home, directory: &str) {
    home.mkdir(directory);
    home.git(directory, "init -q");
    home.git(directory, "remote add origin https://example.com/acme/shop");
}

#[test]
fn each_change_is_a_version_even_if_it_changes_back() {
    let home = Home::new();
    let (first, second) = ("\u{feff}- Use pnpm\r\n", "- Use yarn\n");
    for content in [first, first, second, first] {
        remember(&home, "my-shop", content);
    }
    home.ok("snapshot").has("Nothing new.").lacks("unknown");
    home.remove_sources_and_cache();

    assert_eq!(listed(&home), ["my-shop MEMORY.md"]);
    let history = home.json("memory show MEMORY.md --versions --json");
    assert_eq!(items(&history["history"]).len(), 3);
    assert_eq!(home.ok("memory show MEMORY.md").stdout, first);
    assert_eq!(home.ok("memory show MEMORY.md --version 2").stdout, second);
    home.run("memory show MEMORY.md --version 4")
        .has("has 3 versions")
        .has("[exit 1]");
    home.assert_intact();
}

#[test]
fn a_hit_says_which_version_has_the_words() {
    let home = Home::new();
    remember(&home, "shop", "- Staging needs a tunnel\n- Ask the heron\n");
    remember(&home, "shop", "- Staging needs a tunnel\n- Ask the stork\n");
    home.ok("search staging tunnel")
        .has("Memory file MEMORY.md")
        .has("latest version 2:")
        .has("`deja memory show ")
        .lacks("old version");
    home.ok("search heron").has("old version 1:");
    home.ok("search --re her.n").has("old version 1:");
    let hit = &home.json("search heron --json")["hits"][0];
    assert_eq!(hit["session"]["kind"], "memory");
    assert_eq!(hit["matches"][0]["old_version"], true);
}

#[test]
fn other_words_after_memory_are_a_search() {
    let home = Home::new();
    Kimi::new("s1", "shop")
        .turn(
            "A memory leak in the parser",
            "Restore the list of buffers.",
        )
        .save(&home);
    for words in ["leak in the parser", "--json leak", "list of buffers"] {
        home.ok(&format!("memory {words}")).has("s1");
    }
}

#[test]
fn files_do_not_pass_for_work() {
    let mut home = Home::new();
    plan(
        &home,
        "c1",
        "shop",
        "calm-owl",
        "# Split the invoice table\n",
    );
    remember(&home, "shop", "- The walrus gateway rejects gzip uploads\n");
    home.cd("shop");
    assert_eq!(home.ids(), ["c1"]);
    home.ok("log --subagents").lacks("MEMORY").lacks("calm-owl");
    home.ok("last").lacks("MEMORY");
    home.ok("statusline").has("1 session");
    let event =
        json!({"session_id": "new", "prompt": "Why does the walrus gateway reject gzip uploads?"});
    home.pipe("hook-context", event.to_string())
        .has("1 earlier session")
        .lacks("MEMORY");
    home.pipe("hook-prompt", event.to_string()).lacks("walrus");
    let id = home.json("memory show MEMORY.md --json")["id"].clone();
    home.run(&format!("resume {}", text(&id)))
        .has("deja memory restore");
}

#[test]
fn every_agents_files_are_found_and_go_back_to_their_place() {
    let home = Home::new();
    plan(&home, "c1", "shop", "calm-owl", "# One\n");
    let mut kimi = Kimi::new("s1", "blog");
    kimi.turn("Plan it", "Planned.").save(&home);
    home.mkdir("wiki");
    let wiki = home.path("wiki").display().to_string();
    home.write(".gemini/tmp/wiki/.project_root", wiki);
    let kimi_plan = kimi.folder().join("agents/main/plans/kimi.md");
    let topic = memory_path(&home, "shop").with_file_name("topics/tax.md");
    let paths = [
        Path::new(".claude/CLAUDE.md"),
        Path::new(".claude/plans/calm-owl-agent-a1.md"),
        Path::new(".codex/memories/memory_summary.md"),
        Path::new(".config/opencode/AGENTS.md"),
        Path::new(".cursor/plans/a.plan.md"),
        Path::new(".gemini/tmp/wiki/memory/gemini.md"),
        Path::new(".gemini/tmp/wiki/g1/plans/steps.md"),
        &kimi_plan,
        &topic,
    ];
    for path in paths {
        home.write(path, path.display().to_string());
    }
    home.ok("snapshot").lacks("unknown");
    assert_eq!(
        listed(&home),
        [
            "blog kimi.md",
            "no-project AGENTS.md",
            "no-project CLAUDE.md",
            "no-project a.plan.md",
            "no-project memory_summary.md",
            "shop calm-owl-agent-a1.md",
            "shop calm-owl.md",
            "shop topics/tax.md",
            "wiki gemini.md",
            "wiki steps.md",
        ]
    );
    paths.iter().for_each(|path| home.remove(path));
    home.ok("memory restore --all --dry-run")
        .has("Would restore");
    assert!(!topic.exists());
    home.ok("memory restore --all");
    for path in paths {
        assert_eq!(home.read(path), path.display().to_string());
    }
    home.ok("snapshot").has("Nothing new.");
}

#[test]
fn nothing_that_may_be_of_an_excluded_project_is_archived() {
    let home = Home::new();
    home.mkdir("client");
    home.write(".config/deja/exclude", "~/client\n");
    plan(&home, "c1", "client", "calm-owl", "# Zebrafish merger\n");
    home.write(".claude/plans/no-session.md", "# Zebrafish plan\n");
    home.write(".codex/memories/MEMORY.md", "Zebrafish everywhere\n");
    home.write(".claude/CLAUDE.md", "Be brief\n");
    remember(&home, "client", "- Zebrafish deal\n");
    remember(&home, "shop", "- Use pnpm\n");
    assert_eq!(listed(&home), ["no-project CLAUDE.md", "shop MEMORY.md"]);
    assert!(!home.archive_or_cache_contains("Zebrafish"));

    home.remove(".config/deja/exclude");
    assert_eq!(listed(&home).len(), 6);
    home.write(".config/deja/exclude", "~/client\n");
    assert_eq!(home.search_ids("zebrafish"), NONE);
}

#[test]
fn an_unsynced_project_keeps_its_files_and_the_unknown_ones_here() {
    let remote = Remote::new(true);
    let [laptop, desktop] = remote.machines(["laptop", "desktop"]);
    laptop.append(
        ".config/deja/config.toml",
        "[sync]\nexclude = [\"~/client\"]\n",
    );
    laptop.write(".codex/memories/MEMORY.md", "Zebrafish everywhere\n");
    remember(&laptop, "client", "- Zebrafish deal\n");
    remember(&laptop, "shop", "- Use pnpm\n");
    laptop.ok("sync");
    desktop.ok("sync");
    assert_eq!(listed(&laptop).len(), 3);
    assert_eq!(listed(&desktop), ["shop MEMORY.md"]);
    assert!(!remote.any_object_contains("Zebrafish", None));
}

#[test]
fn forget_and_scrub_cover_the_files() {
    let home = Home::new();
    plan(&home, "c1", "shop", "calm-owl", "# Zebrafish merger\n");
    remember(&home, "shop", "- The door code is marmalade-sky-42\n");
    remember(&home, "blog", "- Quokka drafts\n");
    home.ok("forget --session c1 --yes");
    home.ok("forget --project blog --yes");
    home.pipe("scrub", "marmalade-sky-42").success();
    home.remove(".cache");
    remember(&home, "blog", "- Quokka drafts, again\n");
    assert_eq!(listed(&home), ["shop MEMORY.md"]);
    assert_eq!(home.json("memory --json")["files"][0]["versions"], 1);
    for word in ["Zebrafish", "Quokka", "marmalade-sky-42"] {
        assert!(!home.any_object_contains(word), "{word}");
    }
}

#[test]
fn a_secret_is_redacted_and_never_overwritten() {
    let home = Home::new();
    remember(&home, "shop", "- Use pnpm\n");
    let content = format!("- Push with {SECRET}\n");
    let path = remember(&home, "shop", &content);
    assert!(!home.archive_or_cache_contains(SECRET));
    home.ok("memory restore MEMORY.md").has("is up to date");
    home.run("memory restore MEMORY.md --version 1 --force")
        .has("has a secret")
        .has("[exit 1]");
    assert_eq!(home.read(&path), content);

    home.remove(&path);
    home.ok("memory restore MEMORY.md")
        .has("a secret was redacted");
    assert!(home.read(&path).contains("[redacted:"));
    home.ok("snapshot").has("Nothing new.");
}

#[test]
fn a_file_that_cannot_be_archived_is_reported_and_never_overwritten() {
    let home = Home::new();
    let path = remember(&home, "shop", "- Use pnpm\n");
    for (content, reason) in [
        (vec![b'x'; (1 << 20) + 1], "over 1 MiB"),
        (vec![0xff], "UTF-8"),
    ] {
        home.write(&path, &content);
        home.ok("snapshot")
            .has("MEMORY.md: not archived")
            .has(reason);
        home.run("doctor").has(reason);
        home.run("memory restore MEMORY.md --force")
            .has("move it away")
            .has("[exit 1]");
        assert!(std::fs::read(&path).unwrap() == content);
    }
}

#[test]
fn another_machine_restores_into_its_own_checkout_and_loses_no_edit() {
    let remote = Remote::new(false);
    let [laptop, mut desktop] = remote.machines(["laptop", "desktop"]);
    clone_at(&laptop, "shop");
    let send = |content: &str, desktop: &Home| {
        remember(&laptop, "shop", content);
        laptop.ok("sync");
        desktop.ok("sync");
    };
    send("- One\n", &desktop);
    desktop.run("memory restore MEMORY.md").has("--dir");
    clone_at(&desktop, "code/store");
    desktop.cd("code/store");
    let path = memory_path(&desktop, "code/store");
    desktop.ok("memory restore").has("Restored");
    assert_eq!(desktop.read(&path), "- One\n");

    send("- Two\n", &desktop);
    desktop.ok("memory restore").has("Replaced");
    assert_eq!(desktop.read(&path), "- Two\n");

    desktop.write(&path, "- Edited on the desktop\n");
    desktop.ok("snapshot");
    send("- Three\n", &desktop);
    desktop.run("memory restore").has("--force").has("[exit 1]");
    assert_eq!(desktop.read(&path), "- Edited on the desktop\n");
    desktop.ok("memory restore --force");
    assert_eq!(desktop.read(&path), "- Three\n");
    desktop.ok("sync");
    laptop.ok("sync");
    laptop.ok("search edited").has("Edited on the desktop");
}

#[test]
fn two_machines_with_a_file_at_the_same_path_keep_both() {
    let remote = Remote::new(false);
    let machines = remote.machines(["laptop", "desktop"]);
    machines[0].write(".claude/CLAUDE.md", "Prefer tabs\n");
    machines[1].write(".claude/CLAUDE.md", "Prefer spaces\n");
    for turn in [0, 1, 0] {
        machines[turn].ok("sync");
    }
    for home in &machines {
        let listing = home.json("memory --json");
        let show = |file: &Value| {
            home.ok(&format!("memory show {}", text(&file["id"])))
                .stdout
        };
        let mut texts = Vec::from_iter(items(&listing["files"]).iter().map(show));
        texts.sort();
        assert_eq!(texts, ["Prefer spaces\n", "Prefer tabs\n"]);
        assert_eq!(home.ids(), NONE);
    }
}

#[test]
fn a_restored_plan_stays_in_its_project() {
    let remote = Remote::new(false);
    let [laptop, desktop] = remote.machines(["laptop", "desktop"]);
    plan(&laptop, "c1", "shop", "calm-owl", "# Split the table\n");
    laptop.ok("sync");
    desktop.ok("sync");
    desktop.ok("memory restore calm-owl.md");
    desktop.append(".claude/plans/calm-owl.md", "1. Add a column\n");
    assert_eq!(listed(&desktop), ["shop calm-owl.md"]);
    assert_eq!(desktop.json("memory --json")["files"][0]["versions"], 2);
}

#[cfg(unix)]
#[test]
fn a_restore_follows_no_link_out_of_the_agents_folder() {
    let home = Home::new();
    let path = remember(&home, "shop", "- Use pnpm\n");
    let folder = path.parent().unwrap();
    home.remove(folder);
    std::os::unix::fs::symlink(home.mkdir("elsewhere"), folder).unwrap();
    home.run("memory restore MEMORY.md --force")
        .has("out of the agent's folder")
        .has("[exit 1]");
    assert!(home.files("elsewhere").is_empty());
}
