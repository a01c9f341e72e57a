//! Wiring: the MCP server, hooks and skill that connect deja to an agent, described as data.
//! The `install` module writes them to the agent's configuration files.

mod dialect;
mod entry;
mod hooks;

use std::path::{Path, PathBuf};

pub use dialect::{HookDialect, ReplyFormat};
pub use entry::{EntryFormat, JsonServer, TomlRule, WiringEntry};
pub use hooks::{
    Hook, HookApproval, HookConfig, HookFormat, HookGroups, HookLimit, HookShell, HookTables,
};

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
    /// The entries that let the model call the read-only tool, and no other, without approval.
    pub permission: &'static [WiringEntry],
    /// What to tell the user if the agent does not always obey those entries.
    pub permission_caveat: Option<&'static str>,
    /// The entries that capture and recall automatically. Only the `-auto` target adds these.
    pub hooks: &'static [WiringEntry],
    /// Replaces `hooks` while its file exists. The agent takes each event that this file has from
    /// it alone.
    pub overriding_hooks: Option<&'static WiringEntry>,
    /// This is set if the hooks do only one of their two jobs.
    pub hook_limit: Option<HookLimit>,
    /// This is set if the agent's events or replies differ from Claude Code's.
    pub dialect: Option<&'static HookDialect>,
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
        permission: &[],
        permission_caveat: None,
        hooks: &[],
        overriding_hooks: None,
        hook_limit: None,
        dialect: None,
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
        let mut hooks = resolve_entries(env, self.hooks, &home);
        let mut legacy = resolve_entries(env, self.legacy, &home);
        let mut overridden_hooks = Vec::new();
        if let Some(entry) = self.overriding_hooks {
            let overriding = resolve_entries(env, std::slice::from_ref(entry), &home);
            if overriding.iter().any(|entry| entry.file.exists()) {
                overridden_hooks = std::mem::replace(&mut hooks, overriding);
                // deja's hooks in the other file are removed, or they would outlive an uninstall.
                legacy.extend(overridden_hooks.iter().cloned());
            }
        }
        Some(ResolvedWiring {
            target: self.target.unwrap_or(agent_id),
            auto_target: format!("{agent_id}-auto"),
            permission: resolve_entries(env, self.permission, &home),
            permission_caveat: self.permission_caveat,
            mcp: resolve_entries(env, self.mcp, &home),
            hooks,
            overridden_hooks,
            hook_limit: self.hook_limit,
            legacy,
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
    pub permission: Vec<ResolvedEntry>,
    pub permission_caveat: Option<&'static str>,
    pub hooks: Vec<ResolvedEntry>,
    /// The entries that [`Wiring::overriding_hooks`] has replaced.
    pub overridden_hooks: Vec<ResolvedEntry>,
    pub hook_limit: Option<HookLimit>,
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
