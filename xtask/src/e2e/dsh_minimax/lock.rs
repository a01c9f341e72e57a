//! deja and a process with the real proper-lockfile take turns at renewing one sign-in.

use std::fs::{self, File};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;

use super::home::{Home, Running};
use super::script::Script;

const ROUNDS: usize = 15;

pub fn run(home: &Home) -> Result<()> {
    let Home { mock, client, .. } = home;
    let mut peer = Script::start(home, "minimax-peer.js")?;
    let setting = json!({"folder": client.folder, "key": client.key, "account": mock.url()});
    peer.step("use", setting)?;

    peer.step("lock", ())?;
    client.expire_in(60);
    let mut deja = home.start(&mut home.deja("minimax token"))?;
    sleep(Duration::from_secs(2));
    ensure!(
        !deja.has_ended()? && mock.state().grant_requests == 0,
        "deja did not wait"
    );
    peer.step("renew", ())?;
    peer.step("unlock", ())?;
    ensure!(deja.finish()?.trim() == client.access_token() && mock.state().grants == 1);
    home.passed("deja waits for the lock, then uses the other's token");

    mock.state().hold_grants = true;
    let deja = force_renewal(home)?;
    mock.wait_until(|state| state.grants == 2);
    // Without a heartbeat the lock would be stale after 30 s.
    sleep(Duration::from_secs(33));
    ensure!(
        peer.step("tryLock", ())? == "ELOCKED",
        "the lock went stale"
    );
    mock.state().hold_grants = false;
    peer.step("lock", ())?;
    home.ensure_signed_in()?;
    peer.step("unlock", ())?;
    deja.finish()?;
    home.passed("deja's heartbeat keeps the lock through a grant of 33 s");

    for round in 0..ROUNDS {
        let deja = force_renewal(home)?;
        // So that each comes first now and then.
        sleep(Duration::from_millis(4) * round as u32);
        for step in ["lock", "renew", "unlock"] {
            peer.step(step, ())?;
        }
        deja.finish()?;
    }
    let grants = mock.state().grants;
    ensure!(
        client.record()["generation"] == 4 + grants,
        "a generation was lost"
    );
    let by_deja = grants - 2 - ROUNDS;
    home.passed(&format!(
        "{ROUNDS} races, in {by_deja} of which deja came first, replay nothing"
    ));
    Ok(())
}

fn force_renewal(home: &Home) -> Result<Running> {
    let refused = home.path.join("refused");
    fs::write(&refused, home.client.access_token())?;
    home.start(
        home.deja("minimax token --refused")
            .stdin(File::open(refused)?),
    )
}
