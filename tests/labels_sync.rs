//! Tests that machines agree on labels and on notes that they changed between syncs.

use serde_json::json;

use crate::labels::{overview, save_note};
use crate::support::{Home, Kimi, Remote, SessionBuilder, text};

const SETTINGS: &str = ".config/deja/config.toml";

fn save_session(home: &Home, id: &str, directory: &str) {
    Kimi::new(id, directory)
        .turn("Why does the zeppelin leak?", "A valve.")
        .save(home);
}

/// Syncs twice round, after which every machine has what every other had.
fn sync_all(homes: &[&Home]) {
    for home in homes.iter().chain(homes) {
        home.ok("sync");
    }
}

#[test]
fn changes_on_two_machines_add_up_and_the_later_one_wins() {
    for is_plain in [true, false] {
        let remote = Remote::new(is_plain);
        let [laptop, desktop] = remote.machines(["laptop", "desktop"]);
        save_session(&laptop, "s1", "shop");
        laptop.ok("tag s1 draft");
        laptop
            .ok("sync status")
            .has("Pending: 1 label change to send.");
        laptop.ok("sync").has("Sent 1 session and 1 label change.");
        desktop.ok("sync");

        desktop.ok("name s1 first-idea");
        desktop.ok("star s1");
        desktop.ok("untag s1 draft");
        laptop.ok("name s1 second-idea");
        laptop.ok("tag s1 valves");
        sync_all(&[&laptop, &desktop]);
        for home in [&laptop, &desktop] {
            let session = home.session("second-idea");
            assert_eq!(
                json!([session["starred"], session["tags"]]),
                json!([true, ["valves"]])
            );
            assert_eq!(home.ids(), ["s1"]);
            home.ok("sync").has("Up to date.");
        }

        // The desktop labels the session again before it hears that it is forgotten.
        laptop.ok("forget s1 --yes");
        desktop.ok("tag s1 ichthyosaur");
        sync_all(&[&desktop, &laptop]);
        for word in ["second-idea", "first-idea", "ichthyosaur"] {
            assert!(
                !remote.any_object_contains(word, (!is_plain).then_some(&laptop)),
                "{word}"
            );
            assert!(!desktop.archive_or_cache_contains(word), "{word}");
        }
    }
}

#[test]
fn a_name_given_to_two_sessions_stands_for_neither_until_it_is_settled() {
    let remote = Remote::new(true);
    let [laptop, desktop] = remote.machines(["laptop", "desktop"]);
    for (home, id) in [(&laptop, "s1"), (&desktop, "s2")] {
        save_session(home, id, "shop");
        home.ok(&format!("name {id} launch"));
    }
    sync_all(&[&laptop, &desktop]);
    for home in [&laptop, &desktop] {
        home.run("show launch").has("fits 2 sessions; use an id");
        home.run("forget launch --yes").has("nothing was changed");
    }
    laptop.ok("name --list").has("2 sessions are named");
    laptop.ok("name s2 launch --force");
    sync_all(&[&laptop, &desktop]);
    assert_eq!(desktop.session("launch")["id"], "s2");
}

#[test]
fn labels_of_unsynced_sessions_stay_off_the_remote() {
    let remote = Remote::new(true);
    let [laptop] = remote.machines(["laptop"]);
    laptop.git("shop", "init");
    laptop.mkdir("shop/legal");
    laptop.write(SETTINGS, "[sync]\nexclude = ['diary', '~/shop/legal']");
    for (id, directory) in [("s1", "diary"), ("s2", "shop/legal"), ("s3", "shop")] {
        save_session(&laptop, id, directory);
        laptop.ok(&format!("name {id} walrus-{id}"));
    }
    laptop.ok("sync").has("Sent 1 session and 1 label change.");
    let is_sent = |id: &str| remote.any_object_contains(&format!("walrus-{id}"), None);
    assert_eq!(["s1", "s2", "s3"].map(is_sent), [false, false, true]);
}

#[test]
fn a_note_changed_on_three_machines_stays_one_note_with_the_last_state() {
    let remote = Remote::new(true);
    let [mut laptop, desktop, server] = remote.machines(["laptop", "desktop", "server"]);
    laptop.mkdir("shop");
    laptop.cd("shop");
    let note = save_note(&laptop, "remember Deploy with the walrus flag");
    let homes = [&laptop, &desktop, &server];
    sync_all(&homes);
    laptop.ok(&format!("promote {note} --note 'Still true' --tag checked"));
    server.ok(&format!("promote {note} --state stale"));
    desktop.ok(&format!(
        "promote {note} --state rejected --note 'It broke staging'"
    ));
    sync_all(&homes);
    for home in homes {
        let [session] = &home.sessions()[..] else {
            panic!("{:?}", home.ids());
        };
        assert_eq!(
            json!([session["lifecycle"], session["turns"], session["tags"]]),
            json!(["rejected", 4, ["checked"]])
        );
        home.ok("sync");
        home.assert_intact();
    }
    let told = overview(&laptop);
    assert_eq!(told.matches("walrus").count(), 1, "{told}");
    assert!(told.contains("marked rejected"), "{told}");

    laptop.ok(&format!("promote {note}"));
    sync_all(&homes);
    assert_eq!(desktop.session(&note)["lifecycle"], "accepted");
    server.ok("sync").has("Up to date.");
}

#[test]
fn changes_to_a_note_at_the_same_instant_give_the_same_result_everywhere() {
    let remote = Remote::new(true);
    let [laptop, desktop] = remote.machines(["laptop", "desktop"]);
    // deja-vu's file is the one way to choose the time of a change.
    for (home, state) in [(&laptop, "accepted"), (&desktop, "rejected")] {
        let line = json!({
            "ts": "2025-05-05T10:00:00Z", "project": "shop", "session": "kimi:s1",
            "state": state, "text": format!("Kafka is {state}"),
        });
        home.write(".local/share/deja/notes.jsonl", format!("{line}\n"));
        assert_eq!(home.ids().len(), 1);
    }
    sync_all(&[&laptop, &desktop]);
    let outcome = |home: &Home| {
        let [session] = &home.sessions()[..] else {
            panic!("{:?}", home.ids());
        };
        assert_eq!(session["turns"], 2);
        (
            session["lifecycle"].clone(),
            home.dialogue(text(&session["id"])),
        )
    };
    assert_eq!(outcome(&laptop), outcome(&desktop));
}
