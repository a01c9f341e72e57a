//! The loopback HTTP server behind `deja view`, and its access checks.

use std::net::{Ipv4Addr, TcpListener};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, anyhow};
use tiny_http::{Method, Request};

use super::assets;
use super::routes::{self, LABELS_PATH, PageReply};
use super::urls::{self, QueryParams};
use crate::index::SessionRow;
use crate::util::env::Env;
use crate::util::loopback;

/// Several threads serve requests, so that a slow page such as the statistics does not block
/// others.
const WORKER_THREADS: usize = 4;

/// A reply with this status is sent with a redirect to the first page.
const REDIRECT_STATUS: u16 = 303;

/// A server on 127.0.0.1. Every page's path starts with a secret that is new on each run.
pub struct WebServer {
    http: tiny_http::Server,
    env: Env,
    port: u16,
    /// The secret that grants access. It is in the path because a cookie would also be sent to
    /// other ports of this host.
    token: String,
    /// A single-use secret that redirects to the token. It goes on the browser's command line,
    /// which other users can read.
    ticket: String,
    is_ticket_used: AtomicBool,
    /// The relative URL of the page to open first. It is empty for the recap.
    first_page: String,
}

impl WebServer {
    /// Listens on `port`, or on a free one if it is 0. `session` and `turn` choose the first page.
    pub fn bind(
        env: &Env,
        port: u16,
        session: Option<&SessionRow>,
        turn: Option<usize>,
    ) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .with_context(|| format!("cannot listen on 127.0.0.1:{port}"))?;
        let port = listener.local_addr()?.port();
        let http = tiny_http::Server::from_listener(listener, None);
        let http = http.map_err(anyhow::Error::from_boxed)?;
        let new_secret = || uuid::Uuid::new_v4().simple().to_string();
        let first_page = session.map(|row| match turn {
            Some(turn) => urls::turn_url(row, turn),
            None => urls::session_url(row),
        });
        Ok(Self {
            http,
            env: env.clone(),
            port,
            token: new_secret(),
            ticket: new_secret(),
            is_ticket_used: AtomicBool::new(false),
            first_page: first_page.unwrap_or_default(),
        })
    }

    /// Returns the URL of the first page, including the token.
    pub fn url(&self) -> String {
        format!(
            "http://127.0.0.1:{}/{}/{}",
            self.port, self.token, self.first_page
        )
    }

    /// Returns a URL that redirects to [`Self::url`], but only once.
    pub fn one_time_url(&self) -> String {
        format!("http://127.0.0.1:{}/{}", self.port, self.ticket)
    }

    /// Serves requests until the listener fails.
    pub fn run(&self) -> Result<()> {
        let serve_until_error = || loop {
            match self.http.recv() {
                Ok(request) => self.respond(request),
                Err(error) => return error,
            }
        };
        std::thread::scope(|scope| {
            let (error_sender, errors) = std::sync::mpsc::channel();
            for error_sender in vec![error_sender; WORKER_THREADS] {
                scope.spawn(move || error_sender.send(serve_until_error()));
            }
            let error = errors.recv()?;
            (0..WORKER_THREADS).for_each(|_| self.http.unblock());
            Err(anyhow!("the server stopped: {error}"))
        })
    }

    /// Sends the reply to a request, with the security headers.
    fn respond(&self, request: Request) {
        let reply = self.reply_to(&request);
        let policy = format!(
            "{}; frame-ancestors 'none'",
            assets::content_security_policy()
        );
        let headers = [
            ("Content-Type", "text/html; charset=utf-8"),
            ("Content-Security-Policy", &policy),
            ("Cache-Control", "no-store"),
            ("Referrer-Policy", "no-referrer"),
            ("X-Content-Type-Options", "nosniff"),
            ("Cross-Origin-Resource-Policy", "same-origin"),
        ];
        let location = (reply.status == REDIRECT_STATUS)
            .then(|| format!("/{}/{}", self.token, self.first_page));
        let location = location.as_deref().map(|address| ("Location", address));
        let headers = headers.into_iter().chain(location);
        // Sending fails if the browser has dropped a request that it no longer needs.
        let _ = loopback::respond_and_close(request, reply.status, headers, &reply.body);
    }

    /// Checks a request's origin, method and secret, and renders its page if all of them pass.
    fn reply_to(&self, request: &Request) -> PageReply {
        let plain_reply = PageReply::message;
        let header = |name| {
            let found = request
                .headers()
                .iter()
                .find(|header| header.field.equiv(name));
            found.map(|header| header.value.as_str())
        };
        let peer = request.remote_addr().map(|address| address.ip());
        if let Some(message) = loopback::refusal_reason(peer, request.method().as_str(), header) {
            return plain_reply(403, message);
        }
        let path = request.url().trim_start_matches('/');
        let (secret, route) = path.split_once('/').unzip();
        // Secrets are compared by their hashes, because those compare in constant time.
        let given_hash = blake3::hash(secret.unwrap_or(path).as_bytes());
        let is_given = |expected: &str| given_hash == blake3::hash(expected.as_bytes());
        let route = route.map(|route| route.split_once('?').unwrap_or((route, "")));
        let changes_data = route.is_some_and(|(page, _)| page == LABELS_PATH);
        match request.method() {
            Method::Get | Method::Head if !changes_data => {}
            // A browser always sends the origin with a POST, and any but this server's is refused above.
            Method::Post if changes_data && header("origin").is_some() => {}
            Method::Post if changes_data => {
                return plain_reply(403, "A change must come from a page of this server.");
            }
            _ => return plain_reply(405, "This address does not take that method."),
        }
        match route {
            Some((page, query)) if is_given(&self.token) => match changes_data {
                true => routes::handle_label_change(&self.env, &QueryParams::parse(query)),
                false => routes::handle_route(&self.env, page, &QueryParams::parse(query)),
            },
            None if is_given(&self.token) => plain_reply(REDIRECT_STATUS, ""),
            None if is_given(&self.ticket) && !self.is_ticket_used.swap(true, Ordering::SeqCst) => {
                plain_reply(REDIRECT_STATUS, "")
            }
            _ => plain_reply(
                403,
                "Use the whole address that deja view printed. It changes with each run.",
            ),
        }
    }
}
