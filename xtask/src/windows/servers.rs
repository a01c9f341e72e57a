//! Checks the MCP server and the web view of the Windows build.

use std::io::Write;
use std::net::TcpStream;

use anyhow::{Context, Result};
use serde_json::json;

use super::checks::{ROUNDING, expect_in, wait_until};
use super::machine::Machine;

const URL_FILE: &str = "~/url.txt";

pub fn search_over_mcp(windows: &Machine) -> Result<()> {
    let params = json!({"name": "deja_search", "arguments": {"q": "invoice total"}});
    let request = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
    windows.write("~/request.json", &format!("{request}\r\n"))?;
    let reply = windows.run_in_cmd("~", &["deja mcp < request.json"])?;
    expect_in(&reply, ROUNDING)
}

pub fn read_in_web_view(windows: &Machine) -> Result<()> {
    let mut server = windows.start_deja("view --no-open", URL_FILE)?;
    let result = read_pages(windows);
    server.kill()?;
    server.wait()?;
    result
}

fn read_pages(windows: &Machine) -> Result<()> {
    let has_url = || windows.read(URL_FILE).is_ok_and(|url| url.ends_with('\n'));
    wait_until("the server has printed its URL", has_url)?;
    let url = windows.read(URL_FILE)?;
    let address = url.trim().trim_start_matches("http://");
    let (host, root) = address.split_once('/').context("the URL has no token")?;
    let get = |page: &str| {
        let mut stream = TcpStream::connect(host)?;
        write!(stream, "GET /{root}{page} HTTP/1.0\r\nHost: {host}\r\n\r\n")?;
        std::io::read_to_string(stream)
    };
    expect_in(&get("sessions?q=invoice")?, "aaaa1111")?;
    expect_in(&get("session?id=claude:aaaa1111")?, ROUNDING)?;
    // The running server must not keep the index from being replaced.
    windows.deja("~", "snapshot --rebuild")?;
    expect_in(&get("sessions?q=ledger")?, "bbbb2222")
}
