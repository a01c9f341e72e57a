//! `deja resume`, which continues a session in its own agent or in another.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;

use crate::agents;
use crate::app::App;
use crate::cli::args::SessionArgs;
use crate::cli::launch::{exec_agent, to_shell_command};
use crate::cli::output::progress::TerminalProgress;
use crate::cli::ui::Ui;
use crate::resume::{self, ResumeOptions, ResumePreparation};
use crate::util::env::Env;
use crate::util::text::escape_controls;

/// Continue a session in its own agent or in another one
///
/// Prints the command that resumes the session, or runs it with --exec. If the agent has deleted
/// the session, or the session was recorded or continued on another machine, deja first restores
/// it from the archive. The agent's existing files are never modified.
#[derive(clap::Args, Debug)]
pub struct ResumeArgs {
    #[command(flatten)]
    session: SessionArgs,
    /// Run the command instead of printing it
    #[arg(long)]
    exec: bool,
    /// Continue in a different agent (kimi, claude or codex), as a fork of the session
    #[arg(long = "in", value_name = "AGENT")]
    target_agent: Option<String>,
    /// Token limit for a transcript that deja rebuilds for the agent; the oldest turns are cut first
    #[arg(long, value_name = "N", default_value_t = 120_000, value_parser = clap::value_parser!(u32).range(4000..))]
    max_tokens: u32,
    /// The working directory to use if the session's own does not exist on this machine
    #[arg(long)]
    dir: Option<PathBuf>,
    /// Ignored, for compatibility with deja-vu; deja always restores a deleted session
    #[arg(long, hide = true)]
    write_back: bool,
    /// Extra arguments to pass to the agent
    #[arg(last = true)]
    args: Vec<String>,
}

pub fn run(ui: &mut Ui, env: &Env, args: ResumeArgs) -> Result<()> {
    let app = App::open(env)?;
    let history = app.fresh_history(&TerminalProgress::new())?;
    let row = args.session.find(&history)?;
    let directory = args.dir.map(|dir| env.absolute_path(&dir));
    let options = ResumeOptions {
        directory: directory.as_deref(),
        agent: args.target_agent.as_deref().map(agents::find).transpose()?,
        max_tokens: args.max_tokens as usize,
    };
    let (mut launch, preparation) =
        resume::prepare_resume(&history, row, &options, &TerminalProgress::new())?;
    explain_preparation(ui, &preparation, options.max_tokens);
    launch.command.extend(args.args);
    if args.exec {
        return exec_agent(ui, &launch);
    }
    let command = to_shell_command(&launch)?;
    Ok(writeln!(ui, "{}", escape_controls(&command))?)
}

/// Tells the user what deja has written into the agent's store, and what it had to leave out.
fn explain_preparation(ui: &mut Ui, preparation: &ResumePreparation, max_tokens: usize) {
    let omissions = match preparation {
        ResumePreparation::NothingNeeded => return,
        ResumePreparation::NativeFilesRestored => {
            ui.note(
                "The agent no longer had this session. Wrote it back from the archive; \
                 secrets in it stay redacted.",
            );
            return;
        }
        ResumePreparation::Forked(id, omissions) => {
            ui.note(format!(
                "Wrote its turns as the new session {id}; secrets in it stay redacted. \
                 It is archived as a fork."
            ));
            omissions
        }
        ResumePreparation::Rebuilt(id, omissions) => {
            ui.note(format!(
                "Rebuilt it for the agent as {id}, from the archive; secrets in it stay redacted. \
                 New turns go to the same session."
            ));
            omissions
        }
    };
    if let Some(omitted) = omissions.describe() {
        ui.note(format!(
            "Left out to fit --max-tokens {max_tokens}: {omitted}. The archive has all."
        ));
    }
}
