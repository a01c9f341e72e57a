//! When a session used its tokens, so that statistics can count a period of a long session.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::token_usage::TokenUsage;

/// Every time zone's day starts at a whole quarter of an hour.
const SLOT_SECONDS: i64 = 15 * 60;

/// Token usage by model name, and then by the start of the quarter of an hour.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct UsageTimeline(BTreeMap<String, BTreeMap<Timestamp, TokenUsage>>);

impl UsageTimeline {
    pub fn add(&mut self, model: &str, time: Timestamp, tokens: TokenUsage) {
        let slots = self.0.entry(model.to_owned()).or_default();
        let total = slots.entry(slot_start(time)).or_default();
        *total = total.combine(tokens, u64::saturating_add);
    }

    /// Iterates over the slots, each with its model and its start.
    pub fn slots(&self) -> impl Iterator<Item = (&str, Timestamp, TokenUsage)> {
        self.0.iter().flat_map(|(model, slots)| {
            let slots = slots.iter();
            slots.map(|(&time, &tokens)| (model.as_str(), time, tokens))
        })
    }

    /// Merges in another reading of the same session, keeping the larger count of each slot.
    pub fn merge(&mut self, other: Self) {
        for (model, other_slots) in other.0 {
            let slots = self.0.entry(model).or_default();
            for (time, tokens) in other_slots {
                let total = slots.entry(time).or_default();
                *total = total.combine(tokens, u64::max);
            }
        }
    }

    /// Drops the slot in which the session started. Usage that no slot has is counted there
    /// anyway, so a short session stores no timeline.
    pub fn drop_first_slot(&mut self, started: Timestamp) {
        self.0.retain(|_, slots| {
            slots.remove(&slot_start(started));
            !slots.is_empty()
        });
    }

    /// Divides a model's `total` among the times at which it was used. The parts add up to the
    /// total, even if a release that knows no timeline has changed that.
    pub fn divide(
        &self,
        model: &str,
        total: TokenUsage,
        started: Timestamp,
    ) -> Vec<(Timestamp, TokenUsage)> {
        let mut rest = total;
        let mut parts = Vec::new();
        for (&time, &tokens) in self.0.get(model).into_iter().flatten() {
            let part = tokens.combine(rest, u64::min);
            rest = rest.combine(part, u64::saturating_sub);
            parts.push((time, part));
        }
        parts.push((started, rest));
        parts.retain(|(_, tokens)| *tokens != TokenUsage::default());
        parts
    }
}

fn slot_start(time: Timestamp) -> Timestamp {
    let second = time.as_second();
    Timestamp::from_second(second - second.rem_euclid(SLOT_SECONDS)).unwrap_or(time)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn the_parts_add_up_to_any_total(
            uses in prop::collection::vec((0..9_000_i64, 0..100_u64), 0..20),
            total in 0..1_500_u64,
        ) {
            let output = |output| TokenUsage { output, ..TokenUsage::default() };
            let mut timeline = UsageTimeline::default();
            for (second, tokens) in uses {
                timeline.add("m", Timestamp::from_second(second).unwrap(), output(tokens));
            }
            timeline.drop_first_slot(Timestamp::UNIX_EPOCH);
            let parts = timeline.divide("m", output(total), Timestamp::UNIX_EPOCH);
            prop_assert_eq!(parts.iter().map(|(_, part)| part.output).sum::<u64>(), total);
        }
    }
}
