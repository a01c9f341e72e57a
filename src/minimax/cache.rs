//! Caches the points and the check-in in files, because DSH starts a new deja process for each
//! request.

use std::path::PathBuf;

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::account::Account;
use super::clock::now_ms;
use crate::util::files;

/// This file holds a random id that every claim replaces.
const LAST_CLAIM_FILE: &str = "minimax-last-claim";

/// Whether the points and the check-in may come from the cache.
#[derive(Clone, Copy, PartialEq)]
pub enum CachePolicy {
    Bypass,
    /// Cached values are used if they are younger than the `cache_ms` setting.
    UseRecent,
}

/// A reply of MiniMax that is cached, in a file of its own.
pub(super) trait Cached: Serialize + DeserializeOwned {
    const CACHE_FILE: &'static str;
}

#[derive(Serialize, Deserialize)]
struct CacheEntry<T> {
    /// The value of [`Account::cache_key`] before the value was fetched.
    key: String,
    at_ms: i64,
    value: T,
}

impl Account<'_> {
    /// Returns a recent value from the cache, or else fetches one and caches it.
    pub(super) fn cached_or_fetched<T: Cached>(
        &self,
        policy: CachePolicy,
        fetch: impl Fn() -> Result<T>,
    ) -> Result<T> {
        if policy == CachePolicy::UseRecent
            && let Some(entry) = self.load_cache_entry::<T>()
            && (0..self.settings.cache_ms).contains(&now_ms().saturating_sub(entry.at_ms))
        {
            return Ok(entry.value);
        }
        let fetch_entry = || {
            let (key, at_ms) = (self.cache_key(), now_ms());
            fetch().map(|value| CacheEntry { key, at_ms, value })
        };
        let mut entry = fetch_entry()?;
        // A claim that was made while this reply was on its way has outdated it.
        if entry.key != self.cache_key() {
            entry = fetch_entry()?;
        }
        // Without the cache the next request only costs another call.
        let _ = self.save_cache_file(T::CACHE_FILE, &entry);
        Ok(entry.value)
    }

    /// Returns the cached value, however old it is.
    pub(super) fn last_fetched<T: Cached>(&self) -> Option<T> {
        self.load_cache_entry().map(|entry| entry.value)
    }

    /// Outdates all cached values, including those that other processes are still fetching.
    pub(super) fn outdate_cache(&self) {
        // If this cannot be written, then neither can the values.
        let _ = self.save_cache_file(LAST_CLAIM_FILE, &uuid::Uuid::new_v4().as_u128());
    }

    fn load_cache_entry<T: Cached>(&self) -> Option<CacheEntry<T>> {
        let entry = files::load_cache::<CacheEntry<T>>(&self.cache_path(T::CACHE_FILE));
        entry.filter(|entry| entry.key == self.cache_key())
    }

    fn save_cache_file(&self, name: &str, value: &impl Serialize) -> Result<()> {
        files::create_private_dir(&self.env.cache_dir())?;
        files::save_cache(&self.cache_path(name), value)
    }

    fn cache_path(&self, name: &str) -> PathBuf {
        self.env.cache_dir().join(name)
    }

    /// Identifies the login, the service, the time zone and the last claim, since each affects the
    /// cached values.
    fn cache_key(&self) -> String {
        let (file, login) = (&self.sign_in.store().file, self.sign_in.login_epoch());
        let (cloud, zone) = (&self.endpoints.cloud, self.time_zone().ok());
        let last_claim: Option<u128> = files::load_cache(&self.cache_path(LAST_CLAIM_FILE));
        format!("{:?}", (file, login, cloud, zone, last_claim))
    }
}
