//! Brings paths into the one form in which rules and directories are compared.
//!
//! A canonical path is in lower case and Unicode's composed form, has `/` between folders, and has
//! no `.`, `..` or trailing slash. One folder can have several, for example through a link.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use unicode_normalization::UnicodeNormalization;

use crate::project::GitCheckout;
use crate::util::env::Env;
use crate::util::platform;

/// A chain of more links than this is taken to be a loop.
const MAX_LINK_DEPTH: usize = 16;

/// Removes the differences of letter case and Unicode form.
pub fn fold_case(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    // Greek has a second lower-case sigma for the end of a word.
    text.to_lowercase().replace('ς', "σ").nfc().collect()
}

/// Returns the canonical form of a path, without looking at the disk.
pub fn canonical_text(path: &str) -> String {
    let folded = fold_case(path).replace('\\', "/");
    // Windows puts these in front of the paths that it has resolved.
    let path = (folded.strip_prefix("//?/unc"))
        .or_else(|| folded.strip_prefix("//?/"))
        .unwrap_or(&folded);
    let mut names = Vec::new();
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." => drop(names.pop()),
            _ => names.push(name),
        }
    }
    let root = if path.starts_with('/') { "/" } else { "" };
    format!("{root}{}", names.join("/"))
}

/// Returns whether a path starts at a root, a drive or the home directory, on any platform.
pub fn is_absolute(path: &str) -> bool {
    match path.as_bytes() {
        [b'/' | b'\\', ..] | [b'~'] | [b'~', b'/' | b'\\', ..] => true,
        [drive, b':'] | [drive, b':', b'/' | b'\\', ..] => drive.is_ascii_alphabetic(),
        _ => false,
    }
}

/// Returns the part of a canonical path below `folder`, which is empty for the folder itself.
pub fn path_below<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    let rest = path.strip_prefix(folder.trim_end_matches('/'))?;
    rest.strip_prefix('/').or(rest.is_empty().then_some(rest))
}

/// One canonical path of a folder.
pub struct Spelling {
    pub path: String,
    /// The path names a home directory in full. Another spelling has `~` in its place.
    pub spells_out_home: bool,
}

/// Finds the canonical paths of folders. It asks the disk about each folder only once.
pub struct PathResolver {
    pub env: Env,
    /// The canonical paths of the user's home directory.
    homes: Vec<String>,
    real_paths: Mutex<HashMap<PathBuf, PathBuf>>,
    checkouts: Mutex<HashMap<PathBuf, Option<CheckoutFolders>>>,
}

/// The top folder of a git checkout, and that of its main worktree, which is usually the same.
#[derive(Clone)]
struct CheckoutFolders {
    top: PathBuf,
    main_worktree: PathBuf,
}

impl PathResolver {
    pub fn new(env: &Env) -> Self {
        let homes = [Some(env.home.clone()), platform::real_path(&env.home).ok()];
        let homes = homes.into_iter().flatten();
        let homes = homes.filter(|home| home.parent().is_some());
        Self {
            env: env.clone(),
            homes: Vec::from_iter(homes.map(|home| canonical_text(&home.to_string_lossy()))),
            real_paths: Mutex::default(),
            checkouts: Mutex::default(),
        }
    }

    /// Returns the place on this machine's disk that an absolute path names, if it can name one.
    pub fn local_path(&self, path: &str) -> Option<PathBuf> {
        // Looking at a network share that another machine recorded could block.
        if path.starts_with(r"\\") && !path.starts_with(r"\\?\") {
            return None;
        }
        match path.strip_prefix('~').filter(|_| is_absolute(path)) {
            Some(rest) => {
                let rest = rest.replace('\\', "/");
                Some(self.env.home.join(rest.trim_start_matches('/')))
            }
            None => Path::new(path).is_absolute().then(|| path.into()),
        }
    }

    /// Returns every spelling of a directory that a session or a project recorded. They include
    /// the top of its git checkout, and the same place in the main worktree.
    pub fn directory_spellings(&self, directory: &str) -> Vec<Spelling> {
        let mut places = vec![PathBuf::from(directory)];
        if let Some(local) = self.local_path(directory) {
            let real = self.real_path(&local, MAX_LINK_DEPTH);
            if let Some(CheckoutFolders { top, main_worktree }) = self.checkout_around(&real) {
                let subfolder = real.strip_prefix(&top).ok();
                places.extend(subfolder.map(|subfolder| main_worktree.join(subfolder)));
                places.extend([top, main_worktree]);
            }
            places.extend([local, real]);
        }
        let mut spellings = Vec::new();
        for path in canonical_paths(&places) {
            let in_home = self.in_own_home(&path).or_else(|| in_any_home(&path));
            let spells_out_home = in_home.is_some();
            spellings.extend(in_home.map(|path| Spelling {
                path,
                spells_out_home: false,
            }));
            spellings.push(Spelling {
                path,
                spells_out_home,
            });
        }
        spellings
    }

    /// Returns every canonical path of the folder that a rule names.
    pub fn rule_spellings(&self, folder: &str) -> Vec<String> {
        let mut places = vec![PathBuf::from(folder)];
        let mut is_on_this_machine = false;
        if let Some(local) = self.local_path(folder) {
            let on_disk = spelled_as_on_disk(&local);
            is_on_this_machine = on_disk.exists();
            places.extend([self.real_path(&on_disk, MAX_LINK_DEPTH), local]);
        }
        let mut paths = canonical_paths(&places);
        // Settings are copied between machines, so a home that is not here stands for the user's.
        let in_other_home =
            |path: &str| in_any_home(path).filter(|path| path != "~" && !is_on_this_machine);
        let in_home: Vec<_> = paths
            .iter()
            .filter_map(|path| self.in_own_home(path).or_else(|| in_other_home(path)))
            .collect();
        paths.extend(in_home);
        paths
    }

    /// Returns the name and the target of each link to a folder that is directly inside `folder`.
    /// A link that leads back up to the folder or the home directory is left out.
    pub fn links_inside(&self, folder: &Path) -> Vec<(String, PathBuf)> {
        let folder = self.real_path(&spelled_as_on_disk(folder), MAX_LINK_DEPTH);
        let home = self.real_path(&self.env.home, MAX_LINK_DEPTH);
        let entries = folder.read_dir().into_iter().flatten().flatten();
        let mut links: Vec<_> = entries
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()))
            .map(|entry| {
                let name = fold_case(&entry.file_name().to_string_lossy());
                (name, self.real_path(&entry.path(), MAX_LINK_DEPTH))
            })
            .filter(|(_, target)| {
                !target.is_file() && !folder.starts_with(target) && !home.starts_with(target)
            })
            .collect();
        links.sort();
        links
    }

    fn in_own_home(&self, path: &str) -> Option<String> {
        let rest = self.homes.iter().find_map(|home| path_below(path, home))?;
        Some(canonical_text(&format!("~/{rest}")))
    }

    /// Follows the links in a path. Unlike `canonicalize`, this also works if the end of the path
    /// or the target of a link is gone.
    fn real_path(&self, path: &Path, links_left: usize) -> PathBuf {
        remembered(&self.real_paths, path, || {
            let (Some(parent), Some(name)) = (path.parent(), path.components().next_back()) else {
                return path.to_owned();
            };
            let parent = self.real_path(parent, links_left);
            if name == Component::ParentDir {
                return parent.parent().unwrap_or(&parent).to_owned();
            }
            let path = parent.join(name);
            match path.read_link() {
                Ok(target) if links_left > 0 => {
                    self.real_path(&parent.join(target), links_left - 1)
                }
                _ => path,
            }
        })
    }

    fn checkout_around(&self, folder: &Path) -> Option<CheckoutFolders> {
        if folder == self.env.home {
            return None;
        }
        remembered(&self.checkouts, folder, || {
            let Ok(dot_git) = folder.join(".git").metadata() else {
                return self.checkout_around(folder.parent()?);
            };
            // Only a linked worktree or a submodule has a file here, so most folders need no more.
            let linked = dot_git
                .is_file()
                .then(|| GitCheckout::containing(folder, &self.env.home));
            let main_worktree = linked.flatten().map(|checkout| checkout.main_worktree);
            Some(CheckoutFolders {
                top: folder.to_owned(),
                main_worktree: main_worktree.unwrap_or_else(|| folder.to_owned()),
            })
        })
    }
}

/// Returns the cached value for `path`, or computes it. `compute` may use the cache too.
fn remembered<T: Clone>(
    cache: &Mutex<HashMap<PathBuf, T>>,
    path: &Path,
    compute: impl FnOnce() -> T,
) -> T {
    let lock = || cache.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(value) = lock().get(path) {
        return value.clone();
    }
    let value = compute();
    lock().insert(path.to_owned(), value.clone());
    value
}

/// Returns the distinct canonical paths of these places.
fn canonical_paths(places: &[PathBuf]) -> Vec<String> {
    let mut paths = Vec::new();
    for place in places {
        let path = canonical_text(&place.to_string_lossy());
        paths.extend(on_windows_drive(&path));
        paths.push(path);
    }
    paths.sort();
    paths.dedup();
    paths
}

/// Converts the path of a drive in WSL, Cygwin or Git Bash, such as `/mnt/d/work`, to `d:/work`.
fn on_windows_drive(path: &str) -> Option<String> {
    let mounts = ["/mnt/", "/cygdrive/", "/"];
    let mounted = mounts.iter().find_map(|mount| path.strip_prefix(mount))?;
    let (drive, rest) = mounted.split_at_checked(1)?;
    let is_drive = drive.as_bytes()[0].is_ascii_alphabetic();
    (is_drive && (rest.is_empty() || rest.starts_with('/'))).then(|| format!("{drive}:{rest}"))
}

/// Puts `~` in place of any user's home directory, as the archive does in a project's paths.
fn in_any_home(path: &str) -> Option<String> {
    let names: Vec<&str> = path.split('/').collect();
    let rest = match &names[..] {
        ["", "home" | "users", _, rest @ ..] | ["", "root", rest @ ..] => rest,
        [drive, "users", _, rest @ ..] if drive.ends_with(':') => rest,
        _ => return None,
    };
    Some([&["~"], rest].concat().join("/"))
}

/// Corrects the letter case and Unicode form of the names in a path to those on the disk, so that
/// a link is followed however the user spells it.
fn spelled_as_on_disk(path: &Path) -> PathBuf {
    let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
        return path.to_owned();
    };
    if path.symlink_metadata().is_ok() {
        return path.to_owned();
    }
    let parent = spelled_as_on_disk(parent);
    let wanted = fold_case(&name.to_string_lossy());
    let entries = parent.read_dir().into_iter().flatten().flatten();
    let found = entries
        .map(|entry| entry.file_name())
        .filter(|name| fold_case(&name.to_string_lossy()) == wanted)
        .min();
    parent.join(found.as_deref().unwrap_or(name))
}
