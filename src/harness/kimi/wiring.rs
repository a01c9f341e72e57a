//! Where deja plugs into Kimi Code.

use std::time::Duration;

use crate::env::Env;
use crate::harness::wiring::{Hook, HookFormat, HookTables, Hooks, Mcp, Wiring};

// Only events that every release knows: an unknown one makes Kimi drop all hooks.
const HOOKS: &[Hook] = &[
    // Kimi discards the output of SessionStart, so the digest rides on the first prompt.
    Hook::on("UserPromptSubmit", "hook-context --plain --once"),
    Hook::on("UserPromptSubmit", "hook-prompt --plain"),
    Hook::on("PreCompact", "hook-precompact"),
    // Newer releases fire no SessionEnd under `-p`, so each turn is captured as it ends.
    Hook::on("Stop", "hook-stop"),
    Hook::on("StopFailure", "hook-stop"),
    Hook::on("SessionEnd", "hook-session-end"),
];

const EVENTS: &[&str] = &[
    "Interrupt",
    "Notification",
    "PermissionRequest",
    "PermissionResult",
    "PostCompact",
    "PostToolUse",
    "PostToolUseFailure",
    "PreCompact",
    "PreToolUse",
    "SessionEnd",
    "SessionHeartbeat",
    "SessionStart",
    "Stop",
    "StopFailure",
    "SubagentStart",
    "SubagentStop",
    "TaskStarted",
    "TurnStarted",
    "UserPromptQueued",
    "UserPromptSubmit",
];

pub fn wiring(env: &Env) -> Wiring {
    let home = super::AGENT.home(env);
    Wiring {
        target: "kimi",
        auto_target: "kimi-auto",
        mcp: Mcp {
            file: home.join("mcp.json"),
            servers: "mcpServers",
            fields: &[],
        },
        hooks: Hooks {
            file: home.join("config.toml"),
            format: HookFormat::Tables(HookTables {
                marker: "# deja: auto-recall (managed by `deja install kimi-auto`)",
                events: EVENTS,
                max_timeout: 600,
                validator: "kimi doctor",
            }),
            rejects_bom: true,
            timeout_unit: Duration::from_secs(1),
            wanted: HOOKS,
        },
        skills: env.home.join(".agents/skills"),
        old_skills: vec![home.join("skills")],
        old_guidance: vec![home.join("AGENTS.md")],
        home,
    }
}
