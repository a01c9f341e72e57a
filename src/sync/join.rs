//! `deja sync init`: joins a remote or starts one. A mistake is found before anything is written.

use anyhow::{Context, Result, bail, ensure};

use super::branch::Header;
use super::git::Git;
use super::key::SyncKey;
use super::state::{SyncFolder, SyncState, random_id};
use super::transport::{Transport, shown};
use crate::archive::FORMAT_VERSION;
use crate::util::env::Env;
use crate::util::files;
use crate::util::progress::Progress;

pub enum EncryptionChoice<'a> {
    Plain,
    GivenKey(Box<SyncKey>),
    /// Asks for a key, if the remote turns out to need one that this machine lacks.
    FindOrCreateKey(&'a dyn Fn() -> Result<SyncKey>),
}

pub struct InitOutcome {
    pub url: String,
    pub machine_count: usize,
    pub is_key_new: bool,
}

pub fn init(
    env: &Env,
    url: &str,
    secrecy: EncryptionChoice,
    progress: &dyn Progress,
) -> Result<InitOutcome> {
    // git takes `host:path` for ssh only if no slash comes before the colon.
    let is_path = url
        .split_once(':')
        .is_none_or(|(host, _)| host.contains('/') || cfg!(windows) && host.len() == 1);
    let url = if is_path {
        env.absolute_path(url.as_ref())
            .to_string_lossy()
            .into_owned()
    } else {
        url.to_owned()
    };
    ensure!(
        !is_path || std::path::Path::new(&url).exists(),
        "{url} does not exist; make it with `git init --bare`"
    );
    files::create_private_dir(&env.data_dir())?;
    let trial = tempfile::tempdir_in(env.data_dir())?;
    let git = Git {
        unattended: false,
        progress,
    };
    let transport = Transport {
        git,
        url: url.clone(),
        path: trial.path().join("transport.git"),
    };
    let listed = transport.ask()?;
    let (refs, failed) = transport.fetch(&listed)?;
    let (repo, remote) = (transport.repo()?, shown(&url));
    let headers = refs
        .iter()
        .filter_map(|(machine, commit)| Some((machine, Header::read(&repo, *commit).ok()?)));
    let (headers, newer): (Vec<_>, Vec<_>) =
        headers.partition(|(_, header)| header.format <= FORMAT_VERSION);
    if headers.is_empty() && !listed.is_empty() {
        ensure!(
            newer.is_empty(),
            "{remote} was written by a newer deja; upgrade deja to use it"
        );
        bail!(
            "{remote} has no branch that deja can read{}",
            failed
                .values()
                .next()
                .map(|why| format!(" ({why})"))
                .unwrap_or_default()
        );
    }

    let folder = SyncFolder::of(env);
    let fits = |key: Option<&SyncKey>| {
        headers.is_empty()
            || headers
                .iter()
                .any(|(_, header)| header.key == key.map(SyncKey::id))
    };
    let is_encrypted = headers.iter().any(|(_, header)| header.key.is_some());
    let plain = matches!(secrecy, EncryptionChoice::Plain);
    ensure!(
        !plain || !is_encrypted,
        "{remote} is encrypted; join it with --key-file instead of --plain"
    );
    ensure!(
        plain || is_encrypted || headers.is_empty(),
        "{remote} is not encrypted; pass --plain if you want that"
    );
    let (key, made_key) = match secrecy {
        EncryptionChoice::Plain => (None, false),
        EncryptionChoice::GivenKey(key) => (Some(*key), false),
        EncryptionChoice::FindOrCreateKey(ask) => {
            match SyncKey::load(&folder.key_path())?.filter(|key| fits(Some(key))) {
                Some(key) => (Some(key), false),
                None if headers.is_empty() => (Some(SyncKey::generate()), true),
                None => (
                    Some(ask().with_context(|| format!("{remote} is encrypted"))?),
                    false,
                ),
            }
        }
    };
    ensure!(
        fits(key.as_ref()),
        "that is not the key of {remote}; `deja sync key` prints it on a machine that has joined"
    );

    let _lock = folder.lock(progress)?;
    let is_ours = |state: &SyncState| {
        let own = headers
            .iter()
            .find(|(machine, _)| **machine == state.machine);
        own.is_some_and(|(_, header)| header.key == key.as_ref().map(SyncKey::id))
    };
    let state = folder.load().ok().flatten().filter(is_ours);
    let state = state.unwrap_or_else(|| SyncState {
        machine: random_id(),
        ..SyncState::default()
    });
    if let Some(key) = &key {
        key.save(&folder.key_path())?;
    }
    files::remove_if_exists(&folder.transport())?;
    std::fs::rename(&transport.path, folder.transport())?;
    folder.save(&SyncState {
        url,
        plain,
        settled: String::new(),
        ..state
    })?;
    Ok(InitOutcome {
        url: remote,
        machine_count: headers.len(),
        is_key_new: made_key,
    })
}
