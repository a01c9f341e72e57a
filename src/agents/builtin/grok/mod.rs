//! Reads two unrelated agents that both keep their history in `~/.grok`: Grok Build, which has a
//! folder for each session, and the community's Grok CLI, which has the database `grok.db`.

mod chat_history;
mod prompts;
mod rows;
mod session_folders;
mod updates;

use crate::agents::api::wiring::{
    EntryFormat, Hook, HookDialect, HookGroups, HookShell, SHARED_SKILLS, Wiring, WiringEntry,
};
use crate::agents::api::{Agent, EvidenceGrade, GROUP_SEPARATOR, IgnoreRule};
use crate::agents::kit::mixed_stores::MixedFormat;
use crate::redact::StreamedText;

pub const AGENT: Agent = Agent {
    home: &["$GROK_HOME", "~/.grok"],
    stores: &[
        "$DEJA_GROK_ROOT/sessions",
        "<home>/sessions",
        GROUP_SEPARATOR,
        "$DEJA_GROK_DB",
        "$DEJA_GROK_ROOT/grok.db",
        "<home>/grok.db",
    ],
    resume_template: &["grok", "--resume", "{id}"],
    prompt_template: &["grok", "{prompt}"],
    wiring: WIRING,
    streamed_text: STREAMED_TEXT,
    ignored_files: IGNORED_FILES,
    ..Agent::new("grok", "Grok", &FORMAT, EvidenceGrade::Recorded, "1.0.41")
};

const WIRING: Wiring = Wiring {
    mcp: &[WiringEntry {
        file: &["<home>/config.toml"],
        format: EntryFormat::TomlServer("mcp_servers", None),
    }],
    hooks: &[
        WiringEntry::json_hooks(&["<home>/hooks/deja.json"], HookGroups::STANDARD, HOOKS)
            .with_windows_shell(HookShell::PowerShell),
    ],
    dialect: Some(&HookDialect {
        marker_field: "workspaceRoot",
        discards_reply_on: &["SessionStart", "UserPromptSubmit"],
        ..HookDialect::STANDARD
    }),
    skills: SHARED_SKILLS,
    ..Wiring::NONE
};

/// Grok takes context from a hook only after a tool call, so the overview comes with the first one.
const HOOKS: &[Hook] = &[
    Hook::on("PostToolUse", "hook-context --once"),
    Hook::on("PostToolUse", "hook-tool-after"),
    Hook::on("PreCompact", "hook-precompact"),
    Hook::on("Stop", "hook-stop"),
    Hook::on("StopFailure", "hook-stop"),
    Hook::on("SessionEnd", "hook-session-end"),
];

const IGNORED_FILES: &[IgnoreRule] = &[
    IgnoreRule::new(
        "repeated in the session's log",
        &[
            "*/prompt_history.jsonl",
            "*/*/chat_history.jsonl*",
            "*/*/compaction/**",
            "*/*/compaction_checkpoints/**",
            "*/*/compaction_requests/**",
            "*/*/recap_requests/**",
            "*/*/prompts/**",
            "*/*/subagents/**",
            "*/*/terminal/**",
        ],
    ),
    IgnoreRule::new(
        "totals of the token counts in the session's log",
        &["*/*/usage.json"],
    ),
    IgnoreRule::new("search index", &["session_search.sqlite"]),
    IgnoreRule::new("empty log", &["*/*/updates.jsonl"]),
    IgnoreRule::new(
        "session state",
        &[
            "*/.cwd",
            "*/*.toml",
            "*/*/announcement_state.json",
            "*/*/events.jsonl",
            "*/*/feedback.jsonl",
            "*/*/goal/**",
            "*/*/hunk_records.jsonl",
            "*/*/last_recap_main_turn",
            "*/*/plan.json",
            "*/*/plan.md",
            "*/*/plan_mode.json",
            "*/*/prompt_context.json",
            "*/*/resources_state.json",
            "*/*/rewind_points.jsonl",
            "*/*/signals.json",
            "*/*/summary.json",
            "*/*/system_prompt.txt",
            "*/*/title_refresh_idx",
            "*/*/tool_definitions.json",
            "*/*/tool_state.json",
            "*/*/workflows/**",
        ],
    ),
    IgnoreRule::new(
        "attachment or download",
        &[
            "*/*/assets/**",
            "*/*/downloads/**",
            "*/*/images/**",
            "*/*/mcp/**",
            "*/*/videos/**",
            "*/*/web_fetch/**",
        ],
    ),
];

/// Prompts, replies and thoughts come in chunks. A running command reports either what it has just
/// printed or all of its output so far.
const STREAMED_TEXT: &[StreamedText] = &[
    StreamedText::deltas(&["user_message_chunk"], &["update.content.text"]).ending_at(&[
        "agent_message_chunk",
        "tool_call",
        "turn_completed",
    ]),
    StreamedText::deltas(&["agent_message_chunk"], &["update.content.text"])
        .ending_at(&["user_message_chunk", "tool_call"]),
    StreamedText::deltas(&["agent_thought_chunk"], &["update.content.text"])
        .ending_at(&["user_message_chunk", "tool_call"]),
    StreamedText::deltas(&["output_delta"], &["rawOutput.output_delta"])
        .identified_by("toolCallId"),
    StreamedText::cumulative(
        &["tool_call_update"],
        &[
            "rawOutput.output",
            "rawOutput.output_for_prompt",
            "content.content.text",
        ],
    ),
];

const FORMAT: MixedFormat = MixedFormat(&[
    (".jsonl", &session_folders::GrokBuildFormat),
    ("", &rows::GROK_CLI_FORMAT),
]);
