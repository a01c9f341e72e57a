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
