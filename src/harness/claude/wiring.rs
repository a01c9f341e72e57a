//! Where deja plugs into Claude Code.

use std::time::Duration;

use crate::env::Env;
use crate::harness::wiring::{Hook, HookFormat, HookGroups, Hooks, Mcp, Wiring};

const HOOKS: &[Hook] = &[
    // SessionStart fires again after a compaction.
    Hook::on("SessionStart", "hook-context"),
    Hook::on("UserPromptSubmit", "hook-prompt"),
    Hook::on("PreCompact", "hook-precompact"),
    Hook::on("Stop", "hook-stop"),
    Hook::on("SessionEnd", "hook-session-end"),
];

pub fn wiring(env: &Env) -> Wiring {
    let home = super::AGENT.home(env);
    // `.claude.json` is beside the default folder, but inside a relocated one.
    let state = env
        .path("CLAUDE_CONFIG_DIR")
        .unwrap_or_else(|| env.home.clone());
    Wiring {
        target: "claude-code",
        auto_target: "claude-auto",
        mcp: Mcp {
            file: state.join(".claude.json"),
            servers: "mcpServers",
            fields: &[("type", "stdio")],
        },
        hooks: Hooks {
            file: home.join("settings.json"),
            format: HookFormat::Groups(HookGroups {
                off_switch: Some("disableAllHooks"),
            }),
            rejects_bom: false,
            timeout_unit: Duration::from_secs(1),
            wanted: HOOKS,
        },
        skills: home.join("skills"),
        old_skills: Vec::new(),
        old_guidance: vec![home.join("CLAUDE.md")],
        home,
    }
}
