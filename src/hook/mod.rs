//! The `deja hook-*` commands, which agents run on events such as a new prompt. A hook adds
//! recalled context or starts a snapshot. It takes no more than four seconds and always exits with
//! code 0, because anything else could block the user's prompt.

mod capture;
mod event;
mod handlers;
mod recall_history;

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::time::Duration;

use anyhow::Result;

use crate::agents::wiring::ReplyFormat;
use crate::recall::recall_log;
use crate::util::env::Env;
use crate::util::panic::catch_panic;
use crate::vectors;
use event::HookEvent;
use handlers::HookHandler;

/// The process exits after this long, even if the agent never closes its input or the disk hangs.
const DEADLINE: Duration = Duration::from_secs(4);

/// Returns whether a command is a hook. This includes those of deja-vu that deja lacks, which may
/// still be in an agent's config and must succeed silently.
pub fn is_hook_command(command: &OsStr) -> bool {
    command.as_encoded_bytes().starts_with(b"hook-") || command == "warmup-status"
}

/// Runs the hook named by `args[0]`. Errors are printed only if `DEJA_DEBUG` is on.
pub fn run(args: &[OsString]) {
    let Ok(env) = Env::from_process() else { return };
    let name = args[0].to_string_lossy();
    let flags = HookFlags::parse(args);
    let is_background = name == capture::COMMAND || name == vectors::BACKGROUND_COMMAND;
    let outcome = catch_panic(|| {
        Ok(match &*name {
            capture::COMMAND => capture::run(&env, flags.check_index).map(|()| false),
            vectors::BACKGROUND_COMMAND => vectors::update_in_background(&env).map(|()| false),
            _ => handle_event(&env, &name, &flags),
        })
    });
    let has_replied = matches!(outcome, Ok(Ok(true)));
    if !has_replied {
        print_empty_reply(flags.reply_format);
    }
    // The outer error is a panic, which the panic hook has already printed when debugging.
    match outcome {
        Ok(Ok(_)) => return,
        Ok(Err(error)) if env.bool_var("DEJA_DEBUG") == Some(true) => {
            let _ = writeln!(io::stderr(), "deja: {error:#}");
        }
        _ => {}
    }
    // The cause may be a missing or damaged index, so have it rebuilt before the next prompt.
    if !is_background {
        let _ = capture::spawn(&env, true);
    }
}

/// The flags of a hook. They are not parsed by clap, because unknown ones must be ignored.
struct HookFlags {
    /// `--no-input`: the agent sends no event on standard input.
    no_input: bool,
    /// `--once`: skip the project overview if the session has had it.
    once: bool,
    /// `--defer`: this is deja-vu's deferred form of `hook-tool-after`, which deja ignores.
    defer: bool,
    /// `--check-index`: a background capture first checks the index for damage.
    check_index: bool,
    /// The format that `--plain`, `--flat` or `--steps` asks for.
    reply_format: Option<ReplyFormat>,
}

impl HookFlags {
    fn parse(args: &[OsString]) -> Self {
        let has_flag = |flag: &str| args.iter().any(|arg| arg == flag);
        let reply_format = if has_flag("--plain") {
            Some(ReplyFormat::Plain)
        } else if has_flag("--flat") || has_flag("--copilot") {
            Some(ReplyFormat::FlatJson)
        } else {
            has_flag("--steps").then_some(ReplyFormat::InjectedSteps)
        };
        Self {
            no_input: has_flag("--no-input"),
            once: has_flag("--once"),
            defer: has_flag("--defer"),
            check_index: has_flag(capture::CHECK_INDEX_FLAG),
            reply_format,
        }
    }
}

/// Reads the agent's event, runs the hook called `name`, and prints what it has recalled.
/// Returns whether it has printed a reply.
fn handle_event(env: &Env, name: &str, flags: &HookFlags) -> Result<bool> {
    let flagged_format = flags.reply_format;
    std::thread::spawn(move || {
        std::thread::sleep(DEADLINE);
        print_empty_reply(flagged_format);
        std::process::exit(0);
    });
    // The input is read even for an unknown hook, or the agent would write to a closed pipe.
    let event = if flags.no_input {
        HookEvent::default()
    } else {
        HookEvent::from_stdin()
    };
    let handler = HookHandler::new(env, name, &event);
    let (default_event_name, recalled) = match name {
        "hook-prompt" => ("UserPromptSubmit", handler.on_prompt()?),
        "hook-context" => ("SessionStart", handler.on_session_start(flags.once)?),
        "hook-tool-after" if !flags.defer => ("PostToolUse", handler.after_tool_call()?),
        "hook-precompact" => return handler.before_compaction().map(|()| false),
        "hook-stop" | "hook-session-end" => return capture::spawn(env, false).map(|()| false),
        _ => return Ok(false),
    };
    let Some(recalled) = recalled else {
        return Ok(false);
    };
    let event_name = event.name.as_deref().unwrap_or(default_event_name);
    let format = event
        .dialect
        .reply_format(flags.reply_format, event.name.as_deref());
    let reply = format.render(event_name, &recalled.text);
    writeln!(io::stdout(), "{reply}")?;
    // A log that cannot be written says nothing about the index, so it is no reason to check that.
    let _ = recall_log::append(env, name, event.session_id.as_deref(), &recalled);
    Ok(true)
}

/// Says that there is nothing to add, to an agent that expects JSON from every hook.
fn print_empty_reply(format: Option<ReplyFormat>) {
    if format == Some(ReplyFormat::InjectedSteps) {
        let _ = writeln!(io::stdout(), "{{}}");
    }
}
