//! MiniMax's daily check-in, a seven-day cycle in which the user can claim free points each day.

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::account::Account;
use super::cache::Cached;
use super::choices::bad_setting;
use super::cloud::Method;
use super::endpoints;
use super::lenient_json::lenient_integer;
use super::problem::ProblemCode;
use crate::config;

/// The `claim_result` with which MiniMax answers a second claim on the same day.
const ALREADY_CLAIMED: i64 = 2;

/// The state of the current check-in cycle.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Checkin {
    /// MiniMax's `scene` code, which deja passes on without interpreting it.
    pub scene: i64,
    pub days: Vec<CheckinDay>,
    pub claimed_today: bool,
    pub claimable_today: bool,
    pub today_points: i64,
    /// The IANA name of the time zone that decides which day is today.
    pub time_zone: String,
}

impl Cached for Checkin {
    const CACHE_FILE: &'static str = "minimax-checkin";
}

/// One day of the check-in cycle.
#[derive(Debug, Serialize, Deserialize)]
pub struct CheckinDay {
    /// The day's number within the cycle.
    pub day: i64,
    pub points: i64,
    /// The part of `points` that is a bonus.
    pub bonus: i64,
    /// MiniMax's numeric code for the day's state.
    pub status: i64,
    /// The same state as a word: `upcoming`, `claimable`, `claimed`, `disabled` or `unknown`.
    pub state: String,
    pub today: bool,
}

/// The `data` object of MiniMax's reply to a claim.
pub struct ClaimReceipt(Value);

impl Account<'_> {
    pub fn fetch_checkin(&self) -> Result<Checkin> {
        Checkin::from_json(&self.fetch_raw_checkin()?["data"], self.time_zone()?)
    }

    /// Fetches the check-in, and returns MiniMax's reply unchanged.
    pub(super) fn fetch_raw_checkin(&self) -> Result<Value> {
        let query = [("timezone_id", &*self.time_zone()?)];
        let reply = self.call_cloud(Method::Get, endpoints::CHECKIN_PATH, &query);
        reply.context("cannot get the check-in")
    }

    /// Claims today's points.
    pub fn claim_checkin(&self) -> Result<ClaimReceipt> {
        let query = [("timezone_id", &*self.time_zone()?)];
        let reply = self.call_cloud(Method::Post, endpoints::CLAIM_PATH, &query);
        // Even a claim whose answer was lost may have counted.
        self.outdate_cache();
        let mut reply = reply.context("cannot claim the check-in")?;
        Ok(ClaimReceipt(reply["data"].take()))
    }

    /// Returns the IANA name of the configured or system time zone. MiniMax uses it to decide which
    /// day is today.
    pub(super) fn time_zone(&self) -> Result<String> {
        let settings_file = config::config_file_path(self.env);
        let zone = match &self.settings.time_zone {
            Some(name) => TimeZone::get(name).map_err(|_| {
                let reason =
                    format!("minimax.time_zone is `{name}`, not a name such as Asia/Shanghai");
                bad_setting("time_zone", reason).in_file(self.env, &settings_file)
            })?,
            None => TimeZone::try_system_with_tz_env(self.env.var("TZ").map(str::as_bytes))
                .unwrap_or(TimeZone::UTC),
        };
        iana_name(&zone).ok_or_else(|| {
            let reason = "this machine's time zone has no IANA name; set minimax.time_zone to one";
            let problem = ProblemCode::TimeZoneUnnamed.because(reason);
            problem.in_file(self.env, &settings_file).into()
        })
    }
}

/// Returns a zone's IANA name. A copied `/etc/localtime` has none, so it gets the name of a fixed
/// zone with the same offset, in which the date is the same.
fn iana_name(zone: &TimeZone) -> Option<String> {
    let seconds = zone.to_offset(Timestamp::now()).seconds();
    // The sign in an `Etc/GMT` name is the opposite of the offset's.
    let fixed_offset_name = (seconds % 3600 == 0).then(|| format!("Etc/GMT{:+}", -seconds / 3600));
    zone.iana_name().map(str::to_owned).or(fixed_offset_name)
}

impl Checkin {
    fn from_json(data: &Value, time_zone: String) -> Result<Self> {
        let days = data["days"].as_array().into_iter().flatten();
        let days: Vec<_> = days.map(CheckinDay::from_json).collect();
        ensure!(
            !days.is_empty(),
            ProblemCode::BadReply.because("MiniMax sent a check-in with no days")
        );
        let today = days.iter().find(|day| day.today);
        let today_is = |state| today.is_some_and(|day| day.state == state);
        Ok(Self {
            scene: lenient_integer(&data["scene"]).unwrap_or(0),
            claimed_today: today_is("claimed"),
            claimable_today: today_is("claimable"),
            today_points: today.map_or(0, |day| day.points),
            days,
            time_zone,
        })
    }

    /// Returns the answer to `GET /checkin`.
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
        lenient_integer(&self.0["claim_result"]) == Some(ALREADY_CLAIMED)
    }

    pub fn points(&self) -> i64 {
        lenient_integer(&self.0["points"]).unwrap_or(0)
    }

    /// Returns the answer to `POST /signin/claim`.
    pub fn to_json(&self) -> Value {
        json!({"ok": true, "alreadyClaimed": self.was_already_claimed(), "data": self.0})
    }
}
