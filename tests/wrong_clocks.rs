//! Tests that times which a wrong clock put in the future do not hide the latest work.

use crate::support::{Claude, Home, SessionBuilder, items, text};

fn latest_first(home: &Home) -> Vec<String> {
    let listing = home.json("last --json");
    let sessions = items(&listing["sessions"]).iter();
    sessions.map(|row| text(&row["id"]).to_owned()).collect()
}

#[test]
fn a_session_from_the_future_is_listed_last_and_reported() {
    let home = Home::new();
    let mut skewed = Claude::new("skewed", "shop");
    skewed.on("2199-01-01").turn("Try it", "Tried.").save(&home);
    Claude::new("real", "shop").turn("Hi", "Hello.").save(&home);
    assert_eq!(latest_first(&home), ["real", "skewed"]);
    home.run("doctor").has("1 session dated in the future");
}

#[test]
fn a_session_that_goes_on_after_the_clock_is_corrected_has_its_real_date() {
    let home = Home::new();
    Claude::new("old", "shop").turn("Hi", "Hello.").save(&home);
    let mut session = Claude::new("new", "shop");
    session
        .on("2199-01-01")
        .turn("Try it", "Tried.")
        .save(&home);
    home.ok("snapshot");
    session.on("2025-06-01").turn("Again", "Done.").save(&home);
    assert_eq!(latest_first(&home), ["new", "old"]);
    assert_eq!(home.session("new")["updated"], "2025-06-01T09:00:02Z");
}
