//! Hands out a valid access token from MiniMax Code's own credential files.

mod grant;
mod lock;
mod pause;
mod record;
mod renewal;
mod signals;
mod store;

use std::fmt;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use serde::Serialize;

use self::lock::Lock;
use self::pause::{Pause, Pauses};
use self::record::{Phase, Record};
pub use self::store::Store;
use self::store::Stored;
use super::endpoints::BaseUrl;
use super::now_ms;
use crate::util::env::Env;

/// Renewing this early keeps a stream from opening on a token that is about to die.
const MARGIN_MS: i64 = 5 * 60_000;

/// As long as the client waits for the lock.
const PATIENCE: Duration = Duration::from_secs(25);

/// Only signing in to MiniMax Code can help.
#[derive(Debug)]
pub struct SignedOut(String);

impl fmt::Display for SignedOut {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}; sign in to MiniMax Code", self.0)
    }
}

impl std::error::Error for SignedOut {}

pub struct Lease {
    pub token: String,
    /// Why the token could not be renewed, though it was due.
    pub warning: Option<String>,
}

/// The sign-in as it may be shown: with no token.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Standing {
    pub signed_in: bool,
    pub reason: Option<String>,
    pub account_id: Option<String>,
    pub expires_at_ms: Option<i64>,
    pub self_renewal: SelfRenewal,
    #[serde(skip)]
    pub login_epoch: Option<String>,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SelfRenewal {
    pub margin_ms: i64,
    pub backoff_ms: i64,
    pub has_refresh_token: bool,
    pub in_flight: bool,
    pub blocked: bool,
    pub blocked_until: Option<i64>,
    pub generation: Option<u64>,
}

impl Standing {
    pub fn sign_out(&mut self, why: &dyn fmt::Display) {
        self.signed_in = false;
        self.reason = Some(format!("{why:#}"));
    }
}

pub struct SignIn {
    store: Store,
    pauses: Pauses,
    account_url: BaseUrl,
    patience: Duration,
    kill_at: Option<String>,
}

impl SignIn {
    pub fn new(env: &Env, store: Store, account_url: &BaseUrl) -> Self {
        let kill_at = env.var("DEJA_MINIMAX_KILL_AT");
        Self {
            pauses: Pauses::new(env, &store.file),
            store,
            account_url: account_url.clone(),
            patience: PATIENCE,
            kill_at: kill_at.filter(|_| cfg!(debug_assertions)).map(Into::into),
        }
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn token(&self, refused: Option<&str>) -> Result<Lease> {
        let seen = self.store.read()?;
        let lease = |record: Record, warning| Lease {
            token: record.access_token().to_owned(),
            warning,
        };
        if seen.is_fresh(refused) {
            return Ok(lease(seen.record, None));
        }
        match self.renewed(&seen, refused) {
            Ok(record) => Ok(lease(record, None)),
            Err(failure) => match self.store.read() {
                Ok(now) if now.is_valid(refused) => {
                    Ok(lease(now.record, Some(format!("{failure:#}"))))
                }
                _ => Err(failure),
            },
        }
    }

    fn renewed(&self, seen: &Stored, refused: Option<&str>) -> Result<Record> {
        let can_go_on = seen.is_valid(refused);
        if let Some(pause) = self.pauses.current(&seen.record).filter(|_| can_go_on) {
            return Err(pause.error());
        }
        // With no token to go on with, outwait a lock that a killed process has left.
        let patience = self.patience
            + if can_go_on {
                Duration::ZERO
            } else {
                lock::STALE / 3
            };
        let Some(lock) = Lock::acquire(&self.store.lock_file(), patience)? else {
            let failure = anyhow!("another program is holding MiniMax Code's credential lock");
            return Err(self.pauses.start(&seen.record, Pause::busy(&failure)));
        };
        signals::deferred(move || self.under_lock(&lock, seen, refused))
    }

    fn under_lock(&self, lock: &Lock, seen: &Stored, refused: Option<&str>) -> Result<Record> {
        self.step("locked");
        let stored = self.recover(self.store.read()?)?;
        let is_new = stored.record.access_token() != seen.record.access_token();
        if stored.is_fresh(refused) || is_new && stored.is_valid(refused) {
            return Ok(stored.record);
        }
        // Of many callers in the queue, only the first may try and fail.
        if let Some(pause) = self.pauses.current(&stored.record)
            && !pause.is_for_the_lock
        {
            return Err(pause.error());
        }
        ensure!(lock.is_held(), "another program took the credential lock");
        self.renew(&stored, refused)
    }

    /// Only looks: it takes no lock and renews nothing.
    pub fn standing(&self) -> Standing {
        let mut standing = Standing::default();
        let renewal = &mut standing.self_renewal;
        (renewal.margin_ms, renewal.backoff_ms) = (MARGIN_MS, pause::AFTER_REFUSAL_MS);
        match self.store.read() {
            Ok(Stored { state, record }) => {
                renewal.has_refresh_token = record.refresh_token().is_some();
                renewal.in_flight = state.phase() == Some(Phase::Refreshing)
                    && Lock::is_taken(&self.store.lock_file());
                renewal.blocked_until = self.pauses.current(&record).map(|pause| pause.until_ms);
                renewal.blocked = renewal.blocked_until.is_some();
                renewal.generation = Some(record.generation());
                standing.signed_in = true;
                standing.account_id = record.account().map(str::to_owned);
                standing.expires_at_ms = Some(record.expires_at_ms());
                standing.login_epoch = record.login_epoch().map(str::to_owned);
            }
            Err(why) => standing.sign_out(&why),
        }
        standing
    }

    /// Lets a test kill a debug build between any two steps of a renewal.
    fn step(&self, name: &str) {
        if self.kill_at.as_deref() == Some(name) {
            signals::die();
        }
    }
}

impl Stored {
    /// `expired` marks a token that was refused, whatever its date says.
    fn is_valid(&self, refused: Option<&str>) -> bool {
        self.state.phase() != Some(Phase::Expired)
            && self.record.expires_at_ms() > now_ms()
            && refused != Some(self.record.access_token())
    }

    fn is_fresh(&self, refused: Option<&str>) -> bool {
        self.is_valid(refused)
            && self.state.phase() == Some(Phase::Authenticated)
            && self.record.expires_at_ms() > now_ms() + MARGIN_MS
    }
}

#[cfg(all(test, unix))]
mod tests {
    use minimax_mock::{Client, Mock};

    use super::*;
    use crate::minimax::Account;

    #[test]
    fn a_busy_lock_pauses_renewal_and_the_valid_token_is_still_served() {
        let (home, mock) = (tempfile::tempdir().unwrap(), Mock::start());
        let client = Client::sign_in(&mock, &home.path().join(".minimax"), "cn");
        client.expire_in(60);
        let variables = mock.variables().into_iter();
        let env = variables.fold(Env::at(home.path()), |env, (name, url)| env.with(name, url));
        let mut account = Account::open(&env).unwrap();
        account.sign_in.patience = Duration::from_millis(50);

        std::fs::create_dir(client.lock()).unwrap();
        let lease = account.token(None).unwrap();
        assert_eq!(lease.token, client.access_token());
        assert!(lease.warning.unwrap().contains("credential lock"));
        let until = account.sign_in.standing().self_renewal.blocked_until;
        assert!(until.is_some_and(|until| until <= now_ms() + 30_000));

        std::fs::remove_dir(client.lock()).unwrap();
        account.token(None).unwrap();
        assert_eq!(mock.state().grant_requests, 0);

        // The pause only saves waiting, so it does not stand between a caller and any token.
        client.expire_in(-1);
        assert!(account.token(None).unwrap().warning.is_none());
        assert_eq!(mock.state().grants, 1);
    }
}
