use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::process::Child;
use std::time::{Duration, SystemTime};

use minimax_mock::now_ms;
use serde_json::{Value, json};

use super::World;

impl World {
    /// Starts a renewal and returns once the service has spent the refresh token.
    fn spawn_held(&self) -> Child {
        self.mock.state().hold_grants = true;
        let child = self.spawn("minimax token");
        self.mock.wait_until(|state| state.grant_requests > 0);
        child
    }

    fn age_the_lock(&self) {
        let lock = fs::File::open(self.client.lock()).unwrap();
        let then = SystemTime::now() - Duration::from_secs(31);
        lock.set_modified(then).unwrap();
    }

    fn renewal(&self) -> Value {
        self.json("minimax status --json")["selfRenewal"].take()
    }
}

#[test]
fn a_fresh_token_is_printed_with_no_call_and_no_write() {
    let world = World::new();
    world.client.expire_in(360);
    let before = world.files("");
    assert_eq!(world.token(), world.client.access_token());
    assert_eq!(world.files(""), before);
    assert_eq!(world.mock.state().grant_requests, 0);
}

#[test]
fn a_renewal_changes_only_what_it_must() {
    let world = World::due();
    let client = &world.client;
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
    let token = world.token();
    let expiry = client.record()["expiresAtMs"].as_i64().unwrap();
    assert!((started..=now_ms()).contains(&(expiry - 3_600_000)));
    let record = &mut expected["records"][&client.key];
    record["accessToken"] = token.into();
    record["refreshToken"] = world.mock.state().refresh_token.clone().into();
    for changed in [record, &mut state] {
        (changed["generation"], changed["expiresAtMs"]) = (5.into(), expiry.into());
    }
    let read = |file| world.read(client.folder.join(file));
    assert_eq!(read("auth.json"), format!("{expected:#}\n"));
    assert_eq!(read("auth-state.json"), format!("{state:#}\n"));
    let files = ["auth-state.json", "auth.json", "auth.lock"].map(|f| client.folder.join(f));
    assert_eq!(world.files(&client.folder), files);
    assert!(!client.lock().exists());
    world.assert_signed_in();
}

#[test]
fn twenty_callers_at_once_make_one_grant() {
    for is_lock_stale in [false, true] {
        let world = World::due();
        if is_lock_stale {
            fs::create_dir(world.client.lock()).unwrap();
            world.age_the_lock();
        }
        world.mock.state().hold_grants = true;
        let callers = Vec::from_iter((0..20).map(|_| world.spawn("minimax token")));
        world.mock.wait_until(|state| state.grant_requests > 0);
        world.mock.state().hold_grants = false;
        for caller in callers {
            let output = world.finish(caller).success();
            assert_eq!(output.to_string(), world.client.access_token() + "\n");
        }
        assert_eq!(world.mock.state().grant_requests, 1);
        world.assert_signed_in();
    }
}

#[test]
fn twenty_callers_at_once_fail_only_once() {
    let world = World::due();
    world.mock.state().refuse_grants = Some((503, json!({"error": "busy"})));
    for caller in Vec::from_iter((0..20).map(|_| world.spawn("minimax token"))) {
        let output = world.finish(caller).success();
        output
            .has(&world.client.access_token())
            .has("HTTP 503, busy");
    }
    assert_eq!(world.mock.state().grant_requests, 1);
}

#[test]
fn the_next_generation_is_past_both_files() {
    for (state, record) in [(9, 4), (4, 9)] {
        let world = World::due();
        let client = &world.client;
        client.edit("auth-state.json", |s| s["generation"] = state.into());
        client.edit_record(|r| r["generation"] = record.into());
        world.token();
        assert_eq!(client.record()["generation"], 10);
        world.assert_signed_in();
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
        let world = World::due();
        world.mock.state().grant_fields = fields;
        assert_eq!(world.token(), world.token());
        assert_eq!(world.mock.state().grants, 1);
        world.assert_signed_in();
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
        let world = World::due();
        let before = (world.client.state(), world.client.record());
        world.mock.state().refuse_grants = Some(refusal);
        for _ in 0..2 {
            let output = world.ok("minimax token");
            assert_eq!(output.stdout, world.client.access_token() + "\n");
            output.has("the next try is after").lacks("mmort_");
        }
        assert_eq!((world.client.state(), world.client.record()), before);
        let until = world.renewal()["blockedUntil"].as_i64().unwrap();
        assert!((120_000..=300_000).contains(&(until - now_ms())));
        assert_eq!(world.mock.state().grant_requests, 1);
    }
}

#[test]
fn another_refresh_token_on_disk_lifts_the_pause() {
    let world = World::new();
    world.client.expire_in(-1);
    world.mock.state().refuse_grants = Some((500, json!({})));
    let output = world.run("minimax token");
    output.has("HTTP 500").has("[exit 1]").lacks("mmoat_");
    assert_eq!(world.client.state()["status"], "expired");

    world.mock.state().refuse_grants = None;
    world.run("minimax token").has("the next try is after");
    world.ok("minimax status").has("paused, next try after");
    world.mock.state().refresh_token = "mmort_new".into();
    (world.client).edit_record(|record| record["refreshToken"] = "mmort_new".into());
    world.token();
    assert_eq!(world.client.state()["status"], "authenticated");
    world.assert_signed_in();
}

#[test]
fn no_answer_pauses_renewal_only_briefly() {
    let mut world = World::due();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    world.home.set("DEJA_MINIMAX_ACCOUNT_URL", url);
    let caller = world.spawn("minimax status --json");
    drop(listener.accept());
    let status = world.finish(caller).success().json();
    assert!(status["errors"][0].as_str().unwrap().contains("no answer"));
    assert!(status["selfRenewal"]["blockedUntil"].as_i64().unwrap() <= now_ms() + 30_000);
    assert_eq!(status["points"]["remaining"], 3799.7);
    world.assert_signed_in();
}

#[test]
fn invalid_grant_signs_out_as_the_client_would() {
    let world = World::due();
    let other = world.client.record();
    (world.client).edit("auth.json", |all| {
        all["records"]["other\0key"] = other.clone()
    });
    world.mock.state().refresh_token = "mmort_revoked".into();
    insta::assert_snapshot!(world.run("minimax token"), @r"
    [stderr] deja: MiniMax has ended the sign-in (invalid_grant); sign in to MiniMax Code
    [exit 1]
    ");
    world.run("minimax token").has("MiniMax Code is signed out");
    assert_eq!(world.client.credential(), None);
    assert_eq!(world.client.state()["status"], "anonymous");
    let left = &world.client.read("auth.json")["records"];
    assert_eq!(*left, json!({"other\0key": other}));
    assert_eq!(world.mock.state().grant_requests, 1);
}

#[test]
fn a_refused_token_is_renewed_once_however_many_report_it() {
    let world = World::new();
    let old = world.token();
    for _ in 0..2 {
        let output = world.pipe("minimax token --refused", format!("{old}\r\n"));
        output.success().has("mmoat_").lacks(&old);
    }
    assert_eq!(world.mock.state().grants, 1);
    world
        .run("minimax token --refused")
        .has("on standard input");

    // One that was refused is not served again, whatever its date.
    world.mock.state().refuse_grants = Some((500, json!({})));
    let refused = world.pipe("minimax token --refused", world.token());
    refused.has("[exit 1]");
    assert_eq!(world.client.state()["status"], "expired");
    world.run("minimax token").has("[exit 1]").lacks("mmoat_");
}

#[test]
fn a_newer_record_from_a_writer_without_the_lock_is_adopted() {
    for is_ours_refused in [false, true] {
        let world = World::due();
        world.mock.state().refuse_grants =
            is_ours_refused.then(|| (400, json!({"error": "invalid_grant"})));
        let caller = world.spawn_held();
        world.client.edit_record(|record| {
            (record["accessToken"], record["generation"]) = ("mmoat_theirs".into(), 7.into());
        });
        let theirs = world.client.record();
        world.mock.state().hold_grants = false;
        assert_eq!(world.finish(caller).stdout, "mmoat_theirs\n");
        assert_eq!(world.client.credential(), Some(theirs));
        assert_eq!(world.client.state()["status"], "authenticated");
    }
}

#[test]
fn a_sign_out_during_the_grant_is_not_undone() {
    let world = World::due();
    let mut signed_out = world.client.state();
    signed_out["status"] = "anonymous".into();
    let caller = world.spawn_held();
    world.client.write("auth-state.json", &signed_out);
    world.mock.state().hold_grants = false;
    world.finish(caller).has("is signed out").lacks("mmoat_");
    assert_eq!(world.client.state(), signed_out);
}

#[test]
fn an_interrupt_waits_until_the_new_pair_is_stored() {
    for (name, number) in [("INT", 2), ("TERM", 15)] {
        let world = World::due();
        let mut caller = world.spawn_held();
        assert_eq!(world.renewal()["inFlight"], true);
        let mut kill = world.command("sh");
        kill.args(["-c", &format!("kill -s {name} {}", caller.id())]);
        assert!(kill.status().unwrap().success());
        world.mock.state().hold_grants = false;
        let ended = caller.wait().unwrap();
        // A shell makes its background jobs, and so their tests, ignore SIGINT.
        assert!(ended.signal() == Some(number) || name == "INT" && ended.success());
        assert_eq!(world.client.state()["status"], "authenticated");
        assert!(!world.client.lock().exists());
        world.assert_signed_in();
    }
}

#[cfg(debug_assertions)]
fn killed_at(step: &str) -> World {
    let world = World::due();
    let mut caller = world.deja("minimax token");
    let ended = caller.env("DEJA_MINIMAX_KILL_AT", step).status().unwrap();
    assert_eq!(ended.signal(), Some(9), "{step}");
    assert_eq!(fs::read_dir(world.client.lock()).unwrap().count(), 0);
    world.age_the_lock();
    world
}

#[test]
#[cfg(debug_assertions)]
fn a_kill_before_the_marker_or_after_the_journal_loses_nothing() {
    for step in ["locked", "journaled", "stored", "settled"] {
        let world = killed_at(step);
        world.assert_signed_in();
        assert_eq!(world.token(), world.mock.state().access_token, "{step}");
        assert_eq!(world.client.state()["status"], "authenticated", "{step}");
        assert_eq!(world.mock.state().grant_requests, 1, "{step}");
        world.assert_signed_in();
    }
}

#[test]
#[cfg(debug_assertions)]
fn after_a_kill_around_the_grant_nobody_sends_the_refresh_token_again() {
    for (step, sent) in [("marked", 0), ("granted", 1)] {
        let world = killed_at(step);
        assert_eq!(world.client.credential(), None, "{step}");
        let marked = world.client.state();
        world.ok("minimax token").has("a renewal was cut off");
        world.client.expire_in(-1);
        let output = world.run("minimax token");
        output.has("sign in to MiniMax Code").has("[exit 1]");
        assert_eq!(world.json("minimax status --json")["signedIn"], false);
        assert_eq!(world.client.state(), marked);
        assert_eq!(world.mock.state().grant_requests, sent, "{step}");
    }
}

#[test]
fn the_journal_of_another_renewal_is_not_adopted() {
    let world = World::new();
    let client = &world.client;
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
    assert_eq!(world.token(), "mmoat_mock1x");
    mark("one");
    assert_eq!(world.token(), "mmoat_journaled");
    assert_eq!(client.credential(), Some(record));
    assert_eq!(client.read("refresh/auth.json"), Value::Null);
}
