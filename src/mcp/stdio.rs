//! The MCP transport: one JSON-RPC message per line on standard input and output.
//!
//! rmcp's own transport ignores a line that is not JSON, whereas deja replies with a parse error.

use std::io::{self, BufRead, Read, Write};

use rmcp::RoleServer;
use rmcp::service::{RxJsonRpcMessage, TxJsonRpcMessage};
use rmcp::transport::Transport;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::agents::repair_json;

const MAX_LINE_BYTES: u64 = 4 << 20;
/// How many decoded messages may wait for the server.
const QUEUE_LENGTH: usize = 16;

// These error codes are defined by JSON-RPC 2.0.
const PARSE_ERROR: i32 = -32700;
const INVALID_REQUEST: i32 = -32600;

type IncomingMessage = RxJsonRpcMessage<RoleServer>;

/// Receives messages from a thread that reads standard input, and sends them on standard output.
pub struct StdioTransport {
    incoming: mpsc::Receiver<IncomingMessage>,
}

impl StdioTransport {
    pub fn new() -> Self {
        let (sender, incoming) = mpsc::channel(QUEUE_LENGTH);
        std::thread::spawn(move || read_messages(&sender));
        Self { incoming }
    }
}

/// Passes each valid message on standard input to `sender`, until the input ends.
fn read_messages(sender: &mpsc::Sender<IncomingMessage>) -> io::Result<()> {
    let mut input = io::stdin().lock();
    let mut line = Vec::new();
    while input
        .by_ref()
        .take(MAX_LINE_BYTES)
        .read_until(b'\n', &mut line)?
        > 0
    {
        let is_too_long = line.len() as u64 == MAX_LINE_BYTES && !line.ends_with(b"\n");
        if is_too_long {
            input.skip_until(b'\n')?;
            write_error(
                Value::Null,
                INVALID_REQUEST,
                "the message is larger than 4 MiB",
            )?;
        } else if let Some(message) = decode_line(&line)? {
            sender.blocking_send(message).map_err(io::Error::other)?;
        }
        line.clear();
    }
    Ok(())
}

/// Returns the message on a line. For an invalid one it writes an error reply and returns `None`,
/// except that a notification never gets a reply.
fn decode_line(line: &[u8]) -> io::Result<Option<IncomingMessage>> {
    if line.trim_ascii().is_empty() {
        return Ok(None);
    }
    let text = repair_json(line);
    let mut message: Value = match serde_json::from_str(text.trim_start_matches('\u{feff}')) {
        Ok(message) => message,
        Err(error) => {
            write_error(Value::Null, PARSE_ERROR, &format!("not JSON: {error}"))?;
            return Ok(None);
        }
    };
    if message["method"] == "initialize" {
        message["params"] = with_initialize_defaults(&message["params"]);
    }
    let id = message["id"].clone();
    let is_notification = id.is_null() && message["method"].is_string();
    let decoded = serde_json::from_value(message).ok();
    if decoded.is_none() && !is_notification {
        write_error(id, INVALID_REQUEST, "not a JSON-RPC request")?;
    }
    Ok(decoded)
}

/// Fills in the required parameters of `initialize`, which scripts often leave out.
fn with_initialize_defaults(given: &Value) -> Value {
    let mut params = json!({
        "protocolVersion": "2024-11-05",
        "capabilities": {},
        "clientInfo": {"name": "", "version": ""},
    });
    for (name, value) in given.as_object().into_iter().flatten() {
        params[name] = value.clone();
    }
    params
}

fn write_error(id: Value, code: i32, message: &str) -> io::Result<()> {
    write_message(&json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}}))
}

/// Writes a message in a single call, so that the two threads that write cannot interleave.
fn write_message(message: &impl serde::Serialize) -> io::Result<()> {
    io::stdout().write_all((serde_json::to_string(message)? + "\n").as_bytes())
}

impl Transport<RoleServer> for StdioTransport {
    type Error = io::Error;

    fn send(
        &mut self,
        message: TxJsonRpcMessage<RoleServer>,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        std::future::ready(write_message(&message))
    }

    async fn receive(&mut self) -> Option<IncomingMessage> {
        self.incoming.recv().await
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}
