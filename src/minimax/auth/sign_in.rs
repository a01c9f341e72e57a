//! Decides whether the stored token can be used or must be renewed first. The steps of a renewal
//! are in `renewal`.

use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::backoff::{self, BackoffFile};
use super::lock::{self, CredentialLock};
use super::record::{AuthPhase, CredentialRecord};
use super::signals;
use super::status::SignInStatus;
use super::store::{CredentialStore, StoredCredentials};
use super::token_in_doubt::TokenInDoubtFile;
use crate::minimax::clock::now_ms;
use crate::minimax::endpoints::BaseUrl;
use crate::minimax::problem::ProblemCode;
use crate::util::env::Env;
use crate::util::platform::is_process_running;

/// A token is renewed this long before it expires, so that no stream starts with one that is about
/// to.
const RENEWAL_MARGIN_MS: i64 = 5 * 60_000;

/// deja waits this long for the credential lock, as MiniMax Code does.
const LOCK_TIMEOUT: Duration = Duration::from_secs(25);

/// A token that is valid now.
pub struct AccessToken {
    pub token: String,
    /// The reason why the token could not be renewed, although that was due.
    pub warning: Option<String>,
}

/// The cause of an attempt to renew.
#[derive(Clone, Copy, PartialEq)]
enum Trigger {
    /// A token is needed, and the stored one is due. This waits out a backoff.
    TokenDue,
    /// The user does not want to wait for the end of a backoff.
    User,
}

/// The sign-in that deja shares with MiniMax Code.
pub struct SignIn {
    pub(super) store: CredentialStore,
    pub(super) backoff_file: BackoffFile,
    pub(super) token_in_doubt: TokenInDoubtFile,
    /// The address of the service that renews tokens.
    pub(super) account_url: BaseUrl,
    lock_timeout: Duration,
    /// The name of the [`Self::kill_point`] at which a test wants the process to die.
    kill_at: Option<String>,
}

impl SignIn {
    pub fn new(env: &Env, store: CredentialStore, account_url: &BaseUrl) -> Self {
        let kill_at = env.var("DEJA_MINIMAX_KILL_AT");
        Self {
            backoff_file: BackoffFile::new(env, &store.file),
            token_in_doubt: TokenInDoubtFile::new(env, &store.file),
            store,
            account_url: account_url.clone(),
            lock_timeout: LOCK_TIMEOUT,
            kill_at: kill_at.filter(|_| cfg!(debug_assertions)).map(Into::into),
        }
    }

    pub fn store(&self) -> &CredentialStore {
        &self.store
    }

    /// Returns MiniMax Code's identifier for this login, which a renewal does not change.
    pub fn login_epoch(&self) -> Option<String> {
        let stored = self.store.read().ok()?;
        stored.record.login_epoch().map(str::to_owned)
    }

    /// Returns a valid token, renewing it first if that is due. If the renewal fails, a token that
    /// is still valid is returned with a warning. `refused` is a token that got a 401.
    pub fn access_token(&self, refused: Option<&str>) -> Result<AccessToken> {
        let before = self.store.read()?;
        let token_of = |record: CredentialRecord, warning| AccessToken {
            token: record.access_token().to_owned(),
            warning,
        };
        if before.is_fresh(refused) {
            return Ok(token_of(before.record, None));
        }
        match self.lock_and_renew(&before, refused, Trigger::TokenDue) {
            Ok(record) => Ok(token_of(record, None)),
            Err(failure) => match self.store.read() {
                Ok(current) if current.is_valid(refused) => {
                    Ok(token_of(current.record, Some(format!("{failure:#}"))))
                }
                _ => Err(failure),
            },
        }
    }

    /// Renews a token that is due without waiting for the end of a backoff. It refuses to send a
    /// refresh token that MiniMax may already have used up.
    pub fn renew_now(&self) -> Result<()> {
        let before = self.store.read()?;
        if !before.is_fresh(None) {
            self.lock_and_renew(&before, None, Trigger::User)?;
        }
        Ok(())
    }

    /// Takes the credential lock and renews. `before` is what was stored before the lock was taken.
    fn lock_and_renew(
        &self,
        before: &StoredCredentials,
        refused: Option<&str>,
        trigger: Trigger,
    ) -> Result<CredentialRecord> {
        let has_valid_token = before.is_valid(refused);
        if let Some(backoff) = self
            .backoff_file
            .current(&before.record)
            .filter(|_| has_valid_token && trigger == Trigger::TokenDue)
        {
            bail!(backoff.to_problem());
        }
        // Without a valid token, wait long enough for the lock of a killed process to become stale.
        let mut timeout = self.lock_timeout;
        if !has_valid_token {
            timeout += lock::STALE_AFTER / 3;
        }
        let Some(lock) = CredentialLock::acquire(&self.store.lock_file(), timeout)? else {
            let reason = "another program is holding MiniMax Code's credential lock";
            let failure = ProblemCode::LockBusy.because(reason);
            bail!(self.backoff_file.start(&before.record, failure));
        };
        signals::with_signals_deferred(move || {
            self.renew_if_still_due(&lock, before, refused, trigger)
        })
    }

    /// Reads the credentials again under the lock, and renews unless another program already has.
    fn renew_if_still_due(
        &self,
        lock: &CredentialLock,
        before: &StoredCredentials,
        refused: Option<&str>,
        trigger: Trigger,
    ) -> Result<CredentialRecord> {
        self.kill_point("locked");
        let stored = self.finish_interrupted_renewal(self.store.read()?)?;
        let was_renewed_meanwhile = stored.record.access_token() != before.record.access_token();
        if stored.is_fresh(refused) || was_renewed_meanwhile && stored.is_valid(refused) {
            return Ok(stored.record);
        }
        match (trigger, self.backoff_file.current(&stored.record)) {
            // If an earlier holder of the lock has just failed, the callers behind it do not retry.
            (Trigger::TokenDue, Some(backoff)) if !backoff.is_lock_timeout() => {
                bail!(backoff.to_problem())
            }
            (Trigger::User, _) if self.token_in_doubt.holds(&stored.record) => {
                let reason = "MiniMax may already have used the refresh token; wait for the next \
                              try, or sign in to MiniMax Code again";
                bail!(ProblemCode::RenewalUnsafe.because(reason))
            }
            _ => {}
        }
        ensure!(
            lock.is_held(),
            ProblemCode::LockBusy.because("another program took the credential lock")
        );
        self.renew(&stored, refused)
    }

    /// Describes the sign-in, without taking the lock or renewing anything.
    pub fn status(&self) -> SignInStatus {
        let mut status = SignInStatus::default();
        let renewal = &mut status.self_renewal;
        (renewal.margin_ms, renewal.backoff_ms) = (RENEWAL_MARGIN_MS, backoff::REFUSAL_BACKOFF_MS);
        let stored = match self.read_without_lock() {
            Ok((stored, is_renewing)) => {
                renewal.in_flight = is_renewing;
                stored
            }
            Err(reason) => {
                status.mark_signed_out(&reason);
                return status;
            }
        };
        let record = &stored.record;
        let backoff = self.backoff_file.current(record);
        renewal.has_refresh_token = record.refresh_token().is_some();
        renewal.blocked = backoff.is_some();
        renewal.blocked_until = backoff.as_ref().map(|backoff| backoff.until_ms);
        renewal.generation = Some(record.generation());
        status.can_renew_now =
            renewal.blocked && !renewal.in_flight && !self.token_in_doubt.holds(record);
        status.renewal_problem = backoff.map(|backoff| backoff.to_problem());
        status.signed_in = true;
        status.account_id = record.account_id().map(str::to_owned);
        status.expires_at_ms = Some(record.expires_at_ms());
        status.expired = !stored.is_valid(None);
        if status.expired
            && !status.self_renewal.in_flight
            && let Some(obstacle) = self.obstacle_to_renewal(&stored)
        {
            status.mark_signed_out(&obstacle.into());
        }
        status
    }

    /// Returns the credentials, and whether some program is in the middle of renewing them.
    fn read_without_lock(&self) -> Result<(StoredCredentials, bool)> {
        let stored = self.store.read()?;
        if stored.state.phase() != Some(AuthPhase::Refreshing) {
            return Ok((stored, false));
        }
        // A held lock is no proof: programs also take it to look at an interrupted renewal.
        let owner = stored.state.renewal_owner();
        if CredentialLock::is_taken(&self.store.lock_file()) && owner.is_none_or(is_process_running)
        {
            return Ok((stored, true));
        }
        // That renewal may have ended normally since the files were read, and another begun.
        let current = self.store.read()?;
        let renewal_id = current.state.renewal_id();
        let is_renewing = renewal_id.is_some() && renewal_id != stored.state.renewal_id();
        Ok((current, is_renewing))
    }

    /// Lets a test kill a debug build between any two steps of a renewal.
    pub(super) fn kill_point(&self, name: &str) {
        if self.kill_at.as_deref() == Some(name) {
            signals::kill_self();
        }
    }
}

impl StoredCredentials {
    /// Returns whether the token can be used now. The status `expired` marks a token that was
    /// refused, whatever its expiry time says.
    pub(super) fn is_valid(&self, refused: Option<&str>) -> bool {
        self.state.phase() != Some(AuthPhase::Expired)
            && self.record.expires_at_ms() > now_ms()
            && refused != Some(self.record.access_token())
    }

    /// Returns whether the token is valid and is not due for renewal.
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
        let served = account.access_token(None).unwrap();
        assert_eq!(served.token, client.access_token());
        assert!(served.warning.unwrap().contains("credential lock"));
        let until = account.sign_in.status().self_renewal.blocked_until;
        assert!(until.is_some_and(|until| until <= now_ms() + 30_000));

        std::fs::remove_dir(client.lock()).unwrap();
        account.access_token(None).unwrap();
        assert_eq!(mock.state().grant_requests, 0);

        // This backoff only saves waiting, so it does not apply when there is no valid token.
        client.expire_in(-1);
        assert!(account.access_token(None).unwrap().warning.is_none());
        assert_eq!(mock.state().grants, 1);
    }
}
