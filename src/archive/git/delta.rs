//! Encodes git deltas between two versions of one of the archive's lists or folders.
//!
//! Those change in one place at a time, so a common prefix and suffix find nearly everything that a
//! general search would.

/// One insert instruction carries at most this many bytes.
const MAX_INSERT_BYTES: usize = 0x7f;
/// Longer copies are split into several instructions.
const MAX_COPY_BYTES: usize = 0xffff;
const COPY_OPCODE: u8 = 0x80;
/// Git refuses a shorter delta.
const MIN_DELTA_BYTES: usize = 4;

/// Returns the instructions that build `target` from `base`, or `None` if they would not save a
/// quarter of its size.
pub fn encode_delta(base: &[u8], target: &[u8]) -> Option<Vec<u8>> {
    // A copy instruction's offset has 32 bits.
    u32::try_from(base.len()).ok()?;
    let prefix_length = common_length(base.iter(), target.iter());
    let suffix_length = common_length(
        base[prefix_length..].iter().rev(),
        target[prefix_length..].iter().rev(),
    );

    let mut delta = Vec::new();
    push_size(&mut delta, base.len());
    push_size(&mut delta, target.len());
    push_copy(&mut delta, 0, prefix_length);
    for literal in target[prefix_length..target.len() - suffix_length].chunks(MAX_INSERT_BYTES) {
        delta.push(literal.len() as u8);
        delta.extend(literal);
    }
    push_copy(&mut delta, base.len() - suffix_length, suffix_length);
    (delta.len() >= MIN_DELTA_BYTES && delta.len() < target.len() * 3 / 4).then_some(delta)
}

/// Counts the leading bytes that two sequences share.
fn common_length<'a>(a: impl Iterator<Item = &'a u8>, b: impl Iterator<Item = &'a u8>) -> usize {
    a.zip(b).take_while(|(a, b)| a == b).count()
}

/// Appends a size in git's variable-length encoding, seven bits to a byte.
fn push_size(delta: &mut Vec<u8>, mut size: usize) {
    while size >= 0x80 {
        delta.push(size as u8 | 0x80);
        size >>= 7;
    }
    delta.push(size as u8);
}

/// Appends instructions that copy `len` bytes from `offset` in the base.
fn push_copy(delta: &mut Vec<u8>, mut offset: usize, mut len: usize) {
    while len > 0 {
        let step = len.min(MAX_COPY_BYTES);
        let opcode_index = delta.len();
        delta.push(COPY_OPCODE);
        // Zero bytes of the offset and length are omitted. The opcode's bits say which are present.
        let operands = (offset as u64 | (step as u64) << 32).to_le_bytes();
        for (bit, byte) in operands.into_iter().enumerate().filter(|(_, b)| *b != 0) {
            delta[opcode_index] |= 1 << bit;
            delta.push(byte);
        }
        offset += step;
        len -= step;
    }
}
