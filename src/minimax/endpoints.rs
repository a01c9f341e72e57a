//! Where MiniMax's services are, in each region.

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use ureq::http::Uri;

use crate::util::loopback;

pub const TOKEN_PATH: &str = "/oauth2/token";
pub const POINTS_PATH: &str = "/credit/details";
pub const CHECKIN_PATH: &str = "/signin/status";
pub const CLAIM_PATH: &str = "/signin/claim";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Region {
    Cn,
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

/// An address that a token may be sent to, with no final slash.
#[derive(Clone, Debug, Serialize)]
pub struct BaseUrl(String);

impl BaseUrl {
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.trim().trim_end_matches('/');
        let uri = text.parse::<Uri>().ok();
        let parts = uri.as_ref().and_then(|u| u.scheme_str().zip(u.authority()));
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

    pub fn is_local(&self) -> bool {
        let authority = self.0.split('/').nth(2);
        authority.is_some_and(loopback::is_local_host)
    }
}

#[derive(Debug, Default)]
pub struct EndpointOverrides {
    pub llm: Option<BaseUrl>,
    pub cloud: Option<BaseUrl>,
    pub account: Option<BaseUrl>,
}

pub struct Endpoints {
    pub llm: BaseUrl,
    pub cloud: BaseUrl,
    pub account: BaseUrl,
}

impl Endpoints {
    pub fn new(region: Region, set: &EndpointOverrides) -> Self {
        let domain = match region {
            Region::Cn => "minimax.cn",
            Region::En => "minimax.io",
        };
        let base = |set: &Option<BaseUrl>, host: &str, path: &str| {
            let default = || BaseUrl(format!("https://{host}.{domain}{path}"));
            set.clone().unwrap_or_else(default)
        };
        let llm = base(&set.llm, "agent", "/mavis/api/v1/llm").0;
        Self {
            // The Anthropic SDK adds `/v1` itself, and people copy it from the client's config.
            llm: BaseUrl(llm.strip_suffix("/v1").unwrap_or(&llm).to_owned()),
            cloud: base(&set.cloud, "agent", "/minimax-cloud/api/v1"),
            account: base(&set.account, "account", ""),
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
