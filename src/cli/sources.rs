//! `deja sources`.

use anyhow::Result;
use serde_json::json;

use super::ui::{BOLD, Bar, DIM, Ui};
use super::{json, table};
use crate::app::App;
use crate::doctor::{StoreStatus, store_statuses};
use crate::util::env::Env;
use crate::util::text::pluralize;

/// Show where each agent keeps its history, and how much of it is archived
#[derive(clap::Args, Debug)]
pub struct SourcesArgs {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(ui: &mut Ui, env: &Env, args: SourcesArgs) -> Result<()> {
    let deja = App::open(env)?;
    let stores = store_statuses(env, Some(&deja.fresh_history(&Bar::new())?));
    if args.json {
        return ui.json(&json!({"schema_version": json::SCHEMA_VERSION, "harnesses": stores}));
    }
    let line = |store: StoreStatus| {
        let state = match (store.excluded, store.found) {
            (true, _) => "excluded".to_owned(),
            (_, false) => "not found".to_owned(),
            _ => format!(
                "{}, {}",
                pluralize(store.files, "file"),
                table::bytes(store.bytes)
            ),
        };
        let archived = format!("{} archived", pluralize(store.sessions, "session"));
        [
            store.id.to_owned(),
            archived,
            state,
            store.evidence.to_string(),
            match store.paths.len() {
                0 | 1 => env.display_path(store.path.as_ref()),
                n => format!(
                    "{} and {} more",
                    env.display_path(store.path.as_ref()),
                    n - 1
                ),
            },
        ]
    };
    let plain = anstyle::Style::new();
    table::print(
        ui,
        [BOLD, plain, plain, DIM, DIM],
        stores.into_iter().map(line).collect(),
    )
}
