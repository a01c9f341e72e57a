//! Reads the remote, branch and root commit of a user's git checkout. It never writes there.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use gix::objs::FindExt;

/// One of the user's own git checkouts, or a worktree of one.
pub struct GitCheckout {
    /// The top folder of the main worktree.
    pub main_worktree: PathBuf,
    /// The `origin` remote, or else the first one, as `host/owner/name`.
    pub remote: Option<String>,
    git_dir: PathBuf,
    root_commit: OnceLock<Option<String>>,
}

impl GitCheckout {
    /// Finds the checkout that contains `directory`, which need not exist any more.
    pub fn containing(directory: &Path, home: &Path) -> Option<Self> {
        // The search stops below the home directory, so that a dotfiles repository there does not
        // make every folder one project.
        let ancestors = directory.ancestors().filter(|top| top.is_absolute());
        let mut ancestors = ancestors.take_while(|top| *top != home || directory == home);
        let (top, git_dir) = ancestors.find_map(|top| Some((top, find_git_dir(top)?)))?;
        // A linked worktree names the main checkout's git directory in its `commondir` file.
        let common_dir = match fs::read_to_string(git_dir.join("commondir")) {
            Ok(relative) => git_dir.join(relative.trim()).canonicalize().ok()?,
            Err(_) => git_dir.clone(),
        };
        let is_hidden = |name: &std::ffi::OsStr| name.as_encoded_bytes().starts_with(b".");
        let main_worktree = match common_dir.parent() {
            _ if common_dir == git_dir => top,
            // The main checkout's git directory is `.git` or similar, unless it is bare.
            Some(parent) if common_dir.file_name().is_some_and(is_hidden) => parent,
            _ => &common_dir,
        };
        Some(Self {
            main_worktree: main_worktree.to_owned(),
            remote: read_remote(&common_dir),
            git_dir,
            root_commit: OnceLock::new(),
        })
    }

    /// Returns the current branch, or `None` if `HEAD` is detached.
    pub fn branch(&self) -> Option<String> {
        let head = fs::read_to_string(self.git_dir.join("HEAD")).ok()?;
        Some(head.trim().strip_prefix("ref: refs/heads/")?.to_owned())
    }

    /// Returns the first commit of the history, or `None` for a shallow clone. It is computed on
    /// first use, because that walks the whole history.
    pub fn root_commit(&self) -> Option<&String> {
        let walk = || {
            let repo = gix::open_opts(&self.git_dir, gix::open::Options::isolated()).ok()?;
            let mut commit = repo.head_id().ok()?.detach();
            let mut buffer = Vec::new();
            loop {
                let found = repo.objects.find_commit_iter(&commit, &mut buffer).ok()?;
                match found.parent_ids().next() {
                    Some(parent) => commit = parent,
                    None => return Some(commit.to_string()),
                }
            }
        };
        self.root_commit.get_or_init(walk).as_ref()
    }
}

/// Returns the git directory of the checkout at `top`, following a `.git` file that links to it.
fn find_git_dir(top: &Path) -> Option<PathBuf> {
    let dot_git = top.join(".git");
    let git_dir = match fs::read_to_string(&dot_git) {
        Ok(link) => top.join(link.strip_prefix("gitdir:")?.trim()),
        Err(_) => dot_git,
    };
    git_dir.join("HEAD").exists().then_some(git_dir)
}

/// Reads the `origin` remote, or else the first one, from the repository's configuration.
fn read_remote(common_dir: &Path) -> Option<String> {
    let path = common_dir.join("config");
    let config = gix::config::File::from_path_no_includes(path, gix::config::Source::Local).ok()?;
    let first_remote_url = || {
        config
            .sections_by_name("remote")?
            .find_map(|s| s.value("url"))
    };
    normalise_remote_url(
        &config
            .string("remote.origin.url")
            .or_else(first_remote_url)?
            .to_string(),
    )
}

/// Converts every spelling of a remote's URL to the same text, without credentials.
fn normalise_remote_url(url: &str) -> Option<String> {
    let url = gix::url::parse(url).ok()?;
    let path = url.path.to_string();
    let path = path.trim_end_matches('/').trim_end_matches(".git");
    Some(match url.host() {
        Some(host) => format!("{host}/{}", path.trim_matches('/')).to_lowercase(),
        // A relative path points to a different place from every checkout.
        None => Path::new(path).is_absolute().then(|| path.to_owned())?,
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn spellings_of_one_remote_agree() {
        for url in [
            "git@git.example:Acme/shop.git",
            "ssh://git@git.example:2222/acme/shop",
            "https://sam:pw@Git.Example/acme/shop.git/",
        ] {
            assert_eq!(
                super::normalise_remote_url(url).unwrap(),
                "git.example/acme/shop"
            );
        }
    }
}
