//! Which files deja reads, and what it makes of them.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use minimax_mock::Client;
use serde_json::json;

use super::{CONFIG, World};

#[test]
fn the_data_folder_is_found_wherever_a_release_keeps_it() {
    for data in [".local/share/minimax", ".minimax-code", ".mavis"] {
        let world = World::at(data, "en");
        assert_eq!(world.token(), world.client.access_token(), "{data}");
    }
    for variable in ["MINIMAX_DATA_DIR", "MAVIS_DATA_DIR"] {
        let mut world = World::at("elsewhere", "cn");
        world.mkdir(".minimax");
        world.home.set(variable, "~/elsewhere/");
        assert_eq!(world.token(), world.client.access_token());
    }
    let mut world = World::at(".minimax-work", "cn");
    world.write(CONFIG, "[minimax]\ndata_dir = \"~/.minimax-work\"");
    world.home.cd("shop");
    assert_eq!(world.token(), world.client.access_token());
}

#[test]
fn the_region_is_the_chosen_one_or_else_the_one_that_is_signed_in() {
    let mut world = World::at(".minimax", "cn");
    let global = Client::sign_in(&world.mock, &world.path(".minimax"), "en");
    let (cn, en) = (world.client.access_token(), global.access_token());
    assert_eq!(world.token(), cn);
    let preferences = r#"{"version": 1, "regions": {"prod": "en"}}"#;
    world.write(".minimax/preferences/mcode-region.json", preferences);
    assert_eq!(world.token(), en);
    assert_eq!(world.json("minimax status --json")["region"], "en");
    global.edit("auth-state.json", |s| s["status"] = "anonymous".into());
    assert_eq!(world.token(), cn);
    world.write(CONFIG, "[minimax]\nregion = \"EN\"");
    world.run("minimax token").has("signed out");
    world.home.set("MAVIS_REGION", "cn");
    assert_eq!(world.token(), cn);
}

#[test]
fn the_record_of_a_moved_home_is_used_only_when_its_file_is_named() {
    let world = World::at("windows/.minimax", "en");
    world.client.expire_in(-1);
    fs::rename(world.path("windows/.minimax"), world.path(".minimax")).unwrap();
    world.run("minimax token").has("made in another folder");

    fs::rename(
        world.path(".minimax/auth/prod/en/mcode-public"),
        world.path("mounted"),
    )
    .unwrap();
    world.write(CONFIG, "[minimax]\nauthFile = \"mounted/auth.json\"");
    assert_eq!(world.json("minimax status --json")["region"], "en");
    let client = Client {
        folder: world.path("mounted"),
        key: world.client.key.clone(),
    };
    assert_eq!(client.credential().unwrap()["generation"], 5);
}

#[test]
fn a_sign_in_that_cannot_be_used_gives_its_reason_and_is_left_alone() {
    type Damage = fn(&World, &std::path::Path);
    fn state(world: &World, field: &str, value: &str) {
        (world.client).edit("auth-state.json", |state| state[field] = value.into());
    }
    let cases: [(&str, Damage); 10] = [
        ("there is no ", |world, file| world.remove(file)),
        ("is not JSON", |_, file| {
            fs::write(file, r#"{"mmoat_"#).unwrap()
        }),
        ("has no records", |_, file| {
            fs::write(file, r#"{"records": ["mmoat_"]}"#).unwrap()
        }),
        ("at most 1 MiB", |_, file| {
            fs::write(file, " ".repeat(2 << 20)).unwrap()
        }),
        ("holds no token", |world, _| {
            world.client.edit_record(|r| *r = json!("mmoat_"))
        }),
        ("newer format", |world, _| {
            world
                .client
                .edit("auth.json", |a| a["schemaVersion"] = 2.into())
        }),
        ("status `logout_pending`", |world, _| {
            state(world, "status", "logout_pending")
        }),
        ("keyring", |world, _| {
            state(world, "storeKind", "os-keyring")
        }),
        ("other users can write", |_, file| {
            fs::set_permissions(file, Permissions::from_mode(0o666)).unwrap()
        }),
        ("it is a link", |world, file| {
            fs::rename(file, world.path("real.json")).unwrap();
            symlink(world.path("real.json"), file).unwrap();
        }),
    ];
    for (reason, damage) in cases {
        let world = World::due();
        damage(&world, &world.client.folder.join("auth.json"));
        let before = world.files("");
        let output = world.run("minimax token");
        output.has(reason).has("[exit 1]").lacks("mmoat_");
        let status = world.ok("minimax status --json");
        status
            .has(reason)
            .has(r#""signedIn": false"#)
            .lacks("mmoat_");
        assert_eq!(world.files(""), before);
        assert_eq!(world.mock.state().grant_requests, 0);
    }
}

#[test]
fn a_file_saved_on_windows_or_with_no_state_beside_it_is_renewed() {
    let world = World::due();
    let file = world.client.folder.join("auth.json");
    fs::write(
        &file,
        format!("\u{feff}{}", world.read(&file).replace('\n', "\r\n")),
    )
    .unwrap();
    world.remove(world.client.folder.join("auth-state.json"));
    assert_eq!(world.token(), "mmoat_mock2x");
    world.assert_signed_in();
}

#[test]
fn with_no_refresh_token_the_access_token_serves_while_it_lasts() {
    let world = World::due();
    (world.client).edit_record(|record| record["refreshToken"] = "".into());
    assert_eq!(world.token(), world.client.access_token());
    world
        .ok("minimax status")
        .has("no refresh token: sign in again");
    world.client.expire_in(-1);
    world
        .run("minimax token")
        .has("no refresh token")
        .has("[exit 1]");
}

#[test]
fn no_other_command_opens_the_credential_files() {
    let world = World::new();
    let files = world.files(&world.client.folder);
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
        world.run(command);
        assert!(!files.iter().any(was_read), "{command}");
    }
}

#[test]
fn a_bad_setting_is_named() {
    let mut world = World::new();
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
        world.write(CONFIG, format!("[minimax]\n{setting}"));
        world.run("minimax models").has(complaint).has("[exit 1]");
    }
    world.remove(CONFIG);
    world.home.set("DEJA_MINIMAX_LLM_URL", "127.0.0.1");
    world
        .run("minimax models")
        .has("cannot use DEJA_MINIMAX_LLM_URL");
}
