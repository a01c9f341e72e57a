//! The page that shows a card for each project.

use std::cmp::Reverse;

use anyhow::Result;
use maud::{Markup, html};

use super::document::{SafeText, render_age};
use super::urls;
use crate::history::{History, SessionFilter};
use crate::util::text::pluralize;

/// A project's card links to this many of its latest sessions.
const SESSIONS_PER_CARD: usize = 3;

/// Renders the projects, with the most recently active first.
pub fn render_projects_page(history: &History) -> Result<Markup> {
    let mut rows = history.list(&SessionFilter::default())?;
    rows.sort_by_key(|row| history.project_of(row));
    let by_project = rows.chunk_by(|a, b| history.project_of(a) == history.project_of(b));
    let mut projects: Vec<_> = by_project.collect();
    projects.sort_by_key(|rows| Reverse(rows[0].updated));
    Ok(html! {
        main.wide {
            h1 { "Projects" }
            @if projects.is_empty() { p.empty { "Nothing is archived yet." } }
            ul.projects {
                @for rows in projects {
                    @let project = history.index.table.project(history.project_of(rows[0]));
                    @let project_filter = [("project", project.id.0.as_str())];
                    li.card {
                        a.title href=(urls::url_with_query("sessions", &project_filter)) { (SafeText(history.project_name(rows[0]))) }
                        @if let Some(location) = project.remotes.first().or(project.paths.first()) {
                            code { (SafeText(location)) }
                        }
                        div.latest {
                            @for row in rows.iter().take(SESSIONS_PER_CARD) {
                                a href=(urls::session_url(row)) { (SafeText(&row.labelled_title())) }
                            }
                        }
                        p.facts {
                            span.fact { (pluralize(rows.len(), "session")) }
                            span.fact { a href=(urls::url_with_query("stats", &project_filter)) { "statistics" } }
                            (render_age(rows[0].updated))
                        }
                    }
                }
            }
        }
    })
}
