//! Tests that a search finds what was typed: flags, symbols, hashes, other languages and typos.

use serde_json::json;

use crate::support::{Home, Kimi, NONE, SessionBuilder, items, text};

/// Returns a home with a one-turn session for each pair of an id and a prompt.
fn home_with_prompts(turns: &[(&str, &str)]) -> Home {
    let home = Home::new();
    for (id, prompt) in turns {
        Kimi::new(id, "shop").turn(prompt, "Done.").save(&home);
    }
    home
}

/// Returns the ids of the sessions that a search finds, best first.
fn ranked_ids(home: &Home, args: &str) -> Vec<String> {
    let results = home.json(&format!("search --json {args}"));
    let hits = items(&results["hits"]).iter();
    hits.map(|hit| text(&hit["session"]["id"]).to_owned())
        .collect()
}

#[test]
fn a_dashed_word_is_a_flag_if_the_history_has_it_as_one() {
    let home = home_with_prompts(&[
        ("prose", "Push the team to force a race to the test"),
        ("lap", "The race is a test of nerve"),
    ]);
    for (id, command) in [
        ("tar", "tar -xzf site.tgz"),
        ("go", "go test -race ./..."),
        ("cc", "cc -Wall -Werror main.c"),
        ("git", "git push --force --no-verify"),
    ] {
        Kimi::new(id, "shop")
            .user("Go on")
            .bash(command, "")
            .save(&home);
    }
    for (args, id) in [
        ("tar -xzf", "tar"),
        ("'tar -xzf site'", "tar"),
        ("test -race", "go"),
        ("main -Werror", "cc"),
        ("-Werror", "cc"),
        ("push --force", "git"),
        ("--no-verify", "git"),
    ] {
        assert_eq!(ranked_ids(&home, args)[0], id, "{args}");
    }
    home.ok("git push --force")
        .has("--force is not an option of deja");
    home.ok("nerve -race")
        .has("Leaving out sessions that have \"race\"");
    assert_eq!(home.search_ids("'test -\"race\"'"), NONE);
    assert_eq!(
        home.json("search --json test -nerve")["excluded"],
        json!(["nerve"])
    );
    for mistyped in [
        "push --jsno",
        "search --force push",
        "--force",
        "remember a --force",
    ] {
        assert_eq!(home.run(mistyped).code, Some(1), "{mistyped}");
    }
}

#[test]
fn symbols_tell_names_apart() {
    let home = home_with_prompts(&[
        ("c", "Port it to C and F"),
        ("cpp", "Port it to C++20"),
        ("fsharp", "Port it to F#."),
        ("dotnet", "Move the service to ASP.NET soon"),
        ("net", "The net path is a net loss on that path"),
        ("env", "Add the folder to $PATH for the service"),
        ("chain", "Use user?.name here"),
        ("thumb", "Reply with 👍🏽 or 🇫🇷"),
        ("warn", "Prefix it with ⚠\u{fe0f} or 🇫🇮"),
    ]);
    for (query, id) in [
        ("C", "c"),
        ("c++", "cpp"),
        ("F#", "fsharp"),
        ("?.", "chain"),
        ("👍", "thumb"),
        ("⚠", "warn"),
        ("🇫🇷", "thumb"),
    ] {
        assert_eq!(home.search_ids(&format!("'{query}'")), [id], "{query}");
    }
    assert_eq!(ranked_ids(&home, ".NET")[0], "dotnet");
    assert_eq!(ranked_ids(&home, "'$PATH'")[0], "env");
    home.ok("'?*'").has(r"deja search --re -- '\?\*'");
}

#[test]
fn a_hash_matches_its_shorter_and_longer_forms() {
    let full = "9d41c07be25f36a8e1b9d4c07a2f58e63b1d90ca";
    let home = home_with_prompts(&[
        ("full", &format!("Revert {full}")),
        ("short", "Pick 9d41c07 again"),
        ("other", "Pick 9d41c07aa too, for order 12345678"),
    ]);
    assert_eq!(home.search_ids(full), ["full", "short"]);
    assert_eq!(home.search_ids("9D41C07BE2"), ["full", "short"]);
    assert_eq!(home.search_ids("9d41c07"), ["full", "other", "short"]);
    home.ok("9d41").has(full);
    assert_eq!(home.search_ids("1234567"), NONE);
}

#[test]
fn words_match_in_the_other_forms_of_their_language() {
    let sessions = [
        ("ru", "Проверь настройки серверов", "настройка сервер"),
        ("uk", "Виправ помилки у запитах", "помилка запит"),
        ("el", "Διόρθωσε τις ρυθμίσεις", "ρύθμιση"),
        (
            "de",
            "Prüfe die Rechnungen und die Größe",
            "Rechnung Groesse",
        ),
        ("fr", "Corrige les journaux déployés", "journal déployer"),
        ("es", "Ya hemos corregido las facturas", "corregir factura"),
        ("pt", "Veja as configurações", "configuração"),
        ("it", "Controlla gli ordini", "ordine"),
        ("tr", "Dosyaları ve hataları sil", "dosya hata"),
        ("ar", "افحص المكتبات", "مكتبة"),
        ("he", "תקן את השגיאות", "שגיאה"),
        ("ko", "오류가 있고 값이 없다", "오류를 값을"),
        ("th", "แก้ข้อผิดพลาดในการชำระเงิน", "ชำระ"),
    ];
    let home = home_with_prompts(&sessions.map(|(id, prompt, _)| (id, prompt)));
    let mut missed = Vec::new();
    for (id, _, queries) in sessions {
        for query in queries.split(' ') {
            let results = home.json(&format!("search --json {query}"));
            if home.search_ids(query) != [id] || results["tier"] != "exact" {
                missed.push(query);
            }
        }
    }
    assert_eq!(missed, NONE);
}

#[test]
fn a_form_that_the_history_has_also_finds_the_others_except_in_english() {
    let home = home_with_prompts(&[
        ("one", "Die Rechnung fehlt"),
        ("many", "Sortiere die Rechnungen"),
        ("port", "Open the port"),
        ("porter", "Ask the porter"),
    ]);
    assert_eq!(ranked_ids(&home, "Rechnung"), ["one", "many"]);
    assert_eq!(home.search_ids("port"), ["port"]);
    assert_eq!(home.search_ids("porter"), ["porter"]);
}

#[test]
fn a_word_that_is_nowhere_on_its_own_is_found_inside_others() {
    let home = home_with_prompts(&[
        ("mail", "Set up nodemailer"),
        ("db", "Compare postgresql with sqlalchemy"),
        ("prose", "I trust the latest one"),
    ]);
    home.ok("mailer")
        .has("Did you mean \"nodemailer\"?")
        .has("Set up");
    let results = home.json("search --json sql");
    assert_eq!(
        results["variants"],
        json!({"sql": ["postgresql", "sqlalchemy"]})
    );
    assert_eq!(home.search_ids("rust"), NONE);
    assert_eq!(home.search_ids("test"), NONE);
}

#[test]
fn only_a_likely_typo_is_corrected() {
    let home = home_with_prompts(&[(
        "a",
        "The docker contract needs redis, a schema and a separate cart",
    )]);
    for typo in ["dcoker", "dockrr", "contrct", "seperate", "schemma", "crat"] {
        home.ok(typo).has("Did you mean");
    }
    for other in [
        "locker",
        "contact",
        "redux",
        "kart",
        "REDSI",
        "src/dcoker.rs",
        "redis2",
    ] {
        home.ok(other).lacks("Did you mean");
    }
}

#[test]
fn colours_and_length_do_not_hide_the_words_of_an_output() {
    let home = Home::new();
    let filler = "This part was read and is as it should be.\n".repeat(400);
    let report = format!("{filler}fatal: no quorum\n{filler}So the culprit is the zeppelin.");
    let coloured = "\x1b[1;33mstale\x1b[0m \x1b]8;;file:///x\x1b\\lease\x1b]8;;\x1b\\";
    let mut session = Kimi::new("s1", "shop");
    session.user("Look").bash("make", coloured);
    session.tool("Agent", json!({}), &report, false).save(&home);
    home.ok("'\"stale lease\"'").has("stale lease").lacks("␛");
    home.ok("zeppelin").has("the culprit is the zeppelin.");
    assert_eq!(home.search_ids("quorum"), ["s1"]);
}

#[test]
fn the_bounds_of_a_period_rank_the_sessions_within_them_first() {
    let home = Home::new();
    for (id, day) in [
        ("jan", "2025-01-10"),
        ("mar", "2025-03-20"),
        ("jun", "2025-06-10"),
    ] {
        let mut session = Kimi::new(id, "shop");
        session
            .on(day)
            .turn(&format!("Deploy it, {id}x"), "Done.")
            .save(&home);
    }
    for (period, expected) in [
        ("in March 2025", ["mar", "jun", "jan"]),
        ("since March 2025", ["jun", "mar", "jan"]),
        ("before March 2025", ["jan", "mar", "jun"]),
        ("between January and March 2025", ["mar", "jan", "jun"]),
    ] {
        assert_eq!(
            ranked_ids(&home, &format!("deploy {period}")),
            expected,
            "{period}"
        );
    }
    assert_eq!(
        home.json("search --json deploy since March 2025")["tier"],
        "exact"
    );
}
