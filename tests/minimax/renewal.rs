//! Tests renewing the access token under concurrency, refusals, signals and kills.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::process::Child;
use std::time::{Duration, SystemTime};

use minimax_mock::now_ms;
use serde_json::{Value, json};

use super::SignedInHome;

impl SignedInHome {
    /// Starts a renewal and returns once the service has spent the refresh token.
    fn spawn_renewal_awaiting_reply(&self) -> Child {
        self.mock.state().hold_grants = true;
        let child = self.spawn("minimax token");
        self.mock.wait_until(|state| state.grant_requests > 0);
        child
    }

    fn make_lock_stale(&self) {
        let lock = fs::File::open(self.client.lock()).unwrap();
        let then = SystemTime::now() - Duration::from_secs(31);
        lock.set_modified(then).unwrap();
    }

    fn renewal_status(&self) -> Value {
        self.json("minimax status --json")["selfRenewal"].take()
    }
}

#[test]
fn a_fresh_token_is_printed_with_no_call_and_no_write() {
    let signed_in = SignedInHome::new();
    signed_in.client.expire_in(360);
    let before = signed_in.files("");
    assert_eq!(signed_in.token(), signed_in.client.access_token());
    assert_eq!(signed_in.files(""), before);
    assert_eq!(signed_in.mock.state().grant_requests, 0);
}

#[test]
fn a_renewal_changes_only_what_it_must() {
    let signed_in = SignedInHome::due_for_renewal();
    let client = &signed_in.client;
    let mut stranger = client.record();
    stranger["accessToken"] = "mmoat_of_another_home".into();
    client.edit_record(|record| record["plan"] = json!({"tier": 2}));
    let ours = client.record();
    let records = json!({"other\0key": stranger, &client.key: ours});
    let mut expected = json!({"schemaVersion": 1, "records": records, "note": "kept"});
    client.write("auth.json", &expected);
    client.edit("auth-state.json", |state| state["device"] = "desk".into());
    let mut state = client.state();

    let started = now_ms();
    let token = signed_in.token();
    let expiry = client.record()["expiresAtMs"].as_i64().unwrap();
    assert!((started..=now_ms()).contains(&(expiry - 3_600_000)));
    let record = &mut expected["records"][&client.key];
    record["accessToken"] = token.into();
    record["refreshToken"] = signed_in.mock.state().refresh_token.clone().into();
    for changed in [record, &mut state] {
        (changed["generation"], changed["expiresAtMs"]) = (5.into(), expiry.into());
    }
    let read = |file| signed_in.read(client.folder.join(file));
    assert_eq!(read("auth.json"), format!("{expected:#}\n"));
    assert_eq!(read("auth-state.json"), format!("{state:#}\n"));
    let files = ["auth-state.json", "auth.json", "auth.lock"].map(|f| client.folder.join(f));
    assert_eq!(signed_in.files(&client.folder), files);
    assert!(!client.lock().exists());
    signed_in.assert_signed_in();
}

#[test]
fn twenty_callers_at_once_make_one_grant() {
    for is_lock_stale in [false, true] {
        let signed_in = SignedInHome::due_for_renewal();
        if is_lock_stale {
            fs::create_dir(signed_in.client.lock()).unwrap();
            signed_in.make_lock_stale();
        }
        signed_in.mock.state().hold_grants = true;
        let callers = Vec::from_iter((0..20).map(|_| signed_in.spawn("minimax token")));
        signed_in.mock.wait_until(|state| state.grant_requests > 0);
        signed_in.mock.state().hold_grants = false;
        for caller in callers {
            let output = signed_in.finish(caller).success();
            assert_eq!(output.to_string(), signed_in.client.access_token() + "\n");
        }
        assert_eq!(signed_in.mock.state().grant_requests, 1);
        signed_in.assert_signed_in();
    }
}

#[test]
fn twenty_callers_at_once_fail_only_once() {
    let signed_in = SignedInHome::due_for_renewal();
    signed_in.mock.state().refuse_grants = Some((503, json!({"error": "busy"})));
    for caller in Vec::from_iter((0..20).map(|_| signed_in.spawn("minimax token"))) {
        let output = signed_in.finish(caller).success();
        output
            .has(&signed_in.client.access_token())
            .has("HTTP 503, busy");
    }
    assert_eq!(signed_in.mock.state().grant_requests, 1);
}

#[test]
fn the_next_generation_is_past_both_files() {
    for (state, record) in [(9, 4), (4, 9)] {
        let signed_in = SignedInHome::due_for_renewal();
        let client = &signed_in.client;
        client.edit("auth-state.json", |s| s["generation"] = state.into());
        client.edit_record(|r| r["generation"] = record.into());
        signed_in.token();
        assert_eq!(client.record()["generation"], 10);
        signed_in.assert_signed_in();
    }
}

#[test]
fn a_sparse_or_odd_reply_still_gives_a_record_that_the_client_accepts() {
    for fields in [
        json!({"refresh_token": null}),
        json!({"token_type": "bearer", "scope": ["agent.default", "more"]}),
        json!({"token_type": null, "scope": null, "expires_in": null, "error": ""}),
        json!({"scope": "other", "expires_in": "3599.5"}),
        json!({"expires_in": 1e300}),
    ] {
        let signed_in = SignedInHome::due_for_renewal();
        signed_in.mock.state().grant_fields = fields;
        assert_eq!(signed_in.token(), signed_in.token());
        assert_eq!(signed_in.mock.state().grants, 1);
        signed_in.assert_signed_in();
    }
}

#[test]
fn a_refused_grant_pauses_renewal_and_the_valid_token_is_still_served() {
    for refusal in [
        (500, json!("<html>")),
        (401, json!({"error": "invalid_grant"})),
        (200, json!({"error": "slow_down", "access_token": "no"})),
        (200, json!({})),
        (
            400,
            json!({"error": "bad", "error_description": "mmort_mock1x is odd"}),
        ),
    ] {
        let signed_in = SignedInHome::due_for_renewal();
        let before = (signed_in.client.state(), signed_in.client.record());
        signed_in.mock.state().refuse_grants = Some(refusal);
        for _ in 0..2 {
            let output = signed_in.ok("minimax token");
            assert_eq!(output.stdout, signed_in.client.access_token() + "\n");
            output.has("the next try is after").lacks("mmort_");
        }
        assert_eq!(
            (signed_in.client.state(), signed_in.client.record()),
            before
        );
        let until = signed_in.renewal_status()["blockedUntil"].as_i64().unwrap();
        assert!((120_000..=300_000).contains(&(until - now_ms())));
        assert_eq!(signed_in.mock.state().grant_requests, 1);
    }
}

#[test]
fn another_refresh_token_on_disk_lifts_the_pause() {
    let signed_in = SignedInHome::new();
    signed_in.client.expire_in(-1);
    signed_in.mock.state().refuse_grants = Some((500, json!({})));
    let output = signed_in.run("minimax token");
    output.has("HTTP 500").has("[exit 1]").lacks("mmoat_");
    assert_eq!(signed_in.client.state()["status"], "expired");

    signed_in.mock.state().refuse_grants = None;
    signed_in.run("minimax token").has("the next try is after");
    signed_in.ok("minimax status").has("paused, next try after");
    signed_in.mock.state().refresh_token = "mmort_new".into();
    (signed_in.client).edit_record(|record| record["refreshToken"] = "mmort_new".into());
    signed_in.token();
    assert_eq!(signed_in.client.state()["status"], "authenticated");
    signed_in.assert_signed_in();
}

#[test]
fn no_answer_pauses_renewal_only_briefly() {
    let mut signed_in = SignedInHome::due_for_renewal();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    signed_in.home.set("DEJA_MINIMAX_ACCOUNT_URL", url);
    let caller = signed_in.spawn("minimax status --json");
    drop(listener.accept());
    let status = signed_in.finish(caller).success().json();
    assert!(status["errors"][0].as_str().unwrap().contains("no answer"));
    assert!(status["selfRenewal"]["blockedUntil"].as_i64().unwrap() <= now_ms() + 30_000);
    assert_eq!(status["points"]["remaining"], 3799.7);
    signed_in.assert_signed_in();
}

#[test]
fn invalid_grant_signs_out_as_the_client_would() {
    let signed_in = SignedInHome::due_for_renewal();
    let other = signed_in.client.record();
    (signed_in.client).edit("auth.json", |all| {
        all["records"]["other\0key"] = other.clone()
    });
    signed_in.mock.state().refresh_token = "mmort_revoked".into();
    insta::assert_snapshot!(signed_in.run("minimax token"), @r"
    [stderr] deja: sign in to MiniMax Code, in its app or with `mcode login`: MiniMax has ended the sign-in (invalid_grant)
    [exit 1]
    ");
    signed_in
        .run("minimax token")
        .has("MiniMax Code is signed out");
    assert_eq!(signed_in.client.credential(), None);
    assert_eq!(signed_in.client.state()["status"], "anonymous");
    let left = &signed_in.client.read("auth.json")["records"];
    assert_eq!(*left, json!({"other\0key": other}));
    assert_eq!(signed_in.mock.state().grant_requests, 1);
}

#[test]
fn a_refused_token_is_renewed_once_however_many_report_it() {
    let signed_in = SignedInHome::new();
    let old = signed_in.token();
    for _ in 0..2 {
        let output = signed_in.pipe("minimax token --refused", format!("{old}\r\n"));
        output.success().has("mmoat_").lacks(&old);
    }
    assert_eq!(signed_in.mock.state().grants, 1);
    signed_in
        .run("minimax token --refused")
        .has("on standard input");

    // A token that was refused is not served again, whatever its expiry date.
    signed_in.mock.state().refuse_grants = Some((500, json!({})));
    let refused = signed_in.pipe("minimax token --refused", signed_in.token());
    refused.has("[exit 1]");
    assert_eq!(signed_in.client.state()["status"], "expired");
    signed_in
        .run("minimax token")
        .has("[exit 1]")
        .lacks("mmoat_");
}

#[test]
fn a_newer_record_from_a_writer_without_the_lock_is_adopted() {
    for is_ours_refused in [false, true] {
        let signed_in = SignedInHome::due_for_renewal();
        signed_in.mock.state().refuse_grants =
            is_ours_refused.then(|| (400, json!({"error": "invalid_grant"})));
        let caller = signed_in.spawn_renewal_awaiting_reply();
        signed_in.client.edit_record(|record| {
            (record["accessToken"], record["generation"]) = ("mmoat_theirs".into(), 7.into());
        });
        let theirs = signed_in.client.record();
        signed_in.mock.state().hold_grants = false;
        assert_eq!(signed_in.finish(caller).stdout, "mmoat_theirs\n");
        assert_eq!(signed_in.client.credential(), Some(theirs));
        assert_eq!(signed_in.client.state()["status"], "authenticated");
    }
}

#[test]
fn a_sign_out_during_the_grant_is_not_undone() {
    let signed_in = SignedInHome::due_for_renewal();
    let mut signed_out = signed_in.client.state();
    signed_out["status"] = "anonymous".into();
    let caller = signed_in.spawn_renewal_awaiting_reply();
    signed_in.client.write("auth-state.json", &signed_out);
    signed_in.mock.state().hold_grants = false;
    signed_in
        .finish(caller)
        .has("is signed out")
        .lacks("mmoat_");
    assert_eq!(signed_in.client.state(), signed_out);
}

#[test]
fn an_interrupt_waits_until_the_new_pair_is_stored() {
    for (name, number) in [("INT", 2), ("TERM", 15)] {
        let signed_in = SignedInHome::due_for_renewal();
        let mut caller = signed_in.spawn_renewal_awaiting_reply();
        assert_eq!(signed_in.renewal_status()["inFlight"], true);
        let mut kill = signed_in.command("sh");
        kill.args(["-c", &format!("kill -s {name} {}", caller.id())]);
        assert!(kill.status().unwrap().success());
        signed_in.mock.state().hold_grants = false;
        let ended = caller.wait().unwrap();
        // A shell makes its background jobs, and so their tests, ignore SIGINT.
        assert!(ended.signal() == Some(number) || name == "INT" && ended.success());
        assert_eq!(signed_in.client.state()["status"], "authenticated");
        assert!(!signed_in.client.lock().exists());
        signed_in.assert_signed_in();
    }
}

/// Starts a renewal that is killed at the named step, and makes the lock that it leaves stale.
#[cfg(debug_assertions)]
fn home_after_kill_at(step: &str) -> SignedInHome {
    let signed_in = SignedInHome::due_for_renewal();
    let mut caller = signed_in.deja("minimax token");
    let ended = caller.env("DEJA_MINIMAX_KILL_AT", step).status().unwrap();
    assert_eq!(ended.signal(), Some(9), "{step}");
    assert_eq!(fs::read_dir(signed_in.client.lock()).unwrap().count(), 0);
    signed_in.make_lock_stale();
    signed_in
}

#[test]
#[cfg(debug_assertions)]
fn a_kill_before_the_marker_or_after_the_journal_loses_nothing() {
    for step in ["locked", "journaled", "stored", "settled"] {
        let signed_in = home_after_kill_at(step);
        signed_in.assert_signed_in();
        assert_eq!(
            signed_in.token(),
            signed_in.mock.state().access_token,
            "{step}"
        );
        assert_eq!(
            signed_in.client.state()["status"],
            "authenticated",
            "{step}"
        );
        assert_eq!(signed_in.mock.state().grant_requests, 1, "{step}");
        signed_in.assert_signed_in();
    }
}

#[test]
#[cfg(debug_assertions)]
fn after_a_kill_around_the_grant_nobody_sends_the_refresh_token_again() {
    for (step, sent) in [("marked", 0), ("granted", 1)] {
        let signed_in = home_after_kill_at(step);
        assert_eq!(signed_in.client.credential(), None, "{step}");
        let marked = signed_in.client.state();
        signed_in.ok("minimax token").has("a renewal was cut off");
        signed_in.client.expire_in(-1);
        let output = signed_in.run("minimax token");
        output.has("sign in to MiniMax Code").has("[exit 1]");
        let server = super::panel_server::PanelServer::start(&signed_in);
        let (_, renewal) = server.json("POST", "renew", "");
        assert_eq!(renewal["problem"]["code"], "renewal_interrupted");
        assert_eq!(
            server.get("status?part=account")["problem"]["code"],
            "renewal_interrupted"
        );
        assert_eq!(signed_in.json("minimax status --json")["signedIn"], false);
        assert_eq!(signed_in.client.state(), marked);
        assert_eq!(signed_in.mock.state().grant_requests, sent, "{step}");
    }
}

#[test]
#[cfg(debug_assertions)]
fn an_interrupted_renewal_is_reported_while_another_program_holds_the_lock() {
    let signed_in = home_after_kill_at("granted");
    signed_in.client.expire_in(-1);
    let lock = fs::File::open(signed_in.client.lock()).unwrap();
    lock.set_modified(SystemTime::now()).unwrap();

    let status = signed_in.json("minimax status --json");
    assert_eq!(status["selfRenewal"]["inFlight"], false);
    assert_eq!(status["problem"]["code"], "renewal_interrupted");
}

#[test]
fn the_journal_of_another_renewal_is_not_adopted() {
    let signed_in = SignedInHome::new();
    let client = &signed_in.client;
    let mut record = client.record();
    (record["accessToken"], record["generation"]) = ("mmoat_journaled".into(), 5.into());
    let records = json!({"com.minimax.mcode.oauth.prod.cn\0one": record});
    fs::create_dir(client.folder.join("refresh")).unwrap();
    client.write(
        "refresh/auth.json",
        &json!({"schemaVersion": 1, "records": records}),
    );
    let mark = |id: &str| {
        client.edit("auth-state.json", |state| {
            (state["status"], state["generation"]) = ("refreshing".into(), 5.into());
            state["refresh"] = json!({"id": id, "owner": {"pid": 1, "startedAtMs": 1}});
        })
    };
    mark("two");
    assert_eq!(signed_in.token(), "mmoat_mock1x");
    mark("one");
    assert_eq!(signed_in.token(), "mmoat_journaled");
    assert_eq!(client.credential(), Some(record));
    assert_eq!(client.read("refresh/auth.json"), Value::Null);
}
