//! The error for a sign-in that is missing or cannot be used.

use std::fmt;

use crate::minimax::problem::Problem;

/// An error that only signing in to MiniMax Code again can fix. It holds the reason.
#[derive(Debug)]
pub struct SignedOut(pub(super) Problem);

impl SignedOut {
    pub fn problem(&self) -> &Problem {
        &self.0
    }
}

impl fmt::Display for SignedOut {
    /// The step comes first, because the reason often holds a long path.
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let step = "sign in to MiniMax Code, in its app or with `mcode login`";
        write!(f, "{step}: {}", self.0)
    }
}

impl std::error::Error for SignedOut {}
