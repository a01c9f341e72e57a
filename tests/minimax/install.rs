//! Tests installing deja's MiniMax plugin into DSH's profiles, and removing it.

use insta::assert_snapshot;
use serde_json::Value;

use super::SignedInHome;

const DESKTOP: &str = ".dsh/profiles/desktop/package.json";
const MANIFEST: &str = r#"{
	"name": "dsh-profile-desktop",
	"dependencies": {
		"dsh-notes": "^1.0.0"
	},
	"dsh": { "profile": { "bundles": ["@deepseek-ai/dsh-base", "dsh-notes"] } }
}"#;

#[test]
fn the_plugin_installs_into_every_profile_and_uninstalls_without_a_trace() {
    let signed_in = SignedInHome::new();
    let manifest = format!("\u{feff}{}", MANIFEST.replace('\n', "\r\n"));
    signed_in.write(DESKTOP, &manifest);
    let before = signed_in.files("");
    signed_in
        .ok("install dsh-minimax --dry-run")
        .has(" client.js");
    assert_eq!(signed_in.files(""), before);

    assert_snapshot!(signed_in.ok("install dsh-minimax").stdout, @r"
    MiniMax Code in DeepSeek Harness
      plugin        created    ~/.dsh/profiles/node_modules/deja-minimax
      profile       updated    ~/.dsh/profiles/desktop/package.json
      profile       created    ~/.dsh/profiles/headless/package.json
      profile       created    ~/.dsh/profiles/web/package.json
    ");
    let edited: Value = serde_json::from_str(&signed_in.read(DESKTOP)[3..]).unwrap();
    assert_eq!(edited["dsh"]["profile"]["bundles"][2], "deja-minimax");
    assert!(edited["dependencies"]["deja-minimax"].is_string());
    let rows = signed_in.read(".dsh/profiles/node_modules/deja-minimax/cordis.patch.yml");
    assert!(rows.contains(crate::support::DEJA));
    signed_in
        .ok("install dsh-minimax")
        .lacks("updated")
        .lacks("created");

    signed_in.ok("uninstall dsh-minimax");
    assert_eq!(signed_in.files(""), before);
    assert_eq!(signed_in.read(DESKTOP), manifest);
    assert_eq!(
        signed_in.path(".dsh/profiles").read_dir().unwrap().count(),
        1
    );
    signed_in
        .ok("uninstall dsh-minimax")
        .has("Nothing to remove.");
}

#[test]
fn the_plugin_is_installed_only_by_name_but_uninstalled_with_everything_else() {
    let signed_in = SignedInHome::new();
    signed_in.mkdir(".claude");
    signed_in.ok("install --all --no-index").lacks("MiniMax");
    signed_in.run("install").has("dsh-minimax");
    signed_in
        .ok("install dsh-minimax claude --no-index")
        .has("Claude Code");
    signed_in.ok("uninstall --all").has("deja-minimax");
    assert!(!signed_in.path(".dsh").exists());
}

#[test]
fn a_profile_that_dsh_has_run_stays() {
    let mut signed_in = SignedInHome::new();
    signed_in.home.set("DSH_HOME", "~/harness");
    signed_in.ok("install dsh-minimax");
    signed_in.write("harness/profiles/web/cordis.yml", "[]");
    signed_in.ok("uninstall dsh-minimax");
    let manifest = signed_in.read("harness/profiles/web/package.json");
    assert!(manifest.contains("dsh-web-app") && !manifest.contains("deja"));
}

#[test]
fn a_profile_with_the_other_plugin_or_with_bad_json_is_left_alone() {
    let signed_in = SignedInHome::new();
    for (text, complaint) in [
        (
            MANIFEST.replace("dsh-notes", "dsh-minimax-connect"),
            "remove that plugin",
        ),
        (MANIFEST.replace("]", ""), "not valid JSON"),
    ] {
        signed_in.write(DESKTOP, &text);
        let output = signed_in.run("install dsh-minimax");
        output.has(complaint).has("[exit 1]");
        assert_eq!(signed_in.read(DESKTOP), text);
    }
}

#[test]
fn the_plugin_stays_while_a_profile_still_names_it() {
    let signed_in = SignedInHome::new();
    signed_in.ok("install dsh-minimax");
    signed_in.append(".dsh/profiles/web/package.json", "oops");
    signed_in.run("uninstall dsh-minimax").has("[exit 1]");
    assert!(
        signed_in
            .path(".dsh/profiles/node_modules/deja-minimax/index.js")
            .exists()
    );
}

const SETTINGS: &str = ".dsh/settings.yaml";
const HOME_PATCH: &str = ".dsh/cordis.patch.yml";
const WEB_PATCH: &str = ".dsh/profiles/web/cordis.patch.yml";
const DEFAULT_SECTION: &str =
    "agent-default-model:\n  provider: minimax-code\n  model: MiniMax-M3\n";
const DEFAULT_ROW: &str = "- id: agent-default-model\n  name: '@deepseek-ai/dsh-agent-default-model'\n  \
                           config:\n    provider: minimax-code\n    model: MiniMax-M3\n";

#[test]
fn uninstalling_removes_a_default_model_that_needs_the_plugin() {
    let in_brackets = "{id: agent-default-model, config: {provider: minimax-code, model: m}}";
    let other_row = "- id: other # mine\n  config: {key: !!js process.env.KEY}\n";
    for (file, before, after) in [
        (
            SETTINGS,
            format!("a: 1\n{DEFAULT_SECTION}# Mine\nb: 2\n"),
            "a: 1\n# Mine\nb: 2\n",
        ),
        (
            SETTINGS,
            format!("a: 模型\n{}", DEFAULT_SECTION.trim_end()),
            "a: 模型",
        ),
        (
            SETTINGS,
            r#"{"agent-default-model": {"provider": "minimax-code"}, "a": 1}"#.to_owned(),
            r#"{"a": 1}"#,
        ),
        (WEB_PATCH, DEFAULT_ROW.to_owned(), "[]\n"),
        (
            WEB_PATCH,
            format!("# Mine\n{DEFAULT_ROW}"),
            "# Mine\n\n[]\n",
        ),
        (
            HOME_PATCH,
            format!("{DEFAULT_ROW}{other_row}-\n  {in_brackets}\n"),
            other_row,
        ),
        (
            HOME_PATCH,
            format!("[{in_brackets}, {{id: a}}]\n"),
            "[{id: a}]\n",
        ),
    ] {
        let on_windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let signed_in = SignedInHome::new();
        for (before, after) in [
            (before.clone(), after.to_owned()),
            (on_windows(&before), on_windows(after)),
        ] {
            signed_in.ok("install dsh-minimax");
            signed_in.write(file, &before);
            (signed_in.ok("uninstall dsh-minimax --dry-run"))
                .has("minimax-code")
                .lacks("Restart");
            assert_eq!(signed_in.read(file), before);
            let output = signed_in.ok("uninstall dsh-minimax");
            output.has("default model removed").has("Restart DeepSeek");
            assert_eq!(
                signed_in.read(file).trim_end(),
                after.trim_end(),
                "{before}"
            );
        }
    }
}

#[test]
fn a_default_model_that_does_not_need_the_plugin_stays() {
    let signed_in = SignedInHome::new();
    signed_in.write(SETTINGS, DEFAULT_SECTION);
    signed_in.ok("uninstall --all").has("Nothing to remove.");

    signed_in.ok("install dsh-minimax");
    signed_in.write(
        DESKTOP,
        MANIFEST.replace("dsh-notes", "dsh-minimax-connect"),
    );
    signed_in.ok("uninstall dsh-minimax").lacks("default model");
    assert_eq!(signed_in.read(SETTINGS), DEFAULT_SECTION);

    signed_in.remove(DESKTOP);
    signed_in.ok("install dsh-minimax");
    let other = DEFAULT_SECTION.replace("minimax-code", "deepseek # was minimax-code");
    signed_in.write(SETTINGS, &other);
    signed_in.ok("uninstall dsh-minimax").lacks("settings.yaml");
    assert_eq!(signed_in.read(SETTINGS), other);
}

#[test]
fn a_use_of_the_provider_that_uninstalling_cannot_remove_is_named() {
    let signed_in = SignedInHome::new();
    signed_in.ok("install dsh-minimax");
    let files = [
        (
            HOME_PATCH,
            DEFAULT_ROW.replace("id: agent-default-model", "id: acp"),
        ),
        (SETTINGS, format!("{DEFAULT_SECTION}oops: [\n")),
    ];
    for (file, text) in &files {
        signed_in.write(file, text);
    }
    signed_in
        .run("uninstall dsh-minimax")
        .has("cordis.patch.yml (it still uses the provider minimax-code")
        .has("settings.yaml was left untouched: remove the default model")
        .has("[exit 1]");
    assert!(
        files
            .iter()
            .all(|(file, text)| signed_in.read(file) == *text)
    );
}
