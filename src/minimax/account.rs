//! The entry point to a MiniMax account. Sibling modules add its methods for points, the check-in,
//! the models and the status.

use anyhow::Result;

use super::auth::{self, SignIn};
use super::endpoints::Endpoints;
use super::settings::MinimaxSettings;
use crate::util::env::Env;

/// The user's MiniMax account, as the settings currently describe it.
pub struct Account<'a> {
    pub(super) env: &'a Env,
    pub(super) settings: MinimaxSettings,
    pub(super) endpoints: Endpoints,
    pub(super) sign_in: SignIn,
}

impl<'a> Account<'a> {
    /// Loads the settings and locates the credential files. It makes no network request.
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

    /// Returns a valid access token, renewing it if necessary. `refused` is a token that the
    /// service has just answered with 401, which is then not handed out again.
    pub fn access_token(&self, refused: Option<&str>) -> Result<auth::AccessToken> {
        self.sign_in.access_token(refused)
    }
}
