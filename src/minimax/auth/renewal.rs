//! Renews the token in the same steps as MiniMax Code, so that either program can finish what the
//! other began. All of it happens under the credential lock.
//!
//! The steps are: mark the state file as refreshing, request the grant, write the new record to the
//! journal, write it to `auth.json`, and mark the state file as authenticated.

use anyhow::{Context, Result};

use super::grant::{self, GrantError, TokenGrant};
use super::record::{AuthState, CredentialRecord};
use super::sign_in::SignIn;
use super::signed_out::SignedOut;
use super::store::StoredCredentials;
use crate::minimax::problem::ProblemCode;

fn no_refresh_token() -> SignedOut {
    SignedOut(ProblemCode::NoRefreshToken.because("the sign-in has no refresh token"))
}

fn interrupted() -> SignedOut {
    let reason = "a renewal was cut off before it stored its result";
    SignedOut(ProblemCode::RenewalInterrupted.because(reason))
}

impl SignIn {
    /// Requests new tokens and stores them. If that fails, it restores the state and starts a
    /// backoff, or signs out if MiniMax has ended the sign-in.
    pub(super) fn renew(
        &self,
        before: &StoredCredentials,
        refused: Option<&str>,
    ) -> Result<CredentialRecord> {
        let refresh_token = before.record.refresh_token().ok_or_else(no_refresh_token)?;
        // The state's generation can be ahead of the record's, and a new record that fell behind
        // the state would lock the account out.
        let generation = before.state.generation().max(before.record.generation()) + 1;
        let renewal_id = uuid::Uuid::new_v4().to_string();
        let refreshing_state = before.state.to_refreshing(generation, &renewal_id);
        self.store.write_state(&refreshing_state)?;
        self.kill_point("marked");

        let granted = self.request_grant(&before.record, refresh_token);
        self.kill_point("granted");
        let granted = granted.map(|grant| before.record.with_grant(grant, generation));

        // A writer that ignores the lock, or took it for stale, may have been quicker.
        let current = self.store.read()?;
        if current.record.access_token() != before.record.access_token() {
            if current.state.renewal_id() == Some(&renewal_id) {
                self.mark_authenticated(&current.state, &current.record)?;
            }
            return Ok(current.record);
        }
        let failure = match granted {
            Ok(record) => {
                // The journal only protects against a crash. Stopping because it cannot be written
                // would lose the sign-in for certain.
                let _ = self.store.write_journal(&renewal_id, &record);
                self.kill_point("journaled");
                return self.store_renewed_record(&current.state, record);
            }
            Err(GrantError::InvalidGrant) => {
                self.store.write_state(&refreshing_state.to_anonymous())?;
                self.store.write_record(None)?;
                self.store.delete_journal();
                let reason = "MiniMax has ended the sign-in (invalid_grant)";
                return Err(SignedOut(ProblemCode::SignInEnded.because(reason)).into());
            }
            Err(GrantError::TokenUnused(problem) | GrantError::TokenInDoubt(problem)) => problem,
        };
        let failure = self.backoff_file.start(&before.record, failure);
        if current.state.renewal_id() == Some(&renewal_id) {
            let is_valid = before.is_valid(refused);
            let status = if is_valid { "authenticated" } else { "expired" };
            self.store.write_state(&before.state.with_status(status))?;
        }
        Err(failure.into())
    }

    /// Sends the record's refresh token, and keeps track of whether MiniMax may have used it up.
    fn request_grant(
        &self,
        record: &CredentialRecord,
        refresh_token: &str,
    ) -> Result<TokenGrant, GrantError> {
        let was_in_doubt = self.token_in_doubt.holds(record);
        self.token_in_doubt.set(record);
        let granted = grant::request_grant(&self.account_url, refresh_token);
        let is_in_doubt = match granted {
            Err(GrantError::TokenInDoubt(_)) => true,
            // This says nothing about what became of an earlier request.
            Err(GrantError::TokenUnused(_)) => was_in_doubt,
            Ok(_) | Err(GrantError::InvalidGrant) => false,
        };
        if !is_in_doubt {
            self.token_in_doubt.clear();
        }
        granted
    }

    /// Returns the reason why no renewal can succeed, if the files show one. Nobody may be in the
    /// middle of a renewal.
    pub(super) fn obstacle_to_renewal(&self, stored: &StoredCredentials) -> Option<SignedOut> {
        match stored.state.renewal_id() {
            Some(id) if stored.record.generation() < stored.state.generation() => self
                .journaled_record(stored, id)
                .is_none()
                .then(interrupted),
            _ => (stored.record.refresh_token().is_none()).then(no_refresh_token),
        }
    }

    /// Returns the record that an interrupted renewal left in the journal, if it got that far.
    fn journaled_record(
        &self,
        stored: &StoredCredentials,
        renewal_id: &str,
    ) -> Option<CredentialRecord> {
        let journaled = self.store.read_journal(renewal_id);
        journaled.filter(|record| record.generation() == stored.state.generation())
    }

    /// Completes a renewal that is still marked in the state file although its owner no longer
    /// holds the lock. Credentials without such a mark are returned unchanged.
    pub(super) fn finish_interrupted_renewal(
        &self,
        stored: StoredCredentials,
    ) -> Result<StoredCredentials> {
        let Some(renewal_id) = stored.state.renewal_id() else {
            return Ok(stored);
        };
        if stored.record.generation() >= stored.state.generation() {
            self.mark_authenticated(&stored.state, &stored.record)?;
        } else {
            // Without a journaled record, nobody knows whether the refresh token was spent. The
            // state is then left for MiniMax Code, which alone can tell if the owner has a grant.
            let record = (self.journaled_record(&stored, renewal_id)).ok_or_else(interrupted)?;
            self.store_renewed_record(&stored.state, record)?;
        }
        self.store.read()
    }

    fn store_renewed_record(
        &self,
        state: &AuthState,
        record: CredentialRecord,
    ) -> Result<CredentialRecord> {
        let stored = self.store.write_record(Some(&record));
        stored.context("cannot store the renewed sign-in")?;
        self.kill_point("stored");
        self.mark_authenticated(state, &record)?;
        Ok(record)
    }

    /// Performs the last step of a renewal: it updates the state file and deletes the journal.
    fn mark_authenticated(&self, state: &AuthState, record: &CredentialRecord) -> Result<()> {
        self.store.write_state(&state.to_authenticated(record))?;
        self.kill_point("settled");
        self.store.delete_journal();
        Ok(())
    }
}
