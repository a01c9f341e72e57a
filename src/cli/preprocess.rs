//! Rewrites the command line before clap parses it, so that `deja <words>` is a search and a
//! query may contain words that start with a dash.

use std::ffi::OsString;

use anyhow::{Result, bail};
use clap::{Arg, Command};

use super::commands::{definition_of, exclude, forget, memory, mute, reclaim};
use super::{ui, unsupported_commands};

/// A command takes free text if it has a positional argument with this id.
const QUERY_ARG_ID: &str = "query";
/// A shorter flag is one edit away from too many flags of other programs, as `--re` is from `--rm`.
const MIN_MISTYPED_FLAG_LENGTH: usize = 4;

const QUESTION_NOT_SAVED: &str = "That reads as a question, so deja searches and saves no note. \
    To save it, run `deja remember -- <text>`.";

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
        // `deja --unknown` is more likely a wrong option than a search, so clap reports it.
        Some(name) if args.len() == 1 && name != "--" && looks_like_long_flag(name) => {
            return Ok(vec!["search".into(), name.into()]);
        }
        Some(name) if cli.find_subcommand(name).is_none() => args.insert(0, "search".into()),
        Some("exclude") if !exclude::accepts_words(&args[1..]) => args.insert(0, "search".into()),
        Some("forget") if !forget::accepts_words(&args[1..]) => args.insert(0, "search".into()),
        Some("reclaim") if !reclaim::accepts_words(&args[1..]) => args.insert(0, "search".into()),
        Some("mute" | "unmute") if !mute::accepts_words(&args[1..]) => {
            args.insert(0, "search".into())
        }
        Some("brief" | "embed" | "recap" | "secrets" | "wip") if has_bare_words(&args, cli) => {
            args.insert(0, "search".into())
        }
        Some("remember") if asks_to_recall(&args, cli) => {
            ui::print_to_stderr(QUESTION_NOT_SAVED);
            args[0] = "search".into();
        }
        Some("memory") if !memory::accepts_words(&args[1..]) => args.insert(0, "search".into()),
        Some(_) => {}
    }
    match &definition_of(cli, &args[0]) {
        Some(command) if takes_query(command) => {
            let foreign_flags = find_foreign_flags(&args, command, cli);
            for flag in &foreign_flags {
                let flag = flag.to_string_lossy();
                ui::print_to_stderr(&format!(
                    "{flag} is not an option of deja, so it is part of the query."
                ));
            }
            Ok(move_query_last(args, command, &foreign_flags))
        }
        _ => Ok(args),
    }
}

/// Returns whether a command is followed by words that are neither its flags nor their values.
fn has_bare_words(args: &[OsString], cli: &Command) -> bool {
    definition_of(cli, &args[0]).is_some_and(|command| {
        let reordered = move_query_last(args.to_vec(), &command, &[]);
        reordered.last().is_some_and(|last| last != "--")
    })
}

/// Returns whether the words after `remember` are a question. With `--` or one of the command's
/// own flags, they are always a note.
fn asks_to_recall(args: &[OsString], cli: &Command) -> bool {
    let (Some(remember), Some(search)) = (
        &definition_of(cli, "remember"),
        &definition_of(cli, "search"),
    ) else {
        return false;
    };
    let mut words = Vec::new();
    let mut rest = args[1..].iter().map(|arg| arg.to_string_lossy());
    while let Some(arg) = rest.next() {
        let name = arg.split('=').next().unwrap_or_default();
        if ["--", "-h", "--help"].contains(&&*arg) || find_flag(remember, name).is_some() {
            return false;
        }
        match find_flag(search, name) {
            Some(flag) if flag.get_action().takes_values() && name == arg => drop(rest.next()),
            Some(_) => {}
            None => words.push(arg.into_owned()),
        }
    }
    crate::notes::is_question(&words.join(" "), words.len() == 1)
}

fn takes_query(command: &Command) -> bool {
    command
        .get_positionals()
        .any(|arg| arg.get_id() == QUERY_ARG_ID)
}

/// Moves the query's words behind `--`, so that `-kafka` is an exclusion and not five flags.
/// The first of `args` is the command's name. Any of `foreign_flags` counts as a word.
fn move_query_last(
    args: Vec<OsString>,
    command: &Command,
    foreign_flags: &[OsString],
) -> Vec<OsString> {
    let mut args = args.into_iter();
    let mut reordered = Vec::from_iter(args.next());
    let mut query = Vec::new();
    while let Some(arg) = args.next() {
        let text = arg.to_string_lossy();
        if text == "--" {
            query.extend(args.by_ref());
        } else if foreign_flags.contains(&arg) {
            query.push(arg);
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

/// Returns the long flags that belong to a command being searched for, as in `git push --force`.
/// Such a flag follows a word of the query or is the whole query, and resembles no flag of deja.
fn find_foreign_flags(args: &[OsString], command: &Command, cli: &Command) -> Vec<OsString> {
    // A mistyped option must not end up in a saved note.
    if command.get_name() == "remember" {
        return Vec::new();
    }
    let mut before_words = Vec::new();
    let mut after_words = Vec::new();
    let mut has_words = false;
    let mut args = args.iter().skip(1);
    while let Some(arg) = args.next() {
        let text = arg.to_string_lossy();
        if text == "--" {
            has_words |= args.next().is_some();
            break;
        } else if let Some(flag) = find_flag(command, &text) {
            if flag.get_action().takes_values() {
                args.next();
            }
        } else if !looks_like_long_flag(&text) {
            has_words = true;
        } else if !resembles_own_flag(&text, command, cli) {
            match has_words {
                true => after_words.push(arg.clone()),
                false => before_words.push(arg.clone()),
            }
        }
    }
    if has_words { after_words } else { before_words }
}

/// Returns whether `--name` or `--name=value` is one of deja's flags, or a likely typo for one.
fn resembles_own_flag(text: &str, command: &Command, cli: &Command) -> bool {
    let name = text
        .split('=')
        .next()
        .unwrap_or(text)
        .trim_start_matches('-');
    let flags = command.get_arguments().chain(cli.get_arguments());
    let own_names = flags.flat_map(|flag| {
        let aliases = flag.get_all_aliases().unwrap_or_default();
        aliases.into_iter().chain(flag.get_long())
    });
    own_names.chain(["help"]).any(|own| {
        own == name || own.len() >= MIN_MISTYPED_FLAG_LENGTH && strsim::osa_distance(own, name) == 1
    })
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
