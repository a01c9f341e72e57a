//! Adds rules to the `exclude` file and removes them, leaving its other lines as they are.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::canonical::{PathResolver, fold_case, is_absolute};
use super::list_file::ListFile;
use super::pattern::is_glob;
use super::rule::{Rule, without_comment};
use crate::config::SettingOrigin;
use crate::util::env::Env;
use crate::util::platform;

/// The `exclude` file, opened for editing.
pub struct ExcludeFile {
    list: ListFile,
    resolver: PathResolver,
}

impl ExcludeFile {
    pub fn read(env: &Env) -> Result<Self> {
        Ok(Self {
            list: ListFile::read(&exclude_file_path(env))?,
            resolver: PathResolver::new(env),
        })
    }

    /// Adds a rule, and returns false if the file has it already. A rule that would stop deja is
    /// an error.
    pub fn add(&mut self, text: &str) -> Result<bool> {
        let text = text.trim();
        ensure!(
            !text.is_empty() && !text.starts_with('#') && !text.contains(char::is_control),
            "{text:?} cannot be a rule; give a folder's path or a project's name"
        );
        if self.list.entries().any(|(entry, _)| entry == text) {
            return Ok(false);
        }
        let origin = self.list.append(text);
        Rule::parse(text, origin, &self.resolver)?;
        Ok(true)
    }

    /// Removes the rules that have this text or name exactly this folder, and returns them.
    pub fn remove(&mut self, typed: &str) -> Vec<String> {
        let wanted = fold_case(typed.trim());
        let folder = if is_absolute(typed) {
            typed.to_owned()
        } else {
            let path = self.resolver.env.absolute_path(typed.as_ref());
            path.to_string_lossy().into_owned()
        };
        let spellings = self.resolver.rule_spellings(&folder);
        let is_wanted = |(text, origin): &(String, SettingOrigin)| {
            [text, without_comment(text)]
                .map(fold_case)
                .contains(&wanted)
                || Rule::parse(text, origin.clone(), &self.resolver)
                    .is_ok_and(|rule| rule.names_folder(&spellings, &self.resolver))
        };
        let (texts, origins): (Vec<_>, Vec<_>) = self.list.entries().filter(is_wanted).unzip();
        self.list.remove(&origins);
        texts
    }

    pub fn save(&self) -> Result<()> {
        self.list.save()
    }
}

/// Returns the path of the `exclude` file, whether or not it exists.
pub fn exclude_file_path(env: &Env) -> PathBuf {
    env.config_dir().join("exclude")
}

/// Returns the rule for a path that the user typed. It does not depend on the current directory.
pub fn rule_for_path(env: &Env, typed: &str) -> Result<String> {
    ensure!(!typed.trim().is_empty(), "the path is empty");
    let is_foreign = is_absolute(typed) && !platform::is_rooted(typed);
    if is_foreign || typed.starts_with(['$', '%']) {
        return Ok(typed.to_owned());
    }
    let mut path = env.absolute_path(typed.as_ref());
    ensure!(
        !path.is_file(),
        "{typed} is a file; deja excludes whole folders"
    );
    if path.iter().any(|name| name == "..") {
        path = platform::real_path(&path).unwrap_or(path);
    }
    let text = env.display_path(&path);
    let is_plain = |c: char| c.is_alphanumeric() || !c.is_ascii() || "/\\~:._- ".contains(c);
    let is_meant_as_glob = is_glob(typed) && !path.exists();
    Ok(
        if is_meant_as_glob || (text.chars().all(is_plain) && text.trim() == text) {
            text
        } else {
            format!("'{text}'")
        },
    )
}
