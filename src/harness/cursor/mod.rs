//! Cursor. Its editor and its command line each have a database, and both also write transcripts
//! that lack the tools' output. On a remote host those are all there is.

mod bubbles;
mod chats;
mod editor;
mod folders;
mod transcripts;

use super::mixed::Mixed;
use super::place::AND;
use super::wiring::{Part, SHARED_SKILLS, Wiring};
use super::{Grade, Harness};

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
