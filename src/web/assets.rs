//! The style sheet and the script that every page has inline, and the policy that allows only them.

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};

pub const STYLE: &str = concat!(
    include_str!("style/base.css"),
    include_str!("style/lists.css"),
    include_str!("style/session.css"),
    include_str!("style/steps.css"),
    include_str!("style/stats.css"),
);

/// Each module comes after those that it imports.
const MODULES: &[&str] = &[
    include_str!("script/dom.js"),
    include_str!("script/search.js"),
    include_str!("script/place.js"),
    include_str!("script/matches.js"),
    include_str!("script/steps.js"),
    include_str!("script/labels.js"),
    include_str!("script/keys.js"),
    include_str!("script/main.js"),
];

/// The modules as one script, since a saved page cannot load others. They share its scope, so their
/// imports, which must take one line each, are left out.
pub static SCRIPT: LazyLock<String> = LazyLock::new(|| {
    let lines = MODULES.iter().flat_map(|module| module.lines());
    let lines = lines.filter(|line| !line.starts_with("import "));
    let lines = lines.map(|line| line.strip_prefix("export ").unwrap_or(line));
    format!("\"use strict\";\n{}\n", Vec::from_iter(lines).join("\n"))
});

/// Returns the policy that lets only deja's own inline script and style sheet take effect.
pub fn content_security_policy() -> &'static str {
    static POLICY: LazyLock<String> = LazyLock::new(|| {
        // A browser hashes the text with its line ends normalised, whatever the checkout had.
        let hash = |text: &str| BASE64_STANDARD.encode(Sha256::digest(text.replace("\r\n", "\n")));
        format!(
            "default-src 'none'; style-src 'sha256-{}'; script-src 'sha256-{}'; img-src data:; \
            connect-src 'self'; form-action 'self'; base-uri 'none'",
            hash(STYLE),
            hash(&SCRIPT)
        )
    });
    &POLICY
}
