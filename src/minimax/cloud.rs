//! Calls to the service that keeps points and check-ins.

use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;

use super::http::{self, Reply};
use super::{Account, integer};

const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    Get,
    Post,
}

/// The service answered, and said no.
#[derive(Debug)]
pub struct Refusal {
    pub code: Option<i64>,
    message: String,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "MiniMax answered: {}", self.message)?;
        self.code.map_or(Ok(()), |code| write!(f, " (code {code})"))
    }
}

impl std::error::Error for Refusal {}

impl Account<'_> {
    pub(super) fn call(&self, method: Method, path: &str, query: &[(&str, &str)]) -> Result<Value> {
        let base = &self.endpoints.cloud;
        let (agent, url) = (http::agent(base, PATIENCE), [base.as_str(), path].concat());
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
            Reply::read(sent).with_context(|| format!("no answer from {url}"))
        };

        let mut token = self.token(None)?.token;
        let mut reply = send(&token)?;
        // Anyone's renewal kills the token that a request is already carrying.
        if reply.status == 401 {
            token = self.token(Some(&token))?.token;
            reply = send(&token)?;
        }
        // Most failures arrive as HTTP 200.
        match integer(&reply.body["base_resp"]["status_code"]) {
            Some(0) if reply.is_success() => Ok(reply.body),
            code => Err(Refusal {
                code: code.filter(|code| *code != 0),
                message: reply.complaint(&token),
            })?,
        }
    }
}
