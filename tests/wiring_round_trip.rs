//! Tests that installing hooks keeps what users have in each agent's config, and replaces what
//! deja-vu left there.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::{Home, items, text};

const SERVERS: &str = "{\n  \"mcpServers\": {\n    \"mine\": {\"command\": \"x\"}\n  }\n}\n";
const GROUPS: &str =
    "{\n  \"hooks\": {\n    \"Stop\": [{\"hooks\": [{\"command\": \"lint\"}]}]\n  }\n}\n";
const SETTINGS: &str = "{\n\t\"theme\": \"dark\"\n}";
const TOML: &str = "# Mine\nmodel = 'm'\n";

/// The files that a user of each agent with hooks might have, with their texts.
#[rustfmt::skip]
const USER_FILES: &[(&str, &[(&str, &str)])] = &[
    ("aider", &[(".aider.conf.yml", "# Mine\nmodel: m\n")]),
    ("amp", &[(".config/amp/settings.json", SETTINGS)]),
    ("antigravity", &[
        (".gemini/config/mcp_config.json", SERVERS),
        (".gemini/config/plugins/deja/hooks.json", "{\"mine\": {\"Stop\": [{\"command\": \"lint\"}]}}\n"),
    ]),
    ("claude", &[(".claude.json", SERVERS), (".claude/settings.json", GROUPS)]),
    ("cline", &[(".cline/data/settings/cline_mcp_settings.json", SERVERS)]),
    ("codex", &[(".codex/config.toml", TOML), (".codex/hooks.json", GROUPS)]),
    ("copilot", &[(".copilot/mcp-config.json", SERVERS)]),
    ("copilot-chat", &[(".copilot/hooks/mine.json", GROUPS)]),
    ("cursor", &[
        (".cursor/mcp.json", SERVERS),
        (".cursor/hooks.json", "{\n  \"version\": 1,\n  \"hooks\": {\n    \"stop\": [{\"command\": \"lint\"}]\n  }\n}\n"),
    ]),
    ("deepseek", &[(".dsh/cordis.patch.yml", "# Mine\n- id: a\n")]),
    ("droid", &[(".factory/mcp.json", SERVERS), (".factory/settings.json", GROUPS)]),
    ("gemini", &[(".gemini/settings.json", GROUPS)]),
    ("goose", &[(".config/goose/config.yaml", "GOOSE_MODEL: m\nextensions:\n  mine:\n    cmd: x\n")]),
    ("grok", &[(".grok/config.toml", TOML), (".grok/hooks/deja.json", GROUPS)]),
    ("hermes", &[(".hermes/config.yaml", "# Mine\nplugins:\n  enabled:\n  - mine\nmodel: m\n")]),
    ("kimi", &[(".kimi-code/mcp.json", SERVERS), (".kimi-code/config.toml", TOML)]),
    ("kiro", &[
        (".kiro/settings/mcp.json", SERVERS),
        (".kiro/hooks/deja.json", "{\n  \"version\": \"v1\",\n  \"hooks\": [\n    {\"trigger\": \"Stop\"}\n  ]\n}\n"),
    ]),
    ("omp", &[(".omp/agent/mcp.json", SERVERS)]),
    ("openclaw", &[(
        ".openclaw/openclaw.json",
        "{\n  // Mine\n  \"plugins\": {\n    \"entries\": {\n      \"mine\": {},\n    },\n  },\n}\n",
    )]),
    ("opencode", &[(".config/opencode/opencode.json", SETTINGS)]),
    ("pi", &[(".pi/agent/settings.json", SETTINGS)]),
    ("qwen", &[(".qwen/settings.json", GROUPS)]),
    ("windsurf", &[
        (".codeium/windsurf/mcp_config.json", SERVERS),
        (".codeium/windsurf/hooks.json", "{\n  \"hooks\": {\n    \"pre_run_command\": [{\"command\": \"lint\"}]\n  }\n}\n"),
    ]),
];

/// Returns the text of every file in the home, except deja's own data.
fn config_files(home: &Home) -> BTreeMap<PathBuf, String> {
    home.remove(".cache");
    home.remove(".local");
    let files = home.files("").into_iter();
    files.map(|path| (path.clone(), home.read(path))).collect()
}

/// Returns the sorted ids of the agents in which `deja doctor` finds hooks.
fn agents_with_hooks(home: &Home) -> Vec<String> {
    let doctor = home.run("doctor --json").json();
    let wired = items(&doctor["mcp"])
        .iter()
        .filter(|agent| agent["hooks"] == true);
    let mut ids = Vec::from_iter(wired.map(|agent| text(&agent["name"]).to_owned()));
    ids.sort();
    ids
}

#[test]
fn uninstall_restores_every_agents_files_byte_for_byte() {
    let ids = Vec::from_iter(USER_FILES.iter().map(|(id, _)| *id));
    let install = format!("install {} --auto --no-index", ids.join(" "));
    for (bom, line_ending) in [("", "\n"), ("\u{feff}", "\r\n")] {
        let home = Home::new();
        for (path, text) in USER_FILES.iter().flat_map(|(_, files)| *files) {
            home.write(path, format!("{bom}{}", text.replace('\n', line_ending)));
        }
        let before = config_files(&home);

        home.ok(&install).lacks("missing");
        let installed = config_files(&home);
        assert_eq!(agents_with_hooks(&home), ids);
        home.ok(&install);
        assert_eq!(config_files(&home), installed);

        home.ok("uninstall --all").lacks("still runs deja");
        assert_eq!(config_files(&home), before);
        assert!(!home.path(".agents/plugins/deja").exists());
    }
}

/// Returns a JSON value with only its objects and lists down to `depth`, and without deja's own.
fn json_outline(value: &Value, depth: usize) -> Value {
    let Some(fields) = value.as_object() else {
        return Value::Array(Vec::new());
    };
    let kept = fields.iter().filter(|(key, value)| {
        depth > 0 && *key != "deja" && (value.is_object() || value.is_array())
    });
    kept.map(|(key, value)| (key.clone(), json_outline(value, depth - 1)))
        .collect()
}

/// Returns a config that has the places for deja's entries, down to `depth`, with nothing in them.
/// `installed` is the file with those entries. A script gives an empty text.
fn empty_config(path: &Path, installed: &str, depth: usize, has_comment: bool) -> String {
    let yaml_keys = installed
        .lines()
        .filter(|line| line.ends_with(':') && !line.starts_with([' ', '-', '#']));
    let (comment, text) = match (path.extension().and_then(OsStr::to_str), depth) {
        (Some("json"), _) => {
            let outline = json_outline(&installed.parse().unwrap(), depth);
            ("// Mine\n", format!("{outline:#}\n"))
        }
        (Some("toml" | "yaml" | "yml"), 0) => ("# Mine\n", "\n".to_owned()),
        (Some("toml"), 1) => ("# Mine\n", "[mcp_servers]\n".to_owned()),
        (Some("toml"), _) => (
            "# Mine\n",
            "hooks = []\n[permission]\nrules = []\n".to_owned(),
        ),
        (Some("yaml" | "yml"), 1) => (
            "# Mine\n",
            yaml_keys.map(|key| format!("{key}\n")).collect(),
        ),
        (Some("yaml" | "yml"), _) => {
            let with_empty_value = |key| match key {
                "plugins:" => "plugins:\n  enabled: []\n".to_owned(),
                key => format!("{key} {{}}\n"),
            };
            ("# Mine\n", yaml_keys.map(with_empty_value).collect())
        }
        _ => ("", String::new()),
    };
    format!("{}{text}", if has_comment { comment } else { "" })
}

#[test]
fn uninstall_restores_empty_files_and_empty_sections_of_every_agent() {
    let ids = Vec::from_iter(USER_FILES.iter().map(|(id, _)| *id));
    let install = format!("install {} --auto --no-guidance --no-index", ids.join(" "));
    // The files are those that an install creates, so no agent's can be left out.
    let home = Home::new();
    home.ok(&install);
    let installed = config_files(&home);
    home.ok("uninstall --all");
    assert_eq!(config_files(&home), BTreeMap::new());

    let ways_to_save: [fn(String) -> String; 4] = [
        |_| String::new(),
        |text| text,
        |text| format!("\u{feff}{}", text.replace('\n', "\r\n")),
        |text| text.trim_end().to_owned(),
    ];
    // Each of the last three ways meets each depth once, and one of those with comments.
    let cases = (1..4).flat_map(|way| (0..3).map(move |depth| (way, depth, depth + 1 == way)));
    for (way, depth, has_comment) in cases.chain([(0, 0, false)]) {
        let home = Home::new();
        for (path, text) in &installed {
            home.write(
                path,
                ways_to_save[way](empty_config(path, text, depth, has_comment)),
            );
        }
        let before = config_files(&home);
        // Most agents take no comments in JSON, and deja then refuses to edit the file.
        let run = |args: &str| {
            if has_comment {
                home.run(args)
            } else {
                home.ok(args)
            }
        };
        run(&install);
        assert!(home.read(".gemini/settings.json").contains("hook-stop"));
        run("uninstall --all");
        assert_eq!(config_files(&home), before, "way {way}, depth {depth}");
    }
}

#[test]
fn the_table_of_user_files_has_every_agent_with_hooks() {
    let listing = Home::new().run("install").stderr;
    let words = listing.split([' ', ',', '\n']);
    let mut ids = Vec::from_iter(words.filter_map(|word| word.strip_suffix("-auto")));
    ids.sort();
    assert_eq!(ids, Vec::from_iter(USER_FILES.iter().map(|(id, _)| *id)));
}

#[test]
fn deja_vus_hooks_and_plugins_are_replaced() {
    let home = Home::new();
    let flat =
        r#"{"version": 1, "hooks": {"sessionStart": [{"command": "/old/deja hook-context"}]}}"#;
    let named =
        r#"{"deja-recall": {"PreInvocation": [{"command": "\"/old/deja\" hook-antigravity"}]}}"#;
    let groups =
        r#"{"hooks": {"SessionStart": [{"hooks": [{"command": "/old/deja hook-goose"}]}]}}"#;
    let script = "// generated by deja install\nrun('/old/deja');\n";
    let pack = r#"{"hooks": {"internal": {"entries": {"deja-recall": {"enabled": true}}}}}"#;
    for (path, text) in [
        (".cursor/hooks.json", flat),
        (".gemini/config/plugins/deja/hooks.json", named),
        (".agents/plugins/deja/hooks/hooks.json", groups),
        (
            ".config/goose/.goosehints",
            "<deja-recall>\n/old/\n</deja-recall>\n",
        ),
        (".grok/hooks/deja.json", groups),
        (".cline/plugins/deja/index.js", script),
        (".omp/agent/extensions/deja/index.js", script),
        (".hermes/plugins/deja/__init__.py", script),
        (
            ".hermes/plugins/deja/plugin.yaml",
            "name: deja\nversion: 0.1.0\n# /old/\n",
        ),
        (".hermes/config.yaml", "plugins:\n  enabled:\n    - deja\n"),
        (".openclaw/extensions/deja/index.mjs", script),
        (
            ".openclaw/extensions/deja/package.json",
            r#"{"name": "openclaw-deja", "x": "/old/"}"#,
        ),
        (".openclaw/hooks/deja-recall/handler.js", script),
        (".openclaw/openclaw.json", pack),
    ] {
        home.write(path, text);
    }
    let agents = "antigravity cline cursor goose grok hermes omp openclaw";
    home.ok(&format!("install {agents} --auto --no-index"))
        .lacks("warning");
    for (path, text) in config_files(&home) {
        assert!(!text.contains("/old/"), "{} has {text}", path.display());
    }
    home.ok("uninstall --all");
    assert_eq!(config_files(&home), BTreeMap::new());
}

#[test]
fn goose_hints_that_the_user_wrote_stay() {
    let (home, hints) = (Home::new(), "Use tabs.\n<deja-recall>\nx\n</deja-recall>\n");
    home.write(".config/goose/.goosehints", hints);
    home.ok("install goose-auto --no-index")
        .has("Goose takes no context from hooks");
    assert_eq!(home.read(".config/goose/.goosehints"), hints);
}

#[test]
fn droids_hooks_go_into_the_file_that_it_obeys() {
    let home = Home::new();
    home.write(".factory/settings.json", GROUPS);
    home.ok("install droid-auto --no-index");
    assert!(!home.path(".factory/hooks.json").exists());

    let mine = "{\n  \"Stop\": [{\"hooks\": [{\"command\": \"lint\"}]}]\n}\n";
    home.write(".factory/hooks.json", mine);
    assert!(agents_with_hooks(&home).is_empty());
    home.ok("install droid-auto --no-index")
        .has("settings.json: your hooks on Stop do not run");
    assert_eq!(agents_with_hooks(&home), ["droid"]);
    assert_eq!(home.read(".factory/settings.json"), GROUPS);
    home.ok("uninstall droid");
    assert_eq!(home.read(".factory/hooks.json"), mine);
}

#[test]
fn hooks_that_two_agents_load_are_removed_with_the_last() {
    let home = Home::new();
    home.ok("install copilot-auto copilot-chat-auto --no-index");
    assert_eq!(home.files(".copilot/hooks").len(), 1);
    home.ok("uninstall copilot")
        .has("another agent uses them")
        .lacks("still runs deja");
    assert!(home.path(".copilot/hooks/deja.json").exists());
    home.ok("uninstall copilot-chat");
    assert!(agents_with_hooks(&home).is_empty());
}

#[test]
fn doctor_finds_a_plugin_or_a_hook_that_is_turned_off() {
    let home = Home::new();
    home.ok("install hermes-auto openclaw-auto kiro-auto --no-index");
    for (path, from, to) in [
        (".hermes/config.yaml", "- deja", "- other"),
        (".openclaw/openclaw.json", "true", "false"),
        (
            ".kiro/hooks/deja.json",
            "\"deja-Stop\"",
            "\"deja-Stop\", \"enabled\": false",
        ),
    ] {
        home.write(path, home.read(path).replace(from, to));
    }
    home.run("doctor")
        .has("config.yaml: deja's part of it is missing")
        .has("openclaw.json: deja's part of it is missing")
        .has("the hook `deja-Stop` is turned off");
}
