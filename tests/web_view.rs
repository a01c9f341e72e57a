//! Tests who may connect to `deja view`, and what it sends. `cargo xtask browser` tests the pages
//! in Chromium.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Stdio};

use serde_json::json;

use crate::support::{Claude, Home, Recording, SessionBuilder};

/// A running `deja view`, which is killed when this is dropped.
pub struct ViewServer {
    child: Child,
    pub host: String,
    /// The path of the printed URL, which includes the token.
    pub path: String,
}

impl ViewServer {
    pub fn start(home: &Home, args: &str) -> Self {
        let mut command = home.deja(&format!("view {args}"));
        let mut child = command
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let address = lines.next().unwrap().unwrap();
        let (host, path) = address["http://".len()..].split_once('/').unwrap();
        let (host, path) = (host.to_owned(), format!("/{path}"));
        Self { child, host, path }
    }

    /// Sends a request with the given `Host` header, which more header lines may follow. It
    /// returns the response from its status code on.
    pub fn request(&self, method: &str, path: &str, host: &str) -> String {
        let mut stream = TcpStream::connect(&self.host).unwrap();
        let request =
            format!("{method} {path} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n");
        stream.write_all(request.as_bytes()).unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        response["HTTP/1.1 ".len()..].to_owned()
    }

    pub fn get(&self, page: &str) -> String {
        self.request("GET", &format!("{}{page}", self.path), &self.host)
    }
}

impl Drop for ViewServer {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

pub fn home_with_session() -> Home {
    let home = Home::new();
    let mut session = Claude::new("aaaaaaaa-1111", "shop");
    session.turn("Why is the total wrong?", "It is **rounded** twice.");
    let edit =
        json!({"file_path": "{cwd}/cart.py", "old_string": "pass", "new_string": "return 1"});
    session.user("Fix it").tool("Edit", edit, "ok", false);
    session
        .bash("pytest", "\x1b[32m4 passed\x1b[0m")
        .save(&home);
    home
}

#[test]
fn only_this_host_with_the_current_token_may_read() {
    let home = home_with_session();
    let (server, other) = (
        ViewServer::start(&home, "--no-open"),
        ViewServer::start(&home, "--no-open"),
    );
    let (host, path) = (&server.host, &server.path);
    assert!(host.starts_with("127.0.0.1:"));
    for host in [host, "localhost:8000"] {
        assert!(
            server
                .request("GET", path, host)
                .contains("Why is the total wrong?")
        );
    }
    for (method, path, host, status) in [
        ("GET", "/", host.as_str(), "403"),
        ("GET", "/stats", host, "403"),
        ("GET", &other.path, host, "403"),
        ("GET", &format!("{}/", &path[..20]), host, "403"),
        ("GET", path, "rebound.example", "403"),
        ("GET", path, "127.0.0.1.rebound.example", "403"),
        ("POST", path, host, "405"),
        ("DELETE", path, host, "405"),
        ("GET", &format!("{path}../../etc/passwd"), host, "404"),
        ("GET", &format!("{path}session?id=ffff"), host, "404"),
    ] {
        let response = server.request(method, path, host);
        assert!(
            response.starts_with(status),
            "{method} {path} {host}: {response}"
        );
        assert!(!response.contains("total wrong"));
    }
}

#[test]
fn the_browser_gets_an_address_that_works_once_and_holds_no_token() {
    let mut home = home_with_session();
    let script = home.write("browser", "#!/bin/sh\necho \"$1\" > \"$HOME/opened\"\n");
    std::fs::set_permissions(&script, PermissionsExt::from_mode(0o755)).unwrap();
    home.command("mkfifo").arg("opened").status().unwrap();
    let server = ViewServer::start(home.set("BROWSER", script), "aaaa --turn 2");
    assert!(
        server
            .path
            .ends_with("/session?id=claude%3Aaaaaaaaa-1111&turn=2#turn-2")
    );
    let opened = home.read("opened");
    let ticket = opened
        .trim()
        .strip_prefix(&format!("http://{}", server.host))
        .unwrap();
    assert!(!server.path.starts_with(ticket));
    let ask = || server.request("GET", ticket, &server.host);
    assert!(ask().contains(&format!("Location: {}\r\n", server.path)));
    assert!(ask().starts_with("403"));
}

#[test]
fn pages_follow_the_history_while_the_server_runs() {
    let home = home_with_session();
    let server = ViewServer::start(&home, "--no-open");
    Claude::new("bbbbbbbb-2222", "blog")
        .turn("Add a feed", "Added.")
        .save(&home);
    assert!(server.get("projects").contains("Add a feed"));
    home.write(".config/deja/exclude", "blog\n");
    assert!(!server.get("").contains("Add a feed"));
    assert!(server.get("session?id=bbbbbbbb").starts_with("404"));
    home.write(".config/deja/config.toml", "[broken");
    let response = server.get("");
    assert!(response.starts_with("500") && response.contains("config.toml"));
}

#[test]
fn odd_parameters_break_nothing() {
    let home = home_with_session();
    let server = ViewServer::start(&home, "--no-open");
    for page in [
        "?q=%ff%00%22&limit=0&role=x&since=soon&project=%3Cb%3E&agent=%22",
        "stats?project=nothing",
        "session?id=aaaa&turn=0&message=0",
        "session?id=aaaa&turn=18446744073709551615&message=99&mark=%22%3E%3Cb%3E",
    ] {
        let response = server.get(page);
        assert!(response.starts_with("200"), "{page}: {response}");
        assert!(
            !response.contains("\"<b>") && !response.contains("\"><b>\""),
            "{page}"
        );
    }
    assert!(server.get("step?id=aaaa&turn=9").starts_with("404"));
}

#[test]
fn out_writes_the_whole_session_with_no_link_to_a_server() {
    let home = home_with_session();
    home.ok("view --out page.html aaaa")
        .has("Wrote ~/page.html");
    let page = home.read("page.html");
    let body = page.split_once("<body>").unwrap().1;
    for part in [
        "<strong>rounded</strong>",
        "<ins><span class=\"k\">return</span>",
        ">4 passed\n",
    ] {
        assert!(body.contains(part), "{part} is not in {body}");
    }
    assert!(!body.contains("data-lazy") && !body.contains(home.path("").to_str().unwrap()));
    assert!(
        body.split("href=\"")
            .skip(1)
            .all(|link| link.starts_with('#'))
    );
    assert_eq!(home.ok("view aaaa --out -").stdout, page);
}

#[test]
fn out_without_an_id_lists_sessions_but_not_what_was_said() {
    let home = Home::new();
    Recording::named("claude/basic").install(&home);
    let page = home.ok("view --out -");
    page.has("Most edited")
        .has("The cart total drops the cents.")
        .lacks("I will read the cart");
}

#[test]
fn impossible_requests_are_explained() {
    let home = home_with_session();
    home.run("view ffff").has("no session has the id");
    home.run("view aaaa --turn 3")
        .has("the session has 2 turns");
    home.run("view aaaa --out missing/page.html")
        .has("cannot write $HOME/missing/page.html");
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port();
    home.run(&format!("view --no-open --port {port}"))
        .has("cannot listen")
        .has("[exit 1]");
}
