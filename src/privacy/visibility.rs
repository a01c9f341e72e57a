//! deja-vu's `policy.json`: whose sessions each way in may show.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::util::env::Env;
use crate::util::files;

/// The way in.
#[derive(Clone, Copy, PartialEq)]
pub enum EntryPoint {
    Search,
    Mcp,
    Hook,
}

/// By origin: `local`, `imported`, or `imported:<project>`.
#[derive(Default)]
pub struct VisibilityPolicy(BTreeMap<String, bool>);

impl VisibilityPolicy {
    /// Fails on a file that cannot be read, since ignoring it would show what it hides.
    pub fn load(env: &Env, activation: EntryPoint) -> Result<Self> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct File {
            activations: BTreeMap<String, BTreeMap<String, bool>>,
        }
        let path = env
            .path_var("DEJA_POLICY_FILE")
            .unwrap_or_else(|| env.config_dir().join("policy.json"));
        let text = files::read_text_or_empty(&path)?.to_lowercase();
        let parse = || {
            serde_json::from_str::<File>(&text)
                .with_context(|| format!("cannot use the policy in {}", path.display()))
        };
        let mut file = (!text.trim().is_empty())
            .then(parse)
            .transpose()?
            .unwrap_or_default();
        let name = match activation {
            EntryPoint::Search => "search",
            EntryPoint::Mcp => "mcp",
            EntryPoint::Hook => "auto",
        };
        let mut origins = file.activations.remove(name).unwrap_or_default();
        if activation == EntryPoint::Hook
            && env.bool_var("DEJA_AUTORECALL_LOCAL_ONLY") == Some(true)
        {
            origins.retain(|origin, _| origin == "local");
            origins.insert("imported".to_owned(), false);
        }
        Ok(Self(origins))
    }

    pub fn is_default(&self) -> bool {
        self.0.is_empty()
    }

    pub fn allows(&self, is_local: bool, project: &str) -> bool {
        let rule = match is_local {
            true => self.0.get("local"),
            false => self
                .0
                .get(&format!("imported:{}", project.to_lowercase()))
                .or(self.0.get("imported")),
        };
        rule.or(self.0.get("*")).copied().unwrap_or(true)
    }
}
