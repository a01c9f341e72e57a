//! An agent that has several kinds of store, such as an editor's and a command line's.

use std::path::Path;

use anyhow::Result;

use crate::agents::{Event, Extract, Format, Found, Framing, Member, Reader, SideFile, Source};

/// Each format, after the ending of its files' names; the longest ending that fits decides.
/// A session that lies in several stores is read in the format that comes first.
pub struct Mixed(pub &'static [(&'static str, &'static dyn Format)]);

impl Mixed {
    fn of(&self, source: &Source) -> &'static dyn Format {
        self.0[self.rank(source)].1
    }
}

impl Format for Mixed {
    fn version(&self) -> u32 {
        let raised = self.0.iter().map(|(_, format)| format.version() - 1);
        1 + raised.sum::<u32>()
    }

    fn discover(&self, store: &Path, found: &mut Found) {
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

    fn list(&self, file: &Source) -> Result<Vec<Member>> {
        self.of(file).list(file)
    }

    fn extract(&self, source: &Source) -> Result<Extract> {
        self.of(source).extract(source)
    }

    fn framing(&self, source: &Source) -> Framing {
        self.of(source).framing(source)
    }

    fn reader(&self, source: &Source, saved: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        self.of(source).reader(source, saved)
    }

    fn describe(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        self.of(source).describe(source, events)
    }

    fn side_files(&self, source: &Source) -> Vec<SideFile> {
        self.of(source).side_files(source)
    }

    fn base<'a>(&self, source: &'a Source) -> &'a Path {
        self.of(source).base(source)
    }
}
