//! Tests the interactive screen in a real pseudo-terminal.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;

use serde_json::json;

use crate::support::terminal::Terminal;
use crate::support::{Claude, DEJA, Home, Kimi, Recording, SessionBuilder};

const ESCAPE: &str = "\x1b";
const UP: &str = "\x1b[A";
const DOWN: &str = "\x1b[B";
const RIGHT: &str = "\x1b[C";
const F3: &str = "\x1bOR";
const F4: &str = "\x1bOS";

fn control_key(letter: char) -> String {
    char::from(letter as u8 & 0x1f).to_string()
}

impl Terminal {
    #[track_caller]
    fn press(&mut self, keys: &str) -> &mut Self {
        self.send(keys).unwrap();
        self
    }

    /// Waits until the text is on the screen.
    #[track_caller]
    fn shows(&mut self, text: &str) -> &mut Self {
        self.wait(text, |t| t.text().contains(text)).unwrap();
        self
    }

    /// Waits until the text is no longer on the screen.
    #[track_caller]
    fn hides(&mut self, text: &str) -> &mut Self {
        let what = format!("{text} to go");
        self.wait(&what, |t| !t.text().contains(text)).unwrap();
        self
    }

    /// Returns whether the program has written these bytes at any time.
    fn wrote(&self, bytes: &str) -> bool {
        memchr::memmem::find(&self.written, bytes.as_bytes()).is_some()
    }

    /// Asserts that the terminal is back in its normal modes.
    #[track_caller]
    fn assert_restored(&self) {
        let screen = self.screen();
        assert!(!screen.alternate_screen() && !screen.hide_cursor() && !screen.bracketed_paste());
    }
}

/// Returns a home whose archive has two projects, two agents and two machines.
fn home_with_history() -> Home {
    let mut home = Home::new();
    let mut cart = Claude::new("aaaaaaaa-1111", "shop");
    cart.turn("Why is the total wrong?", "Let me look.");
    for number in 0..40 {
        cart.turn(&format!("Check line {number}"), "That one is fine.");
    }
    let edit =
        json!({"file_path": "{cwd}/cart.py", "old_string": "int(x)", "new_string": "round(x)"});
    cart.user("And the invoice?")
        .tool("Edit", edit, "ok", false);
    cart.bash("pytest", "one\ntwo\nthree\nfour passed");
    cart.assistant("The **configuration** made checkout truncate.")
        .save(&home);
    let mut queue = Kimi::new("session_bbbbbbbb-2222-4000-8000", "shop");
    queue
        .on("2025-03-05")
        .turn("Which queue sends receipts?", "The mail queue.")
        .save(&home);
    home.mkdir("shop");
    home.ok("snapshot");
    let mut feed = Claude::new("cccccccc-3333", "blog");
    feed.on("2025-03-09")
        .turn("数据库连接池为什么会耗尽", "事务没有提交")
        .save(&home);
    home.set("DEJA_MACHINE", "desk").ok("snapshot");
    home.set("DEJA_MACHINE", "laptop");
    home
}

fn open_tui(home: &Home) -> Terminal {
    let mut terminal = Terminal::spawn(&home.deja(""), 120, 30).unwrap();
    terminal.shows("deja ❯");
    terminal
}

/// Puts a script on the PATH that prints the terminal's mode, its directory and its arguments.
fn install_fake_agent(home: &mut Home, name: &str) {
    let script = "#!/bin/sh\nstty -a | grep -o '.icanon'\necho \"agent in ${PWD##*/}: $*\"\n";
    let path = home.write(format!("bin/{name}"), script);
    std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
    let path = format!("{}:/usr/bin:/bin", home.path("bin").display());
    home.set("PATH", path);
}

#[test]
fn half_a_word_finds_the_session_and_previews_the_matching_turn() {
    let home = home_with_history();
    let mut screen = open_tui(&home);
    screen.shows("3 sessions").press("trunc").shows("1 session");
    screen
        .shows("deja ❯ truncate")
        .shows("── turn 42")
        .hides("Which queue");
    screen.shows("The configuration made checkout truncate.");
    screen
        .press(RIGHT)
        .press(" configurat")
        .shows("❯ truncate configuration");
    screen.press(&control_key('u')).shows("3 sessions");
    screen.press("zzzzqq ").shows("No session matches");
    screen
        .press(&control_key('w'))
        .press("bbbbbbbb-2")
        .shows("The mail queue.");
    assert!(screen.press(ESCAPE).finish().unwrap().success());
    screen.assert_restored();
}

#[test]
fn keys_star_and_name_a_session() {
    let (f2, f5) = ("\x1bOQ", "\x1b[15~");
    let home = home_with_history();
    let mut screen = open_tui(&home);
    screen.press("receipts ").shows("1 session").press(f5);
    screen.shows("Starred bbbbbbbb").shows("★ Which queue");
    screen.press("\r").shows("esc back").press(f2);
    screen.shows("Type a new name").press("post office\r");
    screen.shows("★ post office: Which queue").hides("deja ❯");
    screen.press("s").shows("Unstarred bbbbbbbb").hides("★");
    assert!(screen.press(&control_key('c')).finish().unwrap().success());
    assert_eq!(home.session("bbbbbbbb")["name"], "post office");
}

#[test]
fn keys_narrow_by_project_agent_and_machine() {
    let mut home = home_with_history();
    let mut screen = open_tui(home.cd("shop"));
    screen.shows("tab shop").shows("2 sessions");
    screen.press("\t").shows("all projects").shows("3 sessions");
    screen
        .press(&control_key('t'))
        .shows("desk")
        .press(DOWN)
        .press("\r");
    screen
        .shows("^t desk")
        .shows("1 session")
        .shows("事务没有提交");
    screen
        .press(&control_key('t'))
        .press(UP)
        .press("\r")
        .shows("3 sessions");
    screen
        .press(&control_key('g'))
        .shows("❯ All")
        .press(UP)
        .press("\r");
    screen
        .shows("^g Kimi Code")
        .shows("1 session")
        .shows("The mail queue.");
}

#[test]
fn the_reader_moves_by_turn_and_unfolds_tools() {
    let home = home_with_history();
    let mut screen = open_tui(&home);
    screen
        .press(DOWN)
        .press(DOWN)
        .press("\r")
        .shows("esc back")
        .shows("turn 1 of 42");
    screen
        .press("]]]")
        .shows("turn 4 of 42")
        .press("[")
        .shows("turn 3 of 42");
    screen
        .press("G")
        .shows("▸ Edit cart.py +1 −1")
        .shows("- int(x)")
        .shows("+ round(x)");
    screen
        .shows("… 2 more lines")
        .press("tG")
        .shows("four passed");
    screen
        .press("g")
        .shows("turn 1 of 42")
        .press("q")
        .shows("3 sessions");
}

#[test]
fn the_list_scrolls_past_the_first_screen() {
    let home = Home::new();
    for number in 10..50 {
        let mut session = Claude::new(&format!("{number}-0000-0000"), "shop");
        let day = format!("20{}-01-01", 60 - number);
        session
            .on(&day)
            .turn(&format!("Refund {number}"), "Done.")
            .save(&home);
    }
    home.ok("snapshot");
    let mut screen = open_tui(&home);
    screen
        .press("refund ")
        .shows("40 sessions")
        .press(&DOWN.repeat(45))
        .shows("▌ Refund 49");
}

#[test]
fn linked_sessions_can_be_followed() {
    let home = Home::new();
    Recording::named("kimi/2.1.0/subagent").install(&home);
    home.ok("snapshot");
    let mut screen = open_tui(&home);
    screen
        .shows("1 session")
        .press(&control_key('s'))
        .shows("3 sessions")
        .press(&control_key('s'));
    screen
        .press("\rl")
        .shows("❯ sub-agent")
        .press("\r")
        .hides("Linked sessions");
    screen
        .shows(":agent-")
        .press("l")
        .shows("❯ parent     Find out who calls total.");
}

#[test]
fn resume_and_handoff_give_the_agent_a_restored_terminal() {
    let mut home = home_with_history();
    install_fake_agent(&mut home, "claude");
    let mut screen = open_tui(&home);
    // The keys are typed ahead, so the last one acts on results that have not been drawn yet.
    screen
        .press(&format!("invoice{}", control_key('r')))
        .finish()
        .unwrap();
    screen.assert_restored();
    let text = screen.text();
    assert!(
        text.starts_with(" icanon\nagent in shop: --resume aaaaaaaa-1111"),
        "{text}"
    );

    let mut screen = open_tui(&home);
    screen
        .press("receipts")
        .press(&control_key('o'))
        .shows("❯ Claude Code");
    screen.press("\r").finish().unwrap();
    assert!(screen.wrote("agent in shop: ") && screen.wrote("The mail queue."));
}

#[test]
fn a_session_resumes_in_another_agent_that_is_installed() {
    let mut home = home_with_history();
    let mut screen = open_tui(home.set("PATH", "/nowhere"));
    screen.press("invoice").press(F4).shows("No other agent");
    screen.press("\r").hides("No other agent");
    screen
        .press(&control_key('o'))
        .shows("No agent that deja can start");

    install_fake_agent(&mut home, "claude");
    install_fake_agent(&mut home, "codex");
    for keys in ["invoice\x1br", "invoice\rR"] {
        let mut screen = open_tui(&home);
        screen.press(keys).shows("❯ Codex");
        assert!(!screen.text().contains("Kimi Code"));
        screen.press("\r").finish().unwrap();
        screen.assert_restored();
        assert!(screen.wrote("agent in shop: resume "));
    }
    assert_eq!(home.files(".codex/sessions").len(), 1);
}

#[test]
fn the_date_filter_takes_a_preset_or_a_typed_period() {
    let home = home_with_history();
    let mut screen = open_tui(&home);
    screen.shows("f3 any time").press(F3).shows("❯ Any time");
    screen.press(DOWN).press("\r").shows("f3 Today");
    screen.shows("Nothing in this period");

    // In this menu, `q` is a letter and does not close it.
    screen.press("\x1bd").shows("❯ Today").press("quux\r");
    screen.shows("❯ quux").shows("give a");
    screen.press(&control_key('u')).press("5 mar 2025\r");
    screen.shows("f3 since 5 mar 2025").shows("2 sessions");

    screen.press(F3).press("2025-03-09..2025-03-01\r");
    screen
        .shows("ends before it starts")
        .press(&control_key('u'));
    screen.press("\x1b[200~2025-03-02..2025-03-05\x1b[201~\r");
    screen.shows("1 session").shows("The mail queue.");
    screen.press("invoice ").shows("Nothing in this period");
    screen.press(F3).shows("❯ 2025-03-02 to 2025-03-05");
    screen.resize(7, 3).unwrap();
    screen.resize(120, 30).unwrap();
    screen.press(DOWN).press("\r").shows("f3 any time");
    screen.shows("Why is the total wrong?");
}

#[test]
fn a_failed_resume_says_why_and_keeps_the_search() {
    let mut home = home_with_history();
    let mut screen = open_tui(home.set("PATH", "/nowhere"));
    screen
        .press("receipts")
        .press(&control_key('r'))
        .shows("cannot run kimi");
    screen.press("\r").hides("cannot run").shows("❯ receipts");
}

#[test]
fn the_id_goes_to_the_clipboard() {
    let home = home_with_history();
    let mut screen = open_tui(&home);
    screen
        .press(&control_key('y'))
        .shows("Copied cccccccc-3333");
    assert!(screen.wrote("\x1b]52;c;Y2NjY2NjY2MtMzMzMw=="));
}

#[test]
fn a_session_is_forgotten_only_after_asking() {
    let home = home_with_history();
    let (mut screen, before) = (open_tui(&home), home.ids());
    screen
        .press(&control_key('x'))
        .shows("Forget it")
        .press("\r");
    screen
        .press(&control_key('y'))
        .shows("Copied cccccccc-3333");
    assert_eq!(home.ids(), before);
    screen.press(&control_key('x')).shows("Forget it");
    screen.press("\t\r").shows("Forgot cccccccc");
    assert_eq!(home.ids().len(), before.len() - 1);
}

#[test]
fn any_size_works_with_wide_characters() {
    let home = home_with_history();
    let mut screen = open_tui(&home);
    screen.press("\x1b[200~连接池\x1b[201~").shows("1 session");
    assert_eq!(screen.screen().cursor_position(), (0, 14));
    for keys in ["", "\r", "?"] {
        screen.press(keys);
        for (columns, rows) in [(2, 2), (7, 3), (21, 6), (3, 40), (200, 4), (80, 24)] {
            screen.resize(columns, rows).unwrap();
        }
    }
    screen
        .shows("Keys")
        .press("qq")
        .shows("1 session")
        .resize(19, 12)
        .unwrap();
    screen.shows("▌ 数据库连接池为…\n");
    screen
        .press("\r")
        .shows("┃ 数据库连接池为\n ┃ 什么会耗尽\n");
}

#[test]
fn escape_sequences_in_a_transcript_never_reach_the_terminal() {
    let home = Home::new();
    let attack =
        "\x1b]0;owned\x07 \x1b[?1049l \u{9b}31m \u{202e} &#27;]0;owned&#7; \x1b]52;c;eA==\x07";
    let mut session = Claude::new("dddddddd-4444", "shop");
    session.fields["cwd"] = format!("/work/{attack}").into();
    session.fields["gitBranch"] = attack.into();
    session.turn(
        &format!("payload {attack}"),
        &format!("```\n{attack}\n```\n[x]({attack})"),
    );
    let edit = json!({"file_path": attack, "old_string": attack, "new_string": "x"});
    session
        .tool("Edit", edit, attack, true)
        .tool(attack, json!({attack: attack}), attack, false);
    session.assistant("The end.").save(&home);
    home.ok("snapshot");
    let mut screen = open_tui(&home);
    screen
        .press("payload")
        .shows("␛]0;owned␇")
        .press("\rtG")
        .shows("The end.");
    for sequence in ["\x1b]", "\x07", "\x1b[?1049l", "\u{9b}", "\u{202e}"] {
        assert!(!screen.wrote(sequence), "{sequence:?}");
    }
}

#[test]
fn a_signal_leaves_the_terminal_as_it_was() {
    let home = home_with_history();
    let mut screen = open_tui(&home);
    let pid = screen.child.id().to_string();
    home.command("sh")
        .args(["-c", "kill -TERM $0", &pid])
        .status()
        .unwrap();
    assert_eq!(screen.finish().unwrap().signal(), Some(15));
    screen.assert_restored();
}

#[test]
fn control_z_suspends_in_a_shell_and_fg_redraws() {
    let mut home = home_with_history();
    let mut shell = home.set("PS1", "ready> ").command("sh");
    let mut screen = Terminal::spawn(shell.arg("-i"), 120, 30).unwrap();
    screen
        .shows("ready>")
        .press(&format!("'{DEJA}'\r"))
        .shows("3 sessions");
    screen
        .press(&control_key('z'))
        .shows("Stopped")
        .assert_restored();
    screen
        .press("fg\r")
        .shows("3 sessions")
        .press(&control_key('c'))
        .hides("3 sessions");
    screen
        .press("stty -a | grep -o '.ica[n]on'\r")
        .shows(" icanon\n");
}

#[test]
fn a_first_run_archives_and_offers_to_connect_the_agents_found() {
    let home = Home::new();
    Recording::named("claude/basic").install(&home);
    let mut screen = open_tui(&home);
    screen.shows("Archived 1 session.").shows("❯ Not now");
    assert!(!screen.text().contains("Kimi") && !home.path(".claude/settings.json").exists());
    // Letters typed ahead do not move the choice.
    screen
        .press("json")
        .press(DOWN)
        .press("\r")
        .shows("Connected Claude Code.");
    assert!(home.read(".claude/settings.json").contains("hook-prompt"));
    assert!(!open_tui(&home).text().contains("Welcome"));
}

#[test]
fn without_history_or_a_terminal_it_says_what_to_do() {
    let home = Home::new();
    open_tui(&home)
        .shows("Nothing is archived yet")
        .press("a\r\t")
        .shows("no history yet");
    home.ok("").has("Usage:");
    home.run("browse").has("needs a terminal").has("[exit 1]");
}
