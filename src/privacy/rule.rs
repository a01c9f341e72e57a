//! Reads one exclusion rule as people write it: with quotes, a comment or variables.
//!
//! A rule that is unclear is read so that it covers more, and gets a warning. If no reading is
//! safe, it is an error, so that nothing is archived or sent until it is corrected.

use std::hash::{Hash, Hasher};
use std::path::PathBuf;

use anyhow::{Result, bail};
use globset::Glob;
use regex::{Captures, Regex, RegexBuilder};
use unicode_normalization::UnicodeNormalization;

use super::canonical::{PathResolver, Spelling, canonical_text, fold_case, is_absolute};
use super::pattern::{Pattern, is_glob, without_trailing_wildcards};
use crate::config::{SettingOrigin, SettingsWarning};

const QUOTE_PAIRS: [(char, char); 5] =
    [('"', '"'), ('\'', '\''), ('“', '”'), ('‘', '’'), ('`', '`')];
/// Matches `${NAME}`, `$(command)`, `$NAME`, PowerShell's `$env:NAME` and cmd's `%NAME%`.
const VARIABLE_SYNTAX: &str = r"\$\{([^}]*)\}|\$(\([^)]*\))|\$(?:[Ee]nv:)?([A-Za-z_][A-Za-z0-9_]*)|%([A-Za-z_][A-Za-z0-9_]*)%";

/// Identifies a rule in the cache, which must not hold the name of an excluded project.
pub type RuleId = u64;

/// One line of the `exclude` file, or one entry of a setting that excludes projects.
pub struct Rule {
    /// The rule as the user wrote it.
    pub text: String,
    pub origin: SettingOrigin,
    /// What deja did not understand in the rule.
    pub warnings: Vec<SettingsWarning>,
    /// The names, globs and paths that the rule stands for. The first is its text as written.
    readings: Vec<String>,
    patterns: Vec<Pattern>,
}

impl Rule {
    pub(super) fn parse(
        text: &str,
        origin: SettingOrigin,
        resolver: &PathResolver,
    ) -> Result<Self> {
        let mut rule = Self {
            text: text.to_owned(),
            origin,
            warnings: Vec::new(),
            readings: vec![text.to_owned()],
            patterns: Vec::new(),
        };
        // The name of a folder that exists means itself, whatever characters it has.
        if !names_existing_path(text, resolver) {
            rule.read_line(without_comment(text), resolver)?;
        }
        rule.readings.dedup();
        for reading in &rule.readings {
            rule.patterns.extend(Pattern::all_for(reading, resolver));
        }
        Ok(rule)
    }

    pub fn id(&self) -> RuleId {
        xxhash_rust::xxh3::xxh3_64(self.text.as_bytes())
    }

    pub(super) fn matches(&self, spellings: &[Spelling]) -> bool {
        let matches = |spelling| {
            self.patterns
                .iter()
                .any(|pattern| pattern.matches(spelling))
        };
        spellings.iter().any(matches)
    }

    /// Returns the folders on this machine that the rule names by their path.
    pub(super) fn existing_folders(&self, resolver: &PathResolver) -> Vec<PathBuf> {
        let paths = self.readings.iter();
        let paths = paths.filter_map(|text| resolver.local_path(without_trailing_wildcards(text)));
        paths.filter(|path| path.is_dir()).collect()
    }

    /// Returns whether the rule is the path of the folder that has these canonical paths.
    pub(super) fn names_folder(&self, spellings: &[String], resolver: &PathResolver) -> bool {
        let paths = self.readings.iter().filter(|text| is_absolute(text));
        paths
            .flat_map(|path| resolver.rule_spellings(without_trailing_wildcards(path)))
            .any(|spelling| spellings.contains(&spelling))
    }

    /// Adds the readings of a line without its comment.
    fn read_line(&mut self, line: &str, resolver: &PathResolver) -> Result<()> {
        if line.starts_with('!') {
            let problem = "makes no exception, since a rule cannot be negated";
            self.warn(problem, "remove it, and exclude less in the other rules");
            return Ok(());
        }
        let entries = split_list(line);
        if entries.len() > 1 {
            let fix = "write one rule on each line, or put it in quotes if it is one name";
            self.warn("has commas, so each part counts as a rule", fix);
        }
        for entry in entries {
            self.read_entry(entry, resolver)?;
        }
        Ok(())
    }

    fn read_entry(&mut self, entry: &str, resolver: &PathResolver) -> Result<()> {
        let quoted = inside_quotes(entry);
        let text = quoted.map_or_else(|| without_shell_quoting(entry), str::to_owned);
        if quoted.is_some() && is_absolute(&text) {
            // A folder's name may end in a space.
            self.readings.push(text.clone());
        }
        let text = with_plain_start(text.trim());
        if names_existing_path(&text, resolver) {
            self.readings.push(text);
            return Ok(());
        }
        // Single quotes keep a `$` in a folder's name, as they do in a shell.
        let text = if entry.starts_with('\'') && is_absolute(&text) && !text.contains("${") {
            text
        } else {
            self.expand_variables(&text, resolver)?
        };
        if !is_absolute(&text) && canonical_text(&text).is_empty() {
            self.warn("names no folder", "write the folder's full path");
            return Ok(());
        }
        if quoted.is_none() && text.contains(" = ") {
            return self.refuse("looks like a setting", "move it to config.toml");
        }
        if looks_like_regex(&text) && !entry.starts_with('\'') {
            self.read_regex(&text)?;
        } else if !entry.starts_with('\'') {
            self.widen_invalid_glob(&text)?;
        }
        self.readings.push(text);
        Ok(())
    }

    /// Replaces the variables in a rule. One that is not set stands for any folder.
    fn expand_variables(&mut self, text: &str, resolver: &PathResolver) -> Result<String> {
        if !text.contains(['$', '%']) {
            return Ok(text.to_owned());
        }
        let mut unset = None;
        let expand = |found: &Captures| {
            let name = found.iter().skip(1).flatten().next();
            let name = name.map_or("", |name| name.as_str());
            if ["home", "userprofile"].contains(&name.to_ascii_lowercase().as_str()) {
                return "~".to_owned();
            }
            let value = resolver.env.var(name).map(str::to_owned);
            value.unwrap_or_else(|| {
                unset = Some(found[0].to_owned());
                "*".to_owned()
            })
        };
        let expanded = Regex::new(VARIABLE_SYNTAX)?
            .replace_all(text, expand)
            .into_owned();
        if let Some(variable) = unset {
            let problem = format!("uses {variable}, which is not set");
            let fix = "write the path in full, since hooks and timers lack your shell's variables";
            if !expanded.contains(char::is_alphanumeric) {
                self.refuse(&problem, fix)?;
            }
            self.warn(&format!("{problem}, so it counts as `{expanded}`"), fix);
        }
        Ok(expanded)
    }

    fn read_regex(&mut self, text: &str) -> Result<()> {
        let fix = "write a name, a path or a glob, or put it in single quotes if it is one";
        let composed: String = text.nfc().collect();
        let Ok(regex) = RegexBuilder::new(&composed).case_insensitive(true).build() else {
            return self.refuse("looks like an invalid regular expression", fix);
        };
        self.patterns.push(Pattern::Regex(regex));
        self.warn(
            "looks like a regular expression, so it is also tried as one",
            fix,
        );
        Ok(())
    }

    /// Makes an invalid glob cover everything that starts as it does.
    fn widen_invalid_glob(&mut self, text: &str) -> Result<()> {
        if !is_glob(text) && !text.contains('}') {
            return Ok(());
        }
        let Err(error) = Glob::new(&fold_case(text).replace('\\', "/")) else {
            return Ok(());
        };
        let problem = format!("is not a valid glob ({})", error.kind());
        let fix = "correct it, or put it in single quotes if it is a plain name";
        let start = text.split(['[', '{', '}']).next().unwrap_or_default();
        if !start.contains(char::is_alphanumeric) {
            return self.refuse(&problem, fix);
        }
        self.readings.push(format!("{start}*"));
        self.warn(&format!("{problem}, so it counts as `{start}*`"), fix);
        Ok(())
    }

    fn warn(&mut self, problem: &str, fix: &str) {
        let problem = format!("the rule `{}` {problem}", self.text);
        self.warnings.push(self.origin.warning(problem, fix));
    }

    fn refuse(&self, problem: &str, fix: &str) -> Result<()> {
        bail!(
            "{}: the rule `{}` {problem}, so nothing is archived or sent; {fix}",
            self.origin,
            self.text
        )
    }
}

/// The hash also changes when a variable or a link in the rule leads somewhere else.
impl Hash for Rule {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.readings.hash(state);
        for pattern in &self.patterns {
            pattern.folders().hash(state);
        }
    }
}

/// Removes a comment, which starts at a `#` after a space and outside quotes.
pub(super) fn without_comment(line: &str) -> &str {
    let comment_starts = line.match_indices('#').map(|(start, _)| &line[..start]);
    let is_quoted = QUOTE_PAIRS.iter().any(|(open, _)| line.starts_with(*open));
    let is_closed = |text: &str| inside_quotes(text.trim_end().trim_end_matches(',')).is_some();
    let mut before_comment = comment_starts.filter(|before| {
        if is_quoted {
            is_closed(before)
        } else {
            before.ends_with(char::is_whitespace)
        }
    });
    before_comment.next().unwrap_or(line).trim_end()
}

fn names_existing_path(text: &str, resolver: &PathResolver) -> bool {
    resolver.local_path(text).is_some_and(|path| path.exists())
}

fn inside_quotes(text: &str) -> Option<&str> {
    let inside = |&(open, close): &(char, char)| text.strip_prefix(open)?.strip_suffix(close);
    QUOTE_PAIRS.iter().find_map(inside)
}

/// Splits a list such as `acme, globex`. A comma in a glob's braces, in quotes or in the middle of
/// a path does not split.
fn split_list(line: &str) -> Vec<&str> {
    let line = line.trim_end_matches(',');
    let entries: Vec<_> = line.split(',').map(str::trim).collect();
    let starts_path = |entry: &str| is_absolute(entry) || entry.starts_with(['$', '%']);
    let is_list = if inside_quotes(line).is_some() {
        entries.iter().all(|entry| inside_quotes(entry).is_some())
    } else {
        !line.contains(['{', '[']) && (!starts_path(line) || entries.iter().all(|e| starts_path(e)))
    };
    if is_list && !entries.contains(&"") {
        entries
    } else {
        vec![line]
    }
}

/// Removes the quoting in `"$HOME"/clients`, `~/'My Clients'` or `~/My\ Clients`.
fn without_shell_quoting(text: &str) -> String {
    let is_quoted = text.contains(['"', '\'']) || text.contains("\\ ");
    match shlex::split(text).filter(|_| is_quoted).as_deref() {
        Some([word]) => word.clone(),
        _ => text.trim_matches(['"', '\'']).to_owned(),
    }
}

/// Turns the start of `file:///srv/clients` or `~sam/clients` into that of an ordinary path.
fn with_plain_start(text: &str) -> String {
    if let Some(path) = text.strip_prefix("file://") {
        return percent_encoding::percent_decode_str(path)
            .decode_utf8_lossy()
            .into_owned();
    }
    match text.split_once('/') {
        Some((user, rest)) if user.starts_with('~') => format!("~/{rest}"),
        _ => text.to_owned(),
    }
}

fn looks_like_regex(text: &str) -> bool {
    // In a glob, `.*` stands for hidden folders or comes with other stars.
    let has_only_dot_stars = text.contains(".*")
        && text.matches('*').count() == text.matches(".*").count()
        && ![".*", "~/.*"].contains(&text);
    let signs = ["|", "(?", ".+", "]+", r"\d+", r"\w+"];
    text.starts_with('^')
        || text.ends_with('$')
        || has_only_dot_stars
        || signs.iter().any(|sign| text.contains(sign))
}
