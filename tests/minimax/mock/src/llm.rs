//! The model endpoint, which speaks Anthropic's Messages API.

use std::io::{self, Write};
use std::sync::Mutex;

use serde_json::{Value, json};

use crate::request::{JsonResponse, ParsedRequest};
use crate::state::{Reply, State, wait_until};

/// Checks a model request as MiniMax does, records it, and returns the reply to stream.
pub(crate) fn accept(state: &mut State, request: &ParsedRequest) -> Result<Reply, JsonResponse> {
    state.authorize(request)?;
    let refuse = |why: &str| {
        (
            400,
            json!({"error": {"type": "invalid_request_error", "message": why}}),
        )
    };
    let body: Value = serde_json::from_str(&request.body).map_err(|_| refuse("not JSON"))?;
    if !matches!(body["thinking"]["type"].as_str(), None | Some("adaptive")) {
        return Err(refuse("requires adaptive thinking"));
    }
    let reply = match body["tools"][0].is_null() {
        true => Some(Reply::Title),
        false => state.replies.pop_front(),
    };
    state.messages.push(body);
    reply.ok_or_else(|| refuse("the script has no reply left"))
}

/// A block of a reply, as the event that starts it and the pieces that follow.
struct StreamedBlock {
    start: Value,
    deltas: Vec<Value>,
    /// Whether [`State::hold_streams`] pauses the block before its last piece.
    can_pause: bool,
}

impl StreamedBlock {
    fn thinking() -> Self {
        Self {
            start: json!({"type": "thinking", "thinking": ""}),
            deltas: vec![
                json!({"type": "thinking_delta", "thinking": "Let me think."}),
                json!({"type": "signature_delta", "signature": "c2ln"}),
            ],
            can_pause: false,
        }
    }

    /// Streams a text one word at a time.
    fn text(text: &str, can_pause: bool) -> Self {
        let words = text.split_inclusive(' ');
        Self {
            start: json!({"type": "text", "text": ""}),
            deltas: words
                .map(|word| json!({"type": "text_delta", "text": word}))
                .collect(),
            can_pause,
        }
    }

    fn tool_call(name: &str, input: &Value) -> Self {
        Self {
            start: json!({"type": "tool_use", "id": "call_1", "name": name, "input": {}}),
            deltas: vec![json!({"type": "input_json_delta", "partial_json": input.to_string()})],
            can_pause: false,
        }
    }

    fn send(&self, index: usize, state: &Mutex<State>, out: &mut dyn Write) -> io::Result<()> {
        let start = json!({"index": index, "content_block": self.start});
        send_event(out, "content_block_start", start)?;
        for (position, delta) in self.deltas.iter().enumerate() {
            if self.can_pause && position + 1 == self.deltas.len() {
                wait_until(state, |state| !state.hold_streams);
            }
            send_event(
                out,
                "content_block_delta",
                json!({"index": index, "delta": delta}),
            )?;
        }
        send_event(out, "content_block_stop", json!({"index": index}))
    }
}

/// Writes a whole HTTP response that streams a reply after a block of thinking. It writes the HTTP
/// chunks itself, because tiny_http would hold them back until the end.
pub(crate) fn stream_reply(
    reply: &Reply,
    state: &Mutex<State>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let head = "content-type: text/event-stream\r\ntransfer-encoding: chunked";
    write!(out, "HTTP/1.1 200 OK\r\n{head}\r\n\r\n")?;
    let usage = json!({"input_tokens": 10, "output_tokens": 5});
    let message = json!({"id": "msg_1", "role": "assistant", "content": [], "usage": usage});
    send_event(out, "message_start", json!({"message": message}))?;

    let (answer, stop_reason) = match reply {
        Reply::Text(text) => (StreamedBlock::text(text, true), "end_turn"),
        Reply::Title => (StreamedBlock::text("A title", false), "end_turn"),
        Reply::Tool(name, input) => (StreamedBlock::tool_call(name, input), "tool_use"),
    };
    StreamedBlock::thinking().send(0, state, out)?;
    answer.send(1, state, out)?;

    let end = json!({"delta": {"stop_reason": stop_reason}, "usage": usage});
    send_event(out, "message_delta", end)?;
    send_event(
        out,
        "message_stop",
        json!({"base_resp": {"status_code": 0}}),
    )?;
    write!(out, "0\r\n\r\n")?;
    out.flush()
}

/// Writes one server-sent event as an HTTP chunk.
fn send_event(out: &mut dyn Write, kind: &str, mut event: Value) -> io::Result<()> {
    event["type"] = kind.into();
    let text = format!("event: {kind}\ndata: {event}\n\n");
    write!(out, "{:x}\r\n{text}\r\n", text.len())?;
    out.flush()
}
