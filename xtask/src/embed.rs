//! `cargo xtask embed`: downloads the default embedding model, embeds a few small sessions with it,
//! and checks that each is found by a query that shares no word with it.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use regex::Regex;
use serde_json::{Value, json};
use tempfile::TempDir;

/// The variables that a download may need: the hub's own, proxies and certificates.
const DOWNLOAD_VARIABLES: &str = "(?i)^(HF_|SSL_CERT_)|_PROXY$";

/// A session of one turn, and a query that should find it.
struct Sample {
    id: &'static str,
    prompt: &'static str,
    reply: &'static str,
    query: &'static str,
}

const SAMPLES: &[Sample] = &[
    Sample {
        id: "billing",
        prompt: "Customers are charged twice when they press the checkout button again.",
        reply: "I added an idempotency key, so each credit card is billed only once.",
        query: "duplicate payments",
    },
    Sample {
        id: "theme",
        prompt: "Add a dark theme to the settings page.",
        reply: "The background is now black and the text is light grey.",
        query: "night mode colours",
    },
    Sample {
        id: "locale",
        prompt: "Show the menus in French and German too.",
        reply: "Each label now comes from a locale file, with English as the fallback.",
        query: "translating foreign languages",
    },
    Sample {
        id: "thumbnails",
        prompt: "Uploaded photos are huge, so shrink them before saving.",
        reply: "Each JPEG is now scaled down to 800 pixels wide.",
        query: "image resizing",
    },
    Sample {
        id: "login",
        prompt: "Users who forgot their password cannot sign in.",
        reply: "They now get an email with a reset link that expires in an hour.",
        query: "account credentials recovery",
    },
];

pub fn run(deja: &Path) -> Result<()> {
    let scratch = ScratchHome {
        deja: deja.to_owned(),
        home: TempDir::new()?,
    };
    std::fs::write(scratch.home.path().join("samples.jsonl"), import_file())?;
    scratch.run(&["import", "samples.jsonl"])?;
    for sample in SAMPLES {
        ensure!(
            !scratch.search(sample.query)?.contains(&sample.id.into()),
            "{:?} finds its session by words, so it tests nothing",
            sample.query
        );
    }

    let status: Value = serde_json::from_slice(&scratch.run(&["embed", "--yes", "--json"])?)?;
    ensure!(
        status["state"] == "on" && status["embedded_sessions"] == SAMPLES.len(),
        "not every session was embedded: {status}"
    );
    for Sample { id, query, .. } in SAMPLES {
        let found = scratch.search(query)?;
        println!("{query:?} finds {found:?}");
        ensure!(
            found.first().is_some_and(|first| first == id),
            "the first hit should be {id}"
        );
    }
    Ok(())
}

/// Returns the samples in the format of `deja import`.
fn import_file() -> String {
    let records = SAMPLES.iter().flat_map(|sample| {
        [
            json!({"harness": "sample", "id": sample.id, "project": "shop"}),
            json!({"role": "user", "text": sample.prompt, "time": "2025-03-01T09:00:00Z"}),
            json!({"role": "assistant", "text": sample.reply, "time": "2025-03-01T09:01:00Z"}),
        ]
    });
    records.map(|record| format!("{record}\n")).collect()
}

/// A temporary home. The model is downloaded into it, unless `HF_HOME` or `HF_HUB_CACHE` is set.
struct ScratchHome {
    deja: PathBuf,
    home: TempDir,
}

impl ScratchHome {
    /// Runs deja, and returns its standard output.
    fn run(&self, args: &[&str]) -> Result<Vec<u8>> {
        let download_variables = Regex::new(DOWNLOAD_VARIABLES)?;
        let inherited = std::env::vars_os()
            .filter(|(name, _)| download_variables.is_match(&name.to_string_lossy()));
        let output = Command::new(&self.deja)
            .args(args)
            .current_dir(&self.home)
            .env_clear()
            .envs(inherited)
            .env("HOME", self.home.path())
            .stderr(Stdio::inherit())
            .output()?;
        ensure!(output.status.success(), "`deja {}` failed", args.join(" "));
        Ok(output.stdout)
    }

    /// Returns the ids of the sessions that a query finds, best first.
    fn search(&self, query: &str) -> Result<Vec<String>> {
        let results: Value = serde_json::from_slice(&self.run(&["search", "--json", query])?)?;
        let hits = results["hits"].as_array().context("there are no `hits`")?;
        let ids = hits.iter().filter_map(|hit| hit["session"]["id"].as_str());
        Ok(ids.map(str::to_owned).collect())
    }
}
