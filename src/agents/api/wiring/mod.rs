//! Wiring: the MCP server, hooks and skill that connect deja to an agent, described as data.
//! The `install` module writes them to the agent's configuration files.

mod entry;
mod hooks;

use std::path::{Path, PathBuf};

pub use entry::{EntryFormat, JsonServer, WiringEntry};
pub use hooks::{Hook, HookApproval, HookConfig, HookFormat, HookGroups, HookTables};

use super::store_paths;
use crate::util::env::Env;

/// The folder of skills that most agents load.
pub const SHARED_SKILLS: Option<&str> = Some("~/.agents/skills");

/// The folder of skills in the agent's own home.
pub const OWN_SKILLS: Option<&str> = Some("<home>/skills");

/// The JavaScript with which plugins call deja. A plugin is installed as one file, so this text
/// replaces its `import` of `bridge.js`.
pub const BRIDGE_SCRIPT: &str = include_str!("bridge.js");

/// All that `deja install` adds to one agent's configuration, or removes from it. Its paths are
/// patterns, which [`store_paths`] explains.
pub struct Wiring {
    /// The entries that give the model deja's tool.
    pub mcp: &'static [WiringEntry],
    /// The entries that capture and recall automatically. Only the `-auto` target adds these.
    pub hooks: &'static [WiringEntry],
    /// A folder that the agent loads skills from. Several agents can share one.
    pub skills: Option<&'static str>,
    /// The entries that deja-vu installed in places that deja does not use. Installing removes them.
    pub legacy: &'static [WiringEntry],
    /// The instruction files in which deja-vu left a block of guidance.
    pub legacy_guidance: &'static [&'static str],
    /// The name of the `deja install` target without hooks, if it is not the agent's id.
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

    /// Creates the wiring of an agent that gets only the tool and the skill.
    pub const fn without_hooks(mcp: &'static [WiringEntry], skills: Option<&'static str>) -> Self {
        Self {
            mcp,
            skills,
            ..Self::NONE
        }
    }

    /// Expands the path patterns for an agent whose own folder is `home`. Returns `None` if there
    /// is nothing to install.
    pub(super) fn resolve(
        &self,
        env: &Env,
        agent_id: &'static str,
        home: PathBuf,
    ) -> Option<ResolvedWiring> {
        if self.mcp.is_empty() && self.hooks.is_empty() && self.skills.is_none() {
            return None;
        }
        let resolve_path = |pattern: &str| store_paths::choose_file(env, &[pattern], &home);
        Some(ResolvedWiring {
            target: self.target.unwrap_or(agent_id),
            auto_target: format!("{agent_id}-auto"),
            mcp: resolve_entries(env, self.mcp, &home),
            hooks: resolve_entries(env, self.hooks, &home),
            legacy: resolve_entries(env, self.legacy, &home),
            skills: self.skills.map(resolve_path),
            legacy_guidance: self
                .legacy_guidance
                .iter()
                .copied()
                .map(resolve_path)
                .collect(),
            home,
        })
    }
}

/// An agent's [`Wiring`] with the paths that it has on this machine.
#[derive(Clone)]
pub struct ResolvedWiring {
    /// The `deja install` target for the MCP server and the skill.
    pub target: &'static str,
    /// The target that also adds the hooks.
    pub auto_target: String,
    /// The agent counts as installed when this folder exists.
    pub home: PathBuf,
    pub mcp: Vec<ResolvedEntry>,
    pub hooks: Vec<ResolvedEntry>,
    pub legacy: Vec<ResolvedEntry>,
    pub skills: Option<PathBuf>,
    pub legacy_guidance: Vec<PathBuf>,
}

/// A [`WiringEntry`] with the path that it has on this machine.
#[derive(Clone)]
pub struct ResolvedEntry {
    pub file: PathBuf,
    pub format: &'static EntryFormat,
    /// The file of the entry before this one in its list, which a template calls `{previous}`.
    /// It is empty for the first entry.
    pub previous_file: PathBuf,
}

fn resolve_entries(env: &Env, entries: &'static [WiringEntry], home: &Path) -> Vec<ResolvedEntry> {
    let mut resolved = Vec::new();
    let mut previous_file = PathBuf::new();
    for entry in entries {
        let file = store_paths::choose_file(env, entry.file, home);
        resolved.push(ResolvedEntry {
            file: file.clone(),
            format: &entry.format,
            previous_file,
        });
        previous_file = file;
    }
    resolved
}
