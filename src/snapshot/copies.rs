//! One session in two folders, as when a project's folder in the store was copied.

use std::collections::HashMap;
use std::io::Read;

use anyhow::Result;

use crate::agents::Source;

/// Takes out the logs that are only the start of a longer one. Reading such a copy would look as
/// if the agent had dropped the later turns.
pub fn take_stale_copies<'a>(waiting: &mut Vec<&'a Source>, all: &'a [Source]) -> Vec<&'a Source> {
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
        copy.size < best.size && is_prefix_of(copy, best).unwrap_or(false)
    };
    waiting.extract_if(.., is_stale).collect()
}

fn is_prefix_of(copy: &Source, longer: &Source) -> Result<bool> {
    let (mut whole, mut start) = (blake3::Hasher::new(), blake3::Hasher::new());
    whole.update_reader(copy.open()?)?;
    start.update_reader(longer.open()?.take(whole.count()))?;
    Ok(whole.finalize() == start.finalize())
}
