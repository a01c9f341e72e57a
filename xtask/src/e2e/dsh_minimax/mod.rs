//! `cargo xtask e2e dsh-minimax`: tests `deja minimax` inside the real DSH (DeepSeek's agent), and
//! against the real proper-lockfile. The mock on loopback replaces the services of MiniMax and DSH.

mod builds;
mod home;
mod js_driver;
mod lock;
mod turns;
mod web;

use std::path::Path;

use anyhow::Result;

use self::home::MiniMaxHome;

/// The argument of `cargo xtask e2e` that selects these scenarios.
pub const NAME: &str = "dsh-minimax";

/// Runs every scenario, and returns whether all passed.
pub fn run(deja: &Path) -> Result<bool> {
    let node = super::package::find_node()?;
    crate::support::install_npm_packages()?;
    let (old, new) = (
        builds::install_from_npm(&node)?,
        builds::install_from_pypi()?,
    );
    let check = |name: &str, scenario: &dyn Fn(&MiniMaxHome) -> Result<()>| {
        run_scenario(name, &node, deja, scenario)
    };
    let passed = std::thread::scope(|scope| {
        // This scenario mostly waits for a lock to age, so it runs beside the others.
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
                web::check_plugin_manager(home, &new, &old)
            }),
            check("the panel in Chromium", &web::check_panel),
            lock.join().unwrap_or(false),
        ]
    });
    Ok(!passed.contains(&false))
}

/// Runs a scenario in a new home, and returns whether it passed and left MiniMax Code signed in.
/// The files are kept after a failure.
fn run_scenario(
    name: &str,
    node: &Path,
    deja: &Path,
    scenario: &dyn Fn(&MiniMaxHome) -> Result<()>,
) -> bool {
    let outcome = MiniMaxHome::new(name, node, deja).and_then(|home| {
        let outcome = scenario(&home).and_then(|()| home.ensure_signed_in());
        outcome
            .map_err(|error| error.context(format!("the files are in {}", home.keep().display())))
    });
    let failed = |error: &_| println!("FAILED {name}: {error:#}");
    outcome.inspect_err(failed).is_ok()
}
