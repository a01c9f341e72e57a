//! Feeds mutated input to each parser of untrusted bytes. deja may reject the input, but must
//! neither crash nor damage anything.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use serde_json::{Value, json};

use super::machine::{files_under, run_expecting_no_crash, run_expecting_success, with_stdin};
use super::test_run::TestRun;
use super::world::{RemoteKind, World};
use crate::support::checkout_root;

/// Text that is special to JSON, config files, terminals, the redactor or the query parser.
const FRAGMENTS: &[&str] = &[
    "\"",
    "\\",
    "\\u",
    "\\ud800",
    "{",
    "}",
    "[",
    "]",
    ":",
    ",",
    "null",
    "-1",
    "1e999",
    "18446744073709551616",
    "\n",
    "\r\n",
    "\u{feff}",
    "é",
    "折扣",
    "😀",
    "\u{1b}[2J",
    "../",
    "*",
    "(",
    "-",
    " ",
    "#",
    "//",
    "'",
    "=",
    "[[hooks]]",
    "token=",
    "password: ",
    "Bearer ",
    "ghp_",
    "sk-",
    "://a:b@",
    "-----BEGIN PRIVATE KEY-----",
    "eyJ",
    "Zq8xK2mN4pR7vT9w",
    "[redacted:",
    "<deja-recall>",
    "zeppelin",
    "last march",
    "2025-02-30",
];

fn random_fragments(rng: &mut Rng, max_count: usize) -> String {
    (0..rng.usize(1..=max_count))
        .map(|_| FRAGMENTS[rng.usize(..FRAGMENTS.len())])
        .collect()
}

/// Damages a file. Half of the time it changes JSON values if it can, because such damage gets past
/// the JSON parser to the code behind it.
fn mutate(rng: &mut Rng, bytes: Vec<u8>) -> Vec<u8> {
    if rng.bool()
        && let Some(records) = parse_json_or_json_lines(&bytes)
    {
        return mutate_records(rng, records);
    }
    mutate_bytes(rng, bytes)
}

fn parse_json_or_json_lines(bytes: &[u8]) -> Option<Vec<Value>> {
    let text = str::from_utf8(bytes).ok()?;
    match serde_json::from_str(text) {
        Ok(document) => Some(vec![document]),
        Err(_) => text
            .lines()
            .map(|line| serde_json::from_str(line).ok())
            .collect(),
    }
}

/// Replaces a value in about four of the records, and returns them all as JSON lines.
fn mutate_records(rng: &mut Rng, mut records: Vec<Value>) -> Vec<u8> {
    let one_in = 1 + records.len() / 4;
    for record in &mut records {
        if rng.usize(..one_in) == 0 {
            replace_random_value(rng, record);
        }
    }
    records
        .iter()
        .flat_map(|record| format!("{record}\n").into_bytes())
        .collect()
}

/// Deletes, repeats or overwrites a few short ranges.
fn mutate_bytes(rng: &mut Rng, mut bytes: Vec<u8>) -> Vec<u8> {
    for _ in 0..rng.usize(1..6) {
        let start = rng.usize(..=bytes.len());
        let end = bytes.len().min(start + rng.usize(..40));
        let replacement = match rng.u8(..4) {
            0 => Vec::new(),
            1 => bytes[start..end].repeat(3),
            2 => vec![rng.u8(..); end - start],
            _ => random_fragments(rng, 3).into_bytes(),
        };
        bytes.splice(start..end, replacement);
    }
    bytes
}

/// Descends to a random value within `value`, and replaces it with an extreme or empty one.
fn replace_random_value(rng: &mut Rng, value: &mut Value) {
    let child = match value {
        Value::Object(fields) => rng.choice(fields.values_mut()),
        Value::Array(items) => rng.choice(items.iter_mut()),
        _ => None,
    };
    if let Some(child) = child.filter(|_| rng.u8(..8) > 0) {
        return replace_random_value(rng, child);
    }
    let replacements = [
        json!(null),
        json!(u64::MAX),
        json!(i64::MIN),
        json!(0),
        json!(""),
        json!([]),
        json!({}),
        json!(random_fragments(rng, 6)),
    ];
    *value = rng.choice(replacements).unwrap_or_default();
}

pub fn run(world: &World, run: &mut TestRun) -> Result<String> {
    let files = fuzz_readers(world, run).context("readers")?;
    let queries = fuzz_queries(world, run).context("queries")?;
    let texts = fuzz_redaction(world, run).context("redaction")?;
    let configs = fuzz_config_editors(world, run).context("config editors")?;
    let branches = fuzz_sync_remote(world, run).context("sync")?;
    Ok(format!(
        "{files} agents' files, {queries} queries, {texts} texts to redact, {configs} configs, {branches} branches; no crash"
    ))
}

/// Returns the bytes of every file of every recording, each with the path where its agent would
/// have written it in `home`.
fn recorded_files(home: &Path) -> Result<Vec<(PathBuf, Vec<u8>)>> {
    let mut files = Vec::new();
    let fixtures = files_under(&checkout_root().join("fixtures"));
    for expected in fixtures
        .iter()
        .filter(|file| file.ends_with("expected.json"))
    {
        let recording = expected.with_file_name("");
        // Kimi Code's recordings are of its own folder, and the others' are of a whole home.
        let is_kimi = recording.join("sessions").exists();
        let destination = home.join(if is_kimi { ".kimi-code" } else { "" });
        for file in files_under(&recording) {
            let path = destination.join(file.strip_prefix(&recording)?);
            files.push((path, fs::read(&file)?));
        }
    }
    Ok(files)
}

/// Archives mutated copies of the recordings, and returns the number of files tried.
fn fuzz_readers(world: &World, run: &mut TestRun) -> Result<usize> {
    let files = recorded_files(&world.laptop.home)?;
    let rounds = run.rounds(2, 60);
    for round in 0..rounds {
        if round % 3 == 0 {
            world.clear()?;
        }
        for (path, bytes) in &files {
            write_file(path, &mutate(&mut run.rng, bytes.clone()))?;
        }
        for args in ["snapshot", "stats", "friction --all-projects", "log --all"] {
            run_expecting_no_crash(&mut world.laptop.deja(args))?;
        }
        world.laptop.verify_archive()?;
    }
    Ok(rounds * files.len())
}

/// Runs random queries, and returns their number. A plain search must accept every one.
fn fuzz_queries(world: &World, run: &mut TestRun) -> Result<usize> {
    let rounds = run.rounds(30, 2000);
    for round in 0..rounds {
        let args = [
            "search --",
            "search --",
            "search --re --",
            "fix --",
            "how --",
            "blame --",
        ][round % 6];
        let query = random_fragments(&mut run.rng, 8) + " x";
        let output = run_expecting_no_crash(world.laptop.deja(args).arg(&query))?;
        ensure!(
            output.status.success() || args != "search --",
            "{query:?} was refused"
        );
    }
    Ok(rounds)
}

/// Imports random texts, and returns their number. `deja verify` parses every message, so it
/// notices a redaction that broke one.
fn fuzz_redaction(world: &World, run: &mut TestRun) -> Result<usize> {
    let texts = run.rounds(2000, 200_000);
    let mut lines = json!({"harness": "fuzz", "id": "f"}).to_string();
    for _ in 0..texts {
        let (name, text) = (
            random_fragments(&mut run.rng, 2),
            random_fragments(&mut run.rng, 20),
        );
        lines += &format!(
            "\n{}",
            json!({"role": "tool-call", "text": text, "args": {name: text}})
        );
    }
    run_expecting_success(&mut with_stdin(
        world.desktop.deja("import -"),
        lines.as_bytes(),
    )?)?;
    world.desktop.verify_archive().map(|()| texts)
}

/// Installs into mutated config files, and returns their number. A second install must change
/// nothing.
fn fuzz_config_editors(world: &World, run: &mut TestRun) -> Result<usize> {
    const INSTALL: &str = "install --no-index kimi-auto claude-auto codex-auto gemini-auto opencode-auto copilot-auto deepseek-auto aider-auto";
    let (laptop, rounds) = (&world.laptop, run.rounds(6, 300));
    world.clear()?;
    laptop.run(INSTALL)?;
    let mut files = files_under(&laptop.home);
    files.retain(|file| {
        file.extension()
            .is_some_and(|end| ["json", "toml", "yml"].iter().any(|e| end == *e))
    });
    let originals = files.iter().map(fs::read).collect::<Result<Vec<_>, _>>()?;
    let read = || Vec::from_iter(files.iter().map(|file| fs::read(file).ok()));
    for _ in 0..rounds {
        for (file, bytes) in files.iter().zip(&originals) {
            write_file(file, &mutate(&mut run.rng, bytes.clone()))?;
        }
        run_expecting_no_crash(&mut laptop.deja(INSTALL))?;
        let after_first_install = read();
        run_expecting_no_crash(&mut laptop.deja(INSTALL))?;
        let changed = files
            .iter()
            .zip(after_first_install.iter().zip(read()))
            .find(|(_, (old, new))| *old != new);
        ensure!(
            changed.is_none(),
            "a second install changed {:?}",
            changed.map(|(file, _)| file)
        );
        run_expecting_no_crash(&mut laptop.deja("uninstall --all"))?;
    }
    Ok(rounds * files.len())
}

/// Commits mutated files to the laptop's branch, as someone with access to the host could, and
/// syncs the desktop. Returns the number of commits tried.
fn fuzz_sync_remote(world: &World, run: &mut TestRun) -> Result<usize> {
    let (desktop, rounds) = (&world.desktop, run.rounds(3, 100));
    for kind in [RemoteKind::Plain, RemoteKind::Encrypted] {
        world.clear()?;
        world.set_up_sync(kind)?;
        world.append_turns(&mut run.rng, 0..2)?;
        world.laptop.run("sync")?;
        let machine = &world.laptop.json("sync status --json")?["machines"][0]["id"];
        let git = |args: &str| {
            run_expecting_success(desktop.command("sh").args(["-c", &format!("git {args}")]))
        };
        git(&format!(
            "clone -q -b deja/{} ../remote.git clone",
            machine.as_str().context("no id")?
        ))?;
        world.save()?;
        for _ in 0..rounds {
            world.restore()?;
            let mut files: Vec<PathBuf> = files_under(&desktop.home.join("clone"));
            files.retain(|file| !file.iter().any(|name| name == ".git"));
            for file in run.rng.choose_multiple(&files, 1 + files.len() / 12) {
                write_file(file, &mutate(&mut run.rng, fs::read(file)?))?;
            }
            git(
                "-C clone -c user.name=x -c user.email=x@example.test commit -qam x --allow-empty && git -C clone push -q",
            )?;
            for args in ["sync", "search zeppelin"] {
                run_expecting_no_crash(&mut desktop.deja(args))?;
            }
            desktop.verify_archive()?;
        }
    }
    Ok(rounds * 2)
}

fn write_file(path: &Path, bytes: &[u8]) -> Result<()> {
    fs::create_dir_all(path.with_file_name(""))?;
    Ok(fs::write(path, bytes)?)
}
