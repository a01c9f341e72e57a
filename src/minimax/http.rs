//! The HTTP client for MiniMax's services.

use std::time::Duration;

use serde_json::Value;
use ureq::http::Response;
use ureq::{Agent, Body};

use super::endpoints::BaseUrl;
use crate::util::{http, text};

const MAX_REPLY_BYTES: u64 = 4 << 20;
const MAX_ERROR_MESSAGE_BYTES: usize = 200;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

/// Builds a client for the service at `base`. `timeout` covers a whole request.
pub fn http_client(base: &BaseUrl, timeout: Duration) -> Agent {
    http::client_config(base.is_local())
        .timeout_connect(Some(CONNECT_TIMEOUT))
        .timeout_global(Some(timeout))
        .accept("application/json")
        .build()
        .into()
}

/// An HTTP response with its body parsed as JSON.
pub struct JsonReply {
    pub status: u16,
    /// The parsed body, or `Null` if it is not JSON.
    pub body: Value,
}

impl JsonReply {
    /// Reads the response to a request that has been sent. An HTTP error status is not an `Err`.
    pub fn read(sent: Result<Response<Body>, ureq::Error>) -> Result<Self, ureq::Error> {
        let mut response = sent?;
        let body = response.body_mut().with_config().limit(MAX_REPLY_BYTES);
        Ok(Self {
            body: serde_json::from_slice(&body.read_to_vec()?).unwrap_or_default(),
            status: response.status().as_u16(),
        })
    }

    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// Describes a failure in the service's own words. `token` is masked, in case the service
    /// quotes it.
    pub fn error_message(&self, token: &str) -> String {
        let fields = [
            "/base_resp/status_msg",
            "/error",
            "/error/message",
            "/error_description",
            "/message",
        ];
        let message = fields.map(|field| self.body.pointer(field).and_then(Value::as_str));
        let message = Vec::from_iter(message.into_iter().flatten()).join(": ");
        let message =
            text::to_single_line(&message.replace(token, "[token]"), MAX_ERROR_MESSAGE_BYTES);
        match (message.is_empty(), self.is_success()) {
            (true, true) => "an answer that deja does not understand".to_owned(),
            (true, false) => format!("HTTP {}", self.status),
            (false, true) => message,
            (false, false) => format!("HTTP {}, {message}", self.status),
        }
    }
}
