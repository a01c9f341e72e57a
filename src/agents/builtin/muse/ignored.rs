//! Lists the records in Muse Code's logs that are not read.

use crate::agents::api::IgnoreRule;

/// The user's shell commands, answers to questions, a fork's copied turns and retracted runs are
/// not listed. They are not read either, so they must be reported.
pub const IGNORED_KINDS: &[IgnoreRule] = &[
    IgnoreRule::new(
        "settings",
        &[
            "run.model.configured",
            "runtime.model_*",
            "runtime.reasoning_effort_reconfigure",
            "runtime.session/security_mode",
            "session.login.completed",
        ],
    ),
    IgnoreRule::new(
        "progress of a turn",
        &[
            "approval_wait.*",
            "async.*",
            "command.invoked",
            "runtime.branch_seed.*",
            "runtime.command_intake.*",
            "runtime.retained_fact",
            "runtime.session.*",
            "runtime.session/approval",
            "runtime.session_*",
            "tool_batch.*",
            "run/goal_*",
            "run/hook_*",
            "run/inbox_*",
            "run/resource_usage_sampled",
            "run/run_fatal_error_classified",
            "run/terminal",
        ],
    ),
    IgnoreRule::new(
        "starts and ends of sessions",
        &[
            "session.end",
            "session.opened.observed",
            "session.resource_pressure.observed",
            "session.resumed",
            "session.side.*",
            "session.started",
            "session.startup_phases.observed",
            "session.subscription_entrypoint.impression",
        ],
    ),
    IgnoreRule::new(
        "coordination of subagents",
        &[
            "peer_message.*",
            "runtime.session/agent_tree_initialized",
            "runtime.session/task",
            "stream/task",
            "subagent.control.*",
            "run/task_*",
            "run/workflow_*",
        ],
    ),
    IgnoreRule::new(
        "repeated in another record",
        &[
            "runtime.user_intent.*",
            "run/todo_snapshot_updated",
            "run/tool_result_model_visible_content",
            "run/user_input_prompt_requested",
            "run/user_prompt_display",
        ],
    ),
    IgnoreRule::new(
        "requests to the model",
        &[
            "run/context_*",
            "run/model_*",
            "run/provider_request_options_configured",
            "run/tool_results_cleared",
        ],
    ),
    IgnoreRule::new(
        "text that the client wrote",
        &[
            "reminder.*",
            "run/memory_reminder_*",
            "run/reminder_*",
            "run/skill_*",
        ],
    ),
    IgnoreRule::new("thinking", &["run/reasoning_*"]),
];
