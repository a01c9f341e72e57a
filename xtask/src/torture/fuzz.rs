//! Mutated input for each parser that meets other people's bytes. deja may refuse it, but must
//! neither crash nor damage anything.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use serde_json::{Value, json};

use super::Run;
use super::machine::{files_under, succeed, survive, with_input};
use super::world::World;

const PIECES: &[&str] = &[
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

fn garbage(rng: &mut Rng, most: usize) -> String {
    (0..rng.usize(1..=most))
        .map(|_| PIECES[rng.usize(..PIECES.len())])
        .collect()
}

/// Changes bytes, or else a value in a line of JSON, which gets past the parser.
fn mutate(rng: &mut Rng, mut bytes: Vec<u8>) -> Vec<u8> {
    if rng.bool()
        && let Ok(text) = str::from_utf8(&bytes)
    {
        let whole = serde_json::from_str::<Value>(text).map(|value| vec![value]);
        if let Ok(mut records) = whole.or_else(|_| text.lines().map(serde_json::from_str).collect())
        {
            let share = 1 + records.len() / 4;
            records.iter_mut().for_each(|record| {
                if rng.usize(..share) == 0 {
                    change(rng, record)
                }
            });
            return records
                .iter()
                .flat_map(|record| format!("{record}\n").into_bytes())
                .collect();
        }
    }
    for _ in 0..rng.usize(1..6) {
        let start = rng.usize(..=bytes.len());
        let end = bytes.len().min(start + rng.usize(..40));
        let new = match rng.u8(..4) {
            0 => Vec::new(),
            1 => bytes[start..end].repeat(3),
            2 => vec![rng.u8(..); end - start],
            _ => garbage(rng, 3).into_bytes(),
        };
        bytes.splice(start..end, new);
    }
    bytes
}

fn change(rng: &mut Rng, value: &mut Value) {
    let below = match value {
        Value::Object(fields) => rng.choice(fields.values_mut()),
        Value::Array(items) => rng.choice(items.iter_mut()),
        _ => None,
    };
    if let Some(below) = below.filter(|_| rng.u8(..8) > 0) {
        return change(rng, below);
    }
    let others = [
        json!(null),
        json!(u64::MAX),
        json!(i64::MIN),
        json!(0),
        json!(""),
        json!([]),
        json!({}),
        json!(garbage(rng, 6)),
    ];
    *value = rng.choice(others).unwrap_or_default();
}

pub fn run(world: &World, run: &mut Run) -> Result<String> {
    let files = readers(world, run).context("readers")?;
    let queries = queries(world, run).context("queries")?;
    let texts = redaction(world, run).context("redaction")?;
    let configs = configs(world, run).context("config editors")?;
    let branches = received(world, run).context("sync")?;
    Ok(format!(
        "{files} agents' files, {queries} queries, {texts} texts to redact, {configs} configs, {branches} branches; no crash"
    ))
}

fn readers(world: &World, run: &mut Run) -> Result<usize> {
    let mut files = Vec::new();
    for expected in files_under(&crate::root().join("fixtures"))
        .iter()
        .filter(|f| f.ends_with("expected.json"))
    {
        let top = expected.with_file_name("");
        // Kimi Code's recordings are of its own folder, and the others' of a home.
        let within = if top.join("sessions").exists() {
            ".kimi-code"
        } else {
            ""
        };
        for file in files_under(&top) {
            files.push((
                world
                    .laptop
                    .home
                    .join(within)
                    .join(file.strip_prefix(&top)?),
                fs::read(&file)?,
            ));
        }
    }
    let rounds = run.rounds(2, 60);
    for round in 0..rounds {
        if round % 3 == 0 {
            world.clear()?;
        }
        for (path, bytes) in &files {
            write(path, &mutate(&mut run.rng, bytes.clone()))?;
        }
        for args in ["snapshot", "stats", "friction --all-projects", "log --all"] {
            survive(&mut world.laptop.deja(args))?;
        }
        world.laptop.check()?;
    }
    Ok(rounds * files.len())
}

fn queries(world: &World, run: &mut Run) -> Result<usize> {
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
        let query = garbage(&mut run.rng, 8) + " x";
        let output = survive(world.laptop.deja(args).arg(&query))?;
        ensure!(
            output.status.success() || args != "search --",
            "{query:?} was refused"
        );
    }
    Ok(rounds)
}

/// `verify` parses every message, so it notices a redaction that broke one.
fn redaction(world: &World, run: &mut Run) -> Result<usize> {
    let (texts, mut lines) = (
        run.rounds(2000, 200_000),
        json!({"harness": "fuzz", "id": "f"}).to_string(),
    );
    for _ in 0..texts {
        let (name, text) = (garbage(&mut run.rng, 2), garbage(&mut run.rng, 20));
        lines += &format!(
            "\n{}",
            json!({"role": "tool-call", "text": text, "args": {name: text}})
        );
    }
    succeed(&mut with_input(
        world.desktop.deja("import -"),
        lines.as_bytes(),
    )?)?;
    world.desktop.check().map(|()| texts)
}

fn configs(world: &World, run: &mut Run) -> Result<usize> {
    const INSTALL: &str = "install --no-index kimi-auto claude-auto codex-auto gemini-auto opencode-auto copilot-auto deepseek-auto aider-auto";
    let (laptop, rounds) = (&world.laptop, run.rounds(6, 300));
    world.clear()?;
    laptop.ok(INSTALL)?;
    let mut files = files_under(&laptop.home);
    files.retain(|file| {
        file.extension()
            .is_some_and(|end| ["json", "toml", "yml"].iter().any(|e| end == *e))
    });
    let originals = files.iter().map(fs::read).collect::<Result<Vec<_>, _>>()?;
    let read = || Vec::from_iter(files.iter().map(|file| fs::read(file).ok()));
    for _ in 0..rounds {
        for (file, bytes) in files.iter().zip(&originals) {
            write(file, &mutate(&mut run.rng, bytes.clone()))?;
        }
        survive(&mut laptop.deja(INSTALL))?;
        let once = read();
        survive(&mut laptop.deja(INSTALL))?;
        let changed = files
            .iter()
            .zip(once.iter().zip(read()))
            .find(|(_, (old, new))| *old != new);
        ensure!(
            changed.is_none(),
            "a second install changed {:?}",
            changed.map(|(file, _)| file)
        );
        survive(&mut laptop.deja("uninstall --all"))?;
    }
    Ok(rounds * files.len())
}

/// Someone with access to the host commits to the laptop's branch.
fn received(world: &World, run: &mut Run) -> Result<usize> {
    let (desktop, rounds) = (&world.desktop, run.rounds(3, 100));
    for plain in [true, false] {
        world.clear()?;
        world.join(plain)?;
        world.work(&mut run.rng, 0..2)?;
        world.laptop.ok("sync")?;
        let machine = &world.laptop.json("sync status --json")?["machines"][0]["id"];
        let git = |args: &str| succeed(desktop.command("sh").args(["-c", &format!("git {args}")]));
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
                write(file, &mutate(&mut run.rng, fs::read(file)?))?;
            }
            git(
                "-C clone -c user.name=x -c user.email=x@example.test commit -qam x --allow-empty && git -C clone push -q",
            )?;
            for args in ["sync", "search zeppelin"] {
                survive(&mut desktop.deja(args))?;
            }
            desktop.check()?;
        }
    }
    Ok(rounds * 2)
}

fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    fs::create_dir_all(path.with_file_name(""))?;
    Ok(fs::write(path, bytes)?)
}
