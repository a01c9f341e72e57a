//! DSH's own page and the panel, in Chromium. The clicks are in `minimax-page.js`.

use std::fs;

use anyhow::{Context, Result, ensure};
use minimax_mock::Reply;
use serde_json::json;

use super::builds::Build;
use super::home::Home;
use super::script::Script;
use crate::e2e::sandbox::eventually;

const CLAIM: &str = "/plugins/dsh-minimax-connect/signin/claim";
const FLASH: &str = "MiniMax-M3.1-Flash-Preview";
const MODELS: [&str; 4] = [
    "MiniMax-M3",
    FLASH,
    "MiniMax-M2.7",
    "MiniMax-M2.7-highspeed",
];

pub fn run(home: &Home, build: &Build) -> Result<()> {
    let mock = &home.mock;
    home.run(&mut home.deja("install dsh-minimax"))?;
    let serve = || home.start(&mut home.dsh(build, &["web", "--port", "0", "--no-open"]));
    let mut page = Script::start(home, "minimax-page.js")?;
    let mut dsh = serve()?;
    page.step("open", dsh.address()?)?;
    page.step("chooseWorkspace", "shop")?;
    let listed = page.step("listModels", ())?;
    ensure!(listed == json!(MODELS), "the picker has {listed}");
    home.passed("the picker lists the four models");

    page.step("pickModel", FLASH)?;
    mock.state().replies = [Reply::Text("First answer.")].into();
    page.step("send", "Why does checkout time out?")?;
    page.step("see", "First answer.")?;
    mock.state().replies = [Reply::Text("The tax service is slow.")].into();
    mock.state().hold_streams = true;
    mock.state().access_expires_ms = 0;
    page.step("send", "And why is that?")?;
    page.step("see", "The tax service is")?;
    mock.state().hold_streams = false;
    page.step("see", "The tax service is slow.")?;
    ensure!(mock.state().grants == 1 && mock.state().unauthorized > 0);
    ensure!(mock.state().messages.last().context("no request")?["model"] == FLASH);
    home.passed("a reply streams in, though the token expired within the session");

    let post = json!({"url": CLAIM, "headers": {"origin": "https://other.test"}});
    ensure!(page.step("post", post)? == 403, "another site could claim");
    open_settings(&mut page)?;
    use_card(home, &mut page)?;
    page.step("click", "Close")?;
    let listed = page.step("listModels", ())?;
    ensure!(listed == json!(MODELS[..3]), "the picker has {listed}");
    home.passed("Settings claims the check-in and saves, and the picker follows");

    drop(dsh);
    let mut dsh = serve()?;
    page.step("open", dsh.address()?)?;
    open_settings(&mut page)?;
    ensure_chosen(&mut page)?;
    home.passed("the choices outlive a restart");
    Ok(())
}

/// Only the newer release has one.
pub fn plugin_manager(home: &Home, new: &Build, old: &Build) -> Result<()> {
    home.run(&mut home.deja("install dsh-minimax"))?;
    let mut page = Script::start(home, "minimax-page.js")?;
    let mut serve = home.dsh(new, &["web", "--port", "0", "--no-open"]);
    let mut dsh = home.start(serve.env("NODE_OPTIONS", old.lend_picker(&home.path)?))?;
    page.step("open", dsh.address()?)?;
    let refused = page.step("post", json!({"url": CLAIM}))?;
    ensure!(refused == 401, "a post without DSH's login got {refused}");
    for button in ["Plugins", "View deja-minimax"] {
        page.step("click", button)?;
    }
    use_card(home, &mut page)?;
    page.step("click", "Configure deja-minimax")?;
    ensure_chosen(&mut page)?;
    home.passed("the card works on both of the plugin manager's pages, behind DSH's login");

    // The card's own polling would renew too.
    page.step("open", "about:blank")?;
    home.client.expire_in(290);
    eventually(|| {
        home.client
            .credential()
            .filter(|r| r["generation"] == 5)
            .context("no renewal")
    })?;
    home.passed("an idle DSH keeps the sign-in renewed");
    Ok(())
}

pub fn panel(home: &Home) -> Result<()> {
    const MARKUP: &str = "<img src=x onerror=alert(1)>";
    let mut page = Script::start(home, "minimax-page.js")?;
    let mut server = home.start(&mut home.deja("minimax serve"))?;
    page.step("open", server.address()?)?;
    use_card(home, &mut page)?;
    page.step("open", server.address()?)?;
    ensure_chosen(&mut page)?;
    home.passed("it claims the check-in and saves");

    let roster = json!({"provider": {"minimax": {"models": {"m": {"name": MARKUP}}}}});
    fs::write(home.path.join(".minimax/config.yaml"), roster.to_string())?;
    page.step("click", "Reload")?;
    page.step("see", MARKUP)?;
    ensure!(page.step("errors", ())? == json!([]), "the page had errors");
    home.passed("a model's name stays text");
    Ok(())
}

fn open_settings(page: &mut Script) -> Result<()> {
    page.step("click", "Settings")?;
    page.step("click", "MiniMax").map(drop)
}

fn ensure_chosen(page: &mut Script) -> Result<()> {
    let shown = page.step("choices", ())?;
    ensure!(
        shown == json!(["1M", "off", false]),
        "the card shows {shown}"
    );
    Ok(())
}

fn use_card(home: &Home, page: &mut Script) -> Result<()> {
    for text in [
        "3,799.7",
        "Signed in",
        "Renews itself 5 minutes ahead",
        "Asia/Shanghai",
    ] {
        page.step("see", text)?;
    }
    ensure!(home.mock.state().today == 2, "the page claimed unasked");
    page.step("click", "Claim 400 points")?;
    page.step("see", "4,199.7")?;
    page.step("see", "Claimed today")?;
    page.step("choose", ())?;
    page.step("click", "Save")?;
    page.step("see", "Saved")?;
    let models = home.run(&mut home.deja("minimax models --json"))?;
    let models = &serde_json::from_str::<serde_json::Value>(&models)?["models"];
    ensure!(models[0]["contextWindow"] == 1_000_000 && models[0]["images"] == false);
    ensure!(models[1]["contextWindow"] == 512_000 && models[3]["enabled"] == false);
    Ok(())
}
