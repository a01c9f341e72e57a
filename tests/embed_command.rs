//! `deja embed`: choosing a model, downloading it from a mock hub, and turning the feature off.

use std::fs;
use std::path::PathBuf;
use std::process::Stdio;

use serde_json::Value;

use crate::support::mock_hub::{Fault, MockHub, WEIGHTS};
use crate::support::terminal::Terminal;
use crate::support::tiny_model::write_tiny_model;
use crate::support::{Claude, Home, SessionBuilder};

const DEFAULT_MODEL: &str = "sentence-transformers/all-MiniLM-L6-v2";
const HUB_CACHE: &str = ".cache/huggingface/hub";
const MODEL_FOLDER: &str = "models--sentence-transformers--all-MiniLM-L6-v2";

/// A home with one session and a model in `~/tiny`, and a hub that serves the same model.
struct Setup {
    home: Home,
    hub: MockHub,
}

impl Setup {
    fn new() -> Self {
        let mut home = Home::new();
        let mut session = Claude::new("s1", "shop");
        session.turn(
            "Embed the logo in the invoice",
            "The logo is in the invoice now.",
        );
        session.save(&home);
        write_tiny_model(
            &home.mkdir("tiny"),
            &[&["logo", "emblem"], &["invoice", "bill"]],
        );
        let hub = MockHub::start(&home.path("tiny"));
        home.set("HF_ENDPOINT", &hub.url);
        Self { home, hub }
    }

    /// Returns a path in the default model's folder of the Hugging Face cache.
    fn cached(&self, path: &str) -> PathBuf {
        self.home.path(HUB_CACHE).join(MODEL_FOLDER).join(path)
    }

    fn in_snapshot(&self, path: &str) -> PathBuf {
        let commit = self.hub.state().commit.clone();
        self.cached(&format!("snapshots/{commit}/{path}"))
    }

    fn weights_blob(&self) -> PathBuf {
        self.cached(&format!("blobs/{}", self.hub.state().checksum(WEIGHTS)))
    }

    fn add_faults(&self, faults: &[Fault]) {
        self.hub.state().faults.extend(faults);
    }

    /// Returns the offset at which each download of the weights started, since the last call.
    fn take_weights_downloads(&self) -> Vec<usize> {
        let requests = self.hub.take_requests().into_iter();
        let downloads = requests.filter(|r| r.is_for_storage() && r.method == "GET");
        downloads.map(|r| r.range_start.unwrap_or(0)).collect()
    }

    fn status(&self) -> Value {
        self.home.json("embed --status --json")
    }

    #[track_caller]
    fn assert_on_with_intact_weights(&self) {
        let status = self.status();
        assert_eq!(status["state"], "on", "{status}");
        assert_eq!(status["embedded_sessions"], 1);
        let weights = fs::read(self.in_snapshot(WEIGHTS)).unwrap();
        assert!(weights == self.hub.state().files[WEIGHTS]);
    }
}

#[test]
fn downloads_the_default_model_into_the_shared_cache_and_embeds() {
    for is_mirror in [false, true] {
        let setup = Setup::new();
        setup.hub.state().is_mirror = is_mirror;
        (setup.home.ok("embed --yes"))
            .has(&format!("deja will download {DEFAULT_MODEL} ("))
            .has(&format!("from {}", setup.hub.url))
            .has("Embedded 1 of 1 session");
        setup.assert_on_with_intact_weights();

        let commit = setup.hub.state().commit.clone();
        assert_eq!(setup.home.read(setup.cached("refs/main")), commit);
        let blob = setup.in_snapshot(WEIGHTS).canonicalize().unwrap();
        assert_eq!(blob, setup.weights_blob());
        let requests = setup.hub.take_requests();
        let by_branch = requests.iter().filter(|r| r.path.contains("/main/"));
        assert_eq!(by_branch.count(), 1, "the others must name the commit");
    }
}

#[test]
fn nothing_is_downloaded_without_consent() {
    let setup = Setup::new();
    let output = setup.home.run("embed");
    output
        .has("will download")
        .has("pass --yes")
        .has("[exit 1]");
    let answer = |keys: &str| {
        let mut terminal = Terminal::spawn(&setup.home.deja("embed"), 120, 30).unwrap();
        let is_asked = |terminal: &Terminal| terminal.text().contains("Download it? [y/N]");
        terminal.wait("the question", is_asked).unwrap();
        terminal.send(keys).unwrap();
        terminal.finish().unwrap().success()
    };
    assert!(!answer("\r"));
    assert!(setup.hub.take_requests().iter().all(|r| r.method == "HEAD"));
    assert!(!setup.home.path(HUB_CACHE).exists());
    assert_eq!(setup.status()["state"], "off");

    assert!(answer("y\r"));
    setup.assert_on_with_intact_weights();
}

#[test]
fn a_second_run_keeps_the_model_and_needs_no_hub() {
    let setup = Setup::new();
    let multilingual = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2";
    let status = setup.home.json("embed -y --model multilingual --json");
    assert_eq!(status["model"], multilingual);
    setup.hub.take_requests();
    setup.home.remove(HUB_CACHE);
    let mut session = Claude::new("s2", "shop");
    session.turn("Send the bill", "Sent.").save(&setup.home);
    setup.home.ok("embed --status").has("1 of 2 sessions");
    let output = setup.home.ok("embed");
    output.has(multilingual).has("2 of 2 sessions");
    assert!(setup.hub.take_requests().is_empty());

    let status = setup.home.json("embed -y --model=all-MiniLM-L6-v2 --json");
    assert_eq!(status["model"], DEFAULT_MODEL);
    assert_eq!(status["embedded_sessions"], 2);
}

#[test]
fn turning_off_keeps_the_download_for_the_next_time() {
    let setup = Setup::new();
    setup.home.ok("embed --yes");
    let output = setup.home.ok("embed --off");
    output.has("is off").has(&format!("Kept ~/{HUB_CACHE}"));
    assert_eq!(setup.status()["passages"], 0);
    setup.home.ok("embed --off").lacks("Deleted");

    setup.hub.take_requests();
    setup.home.ok("embed").lacks("download");
    assert!(setup.hub.take_requests().is_empty());
    setup.assert_on_with_intact_weights();
}

#[test]
fn a_folder_is_used_without_the_hub_and_is_not_needed_afterwards() {
    let mut setup = Setup::new();
    setup.home.ok("embed --model tiny").has("with $HOME/tiny.");
    setup.home.remove("tiny");
    setup.home.cd("shop").ok("embed").has("1 of 1 session");
    setup.home.mkdir("empty");
    for (model, message) in [
        ("~/tiny", "$HOME/tiny is not a folder"),
        ("../empty", "config.json"),
        ("a/b/c", "neither a folder nor a Hugging Face name"),
        ("'a?b'", "neither a folder nor a Hugging Face name"),
        ("''", "neither a folder nor a Hugging Face name"),
    ] {
        let output = setup.home.run(&format!("embed --model {model}"));
        output.has(message).has("[exit 1]");
    }
    assert_eq!(setup.status()["state"], "on");
    assert!(setup.hub.take_requests().is_empty());
}

#[test]
fn a_broken_transfer_continues_within_a_run_and_in_the_next() {
    let mut setup = Setup::new();
    setup.home.set("HF_HUB_DOWNLOAD_TIMEOUT", "2");
    setup.add_faults(&[
        Fault::CutAfter(100),
        Fault::StallAfter(50),
        Fault::Status(400),
    ]);
    setup.home.run("embed -y").has("HTTP 400").has("[exit 1]");
    assert_eq!(setup.take_weights_downloads(), [0, 100, 150]);
    assert!(!setup.in_snapshot(WEIGHTS).exists());

    setup.add_faults(&[Fault::Status(503)]);
    setup.home.ok("embed -y").has("(the remaining ");
    assert_eq!(setup.take_weights_downloads(), [150, 150]);
    setup.assert_on_with_intact_weights();
}

#[test]
fn a_server_that_cannot_continue_a_transfer_starts_again() {
    for fault in [Fault::IgnoreRange, Fault::Status(416)] {
        let setup = Setup::new();
        setup.add_faults(&[Fault::CutAfter(100), fault]);
        setup.home.ok("embed --yes");
        setup.assert_on_with_intact_weights();
    }
}

#[test]
fn a_server_that_keeps_failing_is_given_up_on() {
    let setup = Setup::new();
    setup.add_faults(&[Fault::CutAfter(0); 10]);
    let output = setup.home.run("embed --yes");
    output.has("the transfer broke off").has("[exit 1]");
    assert_eq!(setup.take_weights_downloads(), [0, 0, 0]);
}

#[test]
fn a_file_with_a_wrong_checksum_is_never_kept() {
    let setup = Setup::new();
    setup.add_faults(&[Fault::WrongByte]);
    let output = setup.home.run("embed --yes");
    output.has("does not match its checksum").has("[exit 1]");
    let partial = setup.weights_blob().with_extension("incomplete");
    assert!(!setup.weights_blob().exists() && !partial.exists());
    assert_eq!(setup.status()["state"], "off");

    setup.hub.take_requests();
    fs::write(partial, "wrong").unwrap();
    setup.home.ok("embed --yes");
    assert_eq!(setup.take_weights_downloads(), [5, 0]);
    setup.assert_on_with_intact_weights();
}

#[test]
fn a_damaged_file_in_the_cache_is_fetched_again() {
    let mut setup = Setup::new();
    setup.home.ok("embed --yes");
    for path in [WEIGHTS, "config.json"] {
        setup.home.ok("embed --off");
        setup.home.append(setup.in_snapshot(path), " ");
        let output = setup.home.set("HF_HUB_OFFLINE", "1").run("embed --yes");
        output.has(&format!("{path} is damaged")).has("[exit 1]");

        setup.hub.take_requests();
        setup.home.unset("HF_HUB_OFFLINE").ok("embed --yes");
        let requests = setup.hub.take_requests();
        let mut downloads = requests.iter().filter(|r| r.method == "GET").peekable();
        assert!(downloads.peek().is_some() && downloads.all(|r| r.path.contains(path)));
        setup.assert_on_with_intact_weights();
    }
}

#[test]
fn a_cache_without_links_is_verified_and_used() {
    let setup = Setup::new();
    setup.home.copy("tiny", setup.in_snapshot(""));
    setup.home.ok("embed").lacks("download");
    assert!(setup.hub.take_requests().iter().all(|r| r.method == "HEAD"));
    setup.assert_on_with_intact_weights();
}

#[test]
fn two_runs_at_once_download_the_weights_once() {
    let setup = Setup::new();
    let start = |_| {
        let mut command = setup.home.deja("embed --yes");
        command.stdout(Stdio::null()).stderr(Stdio::piped());
        command.spawn().unwrap()
    };
    for child in [1, 2].map(start) {
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }
    assert_eq!(setup.take_weights_downloads(), [0]);
    setup.assert_on_with_intact_weights();
}

#[test]
fn an_unusable_model_is_refused_before_its_weights() {
    let setup = Setup::new();
    let refusal = |args: &str, message: &str| {
        let output = setup.home.run(&format!("embed --yes {args}"));
        output.has(message).has("[exit 1]");
        assert!(setup.take_weights_downloads().is_empty());
    };
    refusal("--model nobody/nothing", "has no model nobody/nothing");
    let config = br#"{"model_type": "gpt2"}"#.to_vec();
    setup.hub.state().files.insert("config.json".into(), config);
    refusal("", "gpt2");
    setup.hub.state().files.remove(WEIGHTS);
    refusal("", "has no model.safetensors");
    setup.hub.state().etag = Some("version-7".into());
    refusal("", "gives no checksum for config.json");
}

#[test]
fn the_token_goes_to_the_hub_and_not_to_the_storage_server() {
    let mut setup = Setup::new();
    setup.hub.state().required_token = Some("right".into());
    setup.home.run("embed --yes").has("set HF_TOKEN");
    setup.home.write(".cache/huggingface/token", "right\r\n");
    let output = setup.home.set("HF_TOKEN", "expired").run("embed --yes");
    output.has("the token in HF_TOKEN").lacks("expired");

    setup.hub.take_requests();
    setup.home.unset("HF_TOKEN").ok("embed --yes");
    let requests = setup.hub.take_requests();
    assert!(requests.iter().any(|request| request.is_for_storage()));
    for request in requests {
        assert_eq!(request.authorization.is_none(), request.is_for_storage());
    }
}

#[test]
fn variables_move_the_cache() {
    let mut setup = Setup::new();
    setup
        .home
        .set("HF_HUB_ETAG_TIMEOUT", "99999999999999999999");
    for (variable, value, cache) in [
        ("XDG_CACHE_HOME", "x", "x/huggingface/hub"),
        ("HF_HOME", "h", "h/hub"),
        ("HF_HUB_CACHE", "c", "c"),
    ] {
        let value = setup.home.path(value);
        setup.home.set(variable, value).ok("embed --yes");
        assert!(setup.home.path(cache).join(MODEL_FOLDER).exists());
        setup.home.ok("embed --off");
    }
    assert!(!setup.home.path(HUB_CACHE).exists());
}

#[test]
fn a_variable_that_forbids_or_breaks_the_download_is_named() {
    let mut setup = Setup::new();
    for (variable, value) in [
        ("DEJA_EMBED", "off"),
        ("DEJA_OFFLINE", "1"),
        ("HF_HUB_OFFLINE", "TRUE"),
        ("HF_TOKEN", "two words"),
        ("HF_HUB_DOWNLOAD_TIMEOUT", "soon"),
    ] {
        let output = setup.home.set(variable, value).run("embed --yes");
        output.has(variable).has("[exit 1]");
        setup.home.unset(variable);
    }
    let with_password = setup.hub.url.replace("//", "//sam:hunter2@");
    let output = setup.home.set("HF_ENDPOINT", with_password).run("embed -y");
    output.has("HF_ENDPOINT must be").lacks("hunter2");
    assert!(setup.hub.take_requests().is_empty());
}

#[test]
fn the_cache_is_enough_when_offline() {
    let mut setup = Setup::new();
    setup.home.ok("embed --yes");
    setup.home.ok("embed --off");
    setup.hub.take_requests();
    setup.home.set("DEJA_OFFLINE", "1").ok("embed");
    setup.assert_on_with_intact_weights();
    assert!(setup.hub.take_requests().is_empty());
}

#[test]
fn doctor_reports_a_damaged_model_and_embed_repairs_it() {
    let mut setup = Setup::new();
    assert_eq!(setup.home.json("doctor --json")["embed"]["state"], "off");
    setup.home.ok("embed --yes");
    let output = setup.home.ok("doctor");
    output.has(DEFAULT_MODEL).has("1 of 1 session");

    let files = setup.home.files(".local/share/deja/embedding-model");
    let size = |file: &&PathBuf| file.metadata().unwrap().len();
    fs::write(files.iter().max_by_key(size).unwrap(), "damaged").unwrap();
    let output = setup.home.ok("doctor");
    output.has("search by meaning does not work");
    assert_eq!(setup.status()["state"], "damaged");
    setup.home.ok("embed").has("is damaged");
    setup.assert_on_with_intact_weights();

    setup.home.set("DEJA_EMBED", "off");
    let embed = &setup.home.json("doctor --json")["embed"];
    assert_eq!(embed["state"], "disabled");
    assert_eq!(embed["model"], DEFAULT_MODEL);
}

#[test]
fn words_after_embed_are_a_search_and_deja_vus_settings_do_nothing() {
    let mut setup = Setup::new();
    setup.home.set("DEJA_EMBED_URL", &setup.hub.url);
    setup.home.set("DEJA_EMBED_MODEL", "nomic-embed-text");
    let config = "[embed]\nmodel = 'nomic-embed-text'";
    setup.home.write(".config/deja/config.toml", config);
    setup.home.ok("embed the logo").has("s1");
    assert_eq!(
        setup.home.json("embed logo --json")["hits"][0]["session"]["id"],
        "s1"
    );
    setup
        .home
        .ok("doctor")
        .has("DEJA_EMBED_MODEL has no effect");
    assert!(setup.hub.take_requests().is_empty());
    assert_eq!(setup.home.json("embed -y --json")["model"], DEFAULT_MODEL);
}
