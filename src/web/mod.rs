//! Shows the history as web pages, either from a local server or as standalone HTML files.
//!
//! Pages are rendered here, with every value escaped. Their content security policy allows one
//! script and one style sheet, by hash, and nothing from any other origin.

mod assets;
mod calendar;
mod document;
mod filters;
mod highlight;
mod labels;
mod markdown;
mod memory_page;
mod projects_page;
mod recap_page;
mod routes;
mod search_page;
mod server;
mod session;
mod stats_page;
mod urls;

use anyhow::Result;
use maud::html;

pub use calendar::stats_card;
pub use server::WebServer;

use crate::history::{History, SessionFilter};
use crate::index::SessionRow;
use crate::util::progress::Progress;
use crate::view;
use crate::view::stats::{Stats, collect_stats};
use document::PageTarget;
use stats_page::FigureLinks;

/// Renders one session as a standalone HTML file.
pub fn session_page(history: &History, row: &SessionRow) -> Result<String> {
    let body = session::render_session_page(
        history,
        row,
        &urls::QueryParams::default(),
        PageTarget::File,
    )?;
    Ok(document::standalone_document(&row.title, body))
}

/// Renders the statistics as a standalone HTML file.
pub fn stats_page(stats: &Stats) -> String {
    document::standalone_document(
        "Statistics",
        html! { main.wide { (stats_page::render_report(stats, FigureLinks(None))) } },
    )
}

/// Renders the statistics and every session's title as a standalone HTML file.
pub fn overview_page(history: &History, progress: &dyn Progress) -> Result<String> {
    let no_filter = SessionFilter::default();
    let stats = collect_stats(history, &no_filter, progress)?;
    let listing = view::find_sessions(history, "", &no_filter, usize::MAX)?;
    let body = html! {
        main.wide {
            (stats_page::render_report(&stats, FigureLinks(None)))
            (search_page::render_listing(history, &listing, PageTarget::File))
        }
    };
    Ok(document::standalone_document("History", body))
}
