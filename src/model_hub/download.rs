//! Plans and runs the download of a model. A file gets its name in the cache only once it has been
//! verified, and an interrupted download continues where it stopped.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::cache::ModelCache;
use super::checksum::CommitId;
use super::client::{HubClient, RemoteFile, TemporaryFailure};
use crate::encoder::{self, MODEL_FILES};
use crate::util::files;
use crate::util::progress::Progress;

const CONFIG_FILE: &str = "config.json";
const MAX_CONFIG_BYTES: u64 = 16 << 20;
const MAIN_BRANCH: &str = "main";
const BUFFER_BYTES: usize = 64 << 10;

/// The pauses before each further attempt after a temporary failure.
const RETRY_PAUSES: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];

/// The files of one commit of a model, and how much of them the cache lacks.
pub struct Download {
    client: HubClient,
    cache: ModelCache,
    commit: CommitId,
    /// The configuration comes first, so that an unsupported model is refused before its weights
    /// are fetched.
    files: Vec<PlannedFile>,
    /// The optional files that this model does not have.
    absent_files: Vec<&'static str>,
}

struct PlannedFile {
    remote: RemoteFile,
    presence: Presence,
}

/// How much of a file the cache has.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Presence {
    InSnapshot,
    /// Its content is there, perhaps from another commit, and only needs a link.
    InBlob,
    Lacking {
        remaining_bytes: u64,
    },
}

impl Download {
    /// Asks the hub about the model's files. It fetches none of them, and writes nothing.
    pub(super) fn plan(client: HubClient, cache: ModelCache) -> Result<Self> {
        let (endpoint, model) = (&client.endpoint, &client.model);
        let config = with_retries(|| client.describe(MAIN_BRANCH, CONFIG_FILE))?;
        let config = config.with_context(|| {
            format!("{endpoint} has no model {model} with a {CONFIG_FILE}; check the name")
        })?;
        ensure!(
            config.size <= MAX_CONFIG_BYTES,
            "the {CONFIG_FILE} of {model} is too large to be one; choose another model"
        );
        // The branch may move meanwhile, so every other request names the commit.
        let commit = config.commit.clone();
        let mut files = vec![plan_file(&cache, config)];
        let mut absent_files = Vec::new();
        for file in MODEL_FILES.iter().filter(|file| file.path != CONFIG_FILE) {
            match with_retries(|| client.describe(commit.as_str(), file.path))? {
                Some(remote) => {
                    ensure!(
                        remote.commit == commit,
                        "{model} changed on {endpoint} just now; try again"
                    );
                    files.push(plan_file(&cache, remote));
                }
                None if file.is_required => bail!(
                    "{model} has no {}, which deja needs; choose another model",
                    file.path
                ),
                None => absent_files.push(file.path),
            }
        }
        Ok(Self {
            client,
            cache,
            commit,
            files,
            absent_files,
        })
    }

    /// Returns the address of the hub.
    pub fn endpoint(&self) -> &str {
        &self.client.endpoint
    }

    /// Returns the folder that the files go to.
    pub fn destination(&self) -> &Path {
        &self.cache.folder
    }

    /// Returns the size of all the model's files.
    pub fn total_bytes(&self) -> u64 {
        self.files.iter().map(|file| file.remote.size).sum()
    }

    /// Returns how much is still to be fetched.
    pub fn remaining_bytes(&self) -> u64 {
        let remaining = self.files.iter().map(|file| match file.presence {
            Presence::Lacking { remaining_bytes } => remaining_bytes,
            Presence::InSnapshot | Presence::InBlob => 0,
        });
        remaining.sum()
    }

    /// Fetches what is missing, and returns the folder that holds the verified files.
    pub fn run(&self, progress: &dyn Progress) -> Result<PathBuf> {
        let folder = self.cache.snapshot_folder(&self.commit);
        let mut done_bytes = 0;
        for file in &self.files {
            if file.presence != Presence::InSnapshot {
                let remote = &file.remote;
                let _lock = self.cache.lock_blob(&remote.checksum, progress)?;
                // The bar is started for each file, because a wait for the lock removes it.
                progress.start("Download", self.total_bytes());
                progress.advance(done_bytes);
                self.fetch_blob(remote, progress).with_context(|| {
                    format!("cannot download {} of {}", remote.path, self.client.model)
                })?;
                self.cache
                    .link_blob(&remote.checksum, &self.commit, remote.path)?;
            }
            done_bytes += file.remote.size;
            if file.remote.path == CONFIG_FILE {
                encoder::check_config(&files::read(&folder.join(CONFIG_FILE))?)
                    .with_context(|| format!("cannot use {}", self.client.model))?;
            }
        }
        for path in &self.absent_files {
            // The marker only saves a request, and a shared cache may be read-only.
            let _ = self.cache.mark_absent(&self.commit, path);
        }
        self.cache.set_main_commit(&self.commit)?;
        Ok(folder)
    }

    /// Makes sure that the cache has the file's content. The caller holds the blob's lock.
    fn fetch_blob(&self, file: &RemoteFile, progress: &dyn Progress) -> Result<()> {
        let blob = self.cache.blob_path(&file.checksum);
        // Another process may have fetched it since the plan was made.
        if file.checksum.matches_file(&blob) {
            progress.advance(file.size);
            return Ok(());
        }
        let mut transfer = Transfer {
            client: &self.client,
            file,
            path: self.cache.partial_blob_path(&file.checksum),
            progress,
            furthest_offset: 0,
        };
        let is_continued = resume_offset(&transfer.path, file) > 0;
        // What an earlier run left may be the damaged part, so that case gets a fresh start.
        let is_intact =
            transfer.run_and_verify()? || (is_continued && transfer.run_and_verify()?);
        ensure!(
            is_intact,
            "what arrived does not match its checksum, and was deleted; try again, and \
             check your proxy or HF_ENDPOINT if this recurs"
        );
        fs::rename(&transfer.path, &blob)
            .with_context(|| format!("cannot write {}", blob.display()))
    }
}

fn plan_file(cache: &ModelCache, remote: RemoteFile) -> PlannedFile {
    let checksum = &remote.checksum;
    let in_snapshot = cache.snapshot_folder(&remote.commit).join(remote.path);
    let presence = if checksum.matches_file(&in_snapshot) {
        Presence::InSnapshot
    } else if checksum.matches_file(&cache.blob_path(checksum)) {
        Presence::InBlob
    } else {
        let offset = resume_offset(&cache.partial_blob_path(checksum), &remote);
        Presence::Lacking {
            remaining_bytes: remote.size - offset,
        }
    };
    PlannedFile { remote, presence }
}

/// Returns the length of an unfinished download, or 0 if there is none that can be continued.
fn resume_offset(partial_file: &Path, file: &RemoteFile) -> u64 {
    let length = partial_file.metadata().map_or(0, |metadata| metadata.len());
    if length <= file.size { length } else { 0 }
}

/// Repeats a request a few times while it fails with a [`TemporaryFailure`].
fn with_retries<T>(mut request: impl FnMut() -> Result<T>) -> Result<T> {
    for pause in RETRY_PAUSES {
        match request() {
            Err(error) if error.is::<TemporaryFailure>() => std::thread::sleep(pause),
            result => return result,
        }
    }
    request()
}

/// The transfer of one file into its `.incomplete` file.
struct Transfer<'a> {
    client: &'a HubClient,
    file: &'a RemoteFile,
    path: PathBuf,
    progress: &'a dyn Progress,
    /// The most that the file has held, which is also how much progress has been reported.
    furthest_offset: u64,
}

impl Transfer<'_> {
    /// Completes the file and returns whether it is intact. If it is not, it is deleted.
    fn run_and_verify(&mut self) -> Result<bool> {
        // A poor connection may break any number of times, as long as it keeps getting further.
        loop {
            let offset_before = self.furthest_offset;
            match with_retries(|| self.fetch_rest()) {
                Ok(()) => break,
                Err(error) if !error.is::<TemporaryFailure>() => return Err(error),
                Err(error) if self.furthest_offset == offset_before => return Err(error),
                Err(_) => {}
            }
        }
        let is_intact = self.file.checksum.matches_file(&self.path);
        if !is_intact {
            files::remove_if_exists(&self.path)?;
        }
        Ok(is_intact)
    }

    /// Makes one request for the part of the file that is missing.
    fn fetch_rest(&mut self) -> Result<()> {
        let offset = resume_offset(&self.path, self.file);
        if offset > 0 && offset == self.file.size {
            return Ok(());
        }
        let mut content = self.client.open(self.file, offset)?;
        let mut offset = content.offset;
        let write_error = format!("cannot write {}", self.path.display());
        let mut output = open_at(&self.path, offset).context(write_error.clone())?;
        let mut buffer = vec![0; BUFFER_BYTES];
        while offset < self.file.size {
            let length = match content.reader.read(&mut buffer) {
                Ok(0) => return Err(broken_transfer("the server sent too little")),
                Ok(length) => length,
                Err(error) => return Err(broken_transfer(&error.to_string())),
            };
            let written = output.write_all(&buffer[..length]);
            written.with_context(|| write_error.clone())?;
            offset += length as u64;
            if offset > self.furthest_offset {
                self.progress.advance(offset - self.furthest_offset);
                self.furthest_offset = offset;
            }
        }
        // Other programs trust a blob without verifying it, so it must survive a power cut.
        output.sync_all().context(write_error)
    }
}

/// Opens a file for writing at `offset`, and drops whatever it has beyond that.
fn open_at(path: &Path, offset: u64) -> std::io::Result<File> {
    let mut options = File::options();
    let mut file = options
        .create(true)
        .write(true)
        .truncate(false)
        .open(path)?;
    file.set_len(offset)?;
    file.seek(SeekFrom::Start(offset))?;
    Ok(file)
}

fn broken_transfer(cause: &str) -> anyhow::Error {
    let advice = "run the same command again to continue it";
    TemporaryFailure(format!("the transfer broke off ({cause}); {advice}")).into()
}
