//! Tests that a source that vanishes, shrinks or is rewritten removes nothing from the archive.

use insta::assert_snapshot;

use crate::support::{Claude, Home, Kimi, SessionBuilder};

fn archive_three_turns(home: &Home) -> Kimi {
    let mut session = Kimi::new("s1", "shop");
    session.turn("Add a cart", "Cart added.");
    session.turn("Add coupons", "Coupons added.");
    session.turn("Add tax", "Tax added.").save(home);
    home.ok("snapshot");
    session
}

fn truncate_log_to_lines(home: &Home, session: &impl SessionBuilder, lines: usize) {
    let log = home.read(session.path());
    let kept: String = log.split_inclusive('\n').take(lines).collect();
    home.write(session.path(), kept);
}

#[test]
fn a_rebuild_needs_neither_the_sources_nor_the_cache() {
    let home = Home::new();
    archive_three_turns(&home);
    let commands = ["log --all", "show s1", "search --json coupons"];
    let answers = || commands.map(|args| home.ok(args).stdout);
    let before = answers();
    home.remove(".kimi-code");
    assert_snapshot!(home.ok("index --rebuild"), @"Nothing new. Rebuilt the index.");
    assert_eq!(answers(), before);
    home.remove(".cache");
    assert_eq!(answers(), before);
}

#[test]
fn turns_that_a_repair_drops_stay_and_are_flagged() {
    let home = Home::new();
    let mut session = archive_three_turns(&home);
    let original = home.read(session.path());
    truncate_log_to_lines(&home, &session, 5);
    session.turn("Add refunds", "Refunds added.").save(&home);
    assert_snapshot!(home.dialogue("s1"), @"
    1 user: Add a cart
    1 assistant: Cart added.
    2 user (superseded): Add coupons
    2 assistant (superseded): Coupons added.
    3 user (superseded): Add tax
    3 assistant (superseded): Tax added.
    4 user: Add refunds
    4 assistant: Refunds added.
    ");
    assert_eq!(home.search_ids("coupons"), ["s1"]);
    assert_eq!(home.archived_bytes_at("wire.jsonl~"), original.as_bytes());
    let current = home.read(session.path());
    assert_eq!(home.archived_bytes_at("wire.jsonl/"), current.as_bytes());
}

#[test]
fn a_file_that_shrinks_and_comes_back_leaves_no_trace_in_the_turns() {
    let home = Home::new();
    let session = archive_three_turns(&home);
    let (original, dialogue) = (home.read(session.path()), home.dialogue("s1"));
    for lines in [10, 0] {
        truncate_log_to_lines(&home, &session, lines);
        assert_eq!(home.dialogue("s1").replace(" (superseded)", ""), dialogue);
    }
    home.write(session.path(), original);
    assert_eq!(home.dialogue("s1"), dialogue);
}

#[test]
fn an_edit_in_place_that_keeps_the_length_is_noticed_and_both_versions_stay() {
    let home = Home::new();
    let session = archive_three_turns(&home);
    let edited = home
        .read(session.path())
        .replace("Cart added", "Cart fixed");
    std::fs::write(home.path(session.path()), edited).unwrap();
    assert_snapshot!(home.dialogue("s1"), @"
    1 user (superseded): Add a cart
    1 assistant (superseded): Cart added.
    2 user: Add a cart
    2 assistant: Cart fixed.
    3 user: Add coupons
    3 assistant: Coupons added.
    4 user: Add tax
    4 assistant: Tax added.
    ");
}

#[test]
fn a_session_in_two_folders_is_one_session_and_the_stale_copy_changes_nothing() {
    let home = Home::new();
    let mut session = Claude::new("s1", "shop");
    session.turn("Add a cart", "Added.").save(&home);
    let (stale, copy) = (".claude/projects/old/s1.jsonl", home.read(session.path()));
    home.write(stale, &copy);
    session.turn("Add tax", "Taxed.").save(&home);
    assert_snapshot!(home.ok("snapshot"), @"Archived 2 turns of 1 session (1 new) in 1 project.");
    assert_snapshot!(home.dialogue("s1"), @"
    1 user: Add a cart
    1 assistant: Added.
    2 user: Add tax
    2 assistant: Taxed.
    ");

    home.write(stale, &copy);
    assert_eq!(home.ok("snapshot").stdout, "Nothing new.\n");
    home.remove(".cache");
    assert_eq!(home.ok("snapshot").stdout, "Nothing new.\n");
}

#[test]
fn two_diverged_copies_are_both_kept() {
    let home = Home::new();
    let mut session = Claude::new("s1", "shop");
    session.turn("Add a cart", "Added.").save(&home);
    let (start, leaf) = (home.read(session.path()), session.leaf.clone());
    session.turn("Add tax", "Taxed.").save(&home);
    home.write(".claude/projects/old/s1.jsonl", home.read(session.path()));
    home.write(session.path(), start);
    session.leaf = leaf;
    session.turn("Add many coupons", "Done.").save(&home);
    assert_snapshot!(home.dialogue("s1"), @"
    1 user: Add a cart
    1 assistant: Added.
    2 user (superseded): Add tax
    2 assistant (superseded): Taxed.
    3 user: Add many coupons
    3 assistant: Done.
    ");
}

#[test]
fn a_log_that_is_read_again_under_new_rules_is_not_taken_for_rewritten() {
    let home = Home::new();
    let mut session = Kimi::new("s1", "shop");
    session.turn("Open ACME-4471", "Opened.").save(&home);
    home.ok("snapshot");
    home.write(
        ".config/deja/config.toml",
        "[redact]\npatterns = ['ACME-\\d+']",
    );
    session.turn("Close it", "Closed.").save(&home);
    assert_snapshot!(home.dialogue("s1"), @"
    1 user: Open [redacted:custom]
    1 assistant: Opened.
    2 user: Close it
    2 assistant: Closed.
    ");
    let archived = String::from_utf8(home.archived_bytes_at("")).unwrap();
    assert!(archived.contains("Opened.") && !archived.contains("ACME-4471"));
}
