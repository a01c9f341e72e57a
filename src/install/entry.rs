//! Adds, removes and inspects one entry of an agent's wiring, by calling the editor for its format.
//!
//! Each function takes the text of the entry's file, which is empty if there is no such file.

use anyhow::{Result, ensure};
use regex::{Captures, Regex};
use serde_json::json;

use super::binary::DejaBinary;
use super::variables::settings_variables;
use super::{
    hooks, json_server, json_switch, toml_rule, toml_server, yaml_block, yaml_list, yaml_server,
};
use crate::agents::wiring::{BRIDGE_SCRIPT, EntryFormat, ResolvedEntry};
use crate::util::env::Env;

/// A file or a YAML block that deja generates starts with a comment: this text, then the binary's
/// path as a JSON string.
const OWNERSHIP_NOTE: &str = "Written by `deja install`, which replaces it, for ";

/// Matches the placeholders of a template, which [`EntryFormat`] describes. The capture group holds
/// the arguments of a `{command}` that opens a JSON string.
const PLACEHOLDER_PATTERN: &str = r#""?\{deja\}"?|\{previous\}|"\{command\} ([^"]*)"|\{command\}"#;

/// Returns the text with the entry added, or brought up to date.
pub fn add(env: &Env, text: &str, entry: &ResolvedEntry, binary: &DejaBinary) -> Result<String> {
    let fill = |template: &str| fill_template(template, entry, binary);
    let note = format!("{OWNERSHIP_NOTE}{}", json!(binary.path()));
    match entry.format {
        EntryFormat::JsonServer(server) => json_server::add(text, server, &fill(server.template)),
        EntryFormat::TomlServer(table, variables_key) => {
            let text = toml_server::add(text, table, binary.path())?;
            match variables_key {
                Some(key) => toml_server::add_variables(&text, table, key, settings_variables(env)),
                None => Ok(text),
            }
        }
        EntryFormat::TomlRule(rule) => toml_rule::add(text, rule),
        EntryFormat::YamlServer(key, template) => {
            yaml_server::add(text, key, template, binary.path())
        }
        EntryFormat::Hooks(config) => hooks::add(text, config, binary),
        EntryFormat::YamlBlock(name, template) => {
            yaml_block::add(text, name, &note, &fill(template))
        }
        EntryFormat::WholeFile(comment_prefix, template) => {
            ensure!(
                text.is_empty() || is_written_by_deja(text),
                "deja did not write it; move it away"
            );
            Ok(format!("{comment_prefix} {note}\n{}", fill(template)))
        }
        EntryFormat::Manifest(manifest) if text.is_empty() => Ok((*manifest).to_owned()),
        EntryFormat::Manifest(_) | EntryFormat::LegacyFile(_) => Ok(text.to_owned()),
        EntryFormat::JsonSwitch(keys) => json_switch::add(text, keys),
        EntryFormat::YamlListItem(section, list) => yaml_list::add(text, section, list),
    }
}

/// Returns the text without the entry.
pub fn remove(text: &str, entry: &ResolvedEntry, binary: &DejaBinary) -> Result<String> {
    match entry.format {
        EntryFormat::JsonServer(server) => json_server::remove(text, server),
        EntryFormat::TomlServer(table, _) => toml_server::remove(text, table),
        EntryFormat::TomlRule(rule) => toml_rule::remove(text, rule),
        EntryFormat::YamlServer(key, _) => yaml_server::remove(text, key),
        EntryFormat::Hooks(config) => hooks::remove(text, config, binary),
        EntryFormat::YamlBlock(name, _) => yaml_block::remove(text, name),
        EntryFormat::WholeFile(..) if is_written_by_deja(text) => Ok(String::new()),
        EntryFormat::Manifest(manifest) if text == *manifest => Ok(String::new()),
        EntryFormat::LegacyFile(pattern) if Regex::new(pattern)?.is_match(text) => {
            Ok(String::new())
        }
        EntryFormat::WholeFile(..) | EntryFormat::Manifest(_) | EntryFormat::LegacyFile(_) => {
            Ok(text.to_owned())
        }
        EntryFormat::JsonSwitch(keys) => json_switch::remove(text, keys),
        EntryFormat::YamlListItem(section, list) => yaml_list::remove(text, section, list),
    }
}

/// Returns the paths of the deja binaries that the entry runs, as far as they can be told. It
/// returns `None` if the entry is not installed.
pub fn configured_programs(
    text: &str,
    entry: &ResolvedEntry,
    binary: &DejaBinary,
) -> Result<Option<Vec<String>>> {
    let as_list = |path: Option<String>| path.map(|path| vec![path]);
    let noted_paths = |generated: &str| Vec::from_iter(path_in_ownership_note(generated));
    Ok(match entry.format {
        EntryFormat::JsonServer(server) => as_list(json_server::configured_program(text, server)?),
        EntryFormat::TomlServer(table, _) => as_list(toml_server::configured_program(text, table)?),
        EntryFormat::TomlRule(rule) => toml_rule::is_present(text, rule)?.then(Vec::new),
        EntryFormat::YamlServer(key, template) => {
            as_list(yaml_server::configured_program(text, key, template)?)
        }
        EntryFormat::Hooks(config) => {
            let installed = hooks::find_installed(text, config, binary)?;
            let paths = installed
                .iter()
                .filter_map(|hook| hook.parsed.program.clone());
            (!installed.is_empty()).then(|| paths.collect())
        }
        EntryFormat::YamlBlock(name, _) => yaml_block::block_text(text, name)?.map(noted_paths),
        EntryFormat::WholeFile(..) => is_written_by_deja(text).then(|| noted_paths(text)),
        EntryFormat::Manifest(_) => (!text.is_empty()).then(Vec::new),
        EntryFormat::JsonSwitch(keys) => json_switch::is_on(text, keys)?.then(Vec::new),
        EntryFormat::YamlListItem(section, list) => {
            yaml_list::contains(text, section, list)?.then(Vec::new)
        }
        EntryFormat::LegacyFile(_) => None,
    })
}

fn path_in_ownership_note(generated: &str) -> Option<String> {
    let (_, quoted_path) = generated.lines().next()?.split_once(OWNERSHIP_NOTE)?;
    serde_json::from_str(quoted_path).ok()
}

/// Returns whether a file starts with deja's ownership note, or with deja-vu's, which is worded
/// differently.
fn is_written_by_deja(text: &str) -> bool {
    text.lines()
        .take(3)
        .any(|line| line.contains("deja install"))
}

/// Replaces the placeholders of a template with paths and commands for this machine.
fn fill_template(template: &str, entry: &ResolvedEntry, binary: &DejaBinary) -> String {
    let template = inline_bridge_script(template.replace("\r\n", "\n"));
    let replacement = |placeholder: &Captures| match (&placeholder[0], placeholder.get(1)) {
        (_, Some(args)) => json!(binary.shell_command(args.as_str())).to_string(),
        ("{command}", _) => binary.shell_command("").trim_end().to_owned(),
        ("{previous}", _) => json!(entry.previous_file.to_string_lossy()).to_string(),
        _ => json!(binary.path()).to_string(),
    };
    let placeholders = Regex::new(PLACEHOLDER_PATTERN).expect("the pattern is valid");
    placeholders
        .replace_all(&template, replacement)
        .into_owned()
}

/// Replaces a JavaScript plugin's import of `bridge.js`, and all before it, with that script. A
/// plugin is installed as a single file.
fn inline_bridge_script(template: String) -> String {
    match template.split_once("/bridge.js\";\n") {
        // The script's exports are made private, or the agent would load each as a plugin.
        Some((_, plugin)) => BRIDGE_SCRIPT.replace("\nexport ", "\n") + plugin,
        None => template,
    }
}
