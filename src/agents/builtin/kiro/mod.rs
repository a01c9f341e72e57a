//! Reads Kiro, whose editor, terminal interface and headless runs each have their own store.

mod editor;
mod headless;
mod terminal;

use crate::agents::api::wiring::{
    EntryFormat, Hook, HookConfig, HookFormat, HookShell, OWN_SKILLS, Wiring, WiringEntry,
};
use crate::agents::api::{Agent, EvidenceGrade, GROUP_SEPARATOR, IgnoreRule};
use crate::agents::kit::mixed_stores::MixedFormat;
use crate::redact::StreamedText;

pub const AGENT: Agent = Agent {
    home: &["~/.kiro"],
    stores: &[
        "$DEJA_KIRO_ROOT",
        "<home>/sessions",
        GROUP_SEPARATOR,
        "$DEJA_KIRO_DB",
        "<local>/kiro-cli",
    ],
    history_folders: &["cli", "*/sess_*"],
    companion_files: &["cli/*.json", "*/*/session.json"],
    ignored_files: &[
        IgnoreRule::new("input history", &["cli/*.history"]),
        IgnoreRule::new("task lists", &["cli/*/tasks/**"]),
        IgnoreRule::new(
            "checkpoints and copies of output",
            &["*/*/{snapshots,tool-outputs}/**", "*/*/*.cursor"],
        ),
    ],
    resume_template: &["kiro-cli", "chat", "--resume-id", "{id}"],
    prompt_template: &["kiro-cli", "chat", "{prompt}"],
    wiring: WIRING,
    streamed_text: STREAMED_TEXT,
    ..Agent::new(
        "kiro",
        "Kiro",
        &FORMAT,
        EvidenceGrade::Descriptions,
        "CLI 2.22",
    )
};

const WIRING: Wiring = Wiring {
    mcp: &[WiringEntry::standard_server(&["<home>/settings/mcp.json"])],
    hooks: &[WiringEntry {
        file: &["<home>/hooks/deja.json"],
        format: EntryFormat::Hooks(HookConfig {
            format: HookFormat::TriggerList,
            wanted: &[
                Hook::on("SessionStart", "hook-context --plain"),
                Hook::on("UserPromptSubmit", "hook-prompt --plain"),
                Hook::on("Stop", "hook-stop"),
            ],
            windows_shell: HookShell::WithoutQuotes,
            ..HookConfig::STANDARD
        }),
    }],
    skills: OWN_SKILLS,
    ..Wiring::NONE
};

/// The command line can spread one message over several records.
const STREAMED_TEXT: &[StreamedText] = &[StreamedText::deltas(
    &["AssistantMessage"],
    &["data.content.data", "content.data.text"],
)
.identified_by("message_id")];

const FORMAT: MixedFormat = MixedFormat(&[
    (editor::LOG_FILE, &editor::KiroEditorFormat),
    (".jsonl", &terminal::KiroTerminalFormat),
    ("", &headless::KIRO_HEADLESS_FORMAT),
]);
