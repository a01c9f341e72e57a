//! Whole turns of DSH's headless profile.

use std::fs;

use anyhow::{Context, Result, ensure};
use minimax_mock::Reply;
use serde_json::json;

use super::builds::Build;
use super::home::Home;

const ANSWER: &str = "The picture shows one pixel.";
const DEFAULT_MODEL: &str = "\
- id: agent-default-model
  config: {provider: minimax-code, model: MiniMax-M3}
";
const PIXEL: &[u8] =
    b"GIF89a\x01\0\x01\0\x80\0\0\xff\0\0\0\0\0,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;";

pub fn run(home: &Home, build: &Build) -> Result<()> {
    let Home { mock, client, .. } = home;
    home.run(&mut home.deja("install dsh-minimax"))?;
    let patch = home.path.join(".dsh/cordis.patch.yml");
    fs::write(&patch, DEFAULT_MODEL)?;
    fs::write(home.path.join("shop/pixel.gif"), PIXEL)?;
    let ask = || home.run(&mut home.dsh(build, &["--profile", "headless", "What is this?"]));

    let look = Reply::Tool("read_image", json!({"file_path": "pixel.gif"}));
    mock.state().replies = [look, Reply::Text(ANSWER)].into();
    mock.state().access_expires_ms = 0;
    client.expire_in(-1);
    ensure!(ask()?.contains(ANSWER), "DSH did not print the answer");
    ensure!(mock.state().grants == 1 && mock.state().unauthorized == 0);
    home.passed("an expired token is renewed once, before the first request");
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
    home.passed("thinking, a tool call and an image reach the model");

    mock.state().replies = [Reply::Text(ANSWER)].into();
    mock.state().access_expires_ms = 0;
    ensure!(ask()?.contains(ANSWER), "DSH did not print the answer");
    ensure!(mock.state().grants == 2 && mock.state().unauthorized > 0);
    home.passed("a 401 is sent again after one renewal");

    let state = client.state();
    client.edit("auth-state.json", |state| {
        state["status"] = "anonymous".into()
    });
    let said = ask().unwrap_or_else(|error| error.to_string());
    ensure!(said.contains("sign in to MiniMax Code"), "DSH said {said}");
    client.write("auth-state.json", &state);
    let config = home.path.join(".config/deja");
    fs::create_dir_all(&config)?;
    fs::write(config.join("config.toml"), "[minimax]\nregion = 'eu'")?;
    let said = ask().unwrap_or_else(|error| error.to_string());
    ensure!(said.contains("minimax.region must be"), "DSH said {said}");
    home.passed("being signed out and a bad setting are explained");

    home.run(&mut home.deja("uninstall dsh-minimax"))?;
    fs::remove_file(patch)?;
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
    home.passed("DSH loads its profile after an uninstall");
    Ok(())
}
