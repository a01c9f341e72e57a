//! The lock that MiniMax Code takes through the npm package proper-lockfile: an empty folder,
//! whose modification time shows that its holder is alive.

use std::fs::{self};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};
use filetime::FileTime;

pub const STALE_AFTER: Duration = Duration::from_secs(30);
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(15);

pub struct CredentialLock {
    folder: Arc<LockFolder>,
    /// Dropping it stops the heartbeat.
    _heartbeat: Sender<()>,
}

struct LockFolder {
    path: PathBuf,
    /// The time that we last gave the folder. Any other means that it is no longer ours.
    own_mtime: Mutex<Option<SystemTime>>,
}

impl CredentialLock {
    /// `None` if it stays busy.
    pub fn acquire(file: &Path, patience: Duration) -> Result<Option<Self>> {
        Self::acquire_with_heartbeat(file, patience, HEARTBEAT_INTERVAL)
            .with_context(|| format!("cannot lock {}", file.display()))
    }

    fn acquire_with_heartbeat(
        file: &Path,
        patience: Duration,
        heartbeat: Duration,
    ) -> io::Result<Option<Self>> {
        let mut options = crate::util::platform::private_files();
        let turnstile = options.read(true).append(true).create(true).open(file)?;
        let (folder, start) = (lock_folder_path(file), Instant::now());
        let mut pause = Duration::from_millis(5);
        loop {
            // Two that both find the folder stale could each remove the other's new one. The
            // client does not take this lock, and a file system without locks goes without.
            let _ = turnstile.lock();
            let claimed = try_create_lock_folder(&folder);
            let _ = turnstile.unlock();
            if claimed? {
                return Self::start_heartbeat(folder, heartbeat).map(Some);
            }
            if start.elapsed() >= patience {
                return Ok(None);
            }
            thread::sleep(pause);
            pause = pause.mul_f64(1.15).min(Duration::from_millis(250));
        }
    }

    fn start_heartbeat(folder: PathBuf, heartbeat: Duration) -> io::Result<Self> {
        let stamp = Mutex::new(Some(modified_time(&folder)?));
        let claim = Arc::new(LockFolder {
            path: folder,
            own_mtime: stamp,
        });
        let (_heartbeat, stopped) = mpsc::channel();
        let shared = Arc::clone(&claim);
        thread::spawn(move || {
            while stopped.recv_timeout(heartbeat) == Err(RecvTimeoutError::Timeout) {
                shared.while_held(|folder| {
                    // If this fails the old time stands, and the next beat tries again.
                    let _ = filetime::set_file_mtime(folder, FileTime::now());
                    modified_time(folder).ok()
                });
            }
        });
        Ok(Self {
            folder: claim,
            _heartbeat,
        })
    }

    pub fn is_held(&self) -> bool {
        self.folder.while_held(|folder| modified_time(folder).ok())
    }

    pub fn is_taken(file: &Path) -> bool {
        modified_time(&lock_folder_path(file)).is_ok_and(|time| !is_stale(time))
    }
}

impl Drop for CredentialLock {
    fn drop(&mut self) {
        self.folder.while_held(|folder| {
            // One that stays goes stale.
            let _ = fs::remove_dir(folder);
            None
        });
    }
}

impl LockFolder {
    /// `act` returns the folder's time afterwards. The result is whether it is still ours.
    fn while_held(&self, act: impl FnOnce(&Path) -> Option<SystemTime>) -> bool {
        let Ok(mut stamp) = self.own_mtime.lock() else {
            return false;
        };
        let is_ours = stamp.is_some() && *stamp == modified_time(&self.path).ok();
        *stamp = is_ours.then(|| act(&self.path)).flatten();
        stamp.is_some()
    }
}

fn try_create_lock_folder(folder: &Path) -> io::Result<bool> {
    if modified_time(folder).is_ok_and(is_stale) {
        match fs::remove_dir(folder) {
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            _ => {}
        }
    }
    match fs::create_dir(folder) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        made => made.map(|()| true),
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

    fn take(file: &Path) -> Option<CredentialLock> {
        CredentialLock::acquire_with_heartbeat(file, Duration::ZERO, Duration::from_millis(20))
            .unwrap()
    }

    #[test]
    fn the_holder_keeps_the_folder_young() {
        let temp = tempfile::tempdir().unwrap();
        let file = temp.path().join("auth.lock");
        let lock = take(&file).unwrap();
        let first = modified_time(&lock_folder_path(&file)).unwrap();
        let has_beaten = |_| {
            thread::sleep(Duration::from_millis(10));
            modified_time(&lock_folder_path(&file)).unwrap() > first
        };
        assert!((0..3000).any(has_beaten));
        assert!(lock.is_held() && take(&file).is_none());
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
        // As the folder of a holder whose machine has been asleep.
        let long_ago = SystemTime::now() - STALE_AFTER * 2;
        filetime::set_file_mtime(lock_folder_path(&file), long_ago.into()).unwrap();
        *first.folder.own_mtime.lock().unwrap() = modified_time(&lock_folder_path(&file)).ok();

        let second = take(&file).unwrap();
        assert!(!first.is_held());
        drop(first);
        assert!(second.is_held());
    }
}
