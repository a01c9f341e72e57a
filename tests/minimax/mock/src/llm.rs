//! The Anthropic Messages endpoint.

use std::io::{self, Write};
use std::sync::Mutex;

use serde_json::{Value, json};

use crate::{Call, State};

pub enum Reply {
    Text(&'static str),
    Tool(&'static str, Value),
    Title,
}

pub(crate) fn accept(state: &mut State, call: &Call) -> Result<Reply, (u16, Value)> {
    state.authorize(call)?;
    let refuse = |why: &str| {
        (
            400,
            json!({"error": {"type": "invalid_request_error", "message": why}}),
        )
    };
    let body: Value = serde_json::from_str(&call.body).map_err(|_| refuse("not JSON"))?;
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

impl Reply {
    /// Writes the chunks itself, since tiny_http would hold them back until the end.
    pub(crate) fn stream(&self, state: &Mutex<State>, out: &mut dyn Write) -> io::Result<()> {
        let head = "content-type: text/event-stream\r\ntransfer-encoding: chunked";
        write!(out, "HTTP/1.1 200 OK\r\n{head}\r\n\r\n")?;
        let mut send = |kind: &str, mut event: Value| {
            event["type"] = kind.into();
            let text = format!("event: {kind}\ndata: {event}\n\n");
            write!(out, "{:x}\r\n{text}\r\n", text.len())?;
            out.flush()
        };
        let usage = json!({"input_tokens": 10, "output_tokens": 5});
        let message = json!({"id": "msg_1", "role": "assistant", "content": [], "usage": usage});
        send("message_start", json!({"message": message}))?;

        let thinking = vec![
            json!({"type": "thinking_delta", "thinking": "Let me think."}),
            json!({"type": "signature_delta", "signature": "c2ln"}),
        ];
        let words = |text: &str| {
            let words = text.split_inclusive(' ');
            let deltas = words.map(|word| json!({"type": "text_delta", "text": word}));
            (json!({"type": "text", "text": ""}), deltas.collect())
        };
        let (answer, stop) = match self {
            Self::Text(text) => (words(text), "end_turn"),
            Self::Title => (words("A title"), "end_turn"),
            Self::Tool(name, input) => {
                let call = json!({"type": "tool_use", "id": "call_1", "name": name, "input": {}});
                let input = json!({"type": "input_json_delta", "partial_json": input.to_string()});
                ((call, vec![input]), "tool_use")
            }
        };
        let blocks = [
            (json!({"type": "thinking", "thinking": ""}), thinking),
            answer,
        ];
        for (index, (block, deltas)) in blocks.iter().enumerate() {
            send(
                "content_block_start",
                json!({"index": index, "content_block": block}),
            )?;
            for (place, delta) in deltas.iter().enumerate() {
                if matches!(self, Self::Text(_)) && index == 1 && place + 1 == deltas.len() {
                    crate::wait_until(state, |state| !state.hold_streams);
                }
                send(
                    "content_block_delta",
                    json!({"index": index, "delta": delta}),
                )?;
            }
            send("content_block_stop", json!({"index": index}))?;
        }
        send(
            "message_delta",
            json!({"delta": {"stop_reason": stop}, "usage": usage}),
        )?;
        send("message_stop", json!({"base_resp": {"status_code": 0}}))?;
        write!(out, "0\r\n\r\n")?;
        out.flush()
    }
}
