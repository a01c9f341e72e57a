//! Finds Cursor's transcripts, `projects/<project>/agent-transcripts/<chat>/<chat>.jsonl` or
//! `.txt`, and works out the directory that each belongs to.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::messages::CursorMessageReader;
use super::text_transcript::TextTranscriptReader;
use crate::agents::api::{Discovery, Event, Format, Framing, Reader, Source};
use crate::agents::kit::metadata_file;
use crate::agents::kit::paths::folder_name;

const TRANSCRIPTS_FOLDER: &str = "agent-transcripts";

/// The layout of the transcripts that both the editor and the command line write.
pub struct CursorTranscriptFormat;

/// The plain-text transcripts that came before those, in the same folders.
pub struct CursorTextTranscriptFormat;

impl Format for CursorTextTranscriptFormat {
    /// [`CursorTranscriptFormat`] finds both kinds, so that the folders are listed only once.
    fn discover(&self, _: &Path, _: &mut Discovery) {}

    fn framing(&self, _: &Source) -> Framing {
        Framing::TextLines
    }

    fn new_reader(&self, _: &Source, _: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        Ok(Box::new(TextTranscriptReader::default()))
    }

    fn read_metadata(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        CursorTranscriptFormat.read_metadata(source, events)
    }
}

impl Format for CursorTranscriptFormat {
    fn version(&self) -> u32 {
        2
    }

    fn discover(&self, store: &Path, discovery: &mut Discovery) {
        discovery.for_each_entry(&store.join("projects"), |project, discovery| {
            discovery.add_logs_in(&project.join(TRANSCRIPTS_FOLDER), 2, &|name| {
                name.strip_suffix(".jsonl").or(name.strip_suffix(".txt"))
            });
        });
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::JsonLines
    }

    fn new_reader(&self, _: &Source, _: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        Ok(Box::new(CursorMessageReader::default()))
    }

    fn read_metadata(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        events.extend(metadata_file::parent_from_path("subagents", 1, &source.log));
        let mut folders = source.log.ancestors();
        if let Some(transcripts) = folders.find(|folder| folder.ends_with(TRANSCRIPTS_FOLDER))
            && let Some(directory) = resolve_slug(&folder_name(transcripts, 1))
        {
            events.push(Event::Directory(directory.to_string_lossy().into_owned()));
        }
        Ok(())
    }
}

/// Finds the directory that a project's folder is named after. That name, the slug, is the path
/// with dashes in place of everything but letters and digits, so only the disk can tell which path
/// it was.
fn resolve_slug(slug: &str) -> Option<PathBuf> {
    match slug.split_once('-') {
        Some((drive, rest)) if cfg!(windows) => {
            let root = format!("{}:\\", drive.to_uppercase());
            resolve_slug_below(root.as_ref(), rest)
        }
        _ => resolve_slug_below("/".as_ref(), slug),
    }
}

/// Searches below `folder` for a directory whose relative path has this slug.
fn resolve_slug_below(folder: &Path, slug: &str) -> Option<PathBuf> {
    folder.read_dir().ok()?.flatten().find_map(|entry| {
        let entry_slug = slugify(&entry.file_name().into_string().ok()?);
        if entry_slug.is_empty() {
            return None;
        }
        match slug.strip_prefix(&entry_slug)? {
            "" => Some(entry.path()).filter(|path| path.is_dir()),
            rest => resolve_slug_below(&entry.path(), rest.strip_prefix('-')?),
        }
    })
}

fn slugify(name: &str) -> String {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric());
    Vec::from_iter(words.filter(|word| !word.is_empty())).join("-")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slug_is_resolved_against_the_disk() {
        let root = tempfile::tempdir().unwrap();
        for folder in ["my/other", "my shop/v1.2"] {
            std::fs::create_dir_all(root.path().join(folder)).unwrap();
        }
        let found = resolve_slug_below(root.path(), "my-shop-v1-2");
        assert_eq!(found, Some(root.path().join("my shop/v1.2")));
        assert_eq!(resolve_slug_below(root.path(), "my-shop-gone"), None);
    }
}
