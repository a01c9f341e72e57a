//! Settings from `config.toml` and the variables that override it.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use toml_edit::{DocumentMut, Item, TableLike};

use crate::redact::{CustomRedactionRules, Redactor, ScrubFingerprint};
use crate::util::env::Env;
use crate::util::files;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RecallScope {
    Off,
    Project,
    Everywhere,
}

#[derive(Clone, Debug)]
pub struct Config {
    pub redact_secrets: bool,
    pub custom_redaction: CustomRedactionRules,
    /// Whether the agents' own records are archived beside the turns.
    pub archive_native_records: bool,
    pub include_subagents: bool,
    pub recall_scope: RecallScope,
    pub exclude_projects: Vec<String>,
    pub exclude_agents: Vec<String>,
    pub index_settings: IndexSettings,
    /// Further homes of agents, each with the agent's name as the user wrote it.
    pub extra_agent_homes: Vec<(String, PathBuf)>,
    /// Projects that are neither sent nor received.
    pub sync_exclude: Vec<String>,
    /// How long an automatic sync waits after the last one. None if there are to be none.
    pub auto_sync_interval: Option<Duration>,
}

/// Which kinds of tool traffic can be searched. Speech always can.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct IndexSettings {
    pub tool_output: bool,
    pub commands: bool,
    pub edits: bool,
    pub paths: bool,
}

impl Config {
    pub fn load(env: &Env) -> Result<Self> {
        let path = config_file_path(env);
        // Going on with defaults could archive what the file excludes.
        Self::parse(&files::read_text_or_empty(&path)?, env)
            .with_context(|| format!("cannot use the settings in {}", path.display()))
    }

    /// For what goes into the archive.
    pub fn redactor(&self, scrubs: &[ScrubFingerprint]) -> Redactor {
        Redactor::new(self.redact_secrets)
            .with_custom_rules(&self.custom_redaction)
            .with_scrubs(scrubs)
    }

    fn parse(text: &str, env: &Env) -> Result<Self> {
        let file = ConfigFile(text.parse()?);
        let on = |variable, table, key, default| -> Result<bool> {
            let in_file = file.get(table, key, "true or false", Item::as_bool)?;
            Ok(env.bool_var(variable).or(in_file).unwrap_or(default))
        };
        let mut exclude_projects = file.string_list("index", "exclude_projects")?;
        let more = env.var("DEJA_EXCLUDE_PROJECTS").unwrap_or_default();
        exclude_projects.extend(more.split(',').map(str::to_owned));
        let expected = r#""safe", "aggressive" or "off""#;
        let recall = file.get("hooks", "recall", expected, |item| {
            parse_recall_scope(item.as_str()?)
        })?;
        let agents = find_item(file.0.as_table(), "homes").and_then(Item::as_table_like);
        let mut homes = Vec::new();
        for (agent, _) in agents.iter().flat_map(|agents| agents.iter()) {
            let folders = file.string_list("homes", agent)?.into_iter();
            // A relative path must not depend on where deja happens to run.
            let absolute = |folder: String| match folder.starts_with('~') {
                true => env.absolute_path(folder.as_ref()),
                false => env.home.join(folder),
            };
            homes.extend(folders.map(|folder| (agent.to_owned(), absolute(folder))));
        }
        let seconds = |item: &Item| u64::try_from(item.as_integer()?).ok();
        let interval = file.get("sync", "interval", "a number of seconds", seconds)?;
        let automatic = on("DEJA_AUTO_SYNC", "sync", "auto", true)?
            && env.bool_var("DEJA_OFFLINE") != Some(true);
        Ok(Self {
            sync_exclude: file.string_list("sync", "exclude")?,
            auto_sync_interval: automatic.then(|| Duration::from_secs(interval.unwrap_or(60))),
            extra_agent_homes: homes,
            custom_redaction: CustomRedactionRules::new(
                &file.string_list("redact", "patterns")?,
                &file.string_list("redact", "allow")?,
            )?,
            redact_secrets: env.bool_var("DEJA_NO_REDACT") != Some(true),
            archive_native_records: on("DEJA_NATIVE", "archive", "native", true)?,
            include_subagents: on("DEJA_INCLUDE_SUBAGENTS", "search", "subagents", false)?,
            recall_scope: (env.var("DEJA_RECALL").and_then(parse_recall_scope))
                .or(recall)
                .unwrap_or(RecallScope::Project),
            exclude_projects,
            exclude_agents: file.string_list("index", "exclude_harnesses")?,
            index_settings: IndexSettings {
                tool_output: on("DEJA_INDEX_TOOL_OUTPUT", "index", "tool_output", true)?,
                commands: on("DEJA_INDEX_COMMANDS", "index", "commands", true)?,
                edits: on("DEJA_INDEX_EDITS", "index", "edits", true)?,
                paths: on("DEJA_INDEX_PATHS", "index", "paths", true)?,
            },
        })
    }
}

pub fn config_file_path(env: &Env) -> PathBuf {
    let default = || env.config_dir().join("config.toml");
    env.path_var("DEJA_CONFIG_FILE").unwrap_or_else(default)
}

fn parse_recall_scope(word: &str) -> Option<RecallScope> {
    match word.trim().to_ascii_lowercase().as_str() {
        "off" | "0" | "false" => Some(RecallScope::Off),
        "safe" => Some(RecallScope::Project),
        "aggressive" => Some(RecallScope::Everywhere),
        _ => None,
    }
}

/// Unknown tables and keys are left alone: deja-vu keeps its own in the same file.
pub struct ConfigFile(pub DocumentMut);

impl ConfigFile {
    pub fn get<T>(
        &self,
        table: &str,
        key: &str,
        expected: &str,
        read: impl Fn(&Item) -> Option<T>,
    ) -> Result<Option<T>> {
        let item =
            find_item(self.0.as_table(), table).and_then(|t| find_item(t.as_table_like()?, key));
        item.map(|item| read(item).with_context(|| format!("{table}.{key} must be {expected}")))
            .transpose()
    }

    fn string_list(&self, table: &str, key: &str) -> Result<Vec<String>> {
        let strings = |item: &Item| -> Option<Vec<String>> {
            let values = item.as_array()?.iter();
            values.map(|v| Some(v.as_str()?.to_owned())).collect()
        };
        let list = self.get(table, key, "a list of strings", strings)?;
        Ok(list.unwrap_or_default())
    }
}

fn find_item<'a>(table: &'a dyn TableLike, key: &str) -> Option<&'a Item> {
    let found = table.iter().find(|(k, _)| is_same_key(k, key));
    found.map(|(_, item)| item)
}

/// `cache_ms` is also `cacheMs`.
pub fn is_same_key(a: &str, b: &str) -> bool {
    a.replace('_', "").eq_ignore_ascii_case(&b.replace('_', ""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_beat_the_file_and_letter_case_does_not_matter() {
        let text =
            "[Search]\r\nSubagents = true\r\n[hooks]\r\nrecall = \"OFF\"\r\n[embed]\r\nx = 1";
        let env = Env::for_home("/home/a".as_ref());
        let config = Config::parse(text, &env).unwrap();
        assert_eq!(
            (config.include_subagents, config.recall_scope),
            (true, RecallScope::Off)
        );

        let env = env.with_var("DEJA_INCLUDE_SUBAGENTS", "0");
        let config = Config::parse(text, &env.with_var("DEJA_RECALL", "aggressive")).unwrap();
        assert!(!config.include_subagents);
        assert_eq!(config.recall_scope, RecallScope::Everywhere);
    }

    #[test]
    fn a_value_of_the_wrong_type_is_named() {
        let env = Env::for_home("/home/a".as_ref());
        let error = Config::parse("[index]\nexclude_projects = \"acme\"", &env).unwrap_err();
        let expected = "index.exclude_projects must be a list of strings";
        assert_eq!(error.to_string(), expected);
    }
}
