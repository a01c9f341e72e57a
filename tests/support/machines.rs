//! Several homes that share one remote.

use std::path::{Path, PathBuf};

use super::{Home, items, text};

/// A bare repository, in a home of its own.
pub struct Remote {
    pub host: Home,
    plain: bool,
}

impl Remote {
    pub fn new(plain: bool) -> Self {
        let host = Home::new();
        host.git("history.git", "init --bare");
        Self { host, plain }
    }

    pub fn path(&self) -> PathBuf {
        self.host.path("history.git")
    }

    #[track_caller]
    pub fn git(&self, args: &str) -> String {
        self.host.git(self.path(), args)
    }

    /// Machines that have all joined, the first by starting the remote.
    pub fn machines<const N: usize>(&self, names: [&str; N]) -> [Home; N] {
        let homes = names.map(Home::named);
        for (at, home) in homes.iter().enumerate() {
            self.join(home, homes.first().filter(|_| at > 0));
        }
        homes
    }

    #[track_caller]
    pub fn join(&self, home: &Home, member: Option<&Home>) -> super::Output {
        let init = format!("sync init {}", self.path().display());
        match member {
            _ if self.plain => home.ok(&format!("{init} --plain")),
            Some(member) => home
                .pipe(
                    &format!("{init} --key-file -"),
                    member.ok("sync key").stdout,
                )
                .success(),
            None => home.ok(&init),
        }
    }

    /// Whether any object has the text, reachable or not. With `member`'s key, if one is given.
    pub fn holds(&self, text: &str, member: Option<&Home>) -> bool {
        self.host
            .repository_holds(&self.path(), text, member.and_then(Home::key).as_ref())
    }

    /// Commits a change to one file of a machine's branch, as someone with access to the host could.
    pub fn meddle(
        &self,
        machine: &Home,
        choose: impl Fn(&Path, usize) -> bool,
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
            .find(|(bytes, file)| choose(file, bytes.len()))
            .unwrap();
        change(&mut bytes);
        std::fs::write(file, bytes).unwrap();
        self.host.git("clone", "commit --all --message Meddle");
        self.host.git("clone", "push");
    }
}

impl Home {
    pub fn named(name: &str) -> Self {
        let mut home = Self::new();
        home.set("DEJA_MACHINE", name);
        home
    }

    pub fn machine_id(&self) -> String {
        let state: serde_json::Value =
            serde_json::from_str(&self.read(".local/share/deja/sync/state.json")).unwrap();
        text(&state["machine"]).to_owned()
    }

    fn key(&self) -> Option<age::pq::Identity> {
        std::fs::read_to_string(self.path(".local/share/deja/sync/key"))
            .ok()?
            .trim()
            .parse()
            .ok()
    }

    /// Every session with its lineage and messages. Machines that have converged give the same.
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

    /// Whether the text is in any file of deja's, or any object of any of its repositories.
    pub fn holds(&self, text: &str) -> bool {
        let files = [self.files(".cache"), self.files(".local")].concat();
        let mut repositories = files
            .iter()
            .filter(|file| file.ends_with("HEAD"))
            .filter_map(|file| file.parent());
        let mut contents = files.iter().map(|file| std::fs::read(file).unwrap());
        contents.any(|bytes| has(&bytes, text))
            || repositories.any(|path| self.repository_holds(path, text, self.key().as_ref()))
    }

    fn repository_holds(&self, path: &Path, text: &str, key: Option<&age::pq::Identity>) -> bool {
        let all = self.git_bytes(
            path,
            "cat-file --batch-all-objects --batch=%(objectsize)",
            "",
        );
        let mut rest = &all[..];
        while let Some(start) = rest.iter().position(|byte| *byte == b'\n') {
            let size: usize = str::from_utf8(&rest[..start]).unwrap().parse().unwrap();
            if self.object_holds(&rest[start + 1..][..size], text, key) {
                return true;
            }
            rest = &rest[start + size + 2..];
        }
        false
    }

    fn object_holds(&self, bytes: &[u8], text: &str, key: Option<&age::pq::Identity>) -> bool {
        if let Some(plain) = key
            .and_then(|key| age::decrypt(key, bytes).ok())
            .or_else(|| zstd::decode_all(bytes).ok().filter(|_| !bytes.is_empty()))
        {
            return self.object_holds(&plain, text, key);
        }
        if bytes.starts_with(b"PACK") {
            let scratch = Self::new();
            scratch.git("pack", "init --bare");
            scratch.git_bytes(&scratch.path("pack"), "index-pack --stdin", bytes);
            return scratch.repository_holds(&scratch.path("pack"), text, None);
        }
        has(bytes, text)
    }
}

fn has(bytes: &[u8], text: &str) -> bool {
    memchr::memmem::find(bytes, text.as_bytes()).is_some()
}
