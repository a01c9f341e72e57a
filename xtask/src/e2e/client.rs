//! What the scenario needs to know about a client.

use serde_json::{Value, json};

use super::model::Reply;

pub enum Registry {
    /// With the file in the package that starts it. `{platform}` is as in `linux-x64`.
    Npm(&'static str),
    PyPi,
}

pub struct Client {
    /// Its id in deja.
    pub name: &'static str,
    pub program: &'static str,
    pub package: &'static str,
    pub registry: Registry,
    /// The versions to run by default. npm's can be tags.
    pub versions: &'static [&'static str],
    /// The user's own files under the home directory, given the model's URL.
    pub files: fn(&str) -> Vec<(&'static str, String)>,
    /// Variables that keep it offline, given the model's URL.
    pub vars: fn(&str) -> Vec<(&'static str, String)>,
    /// Shell code that runs before it, to turn an interactive command into one with no terminal.
    pub prelude: &'static str,
    /// Arguments with which it checks its own config, and what it prints when deja's part is good.
    pub self_check: Option<(&'static [&'static str], &'static str)>,
    /// Arguments before a prompt: of a new session, and after those of `deja resume`.
    pub ask_args: &'static [&'static str],
    pub resume_args: &'static [&'static str],
    /// Arguments that keep a handoff from waiting for a terminal.
    pub handoff_args: &'static [&'static str],
    /// The model's calls of a shell command and of deja's tool. None if it gives the model no tools.
    pub tools: Option<Tools>,
    /// The folder under the home directory whose removal deletes its sessions, if deja can write them back.
    pub store: Option<&'static str>,
    /// A hook can add to the result of a failed command.
    pub has_tool_hook: bool,
}

pub struct Tools {
    pub shell: fn(&str) -> Reply,
    pub deja: fn(Value) -> Reply,
}

impl Tools {
    pub const USUAL: Self = Self {
        shell: |command| Reply::Call("Bash", json!({"command": command})),
        deja: |args| Reply::Call("mcp__deja__deja", args),
    };
    pub const LOWER_CASE: Self = Self {
        shell: |command| Reply::Call("bash", json!({"command": command, "description": "Run it"})),
        ..Self::USUAL
    };
}

impl Client {
    /// To be completed with `..`.
    pub const fn new(name: &'static str, package: &'static str, registry: Registry) -> Self {
        Self {
            name,
            program: name,
            package,
            registry,
            versions: &["latest"],
            files: |_| Vec::new(),
            vars: |_| Vec::new(),
            prelude: "",
            self_check: None,
            ask_args: &["-p"],
            resume_args: &["-p"],
            handoff_args: &[],
            tools: Some(Tools::USUAL),
            store: None,
            has_tool_hook: false,
        }
    }
}

/// Variables that are all set to `1`.
pub fn switches(names: &[&'static str]) -> Vec<(&'static str, String)> {
    names.iter().map(|&name| (name, "1".to_owned())).collect()
}
