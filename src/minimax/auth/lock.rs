//! The credential lock that deja shares with MiniMax Code. It follows the npm package
//! proper-lockfile: the lock is an empty folder, and a recent modification time shows that its
//! holder is alive.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};
use filetime::FileTime;

/// A lock folder that has not been touched for this long may be taken over.
pub const STALE_AFTER: Duration = Duration::from_secs(30);
/// The holder touches the lock folder this often.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(15);

// While the lock is busy, the delay between attempts grows from the first value to the last.
const FIRST_RETRY_DELAY: Duration = Duration::from_millis(5);
const RETRY_DELAY_GROWTH: f64 = 1.15;
const MAX_RETRY_DELAY: Duration = Duration::from_millis(250);

/// The held lock. A background thread keeps it fresh, and dropping it releases it.
pub struct CredentialLock {
    folder: Arc<LockFolder>,
    /// Dropping this sender stops the heartbeat thread.
    _heartbeat: Sender<()>,
}

/// The lock folder that this process created, shared with the heartbeat thread.
struct LockFolder {
    path: PathBuf,
    /// The modification time that this process last gave the folder. Any other time means that
    /// another process has taken over. It is `None` once the lock is lost or released.
    own_mtime: Mutex<Option<SystemTime>>,
}

impl CredentialLock {
    /// Takes the lock for `file`, or returns `None` if it is still busy after `timeout`.
    pub fn acquire(file: &Path, timeout: Duration) -> Result<Option<Self>> {
        Self::acquire_with_heartbeat(file, timeout, HEARTBEAT_INTERVAL)
            .with_context(|| format!("cannot lock {}", file.display()))
    }

    fn acquire_with_heartbeat(
        file: &Path,
        timeout: Duration,
        heartbeat: Duration,
    ) -> io::Result<Option<Self>> {
        let mut options = crate::util::platform::private_file_options();
        let guard_file = options.read(true).append(true).create(true).open(file)?;
        let (folder, start) = (lock_folder_path(file), Instant::now());
        let mut retry_delay = FIRST_RETRY_DELAY;
        loop {
            // Two processes that both find the folder stale could each remove the other's new one.
            // An OS lock prevents that between deja processes. MiniMax Code does not take it, and
            // a file system without locks does without it.
            let _ = guard_file.lock();
            let is_created = try_create_lock_folder(&folder);
            let _ = guard_file.unlock();
            if is_created? {
                return Self::start_heartbeat(folder, heartbeat).map(Some);
            }
            if start.elapsed() >= timeout {
                return Ok(None);
            }
            thread::sleep(retry_delay);
            retry_delay = retry_delay.mul_f64(RETRY_DELAY_GROWTH).min(MAX_RETRY_DELAY);
        }
    }

    fn start_heartbeat(path: PathBuf, heartbeat: Duration) -> io::Result<Self> {
        let own_mtime = Mutex::new(Some(modified_time(&path)?));
        let folder = Arc::new(LockFolder { path, own_mtime });
        let (_heartbeat, stopped) = mpsc::channel();
        let shared = Arc::clone(&folder);
        thread::spawn(move || {
            while stopped.recv_timeout(heartbeat) == Err(RecvTimeoutError::Timeout) {
                shared.while_held(|folder| {
                    // If this fails the old time stands, and the next beat tries again.
                    let _ = filetime::set_file_mtime(folder, FileTime::now());
                    modified_time(folder).ok()
                });
            }
        });
        Ok(Self { folder, _heartbeat })
    }

    /// Returns whether this process still holds the lock.
    pub fn is_held(&self) -> bool {
        self.folder.while_held(|folder| modified_time(folder).ok())
    }

    /// Returns whether any live process holds the lock for `file`.
    pub fn is_taken(file: &Path) -> bool {
        modified_time(&lock_folder_path(file)).is_ok_and(|time| !is_stale(time))
    }
}

impl Drop for CredentialLock {
    fn drop(&mut self) {
        self.folder.while_held(|folder| {
            // If this fails, the folder becomes stale and the next process removes it.
            let _ = fs::remove_dir(folder);
            None
        });
    }
}

impl LockFolder {
    /// Runs `action` on the folder if this process still owns it, and returns whether it owns it
    /// afterwards. `action` returns the folder's new modification time, or `None` to give it up.
    fn while_held(&self, action: impl FnOnce(&Path) -> Option<SystemTime>) -> bool {
        let Ok(mut own_mtime) = self.own_mtime.lock() else {
            return false;
        };
        let is_ours = own_mtime.is_some() && *own_mtime == modified_time(&self.path).ok();
        *own_mtime = is_ours.then(|| action(&self.path)).flatten();
        own_mtime.is_some()
    }
}

/// Creates the lock folder, first removing a stale one. It returns false if the lock is busy.
fn try_create_lock_folder(folder: &Path) -> io::Result<bool> {
    if modified_time(folder).is_ok_and(is_stale) {
        match fs::remove_dir(folder) {
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            _ => {}
        }
    }
    match fs::create_dir(folder) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        created => created.map(|()| true),
    }
}

fn lock_folder_path(file: &Path) -> PathBuf {
    file.with_added_extension("lock")
}

fn modified_time(folder: &Path) -> io::Result<SystemTime> {
    folder.metadata()?.modified()
}

fn is_stale(time: SystemTime) -> bool {
    time.elapsed().is_ok_and(|age| age > STALE_AFTER)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn try_acquire(file: &Path) -> Option<CredentialLock> {
        CredentialLock::acquire_with_heartbeat(file, Duration::ZERO, Duration::from_millis(20))
            .unwrap()
    }

    #[test]
    fn the_heartbeat_refreshes_the_lock_folder() {
        let temp = tempfile::tempdir().unwrap();
        let file = temp.path().join("auth.lock");
        let lock = try_acquire(&file).unwrap();
        let first = modified_time(&lock_folder_path(&file)).unwrap();
        let has_beaten = |_| {
            thread::sleep(Duration::from_millis(10));
            modified_time(&lock_folder_path(&file)).unwrap() > first
        };
        assert!((0..3000).any(has_beaten));
        assert!(lock.is_held() && try_acquire(&file).is_none());
        drop(lock);
        assert!(file.exists() && !lock_folder_path(&file).exists());
    }

    #[test]
    fn a_lock_that_was_taken_over_is_left_to_its_new_holder() {
        let temp = tempfile::tempdir().unwrap();
        let file = temp.path().join("auth.lock");
        let first = CredentialLock::acquire(&file, Duration::ZERO)
            .unwrap()
            .unwrap();
        // This is how the folder looks after its holder's machine has been asleep.
        let long_ago = SystemTime::now() - STALE_AFTER * 2;
        filetime::set_file_mtime(lock_folder_path(&file), long_ago.into()).unwrap();
        *first.folder.own_mtime.lock().unwrap() = modified_time(&lock_folder_path(&file)).ok();

        let second = try_acquire(&file).unwrap();
        assert!(!first.is_held());
        drop(first);
        assert!(second.is_held());
    }
}
