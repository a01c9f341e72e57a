//! Stand-ins for MiniMax's services and for MiniMax Code's files, for the tests and for xtask.
//! They share no code with deja, and are as strict as the real ones are known to be.

#![cfg(unix)]

mod account;
mod client;
mod cloud;
mod llm;

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::{Duration, UNIX_EPOCH};

use serde_json::{Value, json};
use tiny_http::{Header, Request, Response, Server};

pub use client::Client;
pub use llm::Reply;

const LLM: &str = "/mavis/api/v1/llm";
const CLOUD: &str = "/minimax-cloud/api/v1";

#[derive(Default)]
pub struct State {
    /// The only live pair. A grant kills both.
    pub access_token: String,
    pub refresh_token: String,
    pub access_expires_ms: i64,
    pub grant_requests: usize,
    pub grants: usize,
    /// Requests with a refresh token that is not the live one.
    pub replays: usize,
    pub unauthorized: usize,
    /// Grants take effect, but are not answered until this is cleared.
    pub hold_grants: bool,
    /// Answers every grant, which then spends nothing.
    pub refuse_grants: Option<(u16, Value)>,
    /// Fields that replace those of a grant's reply. `null` leaves one out.
    pub grant_fields: Value,

    pub rows: Vec<Value>,
    /// The most rows on a page, whatever was asked for.
    pub largest_page: usize,
    /// The status of today, which is day 3.
    pub today: u8,
    /// Answers every cloud call that has a live token.
    pub refuse_cloud: Option<(u16, Value)>,
    /// The method, path and query of each cloud call.
    pub cloud_calls: Vec<String>,

    /// For the requests that offer tools. The others ask for a title.
    pub replies: VecDeque<Reply>,
    /// A text reply stops before its last word until this is cleared.
    pub hold_streams: bool,
    /// The body of each model request that was accepted.
    pub messages: Vec<Value>,
    /// Requests for anything else.
    pub strays: Vec<String>,
    pairs: usize,
}

impl State {
    fn rotate(&mut self) {
        self.pairs += 1;
        self.access_token = format!("mmoat_mock{}x", self.pairs);
        self.refresh_token = format!("mmort_mock{}x", self.pairs);
        self.access_expires_ms = now_ms() + 3_600_000;
    }

    fn authorize(&mut self, call: &Call) -> Result<(), (u16, Value)> {
        let refusal = match &call.bearer {
            None => json!({"code": 401, "message": "token is required"}),
            Some(token) if *token != self.access_token || self.access_expires_ms <= now_ms() => {
                json!({"error": "invalid access token"})
            }
            Some(_) => return Ok(()),
        };
        self.unauthorized += 1;
        Err((401, refusal))
    }
}

pub struct Mock {
    server: Arc<Server>,
    state: Arc<Mutex<State>>,
}

impl Mock {
    pub fn start() -> Self {
        let server = Arc::new(Server::http("127.0.0.1:0").unwrap());
        let state = Arc::new(Mutex::new(State {
            rows: cloud::rows(),
            largest_page: 100,
            today: 2,
            ..State::default()
        }));
        let (listener, shared) = (server.clone(), state.clone());
        thread::spawn(move || {
            for request in listener.incoming_requests() {
                let state = shared.clone();
                thread::spawn(move || serve(&state, request));
            }
        });
        Self { server, state }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.server.server_addr())
    }

    /// What points deja here.
    pub fn variables(&self) -> [(&'static str, String); 3] {
        [
            ("DEJA_MINIMAX_LLM_URL", self.url() + LLM),
            ("DEJA_MINIMAX_CLOUD_URL", self.url() + CLOUD),
            ("DEJA_MINIMAX_ACCOUNT_URL", self.url()),
        ]
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Waits for what another process is doing.
    pub fn wait_until(&self, done: impl Fn(&State) -> bool) {
        wait_until(&self.state, done);
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        self.server.unblock();
    }
}

struct Call {
    bearer: Option<String>,
    content_type: String,
    query: HashMap<String, String>,
    body: String,
}

fn serve(state: &Mutex<State>, mut request: Request) {
    let body = std::io::read_to_string(request.as_reader()).unwrap_or_default();
    let header = |name| {
        let found = request.headers().iter().find(|h| h.field.equiv(name));
        found.map(|header| header.value.to_string())
    };
    let (method, url) = (request.method().to_string(), request.url().to_owned());
    let (path, query) = url.split_once('?').unwrap_or((&url, ""));
    let call = Call {
        bearer: (header("authorization").filter(|_| header("x-api-key").is_none()))
            .and_then(|value| Some(value.strip_prefix("Bearer ")?.to_owned())),
        content_type: header("content-type").unwrap_or_default(),
        query: form(query),
        body,
    };
    let lock = || state.lock().unwrap();
    let (status, body) = if (&*method, path) == ("POST", "/oauth2/token") {
        let answer = account::grant(&mut lock(), &call);
        wait_until(state, |state| !state.hold_grants);
        answer
    } else if let Some(path) = path.strip_prefix(CLOUD) {
        let mut state = lock();
        state.cloud_calls.push(format!("{method} {path}?{query}"));
        cloud::answer(&mut state, &method, path, &call).map_or_else(|no| no, |body| (200, body))
    } else if method == "POST" && path.strip_prefix(LLM) == Some("/v1/messages") {
        let accepted = llm::accept(&mut lock(), &call);
        match accepted {
            Ok(reply) => return drop(reply.stream(state, &mut request.into_writer())),
            Err(refusal) => refusal,
        }
    } else {
        lock().strays.push(format!("{method} {url}"));
        (503, json!({"error": "direct_route_not_configured"}))
    };
    let json = Header::from_bytes("content-type", "application/json").unwrap();
    let response = Response::from_data(body.to_string()).with_header(json);
    let _ = request.respond(response.with_status_code(status));
}

fn form(text: &str) -> HashMap<String, String> {
    let decode = |part: &str| {
        let spaced = part.replace('+', " ");
        let decoded = percent_encoding::percent_decode_str(&spaced);
        decoded.decode_utf8_lossy().into_owned()
    };
    let pairs = text.split('&').filter_map(|pair| pair.split_once('='));
    pairs.map(|(k, v)| (decode(k), decode(v))).collect()
}

fn wait_until(state: &Mutex<State>, done: impl Fn(&State) -> bool) {
    for _ in 0..12_000 {
        if done(&state.lock().unwrap()) {
            return;
        }
        thread::sleep(Duration::from_millis(10));
    }
    panic!("the mock waited two minutes in vain");
}

pub fn now_ms() -> i64 {
    UNIX_EPOCH.elapsed().unwrap().as_millis() as i64
}
