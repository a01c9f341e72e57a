//! Gathers the account's sign-in, points, check-in and models for the settings page and `deja
//! minimax status`.

use std::thread;

use anyhow::Result;
use serde::Serialize;

use super::account::Account;
use super::auth::{SignInStatus, SignedOut};
use super::cache::CachePolicy;
use super::checkin::Checkin;
use super::endpoints::{BaseUrl, Region};
use super::points::PointsBalance;
use super::roster::RosterModel;

/// The answer to `GET /status`.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AccountStatus {
    #[serde(flatten)]
    pub sign_in: SignInStatus,
    pub region: Region,
    pub auth_file: String,
    pub base_url: BaseUrl,
    pub models: Vec<RosterModel>,
    /// The origin of the models: `config.yaml`, or `fallback` for the built-in list.
    pub models_source: &'static str,
    pub points: Option<PointsBalance>,
    #[serde(rename = "signin")]
    pub checkin: Option<Checkin>,
    /// The failures that occurred while gathering the rest.
    pub errors: Vec<String>,
}

impl Account<'_> {
    /// Gathers the status, renewing the token if it is due. Failures are listed in the result.
    pub fn status(&self, cache_policy: CachePolicy) -> AccountStatus {
        let mut status = self.local_status();
        if status.sign_in.self_renewal.in_flight {
            // Asking for a token would wait for that renewal, and so could never show it.
            (status.points, status.checkin) = (self.last_fetched(), self.last_fetched());
        } else if status.sign_in.signed_in {
            let token = self.access_token(None).map(|token| {
                status.errors.extend(token.warning);
                self.add_balances(&mut status, cache_policy);
            });
            status.sign_in = self.sign_in.status();
            match token {
                Ok(()) => {}
                Err(error) if error.is::<SignedOut>() => status.sign_in.mark_signed_out(&error),
                Err(error) => status.errors.push(format!("{error:#}")),
            }
        }
        status
    }

    /// Returns what the files on this machine say, so it never waits for MiniMax or for the lock.
    pub(super) fn local_status(&self) -> AccountStatus {
        let (roster, store) = (self.roster(), self.sign_in.store());
        AccountStatus {
            sign_in: self.sign_in.status(),
            region: store.region,
            auth_file: store.file.display().to_string(),
            base_url: roster.base_url,
            models: roster.models,
            models_source: roster.source,
            points: None,
            checkin: None,
            errors: Vec::new(),
        }
    }

    pub(super) fn points(&self, cache_policy: CachePolicy) -> Result<PointsBalance> {
        self.cached_or_fetched(cache_policy, || Ok(self.fetch_usage()?.balance()))
    }

    pub(super) fn checkin(&self, cache_policy: CachePolicy) -> Result<Checkin> {
        self.cached_or_fetched(cache_policy, || self.fetch_checkin())
    }

    /// Adds the points and the check-in, or their failures. They are fetched at the same time, so
    /// that a slow service is waited for only once.
    fn add_balances(&self, status: &mut AccountStatus, cache_policy: CachePolicy) {
        let mut checkin = Ok(None);
        let points = thread::scope(|scope| {
            scope.spawn(|| checkin = self.checkin(cache_policy).map(Some));
            self.points(cache_policy)
        });
        let mut record_error = |error: anyhow::Error| status.errors.push(format!("{error:#}"));
        status.points = points.map_err(&mut record_error).ok();
        status.checkin = checkin.map_err(record_error).ok().flatten();
    }
}
