//! A sync remote that several homes share, and checks of what the remote and the homes store.

use std::path::{Path, PathBuf};

use super::{Home, items, text};

/// A bare git repository to sync through.
pub struct Remote {
    /// The home that holds the repository, and stands for the server.
    pub host: Home,
    /// Whether machines join without encryption.
    is_plain: bool,
}

impl Remote {
    /// Creates an empty remote. Machines will encrypt what they push unless `is_plain` is set.
    pub fn new(is_plain: bool) -> Self {
        let host = Home::new();
        host.git("history.git", "init --bare");
        Self { host, is_plain }
    }

    pub fn path(&self) -> PathBuf {
        self.host.path("history.git")
    }

    #[track_caller]
    pub fn git(&self, args: &str) -> String {
        self.host.git(self.path(), args)
    }

    /// Creates a home for each name, and connects them all. The first one initialises the remote.
    pub fn machines<const N: usize>(&self, names: [&str; N]) -> [Home; N] {
        let homes = names.map(Home::named);
        for (at, home) in homes.iter().enumerate() {
            self.join(home, homes.first().filter(|_| at > 0));
        }
        homes
    }

    /// Runs `deja sync init` in `home`. For an encrypted remote, `member` is a machine that
    /// supplies the key, or `None` to create one.
    #[track_caller]
    pub fn join(&self, home: &Home, member: Option<&Home>) -> super::Output {
        let init = format!("sync init {}", self.path().display());
        match member {
            _ if self.is_plain => home.ok(&format!("{init} --plain")),
            Some(member) => home
                .pipe(
                    &format!("{init} --key-file -"),
                    member.ok("sync key").stdout,
                )
                .success(),
            None => home.ok(&init),
        }
    }

    /// Returns whether any git object, reachable or not, contains the text. If `member` is given,
    /// objects are decrypted with its key.
    pub fn any_object_contains(&self, text: &str, member: Option<&Home>) -> bool {
        self.host
            .repository_contains(&self.path(), text, member.and_then(Home::sync_key).as_ref())
    }

    /// Commits a change to a machine's branch, as someone with access to the host could. It changes
    /// the first file whose path and size `is_target` accepts.
    pub fn tamper_with_branch(
        &self,
        machine: &Home,
        is_target: impl Fn(&Path, usize) -> bool,
        change: impl Fn(&mut Vec<u8>),
    ) {
        let branch = format!("deja/{}", machine.machine_id());
        self.host.remove("clone");
        self.host
            .git("", &format!("clone --branch {branch} history.git clone"));
        let files = self
            .host
            .files("clone")
            .into_iter()
            .filter(|file| !file.starts_with(self.host.path("clone/.git")));
        let mut files = files.map(|file| (std::fs::read(&file).unwrap(), file));
        let (mut bytes, file) = files
            .find(|(bytes, file)| is_target(file, bytes.len()))
            .unwrap();
        change(&mut bytes);
        std::fs::write(file, bytes).unwrap();
        self.host.git("clone", "commit --all --message Meddle");
        self.host.git("clone", "push");
    }
}

impl Home {
    /// Creates a home whose machine has this name.
    pub fn named(name: &str) -> Self {
        let mut home = Self::new();
        home.set("DEJA_MACHINE", name);
        home
    }

    /// Returns the id that names this machine's branch on the remote.
    pub fn machine_id(&self) -> String {
        let state: serde_json::Value =
            serde_json::from_str(&self.read(".local/share/deja/sync/state.json")).unwrap();
        text(&state["machine"]).to_owned()
    }

    fn sync_key(&self) -> Option<age::pq::Identity> {
        std::fs::read_to_string(self.path(".local/share/deja/sync/key"))
            .ok()?
            .trim()
            .parse()
            .ok()
    }

    /// Describes every session with its parent, project and messages. Machines that have converged
    /// return the same text.
    pub fn history(&self) -> String {
        let describe = |session: &serde_json::Value| {
            let id = text(&session["id"]);
            format!(
                "{id} of {} in {}\n{}",
                session["parent"],
                session["project"],
                self.dialogue(id)
            )
        };
        let mut all: Vec<_> = items(&self.json("last 1000 --json --subagents")["sessions"])
            .iter()
            .map(describe)
            .collect();
        all.sort();
        all.concat()
    }

    /// Returns whether the text is in any of deja's files, or in any git object of its
    /// repositories.
    pub fn any_object_contains(&self, text: &str) -> bool {
        let files = [self.files(".cache"), self.files(".local")].concat();
        let mut repositories = files
            .iter()
            .filter(|file| file.ends_with("HEAD"))
            .filter_map(|file| file.parent());
        let mut contents = files.iter().map(|file| std::fs::read(file).unwrap());
        contents.any(|bytes| contains_text(&bytes, text))
            || repositories
                .any(|path| self.repository_contains(path, text, self.sync_key().as_ref()))
    }

    fn repository_contains(
        &self,
        path: &Path,
        text: &str,
        key: Option<&age::pq::Identity>,
    ) -> bool {
        let all = self.git_bytes(
            path,
            "cat-file --batch-all-objects --batch=%(objectsize)",
            "",
        );
        let mut rest = &all[..];
        while let Some(start) = rest.iter().position(|byte| *byte == b'\n') {
            let size: usize = str::from_utf8(&rest[..start]).unwrap().parse().unwrap();
            if self.object_contains(&rest[start + 1..][..size], text, key) {
                return true;
            }
            rest = &rest[start + size + 2..];
        }
        false
    }

    /// Searches an object, after undoing any encryption, compression and git packing.
    fn object_contains(&self, bytes: &[u8], text: &str, key: Option<&age::pq::Identity>) -> bool {
        if let Some(plain) = key
            .and_then(|key| age::decrypt(key, bytes).ok())
            .or_else(|| zstd::decode_all(bytes).ok().filter(|_| !bytes.is_empty()))
        {
            return self.object_contains(&plain, text, key);
        }
        if bytes.starts_with(b"PACK") {
            let scratch = Self::new();
            scratch.git("pack", "init --bare");
            scratch.git_bytes(&scratch.path("pack"), "index-pack --stdin", bytes);
            return scratch.repository_contains(&scratch.path("pack"), text, None);
        }
        contains_text(bytes, text)
    }
}

fn contains_text(bytes: &[u8], text: &str) -> bool {
    memchr::memmem::find(bytes, text.as_bytes()).is_some()
}
