//! Reads Cursor. Its editor and its command line each have a database.
//!
//! Both also write transcripts, which lack the tools' output. On a remote host, the transcripts
//! are the only record of a session.

mod bubbles;
mod chats;
mod editor;
mod folders;
mod messages;
mod transcripts;

use crate::agents::api::wiring::{SHARED_SKILLS, Wiring, WiringEntry};
use crate::agents::api::{Agent, EvidenceGrade, GROUP_SEPARATOR};
use crate::agents::kit::mixed_stores::MixedFormat;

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
    (".vscdb", &editor::CursorEditorFormat),
    (chats::DATABASE_FILE, &chats::CursorCliFormat),
    (".jsonl", &transcripts::CursorTranscriptFormat),
]);
