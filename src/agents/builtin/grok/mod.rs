//! Reads two unrelated agents that both keep their history in `~/.grok`: Grok Build, which has a
//! folder for each session, and the community's Grok CLI, which has the database `grok.db`.

mod rows;
mod session_folders;
mod updates;

use crate::agents::api::wiring::{EntryFormat, SHARED_SKILLS, Wiring, WiringEntry};
use crate::agents::api::{Agent, EvidenceGrade, GROUP_SEPARATOR};
use crate::agents::kit::mixed_stores::MixedFormat;

pub const AGENT: Agent = Agent {
    home: &["$GROK_HOME", "~/.grok"],
    stores: &[
        "$DEJA_GROK_ROOT/sessions",
        "<home>/sessions",
        GROUP_SEPARATOR,
        "$DEJA_GROK_DB",
        "$DEJA_GROK_ROOT/grok.db",
        "<home>/grok.db",
    ],
    resume_template: &["grok", "--resume", "{id}"],
    prompt_template: &["grok", "{prompt}"],
    wiring: Wiring::without_hooks(
        &[WiringEntry {
            file: &["<home>/config.toml"],
            format: EntryFormat::TomlServer("mcp_servers", ""),
        }],
        SHARED_SKILLS,
    ),
    ..Agent::new("grok", "Grok", &FORMAT, EvidenceGrade::Recorded, "1.0.41")
};

const FORMAT: MixedFormat = MixedFormat(&[
    (session_folders::LOG_FILE, &session_folders::GrokBuildFormat),
    ("", &rows::GROK_CLI_FORMAT),
]);
