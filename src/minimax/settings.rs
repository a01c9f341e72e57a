//! The `[minimax]` table of `config.toml`, and the variables that override it.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use toml_edit::Item;

use super::choices::ModelChoices;
use super::endpoints::{BaseUrl, EndpointOverrides, Region};
use super::routes::Route;
use crate::config::{self, ConfigFile};
use crate::util::env::Env;
use crate::util::files;

pub const SETTINGS_TABLE: &str = "minimax";

#[derive(Debug)]
pub struct MinimaxSettings {
    pub urls: EndpointOverrides,
    pub region: Option<Region>,
    /// MiniMax Code's own folder.
    pub data_dir: PathBuf,
    pub auth_file: Option<PathBuf>,
    pub config_file: PathBuf,
    pub time_zone: Option<String>,
    pub cache_ms: i64,
    pub routes: Vec<(Route, String)>,
    pub choices: ModelChoices,
}

impl MinimaxSettings {
    pub fn load(env: &Env) -> Result<Self> {
        let path = config::config_file_path(env);
        let text = files::read_text_or_empty(&path)?;
        let mut settings = Self::parse(&text, env)
            .with_context(|| format!("cannot use the settings in {}", path.display()))?;
        let urls = &mut settings.urls;
        for (name, url) in [
            ("DEJA_MINIMAX_LLM_URL", &mut urls.llm),
            ("DEJA_MINIMAX_CLOUD_URL", &mut urls.cloud),
            ("DEJA_MINIMAX_ACCOUNT_URL", &mut urls.account),
        ] {
            if let Some(text) = env.var(name) {
                *url = Some(BaseUrl::parse(text).with_context(|| format!("cannot use {name}"))?);
            }
        }
        Ok(settings)
    }

    fn parse(text: &str, env: &Env) -> Result<Self> {
        let file = ConfigFile(text.parse()?);
        let string = |key: &str| -> Result<Option<String>> {
            let read = |item: &Item| Some(item.as_str()?.trim().to_owned());
            let value = file.get(SETTINGS_TABLE, key, "a string", read)?;
            Ok(value.filter(|value| !value.is_empty()))
        };
        let url = |key: &str| {
            let parsed = string(key)?.as_deref().map(BaseUrl::parse).transpose();
            parsed.with_context(|| format!("{SETTINGS_TABLE}.{key}"))
        };
        // Not from the working directory: DSH and a terminal must mean the same file.
        let path = |key| -> Result<_> {
            let from_home = |path: &str| env.home.join(path.trim_start_matches("~/"));
            Ok(string(key)?.map(|path| env.absolute_path(&from_home(&path))))
        };
        let region = file.get(SETTINGS_TABLE, "region", r#""cn" or "en""#, |item| {
            Region::parse(item.as_str()?)
        })?;
        let cache_ms = file.get(
            SETTINGS_TABLE,
            "cache_ms",
            "a whole number from 0",
            |item| item.as_integer().filter(|ms| *ms >= 0),
        )?;

        let mut routes: Vec<(Route, String)> = Vec::new();
        for route in Route::ALL {
            let key = route.setting_key();
            let path = string(key)?.unwrap_or_else(|| route.default_path());
            let is_plain = |c: char| c.is_ascii_alphanumeric() || "/-_.~".contains(c);
            ensure!(
                path.starts_with('/')
                    && path.chars().all(is_plain)
                    && (path.split('/').skip(1)).all(|part| !matches!(part, "" | "." | "..")),
                "{SETTINGS_TABLE}.{key} must be a path such as {}",
                route.default_path()
            );
            ensure!(
                routes.iter().all(|(_, other)| *other != path),
                "{SETTINGS_TABLE}.{key} is the path of another route"
            );
            routes.push((route, path));
        }

        let data_dir = match (data_dir_from_env(env), path("data_dir")?) {
            (None, Some(set)) => set,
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
            time_zone: string("time_zone")?,
            cache_ms: cache_ms.unwrap_or(15_000),
            routes,
            choices: ModelChoices::read(&file)?,
        })
    }
}

fn data_dir_from_env(env: &Env) -> Option<PathBuf> {
    env.path_var("MINIMAX_DATA_DIR")
        .or_else(|| env.path_var("MAVIS_DATA_DIR"))
}

/// Releases differ in where they start a new one.
fn default_data_dir(env: &Env) -> PathBuf {
    let usual = env.home.join(".minimax");
    let share = env.path_var("XDG_DATA_HOME");
    let known = [
        usual.clone(),
        (share.unwrap_or_else(|| env.home.join(".local/share"))).join("minimax"),
        env.home.join(".minimax-code"),
        env.home.join(".mavis"),
    ];
    data_dir_from_env(env)
        .or_else(|| known.into_iter().find(|folder| folder.is_dir()))
        .unwrap_or(usual)
}
