//! What the real clients wrote is archived exactly.

use crate::support::{Home, Recording};

#[test]
fn a_recording_is_archived() {
    let home = Home::new();
    Recording::named("kimi/2.1.0/chat").install(&home);
    home.ok("snapshot").has("2 sessions");
}
