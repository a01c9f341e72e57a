//! Loads the user's settings from `config.toml` and from the environment variables that override
//! it.

mod warning;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use toml_edit::{DocumentMut, Item, TableLike};

pub use warning::{SettingOrigin, SettingsWarning};

use crate::redact::{CustomRedactionRules, Redactor, ScrubFingerprint};
use crate::util::env::Env;
use crate::util::files;

const DEFAULT_SYNC_INTERVAL_SECONDS: u64 = 60;

/// Which past sessions the hooks may recall into an agent's context (`hooks.recall`).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RecallScope {
    /// Hooks recall nothing.
    Off,
    /// Hooks recall from the current project only. Users write this as `"safe"`.
    Project,
    /// Hooks may also recall from other projects. Users write this as `"aggressive"`.
    Everywhere,
}

/// The user's settings, with variables and defaults already applied.
#[derive(Clone, Debug)]
pub struct Config {
    /// Secrets are redacted before they are archived. Only `DEJA_NO_REDACT` turns this off.
    pub redact_secrets: bool,
    pub custom_redaction: CustomRedactionRules,
    /// The agents' own files are archived beside the turns (`archive.native`).
    pub archive_native_records: bool,
    /// The sessions of subagents are included without being asked for (`search.subagents`).
    pub include_subagents: bool,
    pub recall_scope: RecallScope,
    /// Patterns for projects that are not archived (`index.exclude_projects`).
    pub exclude_projects: Vec<String>,
    /// The agents whose sessions are not archived (`index.exclude_harnesses`).
    pub exclude_agents: Vec<String>,
    pub index_settings: IndexSettings,
    /// Further folders to look for sessions in, each with its agent's name as the user wrote it.
    pub extra_agent_homes: Vec<(String, PathBuf)>,
    /// Patterns for projects that sync neither sends nor receives.
    pub sync_exclude: Vec<String>,
    /// The least time between a sync and the next automatic one, or `None` if automatic sync is
    /// off.
    pub auto_sync_interval: Option<Duration>,
    /// The settings that deja does not understand.
    pub warnings: Vec<SettingsWarning>,
}

/// Which kinds of tool activity are indexed for search. Conversation text always is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct IndexSettings {
    pub tool_output: bool,
    pub commands: bool,
    pub edits: bool,
    pub paths: bool,
}

impl Config {
    /// Loads the settings. An invalid file is an error, because continuing with the defaults could
    /// archive what the file excludes.
    pub fn load(env: &Env) -> Result<Self> {
        let path = config_file_path(env);
        Self::parse(&files::read_text_or_empty(&path)?, env)
            .with_context(|| format!("cannot use the settings in {}", path.display()))
    }

    /// Returns the redactor for everything that goes into the archive.
    pub fn redactor(&self, scrubs: &[ScrubFingerprint]) -> Redactor {
        Redactor::new(self.redact_secrets)
            .with_custom_rules(&self.custom_redaction)
            .with_scrubs(scrubs)
    }

    fn parse(text: &str, env: &Env) -> Result<Self> {
        let file = ConfigFile(text.parse()?);
        let bool_setting = |variable, table, key, default| -> Result<bool> {
            let in_file = file.get(table, key, "true or false", Item::as_bool)?;
            Ok(env.bool_var(variable).or(in_file).unwrap_or(default))
        };
        let mut exclude_projects = file.string_list("index", "exclude_projects")?;
        let from_variable = env.var("DEJA_EXCLUDE_PROJECTS").unwrap_or_default();
        exclude_projects.extend(from_variable.split(',').map(str::to_owned));
        let expected = r#""safe", "aggressive" or "off""#;
        let recall = file.get("hooks", "recall", expected, |item| {
            parse_recall_scope(item.as_str()?)
        })?;
        let extra_agent_homes = parse_agent_homes(&file, env)?;
        let as_seconds = |item: &Item| u64::try_from(item.as_integer()?).ok();
        let interval = file.get("sync", "interval", "a number of seconds", as_seconds)?;
        let syncs_automatically = bool_setting("DEJA_AUTO_SYNC", "sync", "auto", true)?
            && env.bool_var("DEJA_OFFLINE") != Some(true);
        Ok(Self {
            warnings: Vec::new(),
            sync_exclude: file.string_list("sync", "exclude")?,
            auto_sync_interval: syncs_automatically
                .then(|| Duration::from_secs(interval.unwrap_or(DEFAULT_SYNC_INTERVAL_SECONDS))),
            extra_agent_homes,
            custom_redaction: CustomRedactionRules::new(
                &file.string_list("redact", "patterns")?,
                &file.string_list("redact", "allow")?,
            )?,
            redact_secrets: env.bool_var("DEJA_NO_REDACT") != Some(true),
            archive_native_records: bool_setting("DEJA_NATIVE", "archive", "native", true)?,
            include_subagents: bool_setting(
                "DEJA_INCLUDE_SUBAGENTS",
                "search",
                "subagents",
                false,
            )?,
            recall_scope: (env.var("DEJA_RECALL").and_then(parse_recall_scope))
                .or(recall)
                .unwrap_or(RecallScope::Project),
            exclude_projects,
            exclude_agents: file.string_list("index", "exclude_harnesses")?,
            index_settings: IndexSettings {
                tool_output: bool_setting("DEJA_INDEX_TOOL_OUTPUT", "index", "tool_output", true)?,
                commands: bool_setting("DEJA_INDEX_COMMANDS", "index", "commands", true)?,
                edits: bool_setting("DEJA_INDEX_EDITS", "index", "edits", true)?,
                paths: bool_setting("DEJA_INDEX_PATHS", "index", "paths", true)?,
            },
        })
    }
}

/// Reads the `[homes]` table, which lists further folders for each agent.
fn parse_agent_homes(file: &ConfigFile, env: &Env) -> Result<Vec<(String, PathBuf)>> {
    let Some(table) = find_item(file.0.as_table(), "homes").and_then(Item::as_table_like) else {
        return Ok(Vec::new());
    };
    let mut homes = Vec::new();
    for (agent, _) in table.iter() {
        for folder in file.string_list("homes", agent)? {
            // A relative path starts at the user's home, so it does not depend on where deja runs.
            let path = if folder.starts_with('~') {
                env.absolute_path(folder.as_ref())
            } else {
                env.home.join(folder)
            };
            homes.push((agent.to_owned(), path));
        }
    }
    Ok(homes)
}

/// Returns the path of `config.toml`, whether or not it exists.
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

/// A parsed `config.toml`. Unknown tables and keys are ignored, because deja-vu, deja's
/// predecessor, keeps its own in the same file.
pub struct ConfigFile(pub DocumentMut);

impl ConfigFile {
    /// Returns the value of `table.key`, or `None` if it is not set. If `convert` rejects the
    /// value, the error says that it must be `expected`.
    pub fn get<T>(
        &self,
        table: &str,
        key: &str,
        expected: &str,
        convert: impl Fn(&Item) -> Option<T>,
    ) -> Result<Option<T>> {
        let item = find_item(self.0.as_table(), table)
            .and_then(|table| find_item(table.as_table_like()?, key));
        item.map(|item| convert(item).with_context(|| format!("{table}.{key} must be {expected}")))
            .transpose()
    }

    /// Returns the list at `table.key`, which is empty if it is not set.
    fn string_list(&self, table: &str, key: &str) -> Result<Vec<String>> {
        let as_strings = |item: &Item| -> Option<Vec<String>> {
            let values = item.as_array()?.iter();
            values
                .map(|value| Some(value.as_str()?.to_owned()))
                .collect()
        };
        let list = self.get(table, key, "a list of strings", as_strings)?;
        Ok(list.unwrap_or_default())
    }
}

/// Looks up a key in any spelling that [`is_same_key`] accepts.
fn find_item<'a>(table: &'a dyn TableLike, key: &str) -> Option<&'a Item> {
    let found = table.iter().find(|(name, _)| is_same_key(name, key));
    found.map(|(_, item)| item)
}

/// Compares two keys, ignoring letter case and underscores, so that `cache_ms` equals `cacheMs`.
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
