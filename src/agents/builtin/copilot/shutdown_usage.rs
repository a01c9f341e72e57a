//! Counts tokens from the totals in `session.shutdown`, for releases that write no usage records.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::agents::api::Event;
use crate::agents::kit::usage::{InputCount, UsageKeys};
use crate::model::TokenUsage;

const USAGE_KEYS: UsageKeys = UsageKeys {
    input: "inputTokens",
    output: "outputTokens",
    cache_read: Some("cacheReadTokens"),
    cache_write: Some("cacheWriteTokens"),
    input_count: InputCount::IncludesCache,
};

/// An amount of work by the model.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Work {
    requests: u64,
    output_tokens: u64,
}

impl Work {
    fn add(&mut self, requests: u64, output_tokens: u64) {
        self.requests = self.requests.saturating_add(requests);
        self.output_tokens = self.output_tokens.saturating_add(output_tokens);
    }
}

/// What is needed to count each token once in a session that shuts down several times. After a
/// resume, some releases carry their totals on and others start again from zero.
#[derive(Default, Serialize, Deserialize)]
pub struct ShutdownUsage {
    /// Each model's tokens at the last shutdown.
    last_totals: BTreeMap<String, TokenUsage>,
    last_work: Work,
    /// The replies since the last shutdown.
    new_work: Work,
}

impl ShutdownUsage {
    pub fn record_reply(&mut self, output_tokens: u64) {
        self.new_work.add(1, output_tokens);
    }

    /// Emits the tokens in a shutdown's `modelMetrics` that no earlier shutdown has reported.
    pub fn read_shutdown(&mut self, model_metrics: &Value, events: &mut Vec<Event>) {
        let (mut totals, mut work) = (BTreeMap::new(), Work::default());
        for (model, metrics) in model_metrics.as_object().into_iter().flatten() {
            let tokens = USAGE_KEYS.read(&metrics["usage"]);
            let requests = metrics["requests"]["count"].as_u64().unwrap_or(0);
            work.add(requests, tokens.output);
            totals.insert(model.clone(), tokens);
        }
        if totals.is_empty() {
            return;
        }
        if !self.is_running_total(&totals, work) {
            self.last_totals.clear();
        }
        for (model, total) in &totals {
            let counted = self.last_totals.get(model).copied().unwrap_or_default();
            let added = total.combine(counted, u64::saturating_sub);
            events.push(Event::Usage(model.clone(), added));
        }
        *self = Self {
            last_totals: totals,
            last_work: work,
            new_work: Work::default(),
        };
    }

    /// Returns whether totals include the last shutdown's. They do if none has fallen, and they
    /// are nearer to the earlier and the new work together than to the new work alone.
    fn is_running_total(&self, totals: &BTreeMap<String, TokenUsage>, work: Work) -> bool {
        let none_fell = self.last_totals.iter().all(|(model, last)| {
            totals
                .get(model)
                .is_some_and(|total| total.combine(*last, u64::max) == *total)
        });
        let measure = |work: Work| match self.new_work.output_tokens {
            0 => work.requests,
            _ => work.output_tokens,
        };
        let unexplained = measure(work).saturating_sub(measure(self.new_work));
        none_fell && unexplained >= measure(self.last_work).div_ceil(2)
    }
}
