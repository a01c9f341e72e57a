//! Tests `deja sync` with real git, and a home for each machine.

use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use insta::assert_snapshot;
use proptest::prelude::*;

use crate::support::{Claude, Home, Kimi, NONE, Remote, SessionBuilder, noise, text};

fn save_session(home: &Home, id: &str, project: &str, prompt: &str) -> Kimi {
    let mut session = Kimi::new(id, project);
    session.turn(prompt, "Done.").save(home);
    session
}

#[test]
fn a_second_machine_joins_with_the_key_and_sees_the_history() {
    let (remote, laptop, desktop) = (
        Remote::new(false),
        Home::named("laptop"),
        Home::named("desktop"),
    );
    let mut session = save_session(&laptop, "s1", "shop", "Why does the zeppelin leak?");
    remote
        .join(&laptop, None)
        .has("Keep the key.")
        .has("Sent 1 session.");
    Claude::new("s2", "shop")
        .turn("Add tax", "Added.")
        .save(&desktop);
    remote
        .join(&desktop, Some(&laptop))
        .has("encrypted, with 1 machine")
        .has("Sent 1 session. Received 1 session from laptop.");
    assert_snapshot!(desktop.ok("log --all"), @"
    s1  shop  kimi · long ago · 1 turn · on laptop
        Why does the zeppelin leak?

    s2  shop  claude · long ago · 1 turn · main
        Add tax
    ");
    assert_eq!(desktop.search_ids("zeppelin"), ["s1"]);
    assert_eq!(desktop.session("s1")["source"]["origin"], "imported");

    session.turn("And the basket?", "Fixed.").save(&laptop);
    laptop.ok("sync status").has("Pending: 1 session to send.");
    assert_snapshot!(laptop.ok("sync"), @"Sent 1 session. Received 1 session from desktop.");
    assert_snapshot!(desktop.ok("sync"), @"Received 1 session from laptop.");
    assert_snapshot!(desktop.ok("sync"), @"Up to date.");
    let status = desktop
        .ok("sync status")
        .stdout
        .replace(remote.path().to_str().unwrap(), "REMOTE");
    assert_snapshot!(status, @"
    REMOTE, encrypted. Last sync: just now.

    desktop (this one)  1 session  last seen just now
    laptop              1 session  last seen just now

    No session waits to be sent.
    ");
    assert_eq!(laptop.history(), desktop.history());
    desktop.assert_intact();
    desktop
        .ok("verify --remote")
        .has("of 2 sessions in 1 project");
    remote.git("fsck --strict");
}

#[test]
fn an_encrypted_remote_shows_no_text_name_or_path() {
    let remote = Remote::new(false);
    let [laptop] = remote.machines(["samslaptop"]);
    save_session(
        &laptop,
        "session_4f1d",
        "moonshop",
        "Why does the zeppelin leak?",
    );
    laptop.ok("sync");
    let refs = remote.git("for-each-ref");
    for private in [
        "zeppelin",
        "moonshop",
        "samslaptop",
        "session_4f1d",
        "kimi",
        laptop.path("").to_str().unwrap(),
    ] {
        assert!(
            !remote.any_object_contains(private, None) && !refs.contains(private),
            "{private}"
        );
        assert!(
            remote.any_object_contains(private, Some(&laptop)),
            "{private}"
        );
    }
}

#[test]
fn a_wrong_key_or_another_kind_of_remote_is_refused_before_anything_is_written() {
    let (remote, other, plain) = (Remote::new(false), Remote::new(false), Remote::new(true));
    let ([_], [stranger], [_]) = (
        remote.machines(["laptop"]),
        other.machines(["x"]),
        plain.machines(["y"]),
    );
    let (home, before) = (Home::new(), remote.git("for-each-ref"));
    save_session(&home, "s1", "shop", "Hello");
    home.write("wrong", stranger.ok("sync key").stdout);
    home.write("cut", &stranger.ok("sync key").stdout[..40]);
    home.git("code", "init");
    home.git("code", "commit --allow-empty --message Start");
    let (url, plain) = (
        remote.path().display().to_string(),
        plain.path().display().to_string(),
    );
    for (args, reason) in [
        (format!("{url} --key-file wrong"), "that is not the key of"),
        (format!("{url} --key-file cut"), "cannot use the key in cut"),
        (
            format!("{url} --plain"),
            "is encrypted; join it with --key-file",
        ),
        (url, "pass the key with --key-file"),
        (plain, "is not encrypted; pass --plain"),
        ("code".to_owned(), "holds something else"),
        ("nowhere".to_owned(), "does not exist"),
        ("-- --upload-pack=touch:pwned".to_owned(), "cannot reach"),
    ] {
        assert_eq!(
            home.run(&format!("sync init {args}")).has(reason).code,
            Some(1)
        );
    }
    assert_eq!(remote.git("for-each-ref"), before);
    assert!(home.files(".local").is_empty());
    home.run("sync").has("sync is not set up");
}

#[test]
fn a_tampered_object_is_refused_and_the_rest_still_syncs() {
    for plain in [false, true] {
        let remote = Remote::new(plain);
        let [laptop, desktop] = remote.machines(["laptop", "desktop"]);
        save_session(&laptop, "large", "shop", &noise(1, 100_000));
        laptop.ok("sync");
        save_session(&laptop, "small", "shop", "A zeppelin");
        laptop.ok("sync");
        remote.tamper_with_branch(&laptop, |_, size| size > 50_000, |bytes| bytes[40_000] ^= 1);

        assert_eq!(
            desktop
                .run("sync")
                .has("refused 1 session, such as kimi:large")
                .code,
            Some(1)
        );
        assert_eq!(desktop.ids(), ["small"]);
        desktop.assert_intact();
        desktop.run("doctor").has("sync has failed since");
        assert_eq!(
            desktop
                .run("verify --remote")
                .has("session kimi:large")
                .code,
            Some(1)
        );

        laptop.ok("sync");
        desktop.ok("sync");
        assert_eq!(desktop.ids(), ["large", "small"]);
        desktop.ok("verify --remote");
        desktop.run("doctor").lacks("sync has failed");
    }
}

#[test]
fn a_branch_that_is_rolled_back_or_has_a_newer_format_is_skipped() {
    let remote = Remote::new(false);
    let [laptop, desktop, future] = remote.machines(["laptop", "desktop", "future"]);
    save_session(&laptop, "s1", "shop", "One");
    laptop.ok("sync");
    remote.tamper_with_branch(
        &future,
        |file, _| file.ends_with("deja.json"),
        |bytes| *bytes = br#"{"format":2}"#.into(),
    );
    desktop
        .ok("sync")
        .has("uses a newer format")
        .has("Received 1 session");

    let branch = format!("refs/heads/deja/{}", laptop.machine_id());
    remote.git(&format!("update-ref {branch} {branch}~"));
    desktop.run("sync").has("set back to an earlier state");
    laptop.ok("sync").has("is sent anew");
    desktop.ok("sync");
    assert_eq!(desktop.ids(), ["s1"]);
}

#[test]
fn a_cloned_machine_takes_a_new_id_and_both_keep_syncing() {
    let remote = Remote::new(false);
    let [laptop] = remote.machines(["laptop"]);
    save_session(&laptop, "s0", "shop", "Before the copy");
    laptop.ok("sync");
    let twin = Home::named("twin");
    twin.copy(laptop.path(".local"), ".local");
    save_session(&laptop, "s1", "shop", "One");
    save_session(&twin, "s2", "shop", "Two");
    laptop.ok("sync");
    twin.ok("sync").has("has taken a new id");
    laptop.ok("sync");
    assert_eq!(laptop.ids(), ["s0", "s1", "s2"]);
    assert_eq!(laptop.history(), twin.history());
}

#[test]
fn a_lost_archive_comes_back_from_the_remote_and_a_lost_branch_from_the_others() {
    let remote = Remote::new(false);
    let [laptop, desktop] = remote.machines(["laptop", "desktop"]);
    save_session(&laptop, "s1", "shop", "One");
    laptop.ok("sync");
    laptop.remove_sources_and_cache();
    laptop.remove(".local/share/deja/archive");
    laptop.ok("sync");
    assert_eq!(laptop.ids(), ["s1"]);

    desktop.ok("sync");
    remote.git(&format!("branch -D deja/{}", laptop.machine_id()));
    desktop.ok("sync").has("Sent 1 session");
    let new = Home::new();
    remote.join(&new, Some(&desktop));
    assert_eq!(new.history(), laptop.history());
}

#[test]
fn exclusions_and_tombstones_hold_in_both_directions() {
    let remote = Remote::new(true);
    let [laptop, desktop] = remote.machines(["laptop", "desktop"]);
    laptop.write(
        ".config/deja/config.toml",
        "[sync]\nexclude = [\"clientwork\"]",
    );
    desktop.write(".config/deja/exclude", "diary");
    desktop.write(".config/deja/tombstones", "kimi:s4");
    for (id, project) in [
        ("s1", "clientwork"),
        ("s2", "diary"),
        ("s3", "shop"),
        ("s4", "shop"),
    ] {
        save_session(&laptop, id, project, &format!("Prompt{id}"));
    }
    laptop.ok("sync").has("Sent 3 sessions");
    laptop
        .ok("sync status")
        .has("Kept out of sync: clientwork.");
    assert!(!remote.any_object_contains("clientwork", None));
    save_session(&desktop, "s5", "clientwork", "Hello");
    desktop.ok("sync");
    assert_eq!(desktop.ids(), ["s3", "s5"]);
    laptop.ok("sync");
    assert_eq!(laptop.ids(), ["s1", "s2", "s3", "s4"]);
}

#[test]
fn a_new_key_locks_out_the_machine_that_does_not_get_it() {
    let remote = Remote::new(false);
    let [laptop, desktop, lost] = remote.machines(["laptop", "desktop", "lost"]);
    save_session(&lost, "s1", "shop", "Old work");
    lost.ok("sync");
    laptop.ok("sync rekey").has("now has a new key");
    save_session(&laptop, "s2", "shop", "A zeppelin");
    laptop.ok("sync");
    save_session(&desktop, "s3", "shop", "A submarine");
    for stale in [&lost, &desktop] {
        assert_eq!(
            stale
                .run("sync")
                .has("the remote's key has been changed")
                .code,
            Some(1)
        );
    }
    remote.join(&desktop, Some(&laptop));
    assert_eq!(desktop.ids(), ["s1", "s2", "s3"]);
    for text in ["Old work", "zeppelin", "submarine"] {
        assert!(
            remote.any_object_contains(text, Some(&laptop))
                && !remote.any_object_contains(text, Some(&lost)),
            "{text}"
        );
    }
}

/// Puts a `git` first on the PATH that runs `script` before the real one.
fn wrap_git(home: &mut Home, script: &str) {
    let path = std::env::var("PATH").unwrap();
    let wrapper = home.write(
        "bin/git",
        format!("#!/bin/sh\nPATH='{path}'\n{script}\nexec git \"$@\"\n"),
    );
    std::fs::set_permissions(wrapper, PermissionsExt::from_mode(0o755)).unwrap();
    home.set("PATH", format!("{}:{path}", home.path("bin").display()));
}

#[test]
fn a_sync_with_nothing_new_asks_once_and_many_small_ones_are_joined() {
    let remote = Remote::new(false);
    let [mut laptop] = remote.machines(["laptop"]);
    let mut session = save_session(&laptop, "s1", "shop", "Start");
    save_session(&laptop, "s2", "blog", "Start");
    for turn in 0..36 {
        session.turn(&format!("Step {turn}"), "Done.").save(&laptop);
        laptop.ok("sync");
    }
    let files = remote.git(&format!("ls-tree -r deja/{}", laptop.machine_id()));
    assert!(files.lines().count() < 20, "{files}");
    let desktop = Home::new();
    remote.join(&desktop, Some(&laptop));
    assert_eq!(desktop.history(), laptop.history());

    laptop.ok("sync");
    wrap_git(&mut laptop, "echo \"$@\" >> \"$HOME/calls\"");
    laptop.ok("sync").has("Up to date.");
    let calls = laptop.read("calls");
    assert!(
        calls.lines().count() == 1 && calls.contains("ls-remote"),
        "{calls}"
    );
}

#[test]
fn a_hook_syncs_by_itself_and_being_offline_is_not_an_error() {
    let remote = Remote::new(false);
    let [mut laptop, desktop] = remote.machines(["laptop", "desktop"]);
    laptop.write(".config/deja/config.toml", "[sync]\ninterval = 0");
    save_session(&laptop, "s1", "shop", "One");
    laptop.ok("hook-refresh");
    desktop.ok("sync").has("Received 1 session");

    wrap_git(
        &mut laptop,
        "case \"$*\" in *ls-remote*) echo \"$GIT_TERMINAL_PROMPT Could not resolve hostname\" >&2; exit 128; esac",
    );
    save_session(&laptop, "s2", "shop", "Two");
    assert_snapshot!(laptop.ok("sync --unattended"), @"");
    laptop
        .ok("sync status")
        .has("Offline since")
        .has("0 Could not resolve")
        .has("Pending: 1 session");
    laptop.run("doctor").lacks("sync has failed");
}

#[test]
#[cfg(target_os = "linux")]
fn the_timer_is_installed_once_and_removed() {
    let [mut home] = Remote::new(true).machines(["laptop"]);
    let systemctl = home.write(
        "bin/systemctl",
        "#!/bin/sh\necho \"$@\" >> \"$HOME/calls\"\n",
    );
    std::fs::set_permissions(systemctl, PermissionsExt::from_mode(0o755)).unwrap();
    home.set("PATH", home.path("bin"));
    assert_snapshot!(home.ok("install sync-timer"), @"
    Wrote ~/.config/systemd/user/deja-sync.service
    Wrote ~/.config/systemd/user/deja-sync.timer
    ");
    assert!(
        home.read(".config/systemd/user/deja-sync.service")
            .contains("deja\" sync --unattended")
    );
    home.ok("install sync-timer").has("installed already");
    home.ok("uninstall sync-timer");
    assert!(home.files(".config").is_empty());
    assert_snapshot!(home.read("calls"), @"
    --user enable --now deja-sync.timer
    --user disable --now deja-sync.timer
    ");
}

#[test]
fn a_repository_moved_with_stock_git_is_listed_and_searched() {
    let (laptop, desktop, remote) = (
        Home::named("laptop"),
        Home::named("desktop"),
        Remote::new(true),
    );
    save_session(&laptop, "s1", "shop", "A zeppelin");
    laptop.ok("snapshot");
    laptop.git(
        laptop.repository(),
        &format!("push {} main", remote.path().display()),
    );
    assert_eq!(desktop.ids(), NONE);
    desktop.git(
        ".local/share/deja/archive",
        &format!("clone --bare {} shop.git", remote.path().display()),
    );
    assert_eq!(desktop.search_ids("zeppelin"), ["s1"]);
    assert_eq!(text(&desktop.session("s1")["from"]), "laptop");
}

/// One random action in the test that three machines converge.
#[derive(Clone, Debug)]
enum Step {
    /// A machine adds a turn to one of the sessions.
    Turn {
        machine: usize,
        session: usize,
    },
    Sync(usize),
    /// A sync is killed just before, or just after, it runs this git command.
    Interrupted {
        machine: usize,
        command: &'static str,
        after: bool,
    },
    /// All machines sync at the same time.
    AllAtOnce,
    Forget {
        machine: usize,
        which: usize,
    },
}

fn any_step() -> impl Strategy<Value = Step> {
    let command = proptest::sample::select(&["push", "fetch", "index-pack", "update-ref"][..]);
    prop_oneof![
        6 => (0..3_usize, 0..2_usize).prop_map(|(machine, session)| Step::Turn { machine, session }),
        2 => (0..3_usize).prop_map(Step::Sync),
        3 => (0..3_usize, command, any::<bool>()).prop_map(|(machine, command, after)| Step::Interrupted { machine, command, after }),
        2 => Just(Step::AllAtOnce),
        1 => (0..3_usize, 0..6_usize).prop_map(|(machine, which)| Step::Forget { machine, which }),
    ]
}

proptest! {
    #![proptest_config(crate::support::seeded_proptest_config(6))]

    #[test]
    fn three_machines_converge_whatever_the_order(plain in any::<bool>(), steps in proptest::collection::vec(any_step(), 15..30)) {
        let remote = Remote::new(plain);
        let mut homes = remote.machines(["a", "b", "c"]);
        let kill = "case \" $* \" in *\" ${KILL_AT:-never} \"*) [ -z \"$KILL_AFTER\" ] || git \"$@\"; kill -9 $PPID; exit 1; esac";
        homes.iter_mut().for_each(|home| wrap_git(home, kill));
        let mut logs: Vec<_> = (0..6).map(|n| Kimi::new(&format!("s{n}"), ["shop", "blog"][n % 2])).collect();
        let (mut said, mut forgotten) = (Vec::new(), Vec::new());
        for (number, step) in steps.into_iter().enumerate() {
            match step {
                Step::Turn { machine, session } => {
                    let session = 2 * machine + session;
                    said.push((format!("s{session}"), format!("Prompt {number}.")));
                    logs[session].turn(&format!("Prompt {number}."), "Done.").save(&homes[machine]);
                }
                Step::Sync(machine) => drop(homes[machine].ok("sync")),
                Step::Interrupted { machine, command, after } => {
                    let mut sync = homes[machine].deja("sync");
                    sync.env("KILL_AT", command).env("KILL_AFTER", if after { "1" } else { "" }).output().unwrap();
                }
                Step::AllAtOnce => std::thread::scope(|scope| {
                    for home in &homes {
                        scope.spawn(|| home.ok("sync"));
                        std::thread::sleep(Duration::from_millis(1));
                    }
                }),
                Step::Forget { machine, which } => {
                    if let Some(id) = homes[machine].ids().get(which) {
                        homes[machine].ok(&format!("forget --session {id} --yes"));
                        forgotten.push(id.clone());
                    }
                }
            }
        }
        for home in homes.iter().chain(&homes) {
            home.ok("sync").lacks("new id");
        }
        let history = homes[0].history();
        for (session, prompt) in &said {
            let expected = usize::from(!forgotten.contains(session));
            prop_assert_eq!(history.matches(prompt).count(), expected, "{} in\n{}", prompt, history);
        }
        for home in &homes {
            prop_assert_eq!(&home.history(), &history);
            home.assert_intact();
        }
        if let Some((_, prompt)) = said.iter().find(|(session, _)| forgotten.contains(session)) {
            prop_assert!(!remote.any_object_contains(prompt, Some(&homes[0])) && !homes.iter().any(|home| home.any_object_contains(prompt)));
        }
        homes[0].ok("verify --remote");
    }
}
