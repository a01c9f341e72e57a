//! `deja sync`.

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::ui::{BOLD, Bar, DIM, NAME, Ui};
use super::{ask, json, table};
use crate::app::App;
use crate::sync::{self, EncryptionChoice, SyncKey, SyncMode, SyncSummary};
use crate::util::dates;
use crate::util::env::Env;
use crate::util::progress::Progress;
use crate::util::text::{escape_controls, pluralize};

/// Exchange history with your other machines, through a git remote
///
/// Once `deja sync init` has been run, this also happens by itself after each turn.
#[derive(clap::Args, Debug)]
#[command(args_conflicts_with_subcommands = true)]
pub struct SyncArgs {
    #[command(subcommand)]
    action: Option<Action>,
    /// Write every machine's branch anew, leaving out what is damaged
    #[arg(long)]
    resend: bool,
    /// As a timer runs it: ask for no password, and take being offline for success
    #[arg(long)]
    unattended: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Subcommand, Debug)]
enum Action {
    /// Start or join the remote that holds all your projects
    Init {
        /// An empty repository, or one that another machine has started: any git URL, or a path
        url: String,
        /// Do not encrypt
        #[arg(long, conflicts_with = "key_file")]
        plain: bool,
        /// A file with what `deja sync key` printed; `-` for standard input
        #[arg(long, value_name = "FILE")]
        key_file: Option<PathBuf>,
    },
    /// Show each machine, when it was last seen, and what is pending. Uses no network
    Status {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Print the key that other machines join with
    Key,
    /// Encrypt the remote with a new key, which locks out every machine that you do not give it to
    Rekey,
    /// Archive the batches that deja-vu's `sync export` wrote
    Import {
        /// Their folder
        dir: PathBuf,
    },
}

pub fn run(ui: &mut Ui, env: &Env, args: SyncArgs) -> Result<()> {
    let (deja, bar) = (App::open(env)?, Bar::new());
    let mode = match args.action {
        None if args.resend => SyncMode::Resend,
        None => SyncMode::Normal,
        Some(Action::Import { dir }) => return super::import::batches(ui, &deja, &dir),
        Some(Action::Key) => {
            return Ok(writeln!(ui, "{}", sync::load_sync_key(env)?.secret_text())?);
        }
        Some(Action::Status { json }) => return status(ui, &deja, json),
        Some(Action::Rekey) => SyncMode::Rekey(Box::new(SyncKey::generate())),
        Some(Action::Init {
            url,
            plain,
            key_file,
        }) => {
            init(ui, env, &url, plain, key_file.as_deref())?;
            SyncMode::Normal
        }
    };
    if sync::is_set_up(env)? {
        let report = deja.snapshot(&deja.lock(&bar)?, false, &bar)?;
        report.failures.iter().for_each(|failure| bar.warn(failure));
    }
    let summary = match sync::sync_now(&deja, &mode, args.unattended, &bar) {
        Err(error) if args.unattended && sync::is_offline(&error) => return Ok(()),
        other => other?,
    };
    if args.json {
        let SyncSummary {
            sent,
            received,
            purged_sessions: purged,
            problems,
            ..
        } = &summary;
        ui.json(&json!({
            "schema_version": json::SCHEMA_VERSION, "sent": sent.len(), "received": received.len(),
            "purged": purged, "problems": problems,
        }))?;
    } else if let SyncMode::Rekey(_) = mode {
        writeln!(
            ui,
            "The remote now has a new key. `deja sync key` prints it; keep it as you kept the old one."
        )?;
        writeln!(
            ui,
            "Your other machines stop syncing until you run `deja sync init URL --key-file FILE` on each."
        )?;
        writeln!(
            ui,
            "A lost machine keeps what it had. Revoke its access to the repository too."
        )?;
    } else {
        writeln!(ui, "{}", escape_controls(&line(&summary)))?;
    }
    tell_problems(ui, &summary)
}

pub fn tell_problems(ui: &mut Ui, summary: &SyncSummary) -> Result<()> {
    for note in summary.notes.iter().chain(&summary.problems) {
        ui.note(format!("deja: {note}"));
    }
    ensure!(
        summary.problems.is_empty(),
        "all else is synced. A machine mends its own branch when it next syncs, and `deja sync --resend` mends the others"
    );
    Ok(())
}

fn line(summary: &SyncSummary) -> String {
    let from: Vec<_> = summary.source_machines.iter().map(String::as_str).collect();
    let parts = [
        (summary.sent.len(), "Sent", String::new()),
        (
            summary.received.len(),
            "Received",
            format!(" from {}", from.join(", ")),
        ),
        (
            summary.purged_sessions,
            "Purged",
            ", as another machine asked".to_owned(),
        ),
    ];
    let done = parts.iter().filter(|(sessions, ..)| *sessions > 0);
    let done: Vec<_> = done
        .map(|(sessions, verb, rest)| format!("{verb} {}{rest}.", pluralize(*sessions, "session")))
        .collect();
    if done.is_empty() {
        "Up to date.".to_owned()
    } else {
        done.join(" ")
    }
}

fn init(ui: &mut Ui, env: &Env, url: &str, plain: bool, key_file: Option<&Path>) -> Result<()> {
    let ask = || {
        let advice =
            "run `deja sync key` on a machine that has joined, and pass the key with --key-file";
        ensure!(std::io::stdin().is_terminal(), advice);
        SyncKey::parse(&ask::secret(
            "Paste the key (`deja sync key` prints it on a machine that has joined): ",
        )?)
    };
    let secrecy = match key_file {
        Some(path) => {
            let text = match path.to_str() {
                Some("-") => ask::secret("Paste the key: "),
                _ => std::fs::read_to_string(path).map_err(Into::into),
            };
            let key = text.and_then(|text| SyncKey::parse(&text));
            EncryptionChoice::GivenKey(Box::new(
                key.with_context(|| format!("cannot use the key in {}", path.display()))?,
            ))
        }
        None if plain => EncryptionChoice::Plain,
        None => EncryptionChoice::FindOrCreateKey(&ask),
    };
    let joined = sync::init(env, url, secrecy, &Bar::new())?;
    let (url, secrecy) = (
        escape_controls(&joined.url),
        if plain { "not encrypted" } else { "encrypted" },
    );
    match joined.machine_count {
        0 => writeln!(ui, "Started {url}, {secrecy}.")?,
        machines => writeln!(
            ui,
            "Joined {url}, {secrecy}, with {}.",
            pluralize(machines, "machine")
        )?,
    }
    if joined.is_key_new {
        writeln!(
            ui,
            "\n{BOLD}Keep the key.{BOLD:#} Run `deja sync key` and put what it prints in your password manager."
        )?;
        writeln!(
            ui,
            "Other machines join with it. If it is lost with this machine, nobody can read the remote.\n"
        )?;
    }
    Ok(ui.flush()?)
}

fn status(ui: &mut Ui, deja: &App, as_json: bool) -> Result<()> {
    // What the agents have written since the last snapshot is pending too.
    deja.fresh_history(&Bar::new())?;
    let status = sync::status(deja)?;
    if as_json {
        let mut object = json::without_empty(serde_json::to_value(&status)?);
        object["schema_version"] = json::SCHEMA_VERSION.into();
        return ui.json(&object);
    }
    let secrecy = if status.encrypted {
        "encrypted"
    } else {
        "not encrypted"
    };
    let last = status
        .last_sync
        .map_or("never".to_owned(), dates::format_age);
    writeln!(
        ui,
        "{}, {secrecy}. Last sync: {last}.\n",
        escape_controls(&status.remote)
    )?;
    let rows = status.machines.iter().map(|machine| {
        let name = format!(
            "{}{}",
            machine.name,
            if machine.is_this_machine {
                " (this one)"
            } else {
                ""
            }
        );
        [
            name,
            pluralize(machine.sessions, "session"),
            format!("last seen {}", dates::format_age(machine.last_seen)),
        ]
    });
    table::print(ui, [NAME, anstyle::Style::new(), DIM], rows.collect())?;
    match status.pending_sessions {
        0 => writeln!(ui, "\nNo session waits to be sent.")?,
        sessions => writeln!(ui, "\nPending: {} to send.", pluralize(sessions, "session"))?,
    }
    if status.pending_purge {
        writeln!(
            ui,
            "Pending: a forget or a scrub has not reached the remote."
        )?;
    }
    if !status.excluded_projects.is_empty() {
        writeln!(
            ui,
            "Kept out of sync: {}.",
            escape_controls(&status.excluded_projects.join(", "))
        )?;
    }
    if let Some(failure) = status.failure {
        let state = if failure.is_offline {
            "Offline"
        } else {
            "Failing"
        };
        writeln!(
            ui,
            "{state} since {}: {}",
            dates::format_date_time(failure.since),
            escape_controls(&failure.message)
        )?;
    }
    Ok(())
}
