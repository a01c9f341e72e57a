//! A warning about a setting that deja does not understand, with the place where it was written.

use std::fmt;
use std::path::{Path, PathBuf};

/// Where the user wrote a setting.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum SettingOrigin {
    /// A line of a file. The first line is 1.
    Line { file: PathBuf, line: usize },
    /// The environment variable of this name.
    Variable(String),
}

impl SettingOrigin {
    pub fn line(file: &Path, line: usize) -> Self {
        let file = file.to_owned();
        Self::Line { file, line }
    }

    pub fn variable(name: &str) -> Self {
        Self::Variable(name.to_owned())
    }

    /// Creates a warning about the setting that was written here.
    pub fn warning(&self, problem: impl Into<String>, fix: impl Into<String>) -> SettingsWarning {
        SettingsWarning {
            origin: self.clone(),
            problem: problem.into(),
            fix: fix.into(),
        }
    }
}

impl fmt::Display for SettingOrigin {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Line { file, line } => write!(f, "{}:{line}", file.display()),
            Self::Variable(name) => f.write_str(name),
        }
    }
}

/// A setting that deja ignores, or applies differently from how it is written.
///
/// `App::settings_warnings` collects these, and `snapshot`, `sync` and `doctor` print them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SettingsWarning {
    pub origin: SettingOrigin,
    /// What is wrong, such as "deja has no setting `index.path`".
    pub problem: String,
    /// What the user should do, such as "write `paths` instead".
    pub fix: String,
}

impl fmt::Display for SettingsWarning {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}; {}", self.origin, self.problem, self.fix)
    }
}
