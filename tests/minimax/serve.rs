//! Tests the HTTP routes of `deja minimax serve`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Child;

use serde_json::{Value, json};

use super::{CONFIG, SignedInHome};

const BASE: &str = "/plugins/dsh-minimax-connect";

/// A running `deja minimax serve`, which is killed when this is dropped.
struct PanelServer {
    child: Child,
    address: String,
}

struct HttpResponse {
    status: u16,
    head: String,
    body: String,
}

impl PanelServer {
    fn start(signed_in: &SignedInHome) -> Self {
        let mut child = signed_in.spawn("minimax serve");
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let url = lines.next().unwrap().unwrap();
        let address = url.split('/').nth(2).unwrap().to_owned();
        assert!(address.starts_with("127.0.0.1:"));
        Self { child, address }
    }

    /// Sends a raw request, and asserts that the response contains no token.
    fn send(&self, method: &str, path: &str, headers: &str, body: &str) -> HttpResponse {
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

    fn json(&self, method: &str, route: &str, body: &str) -> (u16, Value) {
        let answer = self.send(method, &format!("{BASE}/{route}"), "", body);
        (answer.status, serde_json::from_str(&answer.body).unwrap())
    }

    #[track_caller]
    fn get(&self, route: &str) -> Value {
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

#[test]
fn the_routes_answer_as_the_commands_do() {
    let signed_in = SignedInHome::new();
    let server = PanelServer::start(&signed_in);
    for route in ["status", "usage", "checkin", "models"] {
        let printed = signed_in.json(&format!("minimax {route} --json"));
        assert_eq!(server.get(&format!("{route}?refresh=1")), printed);
    }
    let raw = server.get("signin");
    assert!(raw["signedIn"] == true && raw["data"]["days"][6]["bonus_points"] == 600);

    let panel = server.send("GET", &format!("{BASE}/panel"), "", "");
    assert!(panel.head.contains("default-src 'none'"), "{}", panel.head);
    assert!(
        panel
            .body
            .contains(&format!(r#""claim":"{BASE}/signin/claim""#))
    );
    assert_eq!(server.send("GET", "/", "", "").status, 302);
    assert_eq!(server.json("GET", "token", "").0, 404);
    assert_eq!(server.json("GET", "signin/claim", "").0, 405);
    assert_eq!(server.json("POST", "status", "").0, 405);
}

#[test]
fn the_server_renews_unasked() {
    let signed_in = SignedInHome::due_for_renewal();
    let _server = PanelServer::start(&signed_in);
    signed_in.mock.wait_until(|state| state.grants == 1);
    assert_eq!(signed_in.token(), "mmoat_mock2x");
    signed_in.assert_signed_in();
}

#[test]
fn status_is_cached_until_a_claim() {
    let signed_in = SignedInHome::new();
    signed_in.write(CONFIG, "[minimax]\ncache_ms = 600000");
    let server = PanelServer::start(&signed_in);
    let remaining = || server.get("status")["points"]["remaining"].clone();
    assert_eq!([remaining(), remaining()], [3799.7; 2]);
    assert_eq!(signed_in.mock.state().cloud_calls.len(), 2);

    let (status, claim) = server.json("POST", "signin/claim", "");
    assert!(status == 200 && claim["ok"] == true && claim["data"]["points"] == 400);
    assert_eq!(remaining(), 4199.7);
    signed_in.mock.state().rows.clear();
    signed_in.write(CONFIG, "[minimax]\ncache_ms = 0");
    assert_eq!(remaining(), 0.0);
}

#[test]
fn failures_have_their_own_statuses() {
    let signed_in = SignedInHome::new();
    let server = PanelServer::start(&signed_in);
    signed_in.mock.state().today = 4;
    let (status, claim) = server.json("POST", "signin/claim", "");
    assert!(status == 502 && claim["ok"] == false && claim["code"] == 1_406_010_001);
    signed_in.mock.state().refuse_cloud = Some((500, json!({})));
    assert_eq!(server.json("GET", "usage", "").0, 502);

    signed_in.remove(".minimax");
    for route in ["status", "usage", "checkin", "signin"] {
        assert_eq!(server.get(route)["signedIn"], false);
    }
    assert_eq!(server.json("POST", "signin/claim", "").0, 502);
}

#[test]
fn other_sites_and_other_hosts_are_refused() {
    let signed_in = SignedInHome::new();
    let server = PanelServer::start(&signed_in);
    let claim = |header: &str| {
        let path = format!("{BASE}/signin/claim");
        (server.send("POST", &path, &format!("{header}\r\n"), "")).status
    };
    for header in [
        "Host: rebound.test",
        "Host: 127.0.0.1.rebound.test:80",
        "Host: rebound.test\r\nOrigin: http://rebound.test",
        "Origin: https://other.test",
        "Origin: http://127.0.0.1:1",
        "Origin: null",
        "Sec-Fetch-Site: cross-site",
        "Sec-Fetch-Site: same-site",
    ] {
        assert_eq!(claim(header), 403, "{header}");
    }
    assert!(signed_in.mock.state().cloud_calls.is_empty());
    let own = "Host: localhost:9\r\nOrigin: http://localhost:9\r\nSec-Fetch-Site: same-origin";
    assert_eq!(claim(own), 200);
}

#[test]
fn a_remote_peer_of_dsh_is_refused() {
    let signed_in = SignedInHome::new();
    for (peer, status) in [("192.0.2.7", 403), ("::ffff:127.0.0.1", 200), ("::1", 200)] {
        let (url, headers) = (format!("{BASE}/models"), json!({"host": "localhost"}));
        let request =
            json!({"peer": peer, "method": "GET", "url": url, "headers": headers, "body": ""});
        let answer = signed_in
            .pipe("minimax request", request.to_string())
            .json();
        assert_eq!(answer["status"], status, "{peer}");
    }
}

#[test]
fn a_save_changes_one_field_of_the_users_settings() {
    let signed_in = SignedInHome::new();
    let before = "# mine\r\n[minimax]\r\nuseMaximumContextWindow = false # costly\r\n\r\n[index]\r\nedits = false\r\n";
    let real = signed_in.write("dotfiles/deja.toml", before);
    let link = signed_in.mkdir(".config/deja").join("config.toml");
    std::os::unix::fs::symlink(&real, link).unwrap();
    let server = PanelServer::start(&signed_in);
    let save = |field: &str, value: Value| {
        let body = json!({"field": field, "value": value});
        server.json("POST", "__save", &body.to_string())
    };

    assert_eq!(save("baseUrl", json!("https://other.test")).0, 400);
    assert_eq!(save("imageOverrides", json!({"a": "maybe"})).0, 400);
    assert_eq!(
        save("enabledModelIds", json!({"a".repeat(70_000): true})).0,
        413
    );
    assert_eq!(server.json("POST", "__save", "{").0, 400);
    assert_eq!(signed_in.read(&real), before);

    let saved = save("useMaximumContextWindow", json!(true));
    assert_eq!(saved, (200, json!({"ok": true, "value": true})));
    save("enabledModelIds", json!({"MiniMax-M2.7": false}));
    let after = "true # costly\r\nenabled_model_ids = { \"MiniMax-M2.7\" = false }";
    assert_eq!(
        signed_in.read(&real),
        before.replace("false # costly", after)
    );
    let roster = server.get("models");
    assert!(roster["activeCount"] == 3 && roster["models"][0]["contextWindow"] == 1_000_000);
}

#[test]
fn each_route_can_be_moved() {
    let signed_in = SignedInHome::new();
    let keys = [
        "status",
        "usage",
        "checkin",
        "signinStatus",
        "claim",
        "models",
        "save",
        "panel",
    ];
    let lines = keys.map(|key| format!("{key}Route = '/my/{key}'\n"));
    signed_in.write(CONFIG, format!("[minimax]\n{}", lines.concat()));
    let server = PanelServer::start(&signed_in);
    let statuses = keys.map(|key| server.send("GET", &format!("/my/{key}"), "", "").status);
    assert_eq!(statuses, [200, 200, 200, 200, 405, 200, 405, 200]);
    assert_eq!(server.json("GET", "status", "").0, 404);
}
