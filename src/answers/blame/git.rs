//! Runs the user's `git` to read commits and line history from their checkout.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};

use crate::util::text::truncate_bytes;

const SHORT_COMMIT_ID_LENGTH: usize = 8;

/// Prints a commit's id, author time, committer time and subject on one line each, and then its
/// diff in a form that the user's git settings do not change.
const SHOW_ARGS: &str = "show --format=%H%n%at%n%ct%n%s --no-color --no-ext-diff --no-textconv \
    --no-relative --no-prefix -U0 -M -w --first-parent";
/// Blames lines while ignoring whitespace and following moved or copied code.
const BLAME_ARGS: &str = "blame --line-porcelain --no-textconv -w -M -C";

/// Returns git's output, or `None` if it fails, as it does for an unknown commit or file.
fn run_git<'a>(
    directory: &Path,
    args: impl IntoIterator<Item = &'a str>,
) -> Result<Option<String>> {
    let output = Command::new("git")
        .current_dir(directory)
        .args(["-c", "core.quotePath=false"])
        .args(["-c", "log.showSignature=false"])
        .args(args)
        .stdin(Stdio::null())
        .output()
        .context("cannot run git; is it installed and on PATH?")?;
    Ok(output
        .status
        .success()
        .then(|| String::from_utf8_lossy(&output.stdout).into_owned()))
}

pub fn short_commit_id(id: &str) -> &str {
    truncate_bytes(id, SHORT_COMMIT_ID_LENGTH)
}

/// A commit in the user's checkout, with its diff.
pub struct Commit {
    pub checkout_root: PathBuf,
    pub id: String,
    /// When the commit was first made, in Unix seconds. A rebase or an amend keeps this time.
    pub author_time: i64,
    /// When the commit was last rewritten, in Unix seconds.
    pub committer_time: i64,
    pub subject: String,
    pub files: Vec<FileDiff>,
}

/// The lines that a commit changes in one file.
#[derive(Default)]
pub struct FileDiff {
    /// The path from the root of the checkout.
    pub name: String,
    pub added: Vec<String>,
    pub removed: Vec<String>,
}

impl Commit {
    /// Looks up a revision, such as an id or `HEAD~2`, in the checkout that contains `directory`.
    pub fn find(directory: &Path, revision: &str) -> Result<Option<Self>> {
        // git would take it for an option.
        if revision.starts_with('-') {
            return Ok(None);
        }
        let revision = format!("{revision}^{{commit}}");
        let Some(output) = run_git(directory, SHOW_ARGS.split(' ').chain([&*revision, "--"]))?
        else {
            return Ok(None);
        };
        let checkout_root = run_git(directory, ["rev-parse", "--show-toplevel"])?
            .map_or(directory.into(), |root| root.trim_end().into());
        let mut lines = output.lines();
        let mut next_line = || lines.next().context("git did not describe the commit");
        Ok(Some(Self {
            checkout_root,
            id: next_line()?.to_owned(),
            author_time: next_line()?.parse()?,
            committer_time: next_line()?.parse()?,
            subject: next_line()?.to_owned(),
            files: parse_diff(lines),
        }))
    }
}

/// Parses a unified diff. Files without `---` and `+++` lines, such as binary ones, are left out.
fn parse_diff<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<FileDiff> {
    let mut files = Vec::<FileDiff>::new();
    let mut is_in_header = false;
    for line in lines {
        if line.starts_with("diff --git ") {
            files.push(FileDiff::default());
            is_in_header = true;
        } else if line.starts_with("@@") {
            is_in_header = false;
        }
        let Some(file) = files.last_mut() else {
            continue;
        };
        let marker_length = if is_in_header { "--- ".len() } else { 1 };
        match line.split_at_checked(marker_length) {
            Some(("--- " | "+++ ", name)) if name != "/dev/null" => {
                name.trim_end_matches('\t').clone_into(&mut file.name)
            }
            Some(("+", text)) => file.added.push(text.to_owned()),
            Some(("-", text)) => file.removed.push(text.to_owned()),
            _ => {}
        }
    }
    files.retain(|file| !file.name.is_empty());
    files
}

/// Where a line of the working copy came from, according to `git blame`.
#[derive(Clone, Default)]
pub struct LineOrigin {
    /// The id of the commit that added the line. It is empty if the line is not committed.
    pub commit: String,
    /// That commit's committer time, in Unix seconds.
    pub committer_time: Option<i64>,
    /// The file that the line was in at that commit.
    pub file_name: String,
}

/// Returns the origin of each line in `lines`, or nothing if git does not track the file.
pub fn line_origins(
    checkout_root: &Path,
    file_name: &str,
    lines: &RangeInclusive<usize>,
) -> Result<Vec<LineOrigin>> {
    let range = format!("-L{},{}", lines.start(), lines.end());
    let args = BLAME_ARGS.split(' ').chain([&*range, "--", file_name]);
    let output = run_git(checkout_root, args)?;
    Ok(parse_blame(&output.unwrap_or_default()))
}

/// Parses `git blame --line-porcelain`. Each entry has a line that starts with the commit's id,
/// then `key value` lines, and ends with a tab and the line of code.
fn parse_blame(output: &str) -> Vec<LineOrigin> {
    let mut origins = Vec::new();
    let mut current = None::<LineOrigin>;
    for line in output.lines() {
        let (key, value) = line.split_once(' ').unwrap_or((line, ""));
        match &mut current {
            _ if line.starts_with('\t') => origins.extend(current.take()),
            None => {
                let is_committed = key.bytes().any(|b| b != b'0');
                current = Some(LineOrigin {
                    commit: if is_committed { key } else { "" }.to_owned(),
                    ..LineOrigin::default()
                });
            }
            Some(origin) if key == "committer-time" && !origin.commit.is_empty() => {
                origin.committer_time = value.parse().ok()
            }
            Some(origin) if key == "filename" => value.clone_into(&mut origin.file_name),
            Some(_) => {}
        }
    }
    origins
}
