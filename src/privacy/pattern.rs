//! The ways in which the text of a rule can match a folder.

use globset::{Glob, GlobBuilder, GlobMatcher};
use regex::Regex;

use super::canonical::{
    PathResolver, Spelling, canonical_text, fold_case, is_absolute, path_below,
};

const GLOB_CHARACTERS: [char; 4] = ['*', '?', '[', '{'];

/// One test on a folder's canonical path.
pub enum Pattern {
    /// This text occurs in the folder's `<parent>/<folder>` name.
    NamePart(String),
    /// This glob matches the folder's name or its whole path. Its `*` also matches slashes.
    Glob(GlobMatcher),
    /// The path has these whole folder names, one after the other. The text is `/<names>/`.
    Folders(String),
    /// This glob matches whole folder names somewhere in the path.
    FolderGlob(GlobMatcher),
    /// The path is at or below one of `folders`, and the rest of it starts with a match of `rest`.
    Below {
        folders: Vec<String>,
        rest: Option<GlobMatcher>,
    },
    /// This matches the name or the path of the folder, or of one above it.
    Regex(Regex),
}

impl Pattern {
    /// Returns the patterns for a name, a glob or a path that has no quotes or variables.
    pub fn all_for(text: &str, resolver: &PathResolver) -> Vec<Self> {
        let folded = fold_case(text);
        let mut patterns = Vec::new();
        if is_glob(text) || text.contains('\\') {
            let glob = Glob::new(&folded).ok();
            patterns.extend(glob.map(|glob| Self::Glob(glob.compile_matcher())));
        }
        patterns.push(Self::NamePart(folded));

        let path = text.replace('\\', "/");
        let path = without_trailing_wildcards(&path);
        if is_absolute(path) {
            patterns.extend(Self::for_absolute_path(path, resolver));
        } else {
            patterns.extend(Self::for_relative_path(path, resolver));
        }
        patterns
    }

    fn for_absolute_path(path: &str, resolver: &PathResolver) -> Vec<Self> {
        // A folder's name may hold a bracket, so the path always counts literally too.
        let mut patterns = Self::for_folder(path, None, resolver);
        if let Some(glob_start) = path.find(GLOB_CHARACTERS)
            && let Some(slash) = path[..glob_start].rfind('/')
            && let Some(rest) = folder_glob(&canonical_text(&path[slash + 1..]))
        {
            patterns.extend(Self::for_folder(&path[..=slash], Some(rest), resolver));
        }
        patterns
    }

    /// Returns patterns for a folder and for the projects that are linked into it, since an agent
    /// records the target of a link.
    fn for_folder(folder: &str, rest: Option<GlobMatcher>, resolver: &PathResolver) -> Vec<Self> {
        // The links in a checkout lead to things that it uses, which are not part of it.
        let container = resolver.local_path(folder);
        let container = container.filter(|folder| !folder.join(".git").exists());
        let targets = container
            .iter()
            .flat_map(|container| resolver.links_inside(container))
            .filter(|(name, _)| {
                rest.as_ref()
                    .is_none_or(|rest| starts_with_match(name, rest))
            })
            .flat_map(|(_, target)| resolver.rule_spellings(&target.to_string_lossy()));
        let linked = Self::Below {
            folders: targets.collect(),
            rest: None,
        };
        let folders = resolver.rule_spellings(folder);
        vec![Self::Below { folders, rest }, linked]
    }

    fn for_relative_path(path: &str, resolver: &PathResolver) -> Vec<Self> {
        let names = canonical_text(path.trim_start_matches("**/"));
        if names.is_empty() {
            return Vec::new();
        }
        let mut patterns = vec![Self::Folders(format!("/{names}/"))];
        if is_glob(&names) {
            patterns.extend(folder_glob(&names).map(Self::FolderGlob));
        } else if resolver.env.home.join(path).is_dir() {
            // The path may lead through a link in the home directory.
            patterns.push(Self::Below {
                folders: resolver.rule_spellings(&format!("~/{path}")),
                rest: None,
            });
        }
        patterns
    }

    pub fn matches(&self, spelling: &Spelling) -> bool {
        let path = spelling.path.as_str();
        // A single name such as `home` must not match every folder in the home directory.
        let may_match_anywhere =
            |names: &str| !spelling.spells_out_home || names.trim_matches('/').contains('/');
        match self {
            Self::NamePart(text) => last_names(path, 2).contains(text),
            Self::Glob(glob) => names_of(path).iter().any(|name| glob.is_match(name)),
            Self::Folders(names) => {
                may_match_anywhere(names) && format!("/{path}/").contains(names)
            }
            Self::FolderGlob(glob) => {
                let tails = path.match_indices('/').map(|(slash, _)| &path[slash + 1..]);
                may_match_anywhere(glob.glob().glob())
                    && tails
                        .chain([path])
                        .any(|tail| starts_with_match(tail, glob))
            }
            Self::Below { folders, rest } => folders
                .iter()
                .filter_map(|folder| path_below(path, folder))
                .any(|below| match rest {
                    Some(rest) => starts_with_match(below, rest),
                    None => true,
                }),
            Self::Regex(regex) => with_ancestors(path)
                .flat_map(names_of)
                .any(|name| regex.is_match(name)),
        }
    }

    /// Returns the canonical paths of the folders that the pattern names.
    pub fn folders(&self) -> &[String] {
        match self {
            Self::Below { folders, .. } => folders,
            _ => &[],
        }
    }
}

pub fn is_glob(text: &str) -> bool {
    text.contains(GLOB_CHARACTERS)
}

/// Removes a final `/**` or `/*`, because all that is in a folder includes the sessions that were
/// started in the folder itself.
pub fn without_trailing_wildcards(path: &str) -> &str {
    let trimmed = path.trim_end_matches('/');
    let endings = ["/**/*", "/**", "/*"];
    let folder = endings.iter().find_map(|end| trimmed.strip_suffix(end));
    // In `~/*/*` the last wildcard asks for a depth, so it stays.
    let folder = folder.filter(|folder| !folder.is_empty() && !folder.ends_with("/*"));
    folder.unwrap_or(path)
}

/// Compiles a glob in which only `**` matches across slashes.
fn folder_glob(text: &str) -> Option<GlobMatcher> {
    let glob = GlobBuilder::new(text).literal_separator(true).build();
    Some(glob.ok()?.compile_matcher())
}

fn starts_with_match(path: &str, glob: &GlobMatcher) -> bool {
    !path.is_empty() && with_ancestors(path).any(|ancestor| glob.is_match(ancestor))
}

fn with_ancestors(path: &str) -> impl Iterator<Item = &str> {
    let ancestors = path.match_indices('/').map(|(slash, _)| &path[..slash]);
    ancestors.chain([path])
}

/// Returns `<folder>`, `<parent>/<folder>` and the whole path. deja-vu, deja's predecessor, calls
/// a project by one of the first two, depending on the agent.
fn names_of(path: &str) -> [&str; 3] {
    [last_names(path, 1), last_names(path, 2), path]
}

/// Returns the last `count` folder names of a path, or all if it has no more.
fn last_names(path: &str, count: usize) -> &str {
    match path.rmatch_indices('/').nth(count - 1) {
        Some((slash, _)) => &path[slash + 1..],
        None => path,
    }
}
