//! The routes of the settings page, each with its method, its default path and its setting.

use std::collections::BTreeMap;

use serde::Serialize;

/// The path of each route.
pub type RoutePaths = BTreeMap<Route, String>;

/// An HTTP endpoint that DSH and `deja minimax serve` both offer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Route {
    /// The sign-in, the points, the check-in and the models together.
    Status,
    /// Every grant of points.
    Usage,
    /// The check-in, as deja parses it.
    Checkin,
    /// The check-in, as MiniMax sent it. MiniMax calls a check-in a "signin".
    Signin,
    /// Claims today's points.
    Claim,
    /// Renews the sign-in without waiting for the end of a backoff.
    Renew,
    /// The list of models.
    Models,
    /// Saves one of the model choices.
    Save,
    /// The standalone settings page.
    Panel,
}

/// The fixed properties of one [`Route`].
struct RouteDefinition {
    method: &'static str,
    /// The default path, after the prefix that all routes share.
    path_suffix: &'static str,
    setting_key: &'static str,
}

impl Route {
    pub const ALL: [Self; 9] = [
        Self::Status,
        Self::Usage,
        Self::Checkin,
        Self::Signin,
        Self::Claim,
        Self::Renew,
        Self::Models,
        Self::Save,
        Self::Panel,
    ];

    fn definition(self) -> RouteDefinition {
        let (method, path_suffix, setting_key) = match self {
            Self::Status => ("GET", "status", "status_route"),
            Self::Usage => ("GET", "usage", "usage_route"),
            Self::Checkin => ("GET", "checkin", "checkin_route"),
            Self::Signin => ("GET", "signin", "signin_status_route"),
            Self::Claim => ("POST", "signin/claim", "claim_route"),
            Self::Renew => ("POST", "renew", "renew_route"),
            Self::Models => ("GET", "models", "models_route"),
            Self::Save => ("POST", "__save", "save_route"),
            Self::Panel => ("GET", "panel", "panel_route"),
        };
        RouteDefinition {
            method,
            path_suffix,
            setting_key,
        }
    }

    pub fn method(self) -> &'static str {
        self.definition().method
    }

    pub fn default_path(self) -> String {
        format!(
            "/plugins/dsh-minimax-connect/{}",
            self.definition().path_suffix
        )
    }

    /// Returns the key in `config.toml` that overrides the route's path.
    pub fn setting_key(self) -> &'static str {
        self.definition().setting_key
    }
}
