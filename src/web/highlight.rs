//! Syntax highlighting as HTML. The grammars are unpacked on first use, so other commands do not
//! pay for them.

use std::sync::LazyLock;

use maud::{Markup, Render, html};
use syntect::easy::ScopeRegionIterator;
use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxSet};

use super::document::SafeText;

/// A longer line stays plain. Grammars can take quadratic time on a line, and minified code gains
/// little from colour.
const MAX_LINE_BYTES: usize = 1000;
/// Only this much of one block is highlighted, and the rest stays plain.
const MAX_BLOCK_BYTES: usize = 64 << 10;

static GRAMMARS: LazyLock<SyntaxSet> = LazyLock::new(two_face::syntax::extra_newlines);

/// Maps scope prefixes to the classes in `steps.css`: comment, string, number, keyword, function and
/// type. The first prefix that matches is used, so operators stay plain.
static SCOPE_CLASSES: LazyLock<Vec<(Scope, &str)>> = LazyLock::new(|| {
    let families = [
        ("", "keyword.operator"),
        ("c", "comment markup.quote"),
        ("s", "string markup.inserted markup.raw"),
        ("n", "constant support.constant variable.language"),
        ("k", "keyword storage markup.heading markup.deleted"),
        (
            "f",
            "entity.name.function support.function variable.function",
        ),
        ("t", "entity support.type support.class"),
    ];
    let scopes = |(class, names): (&'static str, &'static str)| {
        let scopes = names.split(' ').filter_map(|name| Scope::new(name).ok());
        scopes.map(move |scope| (scope, class))
    };
    families.into_iter().flat_map(scopes).collect()
});

/// Highlights the lines of one text, which must be given in order. The default renders plain text.
#[derive(Clone, Default)]
pub struct Highlighter {
    /// The parser and its open scopes, or `None` for plain text.
    state: Option<(ParseState, ScopeStack)>,
    bytes_seen: usize,
}

impl Highlighter {
    /// Chooses a grammar by a language's name or a file's path. An unknown one gives plain text.
    pub fn for_language_or_path(name: &str) -> Self {
        let file = name.rsplit(['/', '\\']).next().unwrap_or(name);
        let token = match file.rsplit('.').next().unwrap_or(file) {
            "" | "text" | "txt" => return Self::default(),
            "shell" | "console" => "sh",
            "jsonl" | "jsonc" => "json",
            "mjs" | "cjs" | "jsx" => "js",
            token => token,
        };
        let grammar = GRAMMARS.find_syntax_by_token(token);
        Self {
            state: grammar.map(|grammar| (ParseState::new(grammar), ScopeStack::new())),
            bytes_seen: 0,
        }
    }

    pub fn highlight_line(&mut self, line: &str) -> Markup {
        self.bytes_seen += line.len();
        let is_within_limits = line.len() <= MAX_LINE_BYTES && self.bytes_seen <= MAX_BLOCK_BYTES;
        let highlighted = is_within_limits.then(|| self.try_highlight(line)).flatten();
        highlighted.unwrap_or_else(|| SafeText(line).render())
    }

    pub fn highlight_block(mut self, text: &str) -> Markup {
        html! { @for line in text.lines() { (self.highlight_line(line)) "\n" } }
    }

    /// Highlights a line, or returns `None` if there is no grammar or the grammar fails.
    fn try_highlight(&mut self, line: &str) -> Option<Markup> {
        let (parser, scopes) = self.state.as_mut()?;
        let line = format!("{line}\n");
        let scope_changes = parser.parse_line(&line, &GRAMMARS).ok()?;
        // Neighbouring pieces of text that have the same class are joined into one run.
        let mut runs: Vec<(&str, String)> = Vec::new();
        for (text, change) in ScopeRegionIterator::new(&scope_changes, &line) {
            scopes.apply(change).ok()?;
            let class = css_class(scopes);
            let text = text.trim_end_matches('\n');
            match runs.last_mut() {
                _ if text.is_empty() => {}
                Some((last_class, run)) if *last_class == class => run.push_str(text),
                _ => runs.push((class, text.to_owned())),
            }
        }
        Some(html! {
            @for (class, text) in &runs {
                @if class.is_empty() { (SafeText(text)) } @else { span class=(class) { (SafeText(text)) } }
            }
        })
    }
}

/// Returns the CSS class of the innermost scope that has one, or an empty string for plain text.
fn css_class(scopes: &ScopeStack) -> &'static str {
    let find_entry = |scope: &Scope| {
        SCOPE_CLASSES
            .iter()
            .find(|(prefix, _)| prefix.is_prefix_of(*scope))
    };
    let innermost = scopes.as_slice().iter().rev().find_map(find_entry);
    innermost.map_or("", |(_, class)| class)
}
