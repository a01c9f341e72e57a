//! The wait after a failed renewal. It is kept in a file, because every request runs in a new
//! process.

use std::path::{Path, PathBuf};

use anyhow::{Error, anyhow};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::record::CredentialRecord;
use crate::minimax::clock::now_ms;
use crate::util::env::Env;
use crate::util::files;

/// The wait after MiniMax refused a renewal.
pub const REFUSAL_BACKOFF_MS: i64 = 5 * 60_000;
/// The wait after a failure that is not MiniMax's doing, such as a laptop that has only just woken.
const SHORT_BACKOFF_MS: i64 = 30_000;

/// A period in which deja does not try to renew the token, and the failure that caused it.
#[derive(Serialize, Deserialize)]
pub struct RenewalBackoff {
    pub until_ms: i64,
    /// Whether the failure was only that the lock stayed busy. A process that does get the lock
    /// ignores such a backoff.
    pub is_lock_timeout: bool,
    reason: String,
}

impl RenewalBackoff {
    pub fn after_refusal(error: &Error) -> Self {
        Self::new(error, REFUSAL_BACKOFF_MS, false)
    }

    pub fn after_no_answer(error: &Error) -> Self {
        Self::new(error, SHORT_BACKOFF_MS, false)
    }

    pub fn after_busy_lock(error: &Error) -> Self {
        Self::new(error, SHORT_BACKOFF_MS, true)
    }

    fn new(error: &Error, duration_ms: i64, is_lock_timeout: bool) -> Self {
        Self {
            until_ms: now_ms() + duration_ms,
            is_lock_timeout,
            reason: format!("{error:#}"),
        }
    }

    /// Describes the failure and the time of the next try.
    pub fn to_error(&self) -> Error {
        let until = Timestamp::from_millisecond(self.until_ms).unwrap_or_default();
        let until = until.to_zoned_datetime(TimeZone::system());
        let (reason, time) = (&self.reason, until.strftime("%H:%M:%S"));
        anyhow!("cannot renew the sign-in: {reason}; the next try is after {time}")
    }
}

/// The cache file that holds the backoff for one `auth.json`.
pub struct BackoffFile {
    folder: PathBuf,
    file: PathBuf,
}

impl BackoffFile {
    pub fn new(env: &Env, auth_file: &Path) -> Self {
        let name = blake3::hash(auth_file.as_os_str().as_encoded_bytes()).to_hex();
        let folder = env.cache_dir();
        Self {
            file: folder.join(format!("minimax-pause-{}", &name[..8])),
            folder,
        }
    }

    /// Returns the backoff that is in force, if any. It ends early if the stored refresh token
    /// changes, or if the clock was set back.
    pub fn current(&self, record: &CredentialRecord) -> Option<RenewalBackoff> {
        let (token_hash, backoff): (blake3::Hash, RenewalBackoff) = files::load_cache(&self.file)?;
        let remaining_ms = backoff.until_ms - now_ms();
        (token_hash == refresh_token_hash(record)
            && (1..=REFUSAL_BACKOFF_MS).contains(&remaining_ms))
        .then_some(backoff)
    }

    /// Saves a backoff for this record's refresh token, and returns the error to report.
    pub fn start(&self, record: &CredentialRecord, backoff: RenewalBackoff) -> Error {
        // If the backoff cannot be saved, the next try only comes earlier.
        let _ = files::create_private_dir(&self.folder)
            .and_then(|()| files::save_cache(&self.file, &(refresh_token_hash(record), &backoff)));
        backoff.to_error()
    }
}

fn refresh_token_hash(record: &CredentialRecord) -> blake3::Hash {
    blake3::hash(record.refresh_token().unwrap_or_default().as_bytes())
}
