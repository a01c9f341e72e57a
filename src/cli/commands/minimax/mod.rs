//! `deja minimax`, whose subcommands work with the user's MiniMax Code account.

mod print;

use std::io::{self, Read, Write};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::cli::ui::Ui;
use crate::minimax::server::PanelServer;
use crate::minimax::{Account, CachePolicy, routes};
use crate::util::env::Env;

const MAX_INPUT_BYTES: u64 = 1 << 20;

/// Use your MiniMax Code subscription in DeepSeek Harness
///
/// This is unofficial. It uses the sign-in that MiniMax Code stores on this machine and spends your
/// own points, subject to MiniMax's terms. Run `deja install dsh-minimax` to add the models to
/// DeepSeek Harness.
#[derive(clap::Args, Debug)]
pub struct MinimaxArgs {
    #[command(subcommand)]
    command: MinimaxCommand,
}

/// The subcommands of `deja minimax`.
#[derive(clap::Subcommand, Debug)]
enum MinimaxCommand {
    /// Show the account's sign-in, token renewal, points balance and today's check-in
    Status(JsonFlag),
    /// List the available models, with your settings applied
    Models(JsonFlag),
    /// List your point grants and their remaining balances
    Usage(JsonFlag),
    /// Show the seven-day check-in, or claim today's points
    Checkin {
        /// Claim today's points
        #[arg(long)]
        claim: bool,
        #[command(flatten)]
        output: JsonFlag,
    },
    /// Print a valid access token, refreshing it if needed
    Token {
        /// Read a token that MiniMax rejected from standard input, and print a replacement
        #[arg(long)]
        refused: bool,
    },
    /// Serve the account panel and its API on localhost, and keep the token refreshed
    Serve {
        /// The port to listen on; 0 picks any free port
        #[arg(long, default_value_t = 0)]
        port: u16,
    },
    /// Print the routes and models as JSON (used by the DeepSeek Harness plugin)
    #[command(hide = true)]
    Describe,
    /// Print the routes as JSON, even if a setting is invalid (used by the DeepSeek Harness plugin)
    #[command(hide = true)]
    Routes,
    /// Answer the JSON request on standard input (used by the DeepSeek Harness plugin)
    #[command(hide = true)]
    Request,
}

/// The `--json` flag that several subcommands take.
#[derive(clap::Args, Debug)]
struct JsonFlag {
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(ui: &mut Ui, env: &Env, args: MinimaxArgs) -> Result<()> {
    // The last two commands work with invalid settings too, so that the card can explain them.
    let open = || Account::open(env);
    match args.command {
        MinimaxCommand::Status(output) => match open()?.status(CachePolicy::Bypass) {
            status if output.json => ui.print_json(&status),
            status => print::print_status(ui, env, &status),
        },
        MinimaxCommand::Models(output) => match open()?.roster() {
            roster if output.json => ui.print_json(&roster),
            roster => print::print_models(ui, &roster),
        },
        MinimaxCommand::Usage(output) => match open()?.fetch_usage()? {
            usage if output.json => ui.print_json(&usage.into_json()),
            usage => print::print_usage(ui, &usage),
        },
        MinimaxCommand::Checkin { claim, output } if claim => match open()?.claim_checkin()? {
            receipt if output.json => ui.print_json(&receipt.to_json()),
            receipt => print::print_claim(ui, &receipt),
        },
        MinimaxCommand::Checkin { output, .. } => match open()?.fetch_checkin()? {
            checkin if output.json => ui.print_json(&checkin.to_json()),
            checkin => print::print_checkin(ui, &checkin),
        },
        MinimaxCommand::Token { refused } => print_token(ui, &open()?, refused),
        MinimaxCommand::Serve { port } => serve_panel(ui, env, &open()?, port),
        MinimaxCommand::Describe => {
            let account = open()?;
            ui.print_json(&json!({"routes": account.route_paths(), "roster": account.roster()}))
        }
        MinimaxCommand::Routes => ui.print_json(&routes::route_paths(env)),
        MinimaxCommand::Request => {
            let request =
                serde_json::from_str(&read_stdin()?).context("cannot read the request")?;
            ui.print_json(&routes::handle_request(env, &request))
        }
    }
}

/// Prints a valid access token. With `was_refused`, it replaces the token on standard input.
fn print_token(ui: &mut Ui, account: &Account, was_refused: bool) -> Result<()> {
    // The refused token is not an argument, which other users could see in the list of processes.
    let input = was_refused.then(read_stdin).transpose()?;
    let refused_token = input.as_deref().map(str::trim);
    ensure!(
        refused_token != Some(""),
        "--refused needs the refused token on standard input"
    );
    let access = account.access_token(refused_token)?;
    writeln!(ui, "{}", access.token)?;
    if let Some(warning) = access.warning {
        ui.note(format!("deja: {warning}"));
    }
    Ok(())
}

/// Prints the panel's URL, and serves it until the process is stopped.
fn serve_panel(ui: &mut Ui, env: &Env, account: &Account, port: u16) -> Result<()> {
    let server = PanelServer::bind(port)?;
    let panel_path = &account.route_paths()[&routes::Route::Panel];
    ui.print_raw(&format!("{}{panel_path}\n", server.origin()))?;
    ui.note("The panel is at this address. Ctrl-C stops the server.");
    server.run(env);
    Ok(())
}

fn read_stdin() -> Result<String> {
    io::read_to_string(io::stdin().take(MAX_INPUT_BYTES)).context("cannot read standard input")
}
