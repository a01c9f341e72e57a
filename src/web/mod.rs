//! The history as web pages, served or written to a file.
//!
//! Pages are rendered here with every value escaped. Their policy admits one script and one style
//! sheet, by hash, and nothing from any other origin.

mod frame;
mod highlight;
mod link;
mod markdown;
mod projects;
mod routes;
mod server;
mod session;
mod sessions;
mod stats;
mod step;

use anyhow::Result;
use maud::html;

pub use server::WebServer;
pub use stats::card as stats_card;

use crate::history::{History, SessionFilter};
use crate::index::SessionRow;
use crate::util::progress::Progress;
use crate::view;
use crate::view::stats::Stats;

/// Where a page is going. A file has no server to link to or to fetch from.
#[derive(Clone, Copy, PartialEq)]
enum PageTarget {
    Server,
    File,
}

pub fn session_page(history: &History, row: &SessionRow) -> Result<String> {
    let body = session::render_session_page(
        history,
        row,
        &link::QueryParams::default(),
        PageTarget::File,
    )?;
    Ok(frame::standalone_document(&row.title, body))
}

pub fn stats_page(stats: &Stats) -> String {
    frame::standalone_document(
        "Statistics",
        html! { main.wide { (stats::render_report(stats, PageTarget::File)) } },
    )
}

/// The statistics, and every session's title.
pub fn overview_page(history: &History, progress: &dyn Progress) -> Result<String> {
    let all = SessionFilter::default();
    let stats = crate::view::stats::collect_stats(history, &all, progress)?;
    let listing = view::find_sessions(history, "", &all, usize::MAX)?;
    let body = html! {
        main.wide {
            (stats::render_report(&stats, PageTarget::File))
            (sessions::render_listing(history, &listing, PageTarget::File))
        }
    };
    Ok(frame::standalone_document("History", body))
}
