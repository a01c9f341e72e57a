//! Cursor. Its editor and its command line each have a database, and both also write transcripts
//! that lack the tools' output. On a remote host those are all there is.

mod bubbles;
mod chats;
mod editor;
mod folders;
mod transcripts;

use crate::agents::api::store_paths::GROUP_SEPARATOR;
use crate::agents::api::wiring::{SHARED_SKILLS, Wiring, WiringEntry};
use crate::agents::kit::mixed_stores::MixedFormat;
use crate::agents::{Agent, EvidenceGrade};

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
    (".vscdb", &editor::Editor),
    (chats::FILE, &chats::Chats),
    (".jsonl", &transcripts::Transcripts),
]);
