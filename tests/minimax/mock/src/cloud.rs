//! The endpoints for points and the daily check-in. They report a failure as HTTP 200 with an error
//! code in the body.

use serde_json::{Value, json};

use crate::request::{JsonResponse, ParsedRequest};
use crate::state::State;

/// The first of January 2100.
const FAR_AHEAD_MS: i64 = 4_102_444_800_000;

// The statuses of a day in the check-in panel.
const UPCOMING: u8 = 1;
const CLAIMABLE: u8 = 2;
const CLAIMED: u8 = 3;

/// The day of the check-in week that the mock treats as today.
const TODAY: u8 = 3;

/// Returns one grant of points that is valid, and one that is expired and overdrawn.
pub(crate) fn initial_credit_rows() -> Vec<Value> {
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

fn failure(code: i64, message: &str) -> JsonResponse {
    let base_resp = json!({"status_code": code, "status_msg": message});
    (200, json!({"base_resp": base_resp}))
}

/// Answers a cloud request. `Ok` holds the body of a success, and `Err` a whole failure.
pub(crate) fn respond(
    state: &mut State,
    method: &str,
    path: &str,
    request: &ParsedRequest,
) -> Result<Value, JsonResponse> {
    state.authorize(request)?;
    state.refuse_cloud.clone().map_or(Ok(()), Err)?;
    let zone = request.query.get("timezone_id");
    let is_iana = |zone: &String| zone == "UTC" || zone.contains('/') && !zone.contains(' ');
    if path.starts_with("/signin/") && !zone.is_some_and(is_iana) {
        return Err(failure(1_406_010_011, "invalid timezone_id"));
    }
    let mut body = match (method, path) {
        ("GET", "/credit/details") => credit_page(state, request)?,
        ("GET", "/signin/status") => json!({"data": check_in_panel(state)}),
        ("POST", "/signin/claim") if request.body == "{}" => {
            json!({"data": claim_check_in(state)?})
        }
        _ => return Err((404, json!({"error": "not found"}))),
    };
    body["base_resp"] = failure(0, "success").1["base_resp"].take();
    Ok(body)
}

fn credit_page(state: &State, request: &ParsedRequest) -> Result<Value, JsonResponse> {
    let number = |name| {
        request
            .query
            .get(name)
            .and_then(|n| n.parse::<usize>().ok())
    };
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

/// Describes the seven days of the check-in week.
fn check_in_panel(state: &State) -> Value {
    let day = |number: u8| {
        let status = match number {
            ..TODAY => CLAIMED,
            TODAY => state.today,
            _ => UPCOMING,
        };
        let mut day =
            json!({"day_no": number, "points": 400, "status": status, "is_today": number == TODAY});
        if number == 7 {
            (day["points"], day["bonus_points"]) = (1000.into(), 600.into());
        }
        day
    };
    json!({"scene": 2, "days": Vec::from_iter((1..=7).map(day))})
}

/// Claims today's points. `claim_result` is 1 for a new claim, and 2 for a repeated one.
fn claim_check_in(state: &mut State) -> Result<Value, JsonResponse> {
    let result = match state.today {
        CLAIMABLE => 1,
        CLAIMED => 2,
        _ => return Err(failure(1_406_010_001, "not claimable")),
    };
    if state.today == CLAIMABLE {
        state.today = CLAIMED;
        let row = json!({"credit_type": 2, "granted_amount": 400, "remaining_amount": 400});
        state.rows.push(row);
    }
    Ok(json!({
        "claim_id": "claim-3",
        "claim_result": result,
        "day_no": TODAY,
        "points": 400,
        "expire_at_ms": FAR_AHEAD_MS,
        "panel": check_in_panel(state),
    }))
}
