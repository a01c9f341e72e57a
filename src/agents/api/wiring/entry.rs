//! One entry of an agent's wiring: which file it goes into, and in which format.

use super::hooks::{Hook, HookConfig, HookFormat, HookGroups, HookShell};

/// Something that `deja install` writes into one configuration file.
pub struct WiringEntry {
    /// Path patterns for the file. The first whose variable is set or whose file exists is used,
    /// or else the last.
    pub file: &'static [&'static str],
    pub format: EntryFormat,
}

impl WiringEntry {
    /// Creates the entry for deja's MCP server in a JSON file.
    pub const fn json_server(file: &'static [&'static str], server: JsonServer) -> Self {
        Self {
            file,
            format: EntryFormat::JsonServer(server),
        }
    }

    /// Creates the entry for deja's MCP server under the usual `mcpServers` key of a JSON file.
    pub const fn standard_server(file: &'static [&'static str]) -> Self {
        Self::json_server(file, JsonServer::STANDARD)
    }

    /// Creates the entry for hooks in a JSON file that has `layout`.
    pub const fn json_hooks(
        file: &'static [&'static str],
        layout: HookGroups,
        wanted: &'static [Hook],
    ) -> Self {
        let config = HookConfig {
            format: HookFormat::Groups(layout),
            wanted,
            ..HookConfig::STANDARD
        };
        Self {
            file,
            format: EntryFormat::Hooks(config),
        }
    }

    /// Names the shell in which the agent runs this entry's hooks on Windows.
    pub const fn with_windows_shell(mut self, shell: HookShell) -> Self {
        if let EntryFormat::Hooks(config) = &mut self.format {
            config.windows_shell = shell;
        }
        self
    }

    /// Creates the entry for a JavaScript plugin.
    pub const fn script(file: &'static [&'static str], source: &'static str) -> Self {
        Self {
            file,
            format: EntryFormat::WholeFile("//", source),
        }
    }
}

/// What an entry looks like in its file. A template may have these placeholders:
///
/// - `{deja}` is the path of the binary as a JSON string.
/// - `{command}` is that path quoted for a shell, and escaped for JSON if it opens a JSON string.
/// - `{previous}` is the path of the previous entry's file as a JSON string.
pub enum EntryFormat {
    /// An MCP server in a JSON file.
    JsonServer(JsonServer),
    /// An MCP server in a TOML file. The values are the table that gets the subtable `deja`, and
    /// the key that lists the environment variables to pass on, if the agent filters them.
    TomlServer(&'static str, Option<&'static str>),
    /// A permission rule in a TOML file.
    TomlRule(TomlRule),
    /// An MCP server in a YAML file. The values are the key that gets the mapping `deja`, and the
    /// template of that mapping.
    YamlServer(&'static str, &'static str),
    /// A set of hooks in a JSON or TOML file.
    Hooks(HookConfig),
    /// A block of top-level YAML. The values are its name in the comments around it, and its
    /// template.
    YamlBlock(&'static str, &'static str),
    /// A file that belongs to deja, such as a plugin. The values are the characters that start a
    /// comment in it, and its template.
    WholeFile(&'static str, &'static str),
    /// The text of a plugin's manifest. It is written only where there is none, and removed only if
    /// it is unchanged, since JSON has no comment that could mark it as deja's.
    Manifest(&'static str),
    /// The key path of a setting that must be `true`, in a JSON file that may have comments.
    JsonSwitch(&'static [&'static str]),
    /// The item `deja` in a YAML list. The values are a top-level key, and the list's key below it.
    YamlListItem(&'static str, &'static str),
    /// A file that deja-vu generated, which is recognised by this regular expression. It can only
    /// be removed.
    LegacyFile(&'static str),
}

/// The entry `deja` in a JSON object of MCP servers.
pub struct JsonServer {
    /// The keys that lead from the top of the file to that object.
    pub key_path: &'static [&'static str],
    /// The template of the entry. Only its `command` and `args` overwrite what the user has.
    pub template: &'static str,
    /// The agent accepts comments in the file.
    pub allows_comments: bool,
}

impl JsonServer {
    /// The layout that most agents use.
    pub const STANDARD: Self = Self {
        key_path: &["mcpServers"],
        template: r#"{"command": {deja}, "args": ["mcp"]}"#,
        allows_comments: false,
    };

    /// Creates the standard entry under `key_path` in a settings file, which may have comments.
    pub const fn in_settings(key_path: &'static [&'static str]) -> Self {
        Self {
            key_path,
            allows_comments: true,
            ..Self::STANDARD
        }
    }

    /// Uses the template with `"type": "stdio"`, for an agent that must be told the transport.
    pub const fn with_stdio_type(self) -> Self {
        Self {
            template: r#"{"type": "stdio", "command": {deja}, "args": ["mcp"]}"#,
            ..self
        }
    }
}

/// A table in a TOML list of permission rules. Each of its fields is a key and a value.
pub struct TomlRule {
    /// The keys that lead from the top of the file to the list.
    pub key_path: &'static [&'static str],
    /// The field that allows the call.
    pub decision: [&'static str; 2],
    /// The field that names the tool.
    pub subject: [&'static str; 2],
    /// The field that marks the rule as deja's. A comment would be lost when the agent saves the
    /// file.
    pub signature: [&'static str; 2],
}
