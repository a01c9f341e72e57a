//! Turns one source into the next version of its session.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{Hash, Hasher};
use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::checkpoint::{Checkpoint, fingerprint_log};
use super::drift::FormatDrift;
use super::facts::SessionFacts;
use super::input::SourceInput;
use super::log::ReadPass;
use super::merge::{FreshTurn, merge_turns};
use super::native::{NativeFileWriter, archive_side_file};
use super::resumed::{SkippedTurns, TurnMessageCounts};
use super::turns::TurnBuilder;
use crate::agents::lines::MAX_RECORD_BYTES;
use crate::agents::{self, Event, Source};
use crate::archive::{
    ObjectSpool, Oid, RemovalRules, SessionDraft, StagedObjects, StoredSession, TombstoneState,
    Turn,
};
use crate::config::Config;
use crate::model::{Session, SessionKey};
use crate::project::GitCheckout;
use crate::redact::Redactor;

/// A log that changed this recently is taken to be in use.
const ACTIVE: Duration = Duration::from_secs(120);

pub struct Capturer<'a, 's> {
    pub config: &'a Config,
    pub redactor: &'a Redactor,
    pub spool: &'s ObjectSpool,
    pub machine: &'a str,
    pub home: &'a Path,
    pub rules: &'a RemovalRules,
    /// The sessions that agents continue under other ids, by those.
    pub continued: &'a HashMap<SessionKey, String>,
}

#[derive(Default)]
pub struct CaptureResult<'a> {
    /// None if the source holds no conversation.
    pub version: Option<SessionVersion<'a>>,
    pub checkpoint: Option<Checkpoint>,
    pub problems: Vec<String>,
    /// It is a fork of a forgotten session, and was read without the turns that it inherited.
    pub severed: bool,
    /// Of the turns that were read.
    pub outline: TurnMessageCounts,
    pub drift: Option<FormatDrift>,
    /// It has no turns so far, which tells more once the agent has left it.
    pub look_again: bool,
}

/// What a pass makes of a source.
#[derive(Clone, Copy)]
enum Aim<'a> {
    Turns,
    /// All but these turns, which a forgotten session passed on.
    OwnTurns(&'a BTreeMap<String, usize>),
    /// The records of a source that gives no turns.
    Records,
}

pub struct SessionVersion<'a> {
    pub session: Session,
    pub tree: Oid,
    pub objects: StagedObjects<'a>,
    pub new_turns: usize,
    /// It has the agent's records and no turns.
    pub is_unread: bool,
}

/// A finished pass, and the archived turns from where it began.
struct Reading<'a, 's, 'd> {
    pass: ReadPass<'a>,
    draft: SessionDraft<'d, 's>,
    first: usize,
    archived: Vec<Turn>,
}

impl<'a, 's> Capturer<'a, 's> {
    pub fn capture(
        &self,
        source: &Source,
        archived: Option<(&StoredSession, Oid)>,
        checkpoint: Option<&Checkpoint>,
    ) -> Result<CaptureResult<'s>> {
        let captured = self.pass(source, archived, checkpoint, Aim::Turns)?;
        let session = captured.version.as_ref().map(|version| &version.session);
        if !matches!(
            session.and_then(|s| self.rules.tombstone_for(s)),
            Some((TombstoneState::Detached, _))
        ) {
            return Ok(captured);
        }
        // Only a reading tells which turns are inherited, and its objects must reach no pack.
        let outline = self.outline(source)?;
        let captured = self.pass(source, archived, None, Aim::OwnTurns(&outline.inherited))?;
        Ok(CaptureResult {
            severed: true,
            checkpoint: None,
            ..captured
        })
    }

    /// How the log reads when nothing of it is archived.
    pub fn outline(&self, source: &Source) -> Result<TurnMessageCounts> {
        Ok(self.pass(source, None, None, Aim::Turns)?.outline)
    }

    /// Keeps a source that gives no turns, for a later reader.
    pub fn records(
        &self,
        source: &Source,
        archived: Option<(&StoredSession, Oid)>,
    ) -> Result<CaptureResult<'s>> {
        self.pass(source, archived, None, Aim::Records)
    }

    fn pass(
        &self,
        source: &Source,
        archived: Option<(&StoredSession, Oid)>,
        checkpoint: Option<&Checkpoint>,
        aim: Aim,
    ) -> Result<CaptureResult<'s>> {
        let inherited = if let Aim::OwnTurns(turns) = aim {
            Some(turns)
        } else {
            None
        };
        let resumed = SkippedTurns::new(archived.map(|(stored, _)| stored), inherited)?;
        let mut input = SourceInput::open(source)?;
        let modified = match source.archived_records {
            Some(_) => std::time::UNIX_EPOCH,
            None => source.log.metadata()?.modified()?,
        };
        let active = modified.elapsed().is_ok_and(|age| age < ACTIVE);
        let stored = archived.map(|(stored, _)| stored);
        let conditions = archived.map(|(_, tree)| self.conditions(source, tree));
        let log = input.log_file.as_mut().zip(conditions);
        let mut checkpoint =
            checkpoint.filter(|c| log.is_some_and(|(log, now)| c.is_valid_for(log, now)));
        let mut reading = self.read(source, &mut input, stored, checkpoint, &resumed)?;
        if reading.pass.builder.needs_full_read {
            checkpoint = None;
            reading = self.read(source, &mut input, stored, None, &resumed)?;
        }
        let Reading {
            pass,
            mut draft,
            first,
            archived,
        } = reading;

        if let Some(why) = &pass.unreadable_reason {
            let problem = format!("{}: not read, since {why}", source.log.display());
            // The agent may be in the middle of writing it.
            return Ok(CaptureResult {
                problems: Vec::from_iter((!active).then_some(problem)),
                ..CaptureResult::default()
            });
        }
        let (mut fresh, mut facts) = pass.builder.finish(&mut draft)?;
        let mut problems = problems(source, facts.unreadable_lines, pass.is_truncated && !active);
        let superseded = |turns: &[Turn]| turns.iter().filter(|t| t.flags.is_superseded).count();
        let (before, superseded_before) = (archived.len(), superseded(&archived));
        let outline = TurnMessageCounts::from_turns(&fresh);
        let mut turns = match checkpoint {
            None => resumed.base_turns(&fresh)?,
            Some(_) => Vec::new(),
        };
        // A side question opens with a copy of its parent's context, which gives no turns.
        let is_starting = active && source.key().owning_session().is_some();
        let drift = facts
            .drift_signals
            .detect_drift(facts.unreadable_lines, active)
            .filter(|_| !is_starting);
        if source.archived_records.is_some() {
            keep_inherited(&archived, &mut fresh);
        }
        let merged = merge_turns(archived, fresh, stored, self.redactor)?;
        if merged.turns.is_empty() && first == 0 && !matches!(aim, Aim::Records) {
            return Ok(CaptureResult {
                problems,
                drift,
                look_again: active && drift.is_none(),
                ..CaptureResult::default()
            });
        }
        let new_turns = merged.turns.len() - before;
        let lost = merged.has_lost_turns || checkpoint.is_some_and(|c| c.has_lost_turns);
        let dropped_turns = superseded(&merged.turns) > superseded_before;
        let changed_from = first - turns.len();
        turns.extend(merged.turns);
        if !turns.is_empty() {
            draft.set_turns_from(changed_from, turns)?;
        }

        let mut side_files = checkpoint
            .map(|c| c.side_file_stamps.clone())
            .unwrap_or_default();
        let name = source.native_name();
        if let Some(native) = pass.native {
            native.finish(&name, dropped_turns, &mut draft)?;
            self.side_files(source, stored, &mut side_files, &mut draft, &mut problems)?;
        } else if let Some(stored) = stored.filter(|_| source.archived_records.is_none())
            && (stored.native_chunks(&name)?.last())
                .is_some_and(|piece| piece.end_offset != pass.offset)
        {
            // Records from before they were turned off must not pass for the whole log.
            draft.keep_as_earlier_version(&name);
        }
        problems.extend(
            self.describe(source, &mut facts)
                .err()
                .filter(|_| source.archived_records.is_none())
                .map(|e| format!("{e:#}")),
        );
        let mut session = match stored {
            Some(stored) => stored.session()?,
            None => Session::new(
                source.key(),
                self.machine.to_owned(),
                modified.try_into().unwrap_or_default(),
            ),
        };
        session.path = source.log.to_string_lossy().into_owned();
        resumed.update_session(&mut session, facts, stored.is_none(), lost);
        if let Some(parent) = session
            .parent_key()
            .and_then(|key| self.continued.get(&key))
        {
            session.parent = Some(parent.clone());
        }
        self.look_up_branch(&mut session);
        draft.set_session(&session)?;
        let (tree, objects) = draft.finish()?;

        // A small log that has gone quiet is cheaper to read again than to remember.
        let quiet = modified
            .elapsed()
            .is_ok_and(|age| age > Duration::from_hours(24));
        let cut = pass
            .resume_point
            .filter(|_| !quiet || pass.offset > 1 << 20);
        let checkpoint = cut.zip(merged.last_source_turn).and_then(|(cut, last)| {
            Some(Checkpoint {
                resume_point: cut,
                turn_position: first + last,
                read_until: pass.offset,
                fingerprint: fingerprint_log(input.log_file.as_mut()?, pass.offset).ok()?,
                conditions_hash: self.conditions(source, tree),
                has_lost_turns: lost,
                side_file_stamps: side_files,
            })
        });
        let version = Some(SessionVersion {
            session,
            tree,
            objects,
            new_turns,
            is_unread: matches!(aim, Aim::Records),
        });
        Ok(CaptureResult {
            version,
            checkpoint,
            problems,
            severed: false,
            outline,
            drift,
            look_again: false,
        })
    }

    fn read<'d>(
        &self,
        source: &Source,
        input: &mut SourceInput,
        stored: Option<&'d StoredSession>,
        from: Option<&Checkpoint>,
        resumed: &SkippedTurns,
    ) -> Result<Reading<'a, 's, 'd>> {
        let first = from.map_or(resumed.base_turn_count(), |checkpoint| {
            checkpoint.turn_position
        });
        let archived = stored
            .map(|s| s.turns_from(first))
            .transpose()?
            .unwrap_or_default();
        let mut draft = SessionDraft::new(stored, self.spool.new_staging())?;
        draft.reuse_content(
            archived
                .iter()
                .flat_map(|t| &t.parts)
                .map(|part| part.content),
        );

        let format = source.harness.format;
        let framing = format.framing(source);
        let mut builder = TurnBuilder::new(self.redactor, format.version());
        builder.messages_to_skip = resumed.messages_to_skip();
        let native = match from {
            Some(Checkpoint {
                resume_point: cut,
                read_until,
                ..
            }) => {
                let within = archived.first().filter(|_| cut.parts_before > 0);
                let earlier =
                    |turn: &Turn| turn.parts.iter().copied().take(cut.parts_before).collect();
                builder.resume(
                    cut.builder_state.clone(),
                    within.map(|t| t.with_parts(earlier(t))),
                );
                NativeFileWriter::resuming(self.redactor, cut.offset, *read_until)
            }
            None => {
                let name = source.native_name();
                let pieces = stored
                    .map(|s| s.native_chunks(&name))
                    .transpose()?
                    .unwrap_or_default();
                draft.reuse_content(pieces.iter().map(|piece| piece.content));
                match input.log_file {
                    Some(_) => NativeFileWriter::from_start(self.redactor, pieces),
                    None => NativeFileWriter::replacing(self.redactor, &pieces, framing),
                }
            }
        };
        let cut = from.map(|checkpoint| checkpoint.resume_point.clone());
        let reader = format.new_reader(source, cut.as_ref().map(|cut| &cut.reader_state[..]))?;
        let is_kept = source.archived_records.is_some() && stored.is_some();
        let native =
            (self.config.archive_native_records && !resumed.is_detached_fork() && !is_kept)
                .then_some(native);
        let mut pass = ReadPass::new(reader, builder, native, cut);
        pass.run(input.read_from(pass.offset)?, framing, &mut draft)?;
        Ok(Reading {
            pass,
            draft,
            first,
            archived,
        })
    }

    fn conditions(&self, source: &Source, tree: Oid) -> u64 {
        let mut hasher = xxhash_rust::xxh3::Xxh3Default::new();
        let settings = (
            self.config.archive_native_records,
            self.config.redact_secrets,
            &self.config.custom_redaction,
            &self.rules.scrubs,
        );
        (tree.as_bytes(), source.harness.format.version(), settings).hash(&mut hasher);
        hasher.finish()
    }

    fn side_files(
        &self,
        source: &Source,
        stored: Option<&StoredSession>,
        stamps: &mut BTreeMap<String, u64>,
        draft: &mut SessionDraft,
        problems: &mut Vec<String>,
    ) -> Result<()> {
        for side in source.harness.format.side_files(source) {
            let name = source.native_name_of(&side.path);
            let unreadable = || format!("cannot read {}", side.path.display());
            match crate::util::files::open(&side.path).and_then(|file| Ok((file.metadata()?, file)))
            {
                Ok((meta, _)) if stamps.get(&name) == Some(&agents::file_stamp(&meta)) => {}
                Ok((meta, file)) => {
                    archive_side_file(&side, file, &name, stored, self.redactor, draft)
                        .with_context(|| format!("cannot keep {}", side.path.display()))?;
                    stamps.insert(name, agents::file_stamp(&meta));
                }
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => problems.push(format!("{}: {error}", unreadable())),
            }
        }
        Ok(())
    }

    fn describe(&self, source: &Source, facts: &mut SessionFacts) -> Result<()> {
        let mut events = Vec::new();
        let result = source.harness.format.read_metadata(source, &mut events);
        for event in events {
            match event {
                Event::Directory(directory) => facts.prefer_directory(directory, self.redactor),
                other => facts.record_event(other, self.redactor),
            }
        }
        result
    }

    /// Some agents record no branch. While a session is running, the checkout tells.
    fn look_up_branch(&self, session: &mut Session) {
        let age = Timestamp::now()
            .duration_since(session.updated)
            .unsigned_abs();
        if let (Some(directory), []) = (session.directories.first(), &session.branches[..])
            && age < ACTIVE
        {
            let checkout = GitCheckout::containing(directory.as_ref(), self.home);
            session
                .branches
                .extend(checkout.and_then(|found| found.branch()));
        }
    }
}

/// Some readers tell a fork's copied turns by its parent's file, which may be gone by now.
fn keep_inherited(archived: &[Turn], fresh: &mut [FreshTurn]) {
    let inherited = archived.iter().filter(|turn| turn.flags.is_inherited);
    let keys: HashSet<_> = inherited.map(|turn| &turn.key).collect();
    for FreshTurn { turn, .. } in fresh {
        turn.flags.is_inherited |= keys.contains(&turn.key);
    }
}

fn problems(source: &Source, unreadable: u32, torn: bool) -> Vec<String> {
    let path = source.log.display();
    let mut problems = Vec::new();
    if unreadable > 0 {
        let (lines, limit) = (
            crate::util::text::pluralize(unreadable as usize, "line"),
            MAX_RECORD_BYTES >> 20,
        );
        problems.push(format!(
            "{path}: skipped {lines} (not a valid record, nested over 128 deep, or over {limit} MiB); the rest is archived"
        ));
    }
    if torn {
        problems.push(format!(
            "{path}: the last line is cut short; the rest is archived"
        ));
    }
    problems
}
