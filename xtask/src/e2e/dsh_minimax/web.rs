//! Tests deja's MiniMax settings card in Chromium, both inside DSH's page and as the standalone
//! panel. `minimax-page.js` drives the browser.

use std::fs;

use anyhow::{Context, Result, ensure};
use minimax_mock::Reply;
use serde_json::json;

use super::builds::DshBuild;
use super::home::MiniMaxHome;
use super::js_driver::JsDriver;
use crate::e2e::sandbox::retry_until_ok;

const CLAIM_ROUTE: &str = "/plugins/dsh-minimax-connect/signin/claim";
const FLASH_MODEL: &str = "MiniMax-M3.1-Flash-Preview";
const MODELS: [&str; 4] = [
    "MiniMax-M3",
    FLASH_MODEL,
    "MiniMax-M2.7",
    "MiniMax-M2.7-highspeed",
];

/// Checks the model picker, a conversation and the settings in DSH's page.
pub fn run(home: &MiniMaxHome, build: &DshBuild) -> Result<()> {
    home.run(&mut home.deja("install dsh-minimax"))?;
    let serve = || home.start(&mut home.dsh(build, &["web", "--port", "0", "--no-open"]));
    let mut page = JsDriver::start(home, "minimax-page.js")?;
    let mut dsh = serve()?;
    page.call("open", dsh.wait_for_address()?)?;
    page.call("chooseWorkspace", "shop")?;
    let listed = page.call("listModels", ())?;
    ensure!(listed == json!(MODELS), "the picker has {listed}");
    home.report_passed("the picker lists the four models");

    check_streamed_reply(home, &mut page)?;

    let post = json!({"url": CLAIM_ROUTE, "headers": {"origin": "https://other.test"}});
    ensure!(page.call("post", post)? == 403, "another site could claim");
    open_settings(&mut page)?;
    claim_points_and_save_choices(home, &mut page)?;
    page.call("click", "Close")?;
    let listed = page.call("listModels", ())?;
    ensure!(listed == json!(MODELS[..3]), "the picker has {listed}");
    home.report_passed("Settings claims the check-in and saves, and the picker follows");

    check_model_in_use_turned_off(home, &mut page)?;

    drop(dsh);
    let mut dsh = serve()?;
    page.call("open", dsh.wait_for_address()?)?;
    open_settings(&mut page)?;
    ensure_choices_are_shown(&mut page)?;
    home.report_passed("the choices outlive a restart");

    drop(dsh);
    home.write_settings("region = 'eu'")?;
    let mut dsh = serve()?;
    page.call("open", dsh.wait_for_address()?)?;
    open_settings(&mut page)?;
    page.call("see", "has an invalid value")?;
    home.write_settings("")?;
    page.call("click", "Retry")?;
    page.call("see", "4 of 4 enabled")?;
    home.report_passed("the card explains a bad setting, and recovers");

    check_uninstall_while_running(home, &mut page)?;
    page.call("click", "Settings")?;
    page.call("see", "General")?;
    ensure!(
        page.call("countButtons", "MiniMax")? == 0,
        "the card is still listed"
    );
    let said = home.run(&mut home.dsh(build, &["--profile", "headless", "Hello?"]));
    let said = said.unwrap_or_else(|error| error.to_string());
    ensure!(said.contains("DEEPSEEK_API_KEY"), "DSH said {said}");
    home.report_passed("the model that was picked is no longer the default");
    Ok(())
}

/// Turns off the model of the open conversation, closes the settings at once, and sends a message.
fn check_model_in_use_turned_off(home: &MiniMaxHome, page: &mut JsDriver) -> Result<()> {
    open_settings(page)?;
    page.call("turnOff", FLASH_MODEL)?;
    page.call("click", "Close")?;
    retry_until_ok(|| {
        let listed = page.call("listModels", ())?;
        ensure!(
            listed == json!([MODELS[0], MODELS[2]]),
            "the picker has {listed}"
        );
        Ok(())
    })?;
    home.mock.state().replies = [Reply::Text("Still here.")].into();
    page.call("send", "Are you there?")?;
    page.call("see", "Still here.")?;
    home.report_passed("a conversation goes on with a model that was turned off");
    Ok(())
}

/// Checks that DSH's page still loads after an uninstall.
fn check_uninstall_while_running(home: &MiniMaxHome, page: &mut JsDriver) -> Result<()> {
    home.run(&mut home.deja("uninstall dsh-minimax"))?;
    page.call("reload", ())?;
    page.call("see", "Workspaces")?;
    home.report_passed("a running DSH still loads its page after an uninstall");
    Ok(())
}

/// Checks the card in DSH's plugin manager, which only the `new` release has. The `old` one
/// supplies a package that it lacks.
pub fn check_plugin_manager(home: &MiniMaxHome, new: &DshBuild, old: &DshBuild) -> Result<()> {
    home.run(&mut home.deja("install dsh-minimax"))?;
    let mut page = JsDriver::start(home, "minimax-page.js")?;
    let mut serve = home.dsh(new, &["web", "--port", "0", "--no-open"]);
    let mut dsh = home.start(serve.env(
        "NODE_OPTIONS",
        old.node_options_for_directory_picker(&home.path)?,
    ))?;
    page.call("open", dsh.wait_for_address()?)?;
    let refused = page.call("post", json!({"url": CLAIM_ROUTE}))?;
    ensure!(refused == 401, "a post without DSH's login got {refused}");
    for button in ["Plugins", "View deja-minimax"] {
        page.call("click", button)?;
    }
    claim_points_and_save_choices(home, &mut page)?;
    page.call("click", "Configure deja-minimax")?;
    ensure_choices_are_shown(&mut page)?;
    home.report_passed("the card works on both of the plugin manager's pages, behind DSH's login");

    // The page is closed first, because the card's polling would renew the sign-in too.
    page.call("open", "about:blank")?;
    home.client.expire_in(290);
    retry_until_ok(|| {
        home.client
            .credential()
            .filter(|r| r["generation"] == 5)
            .context("no renewal")
    })?;
    home.report_passed("an idle DSH keeps the sign-in renewed");

    page.call("open", dsh.wait_for_address()?)?;
    check_uninstall_while_running(home, &mut page)
}

/// Checks the standalone panel of `deja minimax serve`.
pub fn check_panel(home: &MiniMaxHome) -> Result<()> {
    const MARKUP: &str = "<img src=x onerror=alert(1)>";
    let mut page = JsDriver::start(home, "minimax-page.js")?;
    let mut server = home.start(&mut home.deja("minimax serve"))?;
    page.call("open", server.wait_for_address()?)?;
    claim_points_and_save_choices(home, &mut page)?;
    page.call("open", server.wait_for_address()?)?;
    ensure_choices_are_shown(&mut page)?;
    home.report_passed("it claims the check-in and saves");

    let roster = json!({"provider": {"minimax": {"models": {"m": {"name": MARKUP}}}}});
    fs::write(home.path.join(".minimax/config.yaml"), roster.to_string())?;
    page.call("click", "Reload")?;
    page.call("see", MARKUP)?;
    ensure!(page.call("errors", ())? == json!([]), "the page had errors");
    home.report_passed("a model's name stays text");
    Ok(())
}

fn open_settings(page: &mut JsDriver) -> Result<()> {
    page.call("click", "Settings")?;
    page.call("click", "MiniMax").map(drop)
}

/// Checks that the card shows what [`claim_points_and_save_choices`] saved.
fn ensure_choices_are_shown(page: &mut JsDriver) -> Result<()> {
    let shown = page.call("choices", ())?;
    ensure!(
        shown == json!(["1M", "off", false]),
        "the card shows {shown}"
    );
    Ok(())
}

/// Claims the daily check-in, changes the models' settings, and checks that deja stored them.
fn claim_points_and_save_choices(home: &MiniMaxHome, page: &mut JsDriver) -> Result<()> {
    for text in [
        "3,799.7",
        "Signed in",
        "Renews itself 5 minutes ahead",
        "Asia/Shanghai",
    ] {
        page.call("see", text)?;
    }
    ensure!(home.mock.state().today == 2, "the page claimed unasked");
    page.call("click", "Claim 400 points")?;
    page.call("see", "4,199.7")?;
    page.call("see", "Claimed today")?;
    page.call("choose", ())?;
    page.call("see", "Saved")?;
    let models = home.run(&mut home.deja("minimax models --json"))?;
    let models = &serde_json::from_str::<serde_json::Value>(&models)?["models"];
    ensure!(models[0]["contextWindow"] == 1_000_000 && models[0]["images"] == false);
    ensure!(models[1]["contextWindow"] == 512_000 && models[3]["enabled"] == false);
    Ok(())
}

/// Checks that a reply appears while it streams, even if the token has expired since the last turn.
fn check_streamed_reply(home: &MiniMaxHome, page: &mut JsDriver) -> Result<()> {
    let mock = &home.mock;
    page.call("pickModel", FLASH_MODEL)?;
    mock.state().replies = [Reply::Text("First answer.")].into();
    page.call("send", "Why does checkout time out?")?;
    page.call("see", "First answer.")?;
    mock.state().replies = [Reply::Text("The tax service is slow.")].into();
    mock.state().hold_streams = true;
    mock.state().access_expires_ms = 0;
    page.call("send", "And why is that?")?;
    page.call("see", "The tax service is")?;
    mock.state().hold_streams = false;
    page.call("see", "The tax service is slow.")?;
    ensure!(mock.state().grants == 1 && mock.state().unauthorized > 0);
    ensure!(mock.state().messages.last().context("no request")?["model"] == FLASH_MODEL);
    home.report_passed("a reply streams in, though the token expired within the session");
    Ok(())
}
