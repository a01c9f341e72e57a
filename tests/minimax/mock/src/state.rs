//! The state of the mock services, which tests both set and inspect.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, UNIX_EPOCH};

use serde_json::{Value, json};

use crate::request::{JsonResponse, ParsedRequest};

const TOKEN_LIFETIME_MS: i64 = 3_600_000;

/// A response of the model that a test has queued.
pub enum Reply {
    Text(&'static str),
    /// A call of the named tool with these arguments.
    Tool(&'static str, Value),
    /// The answer to a request for a session's title.
    Title,
}

/// Everything that the mock's account, cloud and model endpoints remember.
#[derive(Default)]
pub struct State {
    /// The only valid access token. Each grant replaces both tokens.
    pub access_token: String,
    pub refresh_token: String,
    pub access_expires_ms: i64,
    /// The number of requests to the token endpoint.
    pub grant_requests: usize,
    /// The number of those requests that were granted new tokens.
    pub grants: usize,
    /// The number of requests with a refresh token other than the valid one.
    pub replays: usize,
    /// The number of requests that were answered with 401.
    pub unauthorized: usize,
    /// While this is set, grants take effect but their responses are held back.
    pub hold_grants: bool,
    /// If set, this is the response to every grant, and the refresh token stays valid.
    pub refuse_grants: Option<JsonResponse>,
    /// Fields that replace those of a grant's response. A `null` removes the field.
    pub grant_fields: Value,

    /// The account's grants of points, as the credit endpoint lists them.
    pub rows: Vec<Value>,
    /// The most rows on a page, whatever the request asks for.
    pub largest_page: usize,
    /// The check-in status of today, which is day 3. Status 2 can be claimed, and 3 has been.
    pub today: u8,
    /// If set, this is the response to every cloud request that has a valid token.
    pub refuse_cloud: Option<JsonResponse>,
    /// While this is set, the answers to cloud queries are worked out but held back. Claims go through.
    pub hold_queries: bool,
    /// The method, path and query of each cloud request.
    pub cloud_calls: Vec<String>,

    /// The replies to model requests that offer tools. Other requests get [`Reply::Title`].
    pub replies: VecDeque<Reply>,
    /// While this is set, a text reply pauses before its last word.
    pub hold_streams: bool,
    /// The body of each model request that was accepted.
    pub messages: Vec<Value>,
    /// The method and URL of each request for a route that the mock does not have.
    pub strays: Vec<String>,
    /// The number of token pairs issued so far.
    pub(crate) pairs: usize,
}

impl State {
    /// Replaces both tokens with new ones.
    pub(crate) fn rotate_tokens(&mut self) {
        self.pairs += 1;
        self.access_token = format!("mmoat_mock{}x", self.pairs);
        self.refresh_token = format!("mmort_mock{}x", self.pairs);
        self.access_expires_ms = now_ms() + TOKEN_LIFETIME_MS;
    }

    /// Refuses a request with 401 unless it has the valid, unexpired access token.
    pub(crate) fn authorize(&mut self, request: &ParsedRequest) -> Result<(), JsonResponse> {
        let refusal = match &request.bearer {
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

/// Polls the state until `is_done` holds. Panics after two minutes.
pub(crate) fn wait_until(state: &Mutex<State>, is_done: impl Fn(&State) -> bool) {
    for _ in 0..12_000 {
        if is_done(&state.lock().unwrap()) {
            return;
        }
        thread::sleep(Duration::from_millis(10));
    }
    panic!("the mock waited two minutes in vain");
}

/// Returns the Unix time in milliseconds.
pub fn now_ms() -> i64 {
    UNIX_EPOCH.elapsed().unwrap().as_millis() as i64
}
