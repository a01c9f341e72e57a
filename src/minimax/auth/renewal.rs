//! A renewal, in the client's own steps, so that either program can finish what the other began:
//! marker, grant, journal, record, state. All of it happens under the lock.

use anyhow::{Context, Result};

use super::grant::{self, Failure};
use super::pause::Pause;
use super::record::{Record, State};
use super::store::Stored;
use super::{SignIn, SignedOut};

fn signed_out(why: &str) -> anyhow::Error {
    SignedOut(why.to_owned()).into()
}

impl SignIn {
    pub(super) fn renew(&self, before: &Stored, refused: Option<&str>) -> Result<Record> {
        let refresh_token = (before.record.refresh_token())
            .ok_or_else(|| signed_out("the sign-in has no refresh token"))?;
        // Counting from the record alone could land below the state and lock the account out.
        let generation = before.state.generation().max(before.record.generation()) + 1;
        let id = uuid::Uuid::new_v4().to_string();
        let marked = before.state.refreshing(generation, &id);
        self.store.write_state(&marked)?;
        self.step("marked");

        let granted = grant::request(&self.account_url, refresh_token);
        self.step("granted");
        let granted = granted.map(|grant| before.record.renewed(grant, generation));

        // A writer that ignores the lock, or took it for stale, may have been quicker.
        let now = self.store.read()?;
        if now.record.access_token() != before.record.access_token() {
            if now.state.marker() == Some(&id) {
                self.settle(&now.state, &now.record)?;
            }
            return Ok(now.record);
        }
        let pause = match granted {
            Ok(record) => {
                // With no journal a kill costs more, but giving up here would cost the sign-in.
                let _ = self.store.write_journal(&id, &record);
                self.step("journaled");
                return self.commit(&now.state, record);
            }
            Err(Failure::Invalid) => {
                self.store.write_state(&marked.anonymous())?;
                self.store.write_record(None)?;
                self.store.delete_journal();
                return Err(signed_out("MiniMax has ended the sign-in (invalid_grant)"));
            }
            Err(Failure::Refused(error)) => Pause::refused(&error),
            Err(Failure::Unanswered(error)) => Pause::unanswered(&error),
        };
        let failure = self.pauses.start(&before.record, pause);
        if now.state.marker() == Some(&id) {
            let is_valid = before.is_valid(refused);
            let status = if is_valid { "authenticated" } else { "expired" };
            self.store.write_state(&before.state.with_status(status))?;
        }
        Err(failure)
    }

    /// Finishes a renewal whose marker is still there, though its owner has let go of the lock.
    pub(super) fn recover(&self, stored: Stored) -> Result<Stored> {
        let Some(id) = stored.state.marker() else {
            return Ok(stored);
        };
        let reserved = stored.state.generation();
        if stored.record.generation() >= reserved {
            self.settle(&stored.state, &stored.record)?;
        } else {
            // With no new record nobody knows whether the refresh token was spent. The marker
            // stays, for the client to judge: only it can tell if the owner still holds a grant.
            let journaled = self.store.read_journal(id);
            let record = (journaled.filter(|record| record.generation() == reserved))
                .ok_or_else(|| signed_out("a renewal was cut off before it stored its result"))?;
            self.commit(&stored.state, record)?;
        }
        self.store.read()
    }

    fn commit(&self, state: &State, record: Record) -> Result<Record> {
        let stored = self.store.write_record(Some(&record));
        stored.context("cannot store the renewed sign-in")?;
        self.step("stored");
        self.settle(state, &record)?;
        Ok(record)
    }

    fn settle(&self, state: &State, record: &Record) -> Result<()> {
        self.store.write_state(&state.authenticated(record))?;
        self.step("settled");
        self.store.delete_journal();
        Ok(())
    }
}
