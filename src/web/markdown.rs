//! Markdown as HTML in which nothing runs or loads: markup shows as text, and an image as a link.

use maud::{Markup, PreEscaped, html};
use pulldown_cmark::{Alignment, CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use super::highlight::Highlighter;
use crate::util::text::escape_controls;

pub fn render_markdown(source: &str, with_colour: bool) -> Markup {
    let source = escape_controls(source);
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let mut parser = Parser::new_ext(&source, options);
    let ours = |html: String| Event::InlineHtml(html.into());
    // The closing tag of each open link. HTML cannot nest links, but Markdown nests images in them.
    let mut open: Vec<&str> = Vec::new();
    let events = std::iter::from_fn(|| {
        Some(match parser.next()? {
            Event::Html(text) | Event::InlineHtml(text) | Event::Text(text) => {
                // An entity can spell a control character.
                Event::Text(escape_controls(&text).into_owned().into())
            }
            Event::Start(Tag::HtmlBlock) => ours("<p class=\"markup\">".into()),
            Event::End(TagEnd::HtmlBlock) => ours("</p>".into()),
            // People end a line in a prompt because they mean to.
            Event::SoftBreak => Event::HardBreak,
            Event::Start(Tag::Link { dest_url, .. }) => ours(open_link(&dest_url, "", &mut open)),
            Event::Start(Tag::Image { dest_url, .. }) => {
                ours(open_link(&dest_url, "image", &mut open))
            }
            Event::End(TagEnd::Link | TagEnd::Image) => ours(open.pop().unwrap_or_default().into()),
            // Alignment would be an inline style, which the policy forbids.
            Event::Start(Tag::Table(columns)) => {
                Event::Start(Tag::Table(vec![Alignment::None; columns.len()]))
            }
            Event::Start(Tag::CodeBlock(kind)) => {
                let code = std::iter::from_fn(|| match parser.next()? {
                    Event::Text(text) => Some(text.into_string()),
                    _ => None,
                });
                let code: String = code.collect();
                let highlighter = match kind {
                    CodeBlockKind::Fenced(info) if with_colour => {
                        Highlighter::for_language_or_path(
                            info.split([' ', ',', ':']).next().unwrap_or_default(),
                        )
                    }
                    _ => Highlighter::default(),
                };
                ours(html! { pre { code { (highlighter.highlight_block(&code)) } } }.0)
            }
            other => other,
        })
    });
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events);
    PreEscaped(html)
}

/// Only a web address becomes a link. A relative one would lead into this server.
fn open_link(address: &str, class: &str, open: &mut Vec<&str>) -> String {
    let scheme = address
        .split_once("://")
        .map(|(s, _)| s.to_ascii_lowercase());
    let is_link = matches!(scheme.as_deref(), Some("http" | "https")) && !open.contains(&"</a>");
    let (element, close) = match is_link {
        true => {
            let link = html! {
                a class=(class) href=(address) title=(address) target="_blank" rel="noopener noreferrer" {}
            };
            (link, "</a>")
        }
        false => (html! { span class=(class) title=(address) {} }, "</span>"),
    };
    open.push(close);
    element.0.trim_end_matches(close).to_owned()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use regex::Regex;

    use super::*;

    const PIECES: &[&str] = &[
        "<script>",
        "</p>",
        "<img src=x onerror=f()>",
        "<!--",
        "![",
        "[",
        "](",
        ")",
        "]: ",
        "\"",
        "'",
        "javascript:f()",
        "JAVASCRIPT://%0af()",
        "http://a.test/",
        "<data:x>",
        "//a.test",
        "\n",
        "\n\n",
        "```",
        "`",
        "|a|\n|:-:|\n",
        "- [x] ",
        "&#27;",
        "&lt;",
        " ",
        "*",
        "# ",
        "> ",
    ];

    #[test]
    fn any_markdown_yields_only_inert_elements() {
        let tag = Regex::new("<[^>]*>").unwrap();
        let inert = Regex::new(concat!(
            "^</?(p|br /|hr /|em|strong|del|code|pre|ul|ol|li|h[1-6]|blockquote|table|thead|tbody",
            "|tr|th|td|a|span|p class=\"markup\"|input disabled=\"\" type=\"checkbox\"( checked=\"\")?/",
            "|span class=\"(image)?\" title=\"[^\"]*\"",
            "|a class=\"(image)?\" href=\"https?://[^\"]*\" title=\"[^\"]*\" target=\"_blank\" ",
            "rel=\"noopener noreferrer\")>$"
        ))
        .unwrap();
        let pieces = prop::collection::vec(prop::sample::select(PIECES), 0..24);
        proptest!(crate::seeded(1024), |(pieces in pieces)| {
            let html = render_markdown(&pieces.concat(), false).0;
            for found in tag.find_iter(&html) {
                prop_assert!(inert.is_match(found.as_str()), "{}", found.as_str());
            }
        });
    }
}
