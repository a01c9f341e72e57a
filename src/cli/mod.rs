//! The command line: parses the arguments, runs one of the [`commands`] and reports its error.
//!
//! The other modules here hold what several commands share, such as flags and output formats.

mod args;
mod commands;
mod help;
mod install_targets;
mod launch;
mod output;
mod preprocess;
mod prompt;
mod purge_remote;
mod question;
mod session_words;
#[cfg(test)]
mod tests;
mod ui;
mod unsupported_commands;

use std::ffi::OsString;
use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::{CommandFactory, FromArgMatches};

use crate::util::env::Env;
use crate::util::panic::catch_panic;
use crate::util::platform;
use crate::{doctor, hook};
use commands::{Cli, Command};
use ui::Ui;

/// Runs deja with these arguments, which do not include the program's name.
pub fn run(args: Vec<OsString>) -> ExitCode {
    let exit_code = platform::with_main_stack(|| run_hook_or_command(args));
    // Only now has this process closed every pack and the index.
    if let Some(path) = platform::remove_set_aside().first() {
        ui::print_to_stderr(&format!(
            "deja: deleted data is still on disk, because another program is reading it ({}); close other deja processes, then run `deja gc`",
            path.display()
        ));
    }
    exit_code
}

fn run_hook_or_command(args: Vec<OsString>) -> ExitCode {
    // deja recovers from some panics, such as those of a damaged index, so the default message
    // is silenced. `catch_panic` turns the others into ordinary errors.
    if std::env::var_os("DEJA_DEBUG").is_none() {
        std::panic::set_hook(Box::new(|_| {}));
    }
    // Hooks bypass clap, because the exit code of a usage error would block the user's prompt.
    if args.first().is_some_and(|name| hook::is_hook_command(name)) {
        hook::run(&args);
        return ExitCode::SUCCESS;
    }
    let mut ui = Ui::new();
    let result = catch_panic(|| parse_and_run(&mut ui, args));
    let flushed = ui.finish();
    match result.and(flushed.map_err(Into::into)) {
        Err(error) if ui.stops_at_closed_pipe && is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            ui::print_to_stderr(&format!("deja: {error:#}"));
            ExitCode::FAILURE
        }
        Ok(()) => ExitCode::SUCCESS,
    }
}

/// Returns whether the reader of the output has gone, as in `deja log | head`.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let cause = error.root_cause().downcast_ref::<std::io::Error>();
    cause.is_some_and(|cause| cause.kind() == ErrorKind::BrokenPipe)
}

/// Returns whether the command has nothing left to do once it prints, so that it may stop when
/// nobody reads on. Any other command runs to its end, and its exit code says how that went.
fn is_only_output(command: &Command) -> bool {
    matches!(
        command,
        Command::Search(_)
            | Command::Log(_)
            | Command::Last(_)
            | Command::Show(_)
            | Command::Recap(_)
            | Command::Wip(_)
            | Command::Brief(_)
            | Command::Share(_)
            | Command::Export(_)
            | Command::Mcp(_)
    )
}

/// Runs the command that `args` name. Without a command, it opens the interactive browser if
/// there is a terminal, and prints the help otherwise.
fn parse_and_run(ui: &mut Ui, args: Vec<OsString>) -> Result<()> {
    let mut parser = Cli::command();
    let args = session_words::route_session_words(args, &parser)?;
    let args = preprocess::normalize_args(args, &parser)?;
    // Listing the commands defines all their options, so it is skipped when a command was given.
    let command_name = args.first();
    if command_name.is_none_or(|name| parser.find_subcommand(name).is_none()) {
        parser = help::with_grouped_commands(parser);
    }
    let argv = ["deja".into()].into_iter().chain(args);
    let matches = match parser.try_get_matches_from_mut(argv) {
        Ok(matches) => matches,
        // clap returns the text of `--help` and `--version` as an error for standard output.
        Err(help) if !help.use_stderr() => return Ok(write!(ui, "{}", help.render().ansi())?),
        Err(error) => {
            let message = error.to_string();
            bail!("{}", message.trim_start_matches("error: ").trim_end());
        }
    };
    let command = match Cli::from_arg_matches(&matches)?.command {
        Some(command) => command,
        None if ui::is_interactive() => Command::Browse(Default::default()),
        None => return Ok(write!(ui, "{}", parser.render_help().ansi())?),
    };
    ui.stops_at_closed_pipe = is_only_output(&command);
    let env = Env::from_process()?;
    warn_of_background_failures(ui, &env, &command);
    command.run(ui, &env, parse_and_run)
}

/// Says once in a while that automatic capture or sync is failing, where a person will read it.
fn warn_of_background_failures(ui: &mut Ui, env: &Env, command: &Command) {
    let warnings = match command {
        // Other programs run these commands.
        Command::Mcp(_) | Command::Statusline(_) | Command::Completion(_) | Command::Man(_) => {
            return;
        }
        #[cfg(feature = "minimax")]
        Command::Minimax(_) => return,
        // These report the current state themselves.
        Command::Doctor(_) | Command::Sync(_) => return,
        Command::Snapshot(_) => [None, doctor::take_sync_warning(env)],
        _ => [
            doctor::take_capture_warning(env),
            doctor::take_sync_warning(env),
        ],
    };
    for warning in warnings.into_iter().flatten() {
        ui.note(format!("deja: {}; {}", warning.what, warning.fix));
    }
}
