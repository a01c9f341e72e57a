//! Lists the other processes on this machine, with their command lines and open files.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::system::refuses_exclusive_open;

/// What was running at one moment, as far as this user may see it.
#[derive(Default)]
pub struct ProcessList {
    /// The process ids, or `None` on a system where deja cannot list them.
    ids: Option<HashSet<u32>>,
    /// Each command line, as a program and its arguments.
    pub command_lines: Vec<Vec<String>>,
    /// The paths of the open files, with symbolic links resolved.
    open_files: HashSet<PathBuf>,
}

impl ProcessList {
    /// Lists the processes. On Windows the list is empty.
    pub fn scan() -> Result<Self> {
        if cfg!(windows) {
            Ok(Self::default())
        } else if cfg!(target_os = "linux") {
            Self::from_proc().context("cannot read /proc")
        } else {
            Self::from_ps_and_lsof()
        }
    }

    /// Returns false only if the process is known to have ended.
    pub fn may_be_running(&self, id: u32) -> bool {
        self.ids.as_ref().is_none_or(|ids| ids.contains(&id))
    }

    /// Returns whether another process has a file open. The path must have no symbolic links.
    pub fn has_open(&self, real_path: &Path) -> bool {
        self.open_files.contains(real_path) || refuses_exclusive_open(real_path)
    }

    fn from_proc() -> Result<Self> {
        let mut list = Self::default();
        for entry in fs::read_dir("/proc")?.flatten() {
            let Ok(id) = entry.file_name().to_string_lossy().parse::<u32>() else {
                continue;
            };
            list.ids.get_or_insert_default().insert(id);
            if id == std::process::id() {
                continue;
            }
            // A process may end at any moment, or belong to another user.
            let command_line = fs::read(entry.path().join("cmdline")).unwrap_or_default();
            let command_line = String::from_utf8_lossy(&command_line);
            let words = command_line.split('\0').map(str::to_owned);
            list.command_lines.push(words.collect());
            let descriptors = fs::read_dir(entry.path().join("fd")).into_iter().flatten();
            let targets = descriptors.filter_map(|link| fs::read_link(link.ok()?.path()).ok());
            list.open_files.extend(targets);
        }
        ensure!(list.ids.is_some(), "it lists no process");
        Ok(list)
    }

    fn from_ps_and_lsof() -> Result<Self> {
        let mut list = Self::default();
        for line in output_of("ps", &["-axww", "-o", "pid=", "-o", "args="])?.lines() {
            let mut words = line.split_whitespace();
            if let Some(id) = words.next().and_then(|id| id.parse::<u32>().ok()) {
                list.ids.get_or_insert_default().insert(id);
                list.command_lines.push(words.map(str::to_owned).collect());
            }
        }
        let others = format!("^{}", std::process::id());
        let fields = output_of("lsof", &["-nPw", "-Fn", "-p", &others])?;
        let names = fields.lines().filter_map(|line| line.strip_prefix('n'));
        list.open_files.extend(names.map(PathBuf::from));
        Ok(list)
    }
}

/// Runs a program that must print something. Its exit code is ignored, because `lsof` fails
/// whenever there is a process that it may not inspect.
fn output_of(program: &str, args: &[&str]) -> Result<String> {
    let mut command = Command::new(program);
    let output = command.args(args).stdin(Stdio::null()).output();
    let output = output.with_context(|| format!("cannot run {program}"))?;
    ensure!(!output.stdout.is_empty(), "{program} printed nothing");
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
