//! Expands the path patterns with which an agent's definition says where its files are.
//!
//! A `*` in a pattern stands for any one name, or for the rest of one. A pattern with the prefix
//! `linux:`, `macos:` or `windows:` applies only on that system. Each starts with one of these roots:
//!
//! - `~`: the user's home directory
//! - `$NAME`: a variable, which must be set; `$NAME_ROOTS` holds a list, as `PATH` does
//! - `<home>`: the agent's own folder
//! - `<config>`, `<data>`: the XDG folders, which many agents use on every platform
//! - `<app>`, `<local>`: the platform's folders for applications' settings and for their data
//! - `<code>`: the `User` folder of VS Code, of each of its forks and of their remote servers
//! - `<projects>`: the folder of each archived project, and the checkout that deja runs in

use std::collections::HashSet;
use std::env::consts::OS;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::util::env::Env;
use crate::util::files;

/// An item in an agent's list of store patterns that starts a new group. Each group is one kind of
/// store, such as logs or a database, and a variable overrides only the patterns in its own group.
pub const GROUP_SEPARATOR: &str = "and";

/// Where VS Code, its forks and their remote servers keep their `User` folder.
const EDITOR_FOLDERS: &[&str] = &[
    "<app>/Code",
    "<app>/Code - Insiders",
    "<app>/Code - OSS",
    "<app>/VSCodium",
    "<app>/Cursor",
    "<app>/Windsurf",
    "<app>/Trae",
    "<app>/Kiro",
    "<app>/Antigravity",
    "<app>/Positron",
    "~/.vscode-server/data",
    "~/.vscode-server-insiders/data",
    "~/.vscode-remote/data",
    "~/.vscodium-server/data",
    "~/.cursor-server/data",
    "~/.windsurf-server/data",
    "~/.openvscode-server/data",
    "<data>/code-server",
    "linux:~/.var/app/com.visualstudio.code/config/Code",
    "linux:~/.var/app/com.vscodium.codium/config/VSCodium",
    "$VSCODE_PORTABLE/user-data",
];

/// Returns the first path that the patterns yield, whether it exists or not.
pub fn first_path(env: &Env, patterns: &[&str]) -> Option<PathBuf> {
    let mut paths = patterns
        .iter()
        .flat_map(|pattern| expand(env, pattern, None));
    paths.next()
}

/// Chooses which of an agent's possible config files to edit: the first path that comes from a
/// variable, is for Windows or exists, or else the last path.
pub fn choose_file(env: &Env, patterns: &[&str], home: &Path) -> PathBuf {
    let mut last = PathBuf::new();
    for pattern in patterns {
        for path in expand(env, pattern, Some(home)) {
            if pattern.starts_with('$') || pattern.starts_with("windows:") || path.exists() {
                return path;
            }
            last = path;
        }
    }
    last
}

/// Returns an agent's stores, without duplicates. `home` is its own folder, and `extra_homes` are
/// further ones that the user has configured.
///
/// In each group of patterns, the first variable that is set replaces the others. If it is one of
/// deja's own variables, it replaces the stores in `extra_homes` too.
pub fn resolve_stores(
    env: &Env,
    patterns: &[&str],
    home: &Path,
    extra_homes: &[&Path],
) -> Vec<PathBuf> {
    let is_in_home = |pattern: &&&str| pattern.starts_with("<home>");
    let has_store_in_home = patterns.iter().any(|pattern| is_in_home(&pattern));
    let mut stores = Vec::new();
    for group in patterns.split(|&pattern| pattern == GROUP_SEPARATOR) {
        let overriding = group.iter().find(|pattern| is_variable_set(env, pattern));
        for pattern in overriding.map_or(group, std::slice::from_ref) {
            stores.extend(expand(env, pattern, Some(home)));
        }
        if overriding.is_some_and(|pattern| pattern.starts_with("$DEJA_")) {
            continue;
        }
        for &extra_home in extra_homes {
            // If the agent keeps no sessions in its home, the configured folder is itself a store.
            if !has_store_in_home {
                stores.push(extra_home.to_owned());
            }
            for pattern in group.iter().filter(is_in_home) {
                stores.extend(expand(env, pattern, Some(extra_home)));
            }
        }
    }
    let mut seen = HashSet::new();
    stores.retain(|store| seen.insert(store.clone()));
    stores
}

/// Iterates over the variables that the patterns name, directly or through `<code>`.
pub fn variables(
    patterns: impl Iterator<Item = &'static str>,
) -> impl Iterator<Item = &'static str> {
    let patterns = patterns.flat_map(|pattern| {
        let editors = pattern.contains("<code>").then_some(EDITOR_FOLDERS);
        editors.into_iter().flatten().copied().chain([pattern])
    });
    patterns.filter_map(|pattern| pattern.split_once('$')?.1.split('/').next())
}

/// Returns whether the pattern starts with a variable, and that variable is set.
fn is_variable_set(env: &Env, pattern: &str) -> bool {
    let root = pattern.split('/').next().unwrap_or_default();
    root.strip_prefix('$')
        .is_some_and(|name| env.path_var(name).is_some())
}

/// Returns the paths that a pattern stands for. `home` is the value of `<home>`.
fn expand(env: &Env, pattern: &str, home: Option<&Path>) -> Vec<PathBuf> {
    let (system, pattern) = pattern.split_once(':').unwrap_or((OS, pattern));
    if system != OS {
        return Vec::new();
    }
    let mut components = pattern.split('/');
    let mut paths = expand_root(env, components.next().unwrap_or_default(), home);
    for component in components {
        let folders = paths.iter();
        paths = match component.strip_suffix('*') {
            Some(prefix) => folders
                .flat_map(|folder| entries_with_prefix(folder, prefix))
                .collect(),
            None => folders.map(|folder| folder.join(component)).collect(),
        };
    }
    paths
}

/// Returns the folders that the first component of a pattern stands for.
fn expand_root(env: &Env, root: &str, home: Option<&Path>) -> Vec<PathBuf> {
    if let Some(variable) = root.strip_prefix('$') {
        return expand_variable(env, variable);
    }
    let variable_or = |variable, default| {
        env.path_var(variable)
            .unwrap_or_else(|| env.home.join(default))
    };
    let xdg_config = || variable_or("XDG_CONFIG_HOME", ".config");
    let xdg_data = || variable_or("XDG_DATA_HOME", ".local/share");
    let platform_folder = |on_linux, windows_variable, windows_default| match OS {
        "macos" => env.home.join("Library/Application Support"),
        "windows" => variable_or(windows_variable, windows_default),
        _ => on_linux,
    };
    match root {
        "~" => vec![env.home.clone()],
        "<home>" => Vec::from_iter(home.map(Path::to_owned)),
        "<config>" => vec![xdg_config()],
        "<data>" => vec![xdg_data()],
        "<app>" => vec![platform_folder(xdg_config(), "APPDATA", "AppData/Roaming")],
        "<local>" => vec![platform_folder(xdg_data(), "LOCALAPPDATA", "AppData/Local")],
        "<code>" => env
            .editor_dirs
            .get_or_init(|| editor_user_folders(env))
            .clone(),
        // An agent that has never run on this machine must not cost a look into every project.
        "<projects>" if home.is_some_and(Path::exists) => project_folders(env),
        _ => Vec::new(),
    }
}

/// Returns the path in a variable, or the list of paths if its name ends with `_ROOTS`.
pub fn expand_variable(env: &Env, name: &str) -> Vec<PathBuf> {
    if !name.ends_with("_ROOTS") {
        return Vec::from_iter(env.path_var(name));
    }
    let paths = env.var(name).into_iter().flat_map(std::env::split_paths);
    let paths = paths.filter(|path| !path.as_os_str().is_empty());
    paths.map(|path| env.absolute_path(&path)).collect()
}

/// Returns the `User` folder of each installed editor, or else the one that VS Code would have.
fn editor_user_folders(env: &Env) -> Vec<PathBuf> {
    let editors = EDITOR_FOLDERS
        .iter()
        .flat_map(|pattern| expand(env, pattern, None));
    let mut folders = editors.map(|editor| editor.join("User")).peekable();
    let vscode_folder = folders.peek().cloned();
    let mut installed = Vec::from_iter(folders.filter(|folder| folder.exists()));
    if installed.is_empty() {
        installed.extend(vscode_folder);
    }
    installed
}

fn entries_with_prefix(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let matching = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
    matching.map(|entry| entry.path()).collect()
}

/// Returns the folder of each archived project, then the current checkout or working directory.
fn project_folders(env: &Env) -> Vec<PathBuf> {
    let cached: Vec<String> = files::load_cache(&project_folders_file(env)).unwrap_or_default();
    let archived = cached
        .iter()
        .map(|folder| env.absolute_path(folder.as_ref()));
    let checkout = env
        .cwd
        .ancestors()
        .find(|folder| folder.join(".git").exists());
    let current = checkout.unwrap_or(&env.cwd).to_owned();
    archived.chain([current]).collect()
}

/// Caches the archived projects' folders, so that a scan can expand `<projects>` without opening
/// the archive.
pub fn cache_project_folders<'a>(
    env: &Env,
    folders: impl Iterator<Item = &'a String>,
) -> Result<()> {
    let folders: Vec<String> = folders.cloned().collect();
    let cache_file = project_folders_file(env);
    if files::load_cache(&cache_file).as_ref() == Some(&folders) {
        return Ok(());
    }
    files::save_cache(&cache_file, &folders)
}

fn project_folders_file(env: &Env) -> PathBuf {
    env.cache_dir().join("folders")
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;
    use crate::agents::find;

    fn stores_of(agent: &str, env: &Env, extra_homes: &[&str]) -> Vec<String> {
        let extra_homes: Vec<_> = extra_homes.iter().map(Path::new).collect();
        let stores = find(agent).unwrap().store_paths(env, &extra_homes);
        stores.iter().map(|store| env.display_path(store)).collect()
    }

    #[test]
    fn only_dejas_own_variable_overrides_the_extra_homes() {
        let env = Env::for_home(Path::new("/home/a"));
        let listed = ["/w/agent", "/home/a/.pi/agent"];
        assert_eq!(
            stores_of("pi", &env, &listed),
            ["~/.pi/agent/sessions", "/w/agent/sessions"]
        );
        let env = env.with_var("PI_CODING_AGENT_DIR", "~/pi");
        assert_eq!(stores_of("pi", &env, &[]), ["~/pi/sessions"]);
        let env = env.with_var("PI_CODING_AGENT_SESSION_DIR", "/s");
        assert_eq!(
            stores_of("pi", &env, &listed[..1]),
            ["/s", "/w/agent/sessions"]
        );
        let env = env.with_var("DEJA_PI_ROOT", "/only");
        assert_eq!(stores_of("pi", &env, &listed), ["/only"]);
        let env = env.with_var("DEJA_AIDER_ROOTS", "/x::~/y");
        assert_eq!(stores_of("aider", &env, &[]), ["/x", "~/y"]);
    }

    #[test]
    fn a_variable_replaces_only_its_own_kind_of_store() {
        let env = Env::for_home(Path::new("/home/a")).with_var("DEJA_KIRO_DB", "/k.db");
        assert_eq!(
            stores_of("kiro", &env, &["/w"]),
            ["~/.kiro/sessions", "/w/sessions", "/k.db"]
        );
        let env = env.with_var("DEJA_HERMES_HOME", "/h");
        assert_eq!(stores_of("hermes", &env, &["/w"]), ["/h"]);
    }

    #[test]
    fn a_star_matches_any_name_in_any_editor() {
        let home = tempfile::tempdir().unwrap();
        let storage = home
            .path()
            .join(".cursor-server/data/User/workspaceStorage");
        std::fs::create_dir_all(storage.join("f00")).unwrap();
        let found = expand(
            &Env::for_home(home.path()),
            "<code>/workspaceStorage/*/x",
            None,
        );
        assert_eq!(found, [storage.join("f00/x")]);
    }
}
