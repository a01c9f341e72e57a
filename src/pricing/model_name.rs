//! Lists the names under which a model's price may be found.
//!
//! Only what says where or when a model was served is removed. A name is never matched by its
//! start, because one more word, such as `-mini`, makes it another model.

use std::sync::LazyLock;

use regex::Regex;

/// A model that one of these serves runs on the user's own hardware, so no list price applies.
const LOCAL_PROVIDERS: &[&str] = &[
    "llama.cpp",
    "llamacpp",
    "lm-studio",
    "lm_studio",
    "lmstudio",
    "local",
    "ollama",
    "ollama_chat",
    "vllm",
];

/// Each of these is removed in turn, and every result is a name to look up.
static DECORATIONS: LazyLock<[Regex; 5]> = LazyLock::new(|| {
    let context_size = r"\[[0-9]+[km]\]$";
    let provider = r"^(?:.*/|[a-z-]+:)";
    let cloud_region_and_vendor = r"^(?:[a-z-]+\.)+";
    let cloud_revision = r"-v[0-9]+:[0-9]+$|-v1$|@default$|@latest$";
    let snapshot_date = r"[-@]20[0-9]{2}-?[01][0-9]-?[0-3][0-9]$";
    [
        context_size,
        provider,
        cloud_region_and_vendor,
        cloud_revision,
        snapshot_date,
    ]
    .map(|pattern| Regex::new(pattern).expect("valid"))
});

/// Returns the form in which names are compared, so that `Acme-4.5` is `acme-4-5`.
pub fn lookup_key(name: &str) -> String {
    name.trim().to_lowercase().replace(['.', '@'], "-")
}

/// Returns the keys to look a model up by, from its full name to its plainest.
pub fn lookup_keys(model: &str) -> Vec<String> {
    let mut name = model.trim().to_lowercase();
    let mut keys = vec![lookup_key(&name)];
    for decoration in DECORATIONS.iter() {
        name = decoration.replace(&name, "").into_owned();
        keys.push(lookup_key(&name));
    }
    // An empty key stands for a model that was not recorded at all.
    keys.retain(|key| !key.is_empty() || model.is_empty());
    keys
}

pub fn is_served_locally(model: &str) -> bool {
    let provider = model.split(['/', ':']).next().unwrap_or_default();
    LOCAL_PROVIDERS.contains(&provider.to_lowercase().as_str())
}
