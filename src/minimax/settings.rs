//! Loads the `[minimax]` table of `config.toml`, and the environment variables that override it.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use toml_edit::Item;

use super::choices::{ModelChoices, SETTINGS_TABLE, bad_setting, read_setting};
use super::endpoints::{BaseUrl, EndpointOverrides, Region};
use super::problem::ProblemCode;
use super::route_table::{Route, RoutePaths};
use crate::config::{self, ConfigFile};
use crate::util::env::Env;
use crate::util::files;

/// By default, the cached points and check-in are reused for this long.
const DEFAULT_CACHE_MS: i64 = 15_000;

/// The MiniMax settings, with variables and defaults applied.
#[derive(Debug)]
pub struct MinimaxSettings {
    pub urls: EndpointOverrides,
    /// The region, if the user set one. Otherwise it is found from the sign-in.
    pub region: Option<Region>,
    /// MiniMax Code's own folder.
    pub data_dir: PathBuf,
    /// The path of `auth.json`, if the user set one.
    pub auth_file: Option<PathBuf>,
    /// MiniMax Code's `config.yaml`, which lists the models.
    pub config_file: PathBuf,
    /// The IANA name of the time zone for the check-in, if the user set one.
    pub time_zone: Option<String>,
    /// The age up to which `GET /status` reuses the cached points and check-in.
    pub cache_ms: i64,
    /// The path of each route.
    pub routes: RoutePaths,
    pub choices: ModelChoices,
}

impl MinimaxSettings {
    pub fn load(env: &Env) -> Result<Self> {
        let path = config::config_file_path(env);
        let mut settings = files::read_text_or_empty(&path)
            .and_then(|text| Self::parse(&text, env))
            .with_context(|| format!("cannot use the settings in {}", path.display()))
            .map_err(|error| {
                (ProblemCode::SettingsUnreadable.unless_known(&error)).in_file(env, &path)
            })?;
        let urls = &mut settings.urls;
        for (name, url) in [
            ("DEJA_MINIMAX_LLM_URL", &mut urls.llm),
            ("DEJA_MINIMAX_CLOUD_URL", &mut urls.cloud),
            ("DEJA_MINIMAX_ACCOUNT_URL", &mut urls.account),
        ] {
            if let Some(text) = env.var(name) {
                let parsed = BaseUrl::parse(text).with_context(|| format!("cannot use {name}"));
                let describe = |error| ProblemCode::BadVariable.because(error).in_setting(name);
                *url = Some(parsed.map_err(describe)?);
            }
        }
        Ok(settings)
    }

    fn parse(text: &str, env: &Env) -> Result<Self> {
        let file = ConfigFile(text.parse()?);
        let url = |key: &str| -> Result<_> {
            let parsed = read_string(&file, key)?
                .as_deref()
                .map(BaseUrl::parse)
                .transpose();
            let parsed = parsed.with_context(|| format!("{SETTINGS_TABLE}.{key}"));
            Ok(parsed.map_err(|error| bad_setting(key, error))?)
        };
        // A relative path starts at the home directory, so that DSH and a shell find the same file.
        let path = |key| -> Result<_> {
            let from_home = |path: &str| env.home.join(path.trim_start_matches("~/"));
            Ok(read_string(&file, key)?.map(|path| env.absolute_path(&from_home(&path))))
        };
        let region = read_setting(&file, "region", r#""cn" or "en""#, |item| {
            Region::parse(item.as_str()?)
        })?;
        let cache_ms = read_setting(&file, "cache_ms", "a whole number from 0", |item| {
            item.as_integer().filter(|ms| *ms >= 0)
        })?;

        let routes = read_routes(&file)?;
        let data_dir = match (data_dir_from_env(env), path("data_dir")?) {
            (None, Some(configured)) => configured,
            _ => default_data_dir(env),
        };
        Ok(Self {
            urls: EndpointOverrides {
                llm: url("base_url")?,
                cloud: url("cloud_base_url")?,
                account: url("account_base_url")?,
            },
            region: env.var("MAVIS_REGION").and_then(Region::parse).or(region),
            auth_file: path("auth_file")?,
            config_file: path("config_file")?.unwrap_or_else(|| data_dir.join("config.yaml")),
            data_dir,
            time_zone: read_string(&file, "time_zone")?,
            cache_ms: cache_ms.unwrap_or(DEFAULT_CACHE_MS),
            routes,
            choices: ModelChoices::read(&file)?,
        })
    }
}

/// Reads a string setting, trimmed. An empty one counts as unset.
fn read_string(file: &ConfigFile, key: &str) -> Result<Option<String>> {
    let trimmed = |item: &Item| Some(item.as_str()?.trim().to_owned());
    let value = read_setting(file, key, "a string", trimmed)?;
    Ok(value.filter(|value| !value.is_empty()))
}

/// Returns the configured path of each route, whatever is wrong with the other settings. If the
/// paths cannot be read either, it returns the default ones, so that the page can still say so.
pub fn route_paths(env: &Env) -> RoutePaths {
    let configured = || {
        let text = files::read_text_or_empty(&config::config_file_path(env))?;
        read_routes(&ConfigFile(text.parse()?))
    };
    configured().unwrap_or_else(|_| Route::ALL.map(|route| (route, route.default_path())).into())
}

/// Reads the path of every route, and checks that each is well formed and unique.
fn read_routes(file: &ConfigFile) -> Result<RoutePaths> {
    let mut routes = RoutePaths::new();
    for route in Route::ALL {
        let (key, default_path) = (route.setting_key(), route.default_path());
        let path = read_string(file, key)?.unwrap_or_else(|| default_path.clone());
        let problem = |fault: &str| bad_setting(key, format!("{SETTINGS_TABLE}.{key} {fault}"));
        ensure!(
            is_plain_path(&path),
            problem(&format!("must be a path such as {default_path}"))
        );
        ensure!(
            routes.values().all(|other| *other != path),
            problem("is the path of another route")
        );
        routes.insert(route, path);
    }
    Ok(routes)
}

/// Returns whether a URL path is absolute, has no empty or dot segments, and needs no escaping.
fn is_plain_path(path: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "/-_.~".contains(c);
    let mut segments = path.split('/').skip(1);
    path.starts_with('/')
        && path.chars().all(is_plain)
        && segments.all(|segment| !matches!(segment, "" | "." | ".."))
}

fn data_dir_from_env(env: &Env) -> Option<PathBuf> {
    env.path_var("MINIMAX_DATA_DIR")
        .or_else(|| env.path_var("MAVIS_DATA_DIR"))
}

/// Returns MiniMax Code's folder from the variables, or else the first known one that exists. Its
/// releases differ in where they create it.
fn default_data_dir(env: &Env) -> PathBuf {
    let usual = env.home.join(".minimax");
    let xdg_data = env.path_var("XDG_DATA_HOME");
    let candidates = [
        usual.clone(),
        (xdg_data.unwrap_or_else(|| env.home.join(".local/share"))).join("minimax"),
        env.home.join(".minimax-code"),
        env.home.join(".mavis"),
    ];
    data_dir_from_env(env)
        .or_else(|| candidates.into_iter().find(|folder| folder.is_dir()))
        .unwrap_or(usual)
}
