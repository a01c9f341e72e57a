//! What connects an agent to deja, as data. `install` acts on it.

use std::path::PathBuf;
use std::time::Duration;

#[derive(Clone, Debug)]
pub struct Wiring {
    /// The `deja install` target for the MCP server and the skill.
    pub target: &'static str,
    /// The target that also adds the hooks.
    pub auto_target: &'static str,
    /// The agent counts as present when this folder exists.
    pub home: PathBuf,
    pub mcp: Mcp,
    pub hooks: Hooks,
    /// A folder that the agent loads skills from. Several agents can share one.
    pub skills: PathBuf,
    /// Other skill folders, where a copy left by deja-vu would shadow ours.
    pub old_skills: Vec<PathBuf>,
    /// Instruction files in which deja-vu left a block of guidance.
    pub old_guidance: Vec<PathBuf>,
}

/// A JSON file that maps server names to `{"command": …, "args": […]}`.
#[derive(Clone, Debug)]
pub struct Mcp {
    pub file: PathBuf,
    /// The top-level key of that map.
    pub servers: &'static str,
    /// Further fields that the agent wants in a new entry.
    pub fields: &'static [(&'static str, &'static str)],
}

#[derive(Clone, Debug)]
pub struct Hooks {
    pub file: PathBuf,
    pub format: HookFormat,
    /// The agent cannot read the file if it starts with a byte order mark.
    pub rejects_bom: bool,
    /// What `timeout = 1` means: a second to some agents, a millisecond to others.
    pub timeout_unit: Duration,
    pub wanted: &'static [Hook],
}

#[derive(Clone, Copy, Debug)]
pub struct Hook {
    pub event: &'static str,
    /// deja's arguments, starting with the `hook-*` command.
    pub args: &'static str,
}

impl Hook {
    pub const fn on(event: &'static str, args: &'static str) -> Self {
        Self { event, args }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum HookFormat {
    Groups(HookGroups),
    Tables(HookTables),
}

/// JSON: `{"hooks": {"<event>": [{"hooks": [{"type": "command", "command": …}]}]}}`.
#[derive(Clone, Copy, Debug)]
pub struct HookGroups {
    /// A top-level key that turns every hook off when it is true.
    pub off_switch: Option<&'static str>,
}

/// TOML: `[[hooks]]` tables with `event` and `command`. One bad table voids them all.
#[derive(Clone, Copy, Debug)]
pub struct HookTables {
    /// The comment above each table that deja adds.
    pub marker: &'static str,
    pub events: &'static [&'static str],
    pub max_timeout: i64,
    /// The agent's own command for checking the file.
    pub validator: &'static str,
}
