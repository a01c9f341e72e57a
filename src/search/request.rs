//! The input of a search.

use crate::history::SessionFilter;

/// How the text of a request is interpreted.
#[derive(Clone, Copy, PartialEq)]
pub enum SearchMode {
    /// A query that someone typed, with operators and spelling correction.
    Query,
    /// The same, but by words alone even if search by meaning is on.
    Words,
    /// A regular expression, matched against the archive without the index's terms.
    Regex,
    /// A prompt to an agent. Only sessions that clearly dealt with the same subject are returned.
    Precedent,
}

/// What to search for, and where.
pub struct SearchRequest<'a> {
    pub text: &'a str,
    pub mode: SearchMode,
    pub filter: &'a SessionFilter,
    /// The maximum number of hits to return.
    pub limit: usize,
}
