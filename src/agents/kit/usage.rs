//! Token counts in the shapes that several agents share.
//!
//! The structs are generic over the type of a count, because readers differ in what they accept:
//! `u64` rejects anything else, `Option<u64>` also takes null, and [`LenientCount`] takes any JSON.

use serde::Deserialize;
use serde_json::Value;

use super::lenient_serde::LenientCount;
use crate::model::TokenUsage;

/// A type that a token count can be deserialised as.
pub trait TokenCount: Copy {
    /// Returns the count, or zero if there is none.
    fn or_zero(self) -> u64;
}

impl TokenCount for u64 {
    fn or_zero(self) -> u64 {
        self
    }
}

impl TokenCount for Option<u64> {
    fn or_zero(self) -> u64 {
        self.unwrap_or(0)
    }
}

impl TokenCount for LenientCount {
    fn or_zero(self) -> u64 {
        self.0
    }
}

/// Whether an agent's count of input tokens includes those that were read from or written to the
/// cache. [`TokenUsage::input`] does not.
#[derive(Clone, Copy)]
pub enum InputCount {
    IncludesCache,
    ExcludesCache,
}

impl InputCount {
    /// Takes the cached tokens out of the recorded input, if it includes them.
    fn normalize(self, recorded: TokenUsage) -> TokenUsage {
        match self {
            Self::ExcludesCache => recorded,
            Self::IncludesCache => TokenUsage {
                output: recorded.output,
                ..TokenUsage::from_total_input(
                    recorded.input,
                    recorded.cache_read,
                    recorded.cache_write,
                )
            },
        }
    }
}

/// The `usage` object of Anthropic's API, whose input count excludes the cache.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct AnthropicUsage<N> {
    input_tokens: N,
    output_tokens: N,
    cache_read_input_tokens: N,
    cache_creation_input_tokens: N,
    cache_creation: Option<CacheWritesByLifetime>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CacheWritesByLifetime {
    ephemeral_1h_input_tokens: LenientCount,
}

impl<N: TokenCount> AnthropicUsage<N> {
    /// Returns how many of the cache writes went to the one-hour cache.
    pub fn one_hour_cache_writes(&self) -> u64 {
        let writes = self.cache_creation.as_ref();
        writes.map_or(0, |writes| writes.ephemeral_1h_input_tokens.0)
    }

    pub fn tokens(&self) -> TokenUsage {
        TokenUsage {
            input: self.input_tokens.or_zero(),
            output: self.output_tokens.or_zero(),
            cache_read: self.cache_read_input_tokens.or_zero(),
            cache_write: self.cache_creation_input_tokens.or_zero(),
        }
    }
}

/// An object with `inputTokens`, `outputTokens`, `cacheReadTokens` and `cacheWriteTokens`. The
/// agents that write it differ in whether the input includes the cache.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CamelCaseUsage<N> {
    input_tokens: N,
    output_tokens: N,
    cache_read_tokens: N,
    cache_write_tokens: N,
}

impl<N: TokenCount> CamelCaseUsage<N> {
    pub fn tokens(&self, input_count: InputCount) -> TokenUsage {
        input_count.normalize(TokenUsage {
            input: self.input_tokens.or_zero(),
            output: self.output_tokens.or_zero(),
            cache_read: self.cache_read_tokens.or_zero(),
            cache_write: self.cache_write_tokens.or_zero(),
        })
    }
}

/// The keys under which an agent records its token counts, for a reader that has them in a
/// [`Value`]. A cache key is `None` if the agent does not record that count.
pub struct UsageKeys {
    pub input: &'static str,
    pub output: &'static str,
    pub cache_read: Option<&'static str>,
    pub cache_write: Option<&'static str>,
    pub input_count: InputCount,
}

impl UsageKeys {
    /// The keys of [`AnthropicUsage`].
    pub const ANTHROPIC: Self = Self {
        input: "input_tokens",
        output: "output_tokens",
        cache_read: Some("cache_read_input_tokens"),
        cache_write: Some("cache_creation_input_tokens"),
        input_count: InputCount::ExcludesCache,
    };

    /// Reads the counts from an object. One that is missing or not a whole number is zero.
    pub fn read(&self, usage: &Value) -> TokenUsage {
        let count = |key: &str| usage[key].as_u64().unwrap_or(0);
        self.input_count.normalize(TokenUsage {
            input: count(self.input),
            output: count(self.output),
            cache_read: self.cache_read.map_or(0, count),
            cache_write: self.cache_write.map_or(0, count),
        })
    }
}
