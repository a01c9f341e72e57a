//! A temporary home directory, with methods to write files and run `deja` in it.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use super::Output;

/// The path of the program under test.
pub const DEJA: &str = env!("CARGO_BIN_EXE_deja");

/// A temporary home with its own environment, which stands for one machine. Relative paths that are
/// given to its methods start at the home directory.
pub struct Home {
    root: PathBuf,
    cwd: PathBuf,
    vars: BTreeMap<String, OsString>,
    _temp: TempDir,
}

impl Home {
    pub fn new() -> Self {
        // Paths are indexed, and a mixed-case name could split into a word that a test searches for.
        let letters: String = (0..6).map(|_| fastrand::lowercase()).collect();
        let temp = tempfile::Builder::new()
            .prefix(&format!(".tmp{letters}"))
            .rand_bytes(0)
            .tempdir()
            .unwrap();
        // The temporary folder is behind a symlink on macOS.
        let root = temp.path().canonicalize().unwrap().join("home");
        fs::create_dir(&root).unwrap();
        let vars = [
            ("HOME", root.clone().into()),
            ("PATH", std::env::var_os("PATH").unwrap()),
            ("TZ", "UTC".into()),
            ("DEJA_MACHINE", "laptop".into()),
            // Otherwise a hook would leave a snapshot running behind the test.
            ("DEJA_CAPTURE", "0".into()),
        ];
        Self {
            cwd: root.clone(),
            root,
            vars: vars.map(|(name, value)| (name.to_owned(), value)).into(),
            _temp: temp,
        }
    }

    /// Sets an environment variable for later commands.
    pub fn set(&mut self, name: &str, value: impl AsRef<OsStr>) -> &mut Self {
        self.vars.insert(name.to_owned(), value.as_ref().to_owned());
        self
    }

    /// Removes an environment variable for later commands.
    pub fn unset(&mut self, name: &str) -> &mut Self {
        self.vars.remove(name);
        self
    }

    /// Creates the folder and runs later commands in it.
    pub fn cd(&mut self, folder: impl AsRef<Path>) -> &mut Self {
        self.cwd = self.mkdir(folder);
        self
    }

    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.root.join(path).components().collect()
    }

    pub fn mkdir(&self, folder: impl AsRef<Path>) -> PathBuf {
        let folder = self.path(folder);
        fs::create_dir_all(&folder).unwrap();
        folder
    }

    /// Replaces a file by renaming a new one over it, as the agents do. Returns its path.
    pub fn write(&self, path: impl AsRef<Path>, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(path);
        let new = self.mkdir(path.parent().unwrap()).join("new.tmp");
        fs::write(&new, bytes).unwrap();
        fs::rename(new, &path).unwrap();
        path
    }

    pub fn append(&self, path: impl AsRef<Path>, bytes: impl AsRef<[u8]>) {
        let path = self.path(path);
        self.mkdir(path.parent().unwrap());
        let file = fs::File::options().create(true).append(true).open(path);
        file.unwrap().write_all(bytes.as_ref()).unwrap();
    }

    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    /// Removes a file or a folder, if it is there.
    pub fn remove(&self, path: impl AsRef<Path>) {
        let path = self.path(path);
        match path.symlink_metadata() {
            Ok(meta) if meta.is_dir() => fs::remove_dir_all(path).unwrap(),
            Ok(_) => fs::remove_file(path).unwrap(),
            Err(_) => {}
        }
    }

    /// Returns every file below a folder, sorted by path.
    pub fn files(&self, folder: impl AsRef<Path>) -> Vec<PathBuf> {
        let entries = walkdir::WalkDir::new(self.path(folder)).into_iter();
        let files = entries.flatten().filter(|e| e.file_type().is_file());
        let mut files: Vec<_> = files.map(|entry| entry.path().to_owned()).collect();
        files.sort();
        files
    }

    /// Copies a folder's files into another.
    pub fn copy(&self, from: impl AsRef<Path>, to: impl AsRef<Path>) {
        for file in self.files(&from) {
            let below = file.strip_prefix(self.path(&from)).unwrap();
            self.write(to.as_ref().join(below), fs::read(&file).unwrap());
        }
    }

    /// Leaves the archive as the only copy of the history.
    pub fn remove_sources_and_cache(&self) {
        for folder in [".kimi-code", ".claude", ".cache"] {
            self.remove(folder);
        }
    }

    /// Returns a command for any program, with this home's variables and no others.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.vars).current_dir(&self.cwd);
        command.stdin(Stdio::null());
        command
    }

    /// Returns a `deja` command. `args` is split as a shell would split it.
    pub fn deja(&self, args: &str) -> Command {
        let mut command = self.command(DEJA);
        command.args(shlex::split(args).unwrap());
        command
    }

    /// Runs a command with the given standard input, whether or not it succeeds.
    pub fn output(&self, command: Command, stdin: impl AsRef<[u8]>) -> Output {
        let mut command = assert_cmd::Command::from_std(command);
        let output = command.write_stdin(stdin.as_ref()).output().unwrap();
        Output::new(output, &self.root)
    }

    /// Runs `deja`, whether or not it succeeds.
    pub fn run(&self, args: &str) -> Output {
        self.pipe(args, "")
    }

    /// Runs `deja` with the given standard input, whether or not it succeeds.
    pub fn pipe(&self, args: &str, stdin: impl AsRef<[u8]>) -> Output {
        self.output(self.deja(args), stdin)
    }

    /// Runs `deja`, and asserts that it succeeds.
    #[track_caller]
    pub fn ok(&self, args: &str) -> Output {
        self.run(args).success()
    }

    /// Runs `deja`, asserts that it succeeds, and parses its output.
    #[track_caller]
    pub fn json(&self, args: &str) -> Value {
        self.ok(args).json()
    }
}
