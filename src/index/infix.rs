//! Matches the terms that contain a string, while tantivy walks its dictionary.

use tantivy_fst::Automaton;

/// The string may start at most this far into a term, in bytes.
const MAX_OFFSET: usize = 24;

/// Matches with the shift-and algorithm. It gives up on a term at its first digit or sign, which
/// skips the hashes and numbers that make up most of a dictionary.
pub struct InfixMatcher {
    /// For each byte, the positions in the string that hold it, as bits.
    positions: [u64; 256],
    length: usize,
}

#[derive(Clone, Copy)]
pub enum InfixState {
    Searching {
        /// Bit `n` is set if the bytes just read are the first `n + 1` of the string.
        partial_matches: u64,
        bytes_read: usize,
    },
    Found,
    Rejected,
}

impl InfixMatcher {
    /// Returns `None` if the string is empty or too long to match.
    pub fn new(infix: &str) -> Option<Self> {
        let length = infix.len();
        if !(1..=u64::BITS as usize).contains(&length) {
            return None;
        }
        let mut positions = [0; 256];
        for (position, byte) in infix.bytes().enumerate() {
            positions[usize::from(byte)] |= 1 << position;
        }
        Some(Self { positions, length })
    }
}

impl Automaton for InfixMatcher {
    type State = InfixState;

    fn start(&self) -> InfixState {
        InfixState::Searching {
            partial_matches: 0,
            bytes_read: 0,
        }
    }

    fn is_match(&self, state: &InfixState) -> bool {
        matches!(state, InfixState::Found)
    }

    fn can_match(&self, state: &InfixState) -> bool {
        !matches!(state, InfixState::Rejected)
    }

    fn accept(&self, state: &InfixState, byte: u8) -> InfixState {
        let InfixState::Searching {
            partial_matches,
            bytes_read,
        } = *state
        else {
            return *state;
        };
        let positions = self.positions[usize::from(byte)];
        let partial_matches = (partial_matches << 1 | 1) & positions;
        let is_foreign = positions == 0 && byte.is_ascii() && !byte.is_ascii_lowercase();
        if partial_matches >> (self.length - 1) != 0 {
            InfixState::Found
        } else if is_foreign || partial_matches == 0 && bytes_read >= MAX_OFFSET {
            InfixState::Rejected
        } else {
            InfixState::Searching {
                partial_matches,
                bytes_read: bytes_read + 1,
            }
        }
    }
}
