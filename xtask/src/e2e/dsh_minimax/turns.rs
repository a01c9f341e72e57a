//! Runs whole turns in DSH's headless profile, with MiniMax as the model provider.

use std::fs;

use anyhow::{Context, Result, ensure};
use minimax_mock::Reply;
use serde_json::json;

use super::builds::DshBuild;
use super::home::MiniMaxHome;

const ANSWER: &str = "The picture shows one pixel.";
/// The file in the home that holds the user's own changes to DSH's config.
const PATCH_FILE: &str = ".dsh/cordis.patch.yml";
const DEFAULT_MODEL_PATCH: &str = "\
- id: agent-default-model
  config: {provider: minimax-code, model: MiniMax-M3}
";
const ONE_PIXEL_GIF: &[u8] =
    b"GIF89a\x01\0\x01\0\x80\0\0\xff\0\0\0\0\0,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;";

pub fn run(home: &MiniMaxHome, build: &DshBuild) -> Result<()> {
    home.run(&mut home.deja("install dsh-minimax"))?;
    fs::write(home.path.join(PATCH_FILE), DEFAULT_MODEL_PATCH)?;
    fs::write(home.path.join("shop/pixel.gif"), ONE_PIXEL_GIF)?;
    check_turn_with_expired_token(home, build)?;
    check_retry_after_401(home, build)?;
    check_unavailable_models(home, build)?;
    check_error_messages(home, build)?;
    check_uninstall(home, build)
}

/// Runs one turn, and returns what DSH printed.
fn ask(home: &MiniMaxHome, build: &DshBuild) -> Result<String> {
    home.run(&mut home.dsh(build, &["--profile", "headless", "What is this?"]))
}

fn check_turn_with_expired_token(home: &MiniMaxHome, build: &DshBuild) -> Result<()> {
    let MiniMaxHome { mock, client, .. } = home;

    let read_image = Reply::Tool("read_image", json!({"file_path": "pixel.gif"}));
    mock.state().replies = [read_image, Reply::Text(ANSWER)].into();
    mock.state().access_expires_ms = 0;
    client.expire_in(-1);
    ensure!(
        ask(home, build)?.contains(ANSWER),
        "DSH did not print the answer"
    );
    ensure!(mock.state().grants == 1 && mock.state().unauthorized == 0);
    home.report_passed("an expired token is renewed once, before the first request");
    let messages = std::mem::take(&mut mock.state().messages);
    let last = messages.iter().rfind(|body| body["tools"].is_array());
    let last = last.context("no request offered tools")?;
    ensure!(last["model"] == "MiniMax-M3" && last["thinking"]["type"] == "adaptive");
    ensure!(last["output_config"]["effort"] == "max");
    let history = last["messages"].to_string();
    ensure!(
        history.contains(r#""type":"image""#),
        "no image in {history}"
    );
    home.report_passed("thinking, a tool call and an image reach the model");
    Ok(())
}

fn check_retry_after_401(home: &MiniMaxHome, build: &DshBuild) -> Result<()> {
    let mock = &home.mock;

    mock.state().replies = [Reply::Text(ANSWER)].into();
    mock.state().access_expires_ms = 0;
    ensure!(
        ask(home, build)?.contains(ANSWER),
        "DSH did not print the answer"
    );
    ensure!(mock.state().grants == 2 && mock.state().unauthorized > 0);
    home.report_passed("a 401 is sent again after one renewal");
    Ok(())
}

fn check_unavailable_models(home: &MiniMaxHome, build: &DshBuild) -> Result<()> {
    let models_file = home.path.join(".minimax/config.yaml");
    let list_models = |models| {
        fs::write(
            &models_file,
            json!({"provider": {"minimax": {"models": models}}}).to_string(),
        )
    };

    home.write_settings("enabled_model_ids = { MiniMax-M3 = false }")?;
    // The second entry lacks the thinking level that the enabled model makes the default.
    for entry in [json!({}), json!({"reasoning": false})] {
        list_models(json!({"MiniMax-M3": entry, "other": {}}))?;
        home.mock.state().replies = [Reply::Text(ANSWER)].into();
        ensure!(ask(home, build)?.contains(ANSWER), "DSH did not answer");
    }
    let last = home.mock.state().messages.pop().context("no request")?;
    ensure!(last["thinking"].is_null(), "DSH asked for thinking");
    home.report_passed("the default model still answers after it is turned off");

    list_models(json!({"other": {}}))?;
    let said = ask(home, build).unwrap_or_else(|error| error.to_string());
    ensure!(said.contains("pick another one"), "DSH said {said}");
    home.report_passed("a model that MiniMax Code has dropped is explained");
    Ok(fs::remove_file(models_file)?)
}

fn check_error_messages(home: &MiniMaxHome, build: &DshBuild) -> Result<()> {
    let client = &home.client;

    let state = client.state();
    client.edit("auth-state.json", |state| {
        state["status"] = "anonymous".into()
    });
    let said = ask(home, build).unwrap_or_else(|error| error.to_string());
    ensure!(said.contains("sign in to MiniMax Code"), "DSH said {said}");
    client.write("auth-state.json", &state);
    home.write_settings("region = 'eu'")?;
    let said = ask(home, build).unwrap_or_else(|error| error.to_string());
    ensure!(said.contains("minimax.region must be"), "DSH said {said}");
    home.report_passed("being signed out and a bad setting are explained");
    Ok(())
}

fn check_uninstall(home: &MiniMaxHome, build: &DshBuild) -> Result<()> {
    home.run(&mut home.deja("uninstall dsh-minimax"))?;
    // DSH's own default model has no API key here, so the turn still fails, but not for that reason.
    let said = ask(home, build).unwrap_or_else(|error| error.to_string());
    ensure!(said.contains("DEEPSEEK_API_KEY"), "DSH said {said}");
    let rows = home.run(&mut home.dsh(build, &["--profile", "headless", "--dump-config"]))?;
    ensure!(
        rows.contains("llm-pi-ai") && !rows.contains("minimax"),
        "DSH has {rows}"
    );
    let mut files = walkdir::WalkDir::new(home.path.join(".dsh"))
        .into_iter()
        .flatten();
    let left = files.find(|file| file.file_name() == "deja-minimax");
    ensure!(left.is_none(), "uninstall left {left:?}");
    home.report_passed("DSH goes back to its own default model after an uninstall");
    Ok(())
}
