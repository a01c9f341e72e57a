//! GigaCode CLI, which writes Qwen Code's format.

use crate::agents::api::{Agent, EvidenceGrade};
use crate::agents::builtin::qwen::{HISTORY_FOLDERS, IGNORED_FILES, Qwen};

pub const GIGACODE: Agent = Agent {
    home: &["$GIGACODE_HOME", "~/.gigacode"],
    stores: &["$DEJA_GIGACODE_ROOT", "<home>"],
    history_folders: HISTORY_FOLDERS,
    ignored_files: IGNORED_FILES,
    resume_template: &["gigacode", "-r", "{id}"],
    ..Agent::new(
        "gigacode",
        "GigaCode CLI",
        &Qwen,
        EvidenceGrade::Descriptions,
        "26.11.141",
    )
};
