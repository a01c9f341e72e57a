//! From a path to its page.

use anyhow::Result;
use maud::{Markup, html};

use super::frame::{self, Section};
use super::link::Params;
use super::{Medium, projects, session, sessions, stats};
use crate::app::Deja;
use crate::history::History;
use crate::index::Row;
use crate::util::env::Env;
use crate::util::progress::Silent;

pub struct Reply {
    pub status: u16,
    pub body: String,
}

/// Each request reads the settings and the index afresh, so that what was forgotten is gone.
pub fn answer(env: &Env, route: &str) -> Reply {
    let (path, query) = route.split_once('?').unwrap_or((route, ""));
    let params = Params::parse(query);
    let ask = |deja: Deja| match path {
        // These come by the dozen, for a page that has just looked for new history.
        "step" => page(&deja.indexed_history()?, path, &params),
        _ => deja.ask(&Silent, |history| page(history, path, &params)),
    };
    let (status, body) = match crate::index::without_panic(|| ask(Deja::open(env)?)) {
        Ok(Some(body)) => (200, body),
        Ok(None) => (
            404,
            trouble("Not found", "There is no such page or session."),
        ),
        Err(error) => (500, trouble("That did not work", &format!("{error:#}"))),
    };
    Reply { status, body }
}

fn page(history: &History, path: &str, params: &Params) -> Result<Option<String>> {
    let row: Option<&Row> = params.get("id").and_then(|id| history.find(id, None).ok());
    let (section, body) = match (path, row) {
        ("", _) => (Section::Sessions, sessions::page(history, params)?),
        ("projects", _) => (Section::Projects, projects::page(history)?),
        ("stats", _) => (Section::Statistics, stats::page(history, params)?),
        ("session", Some(row)) => {
            let body = session::page(history, row, params, Medium::Server)?;
            return Ok(Some(frame::served(&row.title, None, body)));
        }
        ("step", Some(row)) => {
            return Ok(session::one_step(history, row, params)?.map(Markup::into_string));
        }
        _ => return Ok(None),
    };
    Ok(Some(frame::served(section.name(), Some(section), body)))
}

fn trouble(title: &str, words: &str) -> String {
    let body = html! { main { div #results .empty { h1 { (title) } p { (words) } } } };
    frame::served(title, None, body)
}
