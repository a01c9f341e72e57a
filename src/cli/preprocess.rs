//! Rewrites the command line before clap parses it, so that `deja <words>` is a search and a
//! query may contain words that start with a dash.

use std::ffi::OsString;

use anyhow::{Result, bail};
use clap::{Arg, Command};

use super::commands::{exclude, forget};
use super::unsupported_commands;

/// A command takes free text if it has a positional argument with this id.
const QUERY_ARG_ID: &str = "query";

/// Returns the arguments to give to clap. It fails if they name a command that only deja-vu has.
pub fn normalize_args(mut args: Vec<OsString>, cli: &Command) -> Result<Vec<OsString>> {
    let first_words: Vec<_> = args.iter().map_while(|arg| arg.to_str()).take(2).collect();
    if let Some(message) = unsupported_commands::error_for_command(&first_words) {
        bail!(message);
    }
    let first = args.first().map(|arg| arg.to_string_lossy().into_owned());
    match first.as_deref() {
        None | Some("help" | "-h" | "--help") => return Ok(args),
        Some("version" | "-version" | "--version" | "-V") => return Ok(vec!["--version".into()]),
        Some(name) if cli.find_subcommand(name).is_none() => args.insert(0, "search".into()),
        Some("exclude") if !exclude::accepts_words(&args[1..]) => args.insert(0, "search".into()),
        Some("forget") if !forget::accepts_words(&args[1..]) => args.insert(0, "search".into()),
        Some("secrets") if has_bare_words(&args, cli) => args.insert(0, "search".into()),
        Some(_) => {}
    }
    match cli.find_subcommand(&args[0]) {
        Some(command) if takes_query(command) => Ok(move_query_last(args, command)),
        _ => Ok(args),
    }
}

/// Returns whether a command is followed by words that are neither its flags nor their values.
fn has_bare_words(args: &[OsString], cli: &Command) -> bool {
    cli.find_subcommand(&args[0]).is_some_and(|command| {
        let reordered = move_query_last(args.to_vec(), command);
        reordered.last().is_some_and(|last| last != "--")
    })
}

fn takes_query(command: &Command) -> bool {
    command
        .get_positionals()
        .any(|arg| arg.get_id() == QUERY_ARG_ID)
}

/// Moves the query's words behind `--`, so that `-kafka` is an exclusion and not five flags.
/// The first of `args` is the command's name.
fn move_query_last(args: Vec<OsString>, command: &Command) -> Vec<OsString> {
    let mut args = args.into_iter();
    let mut reordered = Vec::from_iter(args.next());
    let mut query = Vec::new();
    while let Some(arg) = args.next() {
        let text = arg.to_string_lossy();
        if text == "--" {
            query.extend(args.by_ref());
        } else if let Some(flag) = find_flag(command, &text) {
            reordered.push(arg);
            if flag.get_action().takes_values() {
                reordered.extend(args.next());
            }
        } else if text == "-h" || looks_like_long_flag(&text) {
            reordered.push(arg);
        } else {
            query.push(arg);
        }
    }
    reordered.push("--".into());
    reordered.extend(query);
    reordered
}

/// Finds the command's flag that is spelled exactly as `text`, such as `--limit` or `-n`.
fn find_flag<'a>(command: &'a Command, text: &str) -> Option<&'a Arg> {
    command.get_arguments().find(|flag| {
        let long_names = flag.get_long_and_visible_aliases().unwrap_or_default();
        let is_long = text
            .strip_prefix("--")
            .is_some_and(|name| long_names.contains(&name));
        is_long
            || flag
                .get_short()
                .is_some_and(|short| text == format!("-{short}"))
    })
}

/// Returns whether `text` has the form `--name` or `--name=value`, which clap should parse or
/// reject. A phrase such as `--force is ignored` belongs to the query.
fn looks_like_long_flag(text: &str) -> bool {
    let name = text.split_once('=').map_or(text, |(name, _)| name);
    name.starts_with("--") && !name.contains(' ')
}
