//! Tests `deja minimax status`, `usage` and `checkin`.

use insta::assert_snapshot;
use serde_json::json;

use super::{CONFIG, SignedInHome};

#[test]
fn status_shows_the_account_and_claims_nothing() {
    let signed_in = SignedInHome::new();
    (signed_in.client).edit_record(|record| record["expiresAtMs"] = 4_102_444_800_000_i64.into());
    assert_snapshot!(signed_in.ok("minimax status"), @r"
    account   signed in as lin
    token     expires 2100-01-01 00:00
    renewal   on, 5 minutes ahead; MiniMax Code need not be running
    points    3799.70 left, 1600.30 used of 5400.00
    check-in  400 points wait for `deja minimax checkin --claim`
    models    4 of 4 enabled (fallback)
    region    cn
    file      ~/.minimax/auth/prod/cn/mcode-public/auth.json
    ");
    let status = signed_in.json("minimax status --json");
    let renewal = json!({
        "marginMs": 300_000, "backoffMs": 300_000, "hasRefreshToken": true, "inFlight": false,
        "blocked": false, "blockedUntil": null, "generation": 4,
    });
    assert_eq!(status["selfRenewal"], renewal);
    assert_eq!(status["points"]["expireAtMs"], 4_102_444_800_000_i64);
    let calls = &signed_in.mock.state().cloud_calls;
    assert!(calls.iter().all(|call| call.starts_with("GET ")));
}

#[test]
fn only_the_token_command_shows_a_token() {
    let signed_in = SignedInHome::due_for_renewal();
    for has_failed in [false, true] {
        let quoted = json!({"base_resp": {"status_code": 7, "status_msg": "bad mmoat_mock2x"}});
        signed_in.mock.state().refuse_cloud = has_failed.then_some((200, quoted));
        for command in ["status", "models", "usage", "checkin", "checkin --claim"] {
            for flag in ["", "--json"] {
                let output = signed_in.run(&format!("minimax {command} {flag}"));
                output.lacks("mmoat_").lacks("mmort_");
            }
        }
    }
}

#[test]
fn usage_lists_each_grant() {
    assert_snapshot!(SignedInHome::new().ok("minimax usage"), @r"
    bought    3799.75 left  of 5000.00  expires 2100-01-01
    check-in  -0.05 left    of 400.00   expires 2023-11-14
    3799.70 left, 1600.30 used of 5400.00
    ");
}

#[test]
fn the_balance_covers_every_page() {
    for (rows, largest_page, pages) in [(0, 100, 1), (200, 100, 2), (230, 100, 3), (230, 20, 12)] {
        let signed_in = SignedInHome::new();
        signed_in.mock.state().rows = vec![json!({"remaining_amount": "0.10"}); rows];
        signed_in.mock.state().largest_page = largest_page;
        let usage = signed_in.json("minimax usage --json");
        assert_eq!(usage["details"].as_array().unwrap().len(), rows);
        assert_eq!(usage["points"]["remaining"], rows as f64 / 10.0);
        assert_eq!(signed_in.mock.state().cloud_calls.len(), pages);
    }
}

#[test]
fn points_that_cannot_be_summed_are_refused() {
    let signed_in = SignedInHome::new();
    signed_in.mock.state().rows = vec![json!({"remaining_amount": "1,5"})];
    let output = signed_in.run("minimax usage");
    output.has(r#"remaining_amount is "1,5", not a number"#);
    signed_in.mock.state().rows = vec![json!({}); 10_001];
    signed_in.run("minimax usage").has("limit of 100 pages");
    assert_eq!(signed_in.mock.state().cloud_calls.len(), 2);
}

#[test]
fn an_error_inside_http_200_is_an_error() {
    let signed_in = SignedInHome::new();
    let body = json!({"base_resp": {"status_code": 1008, "status_msg": "no \u{1b}[2Jbalance"}});
    signed_in.mock.state().refuse_cloud = Some((200, body));
    assert_snapshot!(signed_in.run("minimax usage --json"), @r"
    [stderr] deja: cannot get the points: MiniMax answered: no ␛[2Jbalance (code 1008)
    [exit 1]
    ");
    let status = signed_in.json("minimax status --json");
    assert!(status["signedIn"] == true && status["points"].is_null());
    assert_eq!(status["errors"].as_array().unwrap().len(), 2);

    signed_in.mock.state().refuse_cloud = Some((200, json!("a captive portal")));
    signed_in.run("minimax checkin").has("does not understand");
}

#[test]
fn a_401_is_tried_once_more_after_a_renewal() {
    let signed_in = SignedInHome::new();
    signed_in.mock.state().access_expires_ms = 0;
    signed_in.ok("minimax usage").has("3799.70 left");
    assert_eq!(signed_in.mock.state().unauthorized, 1);
    signed_in.assert_signed_in();

    signed_in.mock.state().refuse_cloud = Some((401, json!({"error": "invalid access token"})));
    signed_in
        .run("minimax usage")
        .has("HTTP 401")
        .has("[exit 1]");
    assert_eq!(signed_in.mock.state().cloud_calls.len(), 4);
}

#[test]
fn the_check_in_is_claimed_only_when_asked() {
    let signed_in = SignedInHome::new();
    assert_snapshot!(signed_in.ok("minimax checkin"), @r"
    day 1  claimed          400 points
    day 2  claimed          400 points
    day 3  claimable today  400 points
    day 4  upcoming         400 points
    day 5  upcoming         400 points
    day 6  upcoming         400 points
    day 7  upcoming         1000 points (600 of them a bonus)
    Today in UTC: 400 points wait for `deja minimax checkin --claim`
    ");
    assert_snapshot!(signed_in.ok("minimax checkin --claim"), @"Claimed 400 points.");
    assert_snapshot!(signed_in.ok("minimax checkin --claim"), @"Today's points were already claimed.");
    signed_in.ok("minimax usage").has("4199.70 left");
}

#[test]
fn only_status_2_can_be_claimed() {
    let signed_in = SignedInHome::new();
    for status in 1..=4 {
        signed_in.mock.state().today = status;
        let checkin = signed_in.json("minimax checkin --json");
        assert_eq!(checkin["claimableToday"], status == 2);
        assert_eq!(checkin["claimedToday"], status == 3);
    }
    let output = signed_in.run("minimax checkin --claim");
    output.has("not claimable").has("[exit 1]");
}

#[test]
fn today_is_the_day_in_the_users_time_zone() {
    let mut signed_in = SignedInHome::new();
    for (zone, sent) in [
        ("America/Sao_Paulo", "America%2FSao_Paulo"),
        ("EST5", "Etc%2FGMT%2B5"),
    ] {
        signed_in.home.set("TZ", zone).ok("minimax checkin --claim");
        let call = signed_in.mock.state().cloud_calls.pop().unwrap();
        assert_eq!(call, format!("POST /signin/claim?timezone_id={sent}"));
    }
    signed_in.home.set("TZ", "IST-5:30");
    signed_in
        .run("minimax checkin")
        .has("set minimax.time_zone");
    signed_in.write(CONFIG, "[minimax]\ntime_zone = 'asia/shanghai'");
    assert_eq!(
        signed_in.json("minimax checkin --json")["timeZone"],
        "Asia/Shanghai"
    );
}
