//! Reads the remote, branches and commits of a user's git checkout. It never writes there.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use gix::objs::FindExt;

use super::remote::{RemoteAliases, UrlRewrite, normalise_remote_url};
use crate::util::platform;

/// These variables would point git at another repository, as they do when a git hook runs deja.
const REPOSITORY_VARIABLES: [&str; 4] = [
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_WORK_TREE",
    "GIT_NAMESPACE",
];

/// One of the user's own git checkouts, or a worktree of one.
pub struct GitCheckout {
    /// The top folder of the main worktree, or the folder of a bare repository.
    pub main_worktree: PathBuf,
    git_dir: PathBuf,
    /// The git directory that all worktrees of the repository share.
    common_dir: PathBuf,
    config: RepositoryConfig,

    // The remaining fields are caches, filled on first use.
    root_commit: OnceLock<Option<String>>,
    repository: OnceLock<Option<gix::ThreadSafeRepository>>,
    branches: OnceLock<Vec<KnownBranch>>,
}

/// A branch that a repository has or once had.
pub(super) struct KnownBranch {
    pub name: String,
    /// The branch was made or merged here, but the main worktree has never been on it. The work on
    /// it was therefore done in another worktree.
    pub is_from_other_worktree: bool,
}

impl GitCheckout {
    /// Finds the checkout that contains `directory`, which need not exist any more.
    pub fn containing(directory: &Path, home: &Path) -> Option<Self> {
        // The search stops below the home directory, so that a dotfiles repository there does not
        // make every folder one project.
        let ancestors = directory.ancestors().filter(|top| top.is_absolute());
        let mut ancestors = ancestors.take_while(|top| *top != home || directory == home);
        ancestors.find_map(Self::at)
    }

    /// Opens the checkout, worktree or bare repository whose top folder is `top`.
    pub fn at(top: &Path) -> Option<Self> {
        let git_dir = find_git_dir(top)?;
        // A linked worktree names the main checkout's git directory in its `commondir` file.
        let common_dir = match fs::read_to_string(git_dir.join("commondir")) {
            Ok(relative) => platform::real_path(&git_dir.join(relative.trim())).ok()?,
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
            config: RepositoryConfig::read(&common_dir).unwrap_or_default(),
            git_dir,
            common_dir,
            root_commit: OnceLock::new(),
            repository: OnceLock::new(),
            branches: OnceLock::new(),
        })
    }

    pub(super) fn has_remote(&self) -> bool {
        self.config.remote_url.is_some()
    }

    /// Returns the forms of the `origin` remote, or else of the first one. A clone of another
    /// checkout on this machine also has the remote of that checkout.
    pub(super) fn remotes(&self, aliases: &RemoteAliases) -> Vec<String> {
        let own = self.config.remotes(aliases);
        let url = self.config.remote_url.as_deref();
        let source = url.and_then(normalise_remote_url).map(PathBuf::from);
        let source = source.filter(|path| path.is_absolute());
        match source.and_then(|path| Self::at(&path)) {
            Some(source) => [source.config.remotes(aliases), own].concat(),
            None => own,
        }
    }

    /// Returns the current branch, or `None` if `HEAD` is detached.
    pub fn branch(&self) -> Option<String> {
        let head = match self.config.needs_git {
            true => run_git(&self.git_dir, &["symbolic-ref", "-q", "HEAD"])?,
            false => fs::read_to_string(self.git_dir.join("HEAD")).ok()?,
        };
        let name = head.trim().trim_start_matches("ref: ");
        Some(name.strip_prefix("refs/heads/")?.to_owned())
    }

    /// Returns the first commit of the history, or `None` for a shallow clone. It is computed on
    /// first use, because that walks the whole history.
    pub fn root_commit(&self) -> Option<&String> {
        let root_of = |git_dir: &Path| match self.config.needs_git {
            true => ask_git_for_root(git_dir),
            false => walk_to_root(git_dir),
        };
        let find = || {
            if self.common_dir.join("shallow").exists() {
                return None;
            }
            // The main worktree decides, since another may be on a branch with its own history.
            root_of(&self.common_dir).or_else(|| root_of(&self.git_dir))
        };
        self.root_commit.get_or_init(find).as_ref()
    }

    /// Returns whether the repository has the commit with this full or short id.
    pub(super) fn has_commit(&self, id: &str) -> bool {
        if !id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return false;
        }
        if self.config.needs_git {
            let commit = format!("{id}^{{commit}}");
            return run_git(&self.common_dir, &["cat-file", "-e", &commit]).is_some();
        }
        let open = || Some(open_repository(&self.common_dir)?.into_sync());
        let find = || {
            let repo = self
                .repository
                .get_or_init(open)
                .as_ref()?
                .to_thread_local();
            let prefix = gix::hash::Prefix::from_hex(id).ok()?;
            let full_id = repo.objects.lookup_prefix(prefix, None).ok()??.ok()?;
            Some(
                repo.objects
                    .find_commit_iter(&full_id, &mut Vec::new())
                    .is_ok(),
            )
        };
        find() == Some(true)
    }

    /// Lists the top folders of the linked worktrees. Git keeps one that was deleted by hand in
    /// this list until it is pruned.
    pub(super) fn linked_worktrees(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.common_dir.join("worktrees"));
        let top_of = |entry: fs::DirEntry| {
            let link = fs::read_to_string(entry.path().join("gitdir")).ok()?;
            Some(entry.path().join(link.trim()).parent()?.to_owned())
        };
        entries
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(top_of)
            .collect()
    }

    /// Lists the local and remote branches, and those that the reflog shows were merged.
    pub(super) fn branches(&self) -> &[KnownBranch] {
        self.branches.get_or_init(|| {
            let git = |args| run_git(&self.common_dir, args).unwrap_or_default();
            let refs = git(&[
                "for-each-ref",
                "--format=%(refname)",
                "refs/heads",
                "refs/remotes",
            ]);
            let reflog = git(&[
                "reflog",
                "show",
                "--no-show-signature",
                "--encoding=UTF-8",
                "--format=%gs",
                "HEAD",
            ]);
            let current = git(&["symbolic-ref", "-q", "--short", "HEAD"]);
            list_branches(&refs, &reflog, current.trim())
        })
    }
}

/// Combines the output of `git for-each-ref` and `git reflog` with the main worktree's branch.
fn list_branches(refs: &str, reflog: &str, current: &str) -> Vec<KnownBranch> {
    let switches = reflog
        .lines()
        .filter_map(|line| line.strip_prefix("checkout: moving from "));
    let visited = switches
        .flat_map(|switch| switch.split(" to "))
        .chain([current]);
    let visited: foldhash::HashSet<&str> = visited.collect();
    let local = refs
        .lines()
        .filter_map(|name| name.strip_prefix("refs/heads/"));
    let merged = reflog
        .lines()
        .filter_map(|line| line.strip_prefix("merge ")?.split(':').next());
    let made_here = local.chain(merged).map(|name| KnownBranch {
        name: name.to_owned(),
        is_from_other_worktree: !visited.contains(name),
    });
    let remote = refs
        .lines()
        .filter_map(|name| name.strip_prefix("refs/remotes/")?.split_once('/'));
    let remote = remote.map(|(_, name)| KnownBranch {
        name: name.to_owned(),
        is_from_other_worktree: false,
    });
    made_here.chain(remote).collect()
}

/// The parts of a repository's own configuration that deja uses.
#[derive(Default)]
struct RepositoryConfig {
    /// The URL of the `origin` remote, or else of the first one.
    remote_url: Option<String>,
    rewrites: Vec<UrlRewrite>,
    /// The repository uses reftable or SHA-256, which deja's git library cannot read.
    needs_git: bool,
}

impl RepositoryConfig {
    fn read(common_dir: &Path) -> Option<Self> {
        let (path, source) = (common_dir.join("config"), gix::config::Source::Local);
        let config = gix::config::File::from_path_no_includes(path, source).ok()?;
        let first_remote_url = || {
            let mut remotes = config.sections_by_name("remote")?;
            remotes.find_map(|section| section.value("url"))
        };
        let remote_url = config.string("remote.origin.url").or_else(first_remote_url);
        let differs =
            |key: &str, usual: &str| config.string(key).is_some_and(|value| value != usual);
        Some(Self {
            remote_url: remote_url.map(|url| url.to_string()),
            rewrites: UrlRewrite::all_in(&config),
            needs_git: differs("extensions.refStorage", "files")
                || differs("extensions.objectFormat", "sha1"),
        })
    }

    fn remotes(&self, aliases: &RemoteAliases) -> Vec<String> {
        let urls = self.remote_url.iter();
        urls.flat_map(|url| aliases.forms_of_url(url, &self.rewrites))
            .collect()
    }
}

/// Returns the git directory of the checkout at `top`, following a `.git` file that links to it.
fn find_git_dir(top: &Path) -> Option<PathBuf> {
    let dot_git = top.join(".git");
    let git_dir = match fs::read_to_string(&dot_git) {
        Ok(link) => top.join(link.strip_prefix("gitdir:")?.trim()),
        Err(_) => dot_git,
    };
    if git_dir.join("HEAD").exists() {
        return Some(git_dir);
    }
    let is_bare = top.extension().is_some_and(|extension| extension == "git");
    (is_bare && top.join("HEAD").exists()).then(|| top.to_owned())
}

fn open_repository(git_dir: &Path) -> Option<gix::Repository> {
    gix::open_opts(git_dir, gix::open::Options::isolated()).ok()
}

/// Follows first parents from `HEAD` to the commit that has none.
fn walk_to_root(git_dir: &Path) -> Option<String> {
    let repo = open_repository(git_dir)?;
    let mut commit = repo.head_id().ok()?.detach();
    let mut buffer = Vec::new();
    loop {
        let found = repo.objects.find_commit_iter(&commit, &mut buffer).ok()?;
        match found.parent_ids().next() {
            Some(parent) => commit = parent,
            None => return Some(commit.to_string()),
        }
    }
}

fn ask_git_for_root(git_dir: &Path) -> Option<String> {
    let args = [
        "rev-list",
        "--first-parent",
        "--max-parents=0",
        "HEAD",
        "--",
    ];
    Some(run_git(git_dir, &args)?.lines().next()?.to_owned())
}

/// Returns the output of the user's git, or `None` if it fails or is not installed.
fn run_git(git_dir: &Path, args: &[&str]) -> Option<String> {
    let mut command = Command::new("git");
    for variable in REPOSITORY_VARIABLES {
        command.env_remove(variable);
    }
    let output = command
        .env("GIT_DIR", git_dir)
        // With `GIT_DIR` git needs no `safe.directory`, and other settings can only get in the way.
        .envs(platform::NO_GIT_CONFIG)
        // A partial clone would otherwise fetch a missing object from its remote.
        .env("GIT_NO_LAZY_FETCH", "1")
        .env("GIT_ALLOW_PROTOCOL", "none")
        .arg("--no-replace-objects")
        .args(args)
        .stdin(Stdio::null())
        .output()
        .ok()?;
    let text = String::from_utf8_lossy(&output.stdout);
    output.status.success().then(|| text.into_owned())
}
