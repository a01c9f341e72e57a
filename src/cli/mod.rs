//! The command line. Each command is one file: its arguments, a call into the library, printing.

mod answers;
mod args;
mod ask;
mod browse;
mod ctx;
mod doctor;
mod export;
mod filters;
mod forget;
mod gc;
mod handoff;
mod help;
mod import;
mod install;
mod json;
mod last;
mod launch;
mod log;
#[cfg(feature = "minimax")]
mod minimax;
#[cfg(feature = "minimax")]
mod minimax_install;
#[cfg(feature = "minimax")]
mod minimax_text;
mod notes;
mod output;
mod project;
mod restore;
mod resume;
mod retired;
mod search;
mod show;
mod snapshot;
mod sources;
mod stats;
mod statusline;
mod sync;
mod table;
mod timer;
mod transcript;
mod ui;
mod verify;
mod view;

use std::ffi::OsString;
use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use clap::{CommandFactory, FromArgMatches};

use crate::util::env::Env;
use crate::util::panic::catch_panic;
use crate::{hook, mcp};
use ui::Ui;

/// Keeps, searches and recalls the history of your coding agents
#[derive(clap::Parser, Debug)]
#[command(
    name = "deja",
    version,
    override_usage = "deja <words to search for>\n       deja <COMMAND>",
    after_help = "Start with `deja install kimi-auto` or `deja install claude-auto`."
)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand, Debug)]
enum Command {
    #[command(alias = "recall")]
    Search(search::SearchArgs),
    Log(log::LogArgs),
    Last(last::LastArgs),
    Show(show::ShowArgs),
    Browse(browse::BrowseArgs),
    View(view::ViewArgs),
    Stats(stats::StatsArgs),
    Statusline(statusline::StatuslineArgs),
    Blame(answers::BlameArgs),
    How(answers::HowArgs),
    Fix(answers::FixArgs),
    Files(answers::FilesArgs),
    Friction(answers::FrictionArgs),
    Restore(restore::RestoreArgs),
    Remember(notes::RememberArgs),
    Promote(notes::PromoteArgs),
    Share(export::ShareArgs),
    Export(export::ExportArgs),
    Ctx(ctx::CtxArgs),
    Resume(resume::ResumeArgs),
    Handoff(handoff::HandoffArgs),
    Install(install::InstallArgs),
    Uninstall(install::UninstallArgs),
    #[command(visible_alias = "index", alias = "warmup")]
    Snapshot(snapshot::SnapshotArgs),
    Import(import::ImportArgs),
    Sync(sync::SyncArgs),
    Forget(forget::ForgetArgs),
    Scrub(forget::ScrubArgs),
    Sources(sources::SourcesArgs),
    Project(project::ProjectArgs),
    Doctor(doctor::DoctorArgs),
    Verify(verify::VerifyArgs),
    Gc(gc::GcArgs),
    #[cfg(feature = "minimax")]
    Minimax(minimax::MinimaxArgs),
    /// Serve the history to an agent over MCP, on standard input and output
    Mcp,
    Completion(help::CompletionArgs),
    Man(help::ManArgs),
}

/// Runs deja with these arguments, which do not include the program's name.
pub fn run(args: Vec<OsString>) -> ExitCode {
    // A panic is reported as an error once it is known that deja cannot recover from it.
    if std::env::var_os("DEJA_DEBUG").is_none() {
        std::panic::set_hook(Box::new(|_| {}));
    }
    // Before any parsing: a usage error's exit code would block the user's prompt.
    if args.first().is_some_and(|name| hook::is_hook(name)) {
        hook::run(&args);
        return ExitCode::SUCCESS;
    }
    let mut ui = Ui::new();
    let result = catch_panic(|| dispatch(&mut ui, args));
    let flushed = ui.finish();
    match result.and(flushed.map_err(Into::into)) {
        Err(error) if !is_closed_pipe(&error) => {
            ui::print_note(&format!("deja: {error:#}"));
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let cause = error.root_cause().downcast_ref::<std::io::Error>();
    cause.is_some_and(|cause| cause.kind() == ErrorKind::BrokenPipe)
}

fn dispatch(ui: &mut Ui, args: Vec<OsString>) -> Result<()> {
    let mut cli = help::grouped(Cli::command());
    let args = args::prepare(args, &cli).map_err(anyhow::Error::msg)?;
    let command = match cli.try_get_matches_from_mut(["deja".into()].into_iter().chain(args)) {
        Ok(matches) => Cli::from_arg_matches(&matches)?.command,
        Err(help) if !help.use_stderr() => return Ok(write!(ui, "{}", help.render().ansi())?),
        Err(error) => {
            return Err(anyhow!(
                "{}",
                error.to_string().trim_start_matches("error: ").trim_end()
            ));
        }
    };
    let screen = || browse::is_possible().then(|| Command::Browse(Default::default()));
    let Some(command) = command.or_else(screen) else {
        return Ok(write!(ui, "{}", cli.render_help().ansi())?);
    };
    let env = &Env::from_process()?;
    match command {
        Command::Search(args) => search::run(ui, env, args),
        Command::Log(args) => log::run(ui, env, args),
        Command::Last(args) => last::run(ui, env, args),
        Command::Show(args) => show::run(ui, env, args),
        Command::Browse(args) => browse::run(ui, env, args),
        Command::View(args) => view::run(ui, env, args),
        Command::Stats(args) => stats::run(ui, env, args),
        Command::Statusline(args) => statusline::run(ui, env, args),
        Command::Blame(args) => answers::blame(ui, env, args),
        Command::How(args) => answers::how(ui, env, args),
        Command::Fix(args) => answers::fix(ui, env, args),
        Command::Files(args) => answers::files(ui, env, args),
        Command::Friction(args) => answers::friction(ui, env, args),
        Command::Restore(args) => restore::run(ui, env, args),
        Command::Remember(args) => notes::remember(ui, env, args),
        Command::Promote(args) => notes::promote(ui, env, args),
        Command::Share(args) => export::share(ui, env, args),
        Command::Export(args) => export::export(ui, env, args),
        Command::Completion(args) => help::completion(ui, Cli::command(), args),
        Command::Man(_) => help::man(ui, Cli::command()),
        Command::Ctx(args) => ctx::run(ui, env, args),
        Command::Resume(args) => resume::run(ui, env, args),
        Command::Handoff(args) => handoff::run(ui, env, args),
        Command::Install(args) => install::install(ui, env, args),
        Command::Uninstall(args) => install::uninstall(ui, env, args),
        Command::Snapshot(args) => snapshot::run(ui, env, args),
        Command::Import(args) => import::run(ui, env, args),
        Command::Sync(args) => sync::run(ui, env, args),
        Command::Forget(args) => forget::forget(ui, env, args),
        Command::Scrub(args) => forget::scrub(ui, env, args),
        Command::Sources(args) => sources::run(ui, env, args),
        Command::Project(args) => project::run(ui, env, args),
        Command::Doctor(args) => doctor::run(ui, env, args),
        Command::Verify(args) => verify::run(ui, env, args),
        Command::Gc(args) => gc::run(ui, env, args),
        #[cfg(feature = "minimax")]
        Command::Minimax(args) => minimax::run(ui, env, args),
        Command::Mcp => mcp::serve(env),
    }
}
