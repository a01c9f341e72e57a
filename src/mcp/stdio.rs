//! One JSON message to a line. rmcp's own transport stays silent on a line that is not JSON,
//! where deja's callers are promised error -32700.

use std::io::{self, BufRead, Read, Write};

use rmcp::RoleServer;
use rmcp::service::{RxJsonRpcMessage, TxJsonRpcMessage};
use rmcp::transport::Transport;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::agents::repair_json;

const MAX_LINE: u64 = 4 << 20;

pub struct Stdio {
    incoming: mpsc::Receiver<RxJsonRpcMessage<RoleServer>>,
}

impl Stdio {
    pub fn new() -> Self {
        let (sender, incoming) = mpsc::channel(16);
        std::thread::spawn(move || -> io::Result<()> {
            let (mut input, mut line) = (io::stdin().lock(), Vec::new());
            while input.by_ref().take(MAX_LINE).read_until(b'\n', &mut line)? > 0 {
                if line.len() as u64 == MAX_LINE && !line.ends_with(b"\n") {
                    input.skip_until(b'\n')?;
                    refuse(Value::Null, -32600, "the message is larger than 4 MiB")?;
                } else if let Some(message) = decode(&line)? {
                    sender.blocking_send(message).map_err(io::Error::other)?;
                }
                line.clear();
            }
            Ok(())
        });
        Self { incoming }
    }
}

fn decode(line: &[u8]) -> io::Result<Option<RxJsonRpcMessage<RoleServer>>> {
    if line.trim_ascii().is_empty() {
        return Ok(None);
    }
    let mut message: Value =
        match serde_json::from_str(repair_json(line).trim_start_matches('\u{feff}')) {
            Ok(message) => message,
            Err(error) => {
                return refuse(Value::Null, -32700, &format!("not JSON: {error}")).map(|()| None);
            }
        };
    // Scripts send a bare `initialize`.
    if message["method"] == "initialize" {
        let mut params = json!({
            "protocolVersion": "2024-11-05", "capabilities": {}, "clientInfo": {"name": "", "version": ""},
        });
        for (name, value) in message["params"].as_object().into_iter().flatten() {
            params[name] = value.clone();
        }
        message["params"] = params;
    }
    let id = message["id"].clone();
    let is_notification = id.is_null() && message["method"].is_string();
    match serde_json::from_value(message) {
        Ok(message) => Ok(Some(message)),
        Err(_) if is_notification => Ok(None),
        Err(_) => refuse(id, -32600, "not a JSON-RPC request").map(|()| None),
    }
}

fn refuse(id: Value, code: i32, message: &str) -> io::Result<()> {
    write(&json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}}))
}

fn write(message: &impl serde::Serialize) -> io::Result<()> {
    io::stdout().write_all((serde_json::to_string(message)? + "\n").as_bytes())
}

impl Transport<RoleServer> for Stdio {
    type Error = io::Error;

    fn send(
        &mut self,
        message: TxJsonRpcMessage<RoleServer>,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        std::future::ready(write(&message))
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<RoleServer>> {
        self.incoming.recv().await
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}
