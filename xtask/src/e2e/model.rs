//! A model that gives queued replies, over OpenAI's chat completions and Anthropic's messages.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use anyhow::{Result, anyhow};
use serde_json::{Value, json};
use tiny_http::{Header, Response, Server};

pub enum Reply {
    Say(&'static str),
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
        let mut messages = self.0["messages"].as_array().into_iter().flatten();
        messages.any(|message| message["role"] == role && holds(message, text))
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

    pub fn queue(&self, replies: Vec<Reply>) {
        lock(&self.script).replies = replies.into();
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
        _ => {
            let _ = request.respond(Response::empty(404));
            return;
        }
    };
    let body: Value = serde_json::from_reader(request.as_reader()).unwrap_or_default();
    let mut script = lock(script);
    script.served += 1;
    // A request that offers no tools is the client's own business, such as a title.
    let reply = if body["tools"].get(0).is_some() {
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

fn chat_stream(reply: &Reply, id: &str) -> String {
    let (delta, finish) = match reply {
        Reply::Say(text) => (json!({"role": "assistant", "content": text}), "stop"),
        Reply::Call(name, args) => {
            let function = json!({"name": name, "arguments": args.to_string()});
            let call = json!({"index": 0, "id": id, "type": "function", "function": function});
            (
                json!({"role": "assistant", "tool_calls": [call]}),
                "tool_calls",
            )
        }
    };
    let chunk = json!({
        "id": id,
        "object": "chat.completion.chunk",
        "model": "scripted",
        "choices": [{"index": 0, "delta": delta, "finish_reason": finish}],
        "usage": {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110},
    });
    format!("data: {chunk}\n\ndata: [DONE]\n\n")
}

fn messages_stream(reply: &Reply, id: &str) -> String {
    let (block, delta, stop) = match reply {
        Reply::Say(text) => (
            json!({"type": "text", "text": ""}),
            json!({"type": "text_delta", "text": text}),
            "end_turn",
        ),
        Reply::Call(name, args) => (
            json!({"type": "tool_use", "id": format!("toolu_{id}"), "name": name, "input": {}}),
            json!({"type": "input_json_delta", "partial_json": args.to_string()}),
            "tool_use",
        ),
    };
    let usage = json!({"input_tokens": 100, "output_tokens": 10});
    let message = json!({
        "id": format!("msg_{id}"),
        "type": "message",
        "role": "assistant",
        "model": "scripted",
        "content": [],
        "usage": usage,
    });
    [
        ("message_start", json!({"message": message})),
        (
            "content_block_start",
            json!({"index": 0, "content_block": block}),
        ),
        ("content_block_delta", json!({"index": 0, "delta": delta})),
        ("content_block_stop", json!({"index": 0})),
        (
            "message_delta",
            json!({"delta": {"stop_reason": stop}, "usage": usage}),
        ),
        ("message_stop", json!({})),
    ]
    .map(|(event, mut data)| {
        data["type"] = event.into();
        format!("event: {event}\ndata: {data}\n\n")
    })
    .concat()
}
