//! A fake model on loopback that serves queued replies through the APIs of OpenAI, Anthropic and
//! Google.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use anyhow::{Result, anyhow};
use serde_json::Value;
use tiny_http::{Header, Response, Server};

use super::reply::Reply;
use super::streams::{chat_stream, gemini_stream, messages_stream, responses_stream};

/// The JSON body of a request that an agent sent to the model.
pub struct ModelRequest(pub Value);

impl ModelRequest {
    /// Searches the whole request, including the system prompt and the tools.
    pub fn contains_text(&self, text: &str) -> bool {
        contains_text(&self.0, text)
    }

    /// Counts the occurrences of a text that needs no escaping in JSON.
    pub fn count(&self, text: &str) -> usize {
        self.0.to_string().matches(text).count()
    }

    /// Searches only the messages of one role. Google's role `model` counts as `assistant`.
    pub fn contains_from_role(&self, role: &str, text: &str) -> bool {
        let lists = ["messages", "input", "contents"].map(|list| self.0[list].as_array());
        let is_from = |message: &Value| {
            message["role"] == role || message["role"] == "model" && role == "assistant"
        };
        let mut messages = lists.into_iter().flatten().flatten();
        messages.any(|message| is_from(message) && contains_text(message, text))
    }
}

fn contains_text(value: &Value, text: &str) -> bool {
    match value {
        Value::String(string) => string.contains(text),
        Value::Array(items) => items.iter().any(|item| contains_text(item, text)),
        Value::Object(fields) => fields.values().any(|field| contains_text(field, text)),
        _ => false,
    }
}

/// What the scenario shares with the server's thread.
#[derive(Default)]
struct ModelState {
    replies: VecDeque<Reply>,
    /// The requests that belong to the conversation, which leaves out those for titles.
    requests: Vec<ModelRequest>,
    /// The number of requests served, which gives each response a unique id.
    request_count: usize,
    agent_has_tools: bool,
}

/// The HTTP server of the fake model. It stops when this is dropped.
pub struct ScriptedModel {
    server: Arc<Server>,
    state: Arc<Mutex<ModelState>>,
}

impl ScriptedModel {
    pub fn start() -> Result<Self> {
        let server = Server::http("127.0.0.1:0").map_err(|e| anyhow!("cannot listen: {e}"))?;
        let model = Self {
            server: Arc::new(server),
            state: Arc::default(),
        };
        let (server, state) = (model.server.clone(), model.state.clone());
        thread::spawn(move || {
            for request in server.incoming_requests() {
                serve(request, &state);
            }
        });
        Ok(model)
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.server.server_addr())
    }

    /// Sets the replies to the next requests, in place of any that are left.
    pub fn queue(&self, replies: Vec<Reply>, agent_has_tools: bool) {
        let mut state = lock(&self.state);
        (state.replies, state.agent_has_tools) = (replies.into(), agent_has_tools);
    }

    /// Returns the conversation's requests since the last call.
    pub fn take_requests(&self) -> Vec<ModelRequest> {
        std::mem::take(&mut lock(&self.state).requests)
    }
}

impl Drop for ScriptedModel {
    fn drop(&mut self) {
        self.server.unblock();
    }
}

fn lock(state: &Mutex<ModelState>) -> MutexGuard<'_, ModelState> {
    state.lock().expect("the model's thread has panicked")
}

/// Answers one request with the next queued reply, in the format of the API that its path names.
fn serve(mut request: tiny_http::Request, state: &Mutex<ModelState>) {
    let stream: fn(&Reply, &str) -> String = match request.url().split('?').next() {
        Some("/v1/chat/completions") => chat_stream,
        Some("/v1/messages") => messages_stream,
        Some("/v1/responses") => responses_stream,
        Some(path) if path.ends_with(":streamGenerateContent") => gemini_stream,
        _ => {
            let _ = request.respond(Response::empty(404));
            return;
        }
    };
    let body: Value = serde_json::from_reader(request.as_reader()).unwrap_or_default();
    let mut state = lock(state);
    state.request_count += 1;
    let reply = if !state.agent_has_tools || is_part_of_conversation(&body) {
        state.requests.push(ModelRequest(body));
        state.replies.pop_front()
    } else {
        None
    };
    let reply = reply.unwrap_or(Reply::Say("Nothing is scripted."));
    let events = stream(&reply, &format!("scripted_{}", state.request_count));
    let content_type =
        Header::from_bytes("Content-Type", "text/event-stream").expect("a valid header");
    // The error can be ignored, because an agent that hangs up fails the scenario anyway.
    let _ = request.respond(Response::from_string(events).with_header(content_type));
}

/// Returns false for a request that asks for a title or a status line. It offers no tools or only
/// the one that takes the answer, or else ends in Grok's request for such a line.
fn is_part_of_conversation(body: &Value) -> bool {
    let last_message = body["messages"].as_array().and_then(|list| list.last());
    body["tools"].get(0).is_some()
        && body["tool_choice"]["function"].is_null()
        && !last_message.is_some_and(|message| contains_text(message, "ultra-short dashboard line"))
}
