//! The little that deja reads from a user's own git checkout. It never writes there.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use gix::objs::FindExt;

pub struct GitCheckout {
    /// The top of the main worktree.
    pub main_worktree: PathBuf,
    /// `origin`, else the first remote, as `host/owner/name`.
    pub remote: Option<String>,
    git_dir: PathBuf,
    root_commit: OnceLock<Option<String>>,
}

impl GitCheckout {
    /// The checkout that holds `directory`, which need not exist any more.
    pub fn containing(directory: &Path, home: &Path) -> Option<Self> {
        // Dotfiles kept in git at the top of the home do not make every folder one project.
        let tops = directory.ancestors().filter(|top| top.is_absolute());
        let mut tops = tops.take_while(|top| *top != home || directory == home);
        let (top, git_dir) = tops.find_map(|top| Some((top, find_git_dir(top)?)))?;
        let common = match fs::read_to_string(git_dir.join("commondir")) {
            Ok(relative) => git_dir.join(relative.trim()).canonicalize().ok()?,
            Err(_) => git_dir.clone(),
        };
        let hidden = |name: &std::ffi::OsStr| name.as_encoded_bytes().starts_with(b".");
        let main = match common.parent() {
            _ if common == git_dir => top,
            Some(parent) if common.file_name().is_some_and(hidden) => parent,
            _ => &common,
        };
        Some(Self {
            main_worktree: main.to_owned(),
            remote: read_remote(&common),
            git_dir,
            root_commit: OnceLock::new(),
        })
    }

    pub fn branch(&self) -> Option<String> {
        let head = fs::read_to_string(self.git_dir.join("HEAD")).ok()?;
        Some(head.trim().strip_prefix("ref: refs/heads/")?.to_owned())
    }

    /// Found only when asked for, since it walks the whole history. A shallow clone has none.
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

fn find_git_dir(top: &Path) -> Option<PathBuf> {
    let dot_git = top.join(".git");
    let git_dir = match fs::read_to_string(&dot_git) {
        Ok(link) => top.join(link.strip_prefix("gitdir:")?.trim()),
        Err(_) => dot_git,
    };
    git_dir.join("HEAD").exists().then_some(git_dir)
}

fn read_remote(common: &Path) -> Option<String> {
    let path = common.join("config");
    let config = gix::config::File::from_path_no_includes(path, gix::config::Source::Local).ok()?;
    let first = || {
        config
            .sections_by_name("remote")?
            .find_map(|s| s.value("url"))
    };
    normalise_remote_url(
        &config
            .string("remote.origin.url")
            .or_else(first)?
            .to_string(),
    )
}

/// The same for every way to spell one remote, and free of credentials.
fn normalise_remote_url(url: &str) -> Option<String> {
    let url = gix::url::parse(url).ok()?;
    let path = url.path.to_string();
    let path = path.trim_end_matches('/').trim_end_matches(".git");
    Some(match url.host() {
        Some(host) => format!("{host}/{}", path.trim_matches('/')).to_lowercase(),
        // A relative path names another place from every checkout.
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
