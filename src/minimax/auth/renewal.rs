//! A renewal, in the client's own steps, so that either program can finish what the other began:
//! marker, grant, journal, record, state. All of it happens under the lock.

use anyhow::{Context, Result};

use super::grant::{self, GrantError};
use super::pause::RenewalBackoff;
use super::record::{AuthState, CredentialRecord};
use super::store::StoredCredentials;
use super::{SignIn, SignedOut};

fn signed_out(why: &str) -> anyhow::Error {
    SignedOut(why.to_owned()).into()
}

impl SignIn {
    pub(super) fn renew(
        &self,
        before: &StoredCredentials,
        refused: Option<&str>,
    ) -> Result<CredentialRecord> {
        let refresh_token = (before.record.refresh_token())
            .ok_or_else(|| signed_out("the sign-in has no refresh token"))?;
        // Counting from the record alone could land below the state and lock the account out.
        let generation = before.state.generation().max(before.record.generation()) + 1;
        let id = uuid::Uuid::new_v4().to_string();
        let marked = before.state.to_refreshing(generation, &id);
        self.store.write_state(&marked)?;
        self.kill_point("marked");

        let granted = grant::request_grant(&self.account_url, refresh_token);
        self.kill_point("granted");
        let granted = granted.map(|grant| before.record.with_grant(grant, generation));

        // A writer that ignores the lock, or took it for stale, may have been quicker.
        let now = self.store.read()?;
        if now.record.access_token() != before.record.access_token() {
            if now.state.renewal_id() == Some(&id) {
                self.mark_authenticated(&now.state, &now.record)?;
            }
            return Ok(now.record);
        }
        let pause = match granted {
            Ok(record) => {
                // With no journal a kill costs more, but giving up here would cost the sign-in.
                let _ = self.store.write_journal(&id, &record);
                self.kill_point("journaled");
                return self.store_renewed_record(&now.state, record);
            }
            Err(GrantError::InvalidGrant) => {
                self.store.write_state(&marked.to_anonymous())?;
                self.store.write_record(None)?;
                self.store.delete_journal();
                return Err(signed_out("MiniMax has ended the sign-in (invalid_grant)"));
            }
            Err(GrantError::Refused(error)) => RenewalBackoff::after_refusal(&error),
            Err(GrantError::Unanswered(error)) => RenewalBackoff::after_no_answer(&error),
        };
        let failure = self.pauses.start(&before.record, pause);
        if now.state.renewal_id() == Some(&id) {
            let is_valid = before.is_valid(refused);
            let status = if is_valid { "authenticated" } else { "expired" };
            self.store.write_state(&before.state.with_status(status))?;
        }
        Err(failure)
    }

    /// Finishes a renewal whose marker is still there, though its owner has let go of the lock.
    pub(super) fn finish_interrupted_renewal(
        &self,
        stored: StoredCredentials,
    ) -> Result<StoredCredentials> {
        let Some(id) = stored.state.renewal_id() else {
            return Ok(stored);
        };
        let reserved = stored.state.generation();
        if stored.record.generation() >= reserved {
            self.mark_authenticated(&stored.state, &stored.record)?;
        } else {
            // With no new record nobody knows whether the refresh token was spent. The marker
            // stays, for the client to judge: only it can tell if the owner still holds a grant.
            let journaled = self.store.read_journal(id);
            let record = (journaled.filter(|record| record.generation() == reserved))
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

    fn mark_authenticated(&self, state: &AuthState, record: &CredentialRecord) -> Result<()> {
        self.store.write_state(&state.to_authenticated(record))?;
        self.kill_point("settled");
        self.store.delete_journal();
        Ok(())
    }
}
