//! `deja view`, which serves the history to a web browser or saves it as an HTML page.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::app::App;
use crate::cli::output::file::save_page;
use crate::cli::output::progress::TerminalProgress;
use crate::cli::ui::Ui;
use crate::util::env::Env;
use crate::util::text::pluralize;
use crate::web::{self, WebServer};

/// Port 0 makes the operating system choose a free one.
const ANY_FREE_PORT: u16 = 0;

/// Search and read sessions in a web browser
///
/// Starts a web server that only this machine can reach, and runs until you press Ctrl-C. Its URL
/// contains a secret token that changes on every start.
#[derive(clap::Args, Debug)]
pub struct ViewArgs {
    /// The ID of the session to open, or a unique prefix of it
    id: Option<String>,
    /// Open the session at this turn
    #[arg(long, short, value_name = "N", requires = "id", conflicts_with = "out")]
    turn: Option<usize>,
    /// Save a self-contained HTML page instead of starting a server; `-` means standard output.
    /// The page shows the session or, without an ID, the statistics and the list of sessions
    #[arg(long, short, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Replace the file of --out without asking; deja asks only on a terminal
    #[arg(long, requires = "out")]
    force: bool,
    /// Print the URL without opening a browser
    #[arg(long)]
    no_open: bool,
    /// The port to listen on [default: any free port]
    #[arg(long, value_name = "N", conflicts_with = "out")]
    port: Option<u16>,
}

pub fn run(ui: &mut Ui, env: &Env, args: ViewArgs) -> Result<()> {
    let app = App::open(env)?;
    let progress = TerminalProgress::new();
    let history = app.fresh_history(&progress)?;
    let session = args
        .id
        .map(|id| history.find_session(&id, None))
        .transpose()?;
    if let Some(path) = args.out {
        let page = match session {
            Some(row) => web::session_page(&history, row)?,
            None => web::overview_page(&history, &progress)?,
        };
        return save_page(ui, env, &path, &page, args.force);
    }
    if let Some((row, turn)) = session.zip(args.turn) {
        ensure!(
            (1..=row.turn_count).contains(&turn),
            "there is no turn {turn}; the session has {}",
            pluralize(row.turn_count, "turn")
        );
    }
    let server = WebServer::bind(env, args.port.unwrap_or(ANY_FREE_PORT), session, args.turn)?;
    drop(history);
    writeln!(ui, "{}", server.url())?;
    ui.note("Serving your history to this machine only. Press Ctrl-C to stop.");
    if !args.no_open && open_browser(env, &server.one_time_url()).is_err() {
        ui.note("Found no browser to start; open the address yourself.");
    }
    server.run()
}

/// Opens `url` in `$BROWSER`, or else in the system's default browser.
fn open_browser(env: &Env, url: &str) -> std::io::Result<()> {
    match env.var("BROWSER") {
        Some(browser) => open::with_detached(url, browser),
        None => open::that_detached(url),
    }
}
