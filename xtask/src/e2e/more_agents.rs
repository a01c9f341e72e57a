//! More real agents, configured like those in `agents.rs`. Most skip a part of the scenario.

use serde_json::json;

use super::agent_spec::Registry::{Npm, NpmOnBun, PyPi};
use super::agent_spec::{AgentSpec, Check, ToolCalls, vars_set_to_1};
use super::reply::Reply::Call;

pub const CLINE: AgentSpec = AgentSpec {
    files: |_| {
        let settings = r#"{"telemetryOptOut": true, "autoUpdateEnabled": false}"#;
        vec![(".cline/data/settings/global-settings.json", settings.into())]
    },
    vars: |url| {
        let mut vars = vars_set_to_1(&["CLINE_NO_AUTO_UPDATE"]);
        vars.push(("MODEL_URL", format!("{url}/v1")));
        vars
    },
    // Cline rewrites its file of providers, so that cannot be one of the user's files.
    shell_prelude: r#"[ -e "$HOME/.cline/data/settings/providers.json" ] ||
    (client auth -p openai-compatible -k unused -m m1 -b "$MODEL_URL")
[ "$1" = --tui ] && shift && set -- --act "$@""#,
    // In the default mode, a turn ends only when the model calls a tool that says so.
    prompt_args: &["--act"],
    stop_args: Some(&["hub", "stop"]),
    // Cline resumes a session only in a terminal.
    skipped: &[Check::Resume],
    tools: Some(ToolCalls {
        shell: |command| Call("run_commands", json!({"commands": [command]})),
        deja: |args| Call("deja__deja", args),
    }),
    ..AgentSpec::new("cline", "cline", Npm("../@cline/cli-{platform}/bin/cline"))
};

pub const DROID: AgentSpec = AgentSpec {
    versions: &["0.225.2"],
    files: |url| {
        let model = json!({
            "model": "m1", "id": "custom:scripted-0", "displayName": "scripted",
            "baseUrl": format!("{url}/v1"), "apiKey": "unused",
            "provider": "generic-chat-completion-api",
        });
        let settings = json!({
            "customModels": [model], "cloudSessionSync": false,
            "sessionDefaultSettings": {"model": "custom:scripted-0"},
        });
        vec![(".factory/settings.json", format!("{settings:#}\n"))]
    },
    vars: |_| {
        vec![
            ("FACTORY_AIRGAP_ENABLED", "true".into()),
            ("FACTORY_OTEL_ENABLED", "false".into()),
            ("FACTORY_DROID_AUTO_UPDATE_ENABLED", "false".into()),
        ]
    },
    shell_prelude: r#"set -- exec --auto high "$@""#,
    prompt_args: &[],
    tools: Some(ToolCalls {
        shell: |command| {
            let args = json!({"command": command, "summary": "Run it", "riskLevel": "low", "riskLevelReason": "A test"});
            Call("Execute", args)
        },
        deja: |args| Call("deja___deja", args),
    }),
    // `droid exec` sends no event for a prompt, and asks Factory's server for a session to resume.
    skipped: &[Check::PromptRecall, Check::Resume],
    ..AgentSpec::new("droid", "@factory/cli-{platform}", Npm("bin/droid"))
};

pub const GOOSE: AgentSpec = AgentSpec {
    files: |url| {
        let config = format!(
            "# The user's own settings.
GOOSE_PROVIDER: openai
GOOSE_MODEL: m1
GOOSE_MODE: auto
GOOSE_TELEMETRY_ENABLED: false
OPENAI_HOST: {url}
"
        );
        vec![(".config/goose/config.yaml", config)]
    },
    vars: |_| {
        vars_set_to_1(&[
            "OPENAI_API_KEY",
            "GOOSE_DISABLE_KEYRING",
            "GOOSE_TELEMETRY_OFF",
        ])
    },
    shell_prelude: r#"[ "$1" = session ] && shift && set -- run "$@"
[ "$2" = --interactive ] && shift 2 && set -- run "$@""#,
    prompt_args: &["run", "--text"],
    resume_args: &["--text"],
    tools: Some(ToolCalls {
        shell: |command| Call("shell", json!({"command": command})),
        deja: |args| Call("deja__deja", args),
    }),
    // Goose takes no context from hooks, and rewrites its config when it starts.
    skipped: &[Check::Overview, Check::PromptRecall, Check::UnchangedConfig],
    ..AgentSpec::new(
        "goose",
        "@aaif/goose-acp",
        Npm("../goose-binary-{platform}/bin/goose"),
    )
};

pub const GROK: AgentSpec = AgentSpec {
    files: |url| {
        let config = format!(
            r#"[cli]
auto_update = false

[features]
telemetry = false

[models]
default = "m1"

[model.m1]
model = "m1"
base_url = "{url}/v1"
api_key = "unused"

[marketplace]
default_skills_installs_purged = true
"#
        );
        vec![(".grok/config.toml", config)]
    },
    vars: |_| vars_set_to_1(&["GROK_DISABLE_AUTOUPDATER", "DISABLE_TELEMETRY"]),
    shell_prelude: r#"[ $# = 1 ] && set -- -p "$1""#,
    prompt_args: &["--always-approve", "-p"],
    tools: Some(ToolCalls {
        shell: |command| {
            let args = json!({"command": command, "description": "Run it"});
            Call("run_terminal_command", args)
        },
        deja: |args| {
            Call(
                "use_tool",
                json!({"tool_name": "deja__deja", "tool_input": args}),
            )
        },
    }),
    has_tool_hook: true,
    overview_follows_tool_call: true,
    also_loads_hooks_of: Some("claude"),
    // Grok discards what a hook prints for a prompt.
    skipped: &[Check::PromptRecall],
    ..AgentSpec::new("grok", "@xai-official/grok", Npm("bin/grok-bootstrap.js"))
};

pub const HERMES: AgentSpec = AgentSpec {
    versions: &["0.19.0"],
    files: |url| {
        let config = format!(
            "# The user's own settings.
model:
  default: m1
  provider: custom
  base_url: {url}/v1
  api_key: unused
  context_length: 200000
security:
  tirith_enabled: false
  allow_lazy_installs: false
"
        );
        vec![(".hermes/config.yaml", config)]
    },
    prompt_args: &["chat", "--yolo", "-Q", "-q"],
    resume_args: &["chat", "-Q", "-q"],
    tools: Some(ToolCalls {
        shell: |command| Call("terminal", json!({"command": command})),
        ..ToolCalls::CLAUDE_STYLE
    }),
    // It has no command that starts a conversation with a prompt.
    skipped: &[Check::Handoff],
    ..AgentSpec::new("hermes", "hermes-agent[mcp]", PyPi)
};

pub const OMP: AgentSpec = AgentSpec {
    versions: &["18.2.3"],
    files: |url| {
        let models = format!(
            "providers:
  scripted:
    baseUrl: {url}/v1
    api: openai-completions
    apiKey: unused
    models: [{{id: m1, contextWindow: 200000, maxTokens: 4000}}]
"
        );
        // By default, it would also probe the usual ports of local model servers.
        let config = "modelRoles: {default: scripted/m1}
startup: {checkUpdate: false}
disabledProviders: [ollama, llama.cpp, lm-studio]
";
        vec![
            (".omp/agent/models.yml", models),
            (".omp/agent/config.yml", config.into()),
        ]
    },
    vars: |_| vars_set_to_1(&["PI_OFFLINE", "DO_NOT_TRACK"]),
    handoff_args: &["-p"],
    tools: Some(ToolCalls {
        shell: |command| Call("bash", json!({"command": command})),
        deja: |args| Call("mcp__deja_deja", args),
    }),
    ..AgentSpec::new("omp", "@oh-my-pi/pi-coding-agent", NpmOnBun("dist/cli.js"))
};

pub const OPENCLAW: AgentSpec = AgentSpec {
    files: |url| {
        let provider = json!({
            "baseUrl": format!("{url}/v1"), "api": "openai-completions", "apiKey": "unused",
            "models": [{"id": "m1", "name": "m1", "contextWindow": 200_000}],
        });
        let defaults = json!({"model": {"primary": "scripted/m1"}, "workspace": "{project}", "skipBootstrap": true});
        let config = json!({
            "models": {"providers": {"scripted": provider}}, "agents": {"defaults": defaults},
            "update": {"checkOnStart": false},
        });
        vec![(".openclaw/openclaw.json", format!("{config:#}\n"))]
    },
    vars: |_| vars_set_to_1(&["DO_NOT_TRACK", "OPENCLAW_NO_AUTO_UPDATE"]),
    // Without a session's id, every prompt would go to the same session.
    shell_prelude: r#"[ "$1" = agent ] && set -- "$@" --session-id "session-00000$$""#,
    prompt_args: &["agent", "--local", "--message"],
    tools: Some(ToolCalls {
        shell: |command| Call("exec", json!({"command": command})),
        deja: |args| Call("tool_call", json!({"id": "deja__deja", "args": args})),
    }),
    // deja knows no command for either.
    skipped: &[Check::Resume, Check::Handoff],
    ..AgentSpec::new("openclaw", "openclaw", Npm("openclaw.mjs"))
};
