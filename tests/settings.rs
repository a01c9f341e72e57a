//! Tests that a mistake in the settings is pointed out and lets nothing through, and that the timer
//! and the MCP server get the shell's settings.

use std::os::unix::fs::symlink;

use insta::assert_snapshot;

use crate::support::{Claude, Home, Kimi, Remote, SessionBuilder};

const CONFIG: &str = ".config/deja/config.toml";

fn save_own_and_client_session(home: &Home) {
    Kimi::new("s1", "shop").turn("Add tax", "Added.").save(home);
    Claude::new("s2", "initech")
        .turn("Price the zeppelin", "Priced.")
        .save(home);
}

fn home_with_config(text: &str) -> Home {
    let home = Home::new();
    save_own_and_client_session(&home);
    home.write(CONFIG, text);
    home
}

#[test]
fn a_misplaced_or_misspelt_privacy_key_is_applied_and_pointed_out() {
    for text in [
        "\nexclude_projects = ['initech']",
        "[homes]\nexclude_projects = ['initech']",
        "[minimax]\r\nexclude_project = ['initech']\r\n",
        "[indx]\nexclude_projects = ['initech']",
        "[index]\nexclude = ['initech']",
        "[exclude]\nprojects = ['initech']",
        "[index]\nexclude_agents = ['claude']",
        "[index]\nexclude_harnesses = ['cluade']",
        "[index]\nexclude_harnesses = ['Claude CLI']",
        "[redact]\npattern = ['zep+elin']",
        "[redaction]\npatterns = ['zep+elin']",
    ] {
        let home = home_with_config(text);
        home.ok("snapshot").has("config.toml:2: ");
        assert!(!home.archive_or_cache_contains("zeppelin"), "{text}");
        assert!(home.archive_or_cache_contains("Add tax"), "{text}");
    }
}

#[test]
fn known_names_give_no_warning() {
    for agent in ["claude-code", "claude-auto", "Claude"] {
        let home = home_with_config(&format!(
            "embed_every = '1h'\n[embed]\nmodel = 'm'\n[minimax]\ncacheMs = 1\n\
             [minimax.context_windows]\nM = 5\n[Index]\nwrites = true\nexclude-harnesses = ['{agent}']"
        ));
        assert_eq!(home.ok("snapshot").stderr, "");
        assert_eq!(home.ids(), ["s1"]);
    }
}

#[test]
fn warnings_give_the_place_and_the_likely_name_and_stay_out_of_hooks() {
    let mut home = home_with_config(
        "[search]\nsubagent = true\n[hoks]\n[redact]\nallowlist = ['x']\n[homes]\nkimmi = ['~/k']",
    );
    let policy =
        "{\"activations\": {\n\"serch\": {\"imported\": true},\n\"mcp\": {\"team\": false}}}";
    home.write(".config/deja/policy.json", policy);
    home.set("DEJA_NATIVE", "nope").set("DEJA_RECALL", "all");
    home.set("DEJA_EXCLUDE_PROJECT", "initech");
    assert_snapshot!(home.ok("snapshot"), @r#"
    Archived 1 turn of 1 session (1 new) in 1 project. Left out 1 session, as you asked.
    [stderr] deja: $HOME/.config/deja/config.toml:2: deja has no setting `search.subagent`; write `subagents` under [search]
    [stderr] deja: $HOME/.config/deja/config.toml:3: deja has no table [hoks]; call the table [hooks]
    [stderr] deja: $HOME/.config/deja/config.toml:5: deja has no setting `redact.allowlist`; write `allow` under [redact]
    [stderr] deja: DEJA_NATIVE: deja does not understand "nope"; set it to 1 or 0
    [stderr] deja: DEJA_EXCLUDE_PROJECT: deja has no such variable, and takes it for DEJA_EXCLUDE_PROJECTS; rename it
    [stderr] deja: DEJA_RECALL: deja does not understand "all"; set it to "safe", "aggressive" or "off"
    [stderr] deja: $HOME/.config/deja/config.toml:7: [homes] in the settings: unknown agent "kimmi"; write `kimi`
    [stderr] deja: $HOME/.config/deja/policy.json:2: deja has no key "serch" here; write "search"
    [stderr] deja: $HOME/.config/deja/policy.json:3: deja has no key "team" here; use one of local, imported, repo, *
    "#);
    home.ok("doctor").has("config.toml:2: ");
    home.pipe("hook-context", "{}").lacks("config.toml");
}

#[test]
fn a_misspelt_policy_hides_what_it_names() {
    let home = home_with_config("");
    let policy = r#"{"activation": {"search": {"locl": false}}}"#;
    home.write(".config/deja/policy.json", policy);
    assert!(home.ids().is_empty());
    let policy = "{\"activations\":\n{\"mcp\": {\"local\": \"no\"}}}";
    home.write(".config/deja/policy.json", policy);
    home.run("snapshot").has("(line 2)").has("[exit 1]");
}

#[test]
fn nothing_is_archived_while_the_settings_are_unclear_or_missing() {
    let mut home = home_with_config("[privacy]\nnever = ['initech']");
    home.run("snapshot").has("`privacy.never` (line 2)");
    for link in [CONFIG, ".config/deja/policy.json", ".config/deja"] {
        home.remove(link);
        symlink(home.path("dotfiles/gone"), home.path(link)).unwrap();
        home.run("snapshot").has("or remove the link");
        home.remove(link);
    }
    home.set("DEJA_CONFIG_FILE", "work.toml");
    home.run("snapshot").has("$HOME/work.toml, which does not");
    assert!(home.repositories().is_empty());
}

#[cfg(target_os = "linux")]
#[test]
fn the_timer_gets_the_variables_of_the_shell_and_doctor_sees_them_change() {
    use std::os::unix::fs::PermissionsExt;

    let [mut home] = Remote::new(true).machines(["laptop"]);
    let systemctl = home.write("bin/systemctl", "#!/bin/sh\n");
    std::fs::set_permissions(systemctl, PermissionsExt::from_mode(0o755)).unwrap();
    home.set("PATH", home.path("bin"));
    home.set("DEJA_EXCLUDE_PROJECTS", "100% \"a\",b");
    home.set("CLAUDE_CONFIG_DIR", "work/claude");
    home.set("SSH_AUTH_SOCK", home.path("agent"));
    home.ok("install sync-timer");
    let unit = home.read(".config/systemd/user/deja-sync.service");
    for assignment in [
        r#"DEJA_EXCLUDE_PROJECTS=100%% \"a\",b"#.to_owned(),
        format!("CLAUDE_CONFIG_DIR={}", home.path("work/claude").display()),
        format!("SSH_AUTH_SOCK={}", home.path("agent").display()),
    ] {
        assert!(unit.contains(&format!("=\"{assignment}\"\n")), "{unit}");
    }
    home.ok("doctor").lacks("sync timer");
    home.set("DEJA_NATIVE", "0").unset("CLAUDE_CONFIG_DIR");
    home.ok("doctor")
        .has("than this shell: CLAUDE_CONFIG_DIR, DEJA_NATIVE\n");
    home.ok("install sync-timer");
    home.ok("doctor").lacks("sync timer");
}

#[test]
fn an_existing_mcp_entry_gets_the_variables_that_it_lacks() {
    for entry in [
        "[mcp_servers.deja]\ncommand = 'deja'\nargs = ['mcp']\nenv_vars = ['MINE']\n",
        "[mcp_servers.deja]\r\ncommand = 'deja'\r\nargs = ['mcp'] # MINE\r\n",
        "[mcp_servers]\ndeja = { command = 'deja', args = ['mcp'] } # MINE\n",
        "[mcp_servers]\ndeja.command = 'deja'\ndeja.args = ['mcp'] # MINE\n",
    ] {
        let mut home = Home::new();
        home.set("KIMI_CODE_HOME", "/k").set("DEJA_NATIVE", "0");
        home.write(".codex/config.toml", entry);
        home.ok("doctor").has("DEJA_NATIVE, KIMI_CODE_HOME");
        home.ok("install codex");
        home.ok("doctor").lacks("does not get");
        assert!(home.read(".codex/config.toml").contains("MINE"));
    }
}

#[test]
fn a_dry_run_lists_what_the_sync_then_sends() {
    let remote = Remote::new(false);
    let [laptop, desktop] = remote.machines(["laptop", "desktop"]);
    save_own_and_client_session(&laptop);
    for home in [&laptop, &desktop] {
        Kimi::new("s3", "shop").turn("Oops", "Yes.").save(home);
    }
    desktop.ok("forget --session s3 --yes");
    desktop.ok("sync");
    laptop.write(CONFIG, "[sync]\nexclude = ['initech']");
    let branches = remote.git("for-each-ref");
    assert_snapshot!(laptop.ok("sync --dry-run"), @"
    shop: 1 session
      kimi:s1  Add tax
    Held back:
      initech: 1 session (the project is in `[sync] exclude`)
      shop: 1 session (forgotten)
    Would send 1 session and 0 records. Nothing was sent.
    ");
    assert_eq!(remote.git("for-each-ref"), branches);
    laptop.ok("sync").has("Sent 1 session");
    laptop.ok("sync --dry-run").has("Would send 0 sessions");
}

#[test]
fn a_dry_run_of_init_sets_nothing_up() {
    let (home, remote) = (home_with_config(""), Remote::new(true));
    home.ok(&format!("sync init {} --dry-run", remote.path().display()))
        .has("Would send 2 sessions");
    home.run("sync").has("sync is not set up");
    assert_eq!(remote.git("for-each-ref"), "");
}
