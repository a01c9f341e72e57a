//! The OAuth request that trades the single-use refresh token for a new pair of tokens.

use std::time::Duration;

use serde_json::Value;
use ureq::SendBody;

use crate::minimax::endpoints::{self, BaseUrl};
use crate::minimax::http::{self, JsonReply};
use crate::minimax::lenient_json::lenient_number;
use crate::minimax::problem::{Problem, ProblemCode};

// These are the OAuth parameters that MiniMax Code itself uses.
pub const CLIENT_ID: &str = "mcode-public";
pub const SCOPE: &str = "agent.default";
pub const AUDIENCE: &str = "agent-backend";

/// The timeout is long because giving up on a reply that is on its way loses the sign-in.
const GRANT_TIMEOUT: Duration = Duration::from_secs(90);

/// A token is assumed to last this long if the reply does not say.
const DEFAULT_LIFETIME_SECONDS: f64 = 3600.0;
const MAX_LIFETIME_SECONDS: f64 = 366.0 * 24.0 * 3600.0;

/// The result of a successful renewal.
pub struct TokenGrant {
    pub access_token: String,
    /// The new refresh token, or `None` to keep the stored one.
    pub refresh_token: Option<String>,
    /// The granted scopes, or `None` to keep the stored ones.
    pub scopes: Option<Vec<String>>,
    pub lifetime_ms: i64,
}

/// The reason why a renewal gave no token.
pub enum GrantError {
    /// MiniMax no longer accepts the refresh token, so the sign-in has ended.
    InvalidGrant,
    /// The request was not sent, or MiniMax turned it down, so the refresh token is as it was.
    TokenUnused(Problem),
    /// The request was sent, and nothing shows whether MiniMax used up the refresh token.
    TokenInDoubt(Problem),
}

/// Sends the refresh token to the account service at `base`.
pub fn request_grant(base: &BaseUrl, refresh_token: &str) -> Result<TokenGrant, GrantError> {
    let url = [base.as_str(), endpoints::TOKEN_PATH].concat();
    let form = form_urlencoded::Serializer::new(String::new())
        .extend_pairs([
            ("grant_type", "refresh_token"),
            ("refresh_token", refresh_token),
            ("client_id", CLIENT_ID),
            ("scope", SCOPE),
            ("audience", AUDIENCE),
        ])
        .finish();
    // The client reads the body only once it is connected. A body that is still whole after a
    // failure therefore proves that the token was not sent, which the kind of error does not.
    let mut unsent = form.as_bytes();
    let sent = http::http_client(base, GRANT_TIMEOUT)
        .post(&url)
        .content_type("application/x-www-form-urlencoded")
        .header("content-length", form.len())
        .send(SendBody::from_reader(&mut unsent));
    let reply = JsonReply::read(sent).map_err(|error| {
        let message = format!("no answer from {url}: {error}");
        if unsent.len() == form.len() {
            GrantError::TokenUnused(ProblemCode::RenewalUnreachable.because(message))
        } else {
            GrantError::TokenInDoubt(ProblemCode::RenewalUnanswered.because(message))
        }
    })?;
    if reply.status == 400 && reply.body["error"] == "invalid_grant" {
        return Err(GrantError::InvalidGrant);
    }
    let is_granted = reply.is_success() && non_empty_string(&reply.body["error"]).is_none();
    let grant = TokenGrant::from_json(&reply.body).filter(|_| is_granted);
    grant.ok_or_else(|| {
        let message = format!("MiniMax answered: {}", reply.error_message(refresh_token));
        let problem = ProblemCode::RenewalRefused.because(message);
        if is_clear_refusal(&reply) {
            GrantError::TokenUnused(problem)
        } else {
            GrantError::TokenInDoubt(problem)
        }
    })
}

/// Returns whether a reply says that the request was not carried out. A crash (500) or a gateway's
/// error can come after the service has replaced the tokens.
fn is_clear_refusal(reply: &JsonReply) -> bool {
    let is_oauth_error = non_empty_string(&reply.body["error"]).is_some();
    match reply.status {
        400..500 => true,
        200 | 503 => is_oauth_error && reply.body["access_token"].is_null(),
        _ => false,
    }
}

impl TokenGrant {
    /// Parses a reply leniently. The old tokens no longer work, so any reply with an access token
    /// is worth keeping. The result must still make a record that MiniMax Code accepts.
    fn from_json(body: &Value) -> Option<Self> {
        let scopes: Vec<String> = match &body["scope"] {
            Value::String(words) => words.split_whitespace().map(Into::into).collect(),
            list => (list
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(non_empty_string))
            .collect(),
        };
        let seconds = lenient_number(&body["expires_in"]).filter(|seconds| *seconds > 0.0);
        let seconds = seconds
            .unwrap_or(DEFAULT_LIFETIME_SECONDS)
            .min(MAX_LIFETIME_SECONDS);
        Some(Self {
            access_token: non_empty_string(&body["access_token"])?,
            refresh_token: non_empty_string(&body["refresh_token"]),
            scopes: scopes.iter().any(|scope| scope == SCOPE).then_some(scopes),
            lifetime_ms: (seconds * 1000.0) as i64,
        })
    }
}

fn non_empty_string(value: &Value) -> Option<String> {
    let text = value.as_str()?.trim();
    (!text.is_empty()).then(|| text.to_owned())
}
