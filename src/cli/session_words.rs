//! Decides whether a command line such as `deja tag release process` is a command or a search. For
//! the commands that label a session, that depends on whether the next word stands for one.

use std::ffi::OsString;

use anyhow::Result;
use clap::Command;

use super::commands::definition_of;
use super::output::progress::TerminalProgress;
use crate::app::App;
use crate::history::looks_like_id;
use crate::util::env::Env;

/// These commands take one session and then free text.
const WITH_TEXT: [&str; 3] = ["name", "tag", "untag"];
/// These commands take only sessions.
const WITH_SESSIONS_ONLY: [&str; 4] = ["star", "unstar", "pin", "unpin"];
/// The flags that these commands share with `deja search`, which therefore decide nothing.
const AGENT_FLAGS: [&str; 2] = ["--harness", "--agent"];
const JSON_FLAG: &str = "--json";

/// The arguments after a command's name, by kind.
#[derive(Default)]
struct SortedArgs {
    words: Vec<String>,
    /// There is a flag that the command has and a search does not.
    has_own_flag: bool,
    has_other_flag: bool,
}

impl SortedArgs {
    fn new(args: &[OsString], command: &Command) -> Self {
        let mut sorted = Self::default();
        let mut args = args.iter().map(|arg| arg.to_string_lossy().into_owned());
        while let Some(arg) = args.next() {
            let flag = arg.split('=').next().unwrap_or_default();
            let mut own_flags = command.get_arguments().filter_map(clap::Arg::get_long);
            if arg == "--" {
                sorted.words.extend(args.by_ref());
            } else if AGENT_FLAGS.contains(&flag) || flag == JSON_FLAG {
                if AGENT_FLAGS.contains(&arg.as_str()) {
                    args.next();
                }
            } else if matches!(flag, "-h" | "--help")
                || own_flags.any(|own| flag.strip_prefix("--") == Some(own))
            {
                sorted.has_own_flag = true;
            } else if arg.starts_with('-') {
                sorted.has_other_flag = true;
            } else {
                sorted.words.push(arg);
            }
        }
        sorted
    }
}

/// Makes a search of a labelling command whose arguments do not fit. It also lets `deja forget`
/// take names, which it cannot tell from ordinary words by their spelling.
pub fn route_session_words(mut args: Vec<OsString>, cli: &Command) -> Result<Vec<OsString>> {
    let name = args.first().and_then(|name| name.to_str()).unwrap_or("");
    let takes_text = WITH_TEXT.contains(&name);
    let takes_sessions = takes_text || name == "forget" || WITH_SESSIONS_ONLY.contains(&name);
    if !takes_sessions {
        return Ok(args);
    }
    let Some(command) = &definition_of(cli, name) else {
        return Ok(args);
    };
    if name == "forget" {
        return spell_out_names_to_forget(args, command);
    }
    let sorted = SortedArgs::new(&args[1..], command);
    let is_command = match &sorted.words[..] {
        _ if sorted.has_own_flag => true,
        [] => false,
        // A search for an unknown id would look as if the session had been labelled.
        [first, ..] if looks_like_id(first) => true,
        _ if sorted.has_other_flag => false,
        [first, ..] if takes_text => are_sessions(std::slice::from_ref(first))?,
        words => are_sessions(words)?,
    };
    if !is_command {
        args.insert(0, "search".into());
    }
    Ok(args)
}

/// Rewrites `forget NAME` as `forget --session NAME`, which is never taken for a search.
fn spell_out_names_to_forget(mut args: Vec<OsString>, command: &Command) -> Result<Vec<OsString>> {
    let sorted = SortedArgs::new(&args[1..], command);
    let starts_with_word = sorted
        .words
        .first()
        .is_some_and(|word| args[1] == word.as_str());
    let is_undecided = !super::commands::forget::accepts_words(&args[1..])
        && !sorted.has_own_flag
        && !sorted.has_other_flag;
    if starts_with_word && is_undecided && are_sessions(&sorted.words)? {
        args.insert(1, "--session".into());
    }
    Ok(args)
}

fn are_sessions(words: &[String]) -> Result<bool> {
    let app = App::open(&Env::from_process()?)?;
    let history = app.fresh_history(&TerminalProgress::new())?;
    let is_session = |word: &String| looks_like_id(word) || history.refers_to_session(word);
    Ok(words.iter().all(is_session))
}
