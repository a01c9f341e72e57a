//! Calls to the service that keeps points and check-ins.

use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;

use super::http::{self, JsonReply};
use super::{Account, lenient_integer};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    Get,
    Post,
}

/// The service answered, and said no.
#[derive(Debug)]
pub struct CloudError {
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
    pub(super) fn call_cloud(
        &self,
        method: Method,
        path: &str,
        query: &[(&str, &str)],
    ) -> Result<Value> {
        let base = &self.endpoints.cloud;
        let (agent, url) = (
            http::http_client(base, REQUEST_TIMEOUT),
            [base.as_str(), path].concat(),
        );
        let send = |token: &str| {
            let (bearer, query) = (format!("Bearer {token}"), query.iter().copied());
            let sent = match method {
                Method::Get => (agent.get(&url).query_pairs(query))
                    .header("authorization", bearer)
                    .call(),
                Method::Post => (agent.post(&url).query_pairs(query))
                    .header("authorization", bearer)
                    .content_type("application/json")
                    .send("{}"),
            };
            JsonReply::read(sent).with_context(|| format!("no answer from {url}"))
        };

        let mut token = self.access_token(None)?.token;
        let mut reply = send(&token)?;
        // Anyone's renewal kills the token that a request is already carrying.
        if reply.status == 401 {
            token = self.access_token(Some(&token))?.token;
            reply = send(&token)?;
        }
        // Most failures arrive as HTTP 200.
        match lenient_integer(&reply.body["base_resp"]["status_code"]) {
            Some(0) if reply.is_success() => Ok(reply.body),
            code => Err(CloudError {
                code: code.filter(|code| *code != 0),
                message: reply.error_message(&token),
            })?,
        }
    }
}
