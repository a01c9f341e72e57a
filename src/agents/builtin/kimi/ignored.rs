//! The records and files of Kimi Code that hold nothing for deja to read.

use crate::agents::api::IgnoreRule;

/// A message that is not a prompt is listed as `origin/` and the kind of its origin.
pub const RECORDS: &[IgnoreRule] = &[
    IgnoreRule::new(
        "copies of what other records hold",
        &[
            "agent.message.appended",
            "context.undone",
            "interaction.request",
            "interaction.resolved",
            "permission.record_approval_result",
            "prompt.*",
            "skill.activate",
            "subagent.*",
            "turn.prompt",
            "turn.steer",
        ],
    ),
    IgnoreRule::new(
        "the progress of turns and background work",
        &[
            "agent.switched",
            "agent.turn.*",
            "cron.*",
            "goal.*",
            "task.*",
            "turn.cancel",
            "turn.ended",
            "turn.step.*",
        ],
    ),
    IgnoreRule::new(
        "session settings",
        &[
            "config.update",
            "interruptionReminder.recorded",
            "mcp.tools_discovered",
            "metadata",
            "permission.rules.add",
            "permission.set_mode",
            "plan.revision",
            "plan_mode.*",
            "plugin.session_start",
            "profile.bind",
            "runtime.set_binding",
            "swarm_mode.*",
            "tools.*",
            "tower_mode.*",
        ],
    ),
    IgnoreRule::new(
        "the state of the model's context",
        &[
            "context.clear",
            "context.update_token_count",
            "context_size.measured",
            "full_compaction.*",
            "llm.request",
            "llm.tools_snapshot",
            "micro_compaction.apply",
            "token_counting.*",
        ],
    ),
    IgnoreRule::new("backups of edited files", &["file_history.*"]),
    IgnoreRule::new(
        "text that the client wrote",
        &[
            "origin/background_task",
            "origin/compaction_summary",
            "origin/cron_job",
            "origin/cron_missed",
            "origin/hook_result",
            "origin/injection",
            "origin/other",
            "origin/plugin_command",
            "origin/retry",
            "origin/skill_activation",
            "origin/system_trigger",
            "origin/task",
        ],
    ),
];

pub const STATE_FILES: IgnoreRule = IgnoreRule::new(
    "indexes, logs and session state",
    &[
        "sessions/.index-*/**",
        "sessions/*/*/{cron,logs,notify,session-meta,tasks,tool-policy}/**",
        "sessions/*/*/agents/*/{cron,plan}/**",
        "sessions/*/*/upcoming-goals.json",
    ],
);

pub const COPIED_FILES: IgnoreRule = IgnoreRule::new(
    "media and backups",
    &[
        "sessions/*/*/{attachments,blobs,media,media-originals}/**",
        "sessions/*/*/agents/*/{blobs,file-history,media}/**",
        "sessions/*/*/agents/*/wire.jsonl.bak",
    ],
);

/// The side files. A session in which nothing was said has `state.json` but no log.
pub const COMPANION_FILES: &[&str] = &[
    "sessions/*/*/state.json",
    "sessions/*/*/agents/*/{tasks,tool-results}/**",
];
