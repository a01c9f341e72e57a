//! The token counts that agents record for their models.

use serde::{Deserialize, Serialize};

/// The number of tokens that a model used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[serde(expecting = "struct Tokens")]
pub struct TokenUsage {
    /// Input tokens that were neither read from the prompt cache nor written to it.
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
}

impl TokenUsage {
    /// Creates a usage with no output, from an input count that includes the cached tokens.
    pub fn from_total_input(input: u64, cache_read: u64, cache_write: u64) -> Self {
        Self {
            input: input.saturating_sub(cache_read.saturating_add(cache_write)),
            output: 0,
            cache_read,
            cache_write,
        }
    }

    /// Combines two usages field by field, for example with `u64::max`.
    pub fn combine(self, other: Self, operation: fn(u64, u64) -> u64) -> Self {
        Self {
            input: operation(self.input, other.input),
            output: operation(self.output, other.output),
            cache_read: operation(self.cache_read, other.cache_read),
            cache_write: operation(self.cache_write, other.cache_write),
        }
    }
}
