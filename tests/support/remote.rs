//! A sync remote that several homes share, and checks of what the remote and the homes store.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{Home, items, text};

/// A function that is called with the plain content of each file or object.
type Visitor<'a> = &'a mut dyn FnMut(&[u8]);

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
        let mut is_found = false;
        self.visit_objects(member, &mut |bytes| is_found |= contains_text(bytes, text));
        is_found
    }

    /// Returns the matches of a regular expression in all git objects, decrypted with the key of
    /// `member` if it has one.
    pub fn words_in_objects(&self, pattern: &str, member: &Home) -> BTreeSet<String> {
        collect_matches(pattern, |visit| self.visit_objects(Some(member), visit))
    }

    fn visit_objects(&self, member: Option<&Home>, visit: Visitor) {
        let key = member.and_then(Home::sync_key);
        self.host
            .visit_repository(&self.path(), key.as_ref(), visit);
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
        let mut is_found = false;
        self.visit_objects(&mut |bytes| is_found |= contains_text(bytes, text));
        is_found
    }

    /// Returns the matches of a regular expression in all that [`Self::any_object_contains`]
    /// searches.
    pub fn words_in_objects(&self, pattern: &str) -> BTreeSet<String> {
        collect_matches(pattern, |visit| self.visit_objects(visit))
    }

    fn visit_objects(&self, visit: Visitor) {
        for file in [self.files(".cache"), self.files(".local")].concat() {
            visit(&std::fs::read(&file).unwrap());
            if file.ends_with("HEAD") {
                self.visit_repository(file.parent().unwrap(), self.sync_key().as_ref(), visit);
            }
        }
    }

    fn visit_repository(&self, path: &Path, key: Option<&age::pq::Identity>, visit: Visitor) {
        let all = self.git_bytes(
            path,
            "cat-file --batch-all-objects --batch=%(objectsize)",
            "",
        );
        let mut rest = &all[..];
        while let Some(start) = rest.iter().position(|byte| *byte == b'\n') {
            let size: usize = str::from_utf8(&rest[..start]).unwrap().parse().unwrap();
            Self::visit_object(&rest[start + 1..][..size], key, visit);
            rest = &rest[start + size + 2..];
        }
    }

    /// Visits an object, after undoing any encryption, compression and git packing.
    fn visit_object(bytes: &[u8], key: Option<&age::pq::Identity>, visit: Visitor) {
        if let Some(plain) = key
            .and_then(|key| age::decrypt(key, bytes).ok())
            .or_else(|| zstd::decode_all(bytes).ok().filter(|_| !bytes.is_empty()))
        {
            Self::visit_object(&plain, key, visit);
        } else if bytes.starts_with(b"PACK") {
            let scratch = Self::new();
            scratch.git("pack", "init --bare");
            scratch.git_bytes(&scratch.path("pack"), "index-pack --stdin", bytes);
            scratch.visit_repository(&scratch.path("pack"), None, visit);
        } else {
            visit(bytes);
        }
    }
}

fn collect_matches(pattern: &str, visit_all: impl FnOnce(Visitor)) -> BTreeSet<String> {
    let pattern = regex::bytes::Regex::new(pattern).unwrap();
    let mut found = BTreeSet::new();
    visit_all(&mut |bytes| {
        let matches = pattern.find_iter(bytes).map(|word| word.as_bytes());
        found.extend(matches.map(|word| String::from_utf8_lossy(word).into_owned()));
    });
    found
}

fn contains_text(bytes: &[u8], text: &str) -> bool {
    memchr::memmem::find(bytes, text.as_bytes()).is_some()
}
