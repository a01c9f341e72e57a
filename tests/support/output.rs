use std::fmt;
use std::path::Path;

use serde_json::Value;

/// Displays as a terminal would show it, with `$HOME` for the temporary folder.
pub struct Output {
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

    #[track_caller]
    pub fn success(self) -> Self {
        assert_eq!(self.code, Some(0), "{self}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}:\n{self}"))
    }

    /// Asserts that the text is on standard output or standard error.
    #[track_caller]
    pub fn has(&self, text: &str) -> &Self {
        assert!(self.to_string().contains(text), "no {text:?} in:\n{self}");
        self
    }

    #[track_caller]
    pub fn lacks(&self, text: &str) -> &Self {
        assert!(!self.to_string().contains(text), "{text:?} in:\n{self}");
        self
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.stdout.replace(&self.home, "$HOME"))?;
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
