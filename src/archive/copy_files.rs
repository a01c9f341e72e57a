//! Reads every file of every copy in the archive, for the commands that search all of it.

use anyhow::{Context, Result};
use rayon::prelude::*;

use super::compress::decompress;
use super::copy_location::CopyLocation;
use super::git::Oid;
use super::layout::unescape_name;
use super::root::Archive;
use super::stored_session::StoredSession;
use crate::model::{Project, ProjectId, SessionKey};

/// The place of a file within a copy.
#[derive(Clone, Copy, PartialEq)]
pub enum CopyPart {
    Turns,
    NativeRecords,
    /// The file is one such as `session.json` or `list.json`.
    Metadata,
}

/// One file of a copy, decompressed.
pub struct CopyFile {
    /// The path within the copy's folder, without escapes.
    pub path: String,
    pub part: CopyPart,
    pub content: Vec<u8>,
}

/// The result of [`Archive::survey_copies`].
pub struct ArchiveSurvey<T> {
    pub projects: Vec<Project>,
    /// What was found in each copy.
    pub copies: Vec<(SessionKey, T)>,
    /// An error for each project or copy that cannot be read.
    pub problems: Vec<String>,
}

impl Archive {
    /// Calls `examine` for every copy of the wanted sessions, on all cores.
    pub fn survey_copies<T: Send>(
        &self,
        is_wanted: impl Fn(&SessionKey) -> bool,
        examine: impl Fn(&CopyLocation, &StoredSession) -> Result<T> + Sync,
    ) -> Result<ArchiveSurvey<T>> {
        let (mut projects, mut copies, mut problems) = (Vec::new(), Vec::new(), Vec::new());
        let mut wanted = Vec::new();
        for (id, tip) in self.tips()? {
            let tip = tip.map_err(anyhow::Error::msg);
            match tip.and_then(|tip| self.project_contents(&id, tip)) {
                Ok(contents) => {
                    let sessions = contents.sessions.into_iter();
                    let sessions = sessions.filter(|(location, _)| is_wanted(&location.key));
                    wanted.extend(sessions.map(|(location, tree)| (id.clone(), location, tree)));
                    projects.push(contents.project);
                }
                Err(error) => problems.push(format!("project {id}: {error:#}")),
            }
        }
        let examine_copy = |(id, location, tree): (ProjectId, CopyLocation, Oid)| -> Result<_> {
            let stored = self.open_session(&id, tree);
            let found = stored.and_then(|stored| examine(&location, &stored));
            let found = found.with_context(|| format!("session {}", location.key))?;
            Ok((location.key, found))
        };
        for result in wanted.into_par_iter().map(examine_copy).collect::<Vec<_>>() {
            match result {
                Ok(copy) => copies.push(copy),
                Err(error) => problems.push(format!("{error:#}")),
            }
        }
        Ok(ArchiveSurvey {
            projects,
            copies,
            problems,
        })
    }
}

impl StoredSession {
    /// Calls `visit` for each file of the copy, including those that this version does not know.
    pub fn for_each_file(&self, mut visit: impl FnMut(CopyFile)) -> Result<()> {
        let mut files = Vec::from_iter(
            self.root
                .0
                .iter()
                .map(|(name, entry)| (name.clone(), *entry)),
        );
        for (name, folder) in self.root.folders() {
            let below = self.repo.list_files(folder, &|_| false)?.into_iter();
            files.retain(|(path, _)| path != name);
            files.extend(below.map(|(path, entry)| (format!("{name}/{path}"), entry)));
        }
        for (path, entry) in files {
            let mut content = self.repo.read(entry.oid())?;
            let mut part = CopyPart::Metadata;
            if path.ends_with(".zst") {
                content = decompress(&content).with_context(|| format!("{path} is damaged"))?;
                let is_turn = path.starts_with("turns/");
                part = if is_turn {
                    CopyPart::Turns
                } else {
                    CopyPart::NativeRecords
                };
            }
            visit(CopyFile {
                path: unescape_name(&path),
                part,
                content,
            });
        }
        Ok(())
    }
}
