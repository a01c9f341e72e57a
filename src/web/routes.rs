//! From a path to its page.

use anyhow::Result;
use maud::{Markup, html};

use super::frame::{self, Section};
use super::link::QueryParams;
use super::{PageTarget, projects, session, sessions, stats};
use crate::app::App;
use crate::history::History;
use crate::index::SessionRow;
use crate::util::env::Env;
use crate::util::progress::SilentProgress;

pub struct PageReply {
    pub status: u16,
    pub body: String,
}

/// Each request reads the settings and the index afresh, so that what was forgotten is gone.
pub fn handle_route(env: &Env, route: &str) -> PageReply {
    let (path, query) = route.split_once('?').unwrap_or((route, ""));
    let params = QueryParams::parse(query);
    let ask = |deja: App| match path {
        // These come by the dozen, for a page that has just looked for new history.
        "step" => render_route(&deja.indexed_history()?, path, &params),
        _ => deja.query_history(&SilentProgress, |history| {
            render_route(history, path, &params)
        }),
    };
    let (status, body) = match crate::util::panic::catch_panic(|| ask(App::open(env)?)) {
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

fn render_route(history: &History, path: &str, params: &QueryParams) -> Result<Option<String>> {
    let row: Option<&SessionRow> = params.get("id").and_then(|id| history.find(id, None).ok());
    let (section, body) = match (path, row) {
        ("", _) => (
            Section::Sessions,
            sessions::render_search_page(history, params)?,
        ),
        ("projects", _) => (Section::Projects, projects::render_projects_page(history)?),
        ("stats", _) => (
            Section::Statistics,
            stats::render_stats_page(history, params)?,
        ),
        ("session", Some(row)) => {
            let body = session::render_session_page(history, row, params, PageTarget::Server)?;
            return Ok(Some(frame::served_document(&row.title, None, body)));
        }
        ("step", Some(row)) => {
            return Ok(
                session::render_requested_step(history, row, params)?.map(Markup::into_string)
            );
        }
        _ => return Ok(None),
    };
    Ok(Some(frame::served_document(
        section.name(),
        Some(section),
        body,
    )))
}

fn render_error_page(title: &str, words: &str) -> String {
    let body = html! { main { div #results .empty { h1 { (title) } p { (words) } } } };
    frame::served_document(title, None, body)
}
