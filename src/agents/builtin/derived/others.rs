//! Relatives of Qwen Code and of Kimi Code.

use super::DerivedFormat;
use crate::agents::builtin::kimi::KimiFormat;
use crate::agents::builtin::qwen::Qwen;
use crate::agents::{Agent, EvidenceGrade, Format};

pub const GIGACODE: Agent = Agent {
    home: &["$GIGACODE_HOME", "~/.gigacode"],
    stores: &["$DEJA_GIGACODE_ROOT", "<home>"],
    resume_template: &["gigacode", "-r", "{id}"],
    ..Agent::new(
        "gigacode",
        "GigaCode CLI",
        &Qwen,
        EvidenceGrade::Descriptions,
        "26.11.141",
    )
};

pub const KIMI_WORK: Agent = Agent {
    home: &["<app>/kimi-desktop/daimon-share/daimon/runtime/kimi-code/home"],
    stores: &["$DEJA_KIMI_WORK_ROOT", "<home>"],
    ..Agent::new(
        "kimi-work",
        "Kimi Work",
        &DerivedFormat {
            discover: Some(|store, found| {
                KimiFormat.discover(store, found);
                // In the others the app has the model write titles and summaries.
                found
                    .sources
                    .retain(|source| source.id.starts_with("conv-"));
            }),
            ..DerivedFormat::of(&KimiFormat)
        },
        EvidenceGrade::Descriptions,
        "2026-08",
    )
};
