//! The kinds of record in a rollout that deja does not use.

use serde::{Deserialize, Serialize};

use crate::agents::api::{Event, IgnoreRule};

pub const REPEATED: &str = "repeated in a response item";
pub const INJECTED: &str = "written by Codex in the user's name";

/// Older releases, and those that were asked for extended history, save more events than today's.
pub const IGNORED_RECORDS: &[IgnoreRule] = &[
    IgnoreRule::new(
        REPEATED,
        &[
            "event_msg/agent_message",
            "event_msg/collab_*",
            "event_msg/dynamic_tool_call_*",
            "event_msg/exec_command_*",
            "event_msg/exited_review_mode",
            "event_msg/image_generation_*",
            "event_msg/mcp_tool_call_*",
            "event_msg/patch_apply_*",
            "event_msg/plan_update",
            "event_msg/turn_diff",
            "event_msg/view_image_tool_call",
            "event_msg/web_search_*",
            "item/AgentMessage",
            "item/CollabAgentToolCall",
            "item/CommandExecution",
            "item/DynamicToolCall",
            "item/ExitedReviewMode",
            "item/FileChange",
            "item/HookPrompt",
            "item/ImageGeneration",
            "item/ImageView",
            "item/McpToolCall",
            "item/Plan",
            "item/WebSearch",
        ],
    ),
    IgnoreRule::new(
        "thinking",
        &[
            "event_msg/agent_reasoning*",
            "item/Reasoning",
            "response_item/reasoning",
        ],
    ),
    IgnoreRule::new(
        "instructions and tool definitions",
        &[
            "message/developer",
            "message/system",
            "response_item/additional_tools",
            "response_item/tool_search_output",
        ],
    ),
    IgnoreRule::new(
        "media and encrypted content",
        &[
            "content/encrypted_content",
            "content/input_audio",
            "content/input_file",
            "content/input_image",
            "response_item/compaction*",
            "response_item/context_compaction",
            "response_item/image_generation_call",
        ],
    ),
    IgnoreRule::new(
        "messages between agents",
        &[
            "event_msg/sub_agent_activity",
            "inter_agent_communication*",
            "item/SubAgentActivity",
            "response_item/agent_message",
        ],
    ),
    IgnoreRule::new(
        "session state and notices",
        &[
            "event_msg/context_compacted",
            "event_msg/entered_review_mode",
            "event_msg/error",
            "event_msg/guardian_*",
            "event_msg/item_started",
            "event_msg/task_started",
            "event_msg/thread_goal_updated",
            "event_msg/thread_settings_applied",
            "event_msg/turn_started",
            "event_msg/undo_*",
            "event_msg/warning",
            "item/ContextCompaction",
            "item/EnteredReviewMode",
            "item/Extension",
            "item/Sleep",
            "response_item/ghost_snapshot",
            "state",
            "world_state",
        ],
    ),
];

/// Accounts for a nested record that the reader has no use for.
pub fn unused(outer: &str, inner: &str) -> Event {
    Event::unused(&format!("{outer}/{inner}"), IGNORED_RECORDS)
}

/// Checks that each prompt that an event shows is also a response item, before or after it.
#[derive(Default, Serialize, Deserialize)]
pub struct PromptEchoes {
    /// An event has shown a prompt since the model last answered.
    has_event: bool,
    /// A response item has had a user's message since then.
    has_item: bool,
}

impl PromptEchoes {
    pub fn observe_event(&mut self) -> Event {
        self.has_event = true;
        Event::Ignored(REPEATED)
    }

    pub fn observe_item(&mut self) {
        self.has_item = true;
    }

    /// Reports the prompt that the model answers, if only an event had it.
    pub fn observe_answer(&mut self) -> Option<Event> {
        let seen = std::mem::take(self);
        (seen.has_event && !seen.has_item).then(|| Event::unknown("event_msg/user_message"))
    }
}
