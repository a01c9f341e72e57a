//! The HTTP requests to the hub: the description of a file, and its content.

use std::fmt;
use std::io::Read;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use ureq::http::{Method, Request, Response, StatusCode, Uri};
use ureq::{Agent, Body};

use super::checksum::{Checksum, CommitId};
use super::name::ModelName;
use super::settings::{self, AccessToken};
use crate::util::env::Env;
use crate::util::{http, loopback};

const MAX_REDIRECTS: usize = 10;
/// No model that is quick enough for a search comes near this size.
const MAX_FILE_BYTES: u64 = 4_000_000_000;
const MAX_CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

/// A failure that may not happen again, such as a lost connection or an overloaded server.
#[derive(Debug)]
pub struct TemporaryFailure(pub String);

impl fmt::Display for TemporaryFailure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for TemporaryFailure {}

/// A file of a model, as the hub describes it.
pub struct RemoteFile {
    pub path: &'static str,
    pub commit: CommitId,
    pub checksum: Checksum,
    pub size: u64,
}

/// The content of a file from some offset to its end.
pub struct FileContent {
    /// This is 0 if the server cannot start at the offset that was asked for.
    pub offset: u64,
    pub reader: Box<dyn Read>,
}

/// A client for the files of one model.
pub struct HubClient {
    pub endpoint: String,
    pub model: ModelName,
    token: Option<AccessToken>,
    description_timeout: Duration,
    download_timeout: Duration,
    /// The agent for servers on this machine, which a proxy could not reach.
    local_agent: Agent,
    remote_agent: Agent,
}

impl HubClient {
    pub fn new(env: &Env, model: &ModelName) -> Result<Self> {
        Ok(Self {
            endpoint: settings::endpoint(env)?,
            model: model.clone(),
            token: settings::access_token(env)?,
            description_timeout: settings::timeout(env, "HF_HUB_ETAG_TIMEOUT")?,
            download_timeout: settings::timeout(env, "HF_HUB_DOWNLOAD_TIMEOUT")?,
            local_agent: http::client_config(true).build().into(),
            remote_agent: http::client_config(false).build().into(),
        })
    }

    /// Describes a file at a commit or a branch, or returns `None` if the hub has no such file.
    pub fn describe(&self, revision: &str, path: &'static str) -> Result<Option<RemoteFile>> {
        // The redirect to a storage server describes a large file, and that server's own `ETag` is
        // not a checksum. The redirect for a small file lacks the size.
        let mut redirect_commit = None;
        let mut linked_etag = None;
        let response = self.send(Method::HEAD, revision, path, 0, |redirect| {
            redirect_commit = redirect_commit.take().or(commit_of(redirect));
            let etag = header(redirect, "x-linked-etag").map(str::to_owned);
            linked_etag = linked_etag.take().or(etag);
            linked_etag.is_none() || header(redirect, "x-linked-size").is_none()
        })?;
        if response.status() == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        self.check_status(&response)?;
        let etag = (linked_etag.as_deref())
            .or(header(&response, "x-linked-etag"))
            .or(header(&response, "etag"));
        let size = header(&response, "x-linked-size").or(header(&response, "content-length"));
        let lacks = |what: &str| {
            let endpoint = &self.endpoint;
            anyhow!("{endpoint} gives no {what} for {path}; check that HF_ENDPOINT names a hub")
        };
        let commit = redirect_commit.or(commit_of(&response));
        let checksum = etag.and_then(Checksum::parse);
        let size = size.and_then(|size| size.parse().ok());
        let file = RemoteFile {
            path,
            commit: commit.ok_or_else(|| lacks("commit"))?,
            checksum: checksum.ok_or_else(|| lacks("checksum"))?,
            size: size.ok_or_else(|| lacks("size"))?,
        };
        ensure!(
            file.size <= MAX_FILE_BYTES,
            "{path} of {} is larger than {} GB; choose a smaller model",
            self.model,
            MAX_FILE_BYTES / 1_000_000_000
        );
        Ok(Some(file))
    }

    /// Requests a file's content from `offset` on.
    pub fn open(&self, file: &RemoteFile, offset: u64) -> Result<FileContent> {
        let revision = file.commit.as_str();
        let response = self.send(Method::GET, revision, file.path, offset, |_| true)?;
        let is_partial = response.status() == StatusCode::PARTIAL_CONTENT;
        let starts_at_offset = header(&response, "content-range")
            .is_some_and(|range| range.starts_with(&format!("bytes {offset}-")));
        let is_range_refused = response.status() == StatusCode::RANGE_NOT_SATISFIABLE;
        if offset > 0 && (is_range_refused || (is_partial && !starts_at_offset)) {
            return self.open(file, 0);
        }
        self.check_status(&response)?;
        let offset = if is_partial { offset } else { 0 };
        let reader = response.into_body().into_reader();
        Ok(FileContent {
            offset,
            reader: Box::new(reader.take(file.size.saturating_sub(offset))),
        })
    }

    /// Requests a file, and follows each redirect that `should_follow` accepts.
    fn send(
        &self,
        method: Method,
        revision: &str,
        path: &str,
        offset: u64,
        mut should_follow: impl FnMut(&Response<Body>) -> bool,
    ) -> Result<Response<Body>> {
        let (endpoint, model) = (&self.endpoint, &self.model);
        let mut url: Uri = format!("{endpoint}/{model}/resolve/{revision}/{path}").parse()?;
        for _ in 0..MAX_REDIRECTS {
            let response = self.send_once(&method, &url, offset)?;
            if !response.status().is_redirection() || !should_follow(&response) {
                return Ok(response);
            }
            url = header(&response, "location")
                .and_then(|location| redirect_target(&url, location))
                .with_context(|| format!("{endpoint} redirects to an unusable address"))?;
        }
        bail!("{endpoint} redirects more than {MAX_REDIRECTS} times")
    }

    fn send_once(&self, method: &Method, url: &Uri, offset: u64) -> Result<Response<Body>> {
        let mut request = Request::builder().method(method).uri(url);
        request = request.header("accept-encoding", "identity");
        if offset > 0 {
            request = request.header("range", format!("bytes={offset}-"));
        }
        if let Some(token) = &self.token
            && may_receive_token(&self.endpoint, url)
        {
            request = request.header("authorization", format!("Bearer {}", token.secret));
        }
        let agent = if is_local(url) {
            &self.local_agent
        } else {
            &self.remote_agent
        };
        let timeout = if method == Method::HEAD {
            self.description_timeout
        } else {
            self.download_timeout
        };
        // The timeout limits each silence and not the whole transfer, which may rightly be slow.
        let request = (agent.configure_request(request.body(())?))
            .timeout_resolve(Some(timeout.min(MAX_CONNECT_TIMEOUT)))
            .timeout_connect(Some(timeout.min(MAX_CONNECT_TIMEOUT)))
            .timeout_per_read(Some(timeout))
            .timeout_per_write(Some(timeout))
            .build();
        agent.run(request).map_err(|error| {
            let problem = format!("cannot reach {} ({error})", origin(url));
            let advice = "check the connection, HTTPS_PROXY and SSL_CERT_FILE, or set \
                          HF_ENDPOINT to a mirror";
            TemporaryFailure(format!("{problem}; {advice}")).into()
        })
    }

    fn check_status(&self, response: &Response<Body>) -> Result<()> {
        let (endpoint, model) = (&self.endpoint, &self.model);
        let status = response.status().as_u16();
        match status {
            200..=399 => Ok(()),
            // The hub answers alike for a private model and for one that does not exist.
            401 | 403 => bail!(
                "{endpoint} has no model {model}, or denies access to it (HTTP {status}); check \
                 the name, and {}",
                self.token_advice()
            ),
            408 | 429 | 500.. => bail!(TemporaryFailure(format!(
                "{endpoint} is not available (HTTP {status}); try again later"
            ))),
            _ => bail!("{endpoint} answered with HTTP {status}; check HF_ENDPOINT"),
        }
    }

    fn token_advice(&self) -> String {
        let is_sent = |url: Uri| may_receive_token(&self.endpoint, &url);
        match &self.token {
            None => "set HF_TOKEN if the model is private or gated".to_owned(),
            Some(token) if self.endpoint.parse().is_ok_and(is_sent) => {
                format!("that the token in {} is valid for it", token.origin)
            }
            Some(_) => "use https in HF_ENDPOINT, since deja sends no token without it".to_owned(),
        }
    }
}

fn header<'r>(response: &'r Response<Body>, name: &str) -> Option<&'r str> {
    response.headers().get(name)?.to_str().ok()
}

fn commit_of(response: &Response<Body>) -> Option<CommitId> {
    header(response, "x-repo-commit").and_then(CommitId::parse)
}

/// Returns the scheme, the host and the port of an address.
fn origin(url: &Uri) -> String {
    let authority = url.authority().map_or("", |authority| authority.as_str());
    format!("{}://{authority}", url.scheme_str().unwrap_or_default()).to_ascii_lowercase()
}

fn is_local(url: &Uri) -> bool {
    url.host().is_some_and(loopback::is_local_host)
}

fn is_encrypted(url: &Uri) -> bool {
    url.scheme_str() == Some("https")
}

/// The token goes only to the hub itself, and never crosses a network in the clear.
fn may_receive_token(endpoint: &str, url: &Uri) -> bool {
    let is_hub = (endpoint.parse()).is_ok_and(|endpoint| origin(&endpoint) == origin(url));
    is_hub && (is_encrypted(url) || is_local(url))
}

/// Resolves a `Location` header. It returns `None` if that is malformed or would give up HTTPS.
fn redirect_target(from: &Uri, location: &str) -> Option<Uri> {
    let before_query = location.split('?').next()?;
    let absolute = if location.starts_with("//") {
        format!("{}:{location}", from.scheme_str()?)
    } else if location.starts_with('/') {
        format!("{}{location}", origin(from))
    } else if before_query.contains("://") {
        location.to_owned()
    } else {
        let (folder, _) = from.path().rsplit_once('/')?;
        format!("{}{folder}/{location}", origin(from))
    };
    let target: Uri = absolute.parse().ok()?;
    let stays_plain = !is_encrypted(from) && target.scheme_str() == Some("http");
    (is_encrypted(&target) || stays_plain).then_some(target)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn redirects_are_resolved_and_keep_https() {
        let from = "https://hub.test/a/b?c".parse().unwrap();
        for (location, expected) in [
            ("/x?u=http://y", Some("https://hub.test/x?u=http://y")),
            ("x?u=http://y", Some("https://hub.test/a/x?u=http://y")),
            ("//files.test/x", Some("https://files.test/x")),
            ("https://files.test:8/x", Some("https://files.test:8/x")),
            ("http://files.test/x", None),
            ("ftp://files.test/x", None),
            ("https://", None),
        ] {
            let target = redirect_target(&from, location).map(|url| url.to_string());
            assert_eq!(target.as_deref(), expected, "{location}");
        }
    }

    #[test]
    fn only_the_hub_receives_the_token() {
        for (endpoint, url, expected) in [
            ("https://hub.test/mirror", "https://HUB.test/x", true),
            ("http://127.0.0.1:81", "http://127.0.0.1:81/x", true),
            ("https://hub.test", "https://files.hub.test/x", false),
            ("https://hub.test", "https://hub.test:8/x", false),
            ("https://hub.test", "https://hub.test@other.test/x", false),
            ("http://hub.test", "http://hub.test/x", false),
        ] {
            let is_sent = may_receive_token(endpoint, &url.parse().unwrap());
            assert_eq!(is_sent, expected, "{url}");
        }
    }
}
