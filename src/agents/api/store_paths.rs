//! Paths as the registry writes them. A place starts with one of these. A `*` in it stands for
//! any one name, or the rest of one. After `linux:`, `macos:` or `windows:` it holds only there.
//!
//! - `~`: the user's home directory
//! - `$NAME`: a variable, which must be set; `$NAME_ROOTS` holds a list, as `PATH` does
//! - `<home>`: the agent's own folder
//! - `<config>`, `<data>`: the XDG folders, which many agents use on every platform
//! - `<app>`, `<local>`: the platform's folders for applications' settings and for their data
//! - `<code>`: the `User` folder of VS Code, of each of its forks and of their remote servers
//! - `<projects>`: the folder of each archived project, and the checkout that deja runs in

use std::env::consts::OS;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::agents::Agent;
use crate::util::env::Env;
use crate::util::files;

/// Parts an agent's stores into kinds, each with variables of its own.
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

pub fn first_path(env: &Env, places: &[&str]) -> Option<PathBuf> {
    let mut paths = places.iter().flat_map(|place| expand(env, place, None));
    paths.next()
}

/// A variable that is set decides; else the first file that exists; else the last.
pub fn choose_file(env: &Env, places: &[&str], home: &Path) -> PathBuf {
    let expand = |place| {
        expand(env, place, Some(home))
            .into_iter()
            .map(move |path| (place, path))
    };
    let paths: Vec<_> = places.iter().copied().flat_map(expand).collect();
    let chosen = paths
        .iter()
        .find(|(place, path)| place.starts_with('$') || path.exists());
    chosen
        .or(paths.last())
        .map(|(_, path)| path.clone())
        .unwrap_or_default()
}

/// The stores of each kind, and those of the homes in `more`.
pub fn resolve_stores(env: &Env, agent: &Agent, more: &[&Path]) -> Vec<PathBuf> {
    let home = agent.home(env);
    // Those homes are stores themselves if the agent keeps nothing in its home.
    let uses_home = agent.stores.iter().any(|place| place.starts_with("<home>"));
    let mut stores = Vec::new();
    for places in agent.stores.split(|&place| place == GROUP_SEPARATOR) {
        let (own, is_all) = resolve_group(env, places, &home);
        stores.extend(own);
        for &home in more.iter().filter(|_| !is_all) {
            let in_home = places.iter().filter(|place| place.starts_with("<home>"));
            stores.extend((!uses_home).then(|| home.to_owned()));
            stores.extend(in_home.flat_map(|place| expand(env, place, Some(home))));
        }
    }
    let mut seen = std::collections::HashSet::new();
    stores.retain(|store| seen.insert(store.clone()));
    stores
}

/// One of the agent's variables stands for its usual stores. One of deja's own stands for all,
/// which is the second result.
fn resolve_group(env: &Env, places: &[&str], home: &Path) -> (Vec<PathBuf>, bool) {
    let is_set = |place: &&&str| {
        let variable = place
            .split('/')
            .next()
            .and_then(|name| name.strip_prefix('$'));
        variable.is_some_and(|name| env.path_var(name).is_some())
    };
    let expand = |place: &&str| expand(env, place, Some(home));
    match places.iter().find(is_set) {
        Some(place) => (expand(place), place.starts_with("$DEJA_")),
        None => (places.iter().flat_map(expand).collect(), false),
    }
}

pub fn expand(env: &Env, place: &str, home: Option<&Path>) -> Vec<PathBuf> {
    let (system, place) = place.split_once(':').unwrap_or((OS, place));
    if system != OS {
        return Vec::new();
    }
    let mut names = place.split('/');
    let start = expand_root(env, names.next().unwrap_or_default(), home);
    names.fold(start, |folders, name| match name.strip_suffix('*') {
        Some(prefix) => folders
            .iter()
            .flat_map(|folder| entries_with_prefix(folder, prefix))
            .collect(),
        None => folders.iter().map(|folder| folder.join(name)).collect(),
    })
}

fn expand_root(env: &Env, name: &str, home: Option<&Path>) -> Vec<PathBuf> {
    let variable_or = |variable, usual| {
        env.path_var(variable)
            .unwrap_or_else(|| env.home.join(usual))
    };
    let config = || variable_or("XDG_CONFIG_HOME", ".config");
    let data = || variable_or("XDG_DATA_HOME", ".local/share");
    let platform = |linux, variable, windows| match OS {
        "macos" => env.home.join("Library/Application Support"),
        "windows" => variable_or(variable, windows),
        _ => linux,
    };
    let app = || platform(config(), "APPDATA", "AppData/Roaming");
    match (name, name.strip_prefix('$')) {
        (_, Some(list)) if list.ends_with("_ROOTS") => {
            let paths = env.var(list).into_iter().flat_map(std::env::split_paths);
            let paths = paths.filter(|path| !path.as_os_str().is_empty());
            paths.map(|path| env.absolute_path(&path)).collect()
        }
        (_, Some(variable)) => Vec::from_iter(env.path_var(variable)),
        ("~", _) => vec![env.home.clone()],
        ("<home>", _) => Vec::from_iter(home.map(Path::to_owned)),
        ("<config>", _) => vec![config()],
        ("<data>", _) => vec![data()],
        ("<app>", _) => vec![app()],
        ("<local>", _) => vec![platform(data(), "LOCALAPPDATA", "AppData/Local")],
        ("<code>", _) => env
            .editor_dirs
            .get_or_init(|| editor_user_folders(env))
            .clone(),
        // An agent that has never run here must not cost a look into every project.
        ("<projects>", _) if home.is_some_and(Path::exists) => project_folders(env),
        _ => Vec::new(),
    }
}

/// Those that are installed, or else where VS Code would be.
fn editor_user_folders(env: &Env) -> Vec<PathBuf> {
    let folders = EDITOR_FOLDERS
        .iter()
        .flat_map(|place| expand(env, place, None));
    let mut users = folders.map(|folder| folder.join("User")).peekable();
    let usual = users.peek().cloned();
    let mut installed = Vec::from_iter(users.filter(|user| user.exists()));
    installed.extend(usual.filter(|_| installed.is_empty()));
    installed
}

fn entries_with_prefix(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let named = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
    named.map(|entry| entry.path()).collect()
}

fn project_folders(env: &Env) -> Vec<PathBuf> {
    let known: Vec<String> = files::load_cache(&project_folders_file(env)).unwrap_or_default();
    let checkout = env.cwd.ancestors().find(|f| f.join(".git").exists());
    let known = known
        .iter()
        .map(|folder| env.absolute_path(folder.as_ref()));
    let here = checkout.unwrap_or(&env.cwd).to_owned();
    known.chain([here]).collect()
}

/// Keeps what `<projects>` stands for where a scan can read it without opening the archive.
pub fn cache_project_folders<'a>(
    env: &Env,
    folders: impl Iterator<Item = &'a String>,
) -> Result<()> {
    let folders: Vec<String> = folders.cloned().collect();
    match files::load_cache(&project_folders_file(env)).as_ref() == Some(&folders) {
        true => Ok(()),
        false => files::save_cache(&project_folders_file(env), &folders),
    }
}

fn project_folders_file(env: &Env) -> PathBuf {
    env.cache_dir().join("folders")
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;
    use crate::agents::find;

    fn stores_of(agent: &str, env: &Env, more: &[&str]) -> Vec<String> {
        let more: Vec<_> = more.iter().map(Path::new).collect();
        let stores = resolve_stores(env, find(agent).unwrap(), &more);
        stores.iter().map(|store| env.display_path(store)).collect()
    }

    #[test]
    fn our_variable_beats_all_and_the_agents_own_leaves_the_listed_homes() {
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
    fn a_star_is_any_name_in_any_editor() {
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
