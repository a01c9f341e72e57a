//! Reads Gemini CLI's sessions: `tmp/<project>/chats/session-*.jsonl`, a log of changes to a list
//! of messages. Releases 0.4 to 0.38 kept that list in one JSON document.

mod file_cache;
mod memory;
mod project;
mod project_folder;
mod prompt_log;
mod prompts;
mod reader;
mod records;
mod resume;
mod session_id;
mod unrecorded;

use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use self::project::ProjectHash;
use self::reader::GeminiReader;
use crate::agents::api::wiring::{
    self, EntryFormat, Hook, HookConfig, HookFormat, HookGroups, HookShell, JsonServer,
    SHARED_SKILLS, Wiring,
};
use crate::agents::api::{
    Agent, Discovery, Event, EvidenceGrade, Extract, Format, Framing, IgnoreRule, ListedSession,
    Reader, Source,
};
use crate::model::SessionKind;
use crate::util::files;

pub const AGENT: Agent = Agent {
    home: &["$GEMINI_CLI_HOME/.gemini", "~/.gemini"],
    stores: &["$DEJA_GEMINI_ROOT", "<home>"],
    history_folders: &["tmp/*/chats"],
    ignored_files: &[IgnoreRule::new(
        // A document that has no log beside it is read.
        "replaced by a log of the same name",
        &["tmp/*/chats/*.json", "tmp/*/chats/*/*.json"],
    )],
    memory_files: memory::LOCATIONS,
    resumer: Some(&Gemini),
    resume_template: &["gemini", "--resume", "{id}"],
    prompt_template: &["gemini", "--prompt-interactive", "{prompt}"],
    wiring: WIRING,
    ..Agent::new(
        "gemini",
        "Gemini CLI",
        &Gemini,
        EvidenceGrade::Recorded,
        "0.72.0",
    )
};

/// The entry that registers deja's MCP server in `settings.json`. Qwen Code uses it too.
pub const SERVER: wiring::WiringEntry = wiring::WiringEntry {
    file: &["<home>/settings.json"],
    format: EntryFormat::JsonServer(JsonServer {
        allows_comments: true,
        ..JsonServer::STANDARD
    }),
};

/// In plan mode, Gemini asks even before a read-only tool, and refuses it under `--prompt`. The
/// lowest priority lets any rule of the user's outrank this one.
const SEARCH_POLICY: &str = "\
[[rule]]
mcpName = \"deja\"
toolName = \"deja_search\"
decision = \"allow\"
priority = 0
";

const WIRING: Wiring = Wiring {
    mcp: &[SERVER],
    permission: &[wiring::WiringEntry {
        file: &["<home>/policies/deja.toml"],
        format: EntryFormat::WholeFile("#", SEARCH_POLICY),
    }],
    hooks: &[wiring::WiringEntry {
        file: SERVER.file,
        format: EntryFormat::Hooks(HookConfig {
            format: HookFormat::Groups(HookGroups {
                off_switch: Some((&["hooksConfig", "enabled"], false)),
                allows_comments: true,
                ..HookGroups::STANDARD
            }),
            timeout_unit: Duration::from_millis(1),
            wanted: &[
                // The overview uses BeforeAgent, because SessionStart's text is put in front of the
                // prompt, and resuming then drops that prompt.
                Hook::on("BeforeAgent", "hook-context --once"),
                Hook::on("BeforeAgent", "hook-prompt"),
                Hook::on("AfterTool", "hook-tool-after"),
                Hook::on("AfterAgent", "hook-stop"),
                Hook::on("SessionEnd", "hook-session-end"),
            ],
            windows_shell: HookShell::PowerShell,
            ..HookConfig::STANDARD
        }),
    }],
    skills: SHARED_SKILLS,
    legacy: &[wiring::WiringEntry {
        file: &["<home>/extensions/deja/hooks/hooks.json"],
        format: EntryFormat::Hooks(HookConfig::STANDARD),
    }],
    legacy_guidance: &["<home>/GEMINI.md"],
    ..Wiring::NONE
};

/// Gemini CLI's session format. It is also the agent's resumer: see `resume.rs`.
pub struct Gemini;

/// Returns whether a source is a recorded chat, and not one of the files of the first releases.
fn is_chat(source: &Source) -> bool {
    let name = source.log.file_name().unwrap_or_default();
    !unrecorded::is_file_name(&name.to_string_lossy())
}

/// Returns the folder `tmp/<project>` that a source is in.
fn project_folder(source: &Source) -> &Path {
    let folder = Gemini.base_folder(source);
    folder
        .parent()
        .filter(|_| is_chat(source))
        .unwrap_or(folder)
}

/// Returns the parent of a subagent, whose file is in a folder that is named after the parent.
fn parent_session_id(source: &Source) -> Option<&str> {
    let folder = source.log.parent()?.file_name()?.to_str()?;
    (folder != "chats" && is_chat(source)).then_some(folder)
}

impl Format for Gemini {
    fn version(&self) -> u32 {
        3
    }

    fn discover(&self, store: &Path, discovery: &mut Discovery) {
        discovery.for_each_entry(&store.join("tmp"), |project, discovery| {
            discovery.walk_files(&project.join("chats"), 1, &|name, entry, discovery| {
                // Resuming a JSON document copies it into a log beside it, which then replaces it.
                let is_document =
                    || name.ends_with(".json") && !entry.path().with_extension("jsonl").exists();
                if name.ends_with(".jsonl") || is_document() {
                    discovery.add_unlisted(entry.path(), entry.metadata());
                }
            });
            discovery.walk_files(project, 0, &|name, entry, discovery| {
                if unrecorded::is_file_name(name) {
                    discovery.add_unlisted(entry.path(), entry.metadata());
                }
            });
        });
    }

    /// Gemini CLI copies a hashed folder to one with a readable name, and continues in the copy. A
    /// recorded chat is preferred to its prompts in `logs.json`.
    fn rank(&self, source: &Source) -> usize {
        let is_hashed = ProjectHash::of_folder(project_folder(source)).is_some();
        usize::from(is_hashed) + 2 * usize::from(!is_chat(source))
    }

    fn list_sessions(&self, file: &Source) -> Result<Vec<ListedSession>> {
        if !is_chat(file) {
            return unrecorded::list_sessions(project_folder(file), file);
        }
        let id = session_id::of_chat(&file.log)?;
        Ok(vec![ListedSession::whole_file(&id, file)])
    }

    fn extract(&self, source: &Source) -> Result<Extract> {
        unrecorded::extract(project_folder(source), source)
    }

    fn framing(&self, source: &Source) -> Framing {
        match source.log.extension() {
            _ if !is_chat(source) => Framing::JsonLines,
            Some(extension) if extension == "json" => Framing::JsonDocument(&["messages"]),
            _ => Framing::AppendOnlyLog,
        }
    }

    fn new_reader(&self, source: &Source, saved_state: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        if !is_chat(source) {
            return Ok(unrecorded::new_reader(source));
        }
        Ok(Box::new(GeminiReader::new(
            source,
            parent_session_id(source).is_some(),
            ProjectHash::of_folder(project_folder(source)),
            saved_state.map(postcard::from_bytes).transpose()?,
        )))
    }

    fn read_metadata(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        events.extend(
            parent_session_id(source).map(|id| Event::Parent(SessionKind::Subagent, id.to_owned())),
        );
        let project = project_folder(source);
        if let Some(time) = unrecorded::checkpoint_time(project, source) {
            events.extend([Event::Started(time), Event::Updated(time)]);
        }
        let root = files::read_text_or_empty(&project.join(project_folder::OWNER_FILE))?;
        let listed = || ProjectHash::of_folder(project)?.find_in_home(project.ancestors().nth(2)?);
        let root = Some(root.trim().to_owned()).filter(|root| !root.is_empty());
        events.extend(root.or_else(listed).map(Event::Directory));
        Ok(())
    }

    fn base_folder<'a>(&self, source: &'a Source) -> &'a Path {
        let mut folders = source.log.ancestors();
        let chats = folders.find(|folder| folder.ends_with("chats"));
        let chats = chats.filter(|_| is_chat(source));
        chats.or(source.log.parent()).unwrap_or(&source.log)
    }
}
