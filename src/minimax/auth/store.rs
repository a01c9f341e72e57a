//! Finds, reads and writes MiniMax Code's credential files in the same way as MiniMax Code does.

use std::fs::{self, Metadata};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use super::grant::CLIENT_ID;
use super::record::{AuthState, CredentialRecord};
use super::signed_out::SignedOut;
use crate::minimax::endpoints::Region;
use crate::minimax::problem::ProblemCode;
use crate::minimax::settings::MinimaxSettings;
use crate::util::env::Env;
use crate::util::files;

const STATE_FILE_NAME: &str = "auth-state.json";
const MAX_FILE_BYTES: u64 = 1 << 20;
const WRITE_RETRY_DELAYS_MS: [u64; 3] = [40, 80, 160];

// These are the newest formats of `auth-state.json` and `auth.json` that deja understands.
const STATE_SCHEMA_VERSION: u64 = 2;
const RECORDS_SCHEMA_VERSION: u64 = 1;

/// The location of one sign-in's files: `auth.json`, and the state, lock and journal beside it.
pub struct CredentialStore {
    /// The path of `auth.json`.
    pub file: PathBuf,
    pub region: Region,
    /// The key of this installation's record in `auth.json`.
    record_key: String,
}

/// The state and the record, as read from disk together.
pub struct StoredCredentials {
    pub state: AuthState,
    pub record: CredentialRecord,
}

impl CredentialStore {
    /// Finds the credential files from the settings. They need not exist.
    pub fn locate(settings: &MinimaxSettings) -> Self {
        if let Some(file) = &settings.auth_file {
            return Self::from_configured_file(file, settings.region);
        }
        let auth_home = settings.data_dir.join("auth");
        let region = settings
            .region
            .unwrap_or_else(|| detect_region(&settings.data_dir, &auth_home));
        Self {
            file: auth_file_path(&auth_home, region),
            region,
            record_key: record_key(region, &installation_hash(&auth_home)),
        }
    }

    /// Uses the `auth.json` that the user named. It can be mounted from elsewhere, so that its path
    /// does not give the record's key. If it has only one record, that record is therefore used.
    fn from_configured_file(file: &Path, configured_region: Option<Region>) -> Self {
        let contents = read_json(file).ok().flatten().unwrap_or_default();
        let records = contents["records"].as_object();
        let only_key = records
            .filter(|records| records.len() == 1)
            .and_then(|records| records.keys().next());
        let region_of_key = |key: &String| {
            let is_prefix = |region: &Region| key.starts_with(&record_key(*region, ""));
            Region::ALL.into_iter().find(is_prefix)
        };
        // The usual path is `<auth home>/prod/<region>/<client id>/auth.json`.
        let region_of_folder = || Region::parse(file.ancestors().nth(2)?.file_name()?.to_str()?);
        let auth_home = file.ancestors().nth(4).unwrap_or(file);
        // A token must not be sent to the other region's hosts, so the file outranks the setting.
        let region = only_key
            .and_then(region_of_key)
            .or_else(region_of_folder)
            .or(configured_region)
            .unwrap_or(Region::Cn);
        let key_from_path = || record_key(region, &installation_hash(auth_home));
        Self {
            file: file.to_owned(),
            region,
            record_key: only_key.cloned().unwrap_or_else(key_from_path),
        }
    }

    pub fn lock_file(&self) -> PathBuf {
        self.file.with_file_name("auth.lock")
    }

    fn state_file(&self) -> PathBuf {
        self.file.with_file_name(STATE_FILE_NAME)
    }

    /// Returns the path at which a renewed record is saved before it goes to `auth.json`, so that a
    /// crash does not lose it.
    fn journal_file(&self) -> PathBuf {
        self.file.with_file_name("refresh").join("auth.json")
    }

    /// Reads the credentials. It fails with [`SignedOut`] unless there is a record that MiniMax
    /// Code would use.
    pub fn read(&self) -> Result<StoredCredentials> {
        self.read_usable()
            .map_err(|error| SignedOut(ProblemCode::SignInUnreadable.unless_known(&error)).into())
    }

    fn read_usable(&self) -> Result<StoredCredentials> {
        let (file, state_file) = (self.file.display(), self.state_file());
        let signed_out = |reason: String| ProblemCode::SignedOut.because(reason);
        let state = read_versioned(&state_file, STATE_SCHEMA_VERSION)?.map(AuthState::new);
        if let Some(state) = &state {
            let reason = "this release of MiniMax Code keeps its sign-in in the system's keyring";
            ensure!(
                !state.is_in_keyring(),
                ProblemCode::SignInInKeyring.because(reason)
            );
            match (state.phase(), state.status()) {
                (Some(_), _) => {}
                (_, "anonymous") => bail!(signed_out("MiniMax Code is signed out".to_owned())),
                (_, status) => bail!(signed_out(format!(
                    "MiniMax Code's sign-in has the status `{status}`"
                ))),
            }
        }
        let contents =
            read_records(&self.file)?.ok_or_else(|| signed_out(format!("there is no {file}")))?;
        let Some(record) = contents["records"].get(&self.record_key) else {
            ensure!(
                contents["records"] != json!({}),
                signed_out(format!("{file} holds no sign-in"))
            );
            let reason = format!("{file} holds only a sign-in that was made in another folder");
            bail!(ProblemCode::SignInMoved.because(reason));
        };
        let record =
            CredentialRecord::new(record).with_context(|| format!("{file} holds no token"))?;
        Ok(StoredCredentials {
            state: state.unwrap_or_else(|| AuthState::implied_by(&record, self.region)),
            record,
        })
    }

    pub fn write_state(&self, state: &AuthState) -> Result<()> {
        write_json(&self.state_file(), &state.to_json())
    }

    /// Replaces this installation's record, or deletes it for `None`. The other records stay.
    pub fn write_record(&self, record: Option<&CredentialRecord>) -> Result<()> {
        let mut contents = read_records(&self.file)?.unwrap_or_else(empty_records_file);
        if let Some(records) = contents["records"].as_object_mut() {
            match record {
                Some(record) => records.insert(self.record_key.clone(), record.to_json()),
                None => records.shift_remove(&self.record_key),
            };
        }
        write_json(&self.file, &contents)
    }

    /// Returns the record that the given renewal saved in the journal, if it got that far.
    pub fn read_journal(&self, renewal_id: &str) -> Option<CredentialRecord> {
        let contents = read_records(&self.journal_file()).ok()??;
        CredentialRecord::new(&contents["records"][self.journal_key(renewal_id)])
    }

    pub fn write_journal(&self, renewal_id: &str, record: &CredentialRecord) -> Result<()> {
        let mut contents = empty_records_file();
        contents["records"][self.journal_key(renewal_id)] = record.to_json();
        files::create_private_dir(&self.file.with_file_name("refresh"))?;
        write_json(&self.journal_file(), &contents)
    }

    /// Deletes the journal. A failure is harmless, because no later renewal has the same id.
    pub fn delete_journal(&self) {
        let _ = fs::remove_file(self.journal_file());
    }

    /// Returns the record's key with the renewal's id in place of the installation's hash.
    fn journal_key(&self, renewal_id: &str) -> String {
        let service = self.record_key.split('\0').next().unwrap_or_default();
        format!("{service}\0{renewal_id}")
    }
}

/// Returns the path of a file in deja's cache that belongs to one `auth.json`.
pub fn cache_file_for(env: &Env, auth_file: &Path, prefix: &str) -> PathBuf {
    let hash = blake3::hash(auth_file.as_os_str().as_encoded_bytes()).to_hex();
    env.cache_dir().join(format!("{prefix}-{}", &hash[..8]))
}

fn auth_file_path(auth_home: &Path, region: Region) -> PathBuf {
    let folder = auth_home.join("prod").join(region.id()).join(CLIENT_ID);
    folder.join("auth.json")
}

/// Returns the region that is signed in. If both or neither are, MiniMax Code's preference decides.
fn detect_region(data_dir: &Path, auth_home: &Path) -> Region {
    let read_field = |path: &Path, pointer| Some(read_json(path).ok()??.pointer(pointer)?.clone());
    let preferences = data_dir.join("preferences/mcode-region.json");
    let preferred = read_field(&preferences, "/regions/prod");
    let preferred = preferred.and_then(|name| Region::parse(name.as_str()?));
    let is_signed_in = |region: &Region| {
        let file = auth_file_path(auth_home, *region);
        let status = read_field(&file.with_file_name(STATE_FILE_NAME), "/status");
        file.exists() && status.is_none_or(|status| status != "anonymous")
    };
    let signed_in = preferred.into_iter().chain(Region::ALL).find(is_signed_in);
    signed_in.or(preferred).unwrap_or(Region::Cn)
}

/// Builds the key of a record: a service name and an installation's hash, separated by a NUL.
fn record_key(region: Region, installation: &str) -> String {
    format!(
        "com.minimax.mcode.oauth.prod.{}\0{installation}",
        region.id()
    )
}

/// Hashes the path of MiniMax Code's `auth` folder. Links are not resolved, because MiniMax Code
/// does not resolve them.
fn installation_hash(auth_home: &Path) -> String {
    let normalized: PathBuf = auth_home.components().collect();
    let identity = format!("{}\0{CLIENT_ID}", normalized.to_string_lossy());
    BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(identity))
}

fn empty_records_file() -> Value {
    json!({"schemaVersion": RECORDS_SCHEMA_VERSION, "records": {}})
}

/// Reads a file of credential records, after checking that it is private. A missing file gives
/// `None`.
fn read_records(path: &Path) -> Result<Option<Value>> {
    if let Ok(metadata) = path.symlink_metadata() {
        ensure_private(&metadata)
            .map_err(|error| ProblemCode::SignInNotPrivate.because(error))
            .with_context(|| format!("{} is not safe to use", path.display()))?;
    }
    let contents = read_versioned(path, RECORDS_SCHEMA_VERSION)?.map(Value::from);
    let has_records = contents
        .as_ref()
        .is_none_or(|contents| contents["records"].is_object());
    ensure!(has_records, "{} has no records", path.display());
    Ok(contents)
}

/// Reads a JSON object, and refuses one whose `schemaVersion` is too new.
fn read_versioned(path: &Path, newest_version: u64) -> Result<Option<Map<String, Value>>> {
    let name = path.display();
    match read_json(path)? {
        None => Ok(None),
        Some(contents) if contents["schemaVersion"].as_u64() > Some(newest_version) => {
            let reason = format!("{name} has a newer format than this deja knows");
            bail!(ProblemCode::SignInTooNew.because(reason))
        }
        Some(Value::Object(contents)) => Ok(Some(contents)),
        Some(_) => bail!("{name} is not a JSON object"),
    }
}

/// Reads a small JSON file. A missing file gives `None`.
fn read_json(path: &Path) -> Result<Option<Value>> {
    let name = path.display();
    let metadata = match path.metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        metadata => metadata.with_context(|| format!("cannot read {name}"))?,
    };
    ensure!(
        metadata.is_file() && metadata.len() <= MAX_FILE_BYTES,
        "{name} is not a file of at most 1 MiB"
    );
    let parsed = serde_json::from_str(&files::read_text_or_empty(path)?);
    parsed
        .map(Some)
        .with_context(|| format!("{name} is not JSON"))
}

/// Refuses a file that another user could have written, since it might hold that user's
/// credentials. MiniMax Code refuses it too.
#[cfg(unix)]
fn ensure_private(file: &Metadata) -> Result<()> {
    use std::os::unix::fs::MetadataExt;
    // SAFETY: the call takes no arguments and cannot fail.
    let user = unsafe { libc::geteuid() };
    ensure!(!file.is_symlink(), "it is a link");
    ensure!(file.uid() == user, "it belongs to another user");
    ensure!(file.mode() & 0o022 == 0, "other users can write to it");
    Ok(())
}

#[cfg(not(unix))]
fn ensure_private(_: &Metadata) -> Result<()> {
    Ok(())
}

/// Replaces a file atomically and durably, and retries after an error that may be transient.
fn write_json(path: &Path, value: &Value) -> Result<()> {
    let write = || -> io::Result<()> {
        // A temporary file is created with mode 0600, so the tokens are never readable by others.
        let mut file = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        file.write_all(format!("{value:#}\n").as_bytes())?;
        files::persist_durably(file, path)
    };
    // Windows refuses to rename over a file that a reader or a virus scanner has open.
    let is_transient = |error: &io::Error| {
        use ErrorKind::{PermissionDenied, ResourceBusy};
        cfg!(windows) || matches!(error.kind(), PermissionDenied | ResourceBusy)
    };
    let mut written = write();
    for delay_ms in WRITE_RETRY_DELAYS_MS {
        if written.as_ref().is_err_and(is_transient) {
            std::thread::sleep(Duration::from_millis(delay_ms));
            written = write();
        }
    }
    written.with_context(|| format!("cannot write {}", path.display()))
}

#[cfg(all(test, unix))]
mod tests {
    #[test]
    fn an_installation_is_identified_by_a_hash_of_its_auth_folder() {
        let installation = super::installation_hash("/home/lin/.minimax/auth/".as_ref());
        assert_eq!(installation, "_OLpJBWACk6uSeAF-MYkYNdq4vv1orox3eBfNwmskPQ");
    }
}
