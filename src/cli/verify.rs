//! `deja verify`.

use std::io::Write;

use anyhow::{Result, ensure};

use super::ui::{Bar, Ui};
use crate::archive::Archive;
use crate::deja::Deja;
use crate::doctor::REPAIR_ARCHIVE;
use crate::env::Env;
use crate::sync;
use crate::text::count;

/// Read the whole archive back and check every object against its hash
#[derive(clap::Args, Debug)]
pub struct VerifyArgs {
    /// Check instead that the sync remote could restore everything, by fetching all of it
    #[arg(long)]
    remote: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(ui: &mut Ui, env: &Env, args: VerifyArgs) -> Result<()> {
    let verified = match args.remote {
        true => sync::verify_remote(&Deja::open(env)?, &Bar::new())?,
        false => Archive::at(env.data_dir()).verify()?,
    };
    if args.json {
        ui.json(&verified)?;
    } else if verified.problems.is_empty() {
        let (objects, sessions) = (
            count(verified.objects, "object"),
            count(verified.sessions, "session"),
        );
        writeln!(
            ui,
            "Intact: {objects} of {sessions} in {}.",
            count(verified.projects, "project")
        )?;
    }
    verified
        .problems
        .iter()
        .for_each(|problem| ui.note(format!("deja: {problem}")));
    ensure!(
        verified.problems.is_empty() || !args.remote,
        "the remote could not restore everything; `deja sync --resend` replaces what is damaged"
    );
    ensure!(
        verified.problems.is_empty(),
        "the archive is damaged; {REPAIR_ARCHIVE}"
    );
    Ok(())
}
