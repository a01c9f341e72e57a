//! The loopback server, and who may ask it.

use std::net::{Ipv4Addr, TcpListener};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, anyhow};
use tiny_http::{Header, Method, Request, Response};

use super::routes::{self, PageReply};
use super::{frame, link};
use crate::index::SessionRow;
use crate::util::env::Env;
use crate::util::loopback;

/// A slow page, such as the statistics, must not hold up the others.
const WORKER_THREADS: usize = 4;

pub struct WebServer {
    http: tiny_http::Server,
    env: Env,
    port: u16,
    /// Opens every path. Unlike a cookie, a path is not sent to other ports of this host.
    token: String,
    /// Stands in for the token on the browser's command line, which other users can read.
    ticket: String,
    is_ticket_used: AtomicBool,
    first_page: String,
}

impl WebServer {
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
        let [token, ticket] = [(); 2].map(|()| uuid::Uuid::new_v4().simple().to_string());
        let first_page = session.map(|row| match turn {
            Some(turn) => link::turn_url(row, turn),
            None => link::session_url(row),
        });
        Ok(Self {
            http,
            env: env.clone(),
            port,
            token,
            ticket,
            is_ticket_used: AtomicBool::new(false),
            first_page: first_page.unwrap_or_default(),
        })
    }

    pub fn url(&self) -> String {
        format!(
            "http://127.0.0.1:{}/{}/{}",
            self.port, self.token, self.first_page
        )
    }

    /// An address that leads to [`Self::address`], once.
    pub fn one_time_url(&self) -> String {
        format!("http://127.0.0.1:{}/{}", self.port, self.ticket)
    }

    pub fn run(&self) -> Result<()> {
        let work = || loop {
            match self.http.recv() {
                Ok(request) => self.respond(request),
                Err(error) => return error,
            }
        };
        std::thread::scope(|scope| {
            let (stopped, first) = std::sync::mpsc::channel();
            for stopped in vec![stopped; WORKER_THREADS] {
                scope.spawn(move || stopped.send(work()));
            }
            let error = first.recv()?;
            (0..WORKER_THREADS).for_each(|_| self.http.unblock());
            Err(anyhow!("the server stopped: {error}"))
        })
    }

    fn respond(&self, request: Request) {
        let reply = self.reply_to(&request);
        let policy = format!(
            "{}; frame-ancestors 'none'",
            frame::content_security_policy()
        );
        let headers = [
            ("Content-Type", "text/html; charset=utf-8"),
            ("Content-Security-Policy", &policy),
            ("Cache-Control", "no-store"),
            ("Referrer-Policy", "no-referrer"),
            ("X-Content-Type-Options", "nosniff"),
            ("Cross-Origin-Resource-Policy", "same-origin"),
        ];
        let location =
            (reply.status == 303).then(|| format!("/{}/{}", self.token, self.first_page));
        let location = location.as_deref().map(|address| ("Location", address));
        let mut response = Response::from_data(reply.body).with_status_code(reply.status);
        for (name, value) in headers.into_iter().chain(location) {
            Header::from_bytes(name, value)
                .into_iter()
                .for_each(|h| response.add_header(h));
        }
        // A browser hangs up on a search that a later keystroke has replaced.
        let _ = request.respond(response.with_chunked_threshold(usize::MAX));
    }

    fn reply_to(&self, request: &Request) -> PageReply {
        let refuse = |status, why: &str| PageReply {
            status,
            body: why.to_owned(),
        };
        let header = |name| {
            let found = request.headers().iter().find(|h| h.field.equiv(name));
            found.map(|header| header.value.as_str())
        };
        let peer = request.remote_addr().map(|address| address.ip());
        if let Some(why) = loopback::refusal_reason(peer, request.method().as_str(), header) {
            return refuse(403, why);
        }
        if !matches!(request.method(), Method::Get | Method::Head) {
            return refuse(405, "This server only reads.");
        }
        let path = request.url().trim_start_matches('/');
        let (secret, route) = path.split_once('/').unzip();
        // Hashes compare in constant time.
        let given = blake3::hash(secret.unwrap_or(path).as_bytes());
        let is = |wanted: &str| given == blake3::hash(wanted.as_bytes());
        match route {
            Some(route) if is(&self.token) => routes::handle_route(&self.env, route),
            None if is(&self.token) => refuse(303, ""),
            None if is(&self.ticket) && !self.is_ticket_used.swap(true, Ordering::SeqCst) => {
                refuse(303, "")
            }
            _ => refuse(
                403,
                "Use the whole address that deja view printed. It changes with each run.",
            ),
        }
    }
}
