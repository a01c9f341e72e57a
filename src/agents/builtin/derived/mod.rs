//! Agents that write another agent's format, perhaps in another place or with a difference.

pub mod claude;
pub mod opencode;
pub mod others;
pub mod pi;
mod repeats;
pub mod trae;

use std::path::Path;

use anyhow::Result;

use crate::agents::{Discovery, Event, Format, Framing, Reader, SideFile, Source};

type WrapReader = fn(Box<dyn Reader>) -> Box<dyn Reader>;

/// A format that is `of` in all that is not given here.
struct DerivedFormat {
    of: &'static dyn Format,
    discover: Option<fn(&Path, &mut Discovery)>,
    /// Wraps the reader, which then reads each file from its start.
    wrap_reader: Option<WrapReader>,
    /// Adds to what `of` says.
    describe: fn(&Source, &mut Vec<Event>) -> Result<()>,
}

impl DerivedFormat {
    const fn of(of: &'static dyn Format) -> Self {
        Self {
            of,
            discover: None,
            wrap_reader: None,
            describe: |_, _| Ok(()),
        }
    }
}

impl Format for DerivedFormat {
    fn version(&self) -> u32 {
        self.of.version()
    }

    fn discover(&self, store: &Path, found: &mut Discovery) {
        match self.discover {
            Some(discover) => discover(store, found),
            None => self.of.discover(store, found),
        }
    }

    fn framing(&self, source: &Source) -> Framing {
        self.wrap_reader
            .map_or_else(|| self.of.framing(source), |_| Framing::JsonLines)
    }

    fn new_reader(&self, source: &Source, saved: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        let adapt = self.wrap_reader.unwrap_or(|reader| reader);
        self.of.new_reader(source, saved).map(adapt)
    }

    fn read_metadata(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        self.of.read_metadata(source, events)?;
        (self.describe)(source, events)
    }

    fn side_files(&self, source: &Source) -> Vec<SideFile> {
        self.of.side_files(source)
    }

    fn base_folder<'a>(&self, source: &'a Source) -> &'a Path {
        self.of.base_folder(source)
    }
}
