//! Tests the cost in `deja stats`, and the `[prices]` setting.

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::support::{Claude, Home, Recording, SessionBuilder, items};

const CONFIG: &str = ".config/deja/config.toml";
const MILLION: u64 = 1_000_000;

fn add_reply(session: &mut Claude, id: &str, model: &str, usage: Value) {
    let content = json!([{"type": "text", "text": "Done."}]);
    let message =
        json!({"id": id, "role": "assistant", "model": model, "content": content, "usage": usage});
    session.record(json!({"type": "assistant", "message": message}));
}

/// Returns a home with one reply that used a million tokens of each kind.
fn home_with_model(model: &str) -> Home {
    let home = Home::new();
    let mut session = Claude::new("aaaaaaaa-1111", "shop");
    let usage = json!({
        "input_tokens": MILLION, "output_tokens": MILLION,
        "cache_read_input_tokens": MILLION, "cache_creation_input_tokens": MILLION,
    });
    add_reply(session.user("Add the tax"), "m1", model, usage);
    session.save(&home);
    home
}

fn usd(home: &Home, flags: &str) -> Value {
    home.json(&format!("stats --json {flags}"))["cost"]["usd"].clone()
}

#[test]
fn the_cost_is_divided_by_model_project_day_and_session() {
    let home = home_with_model("claude-sonnet-4-5-20250929");
    let mut feed = Claude::new("bbbbbbbb-2222", "blog");
    let output = json!({"output_tokens": MILLION});
    feed.user("Add a feed");
    add_reply(&mut feed, "m2", "claude-opus-4-6[1m]", output.clone());
    feed.on("2025-04-02").user("And a sitemap");
    add_reply(&mut feed, "m3", "acme-1", output);
    feed.save(&home);
    assert_snapshot!(home.ok("stats --cost"), @r#"
    Cost: $47.05+ · list prices of 2026-12-31
    This is an estimate of what the tokens would cost through the API. Subscriptions are billed differently.
    Not counted, for lack of a price: acme-1 (1.0M tokens). Add [prices."acme-1"] to config.toml.

    Cost by model
         $25.00  claude-opus-4-6[1m]
         $22.05  claude-sonnet-4-5-20250929

    Cost by project
        $25.00+  blog
         $22.05  shop

    Cost by day
       no price  2025-04-02
         $47.05  2025-03-01

    Cost by session
        $25.00+  bbbbbbbb  blog  Add a feed
         $22.05  aaaaaaaa  shop  Add the tax
    "#);
    let cost = &home.json("stats --json")["cost"];
    assert_eq!(cost["usd"], 47.05);
    assert_eq!(cost["unpriced_models"][0]["model"], "acme-1");
    assert_eq!(
        cost["by_day"][1],
        json!({"date": "2025-04-02", "usd": 0.0, "unpriced_tokens": MILLION})
    );
    assert_eq!(cost["by_session"][0]["id"], "bbbbbbbb-2222");
    home.ok("stats --html -").has("$47.05+").has("acme-1");

    home.write(CONFIG, "[prices.\"acme-1\"]\ninput = 1\noutput = 2.5\n");
    assert_eq!(usd(&home, "--since 'April 2025'"), 2.5);
    assert_eq!(usd(&home, "--until 2025-03"), 47.05);
}

#[test]
fn one_hour_cache_writes_cost_more_and_count_once() {
    let home = Home::new();
    let usage = json!({
        "cache_creation_input_tokens": 3 * MILLION,
        "cache_creation": {"ephemeral_1h_input_tokens": MILLION},
    });
    let mut session = Claude::new("aaaaaaaa-1111", "shop");
    session.user("Add the tax");
    // Each record of a reply repeats its usage, also across two snapshots.
    for _ in 0..2 {
        add_reply(&mut session, "m1", "claude-opus-4-6", usage.clone());
        session.save(&home);
        assert_eq!(usd(&home, ""), 22.5);
    }
    session.on("2025-04-02").user("And refunds");
    add_reply(&mut session, "m2", "claude-opus-4-6", usage);
    session.save(&home);
    assert_eq!(usd(&home, "--since 2025-04-01"), 22.5);
    home.remove_sources_and_cache();
    assert_eq!(usd(&home, ""), 45.0);
}

#[test]
fn a_subagents_cost_is_part_of_its_sessions() {
    let home = Home::new();
    Recording::named("kimi/2.1.0/subagent").install(&home);
    let stats = home.json("stats --json");
    let prices = items(&stats["models"]).iter().map(|row| {
        let rates = "input = 0\noutput = 1e6\ncache_read = 0\ncache_write = 0";
        format!("[prices.{}]\n{rates}\n", row["model"])
    });
    home.write(CONFIG, String::from_iter(prices));
    let cost = &home.json("stats --json")["cost"];
    assert_eq!(cost["usd"].as_f64(), stats["tokens"]["output"].as_f64());
    assert!(stats["subagent_sessions"] != 0 && cost["usd"] != 0.0);
    assert_eq!(stats["total_sessions"], items(&cost["by_session"]).len());
}

#[test]
fn a_missing_cache_rate_is_assumed_and_named() {
    let home = home_with_model("bedrock/acme-1.5");
    home.write(
        CONFIG,
        "[prices.Acme-1.5]\ninput = 2\noutput = 10\ncacheRead = 0.5\n",
    );
    assert_eq!(usd(&home, ""), 14.5);
    home.ok("stats")
        .has("has no `cache_write`, so deja assumes $2 per million");

    // A listed model keeps the proportions of its list price.
    let home = home_with_model("claude-sonnet-4-5-20250929");
    home.write(
        CONFIG,
        "[prices.claude-sonnet-4-5]\ninput = 1\noutput = 5\n",
    );
    assert_eq!(usd(&home, ""), 7.35);
}

#[test]
fn a_bad_price_is_reported_and_never_counts_as_zero() {
    let home = home_with_model("acme-1");
    for (rates, problem) in [
        (
            "input = 2",
            "config.toml:1: deja ignores [prices.\"acme-1\"], because it has no `output`",
        ),
        ("", "it has no `input`"),
        ("input = 2\noutput = \"$10\"", "config.toml:3: deja ignores"),
        (
            "input = -2\noutput = 1",
            "`input` is not a number of 0 or more",
        ),
        (
            "input = nan\noutput = 1",
            "`input` is not a number of 0 or more",
        ),
        (
            "input = 2\noutput = 1\ncache_reads = 1",
            "write `cache_read`",
        ),
    ] {
        home.write(CONFIG, format!("[prices.\"acme-1\"]\n{rates}\n"));
        home.ok("stats --cost").has(problem).has("Cost: no price");
    }
    home.write(CONFIG, "[prices]\nacme-1 = 2\n");
    home.ok("snapshot").has("`prices.acme-1` is not a table");
}
