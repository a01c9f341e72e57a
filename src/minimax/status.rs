//! Gathers the account's sign-in, points, check-in and models for the settings page and `deja
//! minimax status`.

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::account::Account;
use super::auth::{SignInStatus, SignedOut};
use super::checkin::Checkin;
use super::clock::now_ms;
use super::endpoints::{BaseUrl, Region};
use super::points::PointsBalance;
use super::roster::RosterModel;
use crate::util::files;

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

/// Whether the points and the check-in may come from the cache.
#[derive(Clone, Copy, PartialEq)]
pub enum CachePolicy {
    Bypass,
    /// Cached values are used if they are younger than the `cache_ms` setting.
    UseRecent,
}

/// The points and the check-in as last fetched. They are cached in a file, because DSH starts a new
/// deja process for each request.
#[derive(Serialize, Deserialize)]
struct CachedBalances {
    /// The value of [`Account::cache_key`] when they were fetched.
    key: String,
    at_ms: i64,
    points: PointsBalance,
    checkin: Checkin,
}

impl Account<'_> {
    /// Gathers the status, renewing the token if it is due. Failures are listed in the result.
    pub fn status(&self, cache_policy: CachePolicy) -> AccountStatus {
        let mut errors = Vec::new();
        let (mut points, mut checkin) = (None, None);
        let mut sign_in = self.sign_in.status();
        if sign_in.self_renewal.in_flight {
            // Asking for a token would wait for that renewal, and so could never show it.
            let cached = self.load_cached_balances(&sign_in);
            (points, checkin) = cached.map(|cached| (cached.points, cached.checkin)).unzip();
        } else if sign_in.signed_in {
            match self.access_token(None) {
                Ok(token) => {
                    errors.extend(token.warning);
                    (points, checkin) = self.balances(&sign_in, cache_policy, &mut errors);
                    sign_in = self.sign_in.status();
                }
                Err(error) => {
                    sign_in = self.sign_in.status();
                    match error.downcast::<SignedOut>() {
                        Ok(why) => sign_in.mark_signed_out(&why),
                        Err(error) => errors.push(format!("{error:#}")),
                    }
                }
            }
        }
        let (roster, store) = (self.roster(), self.sign_in.store());
        AccountStatus {
            sign_in,
            region: store.region,
            auth_file: store.file.display().to_string(),
            base_url: roster.base_url,
            models: roster.models,
            models_source: roster.source,
            points,
            checkin,
            errors,
        }
    }

    /// Returns the points and the check-in, from the cache or from MiniMax. Failures go to
    /// `errors`.
    fn balances(
        &self,
        sign_in: &SignInStatus,
        cache_policy: CachePolicy,
        errors: &mut Vec<String>,
    ) -> (Option<PointsBalance>, Option<Checkin>) {
        let at_ms = now_ms();
        if cache_policy == CachePolicy::UseRecent
            && let Some(cached) = self.load_cached_balances(sign_in)
            && (0..self.settings.cache_ms).contains(&at_ms.saturating_sub(cached.at_ms))
        {
            return (Some(cached.points), Some(cached.checkin));
        }
        let mut record_error = |error: anyhow::Error| errors.push(format!("{error:#}"));
        let points = self
            .fetch_usage()
            .map(|usage| usage.balance())
            .map_err(&mut record_error);
        match (points, self.fetch_checkin().map_err(record_error)) {
            (Ok(points), Ok(checkin)) => {
                let cached = CachedBalances {
                    key: self.cache_key(sign_in),
                    at_ms,
                    points,
                    checkin,
                };
                // Without the cache the next request only costs two more calls.
                let _ = self.save_cached_balances(&cached);
                (Some(cached.points), Some(cached.checkin))
            }
            (points, checkin) => (points.ok(), checkin.ok()),
        }
    }

    /// Loads the cache, however old it is, if it belongs to this sign-in.
    fn load_cached_balances(&self, sign_in: &SignInStatus) -> Option<CachedBalances> {
        let cached = files::load_cache::<CachedBalances>(&self.cache_file());
        cached.filter(|cached| cached.key == self.cache_key(sign_in))
    }

    fn save_cached_balances(&self, cached: &CachedBalances) -> Result<()> {
        files::create_private_dir(&self.env.cache_dir())?;
        files::save_cache(&self.cache_file(), cached)
    }

    pub(super) fn clear_status_cache(&self) {
        let _ = std::fs::remove_file(self.cache_file());
    }

    fn cache_file(&self) -> PathBuf {
        self.env.cache_dir().join("minimax-status")
    }

    /// Identifies the account, the service and the time zone, since each affects the cached values.
    fn cache_key(&self, sign_in: &SignInStatus) -> String {
        let (file, cloud) = (&self.sign_in.store().file, &self.endpoints.cloud);
        let zone = self.time_zone().ok();
        format!("{:?}", (file, &sign_in.login_epoch, cloud, zone))
    }
}
