//! Methods that inspect a home's history, through `deja` and through stock git.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::Home;

/// Returns the items of a JSON array, or nothing for any other value.
pub fn items(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

/// Returns the text of a JSON string, or "" for any other value.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

impl Home {
    /// Lists the sessions as JSON, newest first, with subagents included.
    #[track_caller]
    pub fn sessions(&self) -> Vec<Value> {
        items(&self.json("last 1000 --json --subagents")["sessions"]).to_vec()
    }

    /// Returns the ids of all sessions, in alphabetical order.
    #[track_caller]
    pub fn ids(&self) -> Vec<String> {
        sorted_ids(self.sessions().iter())
    }

    /// Runs `deja search` with `args`, and returns the ids of the hits in alphabetical order.
    #[track_caller]
    pub fn search_ids(&self, args: &str) -> Vec<String> {
        let results = self.json(&format!("search --json {args}"));
        sorted_ids(items(&results["hits"]).iter().map(|hit| &hit["session"]))
    }

    /// Returns a session as JSON, with its first 200 messages.
    #[track_caller]
    pub fn session(&self, id: &str) -> Value {
        self.json(&format!("show {id} --json --limit 200"))["session"].take()
    }

    /// Returns a line for each message of a session: its turn, role, flags and text.
    #[track_caller]
    pub fn dialogue(&self, id: &str) -> String {
        let line = |message: &Value| {
            let flags = ["undone", "inherited", "superseded", "partial", "is_error"];
            let set = flags.iter().filter(|flag| message[flag] == true);
            let flags: String = set.map(|flag| format!(" ({flag})")).collect();
            let (turn, role) = (&message["turn"], text(&message["role"]));
            format!("{turn} {role}{flags}: {}\n", text(&message["text"]))
        };
        items(&self.session(id)["messages"])
            .iter()
            .map(line)
            .collect()
    }

    /// Runs git in a folder, which is created if needed, and returns its output. It must succeed.
    #[track_caller]
    pub fn git(&self, folder: impl AsRef<Path>, args: &str) -> String {
        String::from_utf8(self.git_bytes(folder.as_ref(), args, "")).unwrap()
    }

    #[track_caller]
    pub(super) fn git_bytes(&self, folder: &Path, args: &str, stdin: impl AsRef<[u8]>) -> Vec<u8> {
        let mut git = self.command("git");
        git.current_dir(self.mkdir(folder))
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .args(["-c", "user.name=Sam", "-c", "user.email=sam@example.test"])
            .args(shlex::split(args).unwrap());
        let mut git = assert_cmd::Command::from_std(git);
        git.write_stdin(stdin.as_ref()).unwrap().stdout
    }

    /// Returns the archive's project repositories, sorted by path.
    pub fn repositories(&self) -> Vec<PathBuf> {
        let entries = self.path(".local/share/deja/archive").read_dir();
        let entries = entries.into_iter().flatten();
        let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
        paths.sort();
        paths
    }

    /// Returns the archive's only project repository.
    #[track_caller]
    pub fn repository(&self) -> PathBuf {
        let [only] = self.repositories().try_into().unwrap();
        only
    }

    /// Returns the path and decompressed content of every file at the tip of each repository.
    pub fn archived_files(&self) -> Vec<(String, Vec<u8>)> {
        let mut files = Vec::new();
        for repository in self.repositories() {
            let paths = self.git(&repository, "ls-tree -r --name-only main");
            let requests: String = paths.lines().map(|p| format!("main:{p}\n")).collect();
            let batch = "cat-file --batch=%(objectsize)";
            let output = self.git_bytes(&repository, batch, &requests);
            let mut remaining = &output[..];
            for path in paths.lines() {
                let start = remaining.iter().position(|byte| *byte == b'\n').unwrap();
                let size: usize = str::from_utf8(&remaining[..start])
                    .unwrap()
                    .parse()
                    .unwrap();
                let blob = &remaining[start + 1..][..size];
                remaining = &remaining[start + size + 2..];
                let content = match path.ends_with(".zst") {
                    true => zstd::decode_all(blob).unwrap(),
                    false => blob.to_vec(),
                };
                files.push((path.to_owned(), content));
            }
        }
        files
    }

    /// Returns the joined content of the archived files whose path contains `part`.
    pub fn archived_bytes_at(&self, part: &str) -> Vec<u8> {
        let files = self.archived_files().into_iter();
        let chosen = files.filter(|(path, _)| path.contains(part));
        chosen.flat_map(|(_, bytes)| bytes).collect()
    }

    /// Returns whether the text is in the raw bytes of any of deja's files, or in a decompressed
    /// file at the tip of a repository. [`Self::any_object_contains`] also searches older git
    /// objects.
    pub fn archive_or_cache_contains(&self, text: &str) -> bool {
        let own = [self.files(".cache"), self.files(".local")].concat();
        let own = own.iter().map(|file| std::fs::read(file).unwrap());
        let mut all = own.chain([self.archived_bytes_at("")]);
        all.any(|bytes| memchr::memmem::find(&bytes, text.as_bytes()).is_some())
    }

    /// Asserts that the archive passes both `deja verify` and `git fsck`.
    #[track_caller]
    pub fn assert_intact(&self) {
        self.ok("verify");
        for repository in self.repositories() {
            self.git(repository, "fsck --strict");
        }
    }
}

fn sorted_ids<'a>(sessions: impl Iterator<Item = &'a Value>) -> Vec<String> {
    let mut ids: Vec<_> = sessions.map(|s| text(&s["id"]).to_owned()).collect();
    ids.sort();
    ids
}
