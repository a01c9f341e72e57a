//! The plugin for DSH and the panel, both embedded in the binary. They share one card.

use serde_json::{Value, json};

/// The npm package's name, and so its folder.
pub const PACKAGE_NAME: &str = "deja-minimax";

/// The card and `start` as one plain script, which is all that DSH's page can load. Its names
/// must not meet those of other plugins.
fn bundle_card_script(start: &str) -> String {
    let css = json!(include_str!("plugin/card.css"));
    let words = include_str!("plugin/words.js");
    let modules = [words, include_str!("plugin/card.js"), start];
    let lines = modules.into_iter().flat_map(str::lines);
    let lines = lines.filter(|line| !line.starts_with("import "));
    let code = Vec::from_iter(lines.map(|line| line.trim_start_matches("export "))).join("\n");
    format!("(() => {{\nconst CARD_CSS = {css};\n{code}\n}})();\n")
}

/// The package's files by name. `deja` is the path of the binary that it is to run.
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
    // JSON is YAML, and quotes any path.
    let rows = json!([{"insert": [{"id": "llm-minimax", "name": PACKAGE_NAME, "config": {"deja": deja}}]}]);
    vec![
        ("package.json", format!("{manifest:#}\n")),
        ("cordis.patch.yml", format!("{rows:#}\n")),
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

/// The settings allow only plain characters in a route, so they cannot close the script.
pub fn panel_html(routes: &Value, nonce: &str) -> String {
    let start = format!("mountCard(document.querySelector('main'), {routes});");
    include_str!("plugin/panel.html")
        .replace("$NONCE", nonce)
        .replace("$SCRIPT", &bundle_card_script(&start))
}
