//! Runs `deja minimax serve` for a test, and sends it requests.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Child;

use serde_json::Value;

use super::SignedInHome;

pub const BASE: &str = "/plugins/dsh-minimax-connect";

/// A running `deja minimax serve`, which is killed when this is dropped.
pub struct PanelServer {
    child: Child,
    address: String,
}

pub struct HttpResponse {
    pub status: u16,
    pub head: String,
    pub body: String,
}

impl PanelServer {
    pub(super) fn start(signed_in: &SignedInHome) -> Self {
        let mut child = signed_in.spawn("minimax serve");
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let url = lines.next().unwrap().unwrap();
        let address = url.split('/').nth(2).unwrap().to_owned();
        assert!(address.starts_with("127.0.0.1:"));
        Self { child, address }
    }

    /// Sends a raw request, and asserts that the response contains no token.
    pub fn send(&self, method: &str, path: &str, headers: &str, body: &str) -> HttpResponse {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        let host = match headers.contains("Host:") {
            true => String::new(),
            false => format!("Host: {}\r\n", self.address),
        };
        let length = format!("Content-Length: {}\r\n", body.len());
        let request = format!("{method} {path} HTTP/1.0\r\n{host}{length}{headers}\r\n{body}");
        stream.write_all(request.as_bytes()).unwrap();
        let mut text = String::new();
        stream.read_to_string(&mut text).unwrap();
        let (head, body) = text.split_once("\r\n\r\n").unwrap();
        assert!(!text.contains("mmoat_") && !text.contains("mmort_"));
        HttpResponse {
            status: head[9..12].parse().unwrap(),
            head: head.to_owned(),
            body: body.to_owned(),
        }
    }

    pub fn json(&self, method: &str, route: &str, body: &str) -> (u16, Value) {
        let answer = self.send(method, &format!("{BASE}/{route}"), "", body);
        (answer.status, serde_json::from_str(&answer.body).unwrap())
    }

    #[track_caller]
    pub fn get(&self, route: &str) -> Value {
        let (status, body) = self.json("GET", route, "");
        assert_eq!(status, 200, "{body}");
        body
    }
}

impl Drop for PanelServer {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}
