//! The loopback server behind `deja minimax serve`, which offers the settings page and its routes
//! without DSH.

use std::io::Read;
use std::net::Ipv4Addr;
use std::thread;
use std::time::Duration;

use anyhow::{Result, anyhow};
use tiny_http::Header;

use super::account::Account;
use super::routes::{self, MAX_BODY_BYTES, RouteRequest};
use crate::util::env::Env;
use crate::util::loopback;

const RENEWAL_CHECK_INTERVAL: Duration = Duration::from_secs(60);

/// An HTTP server on 127.0.0.1 that passes each request to [`routes::handle_request`].
pub struct PanelServer(tiny_http::Server);

impl PanelServer {
    pub fn bind(port: u16) -> Result<Self> {
        let server = tiny_http::Server::http((Ipv4Addr::LOCALHOST, port));
        let describe_error =
            |error| anyhow!("cannot listen on port {port}: {error}; try another --port");
        server.map(Self).map_err(describe_error)
    }

    /// Returns the server's URL without a path, such as `http://127.0.0.1:8080`.
    pub fn origin(&self) -> String {
        format!("http://{}", self.0.server_addr())
    }

    /// Serves each request on its own thread, and keeps the access token renewed in the background.
    pub fn run(&self, env: &Env) {
        thread::scope(|scope| {
            scope.spawn(|| {
                loop {
                    // Asking for a token renews it when due. The page shows the backoff after a failure.
                    let _ = Account::open(env).and_then(|account| account.access_token(None));
                    thread::sleep(RENEWAL_CHECK_INTERVAL);
                }
            });
            for request in self.0.incoming_requests() {
                scope.spawn(|| respond(env, request));
            }
        });
    }
}

fn respond(env: &Env, mut incoming: tiny_http::Request) {
    let mut body = Vec::new();
    let mut reader = incoming.as_reader().take(MAX_BODY_BYTES as u64 + 1);
    if reader.read_to_end(&mut body).is_err() {
        return;
    }
    let name_and_value = |header: &Header| {
        let name = header.field.to_string().to_ascii_lowercase();
        (name, header.value.to_string())
    };
    let request = RouteRequest {
        peer: incoming.remote_addr().map(|address| address.ip()),
        method: incoming.method().to_string(),
        url: incoming.url().to_owned(),
        headers: incoming.headers().iter().map(name_and_value).collect(),
        body: String::from_utf8_lossy(&body).into_owned(),
    };
    let answer = routes::handle_request(env, &request);
    let headers = answer.headers.iter();
    let headers = headers.map(|(name, value)| (&**name, &**value));
    // The browser may have gone.
    let _ = loopback::respond_and_close(incoming, answer.status, headers, &answer.body);
}
