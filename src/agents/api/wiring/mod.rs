//! What connects an agent to deja, as data. `install` acts on it.

use std::path::PathBuf;
use std::time::Duration;

use super::store_paths;
use crate::agents::Agent;
use crate::util::env::Env;

/// The folder of skills that most agents load.
pub const SHARED_SKILLS: Option<&str> = Some("~/.agents/skills");

pub const OWN_SKILLS: Option<&str> = Some("<home>/skills");

pub struct Wiring {
    /// What gives the model deja's tool.
    pub mcp: &'static [WiringEntry],
    /// What captures and recalls by itself. The `-auto` target adds these.
    pub hooks: &'static [WiringEntry],
    /// A folder that the agent loads skills from. Several agents can share one.
    pub skills: Option<&'static str>,
    /// What deja-vu installed where we put nothing. Installing removes it.
    pub legacy: &'static [WiringEntry],
    /// Instruction files in which deja-vu left a block of guidance.
    pub legacy_guidance: &'static [&'static str],
    /// The plain target, if it is not the agent's id.
    pub target: Option<&'static str>,
}

impl Wiring {
    pub const NONE: Self = Self {
        mcp: &[],
        hooks: &[],
        skills: None,
        legacy: &[],
        legacy_guidance: &[],
        target: None,
    };

    /// For an agent that gets the tool and the skill, and no hooks.
    pub const fn without_hooks(mcp: &'static [WiringEntry], skills: Option<&'static str>) -> Self {
        Self {
            mcp,
            skills,
            ..Self::NONE
        }
    }
}

impl WiringEntry {
    pub const fn json_server(file: &'static [&'static str], server: JsonServer) -> Self {
        Self {
            file,
            format: EntryFormat::JsonServer(server),
        }
    }

    /// The usual `mcpServers`.
    pub const fn standard_server(file: &'static [&'static str]) -> Self {
        Self::json_server(file, JsonServer::STANDARD)
    }
}

pub struct WiringEntry {
    /// [`place`]s. A variable that is set decides; else the first file that exists; else the last.
    pub file: &'static [&'static str],
    pub format: EntryFormat,
}

/// In a template, `{deja}` is the binary's path as a JSON string, `{command}` is that path for a
/// shell (within a JSON string if it opens one), and `{previous}` is the previous part's file as a JSON string.
pub enum EntryFormat {
    JsonServer(JsonServer),
    /// A table `deja` in this table of a TOML file, with these lines after `command` and `args`.
    TomlServer(&'static str, &'static str),
    /// A mapping `deja` under this key of a YAML file, and its template.
    YamlServer(&'static str, &'static str),
    Hooks(HookConfig),
    /// A template of top-level YAML, and its name in the comments around it.
    YamlBlock(&'static str, &'static str),
    /// A file of deja's own: how a comment starts in it, and its template.
    WholeFile(&'static str, &'static str),
}

/// An entry `deja` in a JSON object of servers.
pub struct JsonServer {
    /// The keys that lead to that object.
    pub key_path: &'static [&'static str],
    /// A template. Only its `command` and `args` overwrite what the user has.
    pub template: &'static str,
    /// The agent allows comments in the file.
    pub allows_comments: bool,
}

impl JsonServer {
    pub const STANDARD: Self = Self {
        key_path: &["mcpServers"],
        template: r#"{"command": {deja}, "args": ["mcp"]}"#,
        allows_comments: false,
    };

    /// Under other keys, in a file of settings that may have comments.
    pub const fn in_settings(servers: &'static [&'static str]) -> Self {
        Self {
            key_path: servers,
            allows_comments: true,
            ..Self::STANDARD
        }
    }

    /// For an agent that wants to be told the transport.
    pub const fn with_stdio_type(self) -> Self {
        Self {
            template: r#"{"type": "stdio", "command": {deja}, "args": ["mcp"]}"#,
            ..self
        }
    }
}

pub struct HookConfig {
    pub format: HookFormat,
    /// The agent cannot read the file if it starts with a byte order mark.
    pub rejects_bom: bool,
    /// What `timeout = 1` means: a second to some agents, a millisecond to others.
    pub timeout_unit: Duration,
    pub wanted: &'static [Hook],
    /// For an agent that runs a hook only once the user has approved it.
    pub approval: Option<HookApproval>,
}

impl HookConfig {
    /// Claude Code's, which most agents have taken over.
    pub const STANDARD: Self = Self {
        format: HookFormat::Groups(HookGroups::STANDARD),
        rejects_bom: false,
        timeout_unit: Duration::from_secs(1),
        wanted: &Hook::STANDARD,
        approval: None,
    };
}

pub struct HookApproval {
    /// A file beside the hooks' own, and what it holds once a hook has been approved.
    pub record: (&'static str, &'static str),
    pub instructions: &'static str,
}

#[derive(Clone, Copy, Debug)]
pub struct Hook {
    pub event: &'static str,
    /// deja's arguments, starting with the `hook-*` command.
    pub args: &'static str,
}

impl Hook {
    const STANDARD: [Self; 5] = [
        // SessionStart fires again after a compaction.
        Self::on("SessionStart", "hook-context"),
        Self::on("UserPromptSubmit", "hook-prompt"),
        Self::on("PreCompact", "hook-precompact"),
        Self::on("Stop", "hook-stop"),
        Self::on("SessionEnd", "hook-session-end"),
    ];

    pub const fn standard_and(more: Self) -> [Self; 6] {
        let [start, prompt, compact, stop, end] = Self::STANDARD;
        [start, prompt, compact, stop, end, more]
    }

    pub const fn on(event: &'static str, args: &'static str) -> Self {
        Self { event, args }
    }
}

pub enum HookFormat {
    Groups(HookGroups),
    Tables(HookTables),
}

/// JSON: `{"hooks": {"<event>": [{"hooks": [{"type": "command", "command": …}]}]}}`.
pub struct HookGroups {
    /// The hooks stand right in an event's list, and the file has `"version": 1`.
    pub is_flat: bool,
    /// The keys of a hook's command and timeout.
    pub keys: [&'static str; 2],
    /// The keys of a setting, and the value with which it turns every hook off.
    pub off_switch: Option<(&'static [&'static str], bool)>,
    pub allows_comments: bool,
}

impl HookGroups {
    pub const STANDARD: Self = Self {
        is_flat: false,
        keys: ["command", "timeout"],
        off_switch: Some((&["disableAllHooks"], true)),
        allows_comments: false,
    };
}

/// TOML: `[[hooks]]` tables with `event` and `command`. One bad table voids them all.
pub struct HookTables {
    /// The comment above each table that deja adds.
    pub marker: &'static str,
    pub known_events: &'static [&'static str],
    pub max_timeout: i64,
    /// The agent's own command for checking the file.
    pub validator: &'static str,
}

/// What a plugin's `import` of it stands for, since the plugin is installed as one file.
pub const BRIDGE_SCRIPT: &str = include_str!("bridge.js");

/// An agent's [`Wiring`] on this machine.
#[derive(Clone)]
pub struct ResolvedWiring {
    /// The `deja install` target for the MCP server and the skill.
    pub target: &'static str,
    /// The target that also adds the hooks.
    pub auto_target: String,
    /// The agent counts as present when this folder exists.
    pub home: PathBuf,
    pub mcp: Vec<ResolvedEntry>,
    pub hooks: Vec<ResolvedEntry>,
    pub legacy: Vec<ResolvedEntry>,
    pub skills: Option<PathBuf>,
    pub legacy_guidance: Vec<PathBuf>,
}

#[derive(Clone)]
pub struct ResolvedEntry {
    pub file: PathBuf,
    pub format: &'static EntryFormat,
    pub previous_file: PathBuf,
}

impl Agent {
    /// None for an agent that offers nothing to connect to.
    pub fn wiring(&self, env: &Env) -> Option<ResolvedWiring> {
        let (wiring, home) = (&self.wiring, self.home(env));
        if wiring.mcp.is_empty() && wiring.hooks.is_empty() && wiring.skills.is_none() {
            return None;
        }
        let path = |places: &[&str]| store_paths::choose_file(env, places, &home);
        let placed = |parts: &'static [WiringEntry]| {
            let mut previous = PathBuf::new();
            let place = |part: &'static WiringEntry| ResolvedEntry {
                file: path(part.file),
                format: &part.format,
                previous_file: std::mem::replace(&mut previous, path(part.file)),
            };
            parts.iter().map(place).collect()
        };
        Some(ResolvedWiring {
            target: wiring.target.unwrap_or(self.id),
            auto_target: format!("{}-auto", self.id),
            mcp: placed(wiring.mcp),
            hooks: placed(wiring.hooks),
            legacy: placed(wiring.legacy),
            skills: wiring.skills.map(|folder| path(&[folder])),
            legacy_guidance: wiring.legacy_guidance.iter().map(|f| path(&[f])).collect(),
            home: home.clone(),
        })
    }
}
