//! Tests how deja finds and interprets the files of MiniMax Code's sign-in.
//!
//! Access tokens start with `mmoat_`, so output that lacks that text has not leaked one.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use minimax_mock::Client;
use serde_json::json;

use super::{CONFIG, SignedInHome};

#[test]
fn the_data_folder_is_found_wherever_a_release_keeps_it() {
    for data in [".local/share/minimax", ".minimax-code", ".mavis"] {
        let signed_in = SignedInHome::at(data, "en");
        assert_eq!(signed_in.token(), signed_in.client.access_token(), "{data}");
    }
    for variable in ["MINIMAX_DATA_DIR", "MAVIS_DATA_DIR"] {
        let mut signed_in = SignedInHome::at("elsewhere", "cn");
        signed_in.mkdir(".minimax");
        signed_in.home.set(variable, "~/elsewhere/");
        assert_eq!(signed_in.token(), signed_in.client.access_token());
    }
    let mut signed_in = SignedInHome::at(".minimax-work", "cn");
    signed_in.write(CONFIG, "[minimax]\ndata_dir = \"~/.minimax-work\"");
    signed_in.home.cd("shop");
    assert_eq!(signed_in.token(), signed_in.client.access_token());
}

#[test]
fn the_region_is_the_chosen_one_or_else_the_one_that_is_signed_in() {
    let mut signed_in = SignedInHome::at(".minimax", "cn");
    let global = Client::sign_in(&signed_in.mock, &signed_in.path(".minimax"), "en");
    let (cn, en) = (signed_in.client.access_token(), global.access_token());
    assert_eq!(signed_in.token(), cn);
    let preferences = r#"{"version": 1, "regions": {"prod": "en"}}"#;
    signed_in.write(".minimax/preferences/mcode-region.json", preferences);
    assert_eq!(signed_in.token(), en);
    assert_eq!(signed_in.json("minimax status --json")["region"], "en");
    global.edit("auth-state.json", |s| s["status"] = "anonymous".into());
    assert_eq!(signed_in.token(), cn);
    signed_in.write(CONFIG, "[minimax]\nregion = \"EN\"");
    signed_in.run("minimax token").has("signed out");
    signed_in.home.set("MAVIS_REGION", "cn");
    assert_eq!(signed_in.token(), cn);
}

#[test]
fn the_record_of_a_moved_home_is_used_only_when_its_file_is_named() {
    let signed_in = SignedInHome::at("windows/.minimax", "en");
    signed_in.client.expire_in(-1);
    fs::rename(
        signed_in.path("windows/.minimax"),
        signed_in.path(".minimax"),
    )
    .unwrap();
    signed_in.run("minimax token").has("made in another folder");

    fs::rename(
        signed_in.path(".minimax/auth/prod/en/mcode-public"),
        signed_in.path("mounted"),
    )
    .unwrap();
    signed_in.write(CONFIG, "[minimax]\nauthFile = \"mounted/auth.json\"");
    assert_eq!(signed_in.json("minimax status --json")["region"], "en");
    let client = Client {
        folder: signed_in.path("mounted"),
        key: signed_in.client.key.clone(),
    };
    // The mock signs in at generation 4, so this shows that the token was renewed once.
    assert_eq!(client.credential().unwrap()["generation"], 5);
}

#[test]
fn a_sign_in_that_cannot_be_used_gives_its_reason_and_is_left_alone() {
    type Damage = fn(&SignedInHome, &std::path::Path);
    fn state(signed_in: &SignedInHome, field: &str, value: &str) {
        (signed_in.client).edit("auth-state.json", |state| state[field] = value.into());
    }
    let cases: [(&str, Damage); 10] = [
        ("there is no ", |signed_in, file| signed_in.remove(file)),
        ("is not JSON", |_, file| {
            fs::write(file, r#"{"mmoat_"#).unwrap()
        }),
        ("has no records", |_, file| {
            fs::write(file, r#"{"records": ["mmoat_"]}"#).unwrap()
        }),
        ("at most 1 MiB", |_, file| {
            fs::write(file, " ".repeat(2 << 20)).unwrap()
        }),
        ("holds no token", |signed_in, _| {
            signed_in.client.edit_record(|r| *r = json!("mmoat_"))
        }),
        ("newer format", |signed_in, _| {
            signed_in
                .client
                .edit("auth.json", |a| a["schemaVersion"] = 2.into())
        }),
        ("status `logout_pending`", |signed_in, _| {
            state(signed_in, "status", "logout_pending")
        }),
        ("keyring", |signed_in, _| {
            state(signed_in, "storeKind", "os-keyring")
        }),
        ("other users can write", |_, file| {
            fs::set_permissions(file, Permissions::from_mode(0o666)).unwrap()
        }),
        ("it is a link", |signed_in, file| {
            fs::rename(file, signed_in.path("real.json")).unwrap();
            symlink(signed_in.path("real.json"), file).unwrap();
        }),
    ];
    for (reason, damage) in cases {
        let signed_in = SignedInHome::due_for_renewal();
        damage(&signed_in, &signed_in.client.folder.join("auth.json"));
        let before = signed_in.files("");
        let output = signed_in.run("minimax token");
        output.has(reason).has("[exit 1]").lacks("mmoat_");
        let status = signed_in.ok("minimax status --json");
        status
            .has(reason)
            .has(r#""signedIn": false"#)
            .lacks("mmoat_");
        assert_eq!(signed_in.files(""), before);
        assert_eq!(signed_in.mock.state().grant_requests, 0);
    }
}

#[test]
fn a_file_saved_on_windows_or_with_no_state_beside_it_is_renewed() {
    let signed_in = SignedInHome::due_for_renewal();
    let file = signed_in.client.folder.join("auth.json");
    fs::write(
        &file,
        format!("\u{feff}{}", signed_in.read(&file).replace('\n', "\r\n")),
    )
    .unwrap();
    signed_in.remove(signed_in.client.folder.join("auth-state.json"));
    assert_eq!(signed_in.token(), "mmoat_mock2x");
    signed_in.assert_signed_in();
}

#[test]
fn with_no_refresh_token_the_access_token_serves_while_it_lasts() {
    let signed_in = SignedInHome::due_for_renewal();
    (signed_in.client).edit_record(|record| record["refreshToken"] = "".into());
    assert_eq!(signed_in.token(), signed_in.client.access_token());
    signed_in
        .ok("minimax status")
        .has("no refresh token: sign in again");
    signed_in.client.expire_in(-1);
    signed_in
        .run("minimax token")
        .has("no refresh token")
        .has("[exit 1]");
}

#[test]
fn no_other_command_opens_the_credential_files() {
    let signed_in = SignedInHome::new();
    let files = signed_in.files(&signed_in.client.folder);
    let long_ago = std::time::UNIX_EPOCH;
    let was_read =
        |file: &std::path::PathBuf| file.metadata().unwrap().accessed().unwrap() > long_ago;
    for file in &files {
        let times = fs::FileTimes::new().set_accessed(long_ago);
        fs::File::open(file).unwrap().set_times(times).unwrap();
    }
    for command in [
        "snapshot",
        "sources",
        "doctor",
        "search token",
        "install dsh-minimax",
        "uninstall --all",
    ] {
        signed_in.run(command);
        assert!(!files.iter().any(was_read), "{command}");
    }
}

#[test]
fn a_bad_setting_is_named() {
    let mut signed_in = SignedInHome::new();
    for (setting, complaint) in [
        (
            "base_url = 'http://gateway.test'",
            "minimax.base_url: it must start with https://",
        ),
        (
            "cloudBaseUrl = 7",
            "minimax.cloud_base_url must be a string",
        ),
        ("region = 'eu'", r#"minimax.region must be "cn" or "en""#),
        ("cache_ms = -1", "minimax.cache_ms must be a whole number"),
        (
            "panel_route = '/</script>'",
            "minimax.panel_route must be a path such as",
        ),
        (
            "panel_route = '//other'",
            "minimax.panel_route must be a path such as",
        ),
        (
            "save_route = '/a'\npanel_route = '/a'",
            "is the path of another route",
        ),
        (
            "enabled_model_ids = { MiniMax-M2.7 = false }",
            "model ids in quotes",
        ),
    ] {
        signed_in.write(CONFIG, format!("[minimax]\n{setting}"));
        signed_in
            .run("minimax models")
            .has(complaint)
            .has("[exit 1]");
    }
    signed_in.remove(CONFIG);
    signed_in.home.set("DEJA_MINIMAX_LLM_URL", "127.0.0.1");
    signed_in
        .run("minimax models")
        .has("cannot use DEJA_MINIMAX_LLM_URL");
}
