//! Answers the requests of the settings page. Both `deja minimax serve` and the plugin in DSH only
//! forward their requests to this module.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::account::Account;
use super::auth::SignedOut;
use super::cache::CachePolicy;
use super::choice_update::ChoiceUpdate;
use super::plugin;
use super::problem::{Problem, ProblemCode};
pub use super::route_table::Route;
use super::route_table::RoutePaths;
pub use super::settings::route_paths;
use crate::util::env::Env;
use crate::util::loopback;

pub const MAX_BODY_BYTES: usize = 64 << 10;

/// An HTTP request. The plugin sends it to `deja minimax request` as JSON.
#[derive(Debug, Deserialize)]
pub struct RouteRequest {
    /// The client's IP address.
    pub peer: Option<IpAddr>,
    pub method: String,
    pub url: String,
    /// The headers, by lower-case name.
    pub headers: HashMap<String, String>,
    /// The body. The sender cuts it just past [`MAX_BODY_BYTES`], so that an oversized one is
    /// detected.
    pub body: String,
}

/// An HTTP response. The plugin receives it as JSON.
#[derive(Debug, Serialize)]
pub struct RouteResponse {
    pub status: u16,
    pub headers: BTreeMap<&'static str, String>,
    pub body: String,
}

impl RouteResponse {
    fn new(status: u16, content_type: &str, body: String) -> Self {
        let headers = [
            ("content-type", format!("{content_type}; charset=utf-8")),
            ("cache-control", "no-store".to_owned()),
            ("x-content-type-options", "nosniff".to_owned()),
        ];
        Self {
            status,
            headers: headers.into(),
            body,
        }
    }

    fn json(status: u16, body: Value) -> Self {
        Self::new(status, "application/json", body.to_string())
    }

    fn error(status: u16, problem: Problem) -> Self {
        let (error, code) = (&problem.message, problem.service_code);
        let body = json!({"ok": false, "error": error, "code": code, "problem": problem});
        Self::json(status, body)
    }

    fn bad_request(status: u16, reason: impl std::fmt::Display) -> Self {
        Self::error(status, ProblemCode::BadRequest.because(reason))
    }

    fn with_header(mut self, header: &'static str, value: impl Into<String>) -> Self {
        self.headers.insert(header, value.into());
        self
    }

    /// Converts the result of a call to MiniMax. Being signed out is a normal answer to a query,
    /// but a failure for a POST.
    fn from_cloud(reply: Result<Value>, route: Route) -> Self {
        let error = match reply {
            Ok(body) => return Self::json(200, body),
            Err(error) => error,
        };
        let problem = Problem::of(&error);
        match error.downcast_ref::<SignedOut>() {
            Some(reason) if route.method() == "GET" => Self::json(
                200,
                json!({"signedIn": false, "reason": reason.to_string(), "problem": problem}),
            ),
            _ if problem.code == ProblemCode::RenewalUnsafe => Self::error(409, problem),
            _ => Self::error(502, problem),
        }
    }

    /// Serves the standalone settings page, with a policy that allows only its own script and style.
    fn panel(routes: &RoutePaths) -> Self {
        let nonce = uuid::Uuid::new_v4().simple().to_string();
        let policy = format!(
            "default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; \
                     connect-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'self'"
        );
        let page = plugin::panel_html(&json!(routes), &nonce);
        Self::new(200, "text/html", page).with_header("content-security-policy", policy)
    }
}

/// Checks a request and answers it. The settings are read each time, so an edit needs no restart.
pub fn handle_request(env: &Env, request: &RouteRequest) -> RouteResponse {
    let header = |name| request.headers.get(name).map(String::as_str);
    if let Some(reason) = loopback::refusal_reason(request.peer, &request.method, header) {
        return RouteResponse::error(403, ProblemCode::RequestRefused.because(reason));
    }
    if request.body.len() > MAX_BODY_BYTES {
        let reason = format!("a request's body is limited to {MAX_BODY_BYTES} bytes");
        return RouteResponse::bad_request(413, reason);
    }
    let (path, query) = request.url.split_once('?').unwrap_or((&request.url, ""));
    let account = match Account::open(env) {
        Ok(account) => account,
        Err(error) => {
            // The page itself needs no settings, and it explains the error that its requests get.
            // Its own path may be among the settings that cannot be read.
            let routes = route_paths(env);
            let wants_page = path == routes[&Route::Panel]
                || header("accept").is_some_and(|types| types.contains("text/html"));
            return if wants_page && request.method == "GET" {
                RouteResponse::panel(&routes)
            } else {
                RouteResponse::error(500, Problem::of(&error))
            };
        }
    };
    let routes = account.route_paths();
    match routes.iter().find(|(_, route_path)| *route_path == path) {
        Some((route, _)) if route.method() == request.method => {
            account.handle_route(*route, query, &request.body)
        }
        Some((route, _)) => RouteResponse::bad_request(405, format!("{} only", route.method()))
            .with_header("allow", route.method()),
        None if path == "/" => RouteResponse::new(302, "text/plain", String::new())
            .with_header("location", &routes[&Route::Panel]),
        None => RouteResponse::bad_request(404, "there is no such route"),
    }
}

impl Account<'_> {
    /// Returns the configured path of each route.
    pub fn route_paths(&self) -> &RoutePaths {
        &self.settings.routes
    }

    fn handle_route(&self, route: Route, query: &str, body: &str) -> RouteResponse {
        let from_cloud = |reply| RouteResponse::from_cloud(reply, route);
        match route {
            Route::Status => self.status_response(query),
            Route::Usage => from_cloud(self.fetch_usage().map(|usage| usage.into_json())),
            Route::Checkin => from_cloud(self.fetch_checkin().map(|checkin| checkin.to_json())),
            Route::Signin => from_cloud(self.fetch_raw_checkin().map(|mut raw| {
                raw["signedIn"] = true.into();
                raw
            })),
            Route::Claim => from_cloud(self.claim_checkin().map(|claim| claim.to_json())),
            Route::Renew => from_cloud(self.sign_in.renew_now().map(|()| json!({"ok": true}))),
            Route::Models => RouteResponse::json(200, json!(self.roster())),
            Route::Save => self.save_choice(body),
            Route::Panel => RouteResponse::panel(self.route_paths()),
        }
    }

    /// Answers with the whole status, or with the `part` that the query names. The card asks for
    /// each part separately, so that a slow one does not hold up the others.
    fn status_response(&self, query: &str) -> RouteResponse {
        let mut parameters = form_urlencoded::parse(query.as_bytes());
        let part = parameters.find_map(|(name, value)| (name == "part").then_some(value));
        let policy = CachePolicy::UseRecent;
        // A cached value is no use without a sign-in, and asking for a token renews it when due.
        let token = || self.access_token(None);
        let reply = match part.as_deref() {
            None => Ok(json!(self.status(policy))),
            Some("account") => Ok(json!(self.local_status())),
            Some("points") => (token().and_then(|_| self.points(policy)))
                .map(|points| json!({"signedIn": true, "points": points})),
            Some("signin") => (token().and_then(|_| self.checkin(policy)))
                .map(|checkin| json!({"signedIn": true, "signin": checkin})),
            Some(_) => {
                return RouteResponse::bad_request(400, "`part` must be account, points or signin");
            }
        };
        RouteResponse::from_cloud(reply, Route::Status)
    }

    /// Saves the [`ChoiceUpdate`] in a request's body, and answers with the saved value.
    fn save_choice(&self, body: &str) -> RouteResponse {
        let parsed = serde_json::from_str(body)
            .and_then(|body: Value| Ok((ChoiceUpdate::from_json(&body)?, body)));
        match parsed {
            Ok((update, body)) => match update.save(self.env) {
                Ok(()) => RouteResponse::json(200, json!({"ok": true, "value": body["value"]})),
                Err(problem) => RouteResponse::error(500, problem),
            },
            Err(error) => {
                RouteResponse::bad_request(400, format!("post {{field, value}} as JSON: {error}"))
            }
        }
    }
}
