//! Reads `policy.json`, which hides this machine's or other machines' sessions from searches, the
//! MCP server or hooks. The file's format comes from deja-vu, deja's predecessor.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::util::env::Env;
use crate::util::files;

/// The way in which deja was called. `policy.json` calls this an activation.
#[derive(Clone, Copy, PartialEq)]
pub enum EntryPoint {
    /// The user ran a command.
    Search,
    /// An agent called the MCP server.
    Mcp,
    /// An agent ran one of deja's hooks.
    Hook,
}

impl EntryPoint {
    /// Returns the key of this entry point in `policy.json`.
    fn policy_key(self) -> &'static str {
        match self {
            Self::Search => "search",
            Self::Mcp => "mcp",
            Self::Hook => "auto",
        }
    }
}

/// The content of `policy.json`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct PolicyFile {
    /// For each entry point, whether the sessions of each origin are visible.
    activations: BTreeMap<String, BTreeMap<String, bool>>,
}

/// Decides which sessions one entry point may show, by the machine that they come from.
#[derive(Default)]
pub struct VisibilityPolicy {
    /// The keys are `local`, `imported` for other machines, `imported:<project>`, and `*` for all.
    is_visible_by_origin: BTreeMap<String, bool>,
}

impl VisibilityPolicy {
    /// Loads the rules for one entry point. A file that cannot be read is an error, since ignoring
    /// it would show what it hides.
    pub fn load(env: &Env, entry_point: EntryPoint) -> Result<Self> {
        let path = env
            .path_var("DEJA_POLICY_FILE")
            .unwrap_or_else(|| env.config_dir().join("policy.json"));
        let text = files::read_text_or_empty(&path)?.to_lowercase();
        let mut file = if text.trim().is_empty() {
            PolicyFile::default()
        } else {
            serde_json::from_str(&text)
                .with_context(|| format!("cannot use the policy in {}", path.display()))?
        };
        let mut rules = file
            .activations
            .remove(entry_point.policy_key())
            .unwrap_or_default();
        if entry_point == EntryPoint::Hook
            && env.bool_var("DEJA_AUTORECALL_LOCAL_ONLY") == Some(true)
        {
            rules.retain(|origin, _| origin == "local");
            rules.insert("imported".to_owned(), false);
        }
        Ok(Self {
            is_visible_by_origin: rules,
        })
    }

    /// Returns whether there are no rules, so that every session is visible.
    pub fn is_default(&self) -> bool {
        self.is_visible_by_origin.is_empty()
    }

    /// Returns whether a session of `project` may be shown. `is_local` says that it comes from this
    /// machine. The most specific rule decides, and without one the session is visible.
    pub fn allows(&self, is_local: bool, project: &str) -> bool {
        let rule_for = |origin: &str| self.is_visible_by_origin.get(origin).copied();
        let rule = if is_local {
            rule_for("local")
        } else {
            rule_for(&format!("imported:{}", project.to_lowercase())).or(rule_for("imported"))
        };
        rule.or(rule_for("*")).unwrap_or(true)
    }
}
