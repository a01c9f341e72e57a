//! The addresses of MiniMax's services in each region, and the checks on addresses that the user
//! sets.

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use ureq::http::Uri;

use crate::util::loopback;

// The first path is on the account service, and the others are on the cloud service.
pub const TOKEN_PATH: &str = "/oauth2/token";
pub const POINTS_PATH: &str = "/credit/details";
pub const CHECKIN_PATH: &str = "/signin/status";
pub const CLAIM_PATH: &str = "/signin/claim";

/// The MiniMax deployment that an account belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Region {
    /// China, at `minimax.cn`.
    Cn,
    /// The rest of the world, at `minimax.io`.
    En,
}

impl Region {
    pub const ALL: [Self; 2] = [Self::Cn, Self::En];

    pub fn parse(name: &str) -> Option<Self> {
        match name.trim().to_ascii_lowercase().as_str() {
            "cn" => Some(Self::Cn),
            "en" | "global" => Some(Self::En),
            _ => None,
        }
    }

    pub fn id(self) -> &'static str {
        match self {
            Self::Cn => "cn",
            Self::En => "en",
        }
    }
}

/// An address that a token may be sent to: HTTPS, or HTTP on loopback. It has no trailing slash.
#[derive(Clone, Debug, Serialize)]
pub struct BaseUrl(String);

impl BaseUrl {
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.trim().trim_end_matches('/');
        let uri = text.parse::<Uri>().ok();
        let parts = uri
            .as_ref()
            .and_then(|uri| uri.scheme_str().zip(uri.authority()));
        let (scheme, authority) =
            parts.context("it is not an address such as https://host/path")?;
        ensure!(
            !text.contains(['?', '#']) && !authority.as_str().contains('@'),
            "it cannot have a user name, a query or a fragment"
        );
        ensure!(
            scheme == "https" || scheme == "http" && loopback::is_local_host(authority.as_str()),
            "it must start with https://, since plain http is for loopback only"
        );
        Ok(Self(text.to_owned()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Returns whether the address is on this machine.
    pub fn is_local(&self) -> bool {
        let authority = self.0.split('/').nth(2);
        authority.is_some_and(loopback::is_local_host)
    }
}

/// The addresses that the user has set in place of the region's defaults.
#[derive(Debug, Default)]
pub struct EndpointOverrides {
    pub llm: Option<BaseUrl>,
    pub cloud: Option<BaseUrl>,
    pub account: Option<BaseUrl>,
}

/// The address of each MiniMax service.
pub struct Endpoints {
    /// The model gateway, which DSH calls directly.
    pub llm: BaseUrl,
    /// The service for points and the check-in.
    pub cloud: BaseUrl,
    /// The service that renews tokens.
    pub account: BaseUrl,
}

impl Endpoints {
    pub fn new(region: Region, overrides: &EndpointOverrides) -> Self {
        let domain = match region {
            Region::Cn => "minimax.cn",
            Region::En => "minimax.io",
        };
        let base = |configured: &Option<BaseUrl>, host: &str, path: &str| {
            let default = || BaseUrl(format!("https://{host}.{domain}{path}"));
            configured.clone().unwrap_or_else(default)
        };
        let llm = base(&overrides.llm, "agent", "/mavis/api/v1/llm").0;
        Self {
            // The Anthropic SDK adds `/v1` itself, but users copy it from MiniMax Code's config.
            llm: BaseUrl(llm.strip_suffix("/v1").unwrap_or(&llm).to_owned()),
            cloud: base(&overrides.cloud, "agent", "/minimax-cloud/api/v1"),
            account: base(&overrides.account, "account", ""),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_region_has_its_own_hosts() {
        for (region, domain) in [(Region::Cn, "minimax.cn"), (Region::En, "minimax.io")] {
            let all = Endpoints::new(region, &EndpointOverrides::default());
            let expected = [
                format!("https://agent.{domain}/mavis/api/v1/llm"),
                format!("https://agent.{domain}/minimax-cloud/api/v1"),
                format!("https://account.{domain}"),
            ];
            assert_eq!([all.llm.0, all.cloud.0, all.account.0], expected);
        }
    }

    #[test]
    fn plain_http_is_for_loopback_only() {
        for good in [
            "https://gateway.test/llm/",
            "http://127.0.0.1:8901",
            "http://LOCALHOST/a",
            "http://[::1]:80/a",
        ] {
            assert!(BaseUrl::parse(good).is_ok(), "{good}");
        }
        for bad in [
            "http://gateway.test",
            "http://127.0.0.1.gateway.test",
            "http://localhost:80@gateway.test",
            "https://gateway.test/?a=1",
            "ftp://127.0.0.1",
            "127.0.0.1:80",
            "",
        ] {
            assert!(BaseUrl::parse(bad).is_err(), "{bad}");
        }
    }
}
