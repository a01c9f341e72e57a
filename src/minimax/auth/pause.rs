//! The wait after a failed renewal. It is a file, because every request is a new process.

use std::path::{Path, PathBuf};

use anyhow::{Error, anyhow};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::record::CredentialRecord;
use crate::minimax::now_ms;
use crate::util::env::Env;
use crate::util::files;

pub const REFUSAL_BACKOFF_MS: i64 = 5 * 60_000;
/// For what is not MiniMax's doing, such as a laptop that has only just woken.
const SHORT_BACKOFF_MS: i64 = 30_000;

#[derive(Serialize, Deserialize)]
pub struct RenewalBackoff {
    pub until_ms: i64,
    pub is_for_the_lock: bool,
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

    fn new(error: &Error, ms: i64, is_for_the_lock: bool) -> Self {
        Self {
            until_ms: now_ms() + ms,
            is_for_the_lock,
            reason: format!("{error:#}"),
        }
    }

    pub fn to_error(&self) -> Error {
        let until = Timestamp::from_millisecond(self.until_ms).unwrap_or_default();
        let until = until.to_zoned_datetime(TimeZone::system());
        let (reason, time) = (&self.reason, until.strftime("%H:%M:%S"));
        anyhow!("cannot renew the sign-in: {reason}; the next try is after {time}")
    }
}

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

    /// Another refresh token on disk lifts it, and so does a clock that was set back.
    pub fn current(&self, record: &CredentialRecord) -> Option<RenewalBackoff> {
        let (token, pause): (blake3::Hash, RenewalBackoff) = files::load_cache(&self.file)?;
        let left = pause.until_ms - now_ms();
        (token == refresh_token_hash(record) && (1..=REFUSAL_BACKOFF_MS).contains(&left))
            .then_some(pause)
    }

    /// Returns the failure to report.
    pub fn start(&self, record: &CredentialRecord, pause: RenewalBackoff) -> Error {
        // A pause that cannot be saved only means an earlier next try.
        let _ = files::create_private_dir(&self.folder)
            .and_then(|()| files::save_cache(&self.file, &(refresh_token_hash(record), &pause)));
        pause.to_error()
    }
}

fn refresh_token_hash(record: &CredentialRecord) -> blake3::Hash {
    blake3::hash(record.refresh_token().unwrap_or_default().as_bytes())
}
