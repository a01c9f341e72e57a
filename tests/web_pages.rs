//! Tests what the pages of `deja view` show, and what they can change.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use regex::Regex;
use serde_json::json;

use crate::support::terminal::Terminal;
use crate::support::{
    Claude, Home, Kimi, Recording, SessionBuilder, noise, seeded_proptest_config,
};
use crate::web_view::{ViewServer, home_with_session};

fn unescape(html: &str) -> String {
    let text = html.replace("&lt;", "<").replace("&gt;", ">");
    text.replace("&quot;", "\"").replace("&amp;", "&")
}

/// Returns the first group of each match in a page, as text.
fn find_all(page: &str, pattern: &str) -> Vec<String> {
    let pattern = Regex::new(pattern).unwrap();
    pattern
        .captures_iter(page)
        .map(|found| unescape(&found[1]))
        .collect()
}

/// Returns a page's text without its tags, its script and its style sheet.
fn visible_text(page: &str) -> String {
    let body = page.split_once("<body>").map_or(page, |(_, body)| body);
    unescape(&Regex::new("<[^>]*>").unwrap().replace_all(body, ""))
}

fn listed_titles(page: &str) -> BTreeSet<String> {
    BTreeSet::from_iter(find_all(page, r#"<a class="title" href="[^"]*">([^<]*)"#))
}

#[test]
fn no_character_of_a_prompt_is_lost() {
    let markup = "pkg/__init__.py|2*3*4|\n- old\n+ new|\n[error]: refused\n|`|```\n|\n\n|    |\t|\\|&amp;|\
        <b>|</div>|<!--|# |> |![a](b)|~~|\n1. |\n---\n|\"|**";
    let piece = prop_oneof![
        prop::sample::select(Vec::from_iter(markup.split('|'))).prop_map(str::to_owned),
        "[ -~é总😀]{1,4}",
    ];
    let prompt =
        prop::collection::vec(piece, 1..16).prop_map(|pieces| format!("a{}z", pieces.concat()));
    let mut runner = TestRunner::new(seeded_proptest_config(1));
    let prompts = Vec::from_iter((0..200).map(|_| prompt.new_tree(&mut runner).unwrap().current()));
    let (home, mut session) = (Home::new(), Kimi::new("session_one", "shop"));
    for prompt in &prompts {
        session.user(prompt);
    }
    session.save(&home);
    let page = home.ok("view session_one --out -").stdout;
    let bodies = Regex::new(r#"(?s)User</div><div class="body">(.*?)</div>"#).unwrap();
    let shown = Vec::from_iter(
        bodies
            .captures_iter(&page)
            .map(|body| visible_text(&body[1])),
    );
    assert_eq!(shown, prompts);
}

#[test]
fn a_session_continued_in_another_agent_and_its_parent_link_to_each_other() {
    let home = home_with_session();
    home.mkdir("shop");
    let fork = home.json("resume aaaa --in codex --json");
    let fork = fork["id"].as_str().unwrap();
    let server = ViewServer::start(&home, "--no-open");
    let links = |id| {
        find_all(
            &server.get(&format!("session?id={id}")),
            r#"class="relative" href="([^"]*)"#,
        )
    };
    assert_eq!(links("aaaaaaaa"), [format!("session?id=codex%3A{fork}")]);
    assert_eq!(links(fork), ["session?id=claude%3Aaaaaaaaa-1111"]);
}

#[test]
fn a_call_shows_its_output_from_a_later_part_or_turn() {
    let (home, mut session) = (Home::new(), Claude::new("aaaaaaaa-1111", "shop"));
    let call =
        |id| json!([{"type": "tool_use", "id": id, "name": "Bash", "input": {"command": id}}]);
    let result =
        |id, text: &str| json!([{"type": "tool_result", "tool_use_id": id, "content": text}]);
    session.user("Build");
    for id in ["one", "two", "three", "four", "never"] {
        session.message("assistant", call(id));
    }
    session.message("user", result("one", &noise(1, 300_000)));
    session.message("user", result("two", &noise(2, 300_000)));
    session.message("user", result("three", "the aardvark is built"));
    session
        .user("Hurry up")
        .message("user", result("four", "late"))
        .save(&home);

    let server = ViewServer::start(&home, "--no-open");
    let step =
        |message| visible_text(&server.get(&format!("step?id=aaaa&turn=1&message={message}")));
    assert!(
        step(4).ends_with("three\nthe aardvark is built\n"),
        "{}",
        step(4)
    );
    assert!(step(5).ends_with("four\nlate\n"));
    assert!(step(6).contains("recorded no result"));
    let hit = find_all(
        &server.get("?q=aardvark+"),
        r#"class="snippet" href="([^"]*)"#,
    );
    let page = server.get(&hit[0]);
    assert!(
        page.contains(r#"id="m1-4" class="tool found""#)
            || page.contains(r#"class="tool found" id="m1-4""#)
    );
    assert!(page.contains("the aardvark is built") && !page.contains("output of an earlier call"));
}

#[test]
fn all_that_a_search_can_match_in_a_call_is_shown() {
    let (home, mut session) = (Home::new(), Claude::new("aaaaaaaa-1111", "shop"));
    let old = format!("walrus\n{}old", "same\n".repeat(9));
    let edit =
        json!({"file_path": "a.txt", "old_string": old, "new_string": old.replace("old", "new")});
    let pattern = format!("{} __narwhal__ 2*3*4", "x".repeat(300));
    session.user("Go");
    session.tool(
        "Bash",
        json!({"command": "ls", "description": "Count the pelicans"}),
        "a",
        false,
    );
    session.tool(
        "Read",
        json!({"file_path": "a.pdf", "pages": "heron"}),
        "a",
        false,
    );
    session.tool("Grep", json!({"pattern": pattern}), "a", false);
    session.tool("Edit", edit, "ok", false).save(&home);
    let text = visible_text(&home.ok("view aaaa --out -").stdout);
    for wanted in ["Count the pelicans", "heron", "walrus", "__narwhal__ 2*3*4"] {
        assert!(text.contains(wanted), "{wanted}");
    }
}

/// Returns a home whose sessions differ in everything that the statistics group by.
fn home_with_varied_sessions() -> Home {
    let home = Home::new();
    let plan = [
        (
            "shop",
            "claude-opus-4-1",
            "2025-02-27",
            "2025-03-04",
            "main.rs",
        ),
        (
            "shop",
            "claude-sonnet-4-5",
            "2025-03-02",
            "2025-03-02",
            "src/main.rs",
        ),
        (
            "shop-admin",
            "claude-opus-4-1",
            "2025-03-02",
            "2025-03-04",
            "main.rs",
        ),
        (
            "blog",
            "claude-sonnet-4-5",
            "2025-04-01",
            "2025-04-01",
            "main.rs",
        ),
    ];
    for (number, (project, model, first_day, last_day, file)) in plan.into_iter().enumerate() {
        let mut session = Claude::new(&format!("aaaaaaa{number}-1111"), project);
        let edit =
            json!({"file_path": format!("{{cwd}}/{file}"), "old_string": "a", "new_string": "b"});
        session
            .on(first_day)
            .user(&format!("Task {number}"))
            .tool("Edit", edit, "ok", false);
        session
            .tool("Read", json!({"file_path": "{cwd}/main.rs"}), "b", false)
            .on(last_day);
        let content = json!([{"type": "text", "text": "Done."}]);
        let usage = json!({"input_tokens": 1000, "output_tokens": 1000});
        let message = json!({"id": "m", "role": "assistant", "model": model, "content": content, "usage": usage});
        session
            .record(json!({"type": "assistant", "message": message}))
            .save(&home);
        if number == 3 {
            home.ok("snapshot");
            home.remove(session.path());
        }
    }
    let mut parent = Kimi::new("session_one", "shop");
    parent.on("2025-03-03").turn("Task 4", "Done.").save(&home);
    let edit = json!({"path": "{cwd}/main.rs", "old_string": "a", "new_string": "b"});
    parent
        .subagent("agent-0", "Task 5")
        .tool("Edit", edit, "ok", false)
        .save(&home);
    home
}

#[test]
fn every_figure_opens_exactly_the_sessions_that_it_counts() {
    let home = home_with_varied_sessions();
    let server = ViewServer::start(&home, "--no-open");
    // A day and a file, by the text of their links.
    let opened = |page: &str, pattern: &str| {
        let url = &find_all(page, &format!(r#"<a href="([^"]*)"{pattern}"#))[0];
        Vec::from_iter(listed_titles(&server.get(url))).join(", ")
    };
    let day = |date: &str| format!("[^>]*><rect[^>]*><title>{date}");
    let all = server.get("stats");
    assert_eq!(opened(&all, "><code>main.rs<"), "Task 0, Task 5");
    assert_eq!(opened(&all, &day("2025-03-02")), "Task 1, Task 2");
    assert_eq!(opened(&all, ">2025-03-04<"), "Task 0, Task 2");
    let of_kimi = server.get("stats?agent=kimi");
    assert_eq!(opened(&of_kimi, &day("2025-03-03")), "Task 4, Task 5");

    let row =
        Regex::new(r#"<tr[^>]*><td><a href="([^"]*)">.*?class="sessions-count">(\d+)<"#).unwrap();
    let tile = Regex::new(r#"class="card" href="(sessions[^"]*)"><b>(\d+)<"#).unwrap();
    for filters in [
        "",
        "since=2025-03-03",
        "project=shop&agent=claude&until=2025-03-02",
        "subagents=on",
    ] {
        let page = server.get(&format!("stats?{filters}"));
        let counts = page.split_once(r#"id="cost""#).unwrap().0;
        let figures = Vec::from_iter(row.captures_iter(counts).chain(tile.captures_iter(counts)));
        assert!(figures.len() >= 6, "{filters}");
        for figure in figures {
            let listed = listed_titles(&server.get(&unescape(&figure[1])));
            assert_eq!(listed.len().to_string(), figure[2], "{}", &figure[1]);
        }
    }
}

#[test]
fn the_statistics_have_the_cost_that_the_command_line_reports() {
    let home = home_with_varied_sessions();
    let text = visible_text(&ViewServer::start(&home, "--no-open").get("stats"));
    home.ok("stats --cost")
        .has("$0.18  claude-opus-4-1")
        .has("$0.18  2025-03-04");
    for wanted in [
        "By modelCostclaude-opus-4-1$0.18",
        "2025-03-04$0.18",
        "Task 2$0.09",
    ] {
        assert!(text.contains(wanted), "{wanted} is not in {text}");
    }
}

#[test]
fn an_invalid_period_is_explained_on_every_page() {
    let home = home_with_session();
    let server = ViewServer::start(&home, "--no-open");
    for page in ["", "stats", "recap", "memory"] {
        for (query, problem) in [
            (
                "since=30d&until=2025-03-01",
                "The period ends before it starts",
            ),
            ("since=soon", "cannot start at “soon”: give a duration"),
            ("until=2025-02-31", "cannot end at “2025-02-31”"),
        ] {
            let response = server.get(&format!("{page}?{query}"));
            assert!(
                response.starts_with("200") && response.contains(problem),
                "{page}?{query}"
            );
            assert!(!response.contains("total wrong"));
        }
    }
}

#[test]
fn the_offered_command_is_one_that_works() {
    let mut home = home_with_session();
    Recording::named("copilot-chat/written").install(&home);
    Recording::named("kimi/2.1.0/btw").install(&home);
    home.set("PATH", home.mkdir("bin"));
    let offered = |id: &str| {
        let page = ViewServer::start(&home, "--no-open").get(&format!("session?id={id}"));
        find_all(&page, r#"data-text="(deja [^"]*)"#).concat()
    };
    assert_eq!(offered("aaaa"), "deja resume aaaaaaaa --exec");
    assert_eq!(offered("a1c5"), "deja handoff a1c5");
    home.ok("handoff a1c5");
    let side_conversation = "session_cd4fd577-1d6d-465e-b393-17b6f6602865:agent-0";
    assert_eq!(offered(side_conversation), "deja resume cd4fd577 --exec");
    std::os::unix::fs::symlink("/bin/sh", home.path("bin/codex")).unwrap();
    assert_eq!(offered("a1c5"), "deja resume a1c5 --in codex --exec");
}

#[test]
fn a_query_of_one_letter_is_searched_for() {
    let home = home_with_session();
    Claude::new("bbbbbbbb-2222", "blog")
        .turn("Plot it in R", "Plotted.")
        .save(&home);
    Claude::new("cccccccc-3333", "blog")
        .turn("Plot it in Python", "Plotted.")
        .save(&home);
    let server = ViewServer::start(&home, "--no-open");
    for query in ["R", "r"] {
        let titles = listed_titles(&server.get(&format!("?q={query}")));
        assert_eq!(Vec::from_iter(titles), ["Plot it in R"]);
    }
    assert!(server.get("?q=plot+R").contains("<mark>R</mark>"));
    assert!(
        server
            .get("?q=plot+r")
            .contains("Type a space to search for “r” too")
    );
}

#[test]
fn one_of_anything_is_singular() {
    let home = Home::new();
    Claude::new("aaaaaaaa-1111", "shop")
        .user("Fix the total")
        .save(&home);
    let server = ViewServer::start(&home, "--no-open");
    let plural = Regex::new(
        r"(?:^|[^\d,.:-])(1 ?(?:active |open )?(?:session|message|day|turn|item|file)s)",
    )
    .unwrap();
    for page in ["stats", "session?id=aaaa", "", "?q=total", "projects"] {
        let text = visible_text(&server.get(page).replace("<span", " <span"));
        assert_eq!(
            plural.find(&text).map(|found| found.as_str()),
            None,
            "{page}"
        );
    }
}

#[test]
fn a_page_replaces_a_file_without_asking_only_in_a_script() {
    let home = home_with_session();
    for command in [
        "view aaaa --out page.html",
        "stats --html page.html",
        "stats --card page.html",
    ] {
        for (answer, is_replaced) in [("n\r", false), ("y\r", true)] {
            home.write("page.html", "mine");
            let mut terminal = Terminal::spawn(&home.deja(command), 100, 20).unwrap();
            let has_asked =
                |screen: &Terminal| screen.text().contains("Replace ~/page.html? [y/N]");
            terminal.wait("the question", has_asked).unwrap();
            terminal.send(answer).unwrap();
            assert_eq!(terminal.finish().unwrap().success(), is_replaced);
            assert_eq!(home.read("page.html") != "mine", is_replaced);
        }
        let mut forced =
            Terminal::spawn(&home.deja(&format!("{command} --force")), 100, 20).unwrap();
        assert!(forced.finish().unwrap().success());
        home.write("page.html", "mine");
        home.ok(command);
        assert_ne!(home.read("page.html"), "mine");
    }
}

#[test]
fn the_first_page_is_the_recap_unless_it_has_a_query_or_a_filter() {
    let home = home_with_session();
    let server = ViewServer::start(&home, "--no-open");
    let recap = visible_text(&server.get(""));
    for wanted in [
        "Sun 23 Feb 2025 to Sat 1 Mar 2025",
        "1 file changed",
        "Why is the total wrong?",
        "cart.py",
    ] {
        assert!(recap.contains(wanted), "{wanted} is not in {recap}");
    }
    assert!(
        server
            .get("recap?since=7d")
            .contains("No work was done in this period")
    );
    for list in ["?q=", "?q=total", "?agent=claude", "?limit=5", "sessions"] {
        let page = server.get(list);
        assert!(
            page.contains("<title>Sessions") && listed_titles(&page).len() == 1,
            "{list}"
        );
    }
    let outline = find_all(&server.get("session?id=aaaa"), "<em>([^<]*)</em></a>");
    assert!(outline[0].contains("rounded"), "{outline:?}");
}

#[test]
fn a_memory_file_is_listed_and_opens_at_its_latest_version() {
    let home = home_with_session();
    let path = ".claude/projects/shop/memory/MEMORY.md";
    for version in ["Use tabs.", "Use **spaces** now."] {
        home.write(path, version);
        home.ok("snapshot");
    }
    let server = ViewServer::start(&home, "--no-open");
    let list = server.get("memory");
    assert!(list.contains("2 versions"));
    let page = server.get(&find_all(&list, r#"href="([^"]*)">MEMORY.md"#)[0]);
    assert!(page.find("<strong>spaces</strong>").unwrap() < page.find("<p>Use tabs.").unwrap());
    assert!(page.contains("deja memory restore") && !page.contains("deja resume"));
}

#[test]
fn labels_change_only_with_the_token_and_from_the_servers_own_origin() {
    let home = home_with_session();
    Claude::new("bbbbbbbb-2222", "blog")
        .turn("Add a feed", "Added.")
        .save(&home);
    let server = ViewServer::start(&home, "--no-open");
    let own = format!("{}\r\nOrigin: http://{0}", server.host);
    let star = format!("{}labels?id=aaaa&edit=star", server.path);
    for (method, path, headers, status) in [
        ("GET", star.as_str(), own.clone(), "405"),
        ("POST", &star, server.host.clone(), "403"),
        (
            "POST",
            &star,
            format!("{}\r\nOrigin: null", server.host),
            "403",
        ),
        (
            "POST",
            &star,
            format!("{}\r\nOrigin: http://127.0.0.1:1", server.host),
            "403",
        ),
        (
            "POST",
            &star,
            format!("{own}\r\nSec-Fetch-Site: cross-site"),
            "403",
        ),
        (
            "POST",
            "/guessed/labels?id=aaaa&edit=star",
            own.clone(),
            "403",
        ),
    ] {
        assert!(
            server.request(method, path, &headers).starts_with(status),
            "{method} {path} {headers}"
        );
    }
    home.ok("log --all").lacks("★");

    let change =
        |query: &str| server.request("POST", &format!("{}labels?{query}", server.path), &own);
    for (query, status) in [
        ("id=aaaa&edit=star", "200"),
        ("id=aaaa&edit=tag&value=%23Money", "200"),
        ("id=aaaa&edit=tag&value=old", "200"),
        ("id=aaaa&edit=untag&value=old", "200"),
        ("id=bbbb&edit=name&value=the+totals", "200"),
        ("id=aaaa&edit=name&value=the+totals", "409"),
        ("id=aaaa&edit=take-name&value=the+totals", "200"),
        ("id=aaaa&edit=name&value=-x", "422"),
        ("id=aaaa&edit=forget", "422"),
        ("id=ffff&edit=star", "422"),
    ] {
        assert!(change(query).starts_with(status), "{query}");
    }
    home.ok("show aaaa")
        .has("★ the totals: Why is the total wrong? #money\n");
    home.ok("show bbbb").lacks("the totals");
}
