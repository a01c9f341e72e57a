//! The names of all settings, and the guess at which one a misspelt or misplaced name means.

/// The keys whose values only keep things out. deja applies them even when it has to guess.
pub const EXCLUDE_PROJECTS: SettingName = ("index", "exclude_projects");
pub const EXCLUDE_AGENTS: SettingName = ("index", "exclude_harnesses");
pub const SYNC_EXCLUDE: SettingName = ("sync", "exclude");
pub const REDACT_PATTERNS: SettingName = ("redact", "patterns");
pub const PROTECTIVE_LISTS: [SettingName; 4] = [
    EXCLUDE_PROJECTS,
    EXCLUDE_AGENTS,
    SYNC_EXCLUDE,
    REDACT_PATTERNS,
];

/// The table whose keys are the names of agents.
pub const HOMES_TABLE: &str = "homes";

/// The table whose keys are the names of models.
pub const PRICES_TABLE: &str = "prices";

/// The table in which deja-vu, deja's predecessor, names its embedding server. deja does not read
/// it, because only `deja embed` may turn on search by meaning or choose a model to download.
pub const EMBED_TABLE: &str = "embed";

/// A table and a key in it.
pub type SettingName = (&'static str, &'static str);

/// Each table of `config.toml` with its keys, separated by spaces.
const TABLES: &[(&str, &str)] = &[
    (
        "index",
        "exclude_projects exclude_harnesses tool_output commands edits paths policy_file",
    ),
    ("sync", "exclude interval auto"),
    ("redact", "patterns allow"),
    ("archive", "native"),
    ("search", "subagents"),
    ("hooks", "recall autorecall_local_only"),
    (
        "minimax",
        "data_dir region auth_file config_file base_url cloud_base_url account_base_url time_zone \
         cache_ms enabled_model_ids image_overrides context_windows use_maximum_context_window \
         status_route usage_route checkin_route signin_status_route claim_route models_route \
         save_route panel_route",
    ),
    // The remaining keys are deja-vu's, which shares the file. They have no effect in deja.
    ("", "embed_every"),
    ("hooks", "recall_global no_source_hints no_auto_index"),
    (
        "index",
        "dir notes_file include_subagents writes stores search_only",
    ),
    (
        EMBED_TABLE,
        "every url model api_key batch query_prefix passage_prefix off",
    ),
];

/// Other names that people give to the protective lists. A name may include its table's.
const SYNONYMS: &[(&str, SettingName)] = &[
    ("exclude", EXCLUDE_PROJECTS),
    ("exclude_paths", EXCLUDE_PROJECTS),
    ("exclude_dirs", EXCLUDE_PROJECTS),
    ("exclude_agents", EXCLUDE_AGENTS),
    ("exclude_harness", EXCLUDE_AGENTS),
];

/// A name with one of these parts is probably meant to keep something private.
const PRIVACY_WORDS: &str = "exclu redact ignor secret priva deny block blacklist skip mask scrub";

pub fn all() -> impl Iterator<Item = SettingName> {
    TABLES
        .iter()
        .flat_map(|&(table, keys)| keys.split(' ').map(move |key| (table, key)))
}

fn table_names() -> impl Iterator<Item = &'static str> {
    let tables = TABLES.iter().map(|&(table, _)| table);
    tables
        .filter(|name| !name.is_empty())
        .chain([HOMES_TABLE, PRICES_TABLE])
}

/// Returns the setting that has this name, in any spelling that [`is_same_key`] accepts.
pub fn find(table: &str, key: &str) -> Option<SettingName> {
    all().find(|name| is_same_key(name.0, table) && is_same_key(name.1, key))
}

/// Returns the table that this name is, or probably means.
pub fn guess_table(table: &str) -> Option<&'static str> {
    closest_name(table, table_names()).or_else(|| extended_name(table, table_names()))
}

/// Returns the setting that an unknown name probably means.
pub fn guess(table: &str, key: &str) -> Option<SettingName> {
    let likely_table = guess_table(table);
    let own_keys = || all().filter(|name| Some(name.0) == likely_table);
    let own_key_names = || own_keys().map(|name| name.1);
    let in_own_table = |key: &str| own_keys().find(|name| name.1 == key);
    // Outside `[sync]`, `exclude` must get its stricter meaning, so the synonyms come first.
    let candidates = || {
        let joined = all().map(|name| (format!("{}{}", name.0, name.1), name));
        (SYNONYMS.iter().map(|&(word, name)| (word.to_owned(), name)))
            .chain(all().map(|name| (name.1.to_owned(), name)))
            .chain(joined)
    };
    let in_any_table = |written: &str| {
        let distances = candidates().filter_map(|(word, name)| {
            let distance = typo_distance(written, &word)?;
            Some((distance, name))
        });
        Some(distances.min_by_key(|(distance, _)| *distance)?.1)
    };
    (closest_name(key, own_key_names()).and_then(in_own_table))
        .or_else(|| in_any_table(&format!("{table}{key}")))
        .or_else(|| in_any_table(key))
        .or_else(|| extended_name(key, own_key_names()).and_then(in_own_table))
}

/// Returns whether a name suggests that its setting is meant to keep something private.
pub fn suggests_privacy(table: &str, key: &str) -> bool {
    let name = simplify(&format!("{table}.{key}"));
    guess_table(table) == Some(REDACT_PATTERNS.0)
        || PRIVACY_WORDS.split(' ').any(|word| name.contains(word))
}

/// Compares two keys, ignoring letter case, underscores and hyphens, so that `cache_ms` equals
/// `cacheMs`.
pub fn is_same_key(a: &str, b: &str) -> bool {
    significant_bytes(a).eq(significant_bytes(b))
}

fn significant_bytes(name: &str) -> impl Iterator<Item = u8> {
    let bytes = name.bytes().filter(|byte| !b"_-".contains(byte));
    bytes.map(|byte| byte.to_ascii_lowercase())
}

/// Returns the one of `known` that `written` most probably is a typing mistake for.
pub fn closest_name<'a>(written: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let distances = known.filter_map(|name| Some((typo_distance(written, name)?, name)));
    Some(distances.min_by_key(|(distance, _)| *distance)?.1)
}

/// Returns the one of `known` that `written` starts with, as `allowlist` starts with `allow`.
fn extended_name<'a>(written: &str, mut known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    known.find(|name| simplify(written).starts_with(&simplify(name)))
}

/// Counts the typing mistakes between two names, or returns `None` if they are different words.
fn typo_distance(written: &str, known: &str) -> Option<usize> {
    let (written, known) = (simplify(written), simplify(known));
    let limit = if known.len() < 7 { 1 } else { 2 };
    let is_near = written.len().abs_diff(known.len()) <= limit;
    let distance = is_near.then(|| strsim::osa_distance(&written, &known))?;
    (distance <= limit).then_some(distance)
}

fn simplify(name: &str) -> String {
    name.to_lowercase().replace(['_', '-', ' ', '.'], "")
}
