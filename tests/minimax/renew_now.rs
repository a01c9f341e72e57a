//! Tests how an expired sign-in is reported, and the route behind the card's "Try now".

use std::io::Read;
use std::net::TcpListener;

use serde_json::{Value, json};

use super::SignedInHome;

const THREE_DAYS: i64 = 3 * 24 * 3600;

impl SignedInHome {
    fn expired() -> Self {
        let signed_in = Self::new();
        signed_in.client.expire_in(-THREE_DAYS);
        signed_in
    }

    /// Posts to the route as the plugin in DSH does, and returns the HTTP status.
    fn try_now(&self) -> Value {
        let url = "/plugins/dsh-minimax-connect/renew";
        let headers = json!({"host": "localhost"});
        let request =
            json!({"peer": "::1", "method": "POST", "url": url, "headers": headers, "body": ""});
        self.pipe("minimax request", request.to_string()).json()["status"].take()
    }

    /// Returns the status, after a renewal if one is due and not paused.
    fn status(&self) -> Value {
        self.json("minimax status --json")
    }
}

#[test]
fn a_sign_in_that_ran_out_is_called_expired() {
    let signed_in = SignedInHome::new();
    assert_eq!(signed_in.status()["expired"], false);
    signed_in.mock.state().refuse_grants = Some((500, json!({})));
    signed_in.pipe("minimax token --refused", signed_in.token());
    signed_in.ok("minimax status").has("refused by MiniMax");

    (signed_in.client).edit_record(|record| record["expiresAtMs"] = 1_700_000_000_000_i64.into());
    signed_in
        .ok("minimax status")
        .has("the sign-in of lin has expired")
        .has("expired 2023-11-14 22:13")
        .lacks("signed in");
    let status = signed_in.status();
    assert!(status["expired"] == true && status["renewalProblem"]["code"] == "renewal_refused");
}

#[test]
fn a_renewal_that_was_clearly_turned_down_can_be_tried_again_at_once() {
    for refusal in [
        (429, json!("<html>")),
        (503, json!({"error": "temporarily_unavailable"})),
        (200, json!({"error": "slow_down"})),
    ] {
        let signed_in = SignedInHome::expired();
        signed_in.mock.state().refuse_grants = Some(refusal);
        assert_eq!(signed_in.status()["canRenewNow"], true);
        assert_eq!(signed_in.try_now(), 502);
        signed_in.mock.state().refuse_grants = None;
        assert_eq!([signed_in.try_now(), signed_in.try_now()], [200, 200]);
        assert_eq!(signed_in.mock.state().grant_requests, 3);
        let status = signed_in.status();
        assert!(status["expired"] == false && status["renewalProblem"].is_null());
        signed_in.assert_signed_in();
    }
}

#[test]
fn a_refresh_token_that_may_have_been_used_is_not_sent_again() {
    for reply in [
        (500, json!({"error": "server_error"})),
        (503, json!("<html>")),
        (504, json!({})),
        (200, json!({})),
        (200, json!({"error": "odd", "access_token": "new"})),
    ] {
        let signed_in = SignedInHome::expired();
        signed_in.mock.state().refuse_grants = Some(reply);
        assert_eq!(signed_in.status()["canRenewNow"], false);
        assert_eq!(signed_in.try_now(), 409);
        assert_eq!(signed_in.mock.state().grant_requests, 1);

        // The doubt is about that token only.
        signed_in.mock.state().refuse_grants = Some((429, json!({})));
        (signed_in.client).edit_record(|record| record["refreshToken"] = "mmort_new".into());
        assert_eq!(signed_in.status()["canRenewNow"], true);
    }
}

#[test]
fn a_connection_that_fails_leaves_doubt_only_if_the_token_was_sent() {
    let mut signed_in = SignedInHome::expired();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();

    // The connection is dropped during the TLS handshake.
    (signed_in.home).set("DEJA_MINIMAX_ACCOUNT_URL", format!("https://{address}"));
    let caller = signed_in.spawn("minimax status --json");
    drop(listener.accept());
    let status = signed_in.finish(caller).success().json();
    assert_eq!(status["renewalProblem"]["code"], "renewal_unreachable");
    assert_eq!(status["canRenewNow"], true);

    // The connection is dropped once the token has arrived.
    (signed_in.home).set("DEJA_MINIMAX_ACCOUNT_URL", format!("http://{address}"));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let (mut stream, mut request) = (listener.accept().unwrap().0, Vec::new());
            while !request.ends_with(b"agent-backend") {
                let mut byte = [0];
                stream.read_exact(&mut byte).unwrap();
                request.extend(byte);
            }
        });
        assert_eq!(signed_in.try_now(), 502);
    });
    let url = signed_in.mock.url();
    signed_in.home.set("DEJA_MINIMAX_ACCOUNT_URL", url);
    assert_eq!(signed_in.try_now(), 409);
    assert_eq!(signed_in.mock.state().grant_requests, 0);

    // After the pause, a clear refusal of the next try does not settle what became of the first.
    let is_backoff = |file: &_| format!("{file:?}").contains("minimax-backoff");
    signed_in.remove(signed_in.files("").into_iter().find(is_backoff).unwrap());
    signed_in.mock.state().refuse_grants = Some((429, json!({})));
    assert_eq!(signed_in.status()["canRenewNow"], false);
    assert_eq!(signed_in.try_now(), 409);
    assert_eq!(signed_in.mock.state().grant_requests, 1);
}
