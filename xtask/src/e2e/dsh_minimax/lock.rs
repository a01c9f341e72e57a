//! Tests that deja and a process that uses the real proper-lockfile, as MiniMax Code does, never
//! renew a sign-in at the same time.

use std::fs::{self, File};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;

use super::home::{MiniMaxHome, RunningProcess};
use super::js_driver::JsDriver;

const ROUNDS: usize = 15;

pub fn run(home: &MiniMaxHome) -> Result<()> {
    let MiniMaxHome { mock, client, .. } = home;
    let mut peer = JsDriver::start(home, "minimax-peer.js")?;
    let setting = json!({"folder": client.folder, "key": client.key, "account": mock.url()});
    peer.call("use", setting)?;

    check_deja_waits_for_the_lock(home, &mut peer)?;
    check_heartbeat_keeps_the_lock(home, &mut peer)?;
    check_racing_renewals(home, &mut peer)
}

fn check_deja_waits_for_the_lock(home: &MiniMaxHome, peer: &mut JsDriver) -> Result<()> {
    let MiniMaxHome { mock, client, .. } = home;
    peer.call("lock", ())?;
    client.expire_in(60);
    let mut deja = home.start(&mut home.deja("minimax token"))?;
    sleep(Duration::from_secs(2));
    ensure!(
        !deja.has_ended()? && mock.state().grant_requests == 0,
        "deja did not wait"
    );
    peer.call("renew", ())?;
    peer.call("unlock", ())?;
    ensure!(deja.finish()?.trim() == client.access_token() && mock.state().grants == 1);
    home.report_passed("deja waits for the lock, then uses the other's token");

    Ok(())
}

fn check_heartbeat_keeps_the_lock(home: &MiniMaxHome, peer: &mut JsDriver) -> Result<()> {
    let mock = &home.mock;
    mock.state().hold_grants = true;
    let deja = force_renewal(home)?;
    mock.wait_until(|state| state.grants == 2);
    // Without a heartbeat the lock would be stale after 30 s.
    sleep(Duration::from_secs(33));
    ensure!(
        peer.call("tryLock", ())? == "ELOCKED",
        "the lock went stale"
    );
    mock.state().hold_grants = false;
    peer.call("lock", ())?;
    home.ensure_signed_in()?;
    peer.call("unlock", ())?;
    deja.finish()?;
    home.report_passed("deja's heartbeat keeps the lock through a grant of 33 s");

    Ok(())
}

fn check_racing_renewals(home: &MiniMaxHome, peer: &mut JsDriver) -> Result<()> {
    let MiniMaxHome { mock, client, .. } = home;
    for round in 0..ROUNDS {
        let deja = force_renewal(home)?;
        // The delay grows with each round, so that both sides sometimes get the lock first.
        sleep(Duration::from_millis(4) * round as u32);
        for step in ["lock", "renew", "unlock"] {
            peer.call(step, ())?;
        }
        deja.finish()?;
    }
    let grants = mock.state().grants;
    ensure!(
        client.record()["generation"] == 4 + grants,
        "a generation was lost"
    );
    // The earlier checks made two grants, and the peer made one in each round.
    let by_deja = grants - 2 - ROUNDS;
    home.report_passed(&format!(
        "{ROUNDS} races, in {by_deja} of which deja came first, replay nothing"
    ));
    Ok(())
}

/// Starts a deja that is told that the current token was refused, and so has to renew it.
fn force_renewal(home: &MiniMaxHome) -> Result<RunningProcess> {
    let refused = home.path.join("refused");
    fs::write(&refused, home.client.access_token())?;
    home.start(
        home.deja("minimax token --refused")
            .stdin(File::open(refused)?),
    )
}
