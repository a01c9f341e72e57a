//! Maps a request's path to the page that answers it.

use anyhow::Result;
use maud::{Markup, html};

use super::document::{self, PageTarget, SafeText, Section};
use super::filters::FILTER_NAMES;
use super::urls::QueryParams;
use super::{labels, memory_page, projects_page, recap_page, search_page, session, stats_page};
use crate::app::App;
use crate::history::History;
use crate::index::SessionRow;
use crate::util::env::Env;
use crate::util::panic::catch_panic;
use crate::util::progress::SilentProgress;

/// The path of the only route that changes data.
pub const LABELS_PATH: &str = "labels";

/// The HTTP status and the body of a response.
pub struct PageReply {
    pub status: u16,
    pub body: String,
}

impl PageReply {
    /// Creates a reply that is only a sentence.
    pub fn message(status: u16, text: &str) -> Self {
        let body = html! { (SafeText(text)) }.into_string();
        Self { status, body }
    }
}

/// Answers a request for the page at `path`, which follows the secret token.
///
/// Every request reads the settings and the index again, so that a forgotten session disappears.
pub fn handle_route(env: &Env, path: &str, params: &QueryParams) -> PageReply {
    let render = |app: App| match path {
        // A session page requests dozens of steps, and has itself just refreshed the history.
        "step" => render_route(&app.indexed_history()?, path, params),
        _ => app.query_history(&SilentProgress, |history| {
            render_route(history, path, params)
        }),
    };
    let (status, body) = match catch_panic(|| render(App::open(env)?)) {
        Ok(Some(body)) => (200, body),
        Ok(None) => (
            404,
            render_error_page("Not found", "There is no such page or session."),
        ),
        Err(error) => (
            500,
            render_error_page("That did not work", &format!("{error:#}")),
        ),
    };
    PageReply { status, body }
}

/// Answers a request to [`LABELS_PATH`]. The caller must have checked its origin and its token.
pub fn handle_label_change(env: &Env, params: &QueryParams) -> PageReply {
    catch_panic(|| labels::change_labels(&App::open(env)?, params))
        .unwrap_or_else(|error| PageReply::message(422, &format!("{error:#}")))
}

/// Renders the HTML for a path, or returns `None` if there is no such page or session.
fn render_route(history: &History, path: &str, params: &QueryParams) -> Result<Option<String>> {
    let row: Option<&SessionRow> = params
        .get("id")
        .and_then(|id| history.find_session(id, None).ok());
    // The first page is the recap, but with a query or a filter it is the list of sessions.
    let mut list_names = FILTER_NAMES.iter().chain(&["q", "limit", "figure"]);
    let path = match path {
        "" if list_names.any(|name| params.has(name)) => "sessions",
        "" => "recap",
        other => other,
    };
    let (section, body) = match (path, row) {
        ("recap", _) => (
            Section::Recap,
            recap_page::render_recap_page(history, params)?,
        ),
        ("sessions", _) => (
            Section::Sessions,
            search_page::render_search_page(history, params)?,
        ),
        ("projects", _) => (
            Section::Projects,
            projects_page::render_projects_page(history)?,
        ),
        ("memory", _) => (
            Section::Memory,
            memory_page::render_memory_page(history, params)?,
        ),
        ("stats", _) => (
            Section::Statistics,
            stats_page::render_stats_page(history, params)?,
        ),
        ("session", Some(row)) => {
            let body = session::render_session_page(history, row, params, PageTarget::Server)?;
            return Ok(Some(document::served_document(&row.title, None, body)));
        }
        ("step", Some(row)) => {
            return Ok(
                session::render_requested_step(history, row, params)?.map(Markup::into_string)
            );
        }
        _ => return Ok(None),
    };
    Ok(Some(document::served_document(
        section.name(),
        Some(section),
        body,
    )))
}

fn render_error_page(title: &str, message: &str) -> String {
    let body = html! { main { div #results .empty { h1 { (title) } p { (SafeText(message)) } } } };
    document::served_document(title, None, body)
}
