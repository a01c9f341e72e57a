//! Tests the codes by which the settings card explains a failure in the user's language.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::panel_server::{BASE, PanelServer};
use super::{CONFIG, SignedInHome};

#[test]
fn being_signed_out_names_the_step_before_the_reason() {
    let signed_in = SignedInHome::new();
    signed_in.remove(".minimax");
    let status = signed_in.json("minimax status --json");
    let step = "sign in to MiniMax Code, in its app or with `mcode login`: there is no /";
    assert!(status["reason"].as_str().unwrap().starts_with(step));
    assert_eq!(status["problem"]["code"], "signed_out");
}

#[test]
fn each_reason_for_being_signed_out_has_its_code() {
    type Damage = fn(&minimax_mock::Client);
    let cases: [(&str, Damage); 6] = [
        ("sign_in_in_keyring", |client| {
            client.edit("auth-state.json", |s| s["storeKind"] = "os-keyring".into())
        }),
        ("sign_in_moved", |client| {
            client.edit("auth.json", |all| all["records"] = json!({"other": {}}))
        }),
        ("sign_in_not_private", |client| {
            let file = client.folder.join("auth.json");
            fs::set_permissions(file, Permissions::from_mode(0o666)).unwrap()
        }),
        ("sign_in_too_new", |client| {
            client.edit("auth.json", |all| all["schemaVersion"] = 2.into())
        }),
        ("sign_in_unreadable", |client| {
            client.write("auth.json", &json!([]))
        }),
        ("no_refresh_token", |client| {
            client.edit_record(|record| record["refreshToken"] = "".into());
            client.expire_in(-1);
        }),
    ];
    for (code, damage) in cases {
        let signed_in = SignedInHome::new();
        damage(&signed_in.client);
        let server = PanelServer::start(&signed_in);
        for route in ["status", "status?part=account", "usage"] {
            assert_eq!(server.get(route)["problem"]["code"], code, "{route}");
        }
    }
}

#[test]
fn failures_of_minimax_and_of_the_model_list_have_their_codes() {
    let signed_in = SignedInHome::new();
    let server = PanelServer::start(&signed_in);
    let code_of = |route| server.json("GET", route, "").1["problem"]["code"].take();
    for (reply, code) in [
        ((500, json!({})), "service_error"),
        ((200, json!("a portal")), "bad_reply"),
    ] {
        signed_in.mock.state().refuse_cloud = Some(reply);
        assert_eq!([code_of("usage"), code_of("checkin")], [code, code]);
    }
    assert_eq!(code_of("models"), "models_file_missing");
    for (text, code) in [
        ("a: [", "models_file_unreadable"),
        ("a: 1", "models_file_empty"),
    ] {
        signed_in.write(".minimax/config.yaml", text);
        assert_eq!(code_of("models"), code);
    }
}

#[test]
fn with_a_bad_setting_the_page_still_loads_and_its_requests_name_the_setting() {
    let signed_in = SignedInHome::new();
    let server = PanelServer::start(&signed_in);
    for (line, setting) in [
        ("region = 'eu'", json!("minimax.region")),
        ("cacheMs = -1", json!("minimax.cache_ms")),
        ("base_url = 'x'", json!("minimax.base_url")),
        ("save_route = 'x'", json!("minimax.save_route")),
        ("image_overrides = 1", json!("minimax.image_overrides")),
        ("time_zone = 'Mars'", json!("minimax.time_zone")),
        ("region = ", json!(null)),
    ] {
        signed_in.write(CONFIG, format!("[minimax]\n{line}"));
        let page = server.send("GET", &format!("{BASE}/panel"), "", "");
        assert!(
            page.status == 200 && page.head.contains("text/html"),
            "{line}"
        );
        let problem = server.json("GET", "checkin", "").1["problem"].take();
        let code = if setting.is_null() {
            "settings_unreadable"
        } else {
            "bad_setting"
        };
        assert!(
            problem["code"] == code && problem["setting"] == setting,
            "{problem}"
        );
        assert_eq!(problem["file"], format!("~/{CONFIG}"));
        assert_eq!(
            signed_in.json("minimax routes")["panel"],
            format!("{BASE}/panel")
        );
    }

    // A page that was moved is found even if the file that says so cannot be read.
    for text in ["region = 'eu'", "oops"] {
        signed_in.write(CONFIG, format!("[minimax]\npanel_route = '/mine'\n{text}"));
        let page = server.send("GET", "/mine", "Accept: text/html\r\n", "");
        assert!(page.status == 200 && page.head.contains("text/html"));
    }
}
