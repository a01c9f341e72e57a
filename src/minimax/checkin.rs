//! The seven-day check-in.

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::cloud::Method;
use super::{Account, endpoints, lenient_integer};

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Checkin {
    pub scene: i64,
    pub days: Vec<CheckinDay>,
    pub claimed_today: bool,
    pub claimable_today: bool,
    pub today_points: i64,
    pub time_zone: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct CheckinDay {
    pub day: i64,
    pub points: i64,
    /// The part of `points` that is a bonus.
    pub bonus: i64,
    pub status: i64,
    /// `status` as a word.
    pub state: String,
    pub today: bool,
}

/// The `data` of the service's reply to a claim.
pub struct ClaimReceipt(Value);

impl Account<'_> {
    pub fn fetch_checkin(&self) -> Result<Checkin> {
        Checkin::from_json(&self.fetch_raw_checkin()?["data"], self.time_zone()?)
    }

    pub(super) fn fetch_raw_checkin(&self) -> Result<Value> {
        let query = [("timezone_id", &*self.time_zone()?)];
        let reply = self.call_cloud(Method::Get, endpoints::CHECKIN_PATH, &query);
        reply.context("cannot get the check-in")
    }

    pub fn claim_checkin(&self) -> Result<ClaimReceipt> {
        let query = [("timezone_id", &*self.time_zone()?)];
        let reply = self.call_cloud(Method::Post, endpoints::CLAIM_PATH, &query);
        // Even a claim whose answer was lost may have counted.
        self.clear_status_cache();
        let mut reply = reply.context("cannot claim the check-in")?;
        Ok(ClaimReceipt(reply["data"].take()))
    }

    /// The service takes an IANA name, and decides by it which day today is.
    pub(super) fn time_zone(&self) -> Result<String> {
        let zone = match &self.settings.time_zone {
            Some(name) => TimeZone::get(name).ok().with_context(|| {
                format!("minimax.time_zone is `{name}`, not a name such as Asia/Shanghai")
            })?,
            None => TimeZone::try_system_with_tz_env(self.env.var("TZ").map(str::as_bytes))
                .unwrap_or(TimeZone::UTC),
        };
        iana_name(&zone)
            .context("this machine's time zone has no IANA name; set minimax.time_zone to one")
    }
}

/// A copied /etc/localtime has no name, but a zone with the same offset has the same today.
fn iana_name(zone: &TimeZone) -> Option<String> {
    let seconds = zone.to_offset(Timestamp::now()).seconds();
    // In these names the sign is reversed.
    let fixed = (seconds % 3600 == 0).then(|| format!("Etc/GMT{:+}", -seconds / 3600));
    zone.iana_name().map(str::to_owned).or(fixed)
}

impl Checkin {
    fn from_json(panel: &Value, time_zone: String) -> Result<Self> {
        let days = panel["days"].as_array().into_iter().flatten();
        let days: Vec<_> = days.map(CheckinDay::from_json).collect();
        ensure!(!days.is_empty(), "MiniMax sent a check-in with no days");
        let today = days.iter().find(|day| day.today);
        let today_is = |state| today.is_some_and(|day| day.state == state);
        Ok(Self {
            scene: lenient_integer(&panel["scene"]).unwrap_or(0),
            claimed_today: today_is("claimed"),
            claimable_today: today_is("claimable"),
            today_points: today.map_or(0, |day| day.points),
            days,
            time_zone,
        })
    }

    pub fn to_json(&self) -> Value {
        let mut json = json!(self);
        json["signedIn"] = true.into();
        json
    }
}

impl CheckinDay {
    fn from_json(day: &Value) -> Self {
        let field = |name: &str| lenient_integer(&day[name]).unwrap_or(0);
        let state = match field("status") {
            1 => "upcoming",
            2 => "claimable",
            3 => "claimed",
            4 => "disabled",
            _ => "unknown",
        };
        Self {
            day: field("day_no"),
            points: field("points"),
            bonus: field("bonus_points"),
            status: field("status"),
            state: state.to_owned(),
            today: day["is_today"] == true,
        }
    }
}

impl ClaimReceipt {
    pub fn was_already_claimed(&self) -> bool {
        lenient_integer(&self.0["claim_result"]) == Some(2)
    }

    pub fn points(&self) -> i64 {
        lenient_integer(&self.0["points"]).unwrap_or(0)
    }

    pub fn to_json(&self) -> Value {
        json!({"ok": true, "alreadyClaimed": self.was_already_claimed(), "data": self.0})
    }
}
