//! Resolves a path that the user typed, and recognises the same file in recorded tool calls.

use std::path::{Component, Path, PathBuf};

use crate::index::{SessionRow, path_within};
use crate::util::env::Env;

/// The file that `blame` or `restore` was asked about. It need not exist.
pub struct TargetFile {
    /// The end of a path by which the file is looked up, with `/` separators. In a checkout it is
    /// relative to the root, so that the file matches in any worktree and on any machine.
    pub name: String,
    /// The root of the git checkout that the file is in, if any.
    pub checkout_root: Option<PathBuf>,
    /// The absolute path on this machine.
    pub path: PathBuf,
}

impl TargetFile {
    pub fn new(env: &Env, typed: &str) -> Self {
        let path = normalize_path(&env.absolute_path(typed.as_ref()));
        // A plain name that does not exist here may mean a file of that name in any folder.
        let is_anchored = path.exists() || Path::new(typed).is_absolute() || typed.starts_with('.');
        let checkout_root = find_checkout_root(&path, &env.home).filter(|_| is_anchored);
        let path_in_checkout = checkout_root
            .as_ref()
            .and_then(|root| path.strip_prefix(root).ok());
        let name = match path_in_checkout {
            Some(relative) => relative.to_string_lossy().into_owned(),
            None if is_anchored && Path::new(typed).is_relative() => normalize_path(typed.as_ref())
                .to_string_lossy()
                .into_owned(),
            None => typed.to_owned(),
        };
        Self {
            name: name.replace('\\', "/"),
            checkout_root,
            path,
        }
    }

    /// Returns the file that git calls `name` in the checkout at `root`.
    pub fn in_checkout(root: &Path, name: &str) -> Self {
        Self {
            name: name.to_owned(),
            checkout_root: Some(root.to_owned()),
            path: root.join(name),
        }
    }

    /// Returns whether a path recorded in the session `row` means this file. For example,
    /// `README.md` matches `.worktrees/tax/README.md`, but not an existing `docs/README.md`.
    pub fn matches_recorded_path(&self, recorded: &str, row: &SessionRow) -> bool {
        let recorded = recorded.replace('\\', "/");
        let directory = row.directory.replace('\\', "/");
        let relative = path_within(&recorded, &directory);
        let absolute = match relative {
            Some(relative) => format!("{directory}/{relative}"),
            None => recorded.clone(),
        };
        let ends_with_name = absolute
            .strip_suffix(&self.name)
            .is_some_and(|start| start.is_empty() || start.ends_with('/'));
        ends_with_name && !relative.is_some_and(|relative| self.is_other_file_in_checkout(relative))
    }

    /// Returns whether `relative` is a deeper file of this checkout, outside any hidden folder at
    /// its root. Worktrees are often kept in such folders.
    fn is_other_file_in_checkout(&self, relative: &str) -> bool {
        self.checkout_root.as_ref().is_some_and(|root| {
            relative.len() > self.name.len()
                && !relative.starts_with('.')
                && root.join(relative).exists()
        })
    }
}

/// Returns the nearest folder above `file` that has a `.git`. The search stops short of `home`.
fn find_checkout_root(file: &Path, home: &Path) -> Option<PathBuf> {
    file.ancestors()
        .skip(1)
        .take_while(|folder| *folder != home)
        .find(|folder| folder.join(".git").exists())
        .map(Path::to_owned)
}

/// Resolves `.` and `..` without touching the file system.
fn normalize_path(path: &Path) -> PathBuf {
    let mut normalized = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => {
                normalized.pop();
            }
            other => normalized.push(other),
        }
    }
    normalized
}
