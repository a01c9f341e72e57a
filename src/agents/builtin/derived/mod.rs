//! Agents that write another agent's format, perhaps in another place or with a difference.

pub mod claude;
pub mod opencode;
pub mod others;
pub mod pi;
mod repeats;
pub mod trae;

use std::path::Path;

use anyhow::Result;

use crate::agents::{Event, Format, Found, Framing, Reader, SideFile, Source};

type Adapt = fn(Box<dyn Reader>) -> Box<dyn Reader>;

/// A format that is `of` in all that is not given here.
struct Variant {
    of: &'static dyn Format,
    discover: Option<fn(&Path, &mut Found)>,
    /// Wraps the reader, which then reads each file from its start.
    adapt: Option<Adapt>,
    /// Adds to what `of` says.
    describe: fn(&Source, &mut Vec<Event>) -> Result<()>,
}

impl Variant {
    const fn of(of: &'static dyn Format) -> Self {
        Self {
            of,
            discover: None,
            adapt: None,
            describe: |_, _| Ok(()),
        }
    }
}

impl Format for Variant {
    fn version(&self) -> u32 {
        self.of.version()
    }

    fn discover(&self, store: &Path, found: &mut Found) {
        match self.discover {
            Some(discover) => discover(store, found),
            None => self.of.discover(store, found),
        }
    }

    fn framing(&self, source: &Source) -> Framing {
        self.adapt
            .map_or_else(|| self.of.framing(source), |_| Framing::Lines)
    }

    fn reader(&self, source: &Source, saved: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        let adapt = self.adapt.unwrap_or(|reader| reader);
        self.of.reader(source, saved).map(adapt)
    }

    fn describe(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        self.of.describe(source, events)?;
        (self.describe)(source, events)
    }

    fn side_files(&self, source: &Source) -> Vec<SideFile> {
        self.of.side_files(source)
    }

    fn base<'a>(&self, source: &'a Source) -> &'a Path {
        self.of.base(source)
    }
}
