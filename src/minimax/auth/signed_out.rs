//! The error for a sign-in that is missing or cannot be used.

use std::fmt;

/// An error that only signing in to MiniMax Code again can fix. It holds the reason.
#[derive(Debug)]
pub struct SignedOut(pub(super) String);

impl fmt::Display for SignedOut {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}; sign in to MiniMax Code", self.0)
    }
}

impl std::error::Error for SignedOut {}
