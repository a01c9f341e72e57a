//! `deja minimax`.

use std::io::{self, Read, Write};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::minimax_text as text;
use super::ui::Ui;
use crate::minimax::server::PanelServer;
use crate::minimax::status::CachePolicy;
use crate::minimax::{Account, routes};
use crate::util::env::Env;

/// Use your own MiniMax Code subscription in DeepSeek Harness
///
/// This is unofficial. It uses the sign-in that MiniMax Code keeps on this machine, and your own
/// points, under MiniMax's terms. `deja install dsh-minimax` adds the models to DeepSeek Harness.
#[derive(clap::Args, Debug)]
pub struct MinimaxArgs {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand, Debug)]
enum Command {
    /// Show the sign-in, its renewal, the points and today's check-in
    Status(Format),
    /// List the models, with your choices applied
    Models(Format),
    /// List the grants of points and what is left of them
    Usage(Format),
    /// Show the seven-day check-in
    Checkin {
        /// Claim today's points
        #[arg(long)]
        claim: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Print a valid access token, renewing the sign-in if that is due
    Token {
        /// Read a token that MiniMax has refused from standard input, and print another
        #[arg(long)]
        refused: bool,
    },
    /// Serve the panel and its routes on loopback, and keep the sign-in renewed
    Serve {
        /// The port; 0 takes any free one
        #[arg(long, default_value_t = 0)]
        port: u16,
    },
    /// For the plugin in DSH: print its routes and models
    #[command(hide = true)]
    Describe,
    /// For the plugin in DSH: answer the request on standard input
    #[command(hide = true)]
    Request,
}

#[derive(clap::Args, Debug)]
struct Format {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(ui: &mut Ui, env: &Env, args: MinimaxArgs) -> Result<()> {
    let account = Account::open(env)?;
    match args.command {
        Command::Status(Format { json }) => match account.status(CachePolicy::Bypass) {
            status if json => ui.json(&status),
            status => text::status(ui, env, &status),
        },
        Command::Models(Format { json }) => match account.roster() {
            roster if json => ui.json(&roster),
            roster => text::models(ui, &roster),
        },
        Command::Usage(Format { json }) => match account.fetch_usage()? {
            usage if json => ui.json(&usage.into_json()),
            usage => text::usage(ui, &usage),
        },
        Command::Checkin { claim, format } if claim => match account.claim_checkin()? {
            claim if format.json => ui.json(&claim.to_json()),
            claim => text::claim(ui, &claim),
        },
        Command::Checkin { format, .. } => match account.fetch_checkin()? {
            checkin if format.json => ui.json(&checkin.to_json()),
            checkin => text::checkin(ui, &checkin),
        },
        Command::Token { refused } => token(ui, &account, refused),
        Command::Serve { port } => {
            let server = PanelServer::bind(port)?;
            let panel = account.route_paths()[&routes::Route::Panel];
            ui.raw(&format!("{}{panel}\n", server.origin()))?;
            ui.note("The panel is at this address. Ctrl-C stops the server.");
            server.run(env);
            Ok(())
        }
        Command::Describe => {
            ui.json(&json!({"routes": account.route_paths(), "roster": account.roster()}))
        }
        Command::Request => {
            let request = serde_json::from_str(&input()?).context("cannot read the request")?;
            ui.json(&routes::handle_request(env, &request))
        }
    }
}

fn token(ui: &mut Ui, account: &Account, was_refused: bool) -> Result<()> {
    // Not an argument, which other users could see in the list of processes.
    let refused = was_refused.then(input).transpose()?;
    let refused = refused.as_deref().map(str::trim);
    ensure!(
        refused != Some(""),
        "--refused needs the refused token on standard input"
    );
    let lease = account.access_token(refused)?;
    writeln!(ui, "{}", lease.token)?;
    if let Some(warning) = lease.warning {
        ui.note(format!("deja: {warning}"));
    }
    Ok(())
}

fn input() -> Result<String> {
    io::read_to_string(io::stdin().take(1 << 20)).context("cannot read standard input")
}
