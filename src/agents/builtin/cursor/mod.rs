//! Reads Cursor. Its editor and its command line each have a database.
//!
//! Both also write transcripts, which lack the tools' output. On a remote host, the transcripts
//! are the only record of a session.

mod bubbles;
mod chats;
mod editor;
mod folders;
mod messages;
mod prompts;
mod text_transcript;
mod transcripts;
mod workspace_chats;

use crate::agents::api::wiring::{
    Hook, HookDialect, HookGroups, HookShell, ReplyFormat, SHARED_SKILLS, Wiring, WiringEntry,
};
use crate::agents::api::{
    Agent, EvidenceGrade, GROUP_SEPARATOR, IgnoreRule, MemoryLocation, MemoryOwner,
};
use crate::agents::kit::mixed_stores::MixedFormat;
use crate::model::MemoryKind;

pub const AGENT: Agent = Agent {
    home: &["$CURSOR_CONFIG_DIR", "~/.cursor"],
    stores: &[
        "$DEJA_CURSOR_ROOT",
        "<app>/Cursor/User",
        GROUP_SEPARATOR,
        "$DEJA_CURSOR_CLI_ROOT",
        "<home>",
        "linux:<config>/cursor",
    ],
    history_folders: &["chats", "projects/*/agent-transcripts"],
    companion_files: &["chats/*/*/meta.json"],
    ignored_files: &[IgnoreRule::new(
        "input history",
        &["chats/**/prompt_history.json"],
    )],
    memory_files: &[MemoryLocation {
        kind: MemoryKind::Plan,
        root: "<home>",
        folder: "plans",
        files: "*.plan.md",
        owner: MemoryOwner::Unknown,
    }],
    resume_template: &["cursor-agent", "--resume", "{id}"],
    prompt_template: &["cursor-agent", "{prompt}"],
    wiring: WIRING,
    ..Agent::new(
        "cursor",
        "Cursor",
        &FORMAT,
        EvidenceGrade::Descriptions,
        "3.7, CLI 2026.09",
    )
};

const WIRING: Wiring = Wiring {
    mcp: &[WiringEntry::standard_server(&["<home>/mcp.json"])],
    hooks: &[WiringEntry::json_hooks(
        &["<home>/hooks.json"],
        HookGroups {
            has_version: true,
            ..HookGroups::FLAT
        },
        HOOKS,
    )
    .with_windows_shell(HookShell::PowerShell)],
    dialect: Some(&HookDialect {
        marker_field: "cursor_version",
        session_id: Some("/conversation_id"),
        directory: Some("/workspace_roots/0"),
        reply: ReplyFormat::SnakeCaseJson,
        ..HookDialect::STANDARD
    }),
    skills: SHARED_SKILLS,
    ..Wiring::NONE
};

/// These have no flags, because Cursor also loads Claude Code's hooks and skips only a command that
/// is identical to one of its own.
const HOOKS: &[Hook] = &[
    Hook::on("sessionStart", "hook-context"),
    Hook::on("beforeSubmitPrompt", "hook-prompt"),
    Hook::on("postToolUse", "hook-tool-after"),
    Hook::on("preCompact", "hook-precompact"),
    Hook::on("stop", "hook-stop"),
    Hook::on("sessionEnd", "hook-session-end"),
];

const FORMAT: MixedFormat = MixedFormat(&[
    (editor::DATABASE_FILE, &editor::CursorEditorFormat),
    (".vscdb", &workspace_chats::CursorWorkspaceFormat),
    (chats::DATABASE_FILE, &chats::CursorCliFormat),
    (".jsonl", &transcripts::CursorTranscriptFormat),
    (".txt", &transcripts::CursorTextTranscriptFormat),
]);
