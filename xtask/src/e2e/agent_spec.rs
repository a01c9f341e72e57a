//! Describes a real agent: how to install it, keep it offline, and run it without a terminal.

use serde_json::{Value, json};

use super::reply::Reply;

/// The package registry from which an agent is installed.
pub enum Registry {
    /// Holds the path of the launcher within the package. `{platform}` in it is replaced by a name
    /// such as `linux-x64`.
    Npm(&'static str),
    /// The same, for a launcher that needs Bun, which is installed beside it.
    NpmOnBun(&'static str),
    PyPi,
}

/// A part of the common scenario that not every agent can run.
#[derive(Clone, Copy, PartialEq)]
pub enum Check {
    Overview,
    PromptRecall,
    Resume,
    Handoff,
    /// The user's config files are the same after an uninstall as before the install.
    UnchangedConfig,
}

/// Everything that the scenarios need to know about one agent.
pub struct AgentSpec {
    /// The agent's id in deja.
    pub name: &'static str,
    /// The name of the agent's executable.
    pub program: &'static str,
    /// The package's name, which may have `{platform}` in it too.
    pub package: &'static str,
    pub registry: Registry,
    /// The releases that are tested by default. For npm, these can be tags.
    pub versions: &'static [&'static str],
    /// Given the model's URL, returns the user's config files: each one's path in the home, and its
    /// text.
    pub files: fn(&str) -> Vec<(&'static str, String)>,
    /// Given the model's URL, returns the environment variables that keep the agent offline.
    pub vars: fn(&str) -> Vec<(&'static str, String)>,
    /// Shell code that runs before the agent, to turn an interactive command into one that needs no
    /// terminal. It can start the agent by calling `client`.
    pub shell_prelude: &'static str,
    /// The arguments with which the agent checks its own config, and text that it prints if deja's
    /// part is valid.
    pub self_check: Option<(&'static [&'static str], &'static str)>,
    /// The arguments that precede the prompt of a new session.
    pub prompt_args: &'static [&'static str],
    /// The arguments that go between those of `deja resume` and the prompt.
    pub resume_args: &'static [&'static str],
    /// Arguments that keep a handoff from waiting for a terminal.
    pub handoff_args: &'static [&'static str],
    /// This is `None` for an agent that gives the model no tools.
    pub tools: Option<ToolCalls>,
    /// The folder in the home that holds the agent's sessions. It is set only if deja can write
    /// them back, because the scenario deletes it.
    pub store: Option<&'static str>,
    /// Whether a hook can add text to the result of a failed command.
    pub has_tool_hook: bool,
    /// The agent takes the project's overview only with the result of a tool.
    pub overview_follows_tool_call: bool,
    /// Another agent whose hooks this one runs as well as its own.
    pub also_loads_hooks_of: Option<&'static str>,
    /// The arguments that stop a server which the agent leaves running.
    pub stop_args: Option<&'static [&'static str]>,
    pub skipped: &'static [Check],
}

/// Builds the model's tool calls under the names that one agent gives its tools.
pub struct ToolCalls {
    /// Builds a call that runs a shell command.
    pub shell: fn(&str) -> Reply,
    /// Builds a call of deja's tool with the given arguments.
    pub deja: fn(Value) -> Reply,
}

impl ToolCalls {
    /// The tool names of Claude Code, which Kimi Code shares.
    pub const CLAUDE_STYLE: Self = Self {
        shell: |command| Reply::Call("Bash", json!({"command": command})),
        deja: |args| Reply::Call("mcp__deja__deja", args),
    };
    /// The same, but for a shell tool that is named `bash` and takes a description.
    pub const LOWERCASE_BASH: Self = Self {
        shell: |command| Reply::Call("bash", json!({"command": command, "description": "Run it"})),
        ..Self::CLAUDE_STYLE
    };
}

impl AgentSpec {
    /// Returns the defaults, for use in struct update syntax.
    pub const fn new(name: &'static str, package: &'static str, registry: Registry) -> Self {
        Self {
            name,
            program: name,
            package,
            registry,
            versions: &["latest"],
            files: |_| Vec::new(),
            vars: |_| Vec::new(),
            shell_prelude: "",
            self_check: None,
            prompt_args: &["-p"],
            resume_args: &["-p"],
            handoff_args: &[],
            tools: Some(ToolCalls::CLAUDE_STYLE),
            store: None,
            has_tool_hook: false,
            overview_follows_tool_call: false,
            also_loads_hooks_of: None,
            stop_args: None,
            skipped: &[],
        }
    }

    pub fn runs(&self, check: Check) -> bool {
        !self.skipped.contains(&check)
    }
}

pub fn vars_set_to_1(names: &[&'static str]) -> Vec<(&'static str, String)> {
    names.iter().map(|&name| (name, "1".to_owned())).collect()
}
