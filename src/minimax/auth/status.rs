//! The state of the sign-in, in a form that is safe to show because it holds no token.

use std::fmt;

use serde::Serialize;

/// The sign-in fields of `GET /status`.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SignInStatus {
    pub signed_in: bool,
    /// The reason why the user is not signed in.
    pub reason: Option<String>,
    pub account_id: Option<String>,
    /// The time at which the access token expires.
    pub expires_at_ms: Option<i64>,
    pub self_renewal: RenewalStatus,
    /// MiniMax Code's identifier for this login. It keeps the cached values of two logins apart.
    #[serde(skip)]
    pub login_epoch: Option<String>,
}

/// The state of deja's automatic renewal of the token.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RenewalStatus {
    /// A token is renewed this long before it expires.
    pub margin_ms: i64,
    /// After MiniMax refuses a renewal, deja waits this long before it tries again.
    pub backoff_ms: i64,
    pub has_refresh_token: bool,
    /// Whether some program is renewing the token right now.
    pub in_flight: bool,
    /// Whether deja is waiting after a failed renewal.
    pub blocked: bool,
    /// The end of that wait, in milliseconds since the Unix epoch.
    pub blocked_until: Option<i64>,
    /// The credential record's counter, which rises with each renewal.
    pub generation: Option<u64>,
}

impl SignInStatus {
    pub fn mark_signed_out(&mut self, reason: &dyn fmt::Display) {
        self.signed_in = false;
        self.reason = Some(format!("{reason:#}"));
    }
}
