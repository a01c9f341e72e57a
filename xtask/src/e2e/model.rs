//! A model that gives queued replies, over the APIs of OpenAI, Anthropic and Google.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use anyhow::{Result, anyhow};
use serde_json::Value;
use tiny_http::{Header, Response, Server};

use super::streams::{chat_stream, gemini_stream, messages_stream, responses_stream};

pub enum Reply {
    Say(&'static str),
    /// A `/` in the name follows a namespace.
    Call(&'static str, Value),
}

/// The body of a request that a client made.
pub struct Request(pub Value);

impl Request {
    /// Looks everywhere, the system prompt and the tools included.
    pub fn holds(&self, text: &str) -> bool {
        holds(&self.0, text)
    }

    pub fn holds_from(&self, role: &str, text: &str) -> bool {
        let lists = ["messages", "input", "contents"].map(|list| self.0[list].as_array());
        let is_from = |m: &Value| m["role"] == role || m["role"] == "model" && role == "assistant";
        let mut messages = lists.into_iter().flatten().flatten();
        messages.any(|message| is_from(message) && holds(message, text))
    }
}

fn holds(value: &Value, text: &str) -> bool {
    match value {
        Value::String(string) => string.contains(text),
        Value::Array(items) => items.iter().any(|item| holds(item, text)),
        Value::Object(fields) => fields.values().any(|field| holds(field, text)),
        _ => false,
    }
}

#[derive(Default)]
struct Script {
    replies: VecDeque<Reply>,
    requests: Vec<Request>,
    served: usize,
    client_has_tools: bool,
}

pub struct Model {
    server: Arc<Server>,
    script: Arc<Mutex<Script>>,
}

impl Model {
    pub fn start() -> Result<Self> {
        let server = Server::http("127.0.0.1:0").map_err(|e| anyhow!("cannot listen: {e}"))?;
        let model = Self {
            server: Arc::new(server),
            script: Arc::default(),
        };
        let (server, script) = (model.server.clone(), model.script.clone());
        thread::spawn(move || {
            for request in server.incoming_requests() {
                serve(request, &script);
            }
        });
        Ok(model)
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.server.server_addr())
    }

    pub fn queue(&self, replies: Vec<Reply>, client_has_tools: bool) {
        let mut script = lock(&self.script);
        (script.replies, script.client_has_tools) = (replies.into(), client_has_tools);
    }

    /// The conversation's requests since the last call.
    pub fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut lock(&self.script).requests)
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        self.server.unblock();
    }
}

fn lock(script: &Mutex<Script>) -> MutexGuard<'_, Script> {
    script.lock().expect("the model's thread has panicked")
}

fn serve(mut request: tiny_http::Request, script: &Mutex<Script>) {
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
    let mut script = lock(script);
    script.served += 1;
    // A request that offers no tools is the client's own business, such as a title.
    let reply = if body["tools"].get(0).is_some() || !script.client_has_tools {
        script.requests.push(Request(body));
        script.replies.pop_front()
    } else {
        None
    };
    let reply = reply.unwrap_or(Reply::Say("Nothing is scripted."));
    let events = stream(&reply, &format!("scripted_{}", script.served));
    let kind = Header::from_bytes("Content-Type", "text/event-stream").expect("a valid header");
    // A client that has hung up fails the scenario by itself.
    let _ = request.respond(Response::from_string(events).with_header(kind));
}
