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

use crate::agents::api::wiring::{SHARED_SKILLS, Wiring, WiringEntry};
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
    wiring: Wiring::without_hooks(
        &[WiringEntry::standard_server(&["<home>/mcp.json"])],
        SHARED_SKILLS,
    ),
    ..Agent::new(
        "cursor",
        "Cursor",
        &FORMAT,
        EvidenceGrade::Descriptions,
        "3.7, CLI 2026.09",
    )
};

const FORMAT: MixedFormat = MixedFormat(&[
    (editor::DATABASE_FILE, &editor::CursorEditorFormat),
    (".vscdb", &workspace_chats::CursorWorkspaceFormat),
    (chats::DATABASE_FILE, &chats::CursorCliFormat),
    (".jsonl", &transcripts::CursorTranscriptFormat),
    (".txt", &transcripts::CursorTextTranscriptFormat),
]);
