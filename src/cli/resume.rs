//! `deja resume`.

use std::io::Write;

use anyhow::Result;

use super::filters::harness_id;
use super::launch;
use super::ui::{Bar, Ui};
use crate::deja::Deja;
use crate::env::Env;
use crate::resume;
use crate::text::harmless;

/// Print, or run, the command that continues a session in its agent
///
/// A session that the agent has deleted is first written back from the archive. One that it still
/// has is never touched.
#[derive(clap::Args, Debug)]
pub struct ResumeArgs {
    /// The session's id, or its first characters
    id: String,
    /// Run the command
    #[arg(long)]
    exec: bool,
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
    let (mut launch, written_back) = resume::prepare(&history, row)?;
    if written_back {
        ui.note("The agent no longer had this session. Wrote it back from the archive; secrets in it stay redacted.");
    }
    launch.command.extend(args.args);
    match args.exec {
        true => launch::exec(ui, &launch),
        false => Ok(writeln!(ui, "{}", harmless(&launch::spelt(&launch)?))?),
    }
}
