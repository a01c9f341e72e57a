//! Lists the records and the blocks of content in DeepSeek Harness's logs that are not read.

use crate::agents::api::IgnoreRule;

/// The kinds of records, and with the prefix `content/` of blocks, that hold no conversation.
pub const IGNORED_KINDS: &[IgnoreRule] = &[
    IgnoreRule::new(
        "settings",
        &[
            "agent-preset/selected",
            "approval/policy",
            "model/selection",
            "permission/preset",
            "plan/mode",
            "sandbox/mode",
        ],
    ),
    IgnoreRule::new(
        "progress of a turn",
        &[
            "approval/asked",
            "approval/decided",
            "assistant/attempt",
            "command/done",
            "compaction/start",
            "compaction/end",
            "hook/*",
            "job/*",
            "llm/retry*",
            "session/end-seed",
            "step/end",
            "turn/*",
        ],
    ),
    IgnoreRule::new(
        "repeated in another record",
        &[
            "agent/inbox/spliced",
            "assistant/chunk",
            "content/tool-call",
            "deliverables/presented",
            "goal/change",
            "schedule/change",
            "todo/write",
            "tool-call-chunks",
            "tool/code-dispatch-start",
            "tool/ptc-dispatch-start",
            "workspace/changes",
        ],
    ),
    IgnoreRule::new(
        "requests to the model",
        &[
            "developer/message",
            "request/*",
            "session/title-llm-request",
            "system/message",
            "web/deepseek-search-llm-request",
        ],
    ),
    IgnoreRule::new(
        "changes to the model's context",
        &["compaction/prune", "image/offload"],
    ),
    IgnoreRule::new(
        "coordination of subagents",
        &[
            "subagent/*",
            "subagent-name/bound",
            "team/*",
            "tool-workflow/*",
        ],
    ),
    IgnoreRule::new(
        "feedback to the vendor",
        &["feedback/*", "session-log-deepseek/delivery-accepted"],
    ),
    IgnoreRule::new("thinking", &["content/reasoning", "reasoning-chunks"]),
    IgnoreRule::new("attachments", &["content/image", "content/file"]),
];
