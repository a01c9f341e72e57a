//! Kimi Work, a desktop app that writes Kimi Code's format.

use std::path::Path;

use super::format::DerivedFormat;
use crate::agents::api::{Agent, Discovery, EvidenceGrade, Format, IgnoreRule};
use crate::agents::builtin::kimi::{KimiFormat, PLANS, STREAMED_TEXT, ignored};

pub const KIMI_WORK: Agent = Agent {
    home: &["<app>/kimi-desktop/daimon-share/daimon/runtime/kimi-code/home"],
    stores: &["$DEJA_KIMI_WORK_ROOT", "<home>"],
    history_folders: &["sessions"],
    companion_files: ignored::COMPANION_FILES,
    ignored_files: &[
        ignored::STATE_FILES,
        ignored::COPIED_FILES,
        IgnoreRule::new("requests for titles", &["sessions/*/ctitle-*/**"]),
    ],
    memory_files: &[PLANS],
    streamed_text: STREAMED_TEXT,
    ..Agent::new(
        "kimi-work",
        "Kimi Work",
        &DerivedFormat {
            discover: Some(discover_conversations),
            ..DerivedFormat::based_on(&KimiFormat)
        },
        EvidenceGrade::Descriptions,
        "2026-08",
    )
};

/// Finds the user's conversations, and skips the sessions in which the app only has the model write
/// titles and summaries.
fn discover_conversations(store: &Path, discovery: &mut Discovery) {
    KimiFormat.discover(store, discovery);
    discovery
        .sources
        .retain(|source| source.id.starts_with("conv-"));
}
