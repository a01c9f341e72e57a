//! `deja sync init`: joins a remote or starts a new one.
//!
//! The remote and the key are checked first, so a mistake leaves the current setup as it was.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::branch::BranchHeader;
use super::git::GitRunner;
use super::key::SyncKey;
use super::outbox::Outbox;
use super::state::{SyncFolder, SyncState, random_id};
use super::transport::{MachineId, Transport, redact_url};
use crate::archive::FORMAT_VERSION;
use crate::util::env::Env;
use crate::util::files;
use crate::util::platform;
use crate::util::progress::Progress;

/// Whether the user wants the remote encrypted, and where the key comes from.
pub enum EncryptionChoice<'a> {
    /// The remote is not encrypted (`--plain`).
    Plain,
    /// The user supplied the key (`--key-file`).
    GivenKey(Box<SyncKey>),
    /// This machine's key is used if it fits, and an empty remote gets a new one. Otherwise the
    /// function asks the user for the key.
    FindOrCreateKey(&'a dyn Fn() -> Result<SyncKey>),
}

/// What [`init`] found and did, for the message to the user.
pub struct InitOutcome {
    /// The remote's URL, without any password.
    pub url: String,
    /// The number of readable branches on the remote. It is 0 for a new remote.
    pub machine_count: usize,
    /// A key was generated, which the user must now keep safe.
    pub is_key_new: bool,
}

/// Sets this machine up to sync with the remote at `url`. It sends nothing yet.
pub fn init(
    env: &Env,
    url: &str,
    encryption: EncryptionChoice,
    progress: &dyn Progress,
) -> Result<InitOutcome> {
    let url = resolve_url(env, url)?;
    files::create_private_dir(&env.data_dir())?;
    // The fetch goes to a temporary mirror, which is kept only if every check passes.
    let temp_dir = tempfile::tempdir_in(env.data_dir())?;
    let git = GitRunner::interactive(progress);
    let transport = Transport::new(git, &url, temp_dir.path().join("transport.git"));
    let remote = RemoteHeaders::fetch(&transport)?;

    let folder = SyncFolder::new(env);
    let is_plain = matches!(encryption, EncryptionChoice::Plain);
    remote.check_encryption(is_plain)?;
    let ChosenKey { key, is_new } = choose_key(encryption, &remote, &folder)?;

    let _lock = folder.lock(progress)?;
    let state = SyncState {
        url,
        is_plain,
        up_to_date_digest: String::new(),
        push_limit: None,
        ..reusable_or_new_state(&folder, &remote, key.as_ref())
    };
    if let Some(key) = &key {
        key.save(&folder.key_path())?;
    }
    Outbox::remove(&folder.outbox_path())?;
    folder.remove_mirror()?;
    platform::rename_folder(&transport.mirror_path, &folder.mirror_path())?;
    folder.save_state(&state)?;
    Ok(InitOutcome {
        machine_count: remote.headers.len(),
        url: remote.display_url,
        is_key_new: is_new,
    })
}

/// Makes a local path absolute and checks that it exists. Any other URL is returned as it is.
fn resolve_url(env: &Env, url: &str) -> Result<String> {
    // git takes `host:path` for ssh only if no slash comes before the colon.
    let is_local_path = Path::new(url).is_absolute()
        || url
            .split_once(':')
            .is_none_or(|(host, _)| host.contains('/'));
    if !is_local_path {
        return Ok(url.to_owned());
    }
    let path = env.absolute_path(url.as_ref());
    let path = path.to_string_lossy().into_owned();
    ensure!(
        Path::new(&path).exists(),
        "{path} does not exist; make it with `git init --bare`"
    );
    Ok(path)
}

/// The headers of a remote's branches, which tell without a key how it is encrypted.
struct RemoteHeaders {
    /// The remote's URL, without any password.
    display_url: String,
    /// The header of each branch that this version of deja can read. A new remote has none.
    headers: BTreeMap<MachineId, BranchHeader>,
}

impl RemoteHeaders {
    /// Fetches the remote. Fails if it has branches and none of them can be read.
    fn fetch(transport: &Transport) -> Result<Self> {
        let advertised = transport.list_remote_tips()?;
        if advertised.is_empty() {
            transport.ensure_remote_uses_sha1()?;
        }
        let fetched = transport.fetch(&advertised)?;
        let repo = transport.open_mirror()?;
        let display_url = redact_url(&transport.url);
        let mut headers = BTreeMap::new();
        let mut has_newer_format = false;
        for (machine, commit) in fetched.tips {
            match BranchHeader::read(&repo, commit) {
                Ok(header) if header.format > FORMAT_VERSION => has_newer_format = true,
                Ok(header) => drop(headers.insert(machine, header)),
                Err(_) => {}
            }
        }
        if headers.is_empty() && !advertised.is_empty() {
            ensure!(
                !has_newer_format,
                "{display_url} was written by a newer deja; upgrade deja to use it"
            );
            let first_failure = fetched.failures.values().next();
            let reason = first_failure.map_or(String::new(), |reason| format!(" ({reason})"));
            bail!("{display_url} has no branch that deja can read{reason}");
        }
        Ok(Self {
            display_url,
            headers,
        })
    }

    fn is_empty(&self) -> bool {
        self.headers.is_empty()
    }

    /// Fails if the user asked for a plain remote and this one is encrypted, or the reverse.
    fn check_encryption(&self, wants_plain: bool) -> Result<()> {
        let url = &self.display_url;
        let is_encrypted = self.headers.values().any(|header| header.key_id.is_some());
        if wants_plain && is_encrypted {
            bail!("{url} is encrypted; join it with --key-file instead of --plain");
        }
        if !wants_plain && !is_encrypted && !self.is_empty() {
            bail!("{url} is not encrypted; pass --plain if you want that");
        }
        Ok(())
    }

    /// Returns whether some branch uses this key. An empty remote accepts any key.
    fn accepts_key(&self, key: Option<&SyncKey>) -> bool {
        self.is_empty() || self.headers.values().any(|header| header.uses_key(key))
    }
}

/// The key to sync with.
struct ChosenKey {
    /// It is `None` for a plain remote.
    key: Option<SyncKey>,
    /// The key was generated just now.
    is_new: bool,
}

/// Loads, generates or asks for the key, and checks that it is the remote's.
fn choose_key(
    encryption: EncryptionChoice,
    remote: &RemoteHeaders,
    folder: &SyncFolder,
) -> Result<ChosenKey> {
    let url = &remote.display_url;
    let mut is_new = false;
    let key = match encryption {
        EncryptionChoice::Plain => None,
        EncryptionChoice::GivenKey(key) => Some(*key),
        EncryptionChoice::FindOrCreateKey(ask_user) => match SyncKey::load(&folder.key_path())? {
            Some(saved) if remote.accepts_key(Some(&saved)) => Some(saved),
            _ if remote.is_empty() => {
                is_new = true;
                Some(SyncKey::generate())
            }
            _ => Some(ask_user().with_context(|| format!("{url} is encrypted"))?),
        },
    };
    ensure!(
        remote.accepts_key(key.as_ref()),
        "that is not the key of {url}; `deja sync key` prints it on a machine that has joined"
    );
    Ok(ChosenKey { key, is_new })
}

/// Returns the saved state if the remote has this machine's branch under `key`. Otherwise the
/// machine starts over with a new id.
fn reusable_or_new_state(
    folder: &SyncFolder,
    remote: &RemoteHeaders,
    key: Option<&SyncKey>,
) -> SyncState {
    if let Ok(Some(saved)) = folder.load_state()
        && let Some(own_header) = remote.headers.get(&saved.machine_id)
        && own_header.uses_key(key)
    {
        return saved;
    }
    SyncState {
        machine_id: random_id(),
        ..SyncState::default()
    }
}
