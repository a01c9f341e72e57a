//! The HTTP client for MiniMax's services.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use ureq::http::Response;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body, Proxy};

use super::endpoints::BaseUrl;
use crate::util::text;

const MAX_REPLY_BYTES: u64 = 4 << 20;

pub fn http_client(base: &BaseUrl, patience: Duration) -> Agent {
    #[expect(deprecated, reason = "the other provider takes minutes to compile")]
    let crypto = rustls::crypto::ring::default_provider();
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(Arc::new(crypto));
    Agent::config_builder()
        .tls_config(tls.build())
        .proxy(Proxy::try_from_env().filter(|_| !base.is_local()))
        // A token goes to the address that was checked, and to no other.
        .max_redirects(0)
        .http_status_as_error(false)
        .timeout_connect(Some(Duration::from_secs(15)))
        .timeout_global(Some(patience))
        .user_agent(concat!("deja/", env!("CARGO_PKG_VERSION")))
        .accept("application/json")
        .build()
        .into()
}

pub struct JsonReply {
    pub status: u16,
    /// `Null` if it is not JSON.
    pub body: Value,
}

impl JsonReply {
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

    /// The service's own words for a failure, without the token that it may be quoting.
    pub fn error_message(&self, token: &str) -> String {
        let fields = [
            "/base_resp/status_msg",
            "/error",
            "/error/message",
            "/error_description",
            "/message",
        ];
        let said = fields.map(|field| self.body.pointer(field).and_then(Value::as_str));
        let said = Vec::from_iter(said.into_iter().flatten()).join(": ");
        let said = text::to_single_line(&said.replace(token, "[token]"), 200);
        match (said.is_empty(), self.is_success()) {
            (true, true) => "an answer that deja does not understand".to_owned(),
            (true, false) => format!("HTTP {}", self.status),
            (false, true) => said,
            (false, false) => format!("HTTP {}, {said}", self.status),
        }
    }
}
