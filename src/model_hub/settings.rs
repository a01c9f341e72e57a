//! The `HF_*` environment variables, with the meanings that Hugging Face's own tools give them.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ureq::http::Uri;

use crate::util::env::Env;
use crate::util::files;

const DEFAULT_ENDPOINT: &str = "https://huggingface.co";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
/// People set a huge timeout to mean none, and adding that to the clock could overflow.
const MAX_TIMEOUT_SECONDS: f64 = 24.0 * 60.0 * 60.0;

fn home_dir(env: &Env) -> PathBuf {
    env.path_var("HF_HOME").unwrap_or_else(|| {
        // Hugging Face uses `~/.cache` on every platform.
        let caches = env.path_var("XDG_CACHE_HOME");
        let caches = caches.unwrap_or_else(|| env.home.join(".cache"));
        caches.join("huggingface")
    })
}

/// Returns the folder that has a subfolder for each downloaded model.
pub fn cache_dir(env: &Env) -> PathBuf {
    env.path_var("HF_HUB_CACHE")
        .or_else(|| env.path_var("HUGGINGFACE_HUB_CACHE"))
        .unwrap_or_else(|| home_dir(env).join("hub"))
}

/// Returns the name of a variable that forbids the network, if one is set.
pub fn offline_variable(env: &Env) -> Option<&'static str> {
    ["DEJA_OFFLINE", "HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"]
        .into_iter()
        .find(|name| env.bool_var(name) == Some(true))
}

/// Returns the hub's address, without a trailing slash.
pub fn endpoint(env: &Env) -> Result<String> {
    let text = env.var("HF_ENDPOINT").unwrap_or(DEFAULT_ENDPOINT);
    let is_web_address = |uri: Uri| matches!(uri.scheme_str(), Some("http" | "https"));
    // The value is not quoted, since it may hold a password.
    ensure!(
        text.parse().is_ok_and(is_web_address) && !text.contains(['@', '?', '#']),
        "HF_ENDPOINT must be an address such as {DEFAULT_ENDPOINT}, without a user name or a query"
    );
    Ok(text.trim_end_matches('/').to_owned())
}

/// The user's access token.
pub struct AccessToken {
    pub secret: String,
    /// The variable or the file that it came from.
    pub origin: String,
}

pub fn access_token(env: &Env) -> Result<Option<AccessToken>> {
    if env.bool_var("HF_HUB_DISABLE_IMPLICIT_TOKEN") == Some(true) {
        return Ok(None);
    }
    let from_variable = |name: &str| {
        Some(AccessToken {
            secret: env.var(name)?.to_owned(),
            origin: name.to_owned(),
        })
    };
    let token = from_variable("HF_TOKEN").or_else(|| from_variable("HUGGING_FACE_HUB_TOKEN"));
    let token = token.map_or_else(|| read_token_file(env), Ok)?;
    ensure!(
        token.secret.bytes().all(|byte| byte.is_ascii_graphic()),
        "{} does not hold a Hugging Face token; correct or remove it",
        token.origin
    );
    Ok((!token.secret.is_empty()).then_some(token))
}

/// Reads the file that `hf auth login` writes. The secret is empty if there is no such file.
fn read_token_file(env: &Env) -> Result<AccessToken> {
    let path = env.path_var("HF_TOKEN_PATH");
    let path = path.unwrap_or_else(|| home_dir(env).join("token"));
    let text = files::read_text_or_empty(&path)
        .context("set HF_HUB_DISABLE_IMPLICIT_TOKEN=1 to download without your token")?;
    Ok(AccessToken {
        secret: text.trim().to_owned(),
        origin: env.display_path(&path),
    })
}

/// Reads a variable that gives a timeout in seconds. Zero stands for the default.
pub fn timeout(env: &Env, variable: &str) -> Result<Duration> {
    let text = env.var(variable).unwrap_or("0");
    let seconds = text.parse::<f64>().ok().filter(|seconds| *seconds >= 0.0);
    let seconds = seconds
        .with_context(|| format!("{variable} is {text:?}; set it to a number of seconds"))?;
    let timeout = Duration::from_secs_f64(seconds.min(MAX_TIMEOUT_SECONDS));
    Ok(if timeout.is_zero() {
        DEFAULT_TIMEOUT
    } else {
        timeout
    })
}
