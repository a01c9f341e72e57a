//! Checks the rules of `docs/internals/architecture.md` against the source text.

use std::path::Path;

use regex::Regex;

use crate::support::{Home, items, text};

/// The top-level modules, from the highest to the lowest. A module may import only those after it.
#[rustfmt::skip]
const LAYERS: &[&str] = &[
    "cli",
    "hook", "mcp", "tui", "web",
    "view",
    "doctor", "gc", "repair", "secrets", "import", "export", "reclaim", "resume", "memory", "sync", "install",
    "refresh",
    "forget", "notes", "labels", "recall", "answers",
    "activity", "outline",
    "search", "vectors", "history", "snapshot",
    "app",
    "index",
    "pricing", "privacy", "minimax", "model_hub", "project", "agents",
    "archive", "config", "redact",
    "encoder",
    "model", "util",
];

/// These agent ids are also ordinary words in code, so they count only as a whole string literal.
const ORDINARY_WORDS: &[&str] = &["amp", "continue", "cursor", "forge", "prime"];

/// Text that may name an agent: examples in help, and flags, commands and variables of deja-vu.
const ALLOWED_MENTIONS: &[&str] = &["`deja install ", "\"--copilot\""];
const DEJA_VU_COMMANDS_FILE: &str = "cli/unsupported_commands.rs";

/// A file of `src/` without its comments and unit tests.
struct SourceFile {
    /// The path below `src/`.
    path: String,
    code: String,
}

impl SourceFile {
    fn new(path: &str, source: &str) -> Self {
        let before_tests = source.split("\nmod tests {").next().unwrap();
        let is_code = |line: &&str| !line.trim_start().starts_with("//");
        Self {
            path: path.to_owned(),
            code: Vec::from_iter(before_tests.lines().filter(is_code)).join("\n"),
        }
    }

    fn top_module(&self) -> &str {
        self.path.split('/').next().unwrap()
    }

    /// Returns the higher modules that this file names through `crate::` or enough `super::`.
    fn upward_imports(&self) -> Vec<&'static str> {
        let depth = self.path.trim_end_matches("/mod.rs").split('/').count();
        let from_root = format!(r"\b(?:crate::|(?:super::){{{depth}}})(\w+|\{{[^;]*\}})");
        let first_segment = Regex::new(r"(?:^|[{,])\s*(\w+)").unwrap();
        let nested_group = Regex::new(r"::\{[^{}]*\}").unwrap();
        let mut imported = Vec::new();
        for import in Regex::new(&from_root).unwrap().captures_iter(&self.code) {
            let paths = nested_group.replace_all(&import[1], "");
            let segments = first_segment.captures_iter(&paths);
            imported.extend(segments.map(|segment| segment[1].to_owned()));
        }
        let layer = LAYERS.iter().position(|name| *name == self.top_module());
        let layer = layer.unwrap_or_else(|| panic!("add the module of {} to LAYERS", self.path));
        let higher = LAYERS[..layer].iter().copied();
        higher
            .filter(|name| imported.iter().any(|module| module == name))
            .collect()
    }

    /// Returns the lines that name an agent, except the allowed mentions.
    fn lines_naming(&self, agent_name: &Regex) -> Vec<&str> {
        let is_allowed = |line: &str| ALLOWED_MENTIONS.iter().any(|text| line.contains(text));
        let lines = self.code.lines();
        lines
            .filter(|line| agent_name.is_match(line) && !is_allowed(line))
            .collect()
    }
}

fn source_files() -> Vec<SourceFile> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(&root).min_depth(2) {
        let path = entry.unwrap().into_path();
        let name = path.strip_prefix(&root).unwrap().to_str().unwrap();
        if name.ends_with(".rs") && !name.ends_with("/tests.rs") {
            let source = std::fs::read_to_string(&path).unwrap();
            files.push(SourceFile::new(name, &source));
        }
    }
    files
}

fn agent_name_pattern() -> Regex {
    let sources = Home::new().json("sources --json");
    let ids = items(&sources["harnesses"]).iter();
    let patterns = ids.map(|agent| match text(&agent["id"]) {
        id if ORDINARY_WORDS.contains(&id) => format!("\"{id}\""),
        id => {
            let capitalised = id[..1].to_uppercase() + &id[1..];
            format!("(?i)(^|[^a-z]){id}([^a-z]|$)|(?-i){capitalised}([^a-z]|$)")
        }
    });
    Regex::new(&Vec::from_iter(patterns).join("|")).unwrap()
}

#[test]
fn imports_point_down_the_layers() {
    let mut violations = Vec::new();
    for file in source_files() {
        for module in file.upward_imports() {
            violations.push(format!("{} imports {module}", file.path));
        }
    }
    assert_eq!(violations, Vec::<String>::new());
}

#[test]
fn only_the_agents_folder_names_an_agent() {
    let agent_name = agent_name_pattern();
    let mut violations = Vec::new();
    for file in source_files() {
        // The MiniMax feature exists to connect two particular agents.
        let is_exempt = file.path.contains("minimax") || file.path == DEJA_VU_COMMANDS_FILE;
        if file.top_module() != "agents" && !is_exempt {
            let lines = file.lines_naming(&agent_name).into_iter();
            violations.extend(lines.map(|line| format!("{}: {}", file.path, line.trim())));
        }
    }
    assert_eq!(violations, Vec::<String>::new());
}

#[test]
fn the_checks_notice_a_violation() {
    let upward = |path, source| SourceFile::new(path, source).upward_imports();
    assert_eq!(upward("index/a.rs", "use crate::cli::Ui;"), ["cli"]);
    assert_eq!(upward("index/mod.rs", "use super::sync;"), ["sync"]);
    let grouped = "use crate::{model::{A, search}, web::Page, util};";
    assert_eq!(upward("index/a.rs", grouped), ["web"]);
    assert!(upward("index/a.rs", "use super::search;").is_empty());

    let file = SourceFile::new("sync/a.rs", "struct KimiLog;\ncontinue;\nid == \"cursor\"");
    let lines = file.lines_naming(&agent_name_pattern());
    assert_eq!(lines, ["struct KimiLog;", "id == \"cursor\""]);
}
