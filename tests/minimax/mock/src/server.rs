//! The mock's HTTP server, which routes each request to the account, cloud or model endpoint.

use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use serde_json::json;
use tiny_http::{Header, Request, Response, Server};

use crate::request::ParsedRequest;
use crate::state::{State, wait_until};
use crate::{account, cloud, llm};

const LLM_PATH: &str = "/mavis/api/v1/llm";
const CLOUD_PATH: &str = "/minimax-cloud/api/v1";

/// A server on loopback that plays all of MiniMax's services. It stops when this is dropped.
pub struct Mock {
    server: Arc<Server>,
    state: Arc<Mutex<State>>,
}

impl Mock {
    pub fn start() -> Self {
        let server = Arc::new(Server::http("127.0.0.1:0").unwrap());
        let state = Arc::new(Mutex::new(State {
            rows: cloud::initial_credit_rows(),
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

    /// Returns the environment variables that make deja use this mock.
    pub fn variables(&self) -> [(&'static str, String); 3] {
        [
            ("DEJA_MINIMAX_LLM_URL", self.url() + LLM_PATH),
            ("DEJA_MINIMAX_CLOUD_URL", self.url() + CLOUD_PATH),
            ("DEJA_MINIMAX_ACCOUNT_URL", self.url()),
        ]
    }

    /// Locks the state, to inspect or change it.
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Waits until another process has brought the state to where `is_done` holds.
    pub fn wait_until(&self, is_done: impl Fn(&State) -> bool) {
        wait_until(&self.state, is_done);
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        self.server.unblock();
    }
}

fn serve(state: &Mutex<State>, mut request: Request) {
    let (method, url) = (request.method().to_string(), request.url().to_owned());
    let (path, query) = url.split_once('?').unwrap_or((&url, ""));
    let parsed = ParsedRequest::read(&mut request, query);
    let lock = || state.lock().unwrap();
    let (status, body) = if (&*method, path) == ("POST", "/oauth2/token") {
        let answer = account::grant(&mut lock(), &parsed);
        wait_until(state, |state| !state.hold_grants);
        answer
    } else if let Some(path) = path.strip_prefix(CLOUD_PATH) {
        let answer = {
            let mut state = lock();
            state.cloud_calls.push(format!("{method} {path}?{query}"));
            cloud::respond(&mut state, &method, path, &parsed)
        };
        wait_until(state, |state| method != "GET" || !state.hold_queries);
        answer.map_or_else(|refusal| refusal, |body| (200, body))
    } else if method == "POST" && path.strip_prefix(LLM_PATH) == Some("/v1/messages") {
        let accepted = llm::accept(&mut lock(), &parsed);
        match accepted {
            Ok(reply) => return drop(llm::stream_reply(&reply, state, &mut request.into_writer())),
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
