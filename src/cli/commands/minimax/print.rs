//! The human-readable output of the `deja minimax` subcommands.

use std::io::Write;

use anyhow::Result;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::cli::output::styles::{BOLD, DIM, NAME, PLAIN};
use crate::cli::output::table;
use crate::cli::ui::Ui;
use crate::minimax::checkin::{Checkin, CheckinDay, ClaimReceipt};
use crate::minimax::points::{PointsBalance, PointsGrant, PointsUsage};
use crate::minimax::roster::{ModelRoster, RosterModel};
use crate::minimax::status::AccountStatus;
use crate::util::env::Env;

/// Prints the account as a table of names and values, and its problems as notes.
pub fn print_status(ui: &mut Ui, env: &Env, status: &AccountStatus) -> Result<()> {
    let mut rows = Vec::new();
    let mut add_row = |name: &str, value: String| rows.push([name.to_owned(), value]);
    let sign_in = &status.sign_in;
    if sign_in.signed_in {
        add_row("account", describe_account(status));
        add_row("token", describe_token(status));
        add_row("renewal", describe_renewal(status));
    } else {
        add_row("account", "not signed in".to_owned());
    }
    if let Some(points) = &status.points {
        add_row("points", describe_balance(points));
    }
    if let Some(checkin) = &status.checkin {
        add_row("check-in", describe_today(checkin));
    }
    let enabled = status.models.iter().filter(|model| model.enabled).count();
    let (all, source) = (status.models.len(), status.models_source);
    add_row("models", format!("{enabled} of {all} enabled ({source})"));
    add_row("region", status.region.id().to_owned());
    add_row("file", env.display_path(status.auth_file.as_ref()));
    table::print_table(ui, [BOLD, PLAIN], rows)?;
    for problem in sign_in.reason.iter().chain(&status.errors) {
        ui.note(format!("deja: {problem}"));
    }
    Ok(())
}

fn describe_account(status: &AccountStatus) -> String {
    match (status.sign_in.expired, &status.sign_in.account_id) {
        (false, Some(id)) => format!("signed in as {id}"),
        (false, None) => "signed in".to_owned(),
        (true, Some(id)) => format!("the sign-in of {id} has expired"),
        (true, None) => "the sign-in has expired".to_owned(),
    }
}

fn describe_token(status: &AccountStatus) -> String {
    let expires_at_ms = status.sign_in.expires_at_ms;
    let expiry = format_time(expires_at_ms, "%Y-%m-%d %H:%M");
    if !status.sign_in.expired {
        format!("expires {expiry}")
    } else if expires_at_ms > Some(Timestamp::now().as_millisecond()) {
        "refused by MiniMax".to_owned()
    } else {
        format!("expired {expiry}")
    }
}

/// Says whether deja can renew the sign-in, and when it will.
fn describe_renewal(status: &AccountStatus) -> String {
    let renewal = &status.sign_in.self_renewal;
    if !renewal.has_refresh_token {
        "no refresh token: sign in again in MiniMax Code".to_owned()
    } else if renewal.in_flight {
        "renewing".to_owned()
    } else if renewal.blocked {
        let until = format_time(renewal.blocked_until, "%H:%M:%S");
        format!("paused, next try after {until}")
    } else {
        let minutes = renewal.margin_ms / 60_000;
        format!("on, {minutes} minutes ahead; MiniMax Code need not be running")
    }
}

/// Prints one row for each model, with its limits and thinking levels.
pub fn print_models(ui: &mut Ui, roster: &ModelRoster) -> Result<()> {
    let to_row = |model: &RosterModel| {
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
    let rows = roster.models.iter().map(to_row).collect();
    table::print_table(ui, [NAME, PLAIN, PLAIN, PLAIN, DIM], rows)?;
    if let Some(reason) = &roster.reason {
        ui.note(format!("This is the built-in list. {reason}"));
    }
    Ok(())
}

/// Prints one row for each grant of points, then the balance.
pub fn print_usage(ui: &mut Ui, usage: &PointsUsage) -> Result<()> {
    let to_row = |grant: &PointsGrant| {
        [
            grant.kind.to_owned(),
            format!("{:.2} left", grant.remaining),
            format!("of {:.2}", grant.granted),
            format!("expires {}", format_time(grant.expire_at_ms, "%Y-%m-%d")),
        ]
    };
    let rows = usage.grants.iter().map(to_row).collect();
    table::print_table(ui, [NAME, PLAIN, PLAIN, DIM], rows)?;
    Ok(writeln!(
        ui,
        "{BOLD}{}{BOLD:#}",
        describe_balance(&usage.balance())
    )?)
}

/// Prints one row for each day of the check-in, then the state of today.
pub fn print_checkin(ui: &mut Ui, checkin: &Checkin) -> Result<()> {
    let to_row = |day: &CheckinDay| {
        let bonus = (day.bonus > 0).then(|| format!(" ({} of them a bonus)", day.bonus));
        let today = if day.today { " today" } else { "" };
        [
            format!("day {}", day.day),
            format!("{}{today}", day.state),
            format!("{} points{}", day.points, bonus.unwrap_or_default()),
        ]
    };
    let rows = checkin.days.iter().map(to_row).collect();
    table::print_table(ui, [NAME, PLAIN, PLAIN], rows)?;
    let (zone, today) = (&checkin.time_zone, describe_today(checkin));
    Ok(writeln!(ui, "{BOLD}Today in {zone}: {today}{BOLD:#}")?)
}

/// Prints the result of claiming today's points.
pub fn print_claim(ui: &mut Ui, claim: &ClaimReceipt) -> Result<()> {
    if claim.was_already_claimed() {
        writeln!(ui, "Today's points were already claimed.")?;
    } else {
        writeln!(ui, "Claimed {} points.", claim.points())?;
    }
    Ok(())
}

fn describe_balance(points: &PointsBalance) -> String {
    let (left, used, all) = (points.remaining, points.consumed, points.granted);
    format!("{left:.2} left, {used:.2} used of {all:.2}")
}

/// Says whether today's check-in points have been claimed.
fn describe_today(checkin: &Checkin) -> String {
    let points = checkin.today_points;
    match (checkin.claimable_today, checkin.claimed_today) {
        (true, _) => format!("{points} points wait for `deja minimax checkin --claim`"),
        (_, true) => format!("{points} points claimed"),
        _ => "nothing to claim".to_owned(),
    }
}

/// Formats Unix milliseconds in the local time zone with a `strftime` pattern.
fn format_time(ms: Option<i64>, pattern: &str) -> String {
    match ms.and_then(|ms| Timestamp::from_millisecond(ms).ok()) {
        Some(time) => (time.to_zoned_datetime(TimeZone::system()).strftime(pattern)).to_string(),
        None => "never".to_owned(),
    }
}
