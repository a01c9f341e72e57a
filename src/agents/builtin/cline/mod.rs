//! Reads Cline and the two extensions that were forked from it, Roo Code and Kilo Code.
//!
//! All three began with the task folders that [`tasks`] reads. Cline has since moved to the store
//! that [`sessions`] reads, and Kilo Code to opencode's database.

mod sessions;
mod task_reader;
mod tasks;
mod xml;

use super::opencode::OpenCodeFormat;
use crate::agents::api::wiring::{SHARED_SKILLS, Wiring, WiringEntry};
use crate::agents::api::{Agent, EvidenceGrade, GROUP_SEPARATOR};
use crate::agents::kit::mixed_stores::MixedFormat;
use sessions::ClineSessionFormat;
use tasks::ClineTaskFormat;

pub const CLINE: Agent = Agent {
    home: &["$CLINE_DATA_DIR", "$CLINE_DIR/data", "~/.cline/data"],
    stores: &[
        "$DEJA_CLINE_ROOT",
        "$CLINE_SESSION_DATA_DIR",
        "<home>/sessions",
        GROUP_SEPARATOR,
        "$DEJA_CLINE_ROOTS/tasks",
        "<code>/globalStorage/saoudrizwan.claude-dev/tasks",
        "<home>/tasks",
    ],
    resume_template: &["cline", "--id", "{id}"],
    prompt_template: &["cline", "--tui", "{prompt}"],
    wiring: Wiring::without_hooks(
        &[WiringEntry::standard_server(&[
            "<code>/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json",
            "<home>/settings/cline_mcp_settings.json",
        ])],
        SHARED_SKILLS,
    ),
    ..Agent::new(
        "cline",
        "Cline",
        &CLINE_FORMAT,
        EvidenceGrade::Recorded,
        "3.0.76",
    )
};

pub const ROO: Agent = Agent {
    home: &["~/.roo"],
    stores: &[
        "$DEJA_ROO_ROOTS/tasks",
        "<code>/globalStorage/rooveterinaryinc.roo-cline/tasks",
        GROUP_SEPARATOR,
        "$DEJA_ROO_CLI_ROOT/tasks",
        "~/.vscode-mock/global-storage/tasks",
    ],
    wiring: Wiring::without_hooks(
        &[WiringEntry::standard_server(&[
            "<code>/globalStorage/rooveterinaryinc.roo-cline/settings/mcp_settings.json",
        ])],
        SHARED_SKILLS,
    ),
    ..Agent::new(
        "roo",
        "Roo Code",
        &ClineTaskFormat,
        EvidenceGrade::Source,
        "3.52.1",
    )
};

pub const KILO: Agent = Agent {
    home: &["<data>/kilo"],
    stores: &[
        "$DEJA_KILO_DB",
        "$KILO_DB",
        "<home>",
        GROUP_SEPARATOR,
        "$DEJA_KILO_ROOTS/tasks",
        "<code>/globalStorage/kilocode.kilo-code/tasks",
    ],
    resume_template: &["kilo", "--session", "{id}"],
    prompt_template: &["kilo", "--prompt", "{prompt}"],
    wiring: Wiring::without_hooks(
        &[WiringEntry::json_server(
            &["<config>/kilo/kilo.jsonc", "<config>/kilo/kilo.json"],
            super::opencode::MCP_SERVER,
        )],
        SHARED_SKILLS,
    ),
    ..Agent::new(
        "kilocode",
        "Kilo Code",
        &KILO_FORMAT,
        EvidenceGrade::Recorded,
        "7.7.9",
    )
};

const CLINE_FORMAT: MixedFormat = MixedFormat(&[
    (sessions::MESSAGES_SUFFIX, &ClineSessionFormat),
    (tasks::CONVERSATION_FILE, &ClineTaskFormat),
]);

const KILO_FORMAT: MixedFormat = MixedFormat(&[
    ("", &OpenCodeFormat),
    (tasks::CONVERSATION_FILE, &ClineTaskFormat),
]);
