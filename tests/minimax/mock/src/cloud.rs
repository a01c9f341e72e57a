//! Points and the check-in. A failure here is HTTP 200 with a code inside.

use serde_json::{Value, json};

use crate::{Call, State};

/// The first of January 2100.
const FAR_AHEAD_MS: i64 = 4_102_444_800_000;

pub(crate) fn rows() -> Vec<Value> {
    let row = |kind: u8, [granted, consumed, remaining]: [&str; 3], expiry: i64| {
        json!({
            "credit_type": kind,
            "granted_amount": granted,
            "consumed_amount": consumed,
            "remaining_amount": remaining,
            "expire_at_ms": expiry,
        })
    };
    vec![
        row(1, ["5000.00", "1200.25", "3799.75"], FAR_AHEAD_MS),
        row(2, ["400.00", "400.05", "-0.05"], 1_700_000_000_000),
    ]
}

fn failure(code: i64, message: &str) -> (u16, Value) {
    let said = json!({"status_code": code, "status_msg": message});
    (200, json!({"base_resp": said}))
}

pub(crate) fn answer(
    state: &mut State,
    method: &str,
    path: &str,
    call: &Call,
) -> Result<Value, (u16, Value)> {
    state.authorize(call)?;
    state.refuse_cloud.clone().map_or(Ok(()), Err)?;
    let zone = call.query.get("timezone_id");
    let is_iana = |zone: &String| zone == "UTC" || zone.contains('/') && !zone.contains(' ');
    if path.starts_with("/signin/") && !zone.is_some_and(is_iana) {
        return Err(failure(1_406_010_011, "invalid timezone_id"));
    }
    let mut body = match (method, path) {
        ("GET", "/credit/details") => page(state, call)?,
        ("GET", "/signin/status") => json!({"data": panel(state)}),
        ("POST", "/signin/claim") if call.body == "{}" => json!({"data": claim(state)?}),
        _ => return Err((404, json!({"error": "not found"}))),
    };
    body["base_resp"] = failure(0, "success").1["base_resp"].take();
    Ok(body)
}

fn page(state: &State, call: &Call) -> Result<Value, (u16, Value)> {
    let number = |name| call.query.get(name).and_then(|n| n.parse::<usize>().ok());
    let page = number("page_number").unwrap_or(1);
    let size = number("page_size").unwrap_or(10);
    if page == 0 || size < 10 {
        return Err(failure(50_001, "invalid page"));
    }
    let rows = state
        .rows
        .chunks(size.min(state.largest_page))
        .nth(page - 1);
    Ok(json!({"details": rows.unwrap_or_default(), "total_count": state.rows.len()}))
}

fn panel(state: &State) -> Value {
    let day = |number: u8| {
        let status = match number {
            ..3 => 3,
            3 => state.today,
            _ => 1,
        };
        let mut day =
            json!({"day_no": number, "points": 400, "status": status, "is_today": number == 3});
        if number == 7 {
            (day["points"], day["bonus_points"]) = (1000.into(), 600.into());
        }
        day
    };
    json!({"scene": 2, "days": Vec::from_iter((1..=7).map(day))})
}

fn claim(state: &mut State) -> Result<Value, (u16, Value)> {
    let result = match state.today {
        2 => 1,
        3 => 2,
        _ => return Err(failure(1_406_010_001, "not claimable")),
    };
    if result == 1 {
        state.today = 3;
        let row = json!({"credit_type": 2, "granted_amount": 400, "remaining_amount": 400});
        state.rows.push(row);
    }
    Ok(json!({
        "claim_id": "claim-3",
        "claim_result": result,
        "day_no": 3,
        "points": 400,
        "expire_at_ms": FAR_AHEAD_MS,
        "panel": panel(state),
    }))
}
