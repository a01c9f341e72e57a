//! What `deja minimax` prints for a person.

use std::io::Write;

use anstyle::Style;
use anyhow::Result;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::table;
use super::ui::{BOLD, DIM, NAME, Ui};
use crate::minimax::checkin::{Checkin, CheckinDay, ClaimReceipt};
use crate::minimax::points::{PointsBalance, PointsGrant, PointsUsage};
use crate::minimax::roster::{ModelRoster, RosterModel};
use crate::minimax::status::AccountStatus;
use crate::util::env::Env;

const PLAIN: Style = Style::new();

pub fn status(ui: &mut Ui, env: &Env, status: &AccountStatus) -> Result<()> {
    let mut rows = Vec::new();
    let mut row = |name: &str, value: String| rows.push([name.to_owned(), value]);
    let (standing, renewal) = (&status.sign_in, &status.sign_in.self_renewal);
    if standing.signed_in {
        let who = standing.account_id.as_ref();
        let who = who.map(|id| format!(" as {id}")).unwrap_or_default();
        row("account", format!("signed in{who}"));
        let until = time(standing.expires_at_ms, "%Y-%m-%d %H:%M");
        row("token", format!("expires {until}"));
        let state = if !renewal.has_refresh_token {
            "no refresh token: sign in again in MiniMax Code".to_owned()
        } else if renewal.in_flight {
            "renewing".to_owned()
        } else if renewal.blocked {
            let until = time(renewal.blocked_until, "%H:%M:%S");
            format!("paused, next try after {until}")
        } else {
            let minutes = renewal.margin_ms / 60_000;
            format!("on, {minutes} minutes ahead; MiniMax Code need not be running")
        };
        row("renewal", state);
    } else {
        row("account", "not signed in".to_owned());
    }
    if let Some(points) = &status.points {
        row("points", balance(points));
    }
    if let Some(checkin) = &status.checkin {
        row("check-in", today(checkin));
    }
    let enabled = status.models.iter().filter(|model| model.enabled).count();
    let (all, source) = (status.models.len(), status.models_source);
    row("models", format!("{enabled} of {all} enabled ({source})"));
    row("region", status.region.id().to_owned());
    row("file", env.display_path(status.auth_file.as_ref()));
    table::print(ui, [BOLD, PLAIN], rows)?;
    for problem in standing.reason.iter().chain(&status.errors) {
        ui.note(format!("deja: {problem}"));
    }
    Ok(())
}

pub fn models(ui: &mut Ui, roster: &ModelRoster) -> Result<()> {
    let row = |model: &RosterModel| {
        let input = if model.images { "text, images" } else { "text" };
        let state = match (model.enabled, model.reasoning) {
            (false, _) => "disabled".to_owned(),
            (true, false) => "no thinking".to_owned(),
            (true, true) => format!("thinking {}", model.efforts.join(", ")),
        };
        [
            model.id.clone(),
            format!("{} context", model.context_window),
            format!("{} output", model.max_tokens),
            input.to_owned(),
            state,
        ]
    };
    let rows = roster.models.iter().map(row).collect();
    table::print(ui, [NAME, PLAIN, PLAIN, PLAIN, DIM], rows)?;
    if let Some(reason) = &roster.reason {
        ui.note(format!("This is the built-in list. {reason}"));
    }
    Ok(())
}

pub fn usage(ui: &mut Ui, usage: &PointsUsage) -> Result<()> {
    let row = |grant: &PointsGrant| {
        [
            grant.kind.to_owned(),
            format!("{:.2} left", grant.remaining),
            format!("of {:.2}", grant.granted),
            format!("expires {}", time(grant.expire_at_ms, "%Y-%m-%d")),
        ]
    };
    let rows = usage.grants.iter().map(row).collect();
    table::print(ui, [NAME, PLAIN, PLAIN, DIM], rows)?;
    Ok(writeln!(ui, "{BOLD}{}{BOLD:#}", balance(&usage.balance()))?)
}

pub fn checkin(ui: &mut Ui, checkin: &Checkin) -> Result<()> {
    let row = |day: &CheckinDay| {
        let bonus = (day.bonus > 0).then(|| format!(" ({} of them a bonus)", day.bonus));
        let today = if day.today { " today" } else { "" };
        [
            format!("day {}", day.day),
            format!("{}{today}", day.state),
            format!("{} points{}", day.points, bonus.unwrap_or_default()),
        ]
    };
    let rows = checkin.days.iter().map(row).collect();
    table::print(ui, [NAME, PLAIN, PLAIN], rows)?;
    let (zone, today) = (&checkin.time_zone, today(checkin));
    Ok(writeln!(ui, "{BOLD}Today in {zone}: {today}{BOLD:#}")?)
}

pub fn claim(ui: &mut Ui, claim: &ClaimReceipt) -> Result<()> {
    Ok(match claim.was_already_claimed() {
        true => writeln!(ui, "Today's points were already claimed."),
        false => writeln!(ui, "Claimed {} points.", claim.points()),
    }?)
}

fn balance(points: &PointsBalance) -> String {
    let (left, used, all) = (points.remaining, points.consumed, points.granted);
    format!("{left:.2} left, {used:.2} used of {all:.2}")
}

fn today(checkin: &Checkin) -> String {
    let points = checkin.today_points;
    match (checkin.claimable_today, checkin.claimed_today) {
        (true, _) => format!("{points} points wait for `deja minimax checkin --claim`"),
        (_, true) => format!("{points} points claimed"),
        _ => "nothing to claim".to_owned(),
    }
}

fn time(ms: Option<i64>, pattern: &str) -> String {
    match ms.and_then(|ms| Timestamp::from_millisecond(ms).ok()) {
        Some(time) => (time.to_zoned_datetime(TimeZone::system()).strftime(pattern)).to_string(),
        None => "never".to_owned(),
    }
}
