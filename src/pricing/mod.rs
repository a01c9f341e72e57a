//! Finds what a model's tokens cost, from the user's prices and a bundled table of list prices.

mod model_name;

use std::collections::HashMap;

use jiff::civil::{Date, date};

use crate::config::ModelPrice;
use crate::model::TokenUsage;
use model_name::{is_served_locally, lookup_key, lookup_keys};

/// The day on which the bundled prices were last checked.
pub const LIST_PRICES_DATE: Date = date(2026, 12, 31);
const LIST_PRICES: &str = include_str!("list_prices.txt");
const TOKENS_PER_RATE: f64 = 1_000_000.0;

/// Token counts, divided as finely as they are billed.
#[derive(Clone, Copy, Default)]
pub struct BilledTokens {
    pub tokens: TokenUsage,
    /// How many of the cache writes were to the one-hour cache.
    pub cache_write_1h: u64,
}

/// The price of one kind of token.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Rate {
    usd_per_million: f64,
    /// Neither the user nor the table gives this rate, so it was derived from another.
    is_assumed: bool,
}

/// All the rates of one model.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rates {
    input: Rate,
    output: Rate,
    cache_read: Rate,
    cache_write: Rate,
    cache_write_1h: Rate,
}

/// The tokens of one kind, with their rate.
pub struct Charge {
    /// The key that sets this rate in `[prices]`.
    pub key: &'static str,
    pub tokens: u64,
    pub usd_per_million: f64,
    pub is_assumed: bool,
}

impl Charge {
    pub fn usd(&self) -> f64 {
        self.tokens as f64 * self.usd_per_million / TOKENS_PER_RATE
    }
}

impl Rates {
    /// Completes a price. A missing cache rate stands to the input rate as it does in the model's
    /// list price, if it has one. Otherwise the tokens cost as much as they would without a cache.
    fn new(price: ModelPrice, list_price: Option<ModelPrice>) -> Self {
        let stated = |usd_per_million| Rate {
            usd_per_million,
            is_assumed: false,
        };
        let rate = |field: fn(&ModelPrice) -> Option<f64>, fallback: f64| {
            let scaled = list_price.and_then(|list| Some(field(&list)? / list.input * price.input));
            field(&price).map_or(
                Rate {
                    usd_per_million: scaled.unwrap_or(fallback),
                    is_assumed: true,
                },
                stated,
            )
        };
        let cache_write = rate(|price| price.cache_write, price.input);
        Self {
            input: stated(price.input),
            output: stated(price.output),
            cache_read: rate(|price| price.cache_read, price.input),
            cache_write,
            cache_write_1h: rate(|price| price.cache_write_1h, cache_write.usd_per_million),
        }
    }

    /// Returns a charge for each kind of token.
    pub fn charges(&self, billed: BilledTokens) -> [Charge; 5] {
        let tokens = billed.tokens;
        let one_hour = billed.cache_write_1h.min(tokens.cache_write);
        [
            ("input", tokens.input, self.input),
            ("output", tokens.output, self.output),
            ("cache_read", tokens.cache_read, self.cache_read),
            (
                "cache_write",
                tokens.cache_write - one_hour,
                self.cache_write,
            ),
            ("cache_write_1h", one_hour, self.cache_write_1h),
        ]
        .map(|(key, tokens, rate)| Charge {
            key,
            tokens,
            usd_per_million: rate.usd_per_million,
            is_assumed: rate.is_assumed,
        })
    }
}

/// The user's prices and the list prices, each by [`lookup_key`].
pub struct PriceTable {
    custom: HashMap<String, ModelPrice>,
    listed: HashMap<String, ModelPrice>,
}

impl PriceTable {
    pub fn new(custom_prices: &[(String, ModelPrice)]) -> Self {
        let custom = custom_prices.iter();
        let rows = LIST_PRICES.lines().filter_map(parse_row);
        Self {
            custom: (custom.map(|(model, price)| (lookup_key(model), *price))).collect(),
            listed: rows.flatten().collect(),
        }
    }

    /// Returns the rates of a model, named as an agent recorded it, or `None` if it has no price.
    pub fn rates(&self, model: &str) -> Option<Rates> {
        let keys = lookup_keys(model);
        let find = |prices: &HashMap<String, ModelPrice>| {
            keys.iter().find_map(|key| prices.get(key).copied())
        };
        let list_price = find(&self.listed).filter(|_| !is_served_locally(model));
        let price = find(&self.custom).or(list_price)?;
        Some(Rates::new(price, list_price))
    }
}

/// Reads a row of the bundled table. It returns `None` for a comment or an empty line.
fn parse_row(line: &str) -> Option<impl Iterator<Item = (String, ModelPrice)>> {
    let mut columns = line.split_whitespace();
    let mut next_rate = || columns.next()?.parse::<f64>().ok();
    let price = ModelPrice {
        input: next_rate()?,
        output: next_rate()?,
        cache_read: next_rate(),
        cache_write: next_rate(),
        cache_write_1h: next_rate(),
    };
    Some(columns.map(move |model| (lookup_key(model), price)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn input_rate(model: &str) -> Option<f64> {
        Some(PriceTable::new(&[]).rates(model)?.input.usd_per_million)
    }

    #[test]
    fn every_row_of_the_table_is_plausible_and_names_new_models() {
        let mut seen = std::collections::HashSet::new();
        let is_row = |line: &&str| !line.is_empty() && !line.starts_with('#');
        for line in LIST_PRICES.lines().filter(is_row) {
            let models = Vec::from_iter(parse_row(line).expect(line));
            assert!(!models.is_empty(), "{line}");
            for (key, price) in models {
                assert!(0.0 < price.input && price.input <= price.output, "{line}");
                assert!(price.cache_read.is_none_or(|rate| rate < price.input));
                assert!(price.cache_write.is_none_or(|rate| rate >= price.input));
                assert!(key.starts_with(char::is_alphabetic), "{line}");
                assert!(seen.insert(key), "{line}");
            }
        }
    }

    #[test]
    fn a_model_is_found_however_its_provider_spells_it() {
        for (model, rate) in [
            ("claude-opus-4-5-20251101", 5.0),
            ("claude-opus-4-20250514", 15.0),
            ("claude-opus-4-6[1m]", 5.0),
            ("openrouter/anthropic/claude-opus-4.1", 15.0),
            ("anthropic:claude-haiku-4-5", 1.0),
            ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", 3.0),
            ("global.anthropic.claude-opus-4-6-v1[1m]", 5.0),
            (
                "arn:aws:bedrock:x:1:inference-profile/eu.anthropic.claude-sonnet-5",
                2.0,
            ),
            ("claude-3-5-sonnet-v2@20241022", 3.0),
            ("gpt-5.4-mini-2026-03-17", 0.75),
            ("gpt-4o-2024-05-13", 5.0),
            ("gpt-4o-2024-08-06", 2.5),
            ("models/gemini-2.5-pro", 1.25),
            ("MiniMax-M2.5", 0.3),
            ("deepseek-v3", 0.27),
        ] {
            assert_eq!(input_rate(model), Some(rate), "{model}");
        }
    }

    #[test]
    fn a_model_never_gets_the_price_of_a_similar_one() {
        for model in [
            "claude-opus-4-9",
            "claude-opus-4-6-fast",
            "opus",
            "gpt-5-turbo",
            "gpt-5.9",
            "gemini-2.5-flash-image",
            "z-ai/glm-4.6:free",
            "ollama/deepseek-r1",
            "deepseek-r1:8b",
            "deepseek-v3.1",
            "",
        ] {
            assert_eq!(input_rate(model), None, "{model}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(64))]

        #[test]
        fn one_more_word_makes_another_model(provider in "([a-k]{1,6}[/:.])?", word in "[w-zé]{1,6}") {
            prop_assert_eq!(input_rate(&format!("{provider}gpt-5")), Some(1.25));
            prop_assert_eq!(input_rate(&format!("{provider}gpt-5-{word}")), None);
        }
    }
}
