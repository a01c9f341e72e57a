//! What the user's `git` says of their checkout.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};

/// None if git does not know what was asked about.
fn ask(directory: &Path, args: &[&str]) -> Result<Option<String>> {
    let mut git = Command::new("git");
    git.current_dir(directory)
        .args([
            "-c",
            "core.quotePath=false",
            "-c",
            "log.showSignature=false",
        ])
        .args(args);
    let output = git
        .stdin(Stdio::null())
        .output()
        .context("cannot run git; is it installed and on PATH?")?;
    Ok(output
        .status
        .success()
        .then(|| String::from_utf8_lossy(&output.stdout).into_owned()))
}

pub struct Commit {
    pub top: PathBuf,
    pub id: String,
    /// In seconds. A rebase keeps the first and moves the second.
    pub authored: i64,
    pub committed: i64,
    pub subject: String,
    pub files: Vec<Diff>,
}

#[derive(Default)]
pub struct Diff {
    pub name: String,
    pub added: Vec<String>,
    pub removed: Vec<String>,
}

impl Commit {
    pub fn find(directory: &Path, name: &str) -> Result<Option<Self>> {
        if name.starts_with('-') {
            return Ok(None);
        }
        let show = "show --format=%H%n%at%n%ct%n%s --no-color --no-ext-diff --no-textconv --no-relative --no-prefix -U0 -M -w --first-parent";
        let commit = format!("{name}^{{commit}}");
        let Some(shown) = ask(
            directory,
            &show
                .split(' ')
                .chain([commit.as_str(), "--"])
                .collect::<Vec<_>>(),
        )?
        else {
            return Ok(None);
        };
        let top = ask(directory, &["rev-parse", "--show-toplevel"])?
            .map_or(directory.into(), |top| top.trim_end().into());
        let mut lines = shown.lines();
        let mut next = || lines.next().context("git did not describe the commit");
        let (id, authored, committed, subject) = (
            next()?.to_owned(),
            next()?.parse()?,
            next()?.parse()?,
            next()?.to_owned(),
        );
        Ok(Some(Self {
            top,
            id,
            authored,
            committed,
            subject,
            files: diffs(lines),
        }))
    }
}

fn diffs<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<Diff> {
    let (mut files, mut in_header) = (Vec::<Diff>::new(), false);
    for line in lines {
        if line.starts_with("diff --git ") {
            files.push(Diff::default());
            in_header = true;
        }
        let Some(file) = files.last_mut() else {
            continue;
        };
        in_header &= !line.starts_with("@@");
        match line.split_at_checked(if in_header { 4 } else { 1 }) {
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

/// Where a line of the working copy came from.
#[derive(Clone, Default)]
pub struct Origin {
    /// Empty if it is not committed.
    pub commit: String,
    pub committed: Option<i64>,
    /// The file that it was in then.
    pub name: String,
}

/// One for each of the lines, or none if git does not track the file.
pub fn origins(top: &Path, name: &str, first: usize, last: usize) -> Result<Vec<Origin>> {
    let range = format!("-L{first},{last}");
    let blamed = ask(
        top,
        &[
            "blame",
            "--line-porcelain",
            "--no-textconv",
            "-w",
            "-M",
            "-C",
            &range,
            "--",
            name,
        ],
    )?;
    let (mut all, mut origin) = (Vec::new(), None::<Origin>);
    for line in blamed.iter().flat_map(|text| text.lines()) {
        let (key, value) = line.split_once(' ').unwrap_or((line, ""));
        match &mut origin {
            _ if line.starts_with('\t') => all.extend(origin.take()),
            None => {
                origin = Some(Origin {
                    commit: if key.bytes().all(|b| b == b'0') {
                        String::new()
                    } else {
                        key.to_owned()
                    },
                    ..Origin::default()
                })
            }
            Some(origin) if key == "committer-time" && !origin.commit.is_empty() => {
                origin.committed = value.parse().ok()
            }
            Some(origin) if key == "filename" => value.clone_into(&mut origin.name),
            Some(_) => {}
        }
    }
    Ok(all)
}
