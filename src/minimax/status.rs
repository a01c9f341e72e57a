//! Everything that the settings page shows, in one value.

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::auth::{SignedOut, Standing};
use super::checkin::Checkin;
use super::endpoints::{BaseUrl, Region};
use super::points::Points;
use super::roster::Model;
use super::{Account, now_ms};
use crate::util::files;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    #[serde(flatten)]
    pub standing: Standing,
    pub region: Region,
    pub auth_file: String,
    pub base_url: BaseUrl,
    pub models: Vec<Model>,
    pub models_source: &'static str,
    pub points: Option<Points>,
    pub signin: Option<Checkin>,
    pub errors: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Freshness {
    Live,
    /// Points and the check-in may be `cache_ms` old.
    Recent,
}

/// A file, because DSH starts a new deja for each request.
#[derive(Serialize, Deserialize)]
struct Cached {
    key: String,
    at_ms: i64,
    points: Points,
    checkin: Checkin,
}

impl Account<'_> {
    pub fn status(&self, freshness: Freshness) -> Status {
        let mut errors = Vec::new();
        let (mut points, mut signin) = (None, None);
        let mut standing = self.sign_in.standing();
        if standing.self_renewal.in_flight {
            // Asking for a token would wait for that renewal, and so could never show it.
            let cached = self.cached(&standing);
            (points, signin) = cached.map(|c| (c.points, c.checkin)).unzip();
        } else if standing.signed_in {
            match self.token(None) {
                Ok(lease) => {
                    errors.extend(lease.warning);
                    (points, signin) = self.balances(&standing, freshness, &mut errors);
                    standing = self.sign_in.standing();
                }
                Err(error) => {
                    standing = self.sign_in.standing();
                    match error.downcast::<SignedOut>() {
                        Ok(why) => standing.sign_out(&why),
                        Err(error) => errors.push(format!("{error:#}")),
                    }
                }
            }
        }
        let (roster, store) = (self.roster(), self.sign_in.store());
        Status {
            standing,
            region: store.region,
            auth_file: store.file.display().to_string(),
            base_url: roster.base_url,
            models: roster.models,
            models_source: roster.source,
            points,
            signin,
            errors,
        }
    }

    fn balances(
        &self,
        standing: &Standing,
        freshness: Freshness,
        errors: &mut Vec<String>,
    ) -> (Option<Points>, Option<Checkin>) {
        let at_ms = now_ms();
        if freshness == Freshness::Recent
            && let Some(cached) = self.cached(standing)
            && (0..self.settings.cache_ms).contains(&at_ms.saturating_sub(cached.at_ms))
        {
            return (Some(cached.points), Some(cached.checkin));
        }
        let mut note = |error: anyhow::Error| errors.push(format!("{error:#}"));
        let points = self.usage().map(|usage| usage.points()).map_err(&mut note);
        match (points, self.checkin().map_err(note)) {
            (Ok(points), Ok(checkin)) => {
                let cached = Cached {
                    key: self.cache_key(standing),
                    at_ms,
                    points,
                    checkin,
                };
                // Without the cache the next request only costs two more calls.
                let _ = self.save(&cached);
                (Some(cached.points), Some(cached.checkin))
            }
            (points, checkin) => (points.ok(), checkin.ok()),
        }
    }

    fn cached(&self, standing: &Standing) -> Option<Cached> {
        let cached = files::load_cache::<Cached>(&self.cache_file());
        cached.filter(|cached| cached.key == self.cache_key(standing))
    }

    fn save(&self, cached: &Cached) -> Result<()> {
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
    fn cache_key(&self, standing: &Standing) -> String {
        let (file, cloud) = (&self.sign_in.store().file, &self.endpoints.cloud);
        let zone = self.time_zone().ok();
        format!("{:?}", (file, &standing.login_epoch, cloud, zone))
    }
}
