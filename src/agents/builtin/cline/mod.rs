//! Cline, and the extensions that were forked from it. Cline has since moved to a store of its own
//! making, and Kilo Code to opencode's.

mod sessions;
mod tasks;
mod xml;

use super::opencode::OpenCode;
use crate::agents::api::store_paths::AND;
use crate::agents::api::wiring::{Part, SHARED_SKILLS, Wiring};
use crate::agents::kit::mixed_stores::Mixed;
use crate::agents::{Grade, Harness};
use sessions::Sessions;
use tasks::Tasks;

pub const CLINE: Harness = Harness {
    home: &["$CLINE_DATA_DIR", "$CLINE_DIR/data", "~/.cline/data"],
    stores: &[
        "$DEJA_CLINE_ROOT",
        "$CLINE_SESSION_DATA_DIR",
        "<home>/sessions",
        AND,
        "$DEJA_CLINE_ROOTS/tasks",
        "<code>/globalStorage/saoudrizwan.claude-dev/tasks",
        "<home>/tasks",
    ],
    resume: &["cline", "--id", "{id}"],
    start: &["cline", "--tui", "{prompt}"],
    wiring: Wiring::tool(
        &[Part::usual(&[
            "<code>/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json",
            "<home>/settings/cline_mcp_settings.json",
        ])],
        SHARED_SKILLS,
    ),
    ..Harness::new("cline", "Cline", &OF_CLINE, Grade::Recorded, "3.0.76")
};

pub const ROO: Harness = Harness {
    home: &["~/.roo"],
    stores: &[
        "$DEJA_ROO_ROOTS/tasks",
        "<code>/globalStorage/rooveterinaryinc.roo-cline/tasks",
        AND,
        "$DEJA_ROO_CLI_ROOT/tasks",
        "~/.vscode-mock/global-storage/tasks",
    ],
    wiring: Wiring::tool(
        &[Part::usual(&[
            "<code>/globalStorage/rooveterinaryinc.roo-cline/settings/mcp_settings.json",
        ])],
        SHARED_SKILLS,
    ),
    ..Harness::new("roo", "Roo Code", &Tasks, Grade::Source, "3.52.1")
};

pub const KILO: Harness = Harness {
    home: &["<data>/kilo"],
    stores: &[
        "$DEJA_KILO_DB",
        "$KILO_DB",
        "<home>",
        AND,
        "$DEJA_KILO_ROOTS/tasks",
        "<code>/globalStorage/kilocode.kilo-code/tasks",
    ],
    resume: &["kilo", "--session", "{id}"],
    start: &["kilo", "--prompt", "{prompt}"],
    wiring: Wiring::tool(
        &[Part::server(
            &["<config>/kilo/kilo.jsonc", "<config>/kilo/kilo.json"],
            super::opencode::SERVER,
        )],
        SHARED_SKILLS,
    ),
    ..Harness::new("kilocode", "Kilo Code", &OF_KILO, Grade::Recorded, "7.7.9")
};

const OF_CLINE: Mixed = Mixed(&[(sessions::ENDING, &Sessions), (tasks::FILE, &Tasks)]);
const OF_KILO: Mixed = Mixed(&[("", &OpenCode), (tasks::FILE, &Tasks)]);
