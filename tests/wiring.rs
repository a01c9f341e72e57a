//! Tests that every agent's wiring installs and uninstalls cleanly, in that agent's own config
//! format and units.

use std::os::unix::fs::symlink;

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::support::{DEJA, Home, Kimi, SessionBuilder, items, text};

/// Returns a home with a link to deja on its PATH, in a folder that is awkward to quote.
fn home_with_deja_on_path() -> Home {
    let mut home = Home::new();
    let folder = home.mkdir("Jo's \"bin\"");
    symlink(DEJA, folder.join("deja")).unwrap();
    home.set("PATH", folder);
    home
}

/// Reads a file, with the home's path replaced by `$HOME`.
fn read_normalized(home: &Home, file: &str) -> String {
    home.read(file)
        .replace(home.path("").to_str().unwrap(), "$HOME")
}

/// Returns each agent's name with what `deja doctor` reports about its wiring.
fn wiring_by_agent(home: &Home) -> Vec<(String, Value)> {
    let doctor = home.run("doctor --json").json();
    let entries = items(&doctor["mcp"]).iter();
    entries
        .map(|e| (text(&e["name"]).to_owned(), e.clone()))
        .collect()
}

#[test]
fn each_agent_is_wired_once_and_leaves_no_file_behind() {
    let home = home_with_deja_on_path();
    let agents = wiring_by_agent(&home);
    assert!(agents.len() >= 10);
    let targets = Vec::from_iter(agents.iter().map(|(id, _)| format!("{id}-auto"))).join(" ");
    home.remove(".cache");
    home.remove(".local");
    home.ok(&format!("install {targets} --no-index"));
    home.ok(&format!("install {targets} --no-index"))
        .lacks("updated")
        .lacks("created");
    home.ok("uninstall --all");
    assert_eq!(home.files(""), [] as [std::path::PathBuf; 0]);
}

#[test]
fn auto_wires_only_the_agents_that_are_installed() {
    let home = home_with_deja_on_path();
    for folder in [".codex", ".dsh", ".aider"] {
        home.mkdir(folder);
    }
    assert_snapshot!(home.ok("install --auto --no-index"), @r"
    Codex
      MCP server    created    ~/.codex/config.toml
      hooks         created    ~/.codex/hooks.json
      skill         created    ~/.agents/skills/deja-history/SKILL.md
    DeepSeek Harness
      MCP server    created    ~/.dsh/cordis.patch.yml
      hooks         created    ~/.dsh/plugins/deja.mjs
      hooks         updated    ~/.dsh/cordis.patch.yml
      skill         unchanged  ~/.agents/skills/deja-history/SKILL.md
    aider
      hooks         created    ~/.aider/deja.commands
      hooks         created    ~/.aider.conf.yml
    [stderr] warning: ~/.codex/hooks.json: the agent runs no hook until you approve it; start `codex` and trust them under /hooks
    [stderr] Restart any running agent to load the changes.
    ");
    home.remove(".dsh/plugins/deja.mjs");
    home.append(
        ".codex/config.toml",
        "[hooks.state.\"/x/hooks.json:user_prompt_submit:0:0\"]\n",
    );
    home.run("doctor")
        .has("deja.mjs: deja's part of it is missing")
        .lacks("approve");
    home.remove("Jo's \"bin\"/deja");
    home.run("doctor")
        .has("cordis.patch.yml: the MCP server is")
        .has("deja.commands: hooks run");
}

#[test]
fn the_users_comments_stay_in_every_syntax() {
    let home = home_with_deja_on_path();
    let files = [
        (
            ".gemini/settings.json",
            "\u{feff}{\r\n  // Mine\r\n  \"theme\": \"x\" /* dark */\r\n}\r\n",
        ),
        (
            ".qwen/settings.json",
            "{\n  \"hooks\": {\n    // None yet\n  }\n}",
        ),
        (
            ".config/opencode/opencode.jsonc",
            "{\n\t\"mcp\": {\n\t\t\"a\": {}, // Mine\n\t},\n}\n",
        ),
        (
            ".codex/config.toml",
            "# Mine\r\n[mcp_servers.a]\r\ncommand = 'a' # why\r\n",
        ),
        (".dsh/cordis.patch.yml", "# Mine\n[]\n"),
        (".aider.conf.yml", "# Mine\r\nnotifications: true\r\n"),
    ];
    for (path, text) in files {
        home.write(path, text);
    }
    home.ok("install gemini qwen opencode codex dsh aider --auto --no-index");
    assert_snapshot!(read_normalized(&home, files[2].0) + &read_normalized(&home, files[4].0), @r#"
    {
    	"mcp": {
    		"a": {}, // Mine
    		"deja": {
    			"type": "local",
    			"command": [
    				"$HOME/Jo's \"bin\"/deja",
    				"mcp"
    			]
    		},
    	},
    }
    # Mine
    # [] (while deja has entries here)

    # deja mcp:start Written by `deja install`, which replaces it, for "$HOME/Jo's \"bin\"/deja"
    - insert:
        - id: mcp-deja
          name: '@deepseek-ai/dsh-mcp-client'
          config: {serverName: deja, transport: stdio, command: "$HOME/Jo's \"bin\"/deja", args: [mcp]}
    # deja mcp:end

    # deja hooks:start Written by `deja install`, which replaces it, for "$HOME/Jo's \"bin\"/deja"
    - insert:
        - id: deja
          name: "$HOME/.dsh/plugins/deja.mjs"
    # deja hooks:end
    "#);
    home.ok("uninstall --all");
    for (path, text) in files {
        assert_eq!(home.read(path), text);
    }
}

#[test]
fn a_file_of_the_users_in_a_plugins_place_is_not_replaced() {
    let (home, plugin) = (home_with_deja_on_path(), ".config/opencode/plugins/deja.js");
    home.write(plugin, "export const Mine = 1;\n");
    home.run("install opencode-auto --no-index")
        .has("deja did not write it");
    home.ok("uninstall opencode");
    assert_eq!(home.read(plugin), "export const Mine = 1;\n");

    home.write(plugin, "// generated by deja install\n");
    home.ok("install opencode-auto --no-index");
    assert_eq!(home.read(plugin).matches("\nexport ").count(), 1);
}

#[test]
fn hooks_have_each_agents_units_and_answer_in_its_shape() {
    let home = home_with_deja_on_path();
    let mut session = Kimi::new("s1", home.mkdir("shop").to_str().unwrap());
    session.turn("Round the totals once", "Done.").save(&home);
    home.ok("install gemini-auto qwen-auto copilot-auto");
    let run = |command: &Value, mut event: Value| {
        event["cwd"] = json!(home.path("shop"));
        let mut shell = home.command("/bin/sh");
        shell.args(["-c", text(command)]);
        home.output(shell, event.to_string())
    };
    let config = |file| serde_json::from_str::<Value>(&home.read(file)).unwrap();

    for (file, event) in [
        (".gemini/settings.json", "BeforeAgent"),
        (".qwen/settings.json", "SessionStart"),
    ] {
        let hook = &config(file)["hooks"][event][0]["hooks"][0];
        assert_eq!(hook["timeout"], 10_000);
        let input = json!({"session_id": file, "hook_event_name": event});
        let reply = &run(&hook["command"], input).json()["hookSpecificOutput"];
        assert_eq!(reply["hookEventName"], event);
        assert!(text(&reply["additionalContext"]).contains("Round the totals"));
    }
    assert_eq!(
        config(".gemini/settings.json")["hooks"].get("SessionStart"),
        None
    );

    let copilot = config(".copilot/hooks/deja.json");
    let hook = &copilot["hooks"]["sessionStart"][0];
    assert_eq!([&copilot["version"], &hook["timeoutSec"]], [1, 10]);
    let reply = run(&hook["bash"], json!({"sessionId": "c1"})).json();
    assert!(text(&reply["additionalContext"]).contains("Round the totals"));
    let resumed = json!({"sessionId": "c1", "source": "resume"});
    assert_eq!(run(&hook["bash"], resumed).stdout, "");
}
