//! Encodes a reply as the server-sent events of each model API.

use serde_json::{Value, json};

use super::reply::Reply;

/// The usage that every reply reports.
pub const OUTPUT_TOKENS: u64 = 10;

/// Encodes a reply for OpenAI's Chat Completions API.
pub fn chat_stream(reply: &Reply, id: &str) -> String {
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
        "created": 1,
        "object": "chat.completion.chunk",
        "model": "scripted",
        "choices": [{"index": 0, "delta": delta, "finish_reason": finish}],
        "usage": {"prompt_tokens": 100, "completion_tokens": OUTPUT_TOKENS, "total_tokens": 100 + OUTPUT_TOKENS},
    });
    format!("data: {chunk}\n\ndata: [DONE]\n\n")
}

/// Encodes a reply for Anthropic's Messages API.
pub fn messages_stream(reply: &Reply, id: &str) -> String {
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
    let usage = json!({"input_tokens": 100, "output_tokens": OUTPUT_TOKENS});
    let message = json!({
        "id": format!("msg_{id}"),
        "type": "message",
        "role": "assistant",
        "model": "scripted",
        "content": [],
        "usage": usage,
    });
    named_events([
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
    ])
}

/// Encodes a reply for OpenAI's Responses API.
pub fn responses_stream(reply: &Reply, id: &str) -> String {
    let item = match reply {
        Reply::Say(text) => json!({
            "type": "message", "id": format!("msg_{id}"), "role": "assistant",
            "content": [{"type": "output_text", "text": text}],
        }),
        Reply::Call(name, args) => json!({
            "type": "function_call", "call_id": id, "arguments": args.to_string(),
            "name": name.rsplit('/').next(), "namespace": name.split_once('/').map(|(n, _)| n),
        }),
    };
    let usage = json!({"input_tokens": 100, "output_tokens": OUTPUT_TOKENS, "total_tokens": 100 + OUTPUT_TOKENS});
    named_events([
        ("response.created", json!({"response": {"id": id}})),
        ("response.output_item.done", json!({"item": item})),
        (
            "response.completed",
            json!({"response": {"id": id, "usage": usage}}),
        ),
    ])
}

/// Encodes a reply for Google's Gemini API.
pub fn gemini_stream(reply: &Reply, id: &str) -> String {
    let part = match reply {
        Reply::Say(text) => json!({"text": text}),
        Reply::Call(name, args) => json!({"functionCall": {"name": name, "args": args}}),
    };
    let chunk = json!({
        "responseId": id,
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": 100, "candidatesTokenCount": OUTPUT_TOKENS},
    });
    format!("data: {chunk}\n\n")
}

/// Encodes events whose name is both in the `event:` line and in the data's `type`.
fn named_events<const N: usize>(events: [(&str, Value); N]) -> String {
    let encode = |(event, mut data): (&str, Value)| {
        data["type"] = event.into();
        format!("event: {event}\ndata: {data}\n\n")
    };
    events.map(encode).concat()
}
