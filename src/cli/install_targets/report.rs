//! The output of `deja install` and `deja uninstall`.

use std::io::Write;

use anyhow::{Result, ensure};

use crate::cli::output::styles::{BAD, BOLD, GOOD, PLAIN};
use crate::cli::ui::Ui;
use crate::install::{FileEdit, InstallStep, StepOutcome};
use crate::util::env::Env;

/// Collects what happened to each config file. It is printed only once all files are written, so
/// that a closed pipe cannot leave the work half done.
pub struct InstallReport<'a> {
    env: &'a Env,
    is_dry_run: bool,
    has_written_files: bool,
    lines: Vec<String>,
    notes: Vec<String>,
    errors: Vec<String>,
}

impl<'a> InstallReport<'a> {
    pub fn new(env: &'a Env, is_dry_run: bool) -> Self {
        Self {
            env,
            is_dry_run,
            has_written_files: false,
            lines: Vec::new(),
            notes: Vec::new(),
            errors: Vec::new(),
        }
    }

    /// Adds a line for each step under a heading, or its diff in a dry run. `edited_label` is the
    /// state to show for a file that was edited, as opposed to created or deleted.
    pub fn add_steps(&mut self, heading: &str, steps: Vec<InstallStep>, edited_label: &str) {
        if steps.iter().any(|step| step.outcome.is_ok()) {
            self.lines.push(format!("{BOLD}{heading}{BOLD:#}"));
        }
        for step in steps {
            let path = self.env.display_path(&step.path);
            let line = |state: &str| format!("  {:<13} {state:<10} {path}", step.label);
            match step.outcome {
                Ok(StepOutcome::Unchanged) => self.lines.push(line("unchanged")),
                Ok(StepOutcome::Kept(reason)) => {
                    self.lines.push(format!("{} ({reason})", line("kept")))
                }
                Ok(StepOutcome::Changed(edit)) if self.is_dry_run => self.add_diff(&edit, &path),
                Ok(StepOutcome::Changed(edit)) => {
                    self.has_written_files = true;
                    self.lines.push(line(match edit {
                        FileEdit { before: None, .. } => "created",
                        FileEdit { after: None, .. } => "removed",
                        _ => edited_label,
                    }));
                }
                Err(error) => self.errors.push(format!("{error:#}")),
            }
        }
    }

    fn add_diff(&mut self, edit: &FileEdit, path: &str) {
        for line in edit.diff(path).lines() {
            let style = match line.as_bytes().first() {
                Some(b'+') => GOOD,
                Some(b'-') => BAD,
                _ => PLAIN,
            };
            self.lines.push(format!("{style}{line}{style:#}"));
        }
    }

    /// Adds a hint or a warning, which is printed on standard error after the steps.
    pub fn add_note(&mut self, note: impl Into<String>) {
        self.notes.push(note.into());
    }

    pub fn has_written_files(&self) -> bool {
        self.has_written_files
    }

    /// Returns whether no step has been added, successful or not.
    pub fn is_empty(&self) -> bool {
        self.lines.is_empty() && self.errors.is_empty()
    }

    /// Prints the steps and the notes, and then fails if any step did.
    pub fn print(self, ui: &mut Ui) -> Result<()> {
        for line in self.lines {
            writeln!(ui, "{line}")?;
        }
        for note in self.notes {
            ui.note(note);
        }
        ensure!(self.errors.is_empty(), self.errors.join("\ndeja: "));
        Ok(())
    }
}
