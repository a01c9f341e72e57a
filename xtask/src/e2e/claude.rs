//! Claude Code.

use super::client::Client;

pub const CLIENT: Client = Client {
    name: "claude",
    package: "@anthropic-ai/claude-code",
    versions: &["latest"],
    // The package's launcher for when its install script has not run.
    launcher: "cli-wrapper.cjs",
    install_target: "claude-auto",
    config_file: ".claude/settings.json",
    config,
    vars,
    self_check: (&["mcp", "get", "deja"], "Args: mcp"),
    store: ".claude/projects",
    resume_args: &[],
    handoff_args: &["-p"],
};

fn config(_: &str) -> String {
    r#"{
    "permissions": { "allow": ["Bash", "mcp__deja"], "defaultMode": "default" }
}
"#
    .to_owned()
}

fn vars(url: &str) -> Vec<(&'static str, String)> {
    vec![
        ("ANTHROPIC_BASE_URL", url.into()),
        ("ANTHROPIC_API_KEY", "unused".into()),
        ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1".into()),
        ("DISABLE_AUTOUPDATER", "1".into()),
        ("DISABLE_ERROR_REPORTING", "1".into()),
        ("DISABLE_TELEMETRY", "1".into()),
    ]
}
