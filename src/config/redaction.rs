//! The `[redact]` table. Its expressions are checked only when something is to be redacted, so a
//! faulty one stops archiving and exporting, and never reading.

use std::path::PathBuf;
use std::sync::OnceLock;

use anyhow::{Context, Result};

use crate::redact::CustomRedactionRules;

/// The user's own redaction rules, as they were written.
#[derive(Clone, Debug)]
pub struct RedactionSettings {
    file: PathBuf,
    patterns: Vec<String>,
    exceptions: Vec<String>,
    checked: OnceLock<CustomRedactionRules>,
}

impl RedactionSettings {
    pub(super) fn new(file: PathBuf, patterns: Vec<String>, exceptions: Vec<String>) -> Self {
        Self {
            file,
            patterns,
            exceptions,
            checked: OnceLock::new(),
        }
    }

    /// Returns the rules, or an error that names the file and the faulty expression.
    pub fn rules(&self) -> Result<&CustomRedactionRules> {
        if let Some(rules) = self.checked.get() {
            return Ok(rules);
        }
        let rules =
            CustomRedactionRules::new(&self.patterns, &self.exceptions).with_context(|| {
                format!(
                    "nothing is archived or exported until you correct {}",
                    self.file.display()
                )
            })?;
        Ok(self.checked.get_or_init(|| rules))
    }

    /// Returns the patterns and the exceptions, without checking them.
    pub fn expressions(&self) -> [&[String]; 2] {
        [&self.patterns, &self.exceptions]
    }
}
