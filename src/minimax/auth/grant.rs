//! Trades the refresh token, which works once, for a new pair.

use std::time::Duration;

use anyhow::{Error, anyhow};
use serde_json::Value;

use crate::minimax::endpoints::{self, BaseUrl};
use crate::minimax::http::{self, JsonReply};
use crate::minimax::lenient_number;

pub const CLIENT_ID: &str = "mcode-public";
pub const SCOPE: &str = "agent.default";
pub const AUDIENCE: &str = "agent-backend";

/// Long, because giving up on an answer that is on its way loses the sign-in.
const GRANT_TIMEOUT: Duration = Duration::from_secs(90);

pub struct TokenGrant {
    pub access_token: String,
    /// `None` keeps what the record has.
    pub refresh_token: Option<String>,
    pub scopes: Option<Vec<String>>,
    pub lifetime_ms: i64,
}

pub enum GrantError {
    /// The sign-in is over.
    InvalidGrant,
    Refused(Error),
    Unanswered(Error),
}

pub fn request_grant(base: &BaseUrl, refresh_token: &str) -> Result<TokenGrant, GrantError> {
    let url = [base.as_str(), endpoints::TOKEN_PATH].concat();
    let sent = http::http_client(base, GRANT_TIMEOUT)
        .post(&url)
        .send_form([
            ("grant_type", "refresh_token"),
            ("refresh_token", refresh_token),
            ("client_id", CLIENT_ID),
            ("scope", SCOPE),
            ("audience", AUDIENCE),
        ]);
    let reply = JsonReply::read(sent)
        .map_err(|error| GrantError::Unanswered(anyhow!("no answer from {url}: {error}")))?;
    if reply.status == 400 && reply.body["error"] == "invalid_grant" {
        return Err(GrantError::InvalidGrant);
    }
    let is_granted = reply.is_success() && non_empty_string(&reply.body["error"]).is_none();
    let grant = TokenGrant::from_json(&reply.body).filter(|_| is_granted);
    let refusal = || anyhow!("MiniMax answered: {}", reply.error_message(refresh_token));
    grant.ok_or_else(|| GrantError::Refused(refusal()))
}

impl TokenGrant {
    /// The old pair is dead by now, so any reply with a token in it is worth keeping. What it
    /// yields must still be a record that the client accepts.
    fn from_json(body: &Value) -> Option<Self> {
        const HOUR: f64 = 3600.0;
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
        Some(Self {
            access_token: non_empty_string(&body["access_token"])?,
            refresh_token: non_empty_string(&body["refresh_token"]),
            scopes: scopes.iter().any(|s| s == SCOPE).then_some(scopes),
            lifetime_ms: (seconds.unwrap_or(HOUR).min(HOUR * 24.0 * 366.0) * 1000.0) as i64,
        })
    }
}

fn non_empty_string(value: &Value) -> Option<String> {
    let text = value.as_str()?.trim();
    (!text.is_empty()).then(|| text.to_owned())
}
