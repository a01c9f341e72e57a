//! `deja sources`, which lists the store of each agent.

use anyhow::Result;
use serde_json::json;

use crate::app::App;
use crate::cli::output::json::SCHEMA_VERSION;
use crate::cli::output::progress::TerminalProgress;
use crate::cli::output::styles::{BOLD, DIM, PLAIN};
use crate::cli::output::table::{format_bytes, print_table};
use crate::cli::ui::Ui;
use crate::doctor::{StoreStatus, store_statuses};
use crate::util::env::Env;
use crate::util::text::pluralize;

/// Show where each agent stores history and how much is archived
#[derive(clap::Args, Debug)]
pub struct SourcesArgs {
    /// Print the list as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(ui: &mut Ui, env: &Env, args: SourcesArgs) -> Result<()> {
    let app = App::open(env)?;
    let stores = store_statuses(env, Some(&app.fresh_history(&TerminalProgress::new())?));
    if args.json {
        return ui.print_json(&json!({"schema_version": SCHEMA_VERSION, "harnesses": stores}));
    }
    let rows = stores.iter().map(|store| table_row(env, store)).collect();
    print_table(ui, [BOLD, PLAIN, PLAIN, DIM, DIM], rows)
}

/// Returns the agent, its archived sessions, the size of its store, how well its reader has been
/// verified, and the store's path.
fn table_row(env: &Env, store: &StoreStatus) -> [String; 5] {
    let size = if store.excluded {
        "excluded".to_owned()
    } else if !store.found {
        "not found".to_owned()
    } else {
        format!(
            "{}, {}",
            pluralize(store.files, "file"),
            format_bytes(store.bytes)
        )
    };
    let mut location = env.display_path(store.path.as_ref());
    if store.paths.len() > 1 {
        location += &format!(" and {} more", store.paths.len() - 1);
    }
    [
        store.id.to_owned(),
        format!("{} archived", pluralize(store.sessions, "session")),
        size,
        store.evidence.to_string(),
        location,
    ]
}
