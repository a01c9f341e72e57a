//! Tests the list of MiniMax models: where it comes from, and how the user's settings change it.

use insta::assert_snapshot;

use super::{CONFIG, SignedInHome};

const YAML: &str = "\
defaultModel: minimax/MiniMax-M3
provider:
  other:
    options: {apiKey: sk-private}
    models: {gpt: {}}
  minimax:
    npm: '@ai-sdk/anthropic'
    model_order: [retired, MiniMax-M4]
    models:
      MiniMax-M3: &m3
        name: M3
        limit: {context: 512000, output: 128000}
        contextWindowOptions:
          - 512000
          - 1000000
        modalities: {input: [text, image, video], output: [text]}
      MiniMax-M2.7:
        limit: {context: 200000, output: 64000}
        reasoning: false
      hidden: {enabled: false}
      MiniMax-M4:
        <<: *m3
        thinking: {effortOptions: [default, max, low]}
";

#[test]
fn the_models_come_from_minimax_codes_config() {
    let signed_in = SignedInHome::new();
    signed_in.write(".minimax/config.yaml", YAML);
    let listed = signed_in.ok("minimax models").to_string();
    assert_snapshot!(listed, @r"
    MiniMax-M4    512000 context  128000 output  text, images  thinking low, max
    MiniMax-M3    512000 context  128000 output  text, images  thinking xhigh, max
    MiniMax-M2.7  200000 context  64000 output   text          no thinking
    ");
    let on_windows = format!("\u{feff}---\n\n{YAML}").replace('\n', "\r\n");
    signed_in.write(".minimax/config.yaml", on_windows.replace("  ", "    "));
    assert_eq!(signed_in.ok("minimax models").to_string(), listed);
    let roster = signed_in.json("minimax models --json");
    assert_eq!(roster["models"][1]["id"], "MiniMax-M3");
    assert_eq!(roster["models"][1]["name"], "M3");
}

#[test]
fn four_built_in_models_are_the_fallback_and_the_config_is_never_quoted() {
    let signed_in = SignedInHome::new();
    signed_in.write(".minimax/config.yaml", "a: 1\napiKey: sk-private: [\n");
    assert_snapshot!(signed_in.ok("minimax models"), @r"
    MiniMax-M3                  512000 context  128000 output  text, images  thinking xhigh, max
    MiniMax-M3.1-Flash-Preview  512000 context  128000 output  text, images  thinking low, medium, high, xhigh, max
    MiniMax-M2.7                200000 context  128000 output  text          thinking xhigh, max
    MiniMax-M2.7-highspeed      200000 context  128000 output  text          thinking xhigh, max
    [stderr] This is the built-in list. ~/.minimax/config.yaml: line 2 is not valid YAML
    ");
    for empty in ["", "provider: {minimax: {models: []}}", "- sk-private"] {
        signed_in.write(".minimax/config.yaml", empty);
        let output = signed_in.ok("minimax models --json");
        output.has("lists no MiniMax models").lacks("sk-private");
    }
}

#[test]
fn the_settings_apply_to_each_model() {
    let mut signed_in = SignedInHome::new();
    signed_in.write("models.yaml", YAML);
    let settings = r#"[minimax]
        config_file = "~/models.yaml"
        useMaximumContextWindow = true
        enabled_model_ids = { "MiniMax-M2.7" = false, "MiniMax-M3" = true }
        image_overrides = { "MiniMax-M2.7" = "on", "MiniMax-M3" = "Off" }
        context_windows = { "MiniMax-M4" = 512000, "MiniMax-M2.7" = 1000000 }"#;
    signed_in.write(CONFIG, settings);
    assert_snapshot!(signed_in.ok("minimax models"), @r"
    MiniMax-M4    512000 context   128000 output  text, images  thinking low, max
    MiniMax-M3    1000000 context  128000 output  text          thinking xhigh, max
    MiniMax-M2.7  200000 context   64000 output   text, images  disabled
    ");

    let base = signed_in.mock.url() + "/llm";
    signed_in
        .home
        .set("DEJA_MINIMAX_LLM_URL", format!("{base}/v1/"));
    assert_eq!(signed_in.json("minimax models --json")["baseUrl"], base);
}
