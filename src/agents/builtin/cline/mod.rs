//! Cline, and the extensions that were forked from it. Cline has since moved to a store of its own
//! making, and Kilo Code to opencode's.

mod sessions;
mod tasks;
mod xml;

use super::opencode::OpenCode;
use crate::agents::api::store_paths::GROUP_SEPARATOR;
use crate::agents::api::wiring::{SHARED_SKILLS, Wiring, WiringEntry};
use crate::agents::kit::mixed_stores::MixedFormat;
use crate::agents::{Agent, EvidenceGrade};
use sessions::Sessions;
use tasks::Tasks;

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
        &OF_CLINE,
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
    ..Agent::new("roo", "Roo Code", &Tasks, EvidenceGrade::Source, "3.52.1")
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
            super::opencode::SERVER,
        )],
        SHARED_SKILLS,
    ),
    ..Agent::new(
        "kilocode",
        "Kilo Code",
        &OF_KILO,
        EvidenceGrade::Recorded,
        "7.7.9",
    )
};

const OF_CLINE: MixedFormat = MixedFormat(&[(sessions::ENDING, &Sessions), (tasks::FILE, &Tasks)]);
const OF_KILO: MixedFormat = MixedFormat(&[("", &OpenCode), (tasks::FILE, &Tasks)]);
