//! Renders Markdown as HTML in which nothing can run or load. Raw HTML is shown as text, and an
//! image as a link.

use maud::{Markup, PreEscaped, html};
use pulldown_cmark::{Alignment, CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use super::highlight::Highlighter;
use crate::util::text::escape_controls;

/// Renders untrusted Markdown. `with_colour` turns on syntax highlighting in code blocks.
pub fn render_markdown(source: &str, with_colour: bool) -> Markup {
    let source = escape_controls(source);
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let mut parser = Parser::new_ext(&source, options);
    let raw_html = |html: String| Event::InlineHtml(html.into());
    // This holds the closing tag of each open link, because Markdown can nest an image in a link.
    let mut closing_tags: Vec<&str> = Vec::new();
    let events = std::iter::from_fn(|| {
        Some(match parser.next()? {
            Event::Html(text) | Event::InlineHtml(text) | Event::Text(text) => {
                // The text is escaped again, because an entity can decode to a control character.
                Event::Text(escape_controls(&text).into_owned().into())
            }
            Event::Start(Tag::HtmlBlock) => raw_html("<p class=\"markup\">".into()),
            Event::End(TagEnd::HtmlBlock) => raw_html("</p>".into()),
            // Agents mean their line breaks, so a soft break is kept too.
            Event::SoftBreak => Event::HardBreak,
            Event::Start(Tag::Link { dest_url, .. }) => {
                raw_html(open_link(&dest_url, "", &mut closing_tags))
            }
            Event::Start(Tag::Image { dest_url, .. }) => {
                raw_html(open_link(&dest_url, "image", &mut closing_tags))
            }
            Event::End(TagEnd::Link | TagEnd::Image) => {
                raw_html(closing_tags.pop().unwrap_or_default().into())
            }
            // Alignment would be an inline style, which the content security policy forbids.
            Event::Start(Tag::Table(columns)) => {
                Event::Start(Tag::Table(vec![Alignment::None; columns.len()]))
            }
            Event::Start(Tag::CodeBlock(kind)) => {
                raw_html(render_code_block(&mut parser, &kind, with_colour).0)
            }
            other => other,
        })
    });
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events);
    PreEscaped(html)
}

/// Consumes the parser's events up to the end of a code block, and renders the block.
fn render_code_block(parser: &mut Parser, kind: &CodeBlockKind, with_colour: bool) -> Markup {
    let mut code = String::new();
    while let Some(Event::Text(text)) = parser.next() {
        code += &text;
    }
    let highlighter = match kind {
        CodeBlockKind::Fenced(info) if with_colour => {
            let language = info.split([' ', ',', ':']).next().unwrap_or_default();
            Highlighter::for_language_or_path(language)
        }
        _ => Highlighter::default(),
    };
    html! { pre { code { (highlighter.highlight_block(&code)) } } }
}

/// Returns the opening tag for a link or an image, and pushes its closing tag.
///
/// Only an HTTP or HTTPS URL becomes a link, since a relative one would lead into this server.
/// Anything else becomes a span, and so does a link inside a link, which HTML does not allow.
fn open_link(url: &str, class: &str, closing_tags: &mut Vec<&str>) -> String {
    let scheme = url
        .split_once("://")
        .map(|(scheme, _)| scheme.to_ascii_lowercase());
    let is_link =
        matches!(scheme.as_deref(), Some("http" | "https")) && !closing_tags.contains(&"</a>");
    let (element, closing_tag) = match is_link {
        true => {
            let link = html! {
                a class=(class) href=(url) title=(url) target="_blank" rel="noopener noreferrer" {}
            };
            (link, "</a>")
        }
        false => (html! { span class=(class) title=(url) {} }, "</span>"),
    };
    closing_tags.push(closing_tag);
    element.0.trim_end_matches(closing_tag).to_owned()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use regex::Regex;

    use super::*;

    const FRAGMENTS: &[&str] = &[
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
        let pieces = prop::collection::vec(prop::sample::select(FRAGMENTS), 0..24);
        proptest!(crate::seeded(1024), |(pieces in pieces)| {
            let html = render_markdown(&pieces.concat(), false).0;
            for found in tag.find_iter(&html) {
                prop_assert!(inert.is_match(found.as_str()), "{}", found.as_str());
            }
        });
    }
}
