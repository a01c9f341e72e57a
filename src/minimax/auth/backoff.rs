//! The wait after a failed renewal. It is kept in a file, because every request runs in a new
//! process.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::record::CredentialRecord;
use super::store;
use crate::minimax::clock::now_ms;
use crate::minimax::problem::{Problem, ProblemCode};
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
    code: ProblemCode,
    reason: String,
}

impl RenewalBackoff {
    fn after(failure: Problem) -> Self {
        let duration_ms = match failure.code {
            ProblemCode::RenewalRefused => REFUSAL_BACKOFF_MS,
            _ => SHORT_BACKOFF_MS,
        };
        Self {
            until_ms: now_ms() + duration_ms,
            code: failure.code,
            reason: failure.message,
        }
    }

    /// Returns whether the failure was only that the lock stayed busy. A process that does get the
    /// lock ignores such a backoff.
    pub fn is_lock_timeout(&self) -> bool {
        self.code == ProblemCode::LockBusy
    }

    /// Describes the failure and the time of the next try.
    pub fn to_problem(&self) -> Problem {
        let until = Timestamp::from_millisecond(self.until_ms).unwrap_or_default();
        let until = until.to_zoned_datetime(TimeZone::system());
        let (reason, time) = (&self.reason, until.strftime("%H:%M:%S"));
        let message = format!("cannot renew the sign-in: {reason}; the next try is after {time}");
        self.code.because(message)
    }
}

/// The cache file that holds the backoff for one `auth.json`.
pub struct BackoffFile {
    folder: PathBuf,
    file: PathBuf,
}

impl BackoffFile {
    pub fn new(env: &Env, auth_file: &Path) -> Self {
        Self {
            folder: env.cache_dir(),
            file: store::cache_file_for(env, auth_file, "minimax-backoff"),
        }
    }

    /// Returns the backoff that is in force, if any. It ends early if the stored refresh token
    /// changes, or if the clock was set back.
    pub fn current(&self, record: &CredentialRecord) -> Option<RenewalBackoff> {
        let (token_hash, backoff): (blake3::Hash, RenewalBackoff) = files::load_cache(&self.file)?;
        let remaining_ms = backoff.until_ms - now_ms();
        (token_hash == record.refresh_token_hash()
            && (1..=REFUSAL_BACKOFF_MS).contains(&remaining_ms))
        .then_some(backoff)
    }

    /// Saves a backoff for this record's refresh token, and returns the problem to report.
    pub fn start(&self, record: &CredentialRecord, failure: Problem) -> Problem {
        let backoff = RenewalBackoff::after(failure);
        // If the backoff cannot be saved, the next try only comes earlier.
        let _ = files::create_private_dir(&self.folder)
            .and_then(|()| files::save_cache(&self.file, &(record.refresh_token_hash(), &backoff)));
        backoff.to_problem()
    }
}
