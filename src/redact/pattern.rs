//! One of the user's regular expressions, compiled only when and as far as a text needs it.
//!
//! A class such as `\w` covers all scripts, and each repetition of it compiles to about 50 KB. Most
//! text never needs that: ASCII text gets the same matches from a small automaton, and a second
//! small one rules out most other text.

use std::ops::Range;
use std::sync::OnceLock;

use anyhow::{Result, anyhow, ensure};
use regex_automata::meta::Regex;
use regex_syntax::ParserBuilder;
use regex_syntax::hir::{
    Capture, Class, ClassUnicode, ClassUnicodeRange, Hir, HirKind, Look, Repetition,
};

/// The limit on [`expanded_size`]. It allows `\w` to be repeated over a thousand times.
const MAX_EXPANDED_SIZE: usize = 1_000_000;
/// A search falls back to a much slower engine if its automaton does not fit into this cache.
const MAX_SEARCH_CACHE_BYTES: usize = 64 << 20;

/// A regular expression that is known to be valid and of a usable size.
#[derive(Debug)]
pub struct Pattern {
    syntax: Hir,
    /// This has exactly the pattern's matches in ASCII text.
    for_ascii: OnceLock<Regex>,
    /// This matches every text that the pattern matches, and some others.
    prefilter: OnceLock<Regex>,
    exact: OnceLock<Regex>,
}

impl Pattern {
    /// Checks an expression without compiling it.
    pub fn parse(source: &str) -> Result<Self> {
        let parsed = ParserBuilder::new().utf8(false).build().parse(source);
        let syntax = parsed.map_err(|error| match &error {
            regex_syntax::Error::Parse(error) => anyhow!("{}", error.kind()),
            regex_syntax::Error::Translate(error) => anyhow!("{}", error.kind()),
            _ => anyhow!(error),
        })?;
        ensure!(
            expanded_size(&syntax) <= MAX_EXPANDED_SIZE,
            "it is too large; lower its repetition counts, or leave out the upper one as in {{20,}}"
        );
        Ok(Self {
            syntax,
            for_ascii: OnceLock::new(),
            prefilter: OnceLock::new(),
            exact: OnceLock::new(),
        })
    }

    pub fn is_match(&self, text: &[u8]) -> bool {
        self.regex_for(text)
            .is_some_and(|regex| regex.is_match(text))
    }

    /// Returns the range of each match, or of its first group if that took part in the match.
    pub fn find_all(&self, text: &[u8]) -> Vec<Range<usize>> {
        // Iterating over groups allocates, so a text without a match is ruled out first.
        let Some(regex) = self.regex_for(text).filter(|regex| regex.is_match(text)) else {
            return Vec::new();
        };
        let matches = regex.captures_iter(text);
        let spans = matches.filter_map(|groups| groups.get_group(1).or(groups.get_group(0)));
        spans.map(|span| span.range()).collect()
    }

    /// Returns the cheapest regex that has the pattern's matches in `text`, or `None` if there can
    /// be no match.
    fn regex_for(&self, text: &[u8]) -> Option<&Regex> {
        if text.is_ascii() {
            let build = || compile(&simplify(&self.syntax, ascii_assertion));
            return Some(self.for_ascii.get_or_init(build));
        }
        let build = || compile(&simplify(&self.syntax, |_| Hir::empty()));
        let may_match = self.prefilter.get_or_init(build).is_match(text);
        may_match.then(|| self.exact.get_or_init(|| compile(&self.syntax)))
    }
}

fn compile(syntax: &Hir) -> Regex {
    let config = Regex::config()
        .utf8_empty(false)
        .nfa_size_limit(None)
        .hybrid_cache_capacity(MAX_SEARCH_CACHE_BYTES);
    Regex::builder()
        .configure(config)
        .build_from_hir(syntax)
        .expect("the pattern's syntax and size were checked")
}

/// Counts the bytes and character ranges of an expression with its repetitions written out. The
/// compiled size is roughly proportional to this.
fn expanded_size(syntax: &Hir) -> usize {
    match syntax.kind() {
        HirKind::Empty | HirKind::Look(_) => 1,
        HirKind::Literal(literal) => literal.0.len(),
        HirKind::Class(Class::Unicode(class)) => class.ranges().len().max(1),
        HirKind::Class(Class::Bytes(class)) => class.ranges().len().max(1),
        HirKind::Capture(group) => expanded_size(&group.sub).saturating_add(1),
        HirKind::Repetition(Repetition { min, max, sub, .. }) => {
            expanded_size(sub).saturating_mul(max.unwrap_or(*min).max(1) as usize)
        }
        HirKind::Concat(parts) | HirKind::Alternation(parts) => parts
            .iter()
            .map(expanded_size)
            .fold(0, usize::saturating_add),
    }
}

/// Returns the expression with each class widened by [`widen_class`], and with each assertion such
/// as `\b` replaced.
fn simplify(syntax: &Hir, replace_assertion: fn(Look) -> Hir) -> Hir {
    let simplify_part = |part: &Hir| simplify(part, replace_assertion);
    match syntax.kind() {
        HirKind::Class(Class::Unicode(class)) => Hir::class(Class::Unicode(widen_class(class))),
        HirKind::Look(assertion) => replace_assertion(*assertion),
        HirKind::Capture(group) => Hir::capture(Capture {
            index: group.index,
            name: group.name.clone(),
            sub: Box::new(simplify_part(&group.sub)),
        }),
        HirKind::Repetition(repetition) => {
            Hir::repetition(repetition.with(simplify_part(&repetition.sub)))
        }
        HirKind::Concat(parts) => Hir::concat(parts.iter().map(simplify_part).collect()),
        HirKind::Alternation(parts) => Hir::alternation(parts.iter().map(simplify_part).collect()),
        HirKind::Empty | HirKind::Literal(_) | HirKind::Class(Class::Bytes(_)) => syntax.clone(),
    }
}

/// Gives a class all characters outside ASCII if it has any of them, which makes it small.
fn widen_class(class: &ClassUnicode) -> ClassUnicode {
    let mut widened = class.clone();
    if !class.is_ascii() {
        widened.push(ClassUnicodeRange::new('\u{80}', char::MAX));
    }
    widened
}

/// Returns the assertion that means the same in ASCII text and needs no Unicode tables.
fn ascii_assertion(assertion: Look) -> Hir {
    Hir::look(match assertion {
        Look::WordUnicode => Look::WordAscii,
        Look::WordUnicodeNegate => Look::WordAsciiNegate,
        other => other,
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const ATOMS: &[&str] = &[
        r"\w",
        r"\w{2,4}",
        r"\W",
        r"\d+",
        r"\S{3}",
        r"\s?",
        r"\b",
        r"\B",
        r"\<",
        "^",
        "$",
        "(?i)",
        "k",
        "é",
        ".",
        "[^a]",
        r"\p{Han}",
        r"(\w+?)",
        "(a|é|7)",
        "|",
        r"(?-u:\w)",
        "-",
    ];

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::with_cases(200)
        })]

        #[test]
        fn matches_are_those_of_the_regex_crate(
            atoms in prop::collection::vec(prop::sample::select(ATOMS), 1..5),
            texts in prop::collection::vec("[akK7 _-]{0,12}|[akK7 é\u{212a}٣密—-]{0,12}", 20),
        ) {
            let source = atoms.concat();
            let pattern = Pattern::parse(&source).unwrap();
            let reference = regex::bytes::Regex::new(&source).unwrap();
            for text in texts.iter().map(String::as_bytes) {
                let groups = reference.captures_iter(text);
                let expected = groups.map(|g| g.get(1).or(g.get(0)).unwrap().range());
                prop_assert_eq!(pattern.find_all(text), Vec::from_iter(expected));
            }
        }
    }

    #[test]
    fn the_full_automaton_is_built_only_for_a_likely_match_outside_ascii() {
        let pattern = Pattern::parse(r"\bACME-\w{4}\b").unwrap();
        assert!(pattern.is_match(b"use ACME-ab12") && !pattern.is_match("déjà vu".as_bytes()));
        assert!(pattern.exact.get().is_none());
        assert!(pattern.is_match("ACME-déjà".as_bytes()) && pattern.exact.get().is_some());
    }
}
