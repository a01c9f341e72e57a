//! An agent that has several kinds of store, such as an editor's and a command line's.

use std::path::Path;

use anyhow::Result;

use crate::agents::{
    Discovery, Event, Extract, Format, Framing, ListedSession, Reader, SideFile, Source,
};

/// Each format, after the ending of its files' names; the longest ending that fits decides.
/// A session that lies in several stores is read in the format that comes first.
pub struct MixedFormat(pub &'static [(&'static str, &'static dyn Format)]);

impl MixedFormat {
    fn format_of(&self, source: &Source) -> &'static dyn Format {
        self.0[self.rank(source)].1
    }
}

impl Format for MixedFormat {
    fn version(&self) -> u32 {
        let raised = self.0.iter().map(|(_, format)| format.version() - 1);
        1 + raised.sum::<u32>()
    }

    fn discover(&self, store: &Path, found: &mut Discovery) {
        for (_, format) in self.0 {
            format.discover(store, found);
        }
    }

    fn rank(&self, source: &Source) -> usize {
        let name = source.log.as_os_str().as_encoded_bytes();
        let endings = self.0.iter().map(|(ending, _)| ending).enumerate();
        let fitting = endings.filter(|(_, ending)| name.ends_with(ending.as_bytes()));
        let longest = fitting.max_by_key(|(_, ending)| ending.len());
        longest.map_or(0, |(rank, _)| rank)
    }

    fn list_sessions(&self, file: &Source) -> Result<Vec<ListedSession>> {
        self.format_of(file).list_sessions(file)
    }

    fn extract(&self, source: &Source) -> Result<Extract> {
        self.format_of(source).extract(source)
    }

    fn framing(&self, source: &Source) -> Framing {
        self.format_of(source).framing(source)
    }

    fn new_reader(&self, source: &Source, saved: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        self.format_of(source).new_reader(source, saved)
    }

    fn read_metadata(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        self.format_of(source).read_metadata(source, events)
    }

    fn side_files(&self, source: &Source) -> Vec<SideFile> {
        self.format_of(source).side_files(source)
    }

    fn base_folder<'a>(&self, source: &'a Source) -> &'a Path {
        self.format_of(source).base_folder(source)
    }
}
