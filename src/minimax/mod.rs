//! Lends a person's own MiniMax Code sign-in to DeepSeek Harness.
//!
//! None of MiniMax's interfaces is public. Their addresses are in `endpoints`, and the client's
//! files are in `auth`, the only code in deja that opens them.

mod auth;
pub mod checkin;
mod choices;
mod cloud;
mod endpoints;
mod http;
pub mod plugin;
pub mod points;
pub mod roster;
pub mod routes;
pub mod server;
mod settings;
pub mod status;

use anyhow::Result;

use self::auth::SignIn;
use self::endpoints::Endpoints;
use self::settings::MinimaxSettings;
use crate::util::env::Env;

/// The account as the settings describe it now. Opening it reads no token and calls nobody.
pub struct Account<'a> {
    env: &'a Env,
    settings: MinimaxSettings,
    endpoints: Endpoints,
    sign_in: SignIn,
}

impl<'a> Account<'a> {
    pub fn open(env: &'a Env) -> Result<Self> {
        let settings = MinimaxSettings::load(env)?;
        let store = auth::CredentialStore::locate(&settings);
        let endpoints = Endpoints::new(store.region, &settings.urls);
        Ok(Self {
            sign_in: SignIn::new(env, store, &endpoints.account),
            env,
            settings,
            endpoints,
        })
    }

    /// A valid access token. `refused` is one that the service has just answered with 401.
    pub fn access_token(&self, refused: Option<&str>) -> Result<auth::AccessToken> {
        self.sign_in.access_token(refused)
    }
}

fn now_ms() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

/// MiniMax writes some numbers as strings, such as `"400.00"`.
fn lenient_number(value: &serde_json::Value) -> Option<f64> {
    let parsed = || value.as_str()?.trim().parse().ok();
    value.as_f64().or_else(parsed).filter(|n| n.is_finite())
}

fn lenient_integer(value: &serde_json::Value) -> Option<i64> {
    lenient_number(value).map(|n| n as i64)
}
