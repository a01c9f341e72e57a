//! Kiro, whose editor, terminal interface and headless runs each have a store.

mod editor;
mod headless;
mod terminal;

use crate::agents::api::store_paths::AND;
use crate::agents::api::wiring::{OWN_SKILLS, Part, Wiring};
use crate::agents::kit::mixed_stores::Mixed;
use crate::agents::{Grade, Harness};

pub const AGENT: Harness = Harness {
    home: &["~/.kiro"],
    stores: &[
        "$DEJA_KIRO_ROOT",
        "<home>/sessions",
        AND,
        "$DEJA_KIRO_DB",
        "<local>/kiro-cli",
    ],
    resume: &["kiro-cli", "chat", "--resume-id", "{id}"],
    start: &["kiro-cli", "chat", "{prompt}"],
    wiring: Wiring::tool(&[Part::usual(&["<home>/settings/mcp.json"])], OWN_SKILLS),
    ..Harness::new("kiro", "Kiro", &FORMAT, Grade::Descriptions, "CLI 2.22")
};

const FORMAT: Mixed = Mixed(&[
    (editor::LOG, &editor::Editor),
    (".jsonl", &terminal::Terminal),
    ("", &headless::DATABASE),
]);
