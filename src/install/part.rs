//! One part of an agent's wiring, in whichever form its file has.

use anyhow::{Result, ensure};
use serde_json::json;

use super::program::DejaBinary;
use super::{hooks, json_server, toml, yaml, yaml_server};
use crate::agents::wiring::{BRIDGE_SCRIPT, EntryFormat, ResolvedEntry};

/// Stands in a comment, before the binary's path.
const OWNERSHIP_NOTE: &str = "Written by `deja install`, which replaces it, for ";

pub fn add(text: &str, part: &ResolvedEntry, program: &DejaBinary) -> Result<String> {
    let fill = |template: &str| fill_template(template, part, program);
    let note = format!("{OWNERSHIP_NOTE}{}", json!(program.path()));
    match part.format {
        EntryFormat::JsonServer(server) => json_server::add(text, server, &fill(server.template)),
        EntryFormat::TomlServer(table, more) => toml::add(text, table, more, program.path()),
        EntryFormat::YamlServer(key, entry) => yaml_server::add(text, key, entry, program.path()),
        EntryFormat::Hooks(hooks) => hooks::add(text, hooks, program),
        EntryFormat::YamlBlock(name, body) => yaml::add(text, name, &note, &fill(body)),
        EntryFormat::WholeFile(comment, body) => {
            ensure!(
                text.is_empty() || is_written_by_deja(text),
                "deja did not write it; move it away"
            );
            Ok(format!("{comment} {note}\n{}", fill(body)))
        }
    }
}

pub fn remove(text: &str, part: &ResolvedEntry, program: &DejaBinary) -> Result<String> {
    match part.format {
        EntryFormat::JsonServer(server) => json_server::remove(text, server),
        EntryFormat::TomlServer(table, _) => toml::remove(text, table),
        EntryFormat::YamlServer(key, _) => Ok(yaml_server::remove(text, key)),
        EntryFormat::Hooks(hooks) => hooks::remove(text, hooks, program),
        EntryFormat::YamlBlock(name, _) => yaml::remove(text, name),
        EntryFormat::WholeFile(..) => {
            Ok(if is_written_by_deja(text) { "" } else { text }.to_owned())
        }
    }
}

/// The binaries that the part runs, or None if it is not there.
pub fn configured_programs(
    text: &str,
    part: &ResolvedEntry,
    program: &DejaBinary,
) -> Result<Option<Vec<String>>> {
    let noted = |text: &str| {
        let path = text.lines().next()?.split_once(OWNERSHIP_NOTE)?.1;
        serde_json::from_str::<String>(path).ok()
    };
    Ok(match part.format {
        EntryFormat::JsonServer(server) => {
            json_server::configured_program(text, server)?.map(|path| vec![path])
        }
        EntryFormat::TomlServer(table, _) => {
            toml::configured_program(text, table)?.map(|path| vec![path])
        }
        EntryFormat::YamlServer(key, entry) => {
            yaml_server::configured_program(text, key, entry).map(|path| vec![path])
        }
        EntryFormat::Hooks(hooks) => {
            let found = hooks::find_installed(text, hooks, program)?;
            let programs = found.iter().filter_map(|found| found.call.program.clone());
            (!found.is_empty()).then(|| programs.collect())
        }
        EntryFormat::YamlBlock(name, _) => {
            yaml::block_text(text, name)?.map(|block| Vec::from_iter(noted(block)))
        }
        EntryFormat::WholeFile(..) => is_written_by_deja(text).then(|| Vec::from_iter(noted(text))),
    })
}

/// deja-vu's files say so in other words.
fn is_written_by_deja(text: &str) -> bool {
    text.lines()
        .take(3)
        .any(|line| line.contains("deja install"))
}

fn fill_template(template: &str, part: &ResolvedEntry, program: &DejaBinary) -> String {
    let template = template.replace("\r\n", "\n");
    let whole = match template.split_once("/bridge.js\";\n") {
        // An agent would take whatever else a plugin exports for another plugin.
        Some((_, plugin)) => BRIDGE_SCRIPT.replace("\nexport ", "\n") + plugin,
        None => template,
    };
    let hook = |args: &str| json!(program.shell_command(args)).to_string();
    let blanks =
        regex::Regex::new(r#""?\{deja\}"?|\{previous\}|"\{command\} ([^"]*)"|\{command\}"#);
    let value = |blank: &regex::Captures| match (&blank[0], blank.get(1)) {
        (_, Some(args)) => hook(args.as_str()),
        ("{command}", _) => program.shell_command("").trim_end().to_owned(),
        ("{previous}", _) => json!(part.previous_file.to_string_lossy()).to_string(),
        _ => json!(program.path()).to_string(),
    };
    blanks
        .expect("valid")
        .replace_all(&whole, value)
        .into_owned()
}
