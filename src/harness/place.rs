//! Paths as the registry writes them. A place starts with one of these, and a `*` in it stands for
//! any one name:
//!
//! - `~`: the user's home directory
//! - `$NAME`: a variable, which must be set; `$NAME_ROOTS` holds a list, as `PATH` does
//! - `<home>`: the agent's own folder
//! - `<config>`, `<data>`: the XDG folders, which many agents use on every platform
//! - `<app>`, `<local>`: the platform's folders for applications' settings and for their data
//! - `<code>`: the `User` folder of VS Code, of each of its forks and of their remote servers
//! - `<projects>`: the folder of each archived project, and the checkout that deja runs in

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Harness;
use crate::env::Env;
use crate::files;

/// Each editor's folder under `<app>`, and its remote server's in the home directory.
const EDITORS: &[(&str, &str)] = &[
    ("Code", ".vscode-server"),
    ("Code - Insiders", ".vscode-server-insiders"),
    ("VSCodium", ".vscodium-server"),
    ("Cursor", ".cursor-server"),
    ("Windsurf", ".windsurf-server"),
];

pub fn first(env: &Env, places: &[&str]) -> Option<PathBuf> {
    let mut paths = places.iter().flat_map(|place| expand(env, place, None));
    paths.next()
}

/// A variable that is set decides; else the first file that exists; else the last.
pub fn file(env: &Env, places: &[&str], home: &Path) -> PathBuf {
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

/// One of deja's own variables stands for all of an agent's stores. One of the agent's stands for
/// its usual ones. The homes in `more` are read as well, and are stores themselves if the agent
/// keeps nothing in its home.
pub fn stores(env: &Env, agent: &Harness, more: &[&Path]) -> Vec<PathBuf> {
    let home = agent.home(env);
    let expand = |place: &str, home: &Path| expand(env, place, Some(home));
    let (variables, usual): (Vec<&str>, Vec<&str>) = agent
        .stores
        .iter()
        .partition(|place| place.starts_with('$'));
    let mut set = variables.iter().map(|place| (place, expand(place, &home)));
    let mut stores = match set.find(|(_, paths)| !paths.is_empty()) {
        Some((place, paths)) if place.starts_with("$DEJA_") => return paths,
        Some((_, paths)) => paths,
        None => usual.iter().flat_map(|p| expand(p, &home)).collect(),
    };
    let in_home: Vec<_> = usual.iter().filter(|p| p.starts_with("<home>")).collect();
    for home in more {
        stores.extend(in_home.is_empty().then(|| home.to_path_buf()));
        stores.extend(in_home.iter().flat_map(|place| expand(place, home)));
    }
    let mut seen = std::collections::HashSet::new();
    stores.retain(|store| seen.insert(store.clone()));
    stores
}

pub fn expand(env: &Env, place: &str, home: Option<&Path>) -> Vec<PathBuf> {
    let mut names = place.split('/');
    let start = start(env, names.next().unwrap_or_default(), home);
    names.fold(start, |folders, name| match name {
        "*" => folders.iter().flat_map(|folder| children(folder)).collect(),
        _ => folders.iter().map(|folder| folder.join(name)).collect(),
    })
}

fn start(env: &Env, name: &str, home: Option<&Path>) -> Vec<PathBuf> {
    let variable_or = |variable, usual| env.path(variable).unwrap_or_else(|| env.home.join(usual));
    let config = || variable_or("XDG_CONFIG_HOME", ".config");
    let data = || variable_or("XDG_DATA_HOME", ".local/share");
    let platform = |linux, variable, windows| match std::env::consts::OS {
        "macos" => env.home.join("Library/Application Support"),
        "windows" => variable_or(variable, windows),
        _ => linux,
    };
    let app = || platform(config(), "APPDATA", "AppData/Roaming");
    match (name, name.strip_prefix('$')) {
        (_, Some(list)) if list.ends_with("_ROOTS") => {
            let paths = env.var(list).into_iter().flat_map(std::env::split_paths);
            let paths = paths.filter(|path| !path.as_os_str().is_empty());
            paths.map(|path| env.absolute(&path)).collect()
        }
        (_, Some(variable)) => Vec::from_iter(env.path(variable)),
        ("~", _) => vec![env.home.clone()],
        ("<home>", _) => Vec::from_iter(home.map(Path::to_owned)),
        ("<config>", _) => vec![config()],
        ("<data>", _) => vec![data()],
        ("<app>", _) => vec![app()],
        ("<local>", _) => vec![platform(data(), "LOCALAPPDATA", "AppData/Local")],
        ("<code>", _) => {
            let both = |(name, server)| [app().join(name), env.home.join(server).join("data")];
            let folders = EDITORS.iter().copied().flat_map(both);
            folders.map(|folder| folder.join("User")).collect()
        }
        // An agent that has never run here must not cost a look into every project.
        ("<projects>", _) if home.is_some_and(Path::exists) => projects(env),
        _ => Vec::new(),
    }
}

fn children(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).collect()
}

fn projects(env: &Env) -> Vec<PathBuf> {
    let known: Vec<String> = files::load_cache(&folders_file(env)).unwrap_or_default();
    let checkout = env.cwd.ancestors().find(|f| f.join(".git").exists());
    let known = known.iter().map(|folder| env.absolute(folder.as_ref()));
    let here = checkout.unwrap_or(&env.cwd).to_owned();
    known.chain([here]).collect()
}

/// Keeps what `<projects>` stands for where a scan can read it without opening the archive.
pub fn remember_folders<'a>(env: &Env, folders: impl Iterator<Item = &'a String>) -> Result<()> {
    let folders: Vec<String> = folders.cloned().collect();
    match files::load_cache(&folders_file(env)).as_ref() == Some(&folders) {
        true => Ok(()),
        false => files::save_cache(&folders_file(env), &folders),
    }
}

fn folders_file(env: &Env) -> PathBuf {
    env.cache_dir().join("folders")
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;
    use crate::harness::find;

    fn stores_of(agent: &str, env: &Env, more: &[&str]) -> Vec<String> {
        let more: Vec<_> = more.iter().map(Path::new).collect();
        let stores = stores(env, find(agent).unwrap(), &more);
        stores.iter().map(|store| env.tilde(store)).collect()
    }

    #[test]
    fn our_variable_beats_all_and_the_agents_own_leaves_the_listed_homes() {
        let env = Env::at(Path::new("/home/a"));
        let listed = ["/w/agent", "/home/a/.pi/agent"];
        assert_eq!(
            stores_of("pi", &env, &listed),
            ["~/.pi/agent/sessions", "/w/agent/sessions"]
        );
        let env = env.with("PI_CODING_AGENT_DIR", "~/pi");
        assert_eq!(stores_of("pi", &env, &[]), ["~/pi/sessions"]);
        let env = env.with("PI_CODING_AGENT_SESSION_DIR", "/s");
        assert_eq!(
            stores_of("pi", &env, &listed[..1]),
            ["/s", "/w/agent/sessions"]
        );
        let env = env.with("DEJA_PI_ROOT", "/only");
        assert_eq!(stores_of("pi", &env, &listed), ["/only"]);
        let env = env.with("DEJA_AIDER_ROOTS", "/x::~/y");
        assert_eq!(stores_of("aider", &env, &[]), ["/x", "~/y"]);
    }

    #[test]
    fn a_star_is_any_name_in_any_editor() {
        let home = tempfile::tempdir().unwrap();
        let storage = home
            .path()
            .join(".cursor-server/data/User/workspaceStorage");
        std::fs::create_dir_all(storage.join("f00")).unwrap();
        let found = expand(&Env::at(home.path()), "<code>/workspaceStorage/*/x", None);
        assert_eq!(found, [storage.join("f00/x")]);
    }
}
