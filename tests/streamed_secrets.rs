//! Tests that a secret is kept out of the archive when an agent logs it in fragments.

use std::fs::File;
use std::path::PathBuf;
use std::time::SystemTime;

use serde_json::{Value, json};

use crate::support::{Home, Kimi, Recording, SessionBuilder, noise, text};

const FRAGMENT_BYTES: usize = 7;

/// Turns the fragments of one text into an agent's records.
type WriteStream = fn(&[&str]) -> Vec<Value>;

fn deltas(fragments: &[&str], record: impl Fn(&str) -> Value) -> Vec<Value> {
    fragments.iter().map(|fragment| record(fragment)).collect()
}

/// Writes a record with the whole text so far for each fragment.
fn versions(fragments: &[&str], record: impl Fn(&str) -> Value) -> Vec<Value> {
    let version = |count| record(&fragments[..count].concat());
    (1..=fragments.len()).map(version).collect()
}

/// Puts a record from `other` after each of `records`.
fn interleave(records: Vec<Value>, other: Value) -> Vec<Value> {
    let pairs = records.into_iter().map(|record| [record, other.clone()]);
    pairs.flatten().collect()
}

fn kimi_part(part: Value) -> Value {
    json!({"type": "context.append_loop_event", "event": {"type": "content.part", "part": part}})
}

fn kimi_cli(kind: &str, payload: Value) -> Value {
    json!({"message": {"type": kind, "payload": payload}})
}

fn kimi_cli_subagent(call: &str, text: &str) -> Value {
    let event = json!({"type": "ContentPart", "payload": {"type": "text", "text": text}});
    kimi_cli(
        "SubagentEvent",
        json!({"event": event, "parent_tool_call_id": call}),
    )
}

fn deepseek_chunk(kind: &str, index: u32, key: &str, text: &str) -> Value {
    let chunk = json!({"type": kind, "index": index, key: text});
    json!({"type": "assistant/chunk", "data": {"chunk": chunk}})
}

fn grok_chunk(kind: &str, text: &str) -> Value {
    let update = json!({"sessionUpdate": kind, "content": {"type": "text", "text": text}});
    json!({"method": "session/update", "params": {"update": update}})
}

fn grok_output(call: &str, key: &str, text: &str) -> Value {
    let output = json!({"type": "Bash", key: text.as_bytes()});
    let update =
        json!({"sessionUpdate": "tool_call_update", "toolCallId": call, "rawOutput": output});
    json!({"method": "session/update", "params": {"update": update}})
}

fn junie_block(kind: &str, key: &str, text: &str) -> Value {
    let block = json!({"kind": kind, "stepId": kind, key: text});
    json!({"kind": "SessionA2uxEvent", "event": {"agentEvent": block}})
}

fn claude_reply(block: Value) -> Value {
    let content = [json!({"type": "text", "text": "Here it is."}), block];
    json!({"type": "assistant", "message": {"id": "r9", "role": "assistant", "content": content}})
}

const KIMI_STREAMS: &[WriteStream] = &[
    |all| deltas(all, |t| kimi_part(json!({"type": "text", "text": t}))),
    |all| deltas(all, |t| kimi_part(json!({"type": "think", "think": t}))),
];

const CLAUDE_STREAMS: &[WriteStream] = &[
    |all| versions(all, |t| claude_reply(json!({"type": "text", "text": t}))),
    |all| {
        versions(all, |t| {
            claude_reply(json!({"type": "thinking", "thinking": t}))
        })
    },
    |all| {
        let call = |t: &str| json!({"type": "tool_use", "id": "c9", "name": "Bash", "input": {"command": t}});
        versions(all, |t| claude_reply(call(t)))
    },
];

/// Each recording, the end of the path of one of its logs, and the ways in which its agent streams.
const STREAMING_AGENTS: &[(&str, &str, &[WriteStream])] = &[
    (
        "kimi-work/basic",
        "conv-7f3a90/agents/main/wire.jsonl",
        KIMI_STREAMS,
    ),
    ("cherrystudio/streamed", ".jsonl", CLAUDE_STREAMS),
    ("iflow/basic", ".jsonl", CLAUDE_STREAMS),
    (
        "kimi-cli/basic",
        "5076f/wire.jsonl",
        &[
            |all| {
                deltas(all, |t| {
                    kimi_cli("ContentPart", json!({"type": "text", "text": t}))
                })
            },
            |all| {
                deltas(all, |t| {
                    kimi_cli("ContentPart", json!({"type": "think", "think": t}))
                })
            },
            |all| {
                interleave(
                    deltas(all, |t| kimi_cli_subagent("a", t)),
                    kimi_cli_subagent("b", " so "),
                )
            },
            |all| {
                let function = json!({"name": "Shell", "arguments": all[..3].concat()});
                let call = kimi_cli("ToolCall", json!({"id": "c9", "function": function}));
                let parts = deltas(&all[3..], |t| {
                    kimi_cli("ToolCallPart", json!({"arguments_part": t}))
                });
                [vec![call], parts].concat()
            },
        ],
    ),
    (
        "deepseek/v0-headless",
        ".zstd",
        &[
            |all| deltas(all, |t| deepseek_chunk("reasoning-delta", 0, "text", t)),
            |all| {
                let packed =
                    json!({"type": "text-chunks", "data": {"index": 1, "texts": all[3..]}});
                [
                    deltas(&all[..3], |t| deepseek_chunk("text-delta", 1, "text", t)),
                    vec![packed],
                ]
                .concat()
            },
            |all| {
                let delta =
                    |index, t: &str| deepseek_chunk("tool-call-delta", index, "argumentsDelta", t);
                interleave(deltas(all, |t| delta(2, t)), delta(3, " so "))
            },
        ],
    ),
    (
        "deepseek/v4-multi-turn",
        ".zstd",
        &[
            |all| {
                let stream = json!([{"type": "text-chunks", "index": 0, "texts": all}]);
                vec![json!({"type": "assistant/message", "data": {"stream": stream}})]
            },
            |all| {
                let stream = json!([{"type": "tool-call-chunks", "index": 1, "args": all}]);
                vec![json!({"type": "assistant/message", "data": {"stream": stream}})]
            },
        ],
    ),
    (
        "grok/basic",
        "8789/updates.jsonl",
        &[
            |all| deltas(all, |t| grok_chunk("agent_message_chunk", t)),
            |all| deltas(all, |t| grok_chunk("agent_thought_chunk", t)),
            |all| {
                let printed = deltas(all, |t| grok_output("a", "output_delta", t));
                interleave(printed, grok_output("b", "output_delta", " so "))
            },
            |all| versions(all, |t| grok_output("c", "output", t)),
        ],
    ),
    (
        "kiro/written",
        "2c9e.jsonl",
        &[|all| {
            let data =
                |t: &str| json!({"message_id": "m9", "content": [{"kind": "text", "data": t}]});
            deltas(
                all,
                |t| json!({"kind": "AssistantMessage", "data": data(t)}),
            )
        }],
    ),
    (
        "ante/basic",
        "H5/events.jsonl",
        &[
            |all| deltas(all, |t| json!({"event": {"MessageDelta": t}})),
            |all| deltas(all, |t| json!({"event": {"ThinkingDelta": t}})),
            |all| {
                deltas(
                    all,
                    |t| json!({"event": {"ToolUpdate": {"tool_use_id": "c9", "message": t}}}),
                )
            },
        ],
    ),
    (
        "junie/basic",
        "events.jsonl",
        &[
            |all| versions(all, |t| junie_block("MarkdownBlockUpdatedEvent", "text", t)),
            |all| {
                versions(all, |t| {
                    junie_block("TerminalBlockUpdatedEvent", "output", t)
                })
            },
        ],
    ),
    (
        "copilot-chat/written",
        "chatSessions/a1c5.jsonl",
        &[
            |all| {
                let path = json!(["requests", 1, "response"]);
                versions(
                    all,
                    |t| json!({"kind": 2, "k": path, "i": 0, "v": [{"value": t}]}),
                )
            },
            |all| {
                versions(
                    all,
                    |t| json!({"kind": 1, "k": ["inputState", "inputText"], "v": t}),
                )
            },
        ],
    ),
];

/// A recording in a home, with a log that the test continues.
struct LiveLog {
    home: Home,
    path: PathBuf,
}

impl LiveLog {
    fn install(recording: &str, path_end: &str) -> Self {
        let (recording, mut home) = (Recording::named(recording), Home::new());
        for (name, value) in recording.expected()["variables"]
            .as_object()
            .into_iter()
            .flatten()
        {
            home.set(name, text(value));
        }
        recording.install(&home);
        let mut paths = recording.files().into_iter().map(|(path, _)| path);
        let path = paths.find(|path| path.to_str().unwrap().ends_with(path_end));
        Self {
            home,
            path: path.unwrap(),
        }
    }

    fn append(&self, records: &[Value]) {
        let lines: String = records.iter().map(|record| format!("{record}\n")).collect();
        match self.path.extension().unwrap() == "zstd" {
            true => self
                .home
                .append(&self.path, zstd::encode_all(lines.as_bytes(), 0).unwrap()),
            false => self.home.append(&self.path, lines),
        }
    }
}

/// Returns 35 characters that look random, which fill five fragments.
fn random_part(seed: &str) -> String {
    let hex = blake3::hash(seed.as_bytes()).to_hex();
    let groups = split(&hex[..25], 5).into_iter();
    groups.map(|group| format!("Q{group}z")).collect()
}

fn split(text: &str, length: usize) -> Vec<&str> {
    let pieces = text.as_bytes().chunks(length);
    pieces.map(|piece| str::from_utf8(piece).unwrap()).collect()
}

/// Returns a text in which `random` starts the third fragment, right after `prefix`.
fn sentence(prefix: &str, random: &str) -> String {
    format!("\"Né\"\n{prefix:>8}{random}7 zebra grazes. ")
}

#[track_caller]
fn assert_no_fragment_is_stored(home: &Home, randoms: &[String], context: &str) {
    let pieces = randoms
        .iter()
        .flat_map(|random| split(random, FRAGMENT_BYTES));
    let stored = home.words_in_objects(&Vec::from_iter(pieces).join("|"));
    assert!(stored.is_empty(), "{context} stores {stored:?}");
}

#[test]
fn secrets_and_scrubbed_strings_are_masked_for_every_agent_that_streams() {
    for (recording, path_end, streams) in STREAMING_AGENTS {
        let log = LiveLog::install(recording, path_end);
        let (mut secrets, mut leaks) = (Vec::new(), Vec::new());
        for (number, write) in streams.iter().enumerate() {
            let [secret, leak] =
                ["secret", "leak"].map(|use_| random_part(&format!("{use_}{number}")));
            // The padding makes the second sentence start with a fragment too.
            let text = format!(
                "{:69}{}",
                sentence("ghp_", &secret),
                sentence("see ", &leak)
            );
            log.append(&write(&split(&text, FRAGMENT_BYTES)));
            secrets.push(secret);
            leaks.push(leak);
        }
        let home = &log.home;
        assert_eq!(home.ok("snapshot").stderr, "", "{recording}");
        assert_no_fragment_is_stored(home, &secrets, recording);

        for leak in &leaks {
            let last_fragment = &leak[leak.len() - FRAGMENT_BYTES..];
            assert!(home.archive_or_cache_contains(last_fragment), "{recording}");
            home.pipe("scrub", leak).success();
        }
        assert_no_fragment_is_stored(home, &leaks, recording);
        assert!(home.archive_or_cache_contains(" zebra"), "{recording}");

        home.remove(".cache");
        home.ok("snapshot");
        assert_no_fragment_is_stored(home, &[secrets, leaks].concat(), recording);
    }
}

#[test]
fn a_snapshot_in_the_middle_of_a_secret_waits_for_the_rest() {
    for (recording, path_end, streams) in STREAMING_AGENTS {
        let (log, secret) = (LiveLog::install(recording, path_end), random_part("live"));
        let text = sentence("ghp_", &secret);
        let fragments = split(&text, FRAGMENT_BYTES);
        // The log stops before the token is long enough to be recognised.
        let (written, all) = (streams[0](&fragments[..3]), streams[0](&fragments));
        // A stream that is packed into one record is never logged in part.
        let Some(rest) = all.strip_prefix(&written[..]) else {
            continue;
        };
        for records in [&written[..], rest] {
            log.append(records);
            assert_eq!(log.home.ok("snapshot").stderr, "", "{recording}");
        }
        assert_no_fragment_is_stored(&log.home, &[secret], recording);
        assert!(log.home.archive_or_cache_contains(" zebra"), "{recording}");
    }
}

#[test]
fn what_only_looked_like_the_start_of_a_secret_is_archived_once_the_log_is_idle() {
    let (home, mut session) = (Home::new(), Kimi::new("s1", "shop"));
    session
        .user("Which prefix?")
        .event(json!({"type": "step.begin"}));
    session.part("It is ").part("ghp_abc").save(&home);
    assert!(!home.dialogue("s1").contains("ghp_abc"));
    let log = File::options().append(true).open(home.path(session.path()));
    log.unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    assert!(home.dialogue("s1").contains("It is ghp_abc"));
}

#[test]
fn secrets_are_masked_across_chunks_and_the_next_reply_is_left_alone() {
    let (home, mut session) = (Home::new(), Kimi::new("s1", "shop"));
    let secrets = ["first", "second"].map(random_part);
    session.user("Go on").event(json!({"type": "step.begin"}));
    for piece in split(&noise(1, 300_000), 1000) {
        session.part(piece);
    }
    for piece in split(&sentence("ghp_", &secrets[0]), FRAGMENT_BYTES) {
        let padding = json!({"type": "debug", "padding": " ".repeat(400_000)});
        session.part(piece).line(padding);
    }
    session.part("ghp_").part(&secrets[1]).part("7");
    session.assistant("Untouched").save(&home);
    home.ok("snapshot");
    assert_no_fragment_is_stored(&home, &secrets, "the archive");
    let native = String::from_utf8(home.archived_bytes_at("/native/")).unwrap();
    assert!(native.contains("\"Untouched\""));
}
