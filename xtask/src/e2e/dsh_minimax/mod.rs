//! `cargo xtask e2e dsh-minimax`: deja beside the real proper-lockfile, and inside the real DSH.
//! MiniMax's services, and DSH's own, are the mock on loopback.

mod builds;
mod home;
mod lock;
mod script;
mod turns;
mod web;

use std::path::Path;

use anyhow::Result;

use self::home::Home;

pub const NAME: &str = "dsh-minimax";

/// Returns whether all passed.
pub fn run(deja: &Path) -> Result<bool> {
    let node = super::package::node()?;
    crate::browser::install_packages()?;
    let (old, new) = (builds::from_npm(&node)?, builds::from_pypi()?);
    let check =
        |name: &str, scenario: &dyn Fn(&Home) -> Result<()>| check(name, &node, deja, scenario);
    let passed = std::thread::scope(|scope| {
        // Most of it is waiting for a lock to age.
        let lock = scope.spawn(|| check("proper-lockfile", &lock::run));
        [
            check(&format!("{} headless", new.name), &|home| {
                turns::run(home, &new)
            }),
            check(&format!("{} headless", old.name), &|home| {
                turns::run(home, &old)
            }),
            check(&format!("{} in Chromium", old.name), &|home| {
                web::run(home, &old)
            }),
            check(&format!("{} in Chromium", new.name), &|home| {
                web::plugin_manager(home, &new, &old)
            }),
            check("the panel in Chromium", &web::panel),
            lock.join().unwrap_or(false),
        ]
    });
    Ok(!passed.contains(&false))
}

fn check(name: &str, node: &Path, deja: &Path, scenario: &dyn Fn(&Home) -> Result<()>) -> bool {
    let outcome = Home::new(name, node, deja).and_then(|home| {
        let outcome = scenario(&home).and_then(|()| home.ensure_signed_in());
        outcome
            .map_err(|error| error.context(format!("the files are in {}", home.keep().display())))
    });
    let failed = |error: &_| println!("FAILED {name}: {error:#}");
    outcome.inspect_err(failed).is_ok()
}
