//! The hooks that deja installs in an agent, and the layouts of the files that hold them.

use std::time::Duration;

pub use crate::util::platform::HookShell;

/// The hooks to install in one file, and the agent's rules for that file.
pub struct HookConfig {
    pub format: HookFormat,
    /// The agent cannot read the file if it starts with a byte order mark.
    pub rejects_bom: bool,
    /// What `timeout = 1` means: a second to some agents, a millisecond to others.
    pub timeout_unit: Duration,
    /// The hooks to install.
    pub wanted: &'static [Hook],
    /// This is set for an agent that runs a hook only once the user has approved it.
    pub approval: Option<HookApproval>,
    /// The shell in which the agent runs a hook on Windows.
    pub windows_shell: HookShell,
}

impl HookConfig {
    /// Claude Code's conventions, which most agents have adopted.
    pub const STANDARD: Self = Self {
        format: HookFormat::Groups(HookGroups::STANDARD),
        rejects_bom: false,
        timeout_unit: Duration::from_secs(1),
        wanted: &Hook::STANDARD,
        approval: None,
        windows_shell: HookShell::CmdOrGitBash,
    };
}

/// The job that an agent's hooks cannot do.
#[derive(Clone, Copy, PartialEq)]
pub enum HookLimit {
    /// The agent gives nothing that a hook prints to the model.
    NoRecall,
    /// The agent keeps no file of a new session.
    NoCapture,
}

/// How to tell whether the user has approved deja's hooks.
pub struct HookApproval {
    /// The name of a file beside the hooks' file, and a text that it holds after the approval.
    pub record: (&'static str, &'static str),
    /// What to tell a user who has not approved them yet.
    pub instructions: &'static str,
}

/// A deja command that the agent runs when an event occurs.
#[derive(Clone, Copy, Debug)]
pub struct Hook {
    /// The agent's name for the event.
    pub event: &'static str,
    /// deja's arguments, starting with the `hook-*` command.
    pub args: &'static str,
}

impl Hook {
    /// The hooks for an agent that has Claude Code's events.
    pub const STANDARD: [Self; 5] = [
        // SessionStart fires again after a compaction.
        Self::on("SessionStart", "hook-context"),
        Self::on("UserPromptSubmit", "hook-prompt"),
        Self::on("PreCompact", "hook-precompact"),
        Self::on("Stop", "hook-stop"),
        Self::on("SessionEnd", "hook-session-end"),
    ];

    /// Returns the standard hooks and one more.
    pub const fn standard_and(extra: Self) -> [Self; 6] {
        let [start, prompt, compact, stop, end] = Self::STANDARD;
        [start, prompt, compact, stop, end, extra]
    }

    /// Creates a hook that runs deja with `args` on `event`.
    pub const fn on(event: &'static str, args: &'static str) -> Self {
        Self { event, args }
    }
}

/// The layout of a file of hooks.
pub enum HookFormat {
    Groups(HookGroups),
    /// The JSON layout with one list for all events:
    /// `{"version": "v1", "hooks": [{"name": …, "trigger": "<event>", "action": {"command": …}}]}`.
    TriggerList,
    Tables(HookTables),
}

/// The JSON layout, in which each event has a list of groups of hooks:
/// `{"hooks": {"<event>": [{"hooks": [{"type": "command", "command": …}]}]}}`.
pub struct HookGroups {
    /// The key of the object of events. Without one, the events are at the top of the file.
    pub events_key: Option<&'static str>,
    /// The hooks are directly in an event's list, without groups.
    pub is_flat: bool,
    /// A new file starts with `"version": 1`.
    pub has_version: bool,
    /// A hook has only its command, and no type or timeout.
    pub is_command_only: bool,
    /// The key of a hook's command, then the key of its timeout.
    pub keys: [&'static str; 2],
    /// The key path of a setting that can turn every hook off, and the value that does so.
    pub off_switch: Option<(&'static [&'static str], bool)>,
    /// The agent accepts comments in the file.
    pub allows_comments: bool,
}

impl HookGroups {
    /// Claude Code's layout.
    pub const STANDARD: Self = Self {
        events_key: Some("hooks"),
        is_flat: false,
        has_version: false,
        is_command_only: false,
        keys: ["command", "timeout"],
        off_switch: Some((&["disableAllHooks"], true)),
        allows_comments: false,
    };

    /// The layout without groups.
    pub const FLAT: Self = Self {
        is_flat: true,
        off_switch: None,
        ..Self::STANDARD
    };
}

/// The TOML layout: `[[hooks]]` tables with `event` and `command`. One invalid table makes the
/// agent ignore them all, so these fields say what is valid.
pub struct HookTables {
    /// The comment above each table that deja adds.
    pub marker: &'static str,
    /// The events that the agent accepts.
    pub known_events: &'static [&'static str],
    /// The largest `timeout` that the agent accepts.
    pub max_timeout: i64,
    /// The agent's own command for checking the file.
    pub validator: &'static str,
}
