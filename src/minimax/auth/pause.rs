//! The wait after a failed renewal. It is a file, because every request is a new process.

use std::path::{Path, PathBuf};

use anyhow::{Error, anyhow};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::record::Record;
use crate::minimax::now_ms;
use crate::util::env::Env;
use crate::util::files;

pub const AFTER_REFUSAL_MS: i64 = 5 * 60_000;
/// For what is not MiniMax's doing, such as a laptop that has only just woken.
const BRIEF_MS: i64 = 30_000;

#[derive(Serialize, Deserialize)]
pub struct Pause {
    pub until_ms: i64,
    pub is_for_the_lock: bool,
    reason: String,
}

impl Pause {
    pub fn refused(error: &Error) -> Self {
        Self::new(error, AFTER_REFUSAL_MS, false)
    }

    pub fn unanswered(error: &Error) -> Self {
        Self::new(error, BRIEF_MS, false)
    }

    pub fn busy(error: &Error) -> Self {
        Self::new(error, BRIEF_MS, true)
    }

    fn new(error: &Error, ms: i64, is_for_the_lock: bool) -> Self {
        Self {
            until_ms: now_ms() + ms,
            is_for_the_lock,
            reason: format!("{error:#}"),
        }
    }

    pub fn error(&self) -> Error {
        let until = Timestamp::from_millisecond(self.until_ms).unwrap_or_default();
        let until = until.to_zoned_datetime(TimeZone::system());
        let (reason, time) = (&self.reason, until.strftime("%H:%M:%S"));
        anyhow!("cannot renew the sign-in: {reason}; the next try is after {time}")
    }
}

pub struct Pauses {
    folder: PathBuf,
    file: PathBuf,
}

impl Pauses {
    pub fn new(env: &Env, auth_file: &Path) -> Self {
        let name = blake3::hash(auth_file.as_os_str().as_encoded_bytes()).to_hex();
        let folder = env.cache_dir();
        Self {
            file: folder.join(format!("minimax-pause-{}", &name[..8])),
            folder,
        }
    }

    /// Another refresh token on disk lifts it, and so does a clock that was set back.
    pub fn current(&self, record: &Record) -> Option<Pause> {
        let (token, pause): (blake3::Hash, Pause) = files::load_cache(&self.file)?;
        let left = pause.until_ms - now_ms();
        (token == fingerprint(record) && (1..=AFTER_REFUSAL_MS).contains(&left)).then_some(pause)
    }

    /// Returns the failure to report.
    pub fn start(&self, record: &Record, pause: Pause) -> Error {
        // A pause that cannot be saved only means an earlier next try.
        let _ = files::create_private_dir(&self.folder)
            .and_then(|()| files::save_cache(&self.file, &(fingerprint(record), &pause)));
        pause.error()
    }
}

fn fingerprint(record: &Record) -> blake3::Hash {
    blake3::hash(record.refresh_token().unwrap_or_default().as_bytes())
}
