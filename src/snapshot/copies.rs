//! One session in two folders, as when a project's folder in the store was copied.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};

use crate::harness::Source;

/// Takes out the logs that are only the start of a longer one. Reading such a copy would look as
/// if the agent had dropped the later turns.
pub fn take_stale<'a>(waiting: &mut Vec<&'a Source>, all: &'a [Source]) -> Vec<&'a Source> {
    let name = |source: &'a Source| (source.harness.id(), source.id.as_str());
    let mut longest: HashMap<_, _> = waiting.iter().map(|&s| (name(s), s)).collect();
    for source in all {
        if let Some(best) = longest.get_mut(&name(source))
            && source.size > best.size
        {
            *best = source;
        }
    }
    let is_stale = |copy: &mut &'a Source| {
        let best = longest[&name(copy)];
        copy.size < best.size && is_start_of(copy, best).unwrap_or(false)
    };
    waiting.extract_if(.., is_stale).collect()
}

fn is_start_of(copy: &Source, longer: &Source) -> io::Result<bool> {
    let hash = |source: &Source| -> io::Result<_> {
        let start = File::open(&source.log)?.take(copy.size);
        Ok(blake3::Hasher::new().update_reader(start)?.finalize())
    };
    Ok(hash(copy)? == hash(longer)?)
}
