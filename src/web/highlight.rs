//! Colours code. The grammars are unpacked when first needed, so no other command pays for them.

use std::sync::LazyLock;

use maud::{Markup, PreEscaped, Render, html};
use syntect::easy::ScopeRegionIterator;
use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxSet};

use super::frame::SafeText;

/// Grammars can take quadratic time on a line, and minified code gains little from colour.
const MAX_LINE_BYTES: usize = 1000;
/// Of one block. The rest of it stays plain.
const MAX_BLOCK_BYTES: usize = 64 << 10;

static GRAMMARS: LazyLock<SyntaxSet> = LazyLock::new(two_face::syntax::extra_newlines);

/// The style sheet's class for each family of scopes. The first that fits counts.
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

/// Takes a text's lines in order.
#[derive(Clone, Default)]
pub struct Highlighter {
    state: Option<(ParseState, ScopeStack)>,
    bytes_seen: usize,
}

impl Highlighter {
    /// For a language's name or a file's path. Any other gives plain text.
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
        let is_affordable = line.len() <= MAX_LINE_BYTES && self.bytes_seen <= MAX_BLOCK_BYTES;
        let coloured = is_affordable.then(|| self.try_highlight(line)).flatten();
        coloured.unwrap_or_else(|| SafeText(line).render())
    }

    pub fn highlight_block(mut self, text: &str) -> Markup {
        html! { @for line in text.lines() { (self.highlight_line(line)) "\n" } }
    }

    fn try_highlight(&mut self, line: &str) -> Option<Markup> {
        let (parser, scopes) = self.state.as_mut()?;
        let line = format!("{line}\n");
        let changes = parser.parse_line(&line, &GRAMMARS).ok()?;
        let mut runs: Vec<(&str, String)> = Vec::new();
        for (text, change) in ScopeRegionIterator::new(&changes, &line) {
            scopes.apply(change).ok()?;
            let class_of =
                |scope: &Scope| SCOPE_CLASSES.iter().find(|(of, _)| of.is_prefix_of(*scope));
            let class = scopes.as_slice().iter().rev().find_map(class_of);
            let (class, text) = (class.map_or("", |(_, c)| c), text.trim_end_matches('\n'));
            match runs.last_mut() {
                _ if text.is_empty() => {}
                Some((last, run)) if *last == class => run.push_str(text),
                _ => runs.push((class, text.to_owned())),
            }
        }
        let run = |(class, text): &(&str, String)| match *class {
            "" => SafeText(text).render().0,
            class => html! { span class=(class) { (SafeText(text)) } }.0,
        };
        Some(PreEscaped(runs.iter().map(run).collect()))
    }
}
