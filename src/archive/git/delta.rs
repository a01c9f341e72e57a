//! Git deltas between two versions of one of the archive's lists or folders.
//!
//! Those change in one place at a time, so a common start and a common end find nearly all
//! that a general search would.

/// The instructions that make `target` from `base`, if they are well shorter than `target`.
pub fn encode_delta(base: &[u8], target: &[u8]) -> Option<Vec<u8>> {
    u32::try_from(base.len()).ok()?;
    let start = common_length(base.iter(), target.iter());
    let end = common_length(base[start..].iter().rev(), target[start..].iter().rev());

    let mut delta = Vec::new();
    push_size(&mut delta, base.len());
    push_size(&mut delta, target.len());
    push_copy(&mut delta, 0, start);
    for literal in target[start..target.len() - end].chunks(0x7f) {
        delta.push(literal.len() as u8);
        delta.extend(literal);
    }
    push_copy(&mut delta, base.len() - end, end);
    // Git refuses a delta of fewer than four bytes.
    (delta.len() >= 4 && delta.len() < target.len() * 3 / 4).then_some(delta)
}

fn common_length<'a>(a: impl Iterator<Item = &'a u8>, b: impl Iterator<Item = &'a u8>) -> usize {
    a.zip(b).take_while(|(a, b)| a == b).count()
}

fn push_size(delta: &mut Vec<u8>, mut size: usize) {
    while size >= 0x80 {
        delta.push(size as u8 | 0x80);
        size >>= 7;
    }
    delta.push(size as u8);
}

fn push_copy(delta: &mut Vec<u8>, mut offset: usize, mut len: usize) {
    while len > 0 {
        let step = len.min(0xffff);
        let opcode = delta.len();
        delta.push(0x80);
        let operands = (offset as u64 | (step as u64) << 32).to_le_bytes();
        for (bit, byte) in operands.into_iter().enumerate().filter(|(_, b)| *b != 0) {
            delta[opcode] |= 1 << bit;
            delta.push(byte);
        }
        offset += step;
        len -= step;
    }
}
