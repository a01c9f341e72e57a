//! Maps a request's path to the page that answers it.

use anyhow::Result;
use maud::{Markup, html};

use super::document::{self, PageTarget, Section};
use super::urls::QueryParams;
use super::{projects_page, search_page, session_page, stats_page};
use crate::app::App;
use crate::history::History;
use crate::index::SessionRow;
use crate::util::env::Env;
use crate::util::progress::SilentProgress;

/// The HTTP status and the body of a response.
pub struct PageReply {
    pub status: u16,
    pub body: String,
}

/// Answers `route`, which is the path and query that follow the secret token.
///
/// Every request reads the settings and the index again, so that a forgotten session disappears.
pub fn handle_route(env: &Env, route: &str) -> PageReply {
    let (path, query) = route.split_once('?').unwrap_or((route, ""));
    let params = QueryParams::parse(query);
    let render = |app: App| match path {
        // A session page requests dozens of steps, and has itself just refreshed the history.
        "step" => render_route(&app.indexed_history()?, path, &params),
        _ => app.query_history(&SilentProgress, |history| {
            render_route(history, path, &params)
        }),
    };
    let (status, body) = match crate::util::panic::catch_panic(|| render(App::open(env)?)) {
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

/// Renders the HTML for a path, or returns `None` if there is no such page or session.
fn render_route(history: &History, path: &str, params: &QueryParams) -> Result<Option<String>> {
    let row: Option<&SessionRow> = params
        .get("id")
        .and_then(|id| history.find_session(id, None).ok());
    let (section, body) = match (path, row) {
        ("", _) => (
            Section::Sessions,
            search_page::render_search_page(history, params)?,
        ),
        ("projects", _) => (
            Section::Projects,
            projects_page::render_projects_page(history)?,
        ),
        ("stats", _) => (
            Section::Statistics,
            stats_page::render_stats_page(history, params)?,
        ),
        ("session", Some(row)) => {
            let body = session_page::render_session_page(history, row, params, PageTarget::Server)?;
            return Ok(Some(document::served_document(&row.title, None, body)));
        }
        ("step", Some(row)) => {
            return Ok(
                session_page::render_requested_step(history, row, params)?.map(Markup::into_string)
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
    let body = html! { main { div #results .empty { h1 { (title) } p { (message) } } } };
    document::served_document(title, None, body)
}
