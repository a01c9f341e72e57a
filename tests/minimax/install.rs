use insta::assert_snapshot;
use serde_json::Value;

use super::World;

const DESKTOP: &str = ".dsh/profiles/desktop/package.json";
const MANIFEST: &str = r#"{
	"name": "dsh-profile-desktop",
	"dependencies": {
		"dsh-notes": "^1.0.0"
	},
	"dsh": { "profile": { "bundles": ["@deepseek-ai/dsh-base", "dsh-notes"] } }
}"#;

#[test]
fn it_goes_into_every_profile_and_comes_out_without_a_trace() {
    let world = World::new();
    let manifest = format!("\u{feff}{}", MANIFEST.replace('\n', "\r\n"));
    world.write(DESKTOP, &manifest);
    let before = world.files("");
    world.ok("install dsh-minimax --dry-run").has(" client.js");
    assert_eq!(world.files(""), before);

    assert_snapshot!(world.ok("install dsh-minimax").stdout, @r"
    MiniMax Code in DeepSeek Harness
      plugin        created    ~/.dsh/profiles/node_modules/deja-minimax
      profile       updated    ~/.dsh/profiles/desktop/package.json
      profile       created    ~/.dsh/profiles/headless/package.json
      profile       created    ~/.dsh/profiles/web/package.json
    ");
    let edited: Value = serde_json::from_str(&world.read(DESKTOP)[3..]).unwrap();
    assert_eq!(edited["dsh"]["profile"]["bundles"][2], "deja-minimax");
    assert!(edited["dependencies"]["deja-minimax"].is_string());
    let rows = world.read(".dsh/profiles/node_modules/deja-minimax/cordis.patch.yml");
    assert!(rows.contains(crate::support::DEJA));
    world
        .ok("install dsh-minimax")
        .lacks("updated")
        .lacks("created");

    world.ok("uninstall dsh-minimax");
    assert_eq!(world.files(""), before);
    assert_eq!(world.read(DESKTOP), manifest);
    assert_eq!(world.path(".dsh/profiles").read_dir().unwrap().count(), 1);
    world.ok("uninstall dsh-minimax").has("Nothing to remove.");
}

#[test]
fn it_is_never_installed_unasked_but_goes_with_all_the_rest() {
    let world = World::new();
    world.mkdir(".claude");
    world.ok("install --all --no-index").lacks("MiniMax");
    world.run("install").has("dsh-minimax");
    world
        .ok("install dsh-minimax claude --no-index")
        .has("Claude Code");
    world.ok("uninstall --all").has("deja-minimax");
    assert!(!world.path(".dsh").exists());
}

#[test]
fn a_profile_that_dsh_has_run_stays() {
    let mut world = World::new();
    world.home.set("DSH_HOME", "~/harness");
    world.ok("install dsh-minimax");
    world.write("harness/profiles/web/cordis.yml", "[]");
    world.ok("uninstall dsh-minimax");
    let manifest = world.read("harness/profiles/web/package.json");
    assert!(manifest.contains("dsh-web-app") && !manifest.contains("deja"));
}

#[test]
fn a_profile_with_the_other_plugin_or_with_bad_json_is_left_alone() {
    let world = World::new();
    for (text, complaint) in [
        (
            MANIFEST.replace("dsh-notes", "dsh-minimax-connect"),
            "remove that plugin",
        ),
        (MANIFEST.replace("]", ""), "not valid JSON"),
    ] {
        world.write(DESKTOP, &text);
        let output = world.run("install dsh-minimax");
        output.has(complaint).has("[exit 1]");
        assert_eq!(world.read(DESKTOP), text);
    }
}

#[test]
fn the_plugin_stays_while_a_profile_still_names_it() {
    let world = World::new();
    world.ok("install dsh-minimax");
    world.append(".dsh/profiles/web/package.json", "oops");
    world.run("uninstall dsh-minimax").has("[exit 1]");
    assert!(
        world
            .path(".dsh/profiles/node_modules/deja-minimax/index.js")
            .exists()
    );
}
