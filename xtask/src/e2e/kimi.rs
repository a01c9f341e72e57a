//! Kimi Code.

use super::client::Client;

pub const CLIENT: Client = Client {
    name: "kimi",
    package: "@moonshot-ai/kimi-code",
    versions: &["0.28.0", "latest"],
    launcher: "dist/main.mjs",
    install_target: "kimi-auto",
    config_file: ".kimi-code/config.toml",
    config,
    vars,
    self_check: (&["doctor"], "OK config.toml"),
    store: ".kimi-code/sessions",
    // Under `-p`, newer releases take the model from the session, and a rebuilt one names none.
    resume_args: &["-m", "scripted"],
    handoff_args: &[],
};

fn config(url: &str) -> String {
    format!(
        r#"# The user's own settings.
default_model = "scripted"
telemetry = false

[models.scripted]
provider = "loopback"
model = "scripted"
max_context_size = 200000
capabilities = ["tool_use"]

[providers.loopback]
type = "kimi"
base_url = "{url}/v1"
api_key = "unused"
"#
    )
}

fn vars(_: &str) -> Vec<(&'static str, String)> {
    vec![
        ("KIMI_DISABLE_TELEMETRY", "1".into()),
        ("KIMI_CODE_NO_AUTO_UPDATE", "1".into()),
        ("KIMI_CODE_MODEL_CATALOG_REFRESH_ON_START", "0".into()),
    ]
}
