//! Relatives of Qwen Code and of Kimi Code.

use super::Variant;
use crate::agents::builtin::kimi::Kimi;
use crate::agents::builtin::qwen::Qwen;
use crate::agents::{Format, Grade, Harness};

pub const GIGACODE: Harness = Harness {
    home: &["$GIGACODE_HOME", "~/.gigacode"],
    stores: &["$DEJA_GIGACODE_ROOT", "<home>"],
    resume: &["gigacode", "-r", "{id}"],
    ..Harness::new(
        "gigacode",
        "GigaCode CLI",
        &Qwen,
        Grade::Descriptions,
        "26.11.141",
    )
};

pub const KIMI_WORK: Harness = Harness {
    home: &["<app>/kimi-desktop/daimon-share/daimon/runtime/kimi-code/home"],
    stores: &["$DEJA_KIMI_WORK_ROOT", "<home>"],
    ..Harness::new(
        "kimi-work",
        "Kimi Work",
        &Variant {
            discover: Some(|store, found| {
                Kimi.discover(store, found);
                // In the others the app has the model write titles and summaries.
                found
                    .sources
                    .retain(|source| source.id.starts_with("conv-"));
            }),
            ..Variant::of(&Kimi)
        },
        Grade::Descriptions,
        "2026-08",
    )
};
