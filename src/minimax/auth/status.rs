//! The state of the sign-in, in a form that is safe to show because it holds no token.

use serde::Serialize;

use crate::minimax::problem::Problem;

/// The sign-in fields of `GET /status`.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SignInStatus {
    pub signed_in: bool,
    /// The reason why the user is not signed in.
    pub reason: Option<String>,
    /// The same reason with its code.
    pub problem: Option<Problem>,
    pub account_id: Option<String>,
    /// The time at which the access token expires.
    pub expires_at_ms: Option<i64>,
    /// Whether the access token has run out or was refused, so that nothing works until it is
    /// renewed.
    pub expired: bool,
    pub self_renewal: RenewalStatus,
    /// The failure that has paused renewal.
    pub renewal_problem: Option<Problem>,
    /// Whether the user may end that pause, because the refresh token is known to be unused.
    pub can_renew_now: bool,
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
    pub fn mark_signed_out(&mut self, reason: &anyhow::Error) {
        self.signed_in = false;
        self.reason = Some(format!("{reason:#}"));
        self.problem = Some(Problem::of(reason));
    }
}
