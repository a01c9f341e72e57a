//! Rearranges the command line so that clap accepts what people and deja-vu's scripts type.

use std::ffi::OsString;

use clap::Command;

pub fn prepare(mut args: Vec<OsString>, cli: &Command) -> Result<Vec<OsString>, String> {
    let words: Vec<_> = args.iter().map_while(|arg| arg.to_str()).take(2).collect();
    if let Some(replacement) = super::retired::command(&words) {
        return Err(replacement);
    }
    let first = args.first().map(|arg| arg.to_string_lossy().into_owned());
    match first.as_deref() {
        None | Some("help" | "-h" | "--help") => return Ok(args),
        Some("version" | "-version" | "--version" | "-V") => return Ok(vec!["--version".into()]),
        Some(name) if cli.find_subcommand(name).is_none() => args.insert(0, "search".into()),
        Some(_) => {}
    }
    match cli.find_subcommand(&args[0]) {
        Some(command) if command.get_positionals().any(|arg| arg.get_id() == "query") => {
            Ok(words_last(args, command))
        }
        _ => Ok(args),
    }
}

/// Moves a query's words behind `--`, so that `-kafka` is an exclusion and not five flags.
fn words_last(args: Vec<OsString>, command: &Command) -> Vec<OsString> {
    let mut args = args.into_iter();
    let (mut flags, mut words): (Vec<_>, Vec<_>) = (args.next().into_iter().collect(), Vec::new());
    while let Some(arg) = args.next() {
        let text = arg.to_string_lossy();
        let known = command.get_arguments().find(|flag| {
            let longs = flag.get_long_and_visible_aliases().unwrap_or_default();
            text.strip_prefix("--")
                .is_some_and(|name| longs.contains(&name))
                || flag
                    .get_short()
                    .is_some_and(|short| text == format!("-{short}"))
        });
        if text == "--" {
            words.extend(args.by_ref());
        } else if let Some(flag) = known {
            flags.push(arg);
            flags.extend(
                flag.get_action()
                    .takes_values()
                    .then(|| args.next())
                    .flatten(),
            );
        } else if text == "-h"
            || text.starts_with("--") && !text.split('=').take(1).any(|name| name.contains(' '))
        {
            flags.push(arg);
        } else {
            words.push(arg);
        }
    }
    flags
        .into_iter()
        .chain(["--".into()])
        .chain(words)
        .collect()
}
