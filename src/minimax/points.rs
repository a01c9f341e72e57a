//! Fetches the account's points, which pay for model usage: each grant of them, and their sum.

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::account::Account;
use super::cache::Cached;
use super::clock::now_ms;
use super::cloud::Method;
use super::endpoints;
use super::lenient_json::{lenient_integer, lenient_number};
use super::problem::ProblemCode;

const PAGE_SIZE: usize = 100;
const MAX_PAGES: usize = 100;

/// All the grants of points on the account.
pub struct PointsUsage {
    /// The service's reply, with the rows of every page in `details`.
    pub raw: Value,
    pub grants: Vec<PointsGrant>,
}

/// One batch of points that was added to the account.
pub struct PointsGrant {
    /// The origin of the points: `bought`, `check-in` or `other`.
    pub kind: &'static str,
    pub granted: f64,
    pub consumed: f64,
    pub remaining: f64,
    pub expire_at_ms: Option<i64>,
}

/// The totals over all grants.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PointsBalance {
    pub remaining: f64,
    pub granted: f64,
    pub consumed: f64,
    /// The next time at which any of the remaining points expire.
    pub expire_at_ms: Option<i64>,
    /// The number of grants.
    pub rows: usize,
}

impl Cached for PointsBalance {
    const CACHE_FILE: &'static str = "minimax-points";
}

impl Account<'_> {
    pub fn fetch_usage(&self) -> Result<PointsUsage> {
        self.fetch_all_pages().context("cannot get the points")
    }

    fn fetch_all_pages(&self) -> Result<PointsUsage> {
        let mut rows = Vec::new();
        for page in 1..=MAX_PAGES {
            let (page, size) = (page.to_string(), PAGE_SIZE.to_string());
            let query = [("page_number", page.as_str()), ("page_size", &size)];
            let mut raw = self.call_cloud(Method::Get, endpoints::POINTS_PATH, &query)?;
            let previous_count = rows.len();
            rows.append(raw["details"].as_array_mut().unwrap_or(&mut Vec::new()));
            let added = rows.len() - previous_count;
            // The total count is preferred to a short page, since the service may cap the page size.
            let is_last = match lenient_integer(&raw["total_count"]) {
                Some(total) if total > (MAX_PAGES * PAGE_SIZE) as i64 => break,
                Some(total) => added == 0 || rows.len() as i64 >= total,
                None => added < PAGE_SIZE,
            };
            if is_last {
                let grants = rows
                    .iter()
                    .map(PointsGrant::from_json)
                    .collect::<Result<_>>()?;
                raw["details"] = rows.into();
                return Ok(PointsUsage { raw, grants });
            }
        }
        let reason =
            format!("they take more than the limit of {MAX_PAGES} pages of {PAGE_SIZE} grants");
        bail!(ProblemCode::BadReply.because(reason))
    }
}

impl PointsGrant {
    fn from_json(row: &Value) -> Result<Self> {
        let amount = |field: &str| match &row[field] {
            // The service leaves out what is zero.
            value if value.is_null() || value == "" => Ok(0.0),
            value => lenient_number(value).ok_or_else(|| {
                ProblemCode::BadReply.because(format!("{field} is {value}, not a number"))
            }),
        };
        Ok(Self {
            kind: match lenient_integer(&row["credit_type"]) {
                Some(1) => "bought",
                Some(2) => "check-in",
                _ => "other",
            },
            granted: amount("granted_amount")?,
            consumed: amount("consumed_amount")?,
            remaining: amount("remaining_amount")?,
            expire_at_ms: lenient_integer(&row["expire_at_ms"]).filter(|ms| *ms > 0),
        })
    }
}

impl PointsUsage {
    /// Adds up the grants, rounding each total to two decimals.
    pub fn balance(&self) -> PointsBalance {
        let sum = |amount: fn(&PointsGrant) -> f64| {
            let hundredths = self.grants.iter().map(amount).sum::<f64>() * 100.0;
            // Adding zero turns -0 into 0.
            hundredths.round() / 100.0 + 0.0
        };
        let now = now_ms();
        let unspent = self.grants.iter().filter(|grant| grant.remaining > 0.0);
        let expiries = unspent.filter_map(|grant| grant.expire_at_ms);
        PointsBalance {
            remaining: sum(|grant| grant.remaining),
            granted: sum(|grant| grant.granted),
            consumed: sum(|grant| grant.consumed),
            expire_at_ms: expiries.filter(|at| *at > now).min(),
            rows: self.grants.len(),
        }
    }

    /// Returns the answer to `GET /usage`: MiniMax's reply with the balance added.
    pub fn into_json(mut self) -> Value {
        self.raw["points"] = serde_json::json!(self.balance());
        self.raw["signedIn"] = true.into();
        self.raw
    }
}
