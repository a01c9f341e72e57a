//! Everything that the settings page shows, in one value.

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::auth::{SignInStatus, SignedOut};
use super::checkin::Checkin;
use super::endpoints::{BaseUrl, Region};
use super::points::PointsBalance;
use super::roster::RosterModel;
use super::{Account, now_ms};
use crate::util::files;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AccountStatus {
    #[serde(flatten)]
    pub sign_in: SignInStatus,
    pub region: Region,
    pub auth_file: String,
    pub base_url: BaseUrl,
    pub models: Vec<RosterModel>,
    pub models_source: &'static str,
    pub points: Option<PointsBalance>,
    #[serde(rename = "signin")]
    pub checkin: Option<Checkin>,
    pub errors: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum CachePolicy {
    Bypass,
    /// Points and the check-in may be `cache_ms` old.
    UseRecent,
}

/// A file, because DSH starts a new deja for each request.
#[derive(Serialize, Deserialize)]
struct CachedBalances {
    key: String,
    at_ms: i64,
    points: PointsBalance,
    checkin: Checkin,
}

impl Account<'_> {
    pub fn status(&self, freshness: CachePolicy) -> AccountStatus {
        let mut errors = Vec::new();
        let (mut points, mut signin) = (None, None);
        let mut standing = self.sign_in.status();
        if standing.self_renewal.in_flight {
            // Asking for a token would wait for that renewal, and so could never show it.
            let cached = self.load_cached_balances(&standing);
            (points, signin) = cached.map(|c| (c.points, c.checkin)).unzip();
        } else if standing.signed_in {
            match self.access_token(None) {
                Ok(lease) => {
                    errors.extend(lease.warning);
                    (points, signin) = self.balances(&standing, freshness, &mut errors);
                    standing = self.sign_in.status();
                }
                Err(error) => {
                    standing = self.sign_in.status();
                    match error.downcast::<SignedOut>() {
                        Ok(why) => standing.mark_signed_out(&why),
                        Err(error) => errors.push(format!("{error:#}")),
                    }
                }
            }
        }
        let (roster, store) = (self.roster(), self.sign_in.store());
        AccountStatus {
            sign_in: standing,
            region: store.region,
            auth_file: store.file.display().to_string(),
            base_url: roster.base_url,
            models: roster.models,
            models_source: roster.source,
            points,
            checkin: signin,
            errors,
        }
    }

    fn balances(
        &self,
        standing: &SignInStatus,
        freshness: CachePolicy,
        errors: &mut Vec<String>,
    ) -> (Option<PointsBalance>, Option<Checkin>) {
        let at_ms = now_ms();
        if freshness == CachePolicy::UseRecent
            && let Some(cached) = self.load_cached_balances(standing)
            && (0..self.settings.cache_ms).contains(&at_ms.saturating_sub(cached.at_ms))
        {
            return (Some(cached.points), Some(cached.checkin));
        }
        let mut note = |error: anyhow::Error| errors.push(format!("{error:#}"));
        let points = self
            .fetch_usage()
            .map(|usage| usage.balance())
            .map_err(&mut note);
        match (points, self.fetch_checkin().map_err(note)) {
            (Ok(points), Ok(checkin)) => {
                let cached = CachedBalances {
                    key: self.cache_key(standing),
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

    fn load_cached_balances(&self, standing: &SignInStatus) -> Option<CachedBalances> {
        let cached = files::load_cache::<CachedBalances>(&self.cache_file());
        cached.filter(|cached| cached.key == self.cache_key(standing))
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

    /// Another account, service or time zone has other figures.
    fn cache_key(&self, standing: &SignInStatus) -> String {
        let (file, cloud) = (&self.sign_in.store().file, &self.endpoints.cloud);
        let zone = self.time_zone().ok();
        format!("{:?}", (file, &standing.login_epoch, cloud, zone))
    }
}
