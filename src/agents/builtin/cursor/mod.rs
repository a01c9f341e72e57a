//! Cursor. Its editor and its command line each have a database, and both also write transcripts
//! that lack the tools' output. On a remote host those are all there is.

mod bubbles;
mod chats;
mod editor;
mod folders;
mod transcripts;

use crate::agents::api::store_paths::AND;
use crate::agents::api::wiring::{Part, SHARED_SKILLS, Wiring};
use crate::agents::kit::mixed_stores::Mixed;
use crate::agents::{Grade, Harness};

pub const AGENT: Harness = Harness {
    home: &["$CURSOR_CONFIG_DIR", "~/.cursor"],
    stores: &[
        "$DEJA_CURSOR_ROOT",
        "<app>/Cursor/User",
        AND,
        "$DEJA_CURSOR_CLI_ROOT",
        "<home>",
        "linux:<config>/cursor",
    ],
    resume: &["cursor-agent", "--resume", "{id}"],
    start: &["cursor-agent", "{prompt}"],
    wiring: Wiring::tool(&[Part::usual(&["<home>/mcp.json"])], SHARED_SKILLS),
    ..Harness::new(
        "cursor",
        "Cursor",
        &FORMAT,
        Grade::Descriptions,
        "3.7, CLI 2026.09",
    )
};

const FORMAT: Mixed = Mixed(&[
    (".vscdb", &editor::Editor),
    (chats::FILE, &chats::Chats),
    (".jsonl", &transcripts::Transcripts),
]);
