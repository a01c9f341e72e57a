//! Reads `policy.json`, which hides this machine's or other machines' sessions from searches, the
//! MCP server or hooks. The file's format comes from deja-vu, deja's predecessor.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail};
use serde_json::value::RawValue;

use crate::config::{self, Config, SettingOrigin, SettingsWarning, closest_name};
use crate::util::env::Env;

const POLICY_FILE_VARIABLE: &str = "DEJA_POLICY_FILE";

/// The keys at the top of the file. Only deja-vu uses the last three.
const TOP_KEYS: [&str; 4] = ["activations", "ignore", "auto_index", "search_only"];
const ENTRY_POINT_KEYS: [&str; 3] = ["search", "mcp", "auto"];
/// The origins of sessions. Only deja-vu has `repo`.
const ORIGINS: [&str; 4] = ["local", "imported", "repo", "*"];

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

/// Decides which sessions one entry point may show, by the machine that they come from.
#[derive(Default)]
pub struct VisibilityPolicy {
    /// The keys are `local`, `imported` for other machines, `imported:<project>`, and `*` for all.
    is_visible_by_origin: BTreeMap<String, bool>,
    /// What deja does not understand in the file, for any entry point.
    pub warnings: Vec<SettingsWarning>,
}

impl VisibilityPolicy {
    /// Loads the rules for one entry point. A file that cannot be read is an error, since ignoring
    /// it would show what it hides.
    pub fn load(env: &Env, config: &Config, entry_point: EntryPoint) -> Result<Self> {
        let named = env.path_var(POLICY_FILE_VARIABLE);
        let path = (named.clone().or(config.policy_file.clone()))
            .unwrap_or_else(|| env.config_dir().join("policy.json"));
        let text = match named {
            Some(_) => config::read_named_settings_file(&path, POLICY_FILE_VARIABLE)?,
            None => config::read_settings_file(&path)?,
        };
        let mut reader = PolicyReader {
            path: &path,
            text: &text.to_lowercase(),
            warnings: Vec::new(),
        };
        let mut rules = (reader.read_rules(entry_point))
            .with_context(|| format!("cannot use the policy in {}", path.display()))?;
        if entry_point == EntryPoint::Hook && config.recall_local_only {
            rules.retain(|origin, _| origin == "local");
            rules.insert("imported".to_owned(), false);
        }
        Ok(Self {
            is_visible_by_origin: rules,
            warnings: reader.warnings,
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

/// Reads the text of `policy.json`, and collects warnings about it.
struct PolicyReader<'a> {
    path: &'a Path,
    /// Every [`RawValue`] is a slice of this text, which gives its line.
    text: &'a str,
    warnings: Vec<SettingsWarning>,
}

/// A member of a JSON object, under the known key that it stands for.
struct Member<'a> {
    key: String,
    value: &'a RawValue,
    /// The user wrote another key, so only a rule that hides sessions is applied.
    is_guessed: bool,
}

impl<'a> PolicyReader<'a> {
    /// Returns whether each origin is visible to `entry_point`. It checks the whole file.
    fn read_rules(&mut self, entry_point: EntryPoint) -> Result<BTreeMap<String, bool>> {
        let mut rules = BTreeMap::new();
        if self.text.trim().is_empty() {
            return Ok(rules);
        }
        for top in self.members(serde_json::from_str(self.text)?, &TOP_KEYS)? {
            if top.key == "ignore" && top.value.get().contains('"') {
                let fix = "add these paths to the `exclude` file";
                self.warn(top.value, "deja does not apply `ignore`", fix);
            }
            if top.key != "activations" {
                continue;
            }
            for activation in self.members(top.value, &ENTRY_POINT_KEYS)? {
                for origin in self.members(activation.value, &ORIGINS)? {
                    let is_visible = self.read_bool(&origin)?;
                    let is_guessed = top.is_guessed || activation.is_guessed || origin.is_guessed;
                    if activation.key == entry_point.policy_key() && !(is_guessed && is_visible) {
                        *rules.entry(origin.key).or_insert(true) &= is_visible;
                    }
                }
            }
        }
        Ok(rules)
    }

    /// Returns the members of an object whose key is in `known`, or is a typing mistake for one.
    fn members(&mut self, object: &'a RawValue, known: &[&str]) -> Result<Vec<Member<'a>>> {
        let Ok(written) = serde_json::from_str::<BTreeMap<String, &RawValue>>(object.get()) else {
            let (line, keys) = (self.line(object), known.join(", "));
            bail!("line {line} must have an object, with keys such as {keys}");
        };
        let mut members = Vec::new();
        for (key, value) in written {
            // An origin can name a project, as in `imported:shop`.
            let (name, project) = key.split_at(key.find(':').unwrap_or(key.len()));
            let problem = format!("deja has no key {key:?} here");
            let words = known
                .iter()
                .copied()
                .filter(|word| word.len() > 1 || *word == name);
            let Some(meant) = closest_name(name, words) else {
                self.warn(value, &problem, &format!("use one of {}", known.join(", ")));
                continue;
            };
            let (key, is_guessed) = (format!("{meant}{project}"), meant != name);
            if is_guessed {
                self.warn(value, &problem, &format!("write {key:?}"));
            }
            members.push(Member {
                key,
                value,
                is_guessed,
            });
        }
        Ok(members)
    }

    fn read_bool(&self, member: &Member) -> Result<bool> {
        serde_json::from_str(member.value.get())
            .ok()
            .with_context(|| {
                let (key, line) = (&member.key, self.line(member.value));
                format!("{key:?} must be true or false, without quotes (line {line})")
            })
    }

    fn line(&self, value: &RawValue) -> usize {
        let offset = value.get().as_ptr().addr() - self.text.as_ptr().addr();
        self.text[..offset].matches('\n').count() + 1
    }

    fn warn(&mut self, value: &RawValue, problem: &str, fix: &str) {
        let origin = SettingOrigin::line(self.path, self.line(value));
        self.warnings.push(origin.warning(problem, fix));
    }
}
