//! Assembles the DSH plugin and the standalone settings page from the scripts embedded in the
//! binary. Both show the same settings card.

use serde_json::{Value, json};

/// The name of the npm package, which is also the name of its folder.
pub const PACKAGE_NAME: &str = "deja-minimax";

/// The id under which the plugin offers MiniMax's models to DSH. `plugin/provider.js` has it too.
pub const PROVIDER_ID: &str = "minimax-code";

/// The modules of the settings card, each after those that it imports.
const CARD_MODULES: [&str; 11] = [
    include_str!("plugin/english.js"),
    include_str!("plugin/chinese.js"),
    include_str!("plugin/words.js"),
    include_str!("plugin/requests.js"),
    include_str!("plugin/elements.js"),
    include_str!("plugin/section.js"),
    include_str!("plugin/account-section.js"),
    include_str!("plugin/points-section.js"),
    include_str!("plugin/checkin-section.js"),
    include_str!("plugin/models-section.js"),
    include_str!("plugin/card.js"),
];

/// Joins the card's modules and `startup_code` into one plain script, because DSH's page cannot
/// load modules. A wrapping function keeps its names apart from those of other plugins.
fn bundle_card_script(startup_code: &str) -> String {
    let css = json!(include_str!("plugin/card.css"));
    let modules = CARD_MODULES.into_iter().chain([startup_code]);
    let lines = modules.flat_map(str::lines);
    let lines = lines.filter(|line| !line.starts_with("import "));
    let code = Vec::from_iter(lines.map(|line| line.trim_start_matches("export "))).join("\n");
    format!("(() => {{\nconst CARD_CSS = {css};\n{code}\n}})();\n")
}

/// Returns the name and content of each file of the package. `deja` is the path of the binary that
/// the plugin runs.
pub fn package_files(deja: &str) -> Vec<(&'static str, String)> {
    let manifest = json!({
        "name": PACKAGE_NAME,
        "version": env!("CARGO_PKG_VERSION"),
        "description": "Your own MiniMax Code subscription as a model provider (unofficial)",
        "private": true,
        "type": "module",
        "exports": {".": "./index.js", "./client": "./client.js", "./package.json": "./package.json"},
        "dsh": {
            "bundle": {"patch": "./cordis.patch.yml"},
            "client": {"platform": "web", "inject": ["@deepseek-ai/dsh-client-ui-settings"]},
        },
        "peerDependencies": {
            "@deepseek-ai/dsh-llm": "*",
            "@deepseek-ai/dsh-llm-pi-ai": "*",
            "@earendil-works/pi-ai": "*",
        },
    });
    // The YAML file is written as JSON, which is valid YAML and can quote any path.
    let patch = json!([{"insert": [{"id": "llm-minimax", "name": PACKAGE_NAME, "config": {"deja": deja}}]}]);
    vec![
        ("package.json", format!("{manifest:#}\n")),
        ("cordis.patch.yml", format!("{patch:#}\n")),
        ("index.js", include_str!("plugin/index.js").to_owned()),
        ("deja.js", include_str!("plugin/deja.js").to_owned()),
        ("provider.js", include_str!("plugin/provider.js").to_owned()),
        ("routes.js", include_str!("plugin/routes.js").to_owned()),
        (
            "client.js",
            bundle_card_script(include_str!("plugin/seat.js")),
        ),
    ]
}

/// Returns the standalone settings page. `routes` is safe to put inside its script, because the
/// settings allow only plain characters in a route.
pub fn panel_html(routes: &Value, nonce: &str) -> String {
    let startup_code = format!(
        "document.documentElement.lang = pageLocale();\n\
         mountCard(document.querySelector('main'), {routes});"
    );
    include_str!("plugin/panel.html")
        .replace("$NONCE", nonce)
        .replace("$SCRIPT", &bundle_card_script(&startup_code))
}
