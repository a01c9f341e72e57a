//! Makes authenticated calls to MiniMax's cloud service, which keeps the points and the check-in.

use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;

use super::account::Account;
use super::http::{self, JsonReply};
use super::lenient_json::lenient_integer;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

/// The HTTP method of a call.
#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    Get,
    Post,
}

/// A failure that the service reported, as opposed to a network error.
#[derive(Debug)]
pub struct CloudError {
    /// MiniMax's own error code, if the reply had one.
    pub code: Option<i64>,
    message: String,
}

impl fmt::Display for CloudError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "MiniMax answered: {}", self.message)?;
        self.code.map_or(Ok(()), |code| write!(f, " (code {code})"))
    }
}

impl std::error::Error for CloudError {}

impl Account<'_> {
    /// Calls the service and returns its whole JSON reply. After a 401 it tries once more with
    /// another token.
    pub(super) fn call_cloud(
        &self,
        method: Method,
        path: &str,
        query: &[(&str, &str)],
    ) -> Result<Value> {
        let base = &self.endpoints.cloud;
        let (client, url) = (
            http::http_client(base, REQUEST_TIMEOUT),
            [base.as_str(), path].concat(),
        );
        let send = |token: &str| {
            let (bearer, query) = (format!("Bearer {token}"), query.iter().copied());
            let sent = match method {
                Method::Get => (client.get(&url).query_pairs(query))
                    .header("authorization", bearer)
                    .call(),
                Method::Post => (client.post(&url).query_pairs(query))
                    .header("authorization", bearer)
                    .content_type("application/json")
                    .send("{}"),
            };
            JsonReply::read(sent).with_context(|| format!("no answer from {url}"))
        };

        let mut token = self.access_token(None)?.token;
        let mut reply = send(&token)?;
        // A renewal by any program invalidates the old token, even while a request carries it.
        if reply.status == 401 {
            token = self.access_token(Some(&token))?.token;
            reply = send(&token)?;
        }
        // Most failures arrive as HTTP 200, with a non-zero code in the body.
        match lenient_integer(&reply.body["base_resp"]["status_code"]) {
            Some(0) if reply.is_success() => Ok(reply.body),
            code => Err(CloudError {
                code: code.filter(|code| *code != 0),
                message: reply.error_message(&token),
            })?,
        }
    }
}
