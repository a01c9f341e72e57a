//! Tests `install.sh` against a release that is served on the loopback interface.

use std::fs;
use std::sync::Arc;

use sha2::{Digest, Sha256};
use tiny_http::{Response, Server};

use crate::support::{Home, Output};

const TARGETS: [&str; 4] = [
    "x86_64-unknown-linux-gnu",
    "aarch64-unknown-linux-gnu",
    "x86_64-apple-darwin",
    "aarch64-apple-darwin",
];
const INSTALLED: &str = "my tools/deja";

/// Packs `script` as the program of a release, in the layout of the release workflow.
fn publish(home: &Home, script: &str) {
    let mut checksums = String::new();
    for target in TARGETS {
        let folder = format!("deja-v9.0.0-{target}");
        let package = format!("{folder}.tar.gz");
        home.write(format!("release/{folder}/deja"), script);
        let mut tar = home.command("tar");
        tar.args(["-czf", &package, &folder]);
        tar.current_dir(home.path("release"));
        home.output(tar, "").success();
        let hash = Sha256::digest(fs::read(home.path("release").join(&package)).unwrap());
        let hex = String::from_iter(hash.iter().map(|byte| format!("{byte:02x}")));
        checksums += &format!("{hex}  {package}\n");
    }
    home.write("release/SHA256SUMS", checksums);
}

fn install(home: &Home) -> Output {
    let server = Arc::new(Server::http("127.0.0.1:0").unwrap());
    let (served, release) = (server.clone(), home.path("release"));
    std::thread::spawn(move || {
        for request in served.incoming_requests() {
            let response = match fs::read(release.join(&request.url()[1..])) {
                Ok(bytes) => Response::from_data(bytes),
                Err(_) => Response::from_data(Vec::new()).with_status_code(404),
            };
            request.respond(response).unwrap();
        }
    });
    let mut script = home.command("sh");
    script.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/install.sh"));
    script.args(["--from", &format!("http://{}/", server.server_addr())]);
    script.arg("--to").arg(home.path("my tools"));
    let output = home.output(script, "");
    server.unblock();
    output
}

#[test]
fn only_a_build_that_matches_its_checksum_and_runs_replaces_the_program() {
    let home = Home::new();
    install(&home).has("cannot download");

    let working = "#!/bin/sh\necho deja 9.0.0\n";
    publish(&home, working);
    install(&home).success().has("Installed deja 9.0.0");
    assert_eq!(home.read(INSTALLED), working);

    let checksums = home.read("release/SHA256SUMS");
    publish(&home, "#!/bin/sh\necho altered\n");
    home.write("release/SHA256SUMS", checksums);
    install(&home).has("does not match its checksum");

    publish(&home, "#!/bin/sh\nexit 1\n");
    install(&home).has("does not run on this system");

    home.write("release/SHA256SUMS", "");
    install(&home).has("the release has no build for");
    assert_eq!(home.read(INSTALLED), working);
    assert_eq!(home.files("my tools").len(), 1);
}
