//! Checks that the Windows build renews MiniMax Code's sign-in, against the mock.

use anyhow::{Result, ensure};
use minimax_mock::{Client, Mock, now_ms};
use serde_json::{Value, json};

use super::checks::expect;
use super::machine::Machine;

const UNUSED_PROCESS_ID: u32 = 999_996;

pub fn renew_sign_in(windows: &Machine) -> Result<()> {
    let mock = Mock::start();
    let auth_path = windows.own_path("~/.minimax/auth");
    let client = Client::sign_in_known_as(&mock, &windows.path("~/.minimax"), &auth_path, "cn");
    let variables = mock
        .variables()
        .map(|(name, url)| format!("set {name}={url}"));
    let run = |line: &str| {
        let lines = variables.iter().map(String::as_str).chain([line]);
        windows.run_in_cmd("~", &Vec::from_iter(lines))
    };

    let old_token = client.access_token();
    client.expire_in(-1);
    let token = run("deja minimax token")?;
    ensure!(token.trim() != old_token, "the token was not renewed");
    expect(&json!(token.trim()), json!(mock.state().access_token))?;
    expect(&client.record()["accessToken"], json!(token.trim()))?;
    expect(&client.state()["status"], json!("authenticated"))?;
    ensure!(!client.lock().exists(), "the lock is still there");

    // A process that is killed during a renewal leaves this lock and this state behind.
    client.expire_in(-1);
    std::fs::create_dir(client.lock())?;
    client.edit("auth-state.json", |state| {
        let owner = json!({"pid": UNUSED_PROCESS_ID, "startedAtMs": now_ms()});
        state["refresh"] = json!({"id": "interrupted", "owner": owner});
        (state["status"], state["generation"]) = (json!("refreshing"), json!(100));
    });
    let status: Value = serde_json::from_str(&run("deja minimax status --json & exit 0")?)?;
    expect(&status["problem"]["code"], json!("renewal_interrupted"))?;
    expect(&json!(mock.state().grant_requests), json!(1))?;
    println!("ok  MiniMax's sign-in");
    Ok(())
}
