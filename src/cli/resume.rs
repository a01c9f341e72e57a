//! `deja resume`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;

use super::filters::harness_id;
use super::launch;
use super::ui::{Bar, Ui};
use crate::deja::Deja;
use crate::env::Env;
use crate::resume::{self, Readied};
use crate::text::harmless;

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
    let deja = Deja::open(env)?;
    let history = deja.history(&Bar::new())?;
    let row = history.find(&args.id, args.harness.as_deref().map(harness_id).as_deref())?;
    let directory = args.dir.map(|dir| env.absolute(&dir));
    let (mut launch, readied) = resume::prepare(&history, row, directory.as_deref(), &Bar::new())?;
    match readied {
        Readied::AsItWas => {}
        Readied::WrittenBack => ui.note("The agent no longer had this session. Wrote it back from the archive; secrets in it stay redacted."),
        Readied::Rebuilt(id) => ui.note(format!("Rebuilt it for the agent as {id}, from the archive; secrets in it stay redacted. New turns go to the same session.")),
    }
    launch.command.extend(args.args);
    match args.exec {
        true => launch::exec(ui, &launch),
        false => Ok(writeln!(ui, "{}", harmless(&launch::spelt(&launch)?))?),
    }
}
