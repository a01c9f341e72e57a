//! The checks of the Windows build. They run in order, and each uses the history of those before it.

use std::fs;
use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::machine::{Machine, TOOLS};
use super::servers;
use crate::support::copy_tree;
use crate::tiny_model::write_tiny_model;

const SHOP: &str = "~/code/café shop";
/// This checkout is outside the home directory.
const BILLING: &str = "work/billing";
const WINDOWS_DATA: &str = "~/AppData/Local";
pub const ROUNDING: &str = "Why does checkout round the invoice total twice?";

/// The files of some agents that run hooks in PowerShell, and where each has the hook for a turn's end.
const POWERSHELL_HOOKS: [(&str, &str); 4] = [
    ("~/.codex/hooks.json", "/hooks/Stop/0/hooks/0/command"),
    (
        "~/.copilot/hooks/deja.json",
        "/hooks/agentStop/0/powershell",
    ),
    ("~/.cursor/hooks.json", "/hooks/stop/0/command"),
    (
        "~/.codeium/windsurf/hooks.json",
        "/hooks/post_cascade_response_with_transcript/0/powershell",
    ),
];

type Check = fn(&Machine) -> Result<()>;

pub fn run_on_windows(windows: &Machine) -> Result<()> {
    let checks: [(&str, Check); 10] = [
        ("snapshot and search", snapshot_and_search),
        ("search by meaning", search_by_meaning),
        ("MCP", servers::search_over_mcp),
        ("the web view", servers::read_in_web_view),
        ("install and hooks", install_and_hooks),
        ("resume", resume),
        ("reclaim", reclaim),
        ("gc", gc),
        ("forget", forget),
        ("a new index", rebuild_index),
    ];
    for (name, check) in checks {
        check(windows).context(name)?;
        println!("ok  {name}");
    }
    Ok(())
}

pub fn expect(found: &Value, expected: Value) -> Result<()> {
    ensure!(*found == expected, "expected {expected}, found {found}");
    Ok(())
}

pub fn expect_in(text: &str, part: &str) -> Result<()> {
    ensure!(text.contains(part), "no {part:?} in:\n{text}");
    Ok(())
}

/// Returns the ids of the sessions that a search finds.
fn search(machine: &Machine, words: &str) -> Result<Value> {
    let result = machine.json("~", &format!("search {words}"))?;
    let hits = result["hits"].as_array().into_iter().flatten();
    Ok(hits.map(|hit| hit["session"]["id"].clone()).collect())
}

fn find_project(machine: &Machine, name: &str) -> Result<Value> {
    let list = machine.json("~", "project list")?;
    let projects = list["projects"].as_array().into_iter().flatten();
    match Vec::from_iter(projects.filter(|project| project["name"] == name))[..] {
        [project] => Ok(project.clone()),
        _ => bail!("not exactly one project is called {name}: {list:#}"),
    }
}

fn snapshot_and_search(windows: &Machine) -> Result<()> {
    windows.add_checkout(SHOP, "shop")?;
    windows.add_checkout(BILLING, "billing")?;
    windows.record_session("aaaa1111", &format!("{SHOP}/src"), ROUNDING)?;
    windows.record_session("bbbb2222", BILLING, "The ledger export drops refunds")?;
    expect(&windows.json("~", "snapshot")?["new_sessions"], json!(2))?;
    expect(&windows.json("~", "snapshot")?["new_turns"], json!(0))?;
    expect(&search(windows, "invoice")?, json!(["aaaa1111"]))?;

    let paths = |name| anyhow::Ok(find_project(windows, name)?["paths"].clone());
    expect(&paths("café shop")?, json!([SHOP]))?;
    let billing = paths("billing")?.to_string();
    expect_in(&billing, BILLING)?;
    ensure!(!billing.contains('?'), "{billing} is a verbatim path");
    let by_path = format!("ledger --project {}", windows.own_path(BILLING));
    expect(&search(windows, &by_path)?, json!(["bbbb2222"]))
}

fn search_by_meaning(windows: &Machine) -> Result<()> {
    let synonyms: &[&[&str]] = &[
        &["invoice", "receipt"],
        &["twice", "duplicate"],
        &["ledger"],
    ];
    write_tiny_model(&windows.path("~/model"), synonyms);
    expect(&search(windows, "duplicate receipt")?, json!([]))?;
    // The second run replaces the installed model.
    for _ in 0..2 {
        windows.deja("~", r"embed --model .\model")?;
        expect(&search(windows, "duplicate receipt")?[0], json!("aaaa1111"))?;
    }
    windows.deja("~", "embed --off")?;
    let leftovers = windows.files(WINDOWS_DATA, "encoder");
    ensure!(leftovers.is_empty(), "{leftovers:?} are still on disk");
    expect(&search(windows, "duplicate receipt")?, json!([]))
}

fn install_and_hooks(windows: &Machine) -> Result<()> {
    let settings_file = "~/.claude/settings.json";
    let own_settings = "{\r\n  \"model\": \"opus\"\r\n}\r\n";
    windows.write(settings_file, own_settings)?;
    let targets = "claude-auto codex-auto copilot-auto cursor-auto windsurf-auto opencode-auto";
    windows.deja("~", &format!("install {targets}"))?;
    let hooks_in = |file| anyhow::Ok(serde_json::from_str::<Value>(&windows.read(file)?)?);

    let program = windows.own_path(&format!("{TOOLS}/deja.exe"));
    let in_powershell = format!("& '{}' hook-stop", program.replace('\\', "/"));
    for (file, pointer) in POWERSHELL_HOOKS {
        let hooks = hooks_in(file)?;
        let command = hooks.pointer(pointer).and_then(Value::as_str);
        let command = command.with_context(|| format!("{file} has no {pointer}"))?;
        // Where the disk keeps short names, the path needs no quotes.
        let is_plain = command
            .split_once(' ')
            .is_some_and(|(_, rest)| rest == "hook-stop");
        ensure!(
            is_plain || command == in_powershell,
            "PowerShell cannot run {command}"
        );
    }
    let plugin = windows.read("~/.config/opencode/plugins/deja.js")?;
    expect_in(&plugin, &format!("const DEJA = {};", json!(program)))?;

    let claude = hooks_in(settings_file)?;
    let event = json!({"session_id": "cccc3333", "cwd": windows.own_path(SHOP)});
    windows.write("~/event.json", &event.to_string())?;
    let hook = |event: &str| {
        let command = claude["hooks"][event][0]["hooks"][0]["command"].as_str();
        format!("{} < event.json", command.unwrap_or_default())
    };
    let branches = || windows.files(WINDOWS_DATA, "main").into_iter();
    let tips = || Vec::from_iter(branches().map(|branch| fs::read(branch).ok()));
    let tips_before = tips();
    windows.record_session("cccc3333", SHOP, "The vault password is xylophonist")?;
    // The output cannot be deleted if the background capture has inherited it.
    let stop = format!("{} > output.txt", hook("Stop"));
    windows.run_in_cmd("~", &[&stop, "del output.txt"])?;
    ensure!(
        !windows.path("~/output.txt").exists(),
        "the capture holds the hook's output"
    );
    wait_until("the hook has archived the turn", || tips() != tips_before)?;
    expect_in(
        &windows.run_in_cmd("~", &[&hook("SessionStart")])?,
        ROUNDING,
    )?;

    // Cursor starts its event with a byte order mark, and its folder with a slash.
    let root = format!("/{}", windows.own_path(BILLING).replace('\\', "/"));
    let event = json!({"cursor_version": "3", "conversation_id": "c1", "workspace_roots": [root]});
    windows.write("~/event.json", &format!("\u{feff}{event}"))?;
    expect_in(
        &windows.run_in_cmd("~", &[&hook("SessionStart")])?,
        "ledger export",
    )?;

    windows.deja("~", &format!("uninstall {targets}"))?;
    expect(&json!(windows.read(settings_file)?), json!(own_settings))?;
    let leftovers = windows.files("~/.codex", "hooks.json");
    ensure!(leftovers.is_empty(), "uninstall left {leftovers:?}");

    wait_for_captures(windows)
}

/// Waits until no deja is running, which is when Windows lets its program be deleted.
fn wait_for_captures(windows: &Machine) -> Result<()> {
    let program = windows.path(&format!("{TOOLS}/deja.exe"));
    let copy = program.with_extension("copy");
    fs::copy(&program, &copy)?;
    wait_until("the captures have ended", || {
        let _ = windows.run_in_cmd(TOOLS, &["del deja.exe"]);
        !program.exists()
    })?;
    Ok(fs::rename(copy, program)?)
}

pub fn wait_until(what: &str, is_done: impl Fn() -> bool) -> Result<()> {
    for _ in 0..120 {
        if is_done() {
            return Ok(());
        }
        sleep(Duration::from_secs(1));
    }
    bail!("gave up waiting until {what}")
}

fn resume(windows: &Machine) -> Result<()> {
    let log = windows.log_of("bbbb2222", BILLING);
    let original = windows.read(&log)?;
    fs::remove_file(windows.path(&log))?;
    let resumed = windows.json("~", "resume bbbb2222")?;
    expect(&resumed["action"], json!("restored"))?;
    expect(&json!(windows.read(&log)?), json!(original))?;
    let directory = windows.own_path(BILLING);
    let line = format!("cd -LiteralPath {directory}; if ($?) {{ & claude --resume bbbb2222 }}");
    expect(&resumed["shell"], json!(line))?;

    // npm installs an agent as a batch file.
    windows.write(&format!("{TOOLS}/claude.cmd"), "@echo %CD% %*\r\n")?;
    let started = format!("{directory} --resume bbbb2222");
    expect_in(&windows.deja("~", "resume bbbb2222 --exec")?, &started)?;
    let printed = windows.run_in_cmd("~", &["set PROMPT=$P$G", "deja resume bbbb2222"])?;
    expect_in(&windows.run_in_cmd("~", &[printed.trim()])?, &started)
}

fn reclaim(windows: &Machine) -> Result<()> {
    windows.record_session("ffff6666", BILLING, "Rename the currency column")?;
    let log = windows.log_of("ffff6666", BILLING);
    let original = windows.read(&log)?;
    let reclaim = "reclaim --older-than 1d --yes";
    // cmd keeps the log open, as an agent would.
    let with_open_log = format!("deja {reclaim} < {}", windows.own_path(&log));
    windows.run_in_cmd("~", &[&with_open_log])?;
    ensure!(windows.path(&log).exists(), "an open log was deleted");

    windows.deja("~", reclaim)?;
    ensure!(!windows.path(&log).exists(), "the log is still there");
    windows.deja("~", "reclaim --restore-all")?;
    expect(&json!(windows.read(&log)?), json!(original))
}

fn ensure_intact(windows: &Machine) -> Result<()> {
    let set_aside = windows.files(WINDOWS_DATA, ".deleted-");
    ensure!(set_aside.is_empty(), "{set_aside:?} are still on disk");
    expect_in(&windows.deja("~", "verify")?, "Intact")
}

fn gc(windows: &Machine) -> Result<()> {
    let archive = format!("{WINDOWS_DATA}/deja/archive");
    let pack_count = || windows.files(&archive, ".pack").len();
    ensure!(pack_count() > 2, "there is nothing to repack");
    // The second run may write a pack that is there already.
    for _ in 0..2 {
        windows.deja("~", "gc")?;
        expect(&json!(pack_count()), json!(2))?;
    }
    ensure_intact(windows)
}

fn forget(windows: &Machine) -> Result<()> {
    // Forgetting the only session of a project deletes its whole repository.
    windows.add_checkout("~/diary", "diary")?;
    windows.record_session("dddd4444", "~/diary", "Another xylophonist")?;
    expect(
        &json!(search(windows, "xylophonist")?.as_array().map(Vec::len)),
        json!(2),
    )?;
    let mut old_packs = windows.files(WINDOWS_DATA, ".pack");
    old_packs.retain(|pack| {
        ["shop-", "diary-"]
            .iter()
            .any(|name| pack.to_string_lossy().contains(name))
    });
    ensure!(old_packs.len() == 2, "unexpected packs: {old_packs:?}");

    for id in ["cccc3333", "dddd4444"] {
        windows.deja("~", &format!("forget --session {id} --yes"))?;
    }
    expect(&search(windows, "xylophonist")?, json!([]))?;
    expect(&search(windows, "invoice")?, json!(["aaaa1111"]))?;
    old_packs.retain(|pack| pack.exists());
    ensure!(old_packs.is_empty(), "{old_packs:?} are still on disk");
    for file in windows.files(WINDOWS_DATA, "") {
        let has_word = String::from_utf8_lossy(&fs::read(&file)?).contains("xylophon");
        ensure!(!has_word, "{} has forgotten text", file.display());
    }
    ensure_intact(windows)
}

/// Checks that the cache is apart from the archive, so that deleting it loses nothing.
fn rebuild_index(windows: &Machine) -> Result<()> {
    fs::remove_dir_all(windows.path(&format!("{WINDOWS_DATA}/cache/deja")))?;
    fs::remove_file(windows.path(&windows.log_of("bbbb2222", BILLING)))?;
    expect(&search(windows, "ledger")?, json!(["bbbb2222"]))
}

/// Moves a session from each system to the other, and resumes it in a checkout that has another
/// path there. The repositories are copied, since sync would need Git for Windows.
pub fn resume_across_systems(windows: &Machine, unix: &Machine) -> Result<()> {
    let windows_archive = windows.path(&format!("{WINDOWS_DATA}/deja/archive"));
    unix.add_checkout("~/src/store", "shop")?;
    unix.add_checkout("~/src/accounts", "billing")?;
    unix.record_session("eeee5555", "~/src/accounts/src", "Add a quarterly report")?;
    unix.deja("~", "snapshot")?;
    let repository = &find_project(unix, "accounts")?["repositories"][0];
    let repository = Path::new(repository.as_str().context("no repository")?);
    let shop = &find_project(windows, "café shop")?["id"];
    let shop = format!("{}.git", shop.as_str().context("no project id")?);
    copy_tree(
        &windows_archive.join(&shop),
        &repository.with_file_name(&shop),
    )?;
    copy_tree(repository, &windows_archive.join("billing-unix.git"))?;

    expect_rebuilt(unix, "aaaa1111", "~/src/store", "~/src/store/src", ROUNDING)?;
    println!("ok  a session from Windows resumes on this system");
    // Unlike Windows, Wine can reach this system's folders.
    fs::remove_dir_all(unix.path("~/src/accounts"))?;
    let folder = format!("{BILLING}/src");
    expect_rebuilt(windows, "eeee5555", "~", &folder, "quarterly report")?;
    println!("ok  a session from this system resumes on Windows");
    Ok(())
}

/// Resumes a session from the folder `start`, and checks that its agent gets a log for `folder`.
fn expect_rebuilt(
    machine: &Machine,
    id: &str,
    start: &str,
    folder: &str,
    text: &str,
) -> Result<()> {
    let resumed = machine.json(start, &format!("resume {id}"))?;
    let directory = json!(machine.own_path(folder));
    expect(&resumed["directory"], directory.clone())?;
    let id = resumed["id"].as_str().context("no id")?;
    let log = machine.read(&machine.log_of(id, folder))?;
    expect_in(&log, &format!("\"cwd\":{directory}"))?;
    let file = json!(machine.own_path(&format!("{folder}/main.py")));
    expect_in(&log, &format!("\"file_path\":{file}"))?;
    expect_in(&log, "on another system")?;
    expect_in(&log, text)
}
