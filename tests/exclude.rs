//! Tests the exclusion rules: how they are read, what they match, and `deja exclude`.

use std::os::unix::fs::symlink;

use insta::assert_snapshot;
use proptest::prelude::*;
use serde_json::json;

use crate::support::terminal::Terminal;
use crate::support::{Claude, Home, Kimi, NONE, Remote, SessionBuilder, seeded_proptest_config};

const RULES: &str = ".config/deja/exclude";
const SETTINGS: &str = ".config/deja/config.toml";

/// Saves a Claude Code session that has one turn in each directory. The last mentions a zeppelin.
fn save_tour(home: &Home, id: &str, directories: &[&str]) -> Claude {
    let mut session = Claude::new(id, "log");
    for directory in directories {
        let is_foreign = directory.contains(':');
        let path = home.path(directory);
        session.fields["cwd"] = if is_foreign {
            json!(directory)
        } else {
            json!(path)
        };
        session.turn("Look around", "Done.");
    }
    session
        .turn(&format!("The zeppelin of {id}"), "Ok.")
        .save(home);
    session
}

/// Returns a home with the session `kept` in `~/shop`, and `secret` in `directory`.
fn home_with_secret_in(directory: &str) -> Home {
    let home = Home::new();
    save_tour(&home, "kept", &["shop"]);
    save_tour(&home, "secret", &[directory]);
    home
}

#[track_caller]
fn assert_only_secret_is_excluded(home: &Home, rule: &str) {
    home.write(RULES, rule);
    assert_eq!(home.ids(), ["kept"], "{rule}");
}

#[test]
fn rules_work_as_people_write_them() {
    let mut home = home_with_secret_in("my clients/Orbit/src/api");
    home.set("CLIENTS", home.path("my clients"));
    home.ok("snapshot");
    let full_path = home.path("my clients").display().to_string();
    for rule in [
        &full_path,
        "orbit",
        "orbit/",
        "./my clients/orbit/",
        "**/orbit/**",
        "orb*",
        "~/my clients/orbit/src/api/**",
        "~/my clients/*/src",
        "~/{my clients,other}",
        "~/shop/../my clients/./orbit",
        "~\\my clients\\orbit\\",
        "~/my\\ clients",
        "\"$HOME/my clients\"  # by contract",
        "\"${HOME}\"/'my clients'",
        "%USERPROFILE%\\my clients",
        "$CLIENTS/orbit",
        "“orbit”",
        "other\n\u{feff}orbit # by contract",
        "/Users/somebody-else/my clients",
    ] {
        assert_only_secret_is_excluded(&home, rule);
        home.ok("snapshot").lacks("exclude:");
    }
    for rule in [
        "~/my",
        "rbit/",
        "~/orbit",
        "~/*/*/web",
        "/Users/somebody-else",
    ] {
        home.write(RULES, rule);
        assert_eq!(home.ids(), ["kept", "secret"], "{rule}");
    }
}

#[test]
fn other_spellings_of_a_folder_are_the_same_folder() {
    for (directory, rule) in [
        ("Cafe\u{301}/menu/src", "~/CAFÉ"),
        ("caf\u{e9}", "cafe\u{301}"),
        (r"E:\Jobs\Orbit\src", "e:/jobs/"),
        (r"\\?\E:\Jobs\Orbit", r"E:\jobs\*"),
        (r"E:\Jobs\Orbit", "/mnt/e/jobs"),
        (r"C:\Users\kim\jobs\orbit", "~/jobs"),
        ("[old] jobs/orbit", "~/[old] jobs"),
    ] {
        assert_only_secret_is_excluded(&home_with_secret_in(directory), rule);
    }
}

#[test]
fn links_are_followed_on_both_sides_even_if_the_folder_is_gone() {
    for (link, target, directory, rule) in [
        ("Jobs", "disk/work", "disk/work/gone/src", "~/jobs"),
        ("jobs", "disk/work", "jobs/gone/src", "~/disk/work"),
        (
            "jobs",
            "unplugged/work",
            "unplugged/work/orbit",
            "~/jobs/orbit",
        ),
        ("jobs", "disk/work", "disk/work/orbit/src", "~/jobs/or*"),
        (
            "disk/work/orbit",
            "elsewhere",
            "elsewhere/src",
            "~/disk/work",
        ),
    ] {
        let home = home_with_secret_in(directory);
        home.mkdir("disk/work");
        symlink(home.path(target), home.path(link)).unwrap();
        symlink(home.path(""), home.path("disk/work/home")).unwrap();
        assert_only_secret_is_excluded(&home, rule);
    }
}

#[test]
fn a_later_visit_to_a_worktree_of_an_excluded_checkout_counts() {
    let home = Home::new();
    home.mkdir("orbit");
    home.git("orbit", "init -q");
    home.git("orbit", "commit -q --allow-empty -m Start");
    home.git("orbit", "worktree add -q ../trees/one");
    save_tour(&home, "kept", &["shop"]);
    save_tour(&home, "secret", &["shop", "trees/one/src"]);
    assert_only_secret_is_excluded(&home, "~/orbit");
}

#[test]
fn an_unclear_rule_is_reported_and_covers_more() {
    let home = home_with_secret_in("jobs/orbit");
    for (rule, problem) in [
        ("$NOWHERE/orbit", "uses $NOWHERE, which is not set"),
        ("~/jobs/{orbit,lunar", "is not a valid glob"),
        ("^(orbit|lunar)$", "looks like a regular expression"),
        ("lunar, orbit", "has commas"),
        ("!~/jobs/orbit\n~/jobs", "cannot be negated"),
    ] {
        home.write(RULES, format!("# Clients\r\n\r\n{rule}"));
        home.ok("snapshot").has("deja/exclude:3: ").has(problem);
        assert!(
            !home.archive_or_cache_contains("zeppelin of secret"),
            "{rule}"
        );
    }
    assert_eq!(home.ids(), ["kept"]);
}

#[test]
fn a_rule_with_no_safe_reading_stops_everything_until_it_is_removed() {
    let home = home_with_secret_in("jobs/orbit");
    for rule in [
        "o\0r\0b\0i\0t\0",
        "{orbit",
        "^(orbit",
        "paths = ['orbit']",
        "$NOWHERE",
    ] {
        home.write(RULES, format!("lunar\n{rule}\n"));
        let output = home.run("snapshot");
        output
            .has("deja/exclude:2: ")
            .has("nothing is archived or sent");
    }
    assert!(home.repositories().is_empty());
    home.ok("exclude --remove $NOWHERE");
    assert_eq!(home.read(RULES), "lunar\n");

    home.remove(RULES);
    symlink("dotfiles/exclude", home.path(RULES)).unwrap();
    home.run("snapshot")
        .has("is a link to something that does not exist");
}

#[test]
fn every_visited_folder_counts_also_for_a_rule_that_comes_later() {
    let remote = Remote::new(true);
    let home = Home::named("laptop");
    let folders = Vec::from_iter((0..50).map(|number| format!("shop/part{number}")));
    let folders = Vec::from_iter(folders.iter().map(String::as_str));
    save_tour(&home, "kept", &folders);
    let mut secret = save_tour(&home, "secret", &folders);
    home.ok("snapshot");
    for directory in ["jobs/orbit", "shop"] {
        secret.fields["cwd"] = json!(home.path(directory));
        secret.turn("Go on", "Ok.").save(&home);
        home.ok("snapshot");
    }
    home.remove(".claude");

    assert_only_secret_is_excluded(&home, "~/jobs");
    assert_eq!(home.search_ids("zeppelin"), ["kept"]);
    remote.join(&home, None);
    let desktop = Home::named("desktop");
    remote.join(&desktop, None);
    assert_eq!(desktop.ids(), ["kept"]);
}

#[test]
fn subagents_go_with_a_session_that_visited_an_excluded_folder() {
    let remote = Remote::new(true);
    let [laptop, desktop, server] = remote.machines(["laptop", "desktop", "server"]);
    let save_family = |home: &Home, id: &str| {
        save_tour(home, id, &["shop", "jobs/orbit"]);
        let mut child = Claude::new(id, "log");
        child.fields = json!({"sessionId": id, "agentId": "a1", "isSidechain": true, "cwd": home.path("shop")});
        child.turn("Audit the dirigible", "Ok.").save(home);
        let parent_log = child.path();
        let log = parent_log
            .with_extension("")
            .join("subagents/agent-a1.jsonl");
        let text = home.read(&parent_log);
        let (child_lines, parent_lines): (Vec<_>, Vec<_>) = text
            .split_inclusive('\n')
            .partition(|line| line.contains("agentId"));
        home.write(log, child_lines.concat());
        home.write(parent_log, parent_lines.concat());
    };
    save_family(&laptop, "one");
    laptop.ok("sync").has("Sent 2 sessions");

    desktop.write(SETTINGS, "[sync]\nexclude = ['jobs/orbit/']");
    save_family(&desktop, "two");
    desktop.ok("sync").lacks("Sent").lacks("Received");
    assert_eq!(desktop.search_ids("dirigible --subagents").len(), 1);
    desktop.write(RULES, "orbit");
    assert_eq!(desktop.search_ids("dirigible --subagents"), NONE);

    server.write(RULES, "orbit");
    save_family(&server, "three");
    server.ok("sync");
    assert!(server.repositories().is_empty());
}

#[test]
fn a_rule_matches_a_folder_whose_name_is_redacted() {
    let home = home_with_secret_in("jobs/orbit");
    home.write(SETTINGS, "[redact]\npatterns = ['orbit']");
    assert_only_secret_is_excluded(&home, "~/jobs/orbit");
}

#[test]
fn a_spelling_correction_reveals_no_hidden_word() {
    let home = Home::new();
    save_tour(&home, "secret", &["jobs"]);
    home.ok("zeppelim").has("Did you mean");
    home.write(RULES, "~/jobs");
    home.ok("zeppelim --json").lacks("zeppelin");
}

#[test]
fn resuming_or_noting_in_an_excluded_folder_stores_nothing_about_it() {
    let mut home = Home::new();
    Kimi::new("s1", "shop").turn("Cart", "Ok.").save(&home);
    home.mkdir("jobs/orbit");
    home.mkdir("shop/vault");
    home.git("shop", "init -q");
    home.write(RULES, "~/jobs\n~/shop/vault");
    home.ok("resume s1 --dir jobs/orbit")
        .has("will not be archived");
    home.ok("resume s1 --in claude --dir jobs/orbit");
    home.cd("shop/vault")
        .run("remember 'the orbit code'")
        .has("is excluded");
    assert_eq!(home.ids(), ["s1"]);
    assert!(!home.archive_or_cache_contains("orbit"));
}

#[test]
fn the_command_adds_lists_and_removes_rules() {
    let mut home = home_with_secret_in("jobs/orbit");
    home.write("dotfiles/exclude", "# Clients\r\nlunar");
    home.write(SETTINGS, "[sync]\nexclude = ['shop']");
    symlink(home.path("dotfiles/exclude"), home.path(RULES)).unwrap();
    home.mkdir("jobs/orbit");
    home.mkdir("jobs/a, b #1");
    home.ok("snapshot");
    save_tour(&home, "later", &["jobs/orbit"]);
    assert_snapshot!(home.cd("jobs").ok("exclude orbit/ 'a, b #1'"), @"
    Excluded ~/jobs/orbit: 1 archived session (orbit), 1 session left out.
    Excluded '~/jobs/a, b #1': no sessions so far.
    [stderr] What is archived is hidden now, but stays in the archive and on any sync remote. To delete it, repeat this command with --forget.
    ");
    home.ok("exclude ./orbit").has("Already excluded");
    assert_snapshot!(home.ok("exclude --list"), @"
    lunar             ~/.config/deja/exclude:2      matches no folder or session here
    ~/jobs/orbit      ~/.config/deja/exclude:3      1 archived session (orbit), 1 session left out
    '~/jobs/a, b #1'  ~/.config/deja/exclude:4      no sessions so far
    shop              ~/.config/deja/config.toml:2  not synced; 1 archived session (shop)
    ");
    home.ok("doctor")
        .has("exclude:2: the rule `lunar` matches no")
        .lacks("exclude:3");

    home.run("exclude --remove shop")
        .has("`shop` in ~/.config/deja/config.toml:2");
    home.run("exclude --remove mars").has("there is no rule");
    home.ok("exclude --remove orbit");
    home.ok("exclude --remove './a, b #1'");
    assert_eq!(home.read("dotfiles/exclude"), "# Clients\r\nlunar\r\n");
    assert_eq!(home.ids(), ["kept", "later", "secret"]);
}

#[test]
fn the_command_deletes_only_with_consent() {
    let home = home_with_secret_in("jobs/orbit");
    home.ok("snapshot");
    let answer = |keys: &str| {
        let mut terminal = Terminal::spawn(&home.deja("exclude ~/jobs"), 100, 30).unwrap();
        terminal
            .wait("the question", |screen| screen.text().contains("[y/N]"))
            .unwrap();
        terminal.send(keys).unwrap();
        assert!(terminal.finish().unwrap().success());
    };
    home.ok("exclude ~/jobs");
    home.run("exclude ~/jobs --forget").has("--yes");
    answer("\n");
    assert!(home.archive_or_cache_contains("zeppelin of secret"));
    answer("y\n");
    assert!(!home.archive_or_cache_contains("zeppelin of secret"));
    assert_eq!(home.ids(), ["kept"]);
    home.ok("exclude --name sho? --forget --yes");
    assert!(!home.archive_or_cache_contains("zeppelin"));
}

#[test]
fn words_after_exclude_are_a_search() {
    let home = Home::new();
    home.mkdir("tests");
    Kimi::new("s1", "shop")
        .turn("Exclude tests from the build", "Ok.")
        .save(&home);
    for words in ["exclude", "exclude build", "exclude tests from the build"] {
        home.ok(words).has("s1");
    }
    assert!(!home.path(RULES).exists());
}

proptest! {
    #![proptest_config(seeded_proptest_config(24))]

    #[test]
    fn the_command_excludes_any_folder_and_no_other(name in r#"[a-zé$%#!,'"{}\[\]*?^|. =]{1,8}"#) {
        let folder = format!("jobs/x{name}");
        let home = Home::new();
        let mut secret = Claude::new("secret", "log");
        secret.fields["cwd"] = json!(home.mkdir(&folder));
        secret.turn("The zeppelin", "Ok.").save(&home);
        save_tour(&home, "kept", &["jobs/other"]);
        let mut command = home.deja("exclude");
        command.arg(&folder);
        home.output(command, "").success();
        prop_assert_eq!(home.ids(), ["kept"]);
        home.remove(&folder);
        home.remove(".cache");
        prop_assert_eq!(home.ids(), ["kept"]);
    }
}
