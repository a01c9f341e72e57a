//! MiniMax Code's credential files: where they are, and how the client reads and writes them.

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

use super::SignedOut;
use super::grant::CLIENT_ID;
use super::record::{AuthState, CredentialRecord};
use crate::minimax::endpoints::Region;
use crate::minimax::settings::MinimaxSettings;
use crate::util::files;

const STATE_FILE_NAME: &str = "auth-state.json";
const MAX_FILE_BYTES: u64 = 1 << 20;

pub struct CredentialStore {
    /// `auth.json`.
    pub file: PathBuf,
    pub region: Region,
    /// The key of this installation's record.
    record_key: String,
}

pub struct StoredCredentials {
    pub state: AuthState,
    pub record: CredentialRecord,
}

impl CredentialStore {
    pub fn locate(settings: &MinimaxSettings) -> Self {
        if let Some(file) = &settings.auth_file {
            return Self::from_configured_file(file, settings.region);
        }
        let home = settings.data_dir.join("auth");
        let file = |region: Region| {
            let folder = home.join("prod").join(region.id()).join(CLIENT_ID);
            folder.join("auth.json")
        };
        let region = settings.region.unwrap_or_else(|| {
            let field = |path: &Path, at| Some(read_json(path).ok()??.pointer(at)?.clone());
            let preferences = settings.data_dir.join("preferences/mcode-region.json");
            let preferred = field(&preferences, "/regions/prod");
            let preferred = preferred.and_then(|name| Region::parse(name.as_str()?));
            let is_signed_in = |region: &Region| {
                let status = field(&file(*region).with_file_name(STATE_FILE_NAME), "/status");
                file(*region).exists() && status.is_none_or(|status| status != "anonymous")
            };
            let found = preferred.into_iter().chain(Region::ALL).find(is_signed_in);
            found.or(preferred).unwrap_or(Region::Cn)
        });
        Self {
            file: file(region),
            region,
            record_key: record_key(region, &installation_hash(&home)),
        }
    }

    /// A file that the user names can be mounted from elsewhere, so that its path says nothing
    /// of the key. Its only record is then the one meant.
    fn from_configured_file(file: &Path, region: Option<Region>) -> Self {
        let records = read_json(file).ok().flatten().unwrap_or_default();
        let keys = Vec::from_iter(
            records["records"]
                .as_object()
                .into_iter()
                .flat_map(Map::keys),
        );
        let only = keys.first().filter(|_| keys.len() == 1);
        let of_key = |k: &&&String| {
            Region::ALL
                .into_iter()
                .find(|r| k.starts_with(&record_key(*r, "")))
        };
        let of_folder = || Region::parse(file.ancestors().nth(2)?.file_name()?.to_str()?);
        // A token must not be sent to the other region's hosts, so the file outranks the setting.
        let region = (only.as_ref().and_then(of_key))
            .or_else(of_folder)
            .or(region)
            .unwrap_or(Region::Cn);
        let exact = || {
            record_key(
                region,
                &installation_hash(file.ancestors().nth(4).unwrap_or(file)),
            )
        };
        Self {
            file: file.to_owned(),
            region,
            record_key: only.map_or_else(exact, |key| key.to_string()),
        }
    }

    pub fn lock_file(&self) -> PathBuf {
        self.file.with_file_name("auth.lock")
    }

    fn state_file(&self) -> PathBuf {
        self.file.with_file_name(STATE_FILE_NAME)
    }

    fn journal_file(&self) -> PathBuf {
        self.file.with_file_name("refresh").join("auth.json")
    }

    /// Fails with `SignedOut` unless there is a record that the client would use.
    pub fn read(&self) -> Result<StoredCredentials> {
        self.read_usable()
            .map_err(|error| SignedOut(format!("{error:#}")).into())
    }

    fn read_usable(&self) -> Result<StoredCredentials> {
        let (file, state_file) = (self.file.display(), self.state_file());
        let state = read_versioned(&state_file, 2)?.map(AuthState::new);
        if let Some(state) = &state {
            ensure!(
                !state.is_in_keyring(),
                "this release of MiniMax Code keeps its sign-in in the system's keyring"
            );
            match (state.phase(), state.status()) {
                (Some(_), _) => {}
                (_, "anonymous") => bail!("MiniMax Code is signed out"),
                (_, status) => bail!("MiniMax Code's sign-in has the status `{status}`"),
            }
        }
        let all = read_records(&self.file)?.with_context(|| format!("there is no {file}"))?;
        let Some(record) = all["records"].get(&self.record_key) else {
            ensure!(all["records"] != json!({}), "{file} holds no sign-in");
            bail!("{file} holds only a sign-in that was made in another folder");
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

    /// `None` deletes the record. The other records stay.
    pub fn write_record(&self, record: Option<&CredentialRecord>) -> Result<()> {
        let mut all = read_records(&self.file)?.unwrap_or_else(empty_records_file);
        if let Some(records) = all["records"].as_object_mut() {
            match record {
                Some(record) => records.insert(self.record_key.clone(), record.to_json()),
                None => records.shift_remove(&self.record_key),
            };
        }
        write_json(&self.file, &all)
    }

    pub fn read_journal(&self, id: &str) -> Option<CredentialRecord> {
        let all = read_records(&self.journal_file()).ok()??;
        CredentialRecord::new(&all["records"][self.journal_key(id)])
    }

    pub fn write_journal(&self, id: &str, record: &CredentialRecord) -> Result<()> {
        let mut all = empty_records_file();
        all["records"][self.journal_key(id)] = record.to_json();
        files::create_private_dir(&self.file.with_file_name("refresh"))?;
        write_json(&self.journal_file(), &all)
    }

    /// One that stays is harmless: no later renewal has its id.
    pub fn delete_journal(&self) {
        let _ = fs::remove_file(self.journal_file());
    }

    fn journal_key(&self, id: &str) -> String {
        let service = self.record_key.split('\0').next().unwrap_or_default();
        format!("{service}\0{id}")
    }
}

fn record_key(region: Region, account: &str) -> String {
    format!("com.minimax.mcode.oauth.prod.{}\0{account}", region.id())
}

/// Links are not resolved, because the client does not resolve them.
fn installation_hash(auth_home: &Path) -> String {
    let native: PathBuf = auth_home.components().collect();
    let named = format!("{}\0{CLIENT_ID}", native.to_string_lossy());
    BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(named))
}

fn empty_records_file() -> Value {
    json!({"schemaVersion": 1, "records": {}})
}

fn read_records(path: &Path) -> Result<Option<Value>> {
    if let Ok(found) = path.symlink_metadata() {
        ensure_private(&found).with_context(|| format!("{} is not safe to use", path.display()))?;
    }
    let all = read_versioned(path, 1)?.map(Value::from);
    let is_whole = all.as_ref().is_none_or(|all| all["records"].is_object());
    ensure!(is_whole, "{} has no records", path.display());
    Ok(all)
}

fn read_versioned(path: &Path, newest: u64) -> Result<Option<Map<String, Value>>> {
    let name = path.display();
    match read_json(path)? {
        None => Ok(None),
        Some(all) if all["schemaVersion"].as_u64() > Some(newest) => {
            bail!("{name} has a newer format than this deja knows")
        }
        Some(Value::Object(all)) => Ok(Some(all)),
        Some(_) => bail!("{name} is not a JSON object"),
    }
}

fn read_json(path: &Path) -> Result<Option<Value>> {
    let name = path.display();
    let found = match path.metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        found => found.with_context(|| format!("cannot read {name}"))?,
    };
    ensure!(
        found.is_file() && found.len() <= MAX_FILE_BYTES,
        "{name} is not a file of at most 1 MiB"
    );
    let parsed = serde_json::from_str(&files::read_text_or_empty(path)?);
    parsed
        .map(Some)
        .with_context(|| format!("{name} is not JSON"))
}

/// What another user can write may hold their credential, and the client refuses it too.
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

fn write_json(path: &Path, value: &Value) -> Result<()> {
    let write = || -> io::Result<()> {
        // It has mode 0600 from the start.
        let mut file = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        file.write_all(format!("{value:#}\n").as_bytes())?;
        files::persist_durably(file, path)
    };
    // Windows refuses to rename over a file that a reader or a virus scanner has open.
    let is_passing = |error: &io::Error| {
        use ErrorKind::{PermissionDenied, ResourceBusy};
        cfg!(windows) || matches!(error.kind(), PermissionDenied | ResourceBusy)
    };
    let mut written = write();
    for pause in [40, 80, 160] {
        if written.as_ref().is_err_and(is_passing) {
            std::thread::sleep(Duration::from_millis(pause));
            written = write();
        }
    }
    written.with_context(|| format!("cannot write {}", path.display()))
}

#[cfg(all(test, unix))]
mod tests {
    #[test]
    fn the_account_is_a_hash_of_the_auth_folder() {
        let account = super::installation_hash("/home/lin/.minimax/auth/".as_ref());
        assert_eq!(account, "_OLpJBWACk6uSeAF-MYkYNdq4vv1orox3eBfNwmskPQ");
    }
}
