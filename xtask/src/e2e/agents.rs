//! The real agents, each configured to talk to the scripted model and to nothing else.

use serde_json::json;

use super::agent_spec::Registry::{Npm, PyPi};
use super::agent_spec::{AgentSpec, ToolCalls, vars_set_to_1};
use super::more_agents::{CLINE, DROID, GOOSE, GROK, HERMES, OMP, OPENCLAW};
use super::reply::Reply::Call;

pub const ALL: &[&AgentSpec] = &[
    &KIMI, &CLAUDE, &CODEX, &OPENCODE, &GEMINI, &QWEN, &COPILOT, &PI, &DEEPSEEK, &AIDER, &CLINE,
    &DROID, &GOOSE, &GROK, &HERMES, &OMP, &OPENCLAW,
];

pub const KIMI: AgentSpec = AgentSpec {
    versions: &["0.28.0", "latest"],
    files: |url| {
        let config = format!(
            r#"# The user's own settings.
default_model = "scripted"
telemetry = false

[models.scripted]
provider = "loopback"
model = "scripted"
max_context_size = 200000
capabilities = ["tool_use"]

[providers.loopback]
type = "kimi"
base_url = "{url}/v1"
api_key = "unused"
"#
        );
        vec![(".kimi-code/config.toml", config)]
    },
    vars: |_| {
        let mut vars = vars_set_to_1(&["KIMI_DISABLE_TELEMETRY", "KIMI_CODE_NO_AUTO_UPDATE"]);
        vars.push(("KIMI_CODE_MODEL_CATALOG_REFRESH_ON_START", "0".into()));
        vars
    },
    self_check: Some((&["doctor"], "OK config.toml")),
    // Under `-p`, newer releases take the model from the session, and a rebuilt one names none.
    resume_args: &["-m", "scripted", "-p"],
    store: Some(".kimi-code/sessions"),
    ..AgentSpec::new("kimi", "@moonshot-ai/kimi-code", Npm("dist/main.mjs"))
};

pub const CLAUDE: AgentSpec = AgentSpec {
    files: |_| {
        let settings = r#"{
    "permissions": { "allow": ["Bash", "mcp__deja"], "defaultMode": "default" }
}
"#;
        vec![(".claude/settings.json", settings.into())]
    },
    vars: |url| {
        let mut vars = vars_set_to_1(&[
            "ANTHROPIC_API_KEY",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
            "DISABLE_AUTOUPDATER",
            "DISABLE_ERROR_REPORTING",
            "DISABLE_TELEMETRY",
        ]);
        vars.push(("ANTHROPIC_BASE_URL", url.into()));
        vars
    },
    self_check: Some((&["mcp", "get", "deja"], "Args: mcp")),
    handoff_args: &["-p"],
    has_tool_hook: true,
    store: Some(".claude/projects"),
    // `cli-wrapper.cjs` starts the agent even though the package's install script has not run.
    ..AgentSpec::new(
        "claude",
        "@anthropic-ai/claude-code",
        Npm("cli-wrapper.cjs"),
    )
};

pub const CODEX: AgentSpec = AgentSpec {
    files: |url| {
        let config = format!(
            r#"# The user's own settings.
model = "gpt-5.5"
model_provider = "scripted"
check_for_update_on_startup = false
approval_policy = "never"
sandbox_mode = "danger-full-access"
analytics.enabled = false
features = {{ plugins = false, apps = false }}

[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
env_key = "SCRIPTED_KEY"
wire_api = "responses"

[projects."{{project}}"]
trust_level = "trusted"
"#
        );
        vec![(".codex/config.toml", config)]
    },
    vars: |_| vars_set_to_1(&["SCRIPTED_KEY"]),
    // The flag replaces the approval of hooks, which a person would give in the terminal.
    shell_prelude: r#"[ "$1" = mcp ] || set -- exec --dangerously-bypass-hook-trust "$@""#,
    self_check: Some((&["mcp", "get", "deja"], "args: mcp")),
    prompt_args: &[],
    resume_args: &[],
    tools: Some(ToolCalls {
        shell: |command| Call("exec_command", json!({"cmd": command})),
        deja: |args| Call("mcp__deja/deja", args),
    }),
    store: Some(".codex/sessions"),
    ..AgentSpec::new("codex", "@openai/codex", Npm("bin/codex.js"))
};

pub const OPENCODE: AgentSpec = AgentSpec {
    files: |url| {
        let config = format!(
            r#"{{
  "$schema": "https://opencode.ai/config.json",
  // The user's own settings.
  "model": "scripted/m1",
  "permission": "allow",
  "provider": {{"scripted": {{
    "npm": "@ai-sdk/openai-compatible",
    "options": {{"baseURL": "{url}/v1", "apiKey": "unused"}},
    "models": {{"m1": {{"limit": {{"context": 100000, "output": 4000}}}}}},
  }}}}, // Loopback.
}}
"#
        );
        vec![(".config/opencode/opencode.jsonc", config)]
    },
    vars: |_| {
        let mut vars = vars_set_to_1(&[
            "OPENCODE_DISABLE_AUTOUPDATE",
            "OPENCODE_DISABLE_MODELS_FETCH",
            "OPENCODE_DISABLE_LSP_DOWNLOAD",
            "OPENCODE_DISABLE_DEFAULT_PLUGINS",
            "OPENCODE_DISABLE_SHARE",
        ]);
        vars.push(("npm_config_offline", "true".into()));
        vars
    },
    // `run` would put quotes around a prompt that came as an argument.
    shell_prelude: r#"case $1 in
--prompt) printf %s "$2" | client run; exit;;
--session) printf %s "$3" | client run "$1" "$2"; exit;;
esac"#,
    self_check: Some((&["mcp", "list"], "connected")),
    prompt_args: &["--prompt"],
    resume_args: &[],
    tools: Some(ToolCalls {
        deja: |args| Call("deja_deja", args),
        ..ToolCalls::LOWERCASE_BASH
    }),
    ..AgentSpec::new(
        "opencode",
        "opencode-ai",
        Npm("../opencode-{platform}/bin/opencode"),
    )
};

/// A shell prelude for Gemini CLI and Qwen Code that makes them answer one prompt and exit.
const NON_INTERACTIVE_PROMPT: &str =
    r#"[ "$1" = --prompt-interactive ] && shift && set -- --prompt "$@""#;
const GEMINI_STYLE_TOOLS: ToolCalls = ToolCalls {
    shell: |command| Call("run_shell_command", json!({"command": command})),
    deja: |args| Call("mcp_deja_deja", args),
};

pub const GEMINI: AgentSpec = AgentSpec {
    files: |_| {
        let settings = r#"{
  // The user's own settings.
  "security": {"auth": {"selectedType": "gemini-api-key"}},
  "model": {"name": "gemini-2.5-pro"},
  "privacy": {"usageStatisticsEnabled": false},
  "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false} // Offline.
}
"#;
        vec![(".gemini/settings.json", settings.into())]
    },
    vars: |url| {
        vec![
            ("GEMINI_API_KEY", "unused".into()),
            ("GOOGLE_GEMINI_BASE_URL", url.into()),
            ("GEMINI_CLI_TRUST_WORKSPACE", "true".into()),
        ]
    },
    shell_prelude: NON_INTERACTIVE_PROMPT,
    prompt_args: &["--yolo", "-p"],
    tools: Some(GEMINI_STYLE_TOOLS),
    has_tool_hook: true,
    store: Some(".gemini/tmp"),
    ..AgentSpec::new("gemini", "@google/gemini-cli", Npm("bundle/gemini.js"))
};

const QWEN: AgentSpec = AgentSpec {
    files: |_| {
        let settings = r#"{
  "$version": 4,
  // The user's own settings.
  "security": {"auth": {"selectedType": "openai"}},
  "memory": {"enableManagedAutoMemory": false},
  "privacy": {"usageStatisticsEnabled": false},
  "general": {"enableAutoUpdate": false}
}
"#;
        vec![(".qwen/settings.json", settings.into())]
    },
    vars: |url| {
        vec![
            ("OPENAI_API_KEY", "unused".into()),
            ("OPENAI_BASE_URL", format!("{url}/v1")),
            ("OPENAI_MODEL", "qwen3-coder-plus".into()),
        ]
    },
    shell_prelude: NON_INTERACTIVE_PROMPT,
    prompt_args: &["--yolo", "-p"],
    tools: Some(ToolCalls {
        deja: |args| {
            Call(
                "tool_call",
                json!({"name": "mcp__deja__deja", "arguments": args}),
            )
        },
        ..GEMINI_STYLE_TOOLS
    }),
    has_tool_hook: true,
    store: Some(".qwen/projects"),
    ..AgentSpec::new("qwen", "@qwen-code/qwen-code", Npm("cli-entry.js"))
};

const COPILOT: AgentSpec = AgentSpec {
    vars: |url| {
        vec![
            ("COPILOT_OFFLINE", "true".into()),
            ("COPILOT_AUTO_UPDATE", "false".into()),
            ("COPILOT_MODEL", "m1".into()),
            ("COPILOT_PROVIDER_BASE_URL", format!("{url}/v1")),
            ("COPILOT_PROVIDER_API_KEY", "unused".into()),
        ]
    },
    shell_prelude: r#"[ "$1" = --interactive ] && shift && set -- -p "$@""#,
    self_check: Some((&["mcp", "list"], "deja")),
    prompt_args: &["--allow-all", "-p"],
    tools: Some(ToolCalls {
        deja: |args| Call("deja-deja", args),
        ..ToolCalls::LOWERCASE_BASH
    }),
    has_tool_hook: true,
    store: Some(".copilot/session-state"),
    ..AgentSpec::new("copilot", "@github/copilot", Npm("npm-loader.js"))
};

const PI: AgentSpec = AgentSpec {
    files: |url| {
        let provider = json!({
            "baseUrl": format!("{url}/v1"), "api": "openai-completions", "apiKey": "unused",
            "models": [{"id": "m1"}],
        });
        let models = json!({"providers": {"scripted": provider}});
        vec![(".pi/agent/models.json", models.to_string())]
    },
    vars: |_| {
        let mut vars = vars_set_to_1(&["PI_OFFLINE", "PI_SKIP_VERSION_CHECK"]);
        vars.push(("PI_TELEMETRY", "0".into()));
        vars
    },
    handoff_args: &["-p"],
    tools: Some(ToolCalls {
        deja: |args| Call("deja", args),
        ..ToolCalls::LOWERCASE_BASH
    }),
    store: Some(".pi/agent/sessions"),
    ..AgentSpec::new("pi", "@mariozechner/pi-coding-agent", Npm("dist/cli.js"))
};

const DEEPSEEK: AgentSpec = AgentSpec {
    program: "dsh",
    versions: &["0.2.1rc2"],
    files: |url| {
        let rows = format!(
            "# The user's own settings.
- id: agent-default-model
  config: {{provider: scripted, model: m1}}
- id: llm-pi-ai
  config:
    providers:
      scripted:
        api: anthropic-messages
        baseURL: {url}
        headers: {{Authorization: Bearer unused}}
        models: [{{id: m1, contextWindow: 200000}}]
"
        );
        vec![(".dsh/cordis.patch.yml", rows)]
    },
    vars: |_| {
        vec![
            ("DSH_TELEMETRY_DISABLED", "1".into()),
            ("DSH_TELEMETRY_MODE", "DISABLED".into()),
            ("DSH_PERMISSION_MODE", "danger-full-access".into()),
        ]
    },
    shell_prelude: r#"export DSH_HOME="$HOME/.dsh""#,
    prompt_args: &["--profile", "headless"],
    resume_args: &[],
    tools: Some(ToolCalls::LOWERCASE_BASH),
    ..AgentSpec::new("deepseek", "deepseek-harness-runtime-bin", PyPi)
};

const AIDER: AgentSpec = AgentSpec {
    versions: &["0.86.2"],
    files: |_| {
        let settings = "# The user's own settings.
model: openai/m1
edit-format: diff
analytics: false
check-update: false
show-release-notes: false
show-model-warnings: false
map-tokens: 0
yes-always: true
";
        vec![(".aider.conf.yml", settings.into())]
    },
    vars: |url| {
        vec![
            ("OPENAI_API_BASE", format!("{url}/v1")),
            ("OPENAI_API_KEY", "unused".into()),
            ("LITELLM_LOCAL_MODEL_COST_MAP", "True".into()),
        ]
    },
    // The prompt goes to standard input, because aider signals the end of a reply only when it
    // waits for more input.
    shell_prelude: r#"case $1 in
--type) echo "$2" | client; exit;;
--restore-chat-history) echo "$2" | client "$1"; exit;;
esac"#,
    prompt_args: &["--type"],
    resume_args: &[],
    tools: None,
    ..AgentSpec::new("aider", "aider-chat", PyPi)
};
