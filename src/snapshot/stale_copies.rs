//! Detects an outdated copy of a session's log, as when a project's folder in the store was copied.

use std::collections::HashMap;
use std::io::Read;

use anyhow::Result;

use crate::agents::Source;
use crate::util::panic::catch_panic;

/// Removes from the queue, and returns, each source that is only the beginning of a longer source
/// of the same session. Reading it would look as if the agent had dropped the later turns.
pub fn take_stale_copies<'a>(queue: &mut Vec<&'a Source>, all: &'a [Source]) -> Vec<&'a Source> {
    let session_of = |source: &'a Source| (source.agent.id(), source.id.as_str());
    let mut longest: HashMap<_, _> = queue
        .iter()
        .map(|&source| (session_of(source), source))
        .collect();
    for source in all {
        if let Some(longest_copy) = longest.get_mut(&session_of(source))
            && source.size > longest_copy.size
        {
            *longest_copy = source;
        }
    }
    let is_stale = |copy: &mut &'a Source| {
        let longest_copy = longest[&session_of(copy)];
        // A source that fails or panics here stays in the queue, and its capture reports the error.
        copy.size < longest_copy.size
            && catch_panic(|| is_prefix_of(copy, longest_copy)).unwrap_or(false)
    };
    queue.extract_if(.., is_stale).collect()
}

/// Returns whether `longer` starts with all the bytes of `copy`.
fn is_prefix_of(copy: &Source, longer: &Source) -> Result<bool> {
    let (mut copy_hasher, mut prefix_hasher) = (blake3::Hasher::new(), blake3::Hasher::new());
    copy_hasher.update_reader(copy.open()?)?;
    prefix_hasher.update_reader(longer.open()?.take(copy_hasher.count()))?;
    Ok(copy_hasher.finalize() == prefix_hasher.finalize())
}
