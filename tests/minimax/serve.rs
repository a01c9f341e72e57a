//! Tests the HTTP routes of `deja minimax serve`.

use std::thread;

use serde_json::{Value, json};

use super::panel_server::{BASE, PanelServer};
use super::{CONFIG, SignedInHome};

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
    assert!(panel.head.contains("connection: close"), "{}", panel.head);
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
fn a_status_that_began_before_a_claim_neither_shows_nor_caches_the_old_values() {
    let signed_in = SignedInHome::new();
    signed_in.write(CONFIG, "[minimax]\ncache_ms = 600000");
    let server = PanelServer::start(&signed_in);
    signed_in.mock.state().hold_queries = true;
    let overtaken = thread::scope(|scope| {
        let status = scope.spawn(|| server.get("status"));
        (signed_in.mock).wait_until(|state| !state.cloud_calls.is_empty());
        assert_eq!(server.json("POST", "signin/claim", "").0, 200);
        signed_in.mock.state().hold_queries = false;
        status.join().unwrap()
    });
    for status in [server.get("status"), overtaken] {
        assert_eq!(status["points"]["remaining"], 4199.7);
        assert_eq!(status["signin"]["claimedToday"], true);
    }
}

#[test]
fn each_part_of_the_status_is_fetched_by_itself() {
    let signed_in = SignedInHome::new();
    signed_in.write(CONFIG, "[minimax]\ncache_ms = 600000");
    let server = PanelServer::start(&signed_in);
    let calls = || signed_in.mock.state().cloud_calls.len();
    assert_eq!(server.get("status?part=account")["accountId"], "lin");
    assert_eq!(calls(), 0);
    let points = server.get("status?part=points")["points"].take();
    assert!(points["remaining"] == 3799.7 && calls() == 1);
    let checkin = server.get("status?part=signin")["signin"].take();
    assert!(checkin["claimableToday"] == true && calls() == 2);

    let whole = server.get("status");
    assert!(whole["points"] == points && whole["signin"] == checkin && calls() == 2);
    assert_eq!(server.json("GET", "status?part=token", "").0, 400);
    signed_in.remove(".minimax");
    assert_eq!(server.get("status?part=points")["signedIn"], false);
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
fn a_save_for_one_model_keeps_the_choices_for_all_others() {
    let signed_in = SignedInHome::new();
    let before = "[minimax]\nenabledModelIds = { retired = false } # mine\n\n\
                  [minimax.context_windows]\n# Costly\nretired = 9 # tokens\nMiniMax-M3 = 1000000\n";
    signed_in.write(CONFIG, before);
    let server = PanelServer::start(&signed_in);
    let save = |field: &str, model: Value, value: Value| {
        let body = json!({"field": field, "model": model, "value": value});
        server.json("POST", "__save", &body.to_string()).0
    };
    assert_eq!(save("enabledModelIds", json!(7), json!(false)), 400);
    assert_eq!(save("enabledModelIds", json!("a"), json!({})), 400);
    assert_eq!(
        save("useMaximumContextWindow", json!("a"), json!(true)),
        400
    );
    assert_eq!(signed_in.read(CONFIG), before);

    assert_eq!(
        save("enabledModelIds", json!("MiniMax-M2.7"), json!(false)),
        200
    );
    assert_eq!(
        save("contextWindows", json!("MiniMax-M3"), Value::Null),
        200
    );
    assert_eq!(
        save("imageOverrides", json!("MiniMax-M3"), json!("off")),
        200
    );
    insta::assert_snapshot!(signed_in.read(CONFIG), @r#"
    [minimax]
    enabledModelIds = { retired = false, "MiniMax-M2.7" = false } # mine
    image_overrides = { MiniMax-M3 = "off" }

    [minimax.context_windows]
    # Costly
    retired = 9 # tokens
    "#);

    thread::scope(|scope| {
        for number in 0..8 {
            scope.spawn(move || save("contextWindows", json!(format!("m{number}")), json!(77)));
        }
    });
    assert_eq!(signed_in.read(CONFIG).matches("= 77").count(), 8);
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
        "renew",
        "models",
        "save",
        "panel",
    ];
    let lines = keys.map(|key| format!("{key}Route = '/my/{key}'\n"));
    signed_in.write(CONFIG, format!("[minimax]\n{}", lines.concat()));
    let server = PanelServer::start(&signed_in);
    let statuses = keys.map(|key| server.send("GET", &format!("/my/{key}"), "", "").status);
    assert_eq!(statuses, [200, 200, 200, 200, 405, 405, 200, 405, 200]);
    assert_eq!(server.json("GET", "status", "").0, 404);
}
