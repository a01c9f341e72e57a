//! Brings the index up to the archive. It reads nothing else, so it can always be rebuilt.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use rayon::prelude::*;
use tantivy::IndexWriter;
use tantivy::indexer::{IndexWriterOptions, LogMergePolicy};
use tantivy::store::Compressor;

use super::plan::plan;
use super::session::{self, IndexJob};
use super::table::SessionTable;
use super::{Index, WordTokenizer, schema};
use crate::archive::{Archive, ArchiveLock, ProjectTips};
use crate::config::IndexSettings;
use crate::util::files;
use crate::util::progress::Progress;

/// Shared by the writer's threads, however many cores there are.
const MEMORY: usize = 96 << 20;
const MAX_THREADS: usize = 4;

pub struct IndexUpdate<'a> {
    pub folder: &'a Path,
    pub archive: &'a Archive,
    pub lock: &'a ArchiveLock,
    pub settings: IndexSettings,
    pub progress: &'a dyn Progress,
}

impl IndexUpdate<'_> {
    pub fn run(&self, rebuild: bool) -> Result<()> {
        let _held = self.lock;
        let tips = self.archive.tips()?;
        let result = match Index::open(self.folder) {
            Ok(index) if index.is_current(&tips, self.settings) && !rebuild => return Ok(()),
            // Either way the old index stays readable until the new one is committed.
            Ok(index) if rebuild || index.table.settings != self.settings => {
                self.write(&index.tantivy, SessionTable::new(self.settings), &tips)
            }
            Ok(index) => self.write(&index.tantivy, index.table, &tips),
            Err(error) => Err(error),
        };
        // Whatever is wrong with the old index, a new one is free of it.
        result
            .or_else(|_| self.write(&self.create()?, SessionTable::new(self.settings), &tips))
            .with_context(|| format!("cannot write the index in {}", self.folder.display()))
    }

    fn create(&self) -> Result<tantivy::Index> {
        if self.folder.exists() {
            fs::remove_dir_all(self.folder)?;
        }
        files::create_private_dir(self.folder)?;
        let settings = tantivy::IndexSettings {
            docstore_compression: Compressor::None,
            docstore_compress_dedicated_thread: false,
            ..tantivy::IndexSettings::default()
        };
        let builder = tantivy::Index::builder().schema(schema::schema());
        Ok(builder.settings(settings).create_in_dir(self.folder)?)
    }

    fn write(
        &self,
        index: &tantivy::Index,
        mut table: SessionTable,
        tips: &ProjectTips,
    ) -> Result<()> {
        let from_nothing = table.rows.values().is_empty();
        let (jobs, removed) = plan(self.archive, &mut table, tips);
        let mut writer = writer(index, jobs.len())?;
        if from_nothing {
            writer.delete_all_documents()?;
        }
        removed
            .into_iter()
            .for_each(|number| session::remove(&writer, number));

        self.progress.start("Indexing", jobs.len() as u64);
        let index_one = |job: &IndexJob| {
            let mut problems = Vec::new();
            let stored = self
                .archive
                .open_session(&table.project(job.project).id, job.tree)
                .map(|stored| stored.with_divergence(job.parting.clone()));
            let row =
                stored.and_then(|s| session::index(job, &s, &writer, self.settings, &mut problems));
            self.progress.advance(1);
            (
                job.number,
                row.with_context(|| format!("session {}", job.key)),
                problems,
            )
        };
        let indexed: Vec<_> = jobs.iter().par_bridge().map(index_one).collect();
        for (number, row, problems) in indexed {
            table.problems.extend(problems);
            table.rows[number] = match row {
                Ok(row) => Some(row),
                Err(error) if error.is::<tantivy::TantivyError>() => return Err(error),
                Err(error) => {
                    session::remove(&writer, number);
                    table.problems.push(format!("{error:#}"));
                    None
                }
            };
        }
        table.problems.sort();
        table.problems.dedup();

        // The commit names its table, so the two change as one.
        let name = format!("table-{}", uuid::Uuid::new_v4().simple());
        files::save_cache(&self.folder.join(&name), &table)?;
        let mut commit = writer.prepare_commit()?;
        commit.set_payload(&name);
        commit.commit()?;
        writer.wait_merging_threads()?;
        for entry in fs::read_dir(self.folder)? {
            let other = entry?.file_name();
            if other.as_encoded_bytes().starts_with(b"table-") && other != *name {
                fs::remove_file(self.folder.join(other))?;
            }
        }
        Ok(())
    }
}

fn writer(index: &tantivy::Index, jobs: usize) -> Result<IndexWriter> {
    index
        .tokenizers()
        .register(schema::TOKENIZER, WordTokenizer::default());
    let threads = rayon::current_num_threads()
        .min(MAX_THREADS)
        .min(1 + jobs / 16);
    let options = IndexWriterOptions::builder()
        .num_worker_threads(threads)
        .memory_budget_per_thread(MEMORY / threads)
        .num_merge_threads(1);
    let writer = index.writer_with_options(options.build())?;
    // Each turn adds a tiny segment. Those must merge with each other, not into the large ones.
    let mut policy = LogMergePolicy::default();
    policy.set_min_layer_size(200);
    policy.set_level_log_size(2.0);
    policy.set_del_docs_ratio_before_merge(0.5);
    writer.set_merge_policy(Box::new(policy));
    Ok(writer)
}
