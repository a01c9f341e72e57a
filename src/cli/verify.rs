//! `deja verify`.

use std::io::Write;

use anyhow::{Result, bail, ensure};

use super::ui::{Bar, Ui};
use crate::app::App;
use crate::archive::Archive;
use crate::util::env::Env;
use crate::util::text::pluralize;
use crate::{repair, sync};

/// Read the whole archive back and check every object against its hash
///
/// Damage is repaired where the sync remote or the agents' own files allow it. The exit code is 1
/// whenever damage was found.
#[derive(clap::Args, Debug)]
pub struct VerifyArgs {
    /// Check instead that the sync remote could restore everything, by fetching all of it
    #[arg(long)]
    remote: bool,
    /// Only report damage
    #[arg(long)]
    no_repair: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(ui: &mut Ui, env: &Env, args: VerifyArgs) -> Result<()> {
    let verified = match args.remote {
        true => sync::verify_remote(&App::open(env)?, &Bar::new())?,
        false => Archive::new(env.data_dir()).verify()?,
    };
    if args.json {
        ui.json(&verified)?;
    } else if verified.problems.is_empty() {
        let (objects, sessions) = (
            pluralize(verified.objects, "object"),
            pluralize(verified.sessions, "session"),
        );
        writeln!(
            ui,
            "Intact: {objects} of {sessions} in {}.",
            pluralize(verified.projects, "project")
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
    if verified.problems.is_empty() {
        return Ok(());
    }
    ensure!(
        !args.no_repair,
        "the archive is damaged; without --no-repair, this repairs what it can"
    );
    let deja = App::open(env)?;
    let mended = repair::repair_projects(&deja, &verified.damaged_projects, &Bar::new())?;
    for key in &mended.repaired {
        ui.note(format!("Repaired {key}."));
    }
    for key in &mended.lost {
        ui.note(format!(
            "Neither its source nor a remote has what {key} lacks."
        ));
    }
    match (
        deja.archive.verify()?.problems.is_empty(),
        mended.lost.is_empty(),
    ) {
        (true, _) => bail!("the archive was damaged, and is whole again; check the disk"),
        (_, true) => {
            bail!("the archive is still damaged; restore what is named above from a backup")
        }
        _ => bail!(
            "all else is whole; restore a backup, or give those up with `deja forget --session ID`"
        ),
    }
}
