//! One part of an agent's wiring, in whichever form its file has.

use anyhow::{Result, ensure};
use serde_json::json;

use super::program::Program;
use super::{hooks, json_server, toml, yaml, yaml_server};
use crate::agents::wiring::{BRIDGE, Form, Placed};

/// Stands in a comment, before the binary's path.
const NOTE: &str = "Written by `deja install`, which replaces it, for ";

pub fn add(text: &str, part: &Placed, program: &Program) -> Result<String> {
    let fill = |template: &str| fill(template, part, program);
    let note = format!("{NOTE}{}", json!(program.path()));
    match part.form {
        Form::JsonServer(server) => json_server::add(text, server, &fill(server.entry)),
        Form::TomlServer(table, more) => toml::add(text, table, more, program.path()),
        Form::YamlServer(key, entry) => yaml_server::add(text, key, entry, program.path()),
        Form::Hooks(hooks) => hooks::add(text, hooks, program),
        Form::Yaml(name, body) => yaml::add(text, name, &note, &fill(body)),
        Form::File(comment, body) => {
            ensure!(
                text.is_empty() || is_ours(text),
                "deja did not write it; move it away"
            );
            Ok(format!("{comment} {note}\n{}", fill(body)))
        }
    }
}

pub fn remove(text: &str, part: &Placed, program: &Program) -> Result<String> {
    match part.form {
        Form::JsonServer(server) => json_server::remove(text, server),
        Form::TomlServer(table, _) => toml::remove(text, table),
        Form::YamlServer(key, _) => Ok(yaml_server::remove(text, key)),
        Form::Hooks(hooks) => hooks::remove(text, hooks, program),
        Form::Yaml(name, _) => yaml::remove(text, name),
        Form::File(..) => Ok(if is_ours(text) { "" } else { text }.to_owned()),
    }
}

/// The binaries that the part runs, or None if it is not there.
pub fn programs(text: &str, part: &Placed, program: &Program) -> Result<Option<Vec<String>>> {
    let noted = |text: &str| {
        let path = text.lines().next()?.split_once(NOTE)?.1;
        serde_json::from_str::<String>(path).ok()
    };
    Ok(match part.form {
        Form::JsonServer(server) => json_server::command(text, server)?.map(|path| vec![path]),
        Form::TomlServer(table, _) => toml::command(text, table)?.map(|path| vec![path]),
        Form::YamlServer(key, entry) => {
            yaml_server::command(text, key, entry).map(|path| vec![path])
        }
        Form::Hooks(hooks) => {
            let found = hooks::find(text, hooks, program)?;
            let programs = found.iter().filter_map(|found| found.call.program.clone());
            (!found.is_empty()).then(|| programs.collect())
        }
        Form::Yaml(name, _) => yaml::block(text, name)?.map(|block| Vec::from_iter(noted(block))),
        Form::File(..) => is_ours(text).then(|| Vec::from_iter(noted(text))),
    })
}

/// deja-vu's files say so in other words.
fn is_ours(text: &str) -> bool {
    text.lines()
        .take(3)
        .any(|line| line.contains("deja install"))
}

fn fill(template: &str, part: &Placed, program: &Program) -> String {
    let template = template.replace("\r\n", "\n");
    let whole = match template.split_once("/bridge.js\";\n") {
        // An agent would take whatever else a plugin exports for another plugin.
        Some((_, plugin)) => BRIDGE.replace("\nexport ", "\n") + plugin,
        None => template,
    };
    let hook = |args: &str| json!(program.command(args)).to_string();
    let blanks =
        regex::Regex::new(r#""?\{deja\}"?|\{previous\}|"\{command\} ([^"]*)"|\{command\}"#);
    let value = |blank: &regex::Captures| match (&blank[0], blank.get(1)) {
        (_, Some(args)) => hook(args.as_str()),
        ("{command}", _) => program.command("").trim_end().to_owned(),
        ("{previous}", _) => json!(part.previous.to_string_lossy()).to_string(),
        _ => json!(program.path()).to_string(),
    };
    blanks
        .expect("valid")
        .replace_all(&whole, value)
        .into_owned()
}
