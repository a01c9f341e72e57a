//! Makes authenticated calls to MiniMax's cloud service, which keeps the points and the check-in.

use std::time::Duration;

use anyhow::Result;
use serde_json::Value;

use super::account::Account;
use super::http::{self, JsonReply};
use super::lenient_json::lenient_integer;
use super::problem::{Problem, ProblemCode};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

/// The HTTP method of a call.
#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    Get,
    Post,
}

/// Describes a failure that the service reported. `service_code` is its own number for it.
fn service_error(reply: &JsonReply, service_code: Option<i64>, token: &str) -> Problem {
    let code = match service_code {
        None if reply.is_success() => ProblemCode::BadReply,
        _ => ProblemCode::ServiceError,
    };
    let number = service_code.map_or(String::new(), |number| format!(" (code {number})"));
    let message = format!("MiniMax answered: {}{number}", reply.error_message(token));
    Problem {
        service_code,
        ..code.because(message)
    }
}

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
            JsonReply::read(sent).map_err(|error| {
                ProblemCode::NoAnswer.because(format!("no answer from {url}: {error}"))
            })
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
            code => Err(service_error(&reply, code.filter(|code| *code != 0), &token).into()),
        }
    }
}
