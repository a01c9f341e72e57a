//! The result of running a command, with assertions on it.

use std::fmt;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

static RELATIVE_DATE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\d+ (month|year)s? ago").unwrap());

/// A finished command's exit code and output. Its `Display` form suits snapshots: the temporary
/// home becomes `$HOME`, and relative dates become "long ago".
pub struct Output {
    /// The exit code, or `None` if a signal ended the command.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    home: String,
}

impl Output {
    pub fn new(output: std::process::Output, home: &Path) -> Self {
        Self {
            code: output.status.code(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
            home: home.display().to_string(),
        }
    }

    /// Asserts that the exit code is 0.
    #[track_caller]
    pub fn success(self) -> Self {
        assert_eq!(self.code, Some(0), "{self}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}:\n{self}"))
    }

    /// Asserts that the text is in the `Display` form, which has standard output, standard error
    /// and a failure's exit code, such as `[exit 1]`.
    #[track_caller]
    pub fn has(&self, text: &str) -> &Self {
        assert!(self.to_string().contains(text), "no {text:?} in:\n{self}");
        self
    }

    /// Asserts the opposite of [`Self::has`].
    #[track_caller]
    pub fn lacks(&self, text: &str) -> &Self {
        assert!(!self.to_string().contains(text), "{text:?} in:\n{self}");
        self
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let stdout = self.stdout.replace(&self.home, "$HOME");
        f.write_str(&RELATIVE_DATE.replace_all(&stdout, "long ago"))?;
        for line in self.stderr.replace(&self.home, "$HOME").lines() {
            writeln!(f, "{}", format!("[stderr] {line}").trim_end())?;
        }
        match self.code {
            Some(0) => Ok(()),
            Some(code) => writeln!(f, "[exit {code}]"),
            None => writeln!(f, "[killed]"),
        }
    }
}
