//! `deja sync init`, which sets up a new sync remote or joins an existing one.

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::cli::output::progress::TerminalProgress;
use crate::cli::output::styles::BOLD;
use crate::cli::prompt::read_secret;
use crate::cli::ui::Ui;
use crate::sync::{self, EncryptionChoice, SyncKey};
use crate::util::env::Env;
use crate::util::text::{escape_controls, pluralize};

/// Set up a new sync remote or join an existing one, then sync
///
/// One remote holds all your projects. It is encrypted unless you pass --plain.
#[derive(clap::Args, Debug)]
pub struct SyncInitArgs {
    /// The git URL or path of an empty repository, or of one that another machine has set up
    url: String,
    /// Do not encrypt the remote
    #[arg(long, conflicts_with = "key_file")]
    plain: bool,
    /// Read the encryption key, as `deja sync key` prints it, from this file; `-` means standard input
    #[arg(long, value_name = "FILE")]
    key_file: Option<PathBuf>,
    /// List what the first sync would send to an empty remote, and set nothing up
    #[arg(long)]
    pub dry_run: bool,
}

/// Records the remote and its key. The caller runs the first sync.
pub fn run(ui: &mut Ui, env: &Env, args: SyncInitArgs) -> Result<()> {
    let choice = match &args.key_file {
        Some(path) => {
            let key = read_key_file(path)
                .with_context(|| format!("cannot use the key in {}", path.display()))?;
            EncryptionChoice::GivenKey(Box::new(key))
        }
        None if args.plain => EncryptionChoice::Plain,
        None => EncryptionChoice::FindOrCreateKey(&prompt_for_key),
    };
    let outcome = sync::init(env, &args.url, choice, &TerminalProgress::new())?;

    let url = escape_controls(&outcome.url);
    let encryption = if args.plain {
        "not encrypted"
    } else {
        "encrypted"
    };
    if outcome.machine_count == 0 {
        writeln!(ui, "Started {url}, {encryption}.")?;
    } else {
        let machines = pluralize(outcome.machine_count, "machine");
        writeln!(ui, "Joined {url}, {encryption}, with {machines}.")?;
    }
    if outcome.is_key_new {
        writeln!(
            ui,
            "\n{BOLD}Keep the key.{BOLD:#} Run `deja sync key` and put what it prints in your password manager.\n\
             Other machines join with it. If it is lost with this machine, nobody can read the remote.\n"
        )?;
    }
    Ok(ui.flush()?)
}

/// Reads the key from a file, or from standard input if `path` is `-`.
fn read_key_file(path: &Path) -> Result<SyncKey> {
    let text = match path.to_str() {
        Some("-") => read_secret("Paste the key: ")?,
        _ => std::fs::read_to_string(path)?,
    };
    SyncKey::parse(&text)
}

/// Asks for the key of a remote that turns out to be encrypted. It fails without a terminal.
fn prompt_for_key() -> Result<SyncKey> {
    ensure!(
        std::io::stdin().is_terminal(),
        "run `deja sync key` on a machine that has joined, and pass the key with --key-file"
    );
    let prompt = "Paste the key (`deja sync key` prints it on a machine that has joined): ";
    SyncKey::parse(&read_secret(prompt)?)
}
