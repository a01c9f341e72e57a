//! Prices the tokens of the sessions, and adds up the cost by day, project, model and session.

use std::collections::BTreeMap;

use jiff::civil::Date;
use serde::Serialize;

use super::format_numbers::{format_compact, format_usd};
use super::session::SessionStats;
use crate::model::{SessionKey, TokenUsage};
use crate::pricing::{BilledTokens, LIST_PRICES_DATE, PriceTable, Rates};

const BILLING_NOTE: &str = "This is an estimate of what the tokens would cost through the API. \
    Subscriptions are billed differently.";
/// Amounts are rounded to a millionth of a dollar, which hides the noise of adding floats.
const STEPS_PER_USD: f64 = 1_000_000.0;

/// The `cost` object of `deja stats --json`.
#[derive(Default, Serialize)]
pub struct CostReport {
    #[serde(flatten)]
    pub total: Cost,
    pub note: &'static str,
    /// The day on which the bundled prices were last checked.
    pub prices_date: Date,
    /// Oldest first. The other lists have the most expensive first.
    pub by_day: Vec<DayCost>,
    pub by_project: Vec<ProjectCost>,
    pub by_model: Vec<ModelCost>,
    pub by_session: Vec<SessionCost>,
    pub unpriced_models: Vec<UnpricedModel>,
    pub assumed_rates: Vec<AssumedRate>,
}

/// An amount of money, and the tokens that it leaves out because their model has no price.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Cost {
    #[serde(serialize_with = "serialize_rounded")]
    pub usd: f64,
    pub unpriced_tokens: u64,
}

#[derive(Serialize)]
pub struct DayCost {
    pub date: Date,
    #[serde(flatten)]
    pub cost: Cost,
}

#[derive(Serialize)]
pub struct ProjectCost {
    pub project: String,
    #[serde(flatten)]
    pub cost: Cost,
}

#[derive(Serialize)]
pub struct ModelCost {
    pub model: String,
    #[serde(flatten)]
    pub cost: Cost,
}

/// The cost of a session together with its subagents.
#[derive(Serialize)]
pub struct SessionCost {
    pub id: String,
    #[serde(skip)]
    pub short_id: String,
    #[serde(rename = "harness")]
    pub agent: String,
    pub project: String,
    pub title: String,
    #[serde(flatten)]
    pub cost: Cost,
}

#[derive(Serialize)]
pub struct UnpricedModel {
    pub model: String,
    pub tokens: TokenUsage,
}

/// A cache rate that was needed, and that the model's price does not state.
#[derive(Serialize)]
pub struct AssumedRate {
    pub model: String,
    /// The key that sets it in `[prices]`.
    pub rate: &'static str,
    #[serde(serialize_with = "serialize_rounded")]
    pub usd_per_million: f64,
}

fn round(usd: f64) -> f64 {
    (usd * STEPS_PER_USD).round() / STEPS_PER_USD
}

fn serialize_rounded<S: serde::Serializer>(usd: &f64, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(round(*usd))
}

fn count_all(tokens: TokenUsage) -> u64 {
    let counts = [tokens.output, tokens.cache_read, tokens.cache_write];
    counts.into_iter().fold(tokens.input, u64::saturating_add)
}

impl Cost {
    fn add(&mut self, other: Self) {
        self.usd += other.usd;
        self.unpriced_tokens = self.unpriced_tokens.saturating_add(other.unpriced_tokens);
    }

    /// Formats the amount. A `+` says that tokens without a price come on top of it.
    pub fn label(self) -> String {
        match self.unpriced_tokens {
            0 => format_usd(self.usd),
            _ if self.usd == 0.0 => "no price".to_owned(),
            _ => format!("{}+", format_usd(self.usd)),
        }
    }
}

impl CostReport {
    /// Formats the total, which is unknown and not zero if no session records its tokens.
    pub fn headline(&self) -> String {
        match self.by_day.is_empty() {
            true => "unknown".to_owned(),
            false => self.total.label(),
        }
    }

    /// Returns the sentences that say what the total is, and what it leaves out or assumes.
    pub fn caveats(&self) -> Vec<String> {
        let mut caveats = vec![self.note.to_owned()];
        let describe = |unpriced: &UnpricedModel| {
            let name = match unpriced.model.as_str() {
                "" => "an unnamed model",
                name => name,
            };
            let tokens = format_compact(count_all(unpriced.tokens));
            format!("{name} ({tokens} tokens)")
        };
        let unpriced = Vec::from_iter(self.unpriced_models.iter().map(describe));
        if let Some(first) = self.unpriced_models.first() {
            caveats.push(format!(
                "Not counted, for lack of a price: {}. Add [prices.\"{}\"] to config.toml.",
                unpriced.join(", "),
                first.model
            ));
        }
        caveats.extend(self.assumed_rates.iter().map(|assumed| {
            format!(
                "The price of {} has no `{}`, so deja assumes ${} per million tokens.",
                assumed.model,
                assumed.rate,
                round(assumed.usd_per_million)
            )
        }));
        caveats
    }
}

/// The running costs, while sessions are being added.
pub(super) struct CostBuilder {
    prices: PriceTable,
    total: Cost,
    days: BTreeMap<Date, Cost>,
    projects: BTreeMap<String, Cost>,
    models: BTreeMap<String, ModelTotals>,
    sessions: BTreeMap<SessionKey, SessionCost>,
}

struct ModelTotals {
    rates: Option<Rates>,
    billed: BilledTokens,
    cost: Cost,
}

impl CostBuilder {
    pub fn new(prices: PriceTable) -> Self {
        Self {
            prices,
            total: Cost::default(),
            days: BTreeMap::new(),
            projects: BTreeMap::new(),
            models: BTreeMap::new(),
            sessions: BTreeMap::new(),
        }
    }

    /// Adds the tokens of a session in `project`, and lists their cost under `owner`.
    pub fn add_session(&mut self, session: &SessionStats, project: &str, owner: SessionCost) {
        if session.tokens.is_empty() {
            return;
        }
        let mut session_cost = Cost::default();
        for (model, days) in &session.tokens {
            for (&day, &tokens) in days {
                let cache_write_1h = session.cache_write_1h(model, day);
                let cost = self.add_to_model(
                    model,
                    BilledTokens {
                        tokens,
                        cache_write_1h,
                    },
                );
                self.days.entry(day).or_default().add(cost);
                session_cost.add(cost);
            }
        }
        self.total.add(session_cost);
        let project_cost = self.projects.entry(project.to_owned()).or_default();
        project_cost.add(session_cost);
        let key = SessionKey::new(&owner.agent, &owner.id);
        let listed = self.sessions.entry(key).or_insert(owner);
        listed.cost.add(session_cost);
    }

    /// Adds tokens to their model's totals, and returns what they cost.
    fn add_to_model(&mut self, model: &str, billed: BilledTokens) -> Cost {
        let totals = (self.models.entry(model.to_owned())).or_insert_with(|| ModelTotals {
            rates: self.prices.rates(model),
            billed: BilledTokens::default(),
            cost: Cost::default(),
        });
        let mut cost = Cost::default();
        match totals.rates {
            Some(rates) => cost.usd = rates.charges(billed).iter().map(|c| c.usd()).sum(),
            None => cost.unpriced_tokens = count_all(billed.tokens),
        }
        totals.cost.add(cost);
        let sum = &mut totals.billed;
        sum.tokens = sum.tokens.combine(billed.tokens, u64::saturating_add);
        sum.cache_write_1h = sum.cache_write_1h.saturating_add(billed.cache_write_1h);
        cost
    }

    pub fn finish(self) -> CostReport {
        let days = self.days.into_iter();
        let projects = self.projects.into_iter();
        let mut report = CostReport {
            total: self.total,
            note: BILLING_NOTE,
            prices_date: LIST_PRICES_DATE,
            by_day: days.map(|(date, cost)| DayCost { date, cost }).collect(),
            by_project: (projects.map(|(project, cost)| ProjectCost { project, cost })).collect(),
            by_session: self.sessions.into_values().collect(),
            ..CostReport::default()
        };
        for (model, totals) in self.models {
            let Some(rates) = totals.rates else {
                let tokens = totals.billed.tokens;
                report.unpriced_models.push(UnpricedModel { model, tokens });
                continue;
            };
            let charges = rates.charges(totals.billed).into_iter();
            let assumed = charges.filter(|charge| charge.is_assumed && charge.tokens > 0);
            report
                .assumed_rates
                .extend(assumed.map(|charge| AssumedRate {
                    model: model.clone(),
                    rate: charge.key,
                    usd_per_million: charge.usd_per_million,
                }));
            let cost = totals.cost;
            report.by_model.push(ModelCost { model, cost });
        }
        sort_by_cost(&mut report.by_project, |row| row.cost);
        sort_by_cost(&mut report.by_model, |row| row.cost);
        sort_by_cost(&mut report.by_session, |row| row.cost);
        report
    }
}

/// Puts the most expensive row first.
fn sort_by_cost<T>(rows: &mut [T], cost_of: impl Fn(&T) -> Cost) {
    rows.sort_by(|a, b| cost_of(b).usd.total_cmp(&cost_of(a).usd));
}
