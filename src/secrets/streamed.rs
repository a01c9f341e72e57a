//! Finds secrets that are split across the archived records of a streamed reply.
//!
//! The purge sees one object at a time and knows no agent's format, so it gets these as patches.

use std::borrow::Cow;
use std::collections::HashMap;

use anyhow::Result;

use crate::agents;
use crate::archive::StoredSession;
use crate::redact::{RedactionPatch, Redactor, StreamScanner};

/// A native chunk in which the fragments of a secret are overwritten.
pub struct MaskedChunk {
    pub content: Vec<u8>,
    pub patch: RedactionPatch,
}

/// Returns the native chunks of a copy that hold a fragment of a secret, by their present hash.
pub fn mask_streamed_secrets(
    agent_id: &str,
    stored: &StoredSession,
    redactor: &Redactor,
) -> Result<HashMap<blake3::Hash, MaskedChunk>> {
    let mut masked_chunks = HashMap::new();
    let streamed_text = agents::find(agent_id).map_or(&[][..], |agent| agent.streamed_text);
    if streamed_text.is_empty() {
        return Ok(masked_chunks);
    }
    let chunks = stored.all_native_chunks()?;
    let mut scanner = StreamScanner::new(redactor, streamed_text);
    let mut offset = 0;
    for chunk in &chunks {
        for record in stored
            .read_content(chunk.content)?
            .split_inclusive(|&b| b == b'\n')
        {
            scanner.add_record(record, offset);
            offset += record.len() as u64;
        }
    }

    let masks = scanner.finish();
    let mut offset = 0;
    for chunk in &chunks {
        let original = stored.read_content(chunk.content)?;
        if let Cow::Owned(content) = masks.apply(&original, offset)
            && content != original
        {
            let patch = RedactionPatch::for_masking(&original, &content);
            masked_chunks.insert(chunk.content.hash, MaskedChunk { content, patch });
        }
        offset += original.len() as u64;
    }
    Ok(masked_chunks)
}
