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

pub use server::Server;
pub use stats::card as stats_card;

use crate::history::{Filter, History};
use crate::index::Row;
use crate::util::progress::Progress;
use crate::view;
use crate::view::stats::Stats;

/// Where a page is going. A file has no server to link to or to fetch from.
#[derive(Clone, Copy, PartialEq)]
enum Medium {
    Server,
    File,
}

pub fn session_page(history: &History, row: &Row) -> Result<String> {
    let body = session::page(history, row, &link::Params::default(), Medium::File)?;
    Ok(frame::file(&row.title, body))
}

pub fn stats_page(stats: &Stats) -> String {
    frame::file(
        "Statistics",
        html! { main.wide { (stats::report(stats, Medium::File)) } },
    )
}

/// The statistics, and every session's title.
pub fn overview_page(history: &History, progress: &dyn Progress) -> Result<String> {
    let all = Filter::default();
    let stats = crate::view::stats::gather(history, &all, progress)?;
    let listing = view::find(history, "", &all, usize::MAX)?;
    let body = html! {
        main.wide {
            (stats::report(&stats, Medium::File))
            (sessions::list(history, &listing, Medium::File))
        }
    };
    Ok(frame::file("History", body))
}
