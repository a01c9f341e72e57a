//! Lists the records and files of Copilot CLI that hold no conversation. The record types are those
//! of the event schemas in its npm packages.

use crate::agents::api::IgnoreRule;

pub const RECORDS: &[IgnoreRule] = &[
    IgnoreRule::new("thinking", &["assistant.reasoning"]),
    IgnoreRule::new(
        "instructions for the model",
        &["system.message", "system.notification", "skill.*", "hook.*"],
    ),
    IgnoreRule::new(
        "repeated in another record",
        &[
            "assistant.message_delta",
            "assistant.message_start",
            "assistant.reasoning_delta",
            "assistant.streaming_delta",
            "assistant.tool_call_delta",
            "assistant.usage",
            "external_tool.*",
            "model.*",
            "pending_messages.modified",
            "session.shutdown",
            "session.task_complete",
            "session.usage_checkpoint",
            "tool.execution_partial_result",
            "tool.execution_progress",
            "tool.execution_start",
            "user_input.*",
        ],
    ),
    IgnoreRule::new(
        "progress and notices",
        &[
            "abort",
            "assistant.fusion_*",
            "assistant.idle",
            "assistant.intent",
            "assistant.server_tool_progress",
            "assistant.turn_end",
            "assistant.turn_start",
            "command.*",
            "mcp_app.*",
            "sampling.*",
            "session.background_tasks_changed",
            "session.compaction_start",
            "session.completion_receipt",
            "session.context_cleared",
            "session.custom_notification",
            "session.error",
            "session.fusion_*",
            "session.handoff",
            "session.idle",
            "session.indexed_search",
            "session.info",
            "session.snapshot_rewind",
            "session.truncation",
            "session.usage_info",
            "session.warning",
            "subagent.*",
            "tool_search.*",
            "workflow.*",
        ],
    ),
    IgnoreRule::new(
        "settings and permissions",
        &[
            "auto_mode_switch.*",
            "capabilities.changed",
            "commands.changed",
            "elicitation.*",
            "exit_plan_mode.*",
            "mcp.*",
            "permission.*",
            "session.auto_*",
            "session.autopilot_objective_changed",
            "session.custom_agents_updated",
            "session.extensions*",
            "session.managed_settings_*",
            "session.mcp_*",
            "session.mode_*",
            "session.model_*",
            "session.permission*",
            "session.remote_steerable_changed",
            "session.schedule_*",
            "session.session_limits_changed",
            "session.skills_loaded",
            "session.tools_updated",
            "session_limits_exhausted.*",
        ],
    ),
    IgnoreRule::new(
        "interface state",
        &[
            "session.binary_asset",
            "session.canvas.*",
            "session.plan_changed",
            "session.todos_changed",
            "session.workspace_file_changed",
            "ui.*",
        ],
    ),
];

/// These are entries of the timeline in a session from before 0.0.342.
pub const TIMELINE_ENTRIES: &[IgnoreRule] = &[
    IgnoreRule::new("thinking", &["reasoning"]),
    IgnoreRule::new("progress and notices", &["error", "info", "warning"]),
];

pub const FILES: &[IgnoreRule] = &[
    IgnoreRule::new(
        "the agent's working files",
        &["*/{files,research}/**", "*/plan.md", "*/session.db"],
    ),
    IgnoreRule::new(
        "checkpoints",
        &["*/{checkpoints,rewind-snapshots,rewind-file-snapshots}/**"],
    ),
    IgnoreRule::new("interface state", &["*/vscode.*.json"]),
];
