//! `deja scrub`, which removes strings from all archived and future history.

use std::collections::{BTreeSet, HashSet};
use std::io::{self, IsTerminal, Write};

use anyhow::{Context, Result, ensure};

use crate::app::App;
use crate::cli::output::progress::TerminalProgress;
use crate::cli::prompt::read_secret;
use crate::cli::purge_remote::purge_remote;
use crate::cli::ui::Ui;
use crate::redact::ScrubFingerprint;
use crate::secrets::{self, ScrubReport};
use crate::util::env::Env;
use crate::util::text::{escape_controls, pluralize};

/// An error names at most this many of the sessions in which a string remains.
const MAX_NAMED_SESSIONS: usize = 5;

/// Remove leaked secrets from all past and future history
///
/// Reads a string from standard input and redacts it on this machine, on the sync remote and on
/// your other machines. deja stores only hashes of it. You should still revoke the secret.
#[derive(clap::Args, Debug)]
pub struct ScrubArgs {
    /// Take each line of the input as a string of its own
    #[arg(long)]
    lines: bool,
    /// Ignored, for symmetry with `forget`; scrub never asks for confirmation
    #[arg(long, short, hide = true)]
    yes: bool,
}

pub fn run(ui: &mut Ui, env: &Env, args: ScrubArgs) -> Result<()> {
    let app = App::open(env)?;
    let strings = if args.lines {
        read_lines()?
    } else {
        vec![read_secret("The string to scrub: ")?]
    };
    ensure!(
        strings.iter().any(|string| !string.is_empty()),
        "give the string on standard input, where the shell's history does not see it"
    );
    let report = secrets::scrub_strings(&app, &strings, &TerminalProgress::new())?;
    for index in 0..strings.len() {
        let name = match strings.len() {
            1 => "it".to_owned(),
            _ => format!("string {}", index + 1),
        };
        print_outcome(ui, &report, index, &name)?;
    }
    if strings[0].contains('\n') {
        ui.note("The lines were taken as one string. `deja scrub --lines` scrubs each on its own.");
    }
    if report.slow_rule_count > 0 {
        ui.note(format!(
            "An earlier deja scrubbed {}. Each slows snapshots down until you scrub it again.",
            pluralize(report.slow_rule_count, "other string")
        ));
    }
    purge_remote(ui, env)?;
    report.purge.ensure_complete()?;
    ensure_no_session_holds_them(&report)
}

/// Reads one string from each line that is not empty. A terminal is asked until an empty line.
fn read_lines() -> Result<Vec<String>> {
    const PROMPT: &str = "A string to scrub, or nothing to start: ";
    let mut input = read_secret(PROMPT)?;
    let mut is_asking = io::stdin().is_terminal() && !input.is_empty();
    while is_asking {
        let line = read_secret(PROMPT)?;
        is_asking = !line.is_empty();
        input = format!("{input}\n{line}");
    }
    let lines = input.split(['\n', '\r']).map(str::trim);
    let mut seen = HashSet::new();
    let mut strings = Vec::new();
    for line in lines.filter(|line| !line.is_empty() && seen.insert(*line)) {
        ScrubFingerprint::from_secret(line).with_context(|| {
            format!(
                "nothing was scrubbed, because of string {}",
                strings.len() + 1
            )
        })?;
        strings.push(line.to_owned());
    }
    Ok(strings)
}

/// Says what happened to the string at `index`, which the message calls `name`.
fn print_outcome(ui: &mut Ui, report: &ScrubReport, index: usize, name: &str) -> Result<()> {
    let (before, after) = (&report.before[index], &report.after[index]);
    let cleaned_count = before.sessions.difference(&after.sessions).count();
    if cleaned_count > 0 {
        writeln!(
            ui,
            "Scrubbed {name} from {}, and from whatever comes later. The agents' own files still hold it.",
            pluralize(cleaned_count, "session")
        )?;
    } else if after.sessions.is_empty() && report.purge.unpurged_projects.is_empty() {
        let name = if report.before.len() == 1 {
            "that string"
        } else {
            name
        };
        writeln!(
            ui,
            "No archived session holds {name}. It is removed from whatever comes later."
        )?;
    }
    for project in &after.projects {
        writeln!(
            ui,
            "It remains in the id of the project {}, which names a folder here and on the remote.",
            escape_controls(&project.0)
        )?;
    }
    Ok(())
}

fn ensure_no_session_holds_them(report: &ScrubReport) -> Result<()> {
    let sessions = report.after.iter().flat_map(|places| &places.sessions);
    let sessions = BTreeSet::from_iter(sessions);
    let named = sessions
        .iter()
        .take(MAX_NAMED_SESSIONS)
        .map(ToString::to_string);
    ensure!(
        sessions.is_empty(),
        "scrubbed text remains in {} ({}). It is part of an id or of a log's name, or it spans several \
         JSON values. Scrub each value on its own, or delete the session with `deja forget`",
        pluralize(sessions.len(), "session"),
        Vec::from_iter(named).join(", ")
    );
    Ok(())
}
