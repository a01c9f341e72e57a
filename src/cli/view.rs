//! `deja view`.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::table;
use super::ui::{Bar, Ui};
use crate::app::App;
use crate::util::env::Env;
use crate::util::text::pluralize;
use crate::web::{self, WebServer};

/// Read and search the history in a web browser
///
/// Serves it on this machine only, at an address that holds a new secret each time, until you
/// press Ctrl-C.
#[derive(clap::Args, Debug)]
pub struct ViewArgs {
    /// The session to open, by its id or its first characters
    id: Option<String>,
    /// Open the session at this turn
    #[arg(long, short, value_name = "N", requires = "id", conflicts_with = "out")]
    turn: Option<usize>,
    /// Serve nothing, and write one self-contained page: the session, or without an id the
    /// statistics and the list of sessions; `-` is standard output
    #[arg(long, short, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Only print the address
    #[arg(long)]
    no_open: bool,
    /// The port to listen on; by default any free one
    #[arg(long, value_name = "N", conflicts_with = "out")]
    port: Option<u16>,
}

pub fn run(ui: &mut Ui, env: &Env, args: ViewArgs) -> Result<()> {
    let (deja, bar) = (App::open(env)?, Bar::new());
    let history = deja.fresh_history(&bar)?;
    let row = args.id.map(|id| history.find(&id, None)).transpose()?;
    if let Some(path) = args.out {
        let page = match row {
            Some(row) => web::session_page(&history, row)?,
            None => web::overview_page(&history, &bar)?,
        };
        return write_out(ui, env, &path, &page);
    }
    if let Some((row, turn)) = row.zip(args.turn) {
        let has = pluralize(row.turns, "turn");
        ensure!(
            (1..=row.turns).contains(&turn),
            "there is no turn {turn}; the session has {has}"
        );
    }
    let server = WebServer::bind(env, args.port.unwrap_or(0), row, args.turn)?;
    drop(history);
    writeln!(ui, "{}", server.url())?;
    ui.note("Serving your history to this machine only. Press Ctrl-C to stop.");
    if !args.no_open && open_browser(env, &server.one_time_url()).is_err() {
        ui.note("Found no browser to start; open the address yourself.");
    }
    server.run()
}

fn open_browser(env: &Env, address: &str) -> std::io::Result<()> {
    match env.var("BROWSER") {
        Some(browser) => open::with_detached(address, browser),
        None => open::that_detached(address),
    }
}

pub fn write_out(ui: &mut Ui, env: &Env, path: &Path, page: &str) -> Result<()> {
    if path == Path::new("-") {
        return ui.raw(page);
    }
    let path = env.absolute_path(path);
    std::fs::write(&path, page).with_context(|| format!("cannot write {}", path.display()))?;
    let size = table::bytes(page.len() as u64);
    ui.note(format!("Wrote {} ({size}).", env.display_path(&path)));
    Ok(())
}
