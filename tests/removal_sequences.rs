//! Runs random sequences of work, exclusion, deletion, restoring and syncing on three machines, and
//! compares the result with a model.
//!
//! Every prompt and reply has a word of its own. Once the machines have settled, no removed word
//! may be in any object, search or hook, and no other word may be missing. `REMOVAL_SEEDS=100..130`
//! runs those seeds instead of the default ones.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::PathBuf;

use jiff::ToSpan;
use serde_json::{Value, json};

use crate::support::{Claude, Home, Kimi, Remote, SessionBuilder, items};

/// Seed 21 forks a fork that has just been linked, and then continues both.
const DEFAULT_SEEDS: Range<u64> = 20..24;
const STEPS: usize = 40;
const PROJECTS: [&str; 3] = ["shop", "acme", "blog"];
const WORD_PATTERN: &str = "zq[0-9a-f]{10}x";
const DATA_FOLDER: &str = ".local/share/deja";

/// A set of indexes into [`World::words`].
type Words = BTreeSet<usize>;

#[test]
fn removed_text_is_gone_and_the_rest_remains_with_a_plain_remote() {
    seeds()
        .filter(|seed| seed % 2 == 0)
        .for_each(|seed| run(seed, true));
}

#[test]
fn removed_text_is_gone_and_the_rest_remains_with_an_encrypted_remote() {
    seeds()
        .filter(|seed| seed % 2 == 1)
        .for_each(|seed| run(seed, false));
}

fn seeds() -> Range<u64> {
    let Ok(range) = std::env::var("REMOVAL_SEEDS") else {
        return DEFAULT_SEEDS;
    };
    let (start, end) = range.split_once("..").expect("a range such as 0..30");
    start.parse().unwrap()..end.parse().unwrap()
}

fn run(seed: u64, is_plain: bool) {
    println!("seed {seed}");
    let mut world = World::new(seed, is_plain);
    for _ in 0..STEPS {
        // A step is skipped if the machine has nothing to apply it to.
        while world.try_random_step().is_none() {}
    }
    // The second round brings the first machine what the last one sent.
    for machine in [0, 1, 2, 0, 1, 2] {
        world.sync(machine);
    }
    let faults = world.faults();
    assert!(faults.is_empty(), "seed {seed}:\n{}", faults.join("\n"));
}

struct Word {
    text: String,
    /// The session in which the word was first said.
    session: usize,
    is_scrubbed: bool,
    /// An unmarked fork has a copy of it.
    is_copied: bool,
    /// deja has lasting evidence of which session the word came from.
    is_attributed: bool,
}

struct Session {
    id: String,
    project: &'static str,
    agent: &'static str,
    is_forgotten: bool,
}

/// An agent's file on one machine.
#[derive(Clone)]
struct Log {
    path: PathBuf,
    /// The id that the agent uses, which differs from the session's if the log was rebuilt.
    native_id: String,
    session: usize,
    /// The words that were first said in this log.
    words: Words,
}

/// What a machine or the remote stores, if nothing is removed. The two sets differ because some
/// commands are free to archive or sync along the way.
#[derive(Default)]
struct Store {
    certain: Words,
    possible: Words,
}

struct Machine {
    home: Home,
    logs: Vec<Log>,
    excluded: BTreeSet<&'static str>,
    archive: Store,
    /// What the archive certainly had when it was last backed up.
    backup: Option<Words>,
}

struct World {
    random: blake3::OutputReader,
    remote: Remote,
    on_remote: Store,
    machines: [Machine; 3],
    sessions: Vec<Session>,
    words: Vec<Word>,
}

/// The steps. Each acts on the machine with the index `at`, and updates the model.
impl World {
    fn new(seed: u64, is_plain: bool) -> Self {
        let remote = Remote::new(is_plain);
        let machines = remote.machines(["m0", "m1", "m2"]).map(|mut home| {
            for project in PROJECTS {
                home.mkdir(project);
            }
            home.set("DEJA_RECALL", "aggressive");
            Machine {
                home,
                logs: Vec::new(),
                excluded: BTreeSet::new(),
                archive: Store::default(),
                backup: None,
            }
        });
        Self {
            random: blake3::Hasher::new()
                .update(&seed.to_le_bytes())
                .finalize_xof(),
            remote,
            on_remote: Store::default(),
            machines,
            sessions: Vec::new(),
            words: Vec::new(),
        }
    }

    fn below(&mut self, limit: usize) -> usize {
        let mut bytes = [0; 4];
        self.random.fill(&mut bytes);
        u32::from_le_bytes(bytes) as usize % limit
    }

    fn pick<T>(&mut self, mut choices: Vec<T>) -> Option<T> {
        (!choices.is_empty()).then(|| choices.swap_remove(self.below(choices.len())))
    }

    fn try_random_step(&mut self) -> Option<()> {
        let at = self.below(self.machines.len());
        match self.below(100) {
            0..11 => self.start_session(at),
            11..21 => {
                let log = self.pick(Vec::from_iter(0..self.machines[at].logs.len()))?;
                self.add_turn(at, log);
            }
            21..32 => self.fork_without_marker(at)?,
            32..37 => self.snapshot(at),
            37..54 => self.sync(at),
            54..68 => self.resume(at)?,
            68..73 => self.delete_source(at)?,
            73..75 => self.exclude(at),
            75..83 => self.forget(at)?,
            83..87 => self.scrub(at)?,
            87..92 => self.back_up(at),
            _ => self.restore(at)?,
        }
        Some(())
    }

    fn add_session(&mut self, id: &str, project: &'static str, agent: &'static str) -> usize {
        self.sessions.push(Session {
            id: id.to_owned(),
            project,
            agent,
            is_forgotten: false,
        });
        self.sessions.len() - 1
    }

    fn new_id(&mut self) -> String {
        let random = self.below(1 << 31);
        format!("{random:08x}-0000-4000-8000-{:012}", self.sessions.len())
    }

    /// Registers the log that the agent knows by `native_id`, and adds a turn to it.
    fn continue_log(&mut self, at: usize, session: usize, native_id: &str) {
        let Machine { home, logs, .. } = &mut self.machines[at];
        let names = [
            format!("{native_id}.jsonl"),
            format!("{native_id}/agents/main/wire.jsonl"),
        ];
        let mut files = [home.files(".claude"), home.files(".kimi-code")]
            .concat()
            .into_iter();
        let path = files
            .find(|file| names.iter().any(|name| file.ends_with(name)))
            .unwrap();
        let index = logs
            .iter()
            .position(|log| log.path == path)
            .unwrap_or_else(|| {
                logs.push(Log {
                    path,
                    native_id: native_id.to_owned(),
                    session,
                    words: Words::new(),
                });
                logs.len() - 1
            });
        self.add_turn(at, index);
    }

    fn start_session(&mut self, at: usize) {
        let (id, project) = (self.new_id(), PROJECTS[self.below(PROJECTS.len())]);
        let agent = ["claude", "claude", "kimi"][self.below(3)];
        println!("m{at}: start {id} in {project} with {agent}");
        let home = &self.machines[at].home;
        match agent {
            "claude" => Claude::new(&id, project).save(home),
            _ => Kimi::new(&id, project).save(home),
        }
        let session = self.add_session(&id, project, agent);
        self.continue_log(at, session, &id);
    }

    fn new_word(&mut self, session: usize) -> String {
        let text = format!("zq{:06x}{:04x}x", self.below(1 << 24), self.words.len());
        self.words.push(Word {
            text: text.clone(),
            session,
            is_scrubbed: false,
            is_copied: false,
            is_attributed: false,
        });
        text
    }

    fn add_turn(&mut self, at: usize, log: usize) {
        let Log {
            path,
            native_id,
            session,
            ..
        } = self.machines[at].logs[log].clone();
        let first_word = self.words.len();
        let prompt = format!("Explain {}", self.new_word(session));
        let reply = format!("It calls {}.", self.new_word(session));
        println!("m{at}:   {native_id} says: {prompt} / {reply}");
        let day = (jiff::civil::date(2025, 3, 1) + (first_word as i64).days()).to_string();
        let Machine { home, logs, .. } = &mut self.machines[at];
        let Session { project, agent, .. } = self.sessions[session];
        let records = if agent == "claude" {
            let mut builder = Claude::new(&native_id, project);
            let log = home.read(&path);
            let mut records = log.lines().rev().flat_map(serde_json::from_str::<Value>);
            builder.leaf = records.find_map(|record| Some(record["uuid"].as_str()?.to_owned()));
            builder.on(&day).turn(&prompt, &reply).take_unsaved(home)
        } else {
            let mut builder = Kimi::new(&native_id, project);
            builder.take_unsaved(home);
            builder.on(&day).turn(&prompt, &reply).take_unsaved(home)
        };
        home.append(&path, records);
        logs[log].words.extend(first_word..self.words.len());
    }

    /// Copies a log under a new id, as `claude --fork-session` does.
    fn fork_without_marker(&mut self, at: usize) -> Option<()> {
        let mut logs = self.machines[at].logs.clone();
        logs.retain(|log| self.sessions[log.session].agent == "claude");
        let (original, id) = (self.pick(logs)?, self.new_id());
        println!("m{at}: fork {} as {id}", original.native_id);
        let home = &self.machines[at].home;
        let [old_field, new_field] =
            [&original.native_id, &id].map(|id| format!("\"sessionId\":\"{id}\""));
        let copy = home.read(&original.path).replace(&old_field, &new_field);
        home.write(original.path.with_file_name(format!("{id}.jsonl")), &copy);
        for word in &mut self.words {
            word.is_copied |= copy.contains(&word.text);
        }
        let session = self.add_session(&id, self.sessions[original.session].project, "claude");
        self.continue_log(at, session, &id);
        Some(())
    }

    fn resume(&mut self, at: usize) -> Option<()> {
        let mut words = Vec::from_iter(self.machines[at].archive.certain.clone());
        words.retain(|word| !self.is_excluded(at, *word));
        let word = self.pick(words)?;
        let session = self.words[word].session;
        let new_agent = ["claude", "kimi"][self.below(2)];
        let Session {
            id,
            project,
            agent,
            is_forgotten,
        } = &self.sessions[session];
        let (project, is_same_agent) = (*project, new_agent == *agent);
        let option = if is_same_agent {
            String::new()
        } else {
            format!(" --in {new_agent} --new-fork")
        };
        println!("m{at}: resume {id}{option}");
        let output = self.machines[at]
            .home
            .run(&format!("resume {id} --no-fetch --dir {project}{option}"));
        // The machine may or may not have heard yet that the session is forgotten.
        let is_refused = *is_forgotten && output.code != Some(0);
        self.model_snapshot(at, false);
        if !is_refused {
            let command = output.success().stdout;
            let native_id = command.split_whitespace().last().unwrap();
            let session = match is_same_agent {
                true => session,
                false => self.add_session(native_id, project, new_agent),
            };
            self.continue_log(at, session, native_id);
        }
        Some(())
    }

    fn delete_source(&mut self, at: usize) -> Option<()> {
        let index = self.pick(Vec::from_iter(0..self.machines[at].logs.len()))?;
        let log = self.machines[at].logs.remove(index);
        println!("m{at}: delete the log of {}", log.native_id);
        let folder = log
            .path
            .ancestors()
            .find(|path| path.ends_with(&log.native_id));
        self.machines[at].home.remove(folder.unwrap_or(&log.path));
        Some(())
    }

    fn exclude(&mut self, at: usize) {
        let project = PROJECTS[self.below(PROJECTS.len())];
        let rule = [project.to_owned(), format!("~/{project}")][self.below(2)].clone();
        println!("m{at}: exclude {rule}");
        let machine = &mut self.machines[at];
        machine.home.append(".config/deja/exclude", rule + "\n");
        machine.excluded.insert(project);
    }

    fn forget(&mut self, at: usize) -> Option<()> {
        let archived = self.machines[at].archive.certain.clone();
        let mut sessions = Vec::from_iter(archived.iter().map(|word| self.words[*word].session));
        sessions.retain(|session| !self.sessions[*session].is_forgotten);
        let session = self.pick(sessions)?;
        self.deja(at, &format!("forget {} --yes", self.sessions[session].id));
        self.sessions[session].is_forgotten = true;
        for word in archived {
            self.words[word].is_attributed |= self.words[word].session == session;
        }
        self.model_sync(at, false);
        Some(())
    }

    fn scrub(&mut self, at: usize) -> Option<()> {
        let index = self.pick(Vec::from_iter(0..self.words.len()))?;
        let word = &mut self.words[index];
        println!("m{at}: scrub {}", word.text);
        self.machines[at].home.pipe("scrub", &word.text).success();
        word.is_scrubbed = true;
        self.model_sync(at, false);
        Some(())
    }

    fn back_up(&mut self, at: usize) {
        println!("m{at}: back up");
        let machine = &mut self.machines[at];
        replace_folder(&machine.home, DATA_FOLDER, "backup");
        machine.backup = Some(machine.archive.certain.clone());
    }

    fn restore(&mut self, at: usize) -> Option<()> {
        let part = ["", "/archive"][self.below(2)];
        let machine = &mut self.machines[at];
        machine.archive.certain = machine.backup.clone()?;
        println!("m{at}: restore {DATA_FOLDER}{part}");
        replace_folder(
            &machine.home,
            &format!("backup{part}"),
            &format!("{DATA_FOLDER}{part}"),
        );
        Some(())
    }

    fn snapshot(&mut self, at: usize) {
        self.deja(at, "snapshot");
        self.model_snapshot(at, true);
    }

    fn sync(&mut self, at: usize) {
        self.deja(at, "sync");
        self.model_sync(at, true);
    }

    fn deja(&self, at: usize, args: &str) {
        println!("m{at}: {args}");
        self.machines[at].home.ok(args);
    }
}

/// The model.
impl World {
    fn is_excluded(&self, at: usize, word: usize) -> bool {
        let project = self.sessions[self.words[word].session].project;
        self.machines[at].excluded.contains(project)
    }

    fn allowed_on(&self, at: usize, words: &Words) -> Words {
        let words = words.iter().copied();
        words.filter(|word| !self.is_excluded(at, *word)).collect()
    }

    /// Archives the machine's logs. `is_certain` is false for a command that only may do so.
    fn model_snapshot(&mut self, at: usize, is_certain: bool) {
        let Machine { home, logs, .. } = &self.machines[at];
        let own = logs.iter().flat_map(|log| log.words.clone()).collect();
        let contents: String = logs.iter().map(|log| home.read(&log.path)).collect();
        let (own, all) = (
            self.allowed_on(at, &own),
            self.allowed_on(at, &self.words_in(&contents)),
        );
        let archive = &mut self.machines[at].archive;
        archive.possible.extend(all);
        if is_certain {
            archive.certain.extend(own);
        }
    }

    fn model_sync(&mut self, at: usize, is_certain: bool) {
        self.model_snapshot(at, is_certain);
        let archive = &self.machines[at].archive;
        let possible = self.allowed_on(at, &(&archive.possible | &self.on_remote.possible));
        let certain = self.allowed_on(at, &(&archive.certain | &self.on_remote.certain));
        for store in [&mut self.machines[at].archive, &mut self.on_remote] {
            store.possible.extend(&possible);
            if is_certain {
                store.certain.extend(&certain);
            }
        }
        for word in &self.on_remote.certain {
            let word = &mut self.words[*word];
            word.is_attributed |= !self.sessions[word.session].is_forgotten;
        }
    }

    fn words_in(&self, text: &str) -> Words {
        let indexes = 0..self.words.len();
        indexes
            .filter(|word| text.contains(&self.words[*word].text))
            .collect()
    }

    fn is_kept(&self, word: usize) -> bool {
        let word = &self.words[word];
        !word.is_scrubbed && !self.sessions[word.session].is_forgotten
    }

    /// A word that is neither kept nor removed was copied by an unmarked fork, and its original was
    /// deleted before deja could see it. Nothing can show that it is not the fork's own.
    fn is_removed(&self, index: usize) -> bool {
        let word = &self.words[index];
        let mut logs = self.machines.iter().flat_map(|machine| &machine.logs);
        let is_traceable =
            !word.is_copied || word.is_attributed || logs.any(|log| log.words.contains(&index));
        word.is_scrubbed || (self.sessions[word.session].is_forgotten && is_traceable)
    }

    /// Describes every difference between the model and the settled machines.
    fn faults(&self) -> Vec<String> {
        let mut faults = Vec::new();
        let mut report = |place: String, words: Words| {
            let describe = |word: usize| format!("{place} {}", self.words[word].text);
            faults.extend(words.into_iter().map(describe));
        };
        let all = || 0..self.words.len();
        let removed: Words = all().filter(|word| self.is_removed(*word)).collect();
        let kept: Words = all().filter(|word| self.is_kept(*word)).collect();
        let as_words = |found: BTreeSet<String>| self.words_in(&String::from_iter(found));

        let stored = as_words(
            self.remote
                .words_in_objects(WORD_PATTERN, &self.machines[0].home),
        );
        report("the remote has the removed".into(), &stored & &removed);
        report(
            "the remote has the excluded".into(),
            &stored - &self.on_remote.possible,
        );
        report(
            "the remote lacks".into(),
            &(&self.on_remote.certain & &kept) - &stored,
        );

        for (at, Machine { home, archive, .. }) in self.machines.iter().enumerate() {
            let stored = as_words(home.words_in_objects(WORD_PATTERN));
            // The machine's mirror of the remote also has the projects that it excludes.
            let possible = &archive.possible | &self.on_remote.possible;
            let expected = &archive.certain & &kept;
            report(format!("m{at} has the removed"), &stored & &removed);
            report(format!("m{at} has the excluded"), &stored - &possible);
            report(format!("m{at} lacks"), &expected - &stored);

            let is_hidden = |word: &usize| removed.contains(word) || self.is_excluded(at, *word);
            let hidden: Words = all().filter(is_hidden).collect();
            let shown = self.words_in(&home.history());
            report(format!("m{at} shows"), &shown & &hidden);
            report(
                format!("m{at} does not show"),
                &(&expected - &hidden) - &shown,
            );
            report(
                format!("m{at} recalls"),
                &self.recalled(home, &hidden) & &hidden,
            );
            let sample = (&expected - &hidden).into_iter().step_by(7);
            let is_missed = |word: &usize| home.search_ids(&self.words[*word].text).is_empty();
            report(
                format!("m{at} does not find"),
                sample.filter(is_missed).collect(),
            );
            home.assert_intact();
        }
        faults
    }

    /// Returns the words in the output of a search and of the hooks, when asked for `wanted`.
    fn recalled(&self, home: &Home, wanted: &Words) -> Words {
        let wanted = wanted.iter().map(|word| self.words[*word].text.as_str());
        let query = format!("Explain {}", Vec::from_iter(wanted).join(" "));
        let results = home.json(&format!("search --json --limit 100 {query}"));
        let mut output: String = items(&results["hits"])
            .iter()
            .map(Value::to_string)
            .collect();
        for project in PROJECTS {
            let event = json!({"session_id": project, "cwd": home.path(project), "prompt": query});
            for hook in ["hook-context --plain", "hook-prompt --plain"] {
                output += &home.pipe(hook, event.to_string()).success().stdout;
            }
        }
        self.words_in(&output)
    }
}

/// Replaces the folder `to` with a copy of `from`, or removes it if there is no `from`.
fn replace_folder(home: &Home, from: &str, to: &str) {
    home.remove(to);
    if home.path(from).exists() {
        let mut copy = home.command("cp");
        copy.arg("-pR").args([home.path(from), home.path(to)]);
        home.output(copy, "").success();
    }
}
