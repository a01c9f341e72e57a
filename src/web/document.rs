//! The HTML document around every page, with its top bar. Also the small rendering helpers that the
//! pages share.

use jiff::Timestamp;
use maud::{DOCTYPE, Markup, PreEscaped, Render, html};

use super::assets::{SCRIPT, STYLE, content_security_policy};
use crate::util::dates;
use crate::util::text::escape_controls;
use crate::view::stats::format_numbers::format_exact;

const ICON: &str = "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 16 16' \
    fill='%237c5cdb'%3E%3Ccircle cx='6' cy='8' r='5' opacity='.4'/%3E%3Ccircle cx='10' cy='8' r='5'/%3E%3C/svg%3E";

/// The keyboard shortcuts that the help dialog lists. `keys.js` implements them.
const KEY_HELP: &[(&str, &str)] = &[
    ("/", "Search"),
    ("j k", "The next session or turn, the previous"),
    ("n N", "The next match, the previous"),
    ("t", "Hide or show tools"),
    ("s", "Star the session, or remove its star"),
    ("End", "The end of the session"),
    ("?", "These keys"),
];

/// The destination of a rendered page.
#[derive(Clone, Copy, PartialEq)]
pub enum PageTarget {
    /// The local server sends the page, so it can link to others and load details later.
    Server,
    /// The page is written to a file, so it must be complete and cannot link to others.
    File,
}

/// A tab in the top bar.
#[derive(Clone, Copy, PartialEq)]
pub enum Section {
    Recap,
    Sessions,
    Projects,
    Memory,
    Statistics,
}

impl Section {
    /// Every section with its relative URL, in display order.
    const ALL: [(Self, &str); 5] = [
        (Self::Recap, "./"),
        (Self::Sessions, "sessions"),
        (Self::Projects, "projects"),
        (Self::Memory, "memory"),
        (Self::Statistics, "stats"),
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Recap => "Recap",
            Self::Memory => "Memory",
            Self::Sessions => "Sessions",
            Self::Projects => "Projects",
            Self::Statistics => "Statistics",
        }
    }
}

/// Untrusted text, such as a transcript's. It renders with HTML escaped, and with control
/// characters that could hide or reorder text replaced.
pub struct SafeText<'a>(pub &'a str);

impl Render for SafeText<'_> {
    fn render_to(&self, buffer: &mut String) {
        escape_controls(self.0).render_to(buffer);
    }
}

/// Renders a time as its age or date, with the exact time in a tooltip.
pub fn render_age(time: Timestamp) -> Markup {
    html! { time datetime=(time) title=(dates::format_date_time(time)) { (dates::format_age_or_date(time)) } }
}

/// Renders a count as a tile, such as `2 files changed`. `rest` follows the noun.
pub fn render_tile(count: usize, noun: &str, rest: &str, url: Option<String>) -> Markup {
    let plural_ending = if count == 1 { "" } else { "s" };
    render_text_tile(
        &format_exact(count),
        &format!("{noun}{plural_ending}{rest}"),
        url,
    )
}

pub fn render_text_tile(figure: &str, label: &str, url: Option<String>) -> Markup {
    html! { a.card href=[url] { b { (figure) } " " (label) } }
}

/// Renders the button that folds and unfolds the `foldable` element around it.
pub fn render_fold_button() -> Markup {
    html! { button.fold data-do="fold" { span.if-folded { "Show all" } span.if-unfolded { "Show less" } } }
}

/// Wraps a page for the server, with navigation and a search box. `current` is the tab to
/// highlight.
pub fn served_document(title: &str, current: Option<Section>, body: Markup) -> String {
    let top_bar = html! {
        a.brand href="./" { "deja" }
        nav aria-label="Sections" {
            @for (section, url) in Section::ALL {
                a href=(url) aria-current=[(current == Some(section)).then_some("page")] {
                    (section.name())
                }
            }
        }
        @if current != Some(Section::Sessions) {
            form action="sessions" role="search" {
                input #query type="search" name="q" placeholder="Search" aria-label="Search"
                    autocomplete="off";
            }
        }
    };
    html_document(title, top_bar, body)
}

/// Wraps a page for a file, without navigation.
pub fn standalone_document(title: &str, body: Markup) -> String {
    html_document(title, html! { span.brand { "deja" } nav {} }, body)
}

fn html_document(title: &str, top_bar: Markup, body: Markup) -> String {
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(content_security_policy());
                meta http-equiv="X-DNS-Prefetch-Control" content="off";
                meta name="referrer" content="no-referrer";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (SafeText(title)) " · deja" }
                link rel="icon" href=(ICON);
                style { (PreEscaped(STYLE)) }
                script { (PreEscaped(SCRIPT.as_str())) }
            }
            body {
                header.bar {
                    (top_bar)
                    button.icon data-do="keys" aria-label="Keys" title="Keys" { "?" }
                    button.icon.theme data-do="theme" aria-label="Light or dark" title="Light or dark" {}
                }
                (body)
                dialog #keys aria-label="Keys" {
                    dl {
                        @for (keys, effect) in KEY_HELP {
                            dt { @for key in keys.split(' ') { kbd { (key) } } }
                            dd { (effect) }
                        }
                    }
                }
            }
        }
    };
    document.into_string()
}
