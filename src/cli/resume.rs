//! `deja resume`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;

use super::filters::harness_id;
use super::launch;
use super::ui::{Bar, Ui};
use crate::agents;
use crate::app::App;
use crate::resume::{self, ResumeOptions, ResumePreparation};
use crate::util::env::Env;
use crate::util::text::escape_controls;

/// Print, or run, the command that continues a session in its agent
///
/// A session that the agent has deleted, or that another machine recorded or went on with, is first
/// written into the agent's store. What the agent has there is never touched.
#[derive(clap::Args, Debug)]
pub struct ResumeArgs {
    /// The session's id, or its first characters
    id: String,
    /// Run the command
    #[arg(long)]
    exec: bool,
    /// Go on in another agent (kimi, claude or codex), as a fork that has the session's turns
    #[arg(long = "in", value_name = "AGENT")]
    other: Option<String>,
    /// The most context that turns written for the agent may take. The oldest are cut first
    #[arg(long, value_name = "N", default_value_t = 120_000, value_parser = clap::value_parser!(u32).range(4000..))]
    max_tokens: u32,
    /// Go on in this directory, if the session's own is not on this machine
    #[arg(long)]
    dir: Option<PathBuf>,
    /// The agent, if two have a session with this id
    #[arg(long, visible_alias = "agent", value_name = "ID")]
    harness: Option<String>,
    /// Accepted for scripts written for deja-vu; deja always writes back
    #[arg(long, hide = true)]
    write_back: bool,
    /// More arguments for the agent
    #[arg(last = true)]
    args: Vec<String>,
}

pub fn run(ui: &mut Ui, env: &Env, args: ResumeArgs) -> Result<()> {
    let deja = App::open(env)?;
    let history = deja.fresh_history(&Bar::new())?;
    let row = history.find(&args.id, args.harness.as_deref().map(harness_id).as_deref())?;
    let directory = args.dir.map(|dir| env.absolute_path(&dir));
    let wish = ResumeOptions {
        directory: directory.as_deref(),
        agent: args.other.as_deref().map(agents::find).transpose()?,
        max_tokens: args.max_tokens as usize,
    };
    let (mut launch, readied) = resume::prepare_resume(&history, row, &wish, &Bar::new())?;
    match &readied {
        ResumePreparation::NothingNeeded => {}
        ResumePreparation::NativeFilesRestored => ui.note("The agent no longer had this session. Wrote it back from the archive; secrets in it stay redacted."),
        ResumePreparation::Forked(id, _) => ui.note(format!("Wrote its turns as the new session {id}; secrets in it stay redacted. It is archived as a fork.")),
        ResumePreparation::Rebuilt(id, _) => ui.note(format!("Rebuilt it for the agent as {id}, from the archive; secrets in it stay redacted. New turns go to the same session.")),
    }
    if let ResumePreparation::Rebuilt(_, left_out) | ResumePreparation::Forked(_, left_out) =
        &readied
        && let Some(what) = left_out.describe()
    {
        ui.note(format!(
            "Left out to fit --max-tokens {}: {what}. The archive has all.",
            wish.max_tokens
        ));
    }
    launch.command.extend(args.args);
    match args.exec {
        true => launch::exec(ui, &launch),
        false => Ok(writeln!(
            ui,
            "{}",
            escape_controls(&launch::spelt(&launch)?)
        )?),
    }
}
