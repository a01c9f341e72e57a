//! Reads opencode's sessions: from its SQLite database, and from the JSON files that it wrote
//! before 1.2.

mod database;
mod reader;
mod resume;
mod rows;
mod session_message;
mod storage;

use crate::agents::api::wiring::{EntryFormat, JsonServer, SHARED_SKILLS, Wiring, WiringEntry};
use crate::agents::api::{Agent, EvidenceGrade, IgnoreRule, MemoryLocation, MemoryOwner};
use crate::agents::kit::mixed_stores::MixedFormat;
use crate::model::MemoryKind;
pub use database::{OpenCodeFormat, extract_session_rows};
use storage::JsonStorageFormat;

pub const AGENT: Agent = Agent {
    home: &["<data>/opencode"],
    stores: &["$DEJA_OPENCODE_DB", "$OPENCODE_DB", "<home>"],
    resume_template: &["opencode", "--session", "{id}"],
    prompt_template: &["opencode", "--prompt", "{prompt}"],
    resumer: Some(&OpenCodeFormat),
    wiring: WIRING,
    history_folders: &["storage", "project/*/storage"],
    companion_files: &[
        "storage/session/*/*.json",
        "storage/message/**",
        "storage/part/**",
        "project/*/storage/session/info/*.json",
        "project/*/storage/session/message/**",
        "project/*/storage/session/part/**",
    ],
    ignored_files: IGNORED_FILES,
    memory_files: MEMORY_FILES,
    ..Agent::new(
        "opencode",
        "opencode",
        &FORMAT,
        EvidenceGrade::Recorded,
        "1.19.5",
    )
};

const MEMORY_FILES: &[MemoryLocation] = &[
    MemoryLocation {
        root: "<config>/opencode",
        ..MemoryLocation::instructions("AGENTS.md")
    },
    MemoryLocation {
        kind: MemoryKind::Plan,
        root: "<home>",
        folder: "plans",
        files: "*.md",
        owner: MemoryOwner::Unknown,
    },
];

/// The JSON files remain after opencode has imported them, so the database is preferred.
const FORMAT: MixedFormat = MixedFormat(&[("", &OpenCodeFormat), (".json", &JsonStorageFormat)]);

const IGNORED_FILES: &[IgnoreRule] = &[
    IgnoreRule::new(
        "application state",
        &[
            "storage/migration",
            "storage/project/**",
            "storage/permission/**",
            "storage/share/**",
            "storage/session_share/**",
            "project/*/storage/migration",
            "project/*/storage/session/share/**",
        ],
    ),
    IgnoreRule::new(
        "repeated in the session's tool calls",
        &["storage/session_diff/**", "storage/todo/**"],
    ),
    IgnoreRule::new(
        "plugin state",
        &[
            "storage/agent-usage-reminder/**",
            "storage/directory-agents/**",
            "storage/directory-readme/**",
            "storage/interactive-bash-session/**",
            "storage/rules-injector/**",
            "storage/plugin/**",
        ],
    ),
];

/// The entry that registers deja's MCP server in opencode's config.
pub const MCP_SERVER: JsonServer = JsonServer {
    template: r#"{"type": "local", "command": [{deja}, "mcp"]}"#,
    ..JsonServer::in_settings(&["mcp"])
};

const WIRING: Wiring = Wiring {
    mcp: &[WiringEntry {
        file: &[
            "<config>/opencode/opencode.jsonc",
            "<config>/opencode/opencode.json",
        ],
        format: EntryFormat::JsonServer(MCP_SERVER),
    }],
    hooks: &[WiringEntry {
        file: &["<config>/opencode/plugins/deja.js"],
        format: EntryFormat::WholeFile("//", include_str!("plugin.js")),
    }],
    skills: SHARED_SKILLS,
    legacy_guidance: &["<config>/opencode/AGENTS.md"],
    ..Wiring::NONE
};
