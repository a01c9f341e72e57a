//! Updates or rebuilds the index. Its only input is the archive, so it can always be rebuilt.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use rayon::prelude::*;
use tantivy::IndexWriter;
use tantivy::indexer::{IndexWriterOptions, LogMergePolicy, NoMergePolicy};
use tantivy::store::Compressor;

use super::index_session::{IndexJob, delete_session, index_session};
use super::numbers::SessionNumber;
use super::plan::plan_update;
use super::table::SessionTable;
use super::table_file::{EncodedRow, RowChanges};
use super::tokenizer::WordTokenizer;
use super::{Index, schema};
use crate::archive::{Archive, ArchiveLock, ProjectTips, SessionOpener};
use crate::config::IndexSettings;
use crate::util::env::Env;
use crate::util::panic::catch_panic;
use crate::util::progress::Progress;
use crate::util::{allocator, files};

/// The writer's threads share this much memory, however many cores there are.
const WRITER_MEMORY_BYTES: usize = 96 << 20;
/// A session's row takes about this much until the commit, and the writer gets that much less.
const ROW_MEMORY_BYTES: usize = 400;
/// Tantivy needs 15 MB for each thread.
const MIN_WRITER_MEMORY_BYTES: usize = MAX_WRITER_THREADS * (16 << 20);
const MAX_WRITER_THREADS: usize = 4;
/// Another writer thread is started for every this many sessions to index.
const JOBS_PER_WRITER_THREAD: usize = 16;
/// The file name of a session table is this prefix and a random id.
const TABLE_FILE_PREFIX: &str = "table-";

/// The inputs of one update of the index.
pub struct IndexUpdate<'a> {
    pub env: &'a Env,
    /// The folder that holds the index.
    pub folder: &'a Path,
    pub archive: &'a Archive,
    /// Proves that no other process is changing the archive or the index.
    pub lock: &'a ArchiveLock,
    pub settings: IndexSettings,
    pub progress: &'a dyn Progress,
}

/// The result of indexing one session.
struct JobOutcome {
    number: SessionNumber,
    row: Result<EncodedRow>,
    /// The parts of the session that could not be read and were skipped.
    read_errors: Vec<String>,
}

impl IndexUpdate<'_> {
    /// Makes the index match the archive. With `rebuild`, unchanged sessions are indexed again too.
    pub fn run(&self, rebuild: bool) -> Result<()> {
        let _held = self.lock;
        let tips = self.archive.tips()?;
        // Only a missing or damaged index is replaced. A sound one that cannot be updated, as on a
        // full disk, must stay for searches to use.
        let is_sound = || catch_panic(|| Index::open(self.folder)?.verify()).is_ok();
        self.update_existing(&tips, rebuild)
            .or_else(|error| match is_sound() {
                true => Err(error),
                false => self.rebuild(&self.create_empty_index()?, &tips),
            })
            .with_context(|| format!("cannot write the index in {}", self.folder.display()))
    }

    /// Updates or rebuilds the index in place. The old commit stays readable until the new one is
    /// complete.
    fn update_existing(&self, tips: &ProjectTips, rebuild: bool) -> Result<()> {
        let index = Index::open(self.folder)?;
        if rebuild || index.table.settings != self.settings {
            self.rebuild(&index.tantivy, tips)
        } else if index.is_current(tips, self.settings) {
            Ok(())
        } else {
            self.apply_changes(&index.tantivy, index.table, tips)
        }
    }

    fn rebuild(&self, index: &tantivy::Index, tips: &ProjectTips) -> Result<()> {
        self.apply_changes(index, SessionTable::new(self.settings), tips)
    }

    /// Deletes the index folder, and creates an index without passages in its place.
    fn create_empty_index(&self) -> Result<tantivy::Index> {
        files::remove_if_exists(self.folder)?;
        files::create_private_dir(self.folder)?;
        // No text is stored, so there is nothing to compress.
        let settings = tantivy::IndexSettings {
            docstore_compression: Compressor::None,
            docstore_compress_dedicated_thread: false,
            ..tantivy::IndexSettings::default()
        };
        let builder = tantivy::Index::builder().schema(schema::build_schema());
        Ok(builder.settings(settings).create_in_dir(self.folder)?)
    }

    /// Indexes the difference between `table` and the archive at `tips`, and commits it.
    fn apply_changes(
        &self,
        index: &tantivy::Index,
        mut table: SessionTable,
        tips: &ProjectTips,
    ) -> Result<()> {
        let is_rebuild = table.number_count() == 0;
        let plan = plan_update(self.archive, &mut table, tips);
        allocator::release_freed_memory(plan.jobs.len());
        let writer = open_writer(index, plan.jobs.len())?;
        if is_rebuild {
            writer.delete_all_documents()?;
        }
        for number in plan.deletions {
            delete_session(&writer, number);
        }
        let outcomes = self.run_jobs(&plan.jobs, &table, &writer);
        drop(plan.jobs);
        let mut changes = record_outcomes(outcomes, &mut table, &writer)?;
        changes.extend(plan.removed.into_iter().map(|number| (number, None)));
        // Whoever opens the history reports a catalog that cannot be read.
        table.regroup_projects(self.env, &self.archive.project_merges().unwrap_or_default());
        self.commit(writer, table, changes)
    }

    fn run_jobs(
        &self,
        jobs: &[IndexJob],
        table: &SessionTable,
        writer: &IndexWriter,
    ) -> Vec<JobOutcome> {
        self.progress.start("Indexing", jobs.len() as u64);
        let run_job = |sessions: &mut SessionOpener, job: &IndexJob| {
            let mut read_errors = Vec::new();
            let project = table.project_id(job.project);
            let row = sessions
                .open(project, job.tree)
                .and_then(|stored| {
                    let stored = stored.with_divergence(job.diverged_copy.clone());
                    let (old_row, settings) = (table.row(job.number), self.settings);
                    index_session(job, old_row, &stored, writer, settings, &mut read_errors)
                })
                .and_then(|row| EncodedRow::new(&row));
            self.progress.advance(1);
            JobOutcome {
                number: job.number,
                row: row.with_context(|| format!("session {}", job.key)),
                read_errors,
            }
        };
        let mut by_project = Vec::from_iter(jobs);
        by_project.sort_by_key(|job| job.project);
        let new_opener = || SessionOpener::new(self.archive);
        let jobs = by_project.into_iter().par_bridge();
        jobs.map_init(new_opener, run_job).collect()
    }

    /// Saves the table under a new name and records that name in the tantivy commit, so that
    /// readers see the table and the passages change together.
    fn commit(
        &self,
        mut writer: IndexWriter,
        table: SessionTable,
        changes: RowChanges,
    ) -> Result<()> {
        let table_file = format!("{TABLE_FILE_PREFIX}{}", uuid::Uuid::new_v4().simple());
        // Merging was off while passages were added, because a merge maps its segments whole and
        // that memory would come on top of the writer's buffers.
        writer.set_merge_policy(Box::new(merge_policy()));
        let mut commit = writer.prepare_commit()?;
        let changed_count = changes.len();
        allocator::release_freed_memory(changed_count);
        table.save(&self.folder.join(&table_file), &changes)?;
        drop(changes);
        allocator::release_freed_memory(changed_count);
        commit.set_payload(&table_file);
        commit.commit()?;
        writer.wait_merging_threads()?;
        self.remove_tables_except(&table_file)
    }

    fn remove_tables_except(&self, current: &str) -> Result<()> {
        for entry in fs::read_dir(self.folder)? {
            let name = entry?.file_name();
            let is_table = name
                .as_encoded_bytes()
                .starts_with(TABLE_FILE_PREFIX.as_bytes());
            if is_table && name != current {
                let removed = fs::remove_file(self.folder.join(name));
                // Windows keeps a file that a reader has mapped, so a later update removes it.
                if !cfg!(windows) {
                    removed?;
                }
            }
        }
        Ok(())
    }
}

/// Returns the new rows. A session that cannot be read is dropped from the index and
/// reported, but an error in tantivy itself fails the whole update.
fn record_outcomes(
    outcomes: Vec<JobOutcome>,
    table: &mut SessionTable,
    writer: &IndexWriter,
) -> Result<RowChanges> {
    let mut changes = RowChanges::new();
    for outcome in outcomes {
        table.read_errors.extend(outcome.read_errors);
        let row = match outcome.row {
            Ok(row) => Some(row),
            Err(error) if error.is::<tantivy::TantivyError>() => return Err(error),
            Err(error) => {
                delete_session(writer, outcome.number);
                table.read_errors.push(format!("{error:#}"));
                None
            }
        };
        changes.insert(outcome.number, row);
    }
    table.read_errors.sort();
    table.read_errors.dedup();
    Ok(changes)
}

fn open_writer(index: &tantivy::Index, job_count: usize) -> Result<IndexWriter> {
    index
        .tokenizers()
        .register(schema::TOKENIZER_NAME, WordTokenizer::default());
    let threads = rayon::current_num_threads()
        .min(MAX_WRITER_THREADS)
        .min(1 + job_count / JOBS_PER_WRITER_THREAD);
    let memory_bytes = WRITER_MEMORY_BYTES
        .saturating_sub(job_count * ROW_MEMORY_BYTES)
        .max(MIN_WRITER_MEMORY_BYTES);
    let options = IndexWriterOptions::builder()
        .num_worker_threads(threads)
        .memory_budget_per_thread(memory_bytes / threads)
        .num_merge_threads(1);
    let writer = index.writer_with_options(options.build())?;
    writer.set_merge_policy(Box::new(NoMergePolicy));
    Ok(writer)
}

/// Indexing a single new turn adds a tiny segment. This policy merges such segments with each
/// other, so that the large ones are not rewritten.
fn merge_policy() -> LogMergePolicy {
    let mut policy = LogMergePolicy::default();
    policy.set_min_layer_size(200);
    policy.set_level_log_size(2.0);
    policy.set_del_docs_ratio_before_merge(0.5);
    policy
}
