//! Tests the query language, and that forks, huge sessions and recalled text do not distort the
//! results.

use serde_json::json;

use crate::support::{Home, Kimi, NONE, SessionBuilder, items, noise, text};

/// Returns a home with a one-turn session for each pair of an id and a prompt.
fn home_with_prompts(turns: &[(&str, &str)]) -> Home {
    let home = Home::new();
    for (id, prompt) in turns {
        Kimi::new(id, "shop").turn(prompt, "Done.").save(&home);
    }
    home
}

#[test]
fn quotes_and_minus_signs_are_operators() {
    let home = home_with_prompts(&[
        ("a", "The connection pool leaks under kafka"),
        ("b", "Pool every redis connection"),
    ]);
    assert_eq!(home.search_ids("connection pool"), ["a", "b"]);
    assert_eq!(home.search_ids("'\"connection pool\"'"), ["a"]);
    assert_eq!(home.search_ids("connection -kafka"), ["b"]);
    assert_eq!(home.search_ids("'connection -\"redis connection\"'"), ["a"]);
    assert_eq!(home.search_ids("leaking"), ["a"]);
}

#[test]
fn no_character_is_a_syntax_error() {
    let home = home_with_prompts(&[("a", "The pool leaks")]);
    for noise in [
        "\"",
        "(",
        "a:[b TO",
        "AND NOT",
        "\\ * ^2 ~ {",
        "- --",
        "😀\u{301}",
    ] {
        let query = shlex::try_quote(noise).unwrap();
        assert_eq!(
            home.search_ids(&format!("-- pool {query}")),
            ["a"],
            "{noise}"
        );
    }
    assert_eq!(home.search_ids("'?!'"), NONE);
}

#[test]
fn identifiers_and_paths_match_whole_and_in_parts() {
    let home = home_with_prompts(&[
        ("a", "Rename parseTurnId in src/cart/tax_rules.py"),
        ("b", "Water the plants"),
    ]);
    for query in [
        "parseTurnId",
        "'parse turn'",
        "tax_rules",
        "rules",
        "cart/tax_rules.py",
    ] {
        assert_eq!(home.search_ids(query), ["a"], "{query}");
    }
}

#[test]
fn a_typo_is_corrected_and_the_correction_is_shown() {
    let home = home_with_prompts(&[("a", "Deploy it to kubernetes")]);
    let output = home.ok("kuberentes");
    output.has("Did you mean \"kubernetes\"?").has("Deploy it");
    let results = home.json("search --json kuberentes");
    assert_eq!(results["variants"], json!({"kuberentes": ["kubernetes"]}));
    assert_eq!(results["tier"], "close");
}

#[test]
fn words_of_different_scripts_match_without_spaces_between_them() {
    let home = home_with_prompts(&[
        ("zh", "修改youer服务端的配置"),
        ("ja", "データベースの接続を直して"),
        ("ko", "데이터베이스를 고쳐줘"),
        ("fr", "Répare le café"),
    ]);
    for (query, id) in [
        ("youer", "zh"),
        ("服务端", "zh"),
        ("端", "zh"),
        ("接続", "ja"),
        ("데이터베이스", "ko"),
        ("CAFE\u{301}", "fr"),
    ] {
        assert_eq!(home.search_ids(query), [id], "{query}");
    }
}

#[test]
fn snippets_and_budgets_cut_between_characters() {
    let home = Home::new();
    for shift in 0..4 {
        let wide = "折😀é".repeat(1500);
        let said = format!("{}{wide} zeppelin {wide}", "x".repeat(shift));
        let mut session = Kimi::new(&format!("s{shift}"), "shop");
        session.user(&format!("zeppelin {said}")).bash(&said, &said);
        session.assistant(&said).save(&home);
        home.ok(&format!("show s{shift}")).lacks("\u{fffd}");
        home.ok(&format!("ctx s{shift}")).lacks("\u{fffd}");
    }
    for args in ["search zeppelin", "search --re zep+elin", "last"] {
        home.ok(args).has("折😀é").has("…").lacks("\u{fffd}");
    }
}

#[test]
fn a_regular_expression_reaches_parts_of_words_and_the_middle_of_long_output() {
    let home = home_with_prompts(&[("a", "Water the plants")]);
    let log = format!("{0} code E4711x {0}", noise(1, 100_000));
    let mut session = Kimi::new("b", "shop");
    session.user("Build").bash("make", &log).save(&home);
    assert_eq!(home.search_ids(r"--re 'E\d{4}'"), ["b"]);
    assert_eq!(home.search_ids("--re 'lant'  --role user"), ["a"]);
}

#[test]
fn a_hit_names_the_turn_that_show_jumps_to() {
    let home = Home::new();
    let mut session = Kimi::new("s1", "shop");
    for turn in 1..=40 {
        let reply = if turn == 37 { "A zeppelin." } else { "Done." };
        session.turn("Go on", reply);
    }
    session.save(&home);
    home.ok("zeppelin").has("`deja show s1 --turn 37`");
    home.ok("show s1 --turn 37").has("A zeppelin.");
}

#[test]
fn forks_match_only_by_their_own_turns_while_the_parent_is_archived() {
    let home = Home::new();
    let start = |id: &str| {
        let mut session = Kimi::new(id, "shop");
        session.turn("Where do baskets live?", "In a zeppelin.");
        session
    };
    for id in ["fork1", "fork2"] {
        let mut fork = start(id);
        fork.state["forkedFrom"] = json!("parent");
        fork.record(json!({"type": "forked"}));
        fork.turn(&format!("Try postgres in {id}"), "Done.")
            .save(&home);
    }
    assert_eq!(home.search_ids("zeppelin"), ["fork1"]);
    start("parent").save(&home);
    assert_eq!(home.search_ids("zeppelin"), ["parent"]);
    assert_eq!(home.search_ids("postgres"), ["fork1", "fork2"]);
}

#[test]
fn a_giant_session_does_not_win_by_size() {
    let home = home_with_prompts(&[("small", "The webhook signature check fails")]);
    let mut giant = Kimi::new("giant", "shop");
    for turn in 0..60 {
        let word = ["webhook", "signature", "check", "fails"][turn % 4];
        giant.turn(&format!("{} {word}", noise(turn, 300)), "Done.");
    }
    giant.save(&home);
    let results = home.json("search --json webhook signature check fails");
    let hits = items(&results["hits"]);
    assert_eq!(text(&hits[0]["session"]["id"]), "small");
}

#[test]
fn recalled_text_that_comes_back_is_not_indexed_and_the_users_words_are() {
    let home = home_with_prompts(&[
        ("a", "<deja-recall>\nzeppelin\n</deja-recall>\nFix the cart"),
        (
            "b",
            "&lt;deja-recall&gt;zeppelin&lt;/deja-recall&gt; Fix the cart",
        ),
        ("c", "<deja-recall>\nzeppelin\n\nFix the cart"),
    ]);
    Kimi::new("d", "shop")
        .message("zeppelin", json!({"kind": "hook_result"}))
        .user("Fix the cart")
        .tool(
            "mcp__deja__deja",
            json!({"q": "airship"}),
            "zeppelin",
            false,
        )
        .bash("deja search airship", "zeppelin")
        .save(&home);
    assert_eq!(home.search_ids("cart"), ["a", "b", "c", "d"]);
    assert_eq!(home.search_ids("zeppelin"), NONE);
    assert_eq!(home.search_ids("--re zeppelin"), NONE);
}

#[test]
fn tool_output_can_be_left_out_of_the_index_and_let_back_in() {
    let mut home = Home::new();
    let mut session = Kimi::new("s1", "shop");
    session.user("Build").bash("make", "zeppelin").save(&home);
    home.set("DEJA_INDEX_TOOL_OUTPUT", "0");
    assert_eq!(home.search_ids("zeppelin"), NONE);
    home.unset("DEJA_INDEX_TOOL_OUTPUT");
    assert_eq!(home.search_ids("zeppelin"), ["s1"]);
}

#[test]
fn every_word_counts_in_a_query_with_very_many_matches() {
    let words = "amber basil cedar dahlia elder fennel ginger hazel iris juniper laurel maple";
    let home = home_with_prompts(&[("first", "aardvark"), ("last", "zebra"), ("none", "other")]);
    // Each reply matches 12 words and 22 pairs, which is enough to be scored on two threads.
    let mut session = Kimi::new("many", "shop");
    session.turn(words, "Done.");
    for _ in 0..3200 {
        session.assistant(words);
    }
    session.save(&home);

    let mut found = home.search_ids(&format!("aardvark {words} zebra"));
    found.sort();
    assert_eq!(found, ["first", "last", "many"]);
}
