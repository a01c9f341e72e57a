//! The eight routes. `deja minimax serve` and the plugin in DSH both only carry requests here.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::auth::SignedOut;
use super::choices::ChoiceUpdate;
use super::cloud::CloudError;
use super::status::CachePolicy;
use super::{Account, plugin};
use crate::util::env::Env;
use crate::util::loopback;

pub const MAX_BODY_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Route {
    Status,
    Usage,
    Checkin,
    Signin,
    Claim,
    Models,
    Save,
    Panel,
}

impl Route {
    pub const ALL: [Self; 8] = [
        Self::Status,
        Self::Usage,
        Self::Checkin,
        Self::Signin,
        Self::Claim,
        Self::Models,
        Self::Save,
        Self::Panel,
    ];

    fn definition(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Status => ("GET", "status", "status_route"),
            Self::Usage => ("GET", "usage", "usage_route"),
            Self::Checkin => ("GET", "checkin", "checkin_route"),
            Self::Signin => ("GET", "signin", "signin_status_route"),
            Self::Claim => ("POST", "signin/claim", "claim_route"),
            Self::Models => ("GET", "models", "models_route"),
            Self::Save => ("POST", "__save", "save_route"),
            Self::Panel => ("GET", "panel", "panel_route"),
        }
    }

    fn method(self) -> &'static str {
        self.definition().0
    }

    pub fn default_path(self) -> String {
        format!("/plugins/dsh-minimax-connect/{}", self.definition().1)
    }

    /// The key in `config.toml` that moves it.
    pub fn setting_key(self) -> &'static str {
        self.definition().2
    }
}

#[derive(Debug, Deserialize)]
pub struct RouteRequest {
    pub peer: Option<IpAddr>,
    pub method: String,
    pub url: String,
    /// By lower-case name.
    pub headers: HashMap<String, String>,
    /// Cut just past `LARGEST_BODY`.
    pub body: String,
}

#[derive(Debug, Serialize)]
pub struct RouteResponse {
    pub status: u16,
    pub headers: BTreeMap<&'static str, String>,
    pub body: String,
}

impl RouteResponse {
    fn new(status: u16, kind: &str, body: String) -> Self {
        let headers = [
            ("content-type", format!("{kind}; charset=utf-8")),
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

    /// Being signed out is an answer to a question, but it fails a claim.
    fn from_cloud(reply: Result<Value>, route: Route) -> Self {
        match reply {
            Ok(body) => Self::json(200, body),
            Err(error) => match error.downcast_ref::<SignedOut>() {
                Some(why) if route != Route::Claim => {
                    Self::json(200, json!({"signedIn": false, "reason": why.to_string()}))
                }
                _ => {
                    let code = error.downcast_ref::<CloudError>().and_then(|no| no.code);
                    let error = format!("{error:#}");
                    Self::json(502, json!({"ok": false, "error": error, "code": code}))
                }
            },
        }
    }
}

/// The settings are read for each request, so an edit needs no restart.
pub fn handle_request(env: &Env, request: &RouteRequest) -> RouteResponse {
    let header = |name| request.headers.get(name).map(String::as_str);
    if let Some(why) = loopback::refusal_reason(request.peer, &request.method, header) {
        return RouteResponse::error(403, why);
    }
    if request.body.len() > MAX_BODY_BYTES {
        let why = format!("a request's body is limited to {MAX_BODY_BYTES} bytes");
        return RouteResponse::error(413, why);
    }
    let account = match Account::open(env) {
        Ok(account) => account,
        Err(error) => return RouteResponse::error(500, error),
    };
    let routes = account.route_paths();
    let path = request.url.split('?').next().unwrap_or_default();
    match routes.iter().find(|(_, known)| **known == path) {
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
            Route::Panel => {
                let nonce = uuid::Uuid::new_v4().simple().to_string();
                let policy = format!(
                    "default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; \
                     connect-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'self'"
                );
                let page = plugin::panel_html(&json!(self.route_paths()), &nonce);
                RouteResponse::new(200, "text/html", page)
                    .with_header("content-security-policy", policy)
            }
        }
    }

    fn save_choice(&self, body: &str) -> RouteResponse {
        let change: ChoiceUpdate = match serde_json::from_str(body) {
            Ok(change) => change,
            Err(error) => {
                return RouteResponse::error(
                    400,
                    format!("post {{field, value}} as JSON: {error}"),
                );
            }
        };
        match change.save(self.env) {
            Ok(()) => {
                RouteResponse::json(200, json!({"ok": true, "value": json!(change)["value"]}))
            }
            Err(error) => RouteResponse::error(500, error),
        }
    }
}
