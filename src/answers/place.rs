//! A path as the user typed it, and the paths in history that mean the same file.

use std::path::{Path, PathBuf};

use crate::index::{SessionRow, path_within};
use crate::util::env::Env;

pub struct TargetFile {
    /// From the top of its checkout if it is in one, so that any worktree or machine matches.
    pub name: String,
    pub top: Option<PathBuf>,
    pub path: PathBuf,
}

impl TargetFile {
    pub fn new(env: &Env, typed: &str) -> Self {
        let path = normal(&env.absolute_path(typed.as_ref()));
        let mut above = path
            .ancestors()
            .skip(1)
            .take_while(|folder| *folder != env.home);
        let top = above
            .find(|folder| folder.join(".git").exists())
            .map(Path::to_owned);
        // A bare name that is no file here may be one anywhere.
        let is_here = path.exists() || Path::new(typed).is_absolute() || typed.starts_with('.');
        let name = match top
            .as_ref()
            .filter(|_| is_here)
            .and_then(|top| path.strip_prefix(top).ok())
        {
            Some(name) => name.to_string_lossy().into_owned(),
            None if is_here && Path::new(typed).is_relative() => {
                normal(typed.as_ref()).to_string_lossy().into_owned()
            }
            None => typed.to_owned(),
        };
        Self {
            name: name.replace('\\', "/"),
            top: top.filter(|_| is_here),
            path,
        }
    }

    pub fn in_checkout(top: &Path, name: &str) -> Self {
        Self {
            name: name.to_owned(),
            top: Some(top.to_owned()),
            path: top.join(name),
        }
    }

    /// `README.md` is not `docs/README.md`, but it is `.worktrees/tax/README.md`.
    pub fn is(&self, recorded: &str, row: &SessionRow) -> bool {
        let recorded = recorded.replace('\\', "/");
        let directory = row.directory.replace('\\', "/");
        let relative = path_within(&recorded, &directory);
        let whole = relative.map_or(recorded.clone(), |relative| {
            format!("{directory}/{relative}")
        });
        let ends_alike = whole
            .strip_suffix(&self.name)
            .is_some_and(|start| start.is_empty() || start.ends_with('/'));
        let is_another = |(top, relative): (&PathBuf, &str)| {
            relative.len() > self.name.len()
                && !relative.starts_with('.')
                && top.join(relative).exists()
        };
        ends_alike && !self.top.as_ref().zip(relative).is_some_and(is_another)
    }
}

/// Without `.` and `..`. The file need not exist.
fn normal(path: &Path) -> PathBuf {
    use std::path::Component::{CurDir, ParentDir};
    let mut normal = PathBuf::new();
    for part in path.components().filter(|part| *part != CurDir) {
        match part {
            ParentDir => drop(normal.pop()),
            other => normal.push(other),
        }
    }
    normal
}
