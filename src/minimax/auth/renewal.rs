//! Renews the token in the same steps as MiniMax Code, so that either program can finish what the
//! other began. All of it happens under the credential lock.
//!
//! The steps are: mark the state file as refreshing, request the grant, write the new record to the
//! journal, write it to `auth.json`, and mark the state file as authenticated.

use anyhow::{Context, Result};

use super::backoff::RenewalBackoff;
use super::grant::{self, GrantError};
use super::record::{AuthState, CredentialRecord};
use super::sign_in::SignIn;
use super::signed_out::SignedOut;
use super::store::StoredCredentials;

fn signed_out(reason: &str) -> anyhow::Error {
    SignedOut(reason.to_owned()).into()
}

impl SignIn {
    /// Requests new tokens and stores them. If that fails, it restores the state and starts a
    /// backoff, or signs out if MiniMax has ended the sign-in.
    pub(super) fn renew(
        &self,
        before: &StoredCredentials,
        refused: Option<&str>,
    ) -> Result<CredentialRecord> {
        let refresh_token = (before.record.refresh_token())
            .ok_or_else(|| signed_out("the sign-in has no refresh token"))?;
        // The state's generation can be ahead of the record's, and a new record that fell behind
        // the state would lock the account out.
        let generation = before.state.generation().max(before.record.generation()) + 1;
        let renewal_id = uuid::Uuid::new_v4().to_string();
        let refreshing_state = before.state.to_refreshing(generation, &renewal_id);
        self.store.write_state(&refreshing_state)?;
        self.kill_point("marked");

        let granted = grant::request_grant(&self.account_url, refresh_token);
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
        let backoff = match granted {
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
                return Err(signed_out("MiniMax has ended the sign-in (invalid_grant)"));
            }
            Err(GrantError::Refused(error)) => RenewalBackoff::after_refusal(&error),
            Err(GrantError::Unanswered(error)) => RenewalBackoff::after_no_answer(&error),
        };
        let failure = self.backoff_file.start(&before.record, backoff);
        if current.state.renewal_id() == Some(&renewal_id) {
            let is_valid = before.is_valid(refused);
            let status = if is_valid { "authenticated" } else { "expired" };
            self.store.write_state(&before.state.with_status(status))?;
        }
        Err(failure)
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
        let reserved_generation = stored.state.generation();
        if stored.record.generation() >= reserved_generation {
            self.mark_authenticated(&stored.state, &stored.record)?;
        } else {
            // Without a journaled record, nobody knows whether the refresh token was spent. The
            // state is then left for MiniMax Code, which alone can tell if the owner has a grant.
            let journaled = self.store.read_journal(renewal_id);
            let record = (journaled.filter(|record| record.generation() == reserved_generation))
                .ok_or_else(|| signed_out("a renewal was cut off before it stored its result"))?;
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
