//! Answers the requests of the settings page. Both `deja minimax serve` and the plugin in DSH only
//! forward their requests to this module.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::account::Account;
use super::auth::SignedOut;
use super::choices::ChoiceUpdate;
use super::cloud::CloudError;
use super::plugin;
pub use super::route_table::Route;
use super::status::CachePolicy;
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

    fn error(status: u16, error: impl std::fmt::Display) -> Self {
        Self::json(status, json!({"ok": false, "error": format!("{error:#}")}))
    }

    fn with_header(mut self, header: &'static str, value: impl Into<String>) -> Self {
        self.headers.insert(header, value.into());
        self
    }

    /// Converts the result of a call to MiniMax. Being signed out is a normal answer to a query,
    /// but a failure for a claim.
    fn from_cloud(reply: Result<Value>, route: Route) -> Self {
        match reply {
            Ok(body) => Self::json(200, body),
            Err(error) => match error.downcast_ref::<SignedOut>() {
                Some(reason) if route != Route::Claim => Self::json(
                    200,
                    json!({"signedIn": false, "reason": reason.to_string()}),
                ),
                _ => {
                    let code = error
                        .downcast_ref::<CloudError>()
                        .and_then(|cloud_error| cloud_error.code);
                    let error = format!("{error:#}");
                    Self::json(502, json!({"ok": false, "error": error, "code": code}))
                }
            },
        }
    }
}

/// Checks a request and answers it. The settings are read each time, so an edit needs no restart.
pub fn handle_request(env: &Env, request: &RouteRequest) -> RouteResponse {
    let header = |name| request.headers.get(name).map(String::as_str);
    if let Some(reason) = loopback::refusal_reason(request.peer, &request.method, header) {
        return RouteResponse::error(403, reason);
    }
    if request.body.len() > MAX_BODY_BYTES {
        let reason = format!("a request's body is limited to {MAX_BODY_BYTES} bytes");
        return RouteResponse::error(413, reason);
    }
    let account = match Account::open(env) {
        Ok(account) => account,
        Err(error) => return RouteResponse::error(500, error),
    };
    let routes = account.route_paths();
    let path = request.url.split('?').next().unwrap_or_default();
    match routes.iter().find(|(_, route_path)| **route_path == path) {
        Some((route, _)) if route.method() == request.method => {
            account.handle_route(*route, request)
        }
        Some((route, _)) => RouteResponse::error(405, format!("{} only", route.method()))
            .with_header("allow", route.method()),
        None if path == "/" => RouteResponse::new(302, "text/plain", String::new())
            .with_header("location", routes[&Route::Panel]),
        None => RouteResponse::error(404, "there is no such route"),
    }
}

impl Account<'_> {
    /// Returns the configured path of each route.
    pub fn route_paths(&self) -> BTreeMap<Route, &str> {
        let routes = self.settings.routes.iter();
        routes.map(|(route, path)| (*route, &**path)).collect()
    }

    fn handle_route(&self, route: Route, request: &RouteRequest) -> RouteResponse {
        let from_cloud = |reply| RouteResponse::from_cloud(reply, route);
        match route {
            Route::Status => RouteResponse::json(200, json!(self.status(CachePolicy::UseRecent))),
            Route::Usage => from_cloud(self.fetch_usage().map(|usage| usage.into_json())),
            Route::Checkin => from_cloud(self.fetch_checkin().map(|checkin| checkin.to_json())),
            Route::Signin => from_cloud(self.fetch_raw_checkin().map(|mut raw| {
                raw["signedIn"] = true.into();
                raw
            })),
            Route::Claim => from_cloud(self.claim_checkin().map(|claim| claim.to_json())),
            Route::Models => RouteResponse::json(200, json!(self.roster())),
            Route::Save => self.save_choice(&request.body),
            Route::Panel => self.panel_response(),
        }
    }

    /// Serves the standalone settings page, with a policy that allows only its own script and style.
    fn panel_response(&self) -> RouteResponse {
        let nonce = uuid::Uuid::new_v4().simple().to_string();
        let policy = format!(
            "default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; \
                     connect-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'self'"
        );
        let page = plugin::panel_html(&json!(self.route_paths()), &nonce);
        RouteResponse::new(200, "text/html", page).with_header("content-security-policy", policy)
    }

    /// Saves the [`ChoiceUpdate`] in a request's body, and answers with the saved value.
    fn save_choice(&self, body: &str) -> RouteResponse {
        let update: ChoiceUpdate = match serde_json::from_str(body) {
            Ok(update) => update,
            Err(error) => {
                return RouteResponse::error(
                    400,
                    format!("post {{field, value}} as JSON: {error}"),
                );
            }
        };
        match update.save(self.env) {
            Ok(()) => {
                RouteResponse::json(200, json!({"ok": true, "value": json!(update)["value"]}))
            }
            Err(error) => RouteResponse::error(500, error),
        }
    }
}
