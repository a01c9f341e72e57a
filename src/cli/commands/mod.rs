//! The list of commands. Each has a module with an arguments struct and a `run` function.
//!
//! The doc comments of an arguments struct and its fields are the command's `--help` text. After
//! changing them, regenerate the command reference with `UPDATE_DOCS=1 cargo test reference`.

mod blame;
mod brief;
mod browse;
mod completion;
mod ctx;
mod doctor;
mod embed;
pub mod exclude;
mod export;
mod files;
mod fix;
pub mod forget;
mod friction;
mod gc;
mod handoff;
mod how;
mod import;
mod install;
mod labels;
mod last;
mod log;
mod man;
mod mcp;
pub mod memory;
#[cfg(feature = "minimax")]
mod minimax;
pub mod mute;
mod project;
mod promote;
mod recap;
pub mod reclaim;
mod remember;
mod restore;
mod resume;
mod scrub;
mod search;
mod secrets;
mod share;
mod show;
mod snapshot;
mod sources;
mod stats;
mod statusline;
mod sync;
mod uninstall;
mod verify;
mod view;
mod wip;

use std::ffi::OsStr;

use anyhow::Result;
use clap::CommandFactory;

use crate::cli::ui::Ui;
use crate::util::env::Env;
use browse::RunCommandLine;

/// Archive, search, sync and recall the history of your coding agents
#[derive(clap::Parser, Debug)]
#[command(
    name = "deja",
    version,
    override_usage = "deja <words to search for>\n       deja <COMMAND>",
    after_help = "To get started, run `deja install kimi-auto` or `deja install claude-auto`.\n\
                  For help with a command, run `deja help <COMMAND>`."
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
}

/// A command with its parsed arguments.
#[derive(clap::Subcommand, Debug)]
// Defining the options of every command would take a twentieth of a search's time.
#[command(defer = true)]
pub enum Command {
    #[command(alias = "recall")]
    Search(search::SearchArgs),
    Log(log::LogArgs),
    Last(last::LastArgs),
    Show(show::ShowArgs),
    Brief(brief::BriefArgs),
    Wip(wip::WipArgs),
    Recap(recap::RecapArgs),
    Browse(browse::BrowseArgs),
    View(view::ViewArgs),
    Stats(stats::StatsArgs),
    Statusline(statusline::StatuslineArgs),
    Blame(blame::BlameArgs),
    How(how::HowArgs),
    Fix(fix::FixArgs),
    Files(files::FilesArgs),
    Friction(friction::FrictionArgs),
    Restore(restore::RestoreArgs),
    Remember(remember::RememberArgs),
    Promote(promote::PromoteArgs),
    Mute(mute::MuteArgs),
    Unmute(mute::UnmuteArgs),
    Name(labels::name::NameArgs),
    Star(labels::star::StarArgs),
    Unstar(labels::star::UnstarArgs),
    Tag(labels::tag::TagArgs),
    Untag(labels::tag::UntagArgs),
    Pin(labels::pin::PinArgs),
    Unpin(labels::pin::UnpinArgs),
    Memory(memory::MemoryArgs),
    Share(share::ShareArgs),
    Export(export::ExportArgs),
    Ctx(ctx::CtxArgs),
    Resume(resume::ResumeArgs),
    Handoff(handoff::HandoffArgs),
    Install(install::InstallArgs),
    Uninstall(uninstall::UninstallArgs),
    #[command(visible_alias = "index", alias = "warmup")]
    Snapshot(snapshot::SnapshotArgs),
    Embed(embed::EmbedArgs),
    Import(import::ImportArgs),
    Sync(sync::SyncArgs),
    Exclude(exclude::ExcludeArgs),
    Forget(forget::ForgetArgs),
    Secrets(secrets::SecretsArgs),
    Scrub(scrub::ScrubArgs),
    Sources(sources::SourcesArgs),
    Project(project::ProjectArgs),
    Doctor(doctor::DoctorArgs),
    Verify(verify::VerifyArgs),
    Gc(gc::GcArgs),
    Reclaim(reclaim::ReclaimArgs),
    #[cfg(feature = "minimax")]
    Minimax(minimax::MinimaxArgs),
    Mcp(mcp::McpArgs),
    Completion(completion::CompletionArgs),
    Man(man::ManArgs),
}

/// Returns the command of this name with its description and options, which `cli` itself lacks until
/// it parses that command. `--help` is not among the options.
pub fn definition_of(cli: &clap::Command, name: impl AsRef<OsStr>) -> Option<clap::Command> {
    let mut command = cli.find_subcommand(name)?.clone().disable_help_flag(true);
    command.build();
    Some(command)
}

impl Command {
    /// Runs the command. `browse` uses `run_command_line` for the actions that the user picks.
    pub fn run(self, ui: &mut Ui, env: &Env, run_command_line: RunCommandLine) -> Result<()> {
        match self {
            Self::Search(args) => search::run(ui, env, args),
            Self::Log(args) => log::run(ui, env, args),
            Self::Last(args) => last::run(ui, env, args),
            Self::Show(args) => show::run(ui, env, args),
            Self::Brief(args) => brief::run(ui, env, args),
            Self::Wip(args) => wip::run(ui, env, args),
            Self::Recap(args) => recap::run(ui, env, args),
            Self::Browse(args) => browse::run(ui, env, args, run_command_line),
            Self::View(args) => view::run(ui, env, args),
            Self::Stats(args) => stats::run(ui, env, args),
            Self::Statusline(args) => statusline::run(ui, env, args),
            Self::Blame(args) => blame::run(ui, env, args),
            Self::How(args) => how::run(ui, env, args),
            Self::Fix(args) => fix::run(ui, env, args),
            Self::Files(args) => files::run(ui, env, args),
            Self::Friction(args) => friction::run(ui, env, args),
            Self::Restore(args) => restore::run(ui, env, args),
            Self::Remember(args) => remember::run(ui, env, args),
            Self::Promote(args) => promote::run(ui, env, args),
            Self::Mute(args) => mute::mute(ui, env, args, run_command_line),
            Self::Unmute(args) => mute::unmute(ui, env, args, run_command_line),
            Self::Name(args) => labels::name::run(ui, env, args),
            Self::Star(args) => labels::star::star(ui, env, args),
            Self::Unstar(args) => labels::star::unstar(ui, env, args),
            Self::Tag(args) => labels::tag::tag(ui, env, args),
            Self::Untag(args) => labels::tag::untag(ui, env, args),
            Self::Pin(args) => labels::pin::pin(ui, env, args),
            Self::Unpin(args) => labels::pin::unpin(ui, env, args),
            Self::Memory(args) => memory::run(ui, env, args),
            Self::Share(args) => share::run(ui, env, args),
            Self::Export(args) => export::run(ui, env, args),
            Self::Ctx(args) => ctx::run(ui, env, args),
            Self::Resume(args) => resume::run(ui, env, args),
            Self::Handoff(args) => handoff::run(ui, env, args),
            Self::Install(args) => install::run(ui, env, args),
            Self::Uninstall(args) => uninstall::run(ui, env, args),
            Self::Snapshot(args) => snapshot::run(ui, env, args),
            Self::Embed(args) => embed::run(ui, env, args),
            Self::Import(args) => import::run(ui, env, args),
            Self::Sync(args) => sync::run(ui, env, args),
            Self::Exclude(args) => exclude::run(ui, env, args, run_command_line),
            Self::Forget(args) => forget::run(ui, env, args),
            Self::Secrets(args) => secrets::run(ui, env, args),
            Self::Scrub(args) => scrub::run(ui, env, args),
            Self::Sources(args) => sources::run(ui, env, args),
            Self::Project(args) => project::run(ui, env, args),
            Self::Doctor(args) => doctor::run(ui, env, args),
            Self::Verify(args) => verify::run(ui, env, args),
            Self::Gc(args) => gc::run(ui, env, args),
            Self::Reclaim(args) => reclaim::run(ui, env, args),
            #[cfg(feature = "minimax")]
            Self::Minimax(args) => minimax::run(ui, env, args),
            Self::Mcp(args) => mcp::run(env, args),
            Self::Completion(args) => completion::run(ui, Cli::command(), args),
            Self::Man(args) => man::run(ui, Cli::command(), args),
        }
    }
}
