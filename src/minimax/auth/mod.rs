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

use self::lock::CredentialLock;
use self::pause::{BackoffFile, RenewalBackoff};
use self::record::{AuthPhase, CredentialRecord};
pub use self::store::CredentialStore;
use self::store::StoredCredentials;
use super::endpoints::BaseUrl;
use super::now_ms;
use crate::util::env::Env;

/// Renewing this early keeps a stream from opening on a token that is about to die.
const RENEWAL_MARGIN_MS: i64 = 5 * 60_000;

/// As long as the client waits for the lock.
const LOCK_TIMEOUT: Duration = Duration::from_secs(25);

/// Only signing in to MiniMax Code can help.
#[derive(Debug)]
pub struct SignedOut(String);

impl fmt::Display for SignedOut {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}; sign in to MiniMax Code", self.0)
    }
}

impl std::error::Error for SignedOut {}

pub struct AccessToken {
    pub token: String,
    /// Why the token could not be renewed, though it was due.
    pub warning: Option<String>,
}

/// The sign-in as it may be shown: with no token.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SignInStatus {
    pub signed_in: bool,
    pub reason: Option<String>,
    pub account_id: Option<String>,
    pub expires_at_ms: Option<i64>,
    pub self_renewal: RenewalStatus,
    #[serde(skip)]
    pub login_epoch: Option<String>,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RenewalStatus {
    pub margin_ms: i64,
    pub backoff_ms: i64,
    pub has_refresh_token: bool,
    pub in_flight: bool,
    pub blocked: bool,
    pub blocked_until: Option<i64>,
    pub generation: Option<u64>,
}

impl SignInStatus {
    pub fn mark_signed_out(&mut self, why: &dyn fmt::Display) {
        self.signed_in = false;
        self.reason = Some(format!("{why:#}"));
    }
}

pub struct SignIn {
    store: CredentialStore,
    pauses: BackoffFile,
    account_url: BaseUrl,
    lock_timeout: Duration,
    kill_at: Option<String>,
}

impl SignIn {
    pub fn new(env: &Env, store: CredentialStore, account_url: &BaseUrl) -> Self {
        let kill_at = env.var("DEJA_MINIMAX_KILL_AT");
        Self {
            pauses: BackoffFile::new(env, &store.file),
            store,
            account_url: account_url.clone(),
            lock_timeout: LOCK_TIMEOUT,
            kill_at: kill_at.filter(|_| cfg!(debug_assertions)).map(Into::into),
        }
    }

    pub fn store(&self) -> &CredentialStore {
        &self.store
    }

    pub fn access_token(&self, refused: Option<&str>) -> Result<AccessToken> {
        let seen = self.store.read()?;
        let lease = |record: CredentialRecord, warning| AccessToken {
            token: record.access_token().to_owned(),
            warning,
        };
        if seen.is_fresh(refused) {
            return Ok(lease(seen.record, None));
        }
        match self.lock_and_renew(&seen, refused) {
            Ok(record) => Ok(lease(record, None)),
            Err(failure) => match self.store.read() {
                Ok(now) if now.is_valid(refused) => {
                    Ok(lease(now.record, Some(format!("{failure:#}"))))
                }
                _ => Err(failure),
            },
        }
    }

    fn lock_and_renew(
        &self,
        seen: &StoredCredentials,
        refused: Option<&str>,
    ) -> Result<CredentialRecord> {
        let can_go_on = seen.is_valid(refused);
        if let Some(pause) = self.pauses.current(&seen.record).filter(|_| can_go_on) {
            return Err(pause.to_error());
        }
        // With no token to go on with, outwait a lock that a killed process has left.
        let patience = self.lock_timeout
            + if can_go_on {
                Duration::ZERO
            } else {
                lock::STALE_AFTER / 3
            };
        let Some(lock) = CredentialLock::acquire(&self.store.lock_file(), patience)? else {
            let failure = anyhow!("another program is holding MiniMax Code's credential lock");
            return Err(self
                .pauses
                .start(&seen.record, RenewalBackoff::after_busy_lock(&failure)));
        };
        signals::with_signals_deferred(move || self.renew_if_still_due(&lock, seen, refused))
    }

    fn renew_if_still_due(
        &self,
        lock: &CredentialLock,
        seen: &StoredCredentials,
        refused: Option<&str>,
    ) -> Result<CredentialRecord> {
        self.kill_point("locked");
        let stored = self.finish_interrupted_renewal(self.store.read()?)?;
        let is_new = stored.record.access_token() != seen.record.access_token();
        if stored.is_fresh(refused) || is_new && stored.is_valid(refused) {
            return Ok(stored.record);
        }
        // Of many callers in the queue, only the first may try and fail.
        if let Some(pause) = self.pauses.current(&stored.record)
            && !pause.is_for_the_lock
        {
            return Err(pause.to_error());
        }
        ensure!(lock.is_held(), "another program took the credential lock");
        self.renew(&stored, refused)
    }

    /// Only looks: it takes no lock and renews nothing.
    pub fn status(&self) -> SignInStatus {
        let mut standing = SignInStatus::default();
        let renewal = &mut standing.self_renewal;
        (renewal.margin_ms, renewal.backoff_ms) = (RENEWAL_MARGIN_MS, pause::REFUSAL_BACKOFF_MS);
        match self.store.read() {
            Ok(StoredCredentials { state, record }) => {
                renewal.has_refresh_token = record.refresh_token().is_some();
                renewal.in_flight = state.phase() == Some(AuthPhase::Refreshing)
                    && CredentialLock::is_taken(&self.store.lock_file());
                renewal.blocked_until = self.pauses.current(&record).map(|pause| pause.until_ms);
                renewal.blocked = renewal.blocked_until.is_some();
                renewal.generation = Some(record.generation());
                standing.signed_in = true;
                standing.account_id = record.account_id().map(str::to_owned);
                standing.expires_at_ms = Some(record.expires_at_ms());
                standing.login_epoch = record.login_epoch().map(str::to_owned);
            }
            Err(why) => standing.mark_signed_out(&why),
        }
        standing
    }

    /// Lets a test kill a debug build between any two steps of a renewal.
    fn kill_point(&self, name: &str) {
        if self.kill_at.as_deref() == Some(name) {
            signals::kill_self();
        }
    }
}

impl StoredCredentials {
    /// `expired` marks a token that was refused, whatever its date says.
    fn is_valid(&self, refused: Option<&str>) -> bool {
        self.state.phase() != Some(AuthPhase::Expired)
            && self.record.expires_at_ms() > now_ms()
            && refused != Some(self.record.access_token())
    }

    fn is_fresh(&self, refused: Option<&str>) -> bool {
        self.is_valid(refused)
            && self.state.phase() == Some(AuthPhase::Authenticated)
            && self.record.expires_at_ms() > now_ms() + RENEWAL_MARGIN_MS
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
        let env = variables.fold(Env::for_home(home.path()), |env, (name, url)| {
            env.with_var(name, url)
        });
        let mut account = Account::open(&env).unwrap();
        account.sign_in.lock_timeout = Duration::from_millis(50);

        std::fs::create_dir(client.lock()).unwrap();
        let lease = account.access_token(None).unwrap();
        assert_eq!(lease.token, client.access_token());
        assert!(lease.warning.unwrap().contains("credential lock"));
        let until = account.sign_in.status().self_renewal.blocked_until;
        assert!(until.is_some_and(|until| until <= now_ms() + 30_000));

        std::fs::remove_dir(client.lock()).unwrap();
        account.access_token(None).unwrap();
        assert_eq!(mock.state().grant_requests, 0);

        // The pause only saves waiting, so it does not stand between a caller and any token.
        client.expire_in(-1);
        assert!(account.access_token(None).unwrap().warning.is_none());
        assert_eq!(mock.state().grants, 1);
    }
}
