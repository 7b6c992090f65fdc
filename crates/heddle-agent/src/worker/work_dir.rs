//! The agent's directory:
//!
//! ```text
//! agent.lock                held while an agent runs
//! cluster/replicas          the replicas' addresses, as last learned
//! processes/<container>     what identifies its processes, while any may be alive
//! containers/<container>/   its working directory, while it runs
//! logs/<container>/         stdout and stderr, until they expire
//! ```

use std::collections::HashMap;
use std::fmt;
use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::AgentError;

/// An agent that was just killed takes a moment to let go of the lock.
const LOCK_TIMEOUT: Duration = Duration::from_secs(1);
const CLUSTER: &str = "cluster";
const PRIVATE: u32 = 0o700;
const PASSABLE: u32 = 0o711;
const MAX_ID_BYTES: usize = 100;
/// Some file systems keep a small file in its inode, where it needs no free block.
const TRIAL_BYTES: usize = 16 << 10;

pub(super) const STDOUT: &str = "stdout";
pub(super) const STDERR: &str = "stderr";

/// A container id that is safe as a file name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct ContainerId(String);

impl ContainerId {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let numbers = text.strip_prefix("container_")?.split('_');
        let is_number =
            |field: &str| !field.is_empty() && field.bytes().all(|b| b.is_ascii_digit());
        let valid = text.len() <= MAX_ID_BYTES && numbers.map(is_number).eq([true; 4]);
        valid.then(|| Self(text.to_owned()))
    }

    /// The id of the container's application.
    pub(super) fn application(&self) -> String {
        format!("application_{}", Vec::from_iter(self.0.split('_').skip(1).take(2)).join("_"))
    }
}

impl fmt::Display for ContainerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

pub(super) struct WorkDir {
    root: PathBuf,
    cluster: PathBuf,
    processes: PathBuf,
    containers: PathBuf,
    logs: PathBuf,
    /// The containers whose logs may still grow, each with a token that says when they stop.
    writing: Mutex<HashMap<ContainerId, CancellationToken>>,
    _lock: File,
}

impl WorkDir {
    pub(super) async fn open(path: &Path) -> Result<Self, AgentError> {
        let failed = |error| AgentError::WorkDir(path.to_owned(), error);
        fs::create_dir_all(path).map_err(failed)?;
        let root = path.canonicalize().map_err(failed)?;
        let lock = File::create(root.join("agent.lock")).map_err(failed)?;
        let began = Instant::now();
        while let Err(error) = lock.try_lock() {
            match error {
                TryLockError::Error(error) => return Err(failed(error)),
                TryLockError::WouldBlock if began.elapsed() > LOCK_TIMEOUT => {
                    return Err(AgentError::WorkDirInUse(path.to_owned()));
                }
                TryLockError::WouldBlock => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        }
        let [cluster, processes, containers, logs] =
            [CLUSTER, "processes", "containers", "logs"].map(|d| root.join(d));
        for directory in [&cluster, &processes, &containers, &logs] {
            DirBuilder::new().recursive(true).mode(PRIVATE).create(directory).map_err(failed)?;
        }
        // A job that runs as another user must pass through these two, so what is in them is closed.
        for parent in [&containers, &logs] {
            for id in containers_in(parent).map_err(failed)? {
                fs::set_permissions(parent.join(id.0), Permissions::from_mode(PRIVATE))
                    .map_err(failed)?;
            }
            fs::set_permissions(parent, Permissions::from_mode(PASSABLE)).map_err(failed)?;
        }
        Ok(Self {
            root,
            cluster,
            processes,
            containers,
            logs,
            writing: Mutex::default(),
            _lock: lock,
        })
    }

    pub(super) fn root(&self) -> &Path {
        &self.root
    }

    /// The directories that no container may see, but for its own inside them.
    pub(super) fn private(&self) -> impl Iterator<Item = &Path> {
        [&self.cluster, &self.processes, &self.containers, &self.logs]
            .into_iter()
            .map(PathBuf::as_path)
    }

    pub(super) fn all_logs(&self) -> &Path {
        &self.logs
    }

    /// Writes and removes a file in each of the agent's directories.
    pub(super) fn try_write(&self) -> io::Result<()> {
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _turn = ONE_AT_A_TIME.lock();
        self.private().try_for_each(|directory| {
            let path = directory.join("write-check");
            let written = fs::write(&path, [0xff; TRIAL_BYTES]);
            written.and(fs::remove_file(&path))
        })
    }

    /// The file of remembered replicas under `root`, which is read before the directory is opened.
    pub(super) fn replicas_file(root: &Path) -> PathBuf {
        root.join(CLUSTER).join("replicas")
    }

    pub(super) fn revocations_file(root: &Path) -> PathBuf {
        root.join(CLUSTER).join("revocations")
    }

    pub(super) fn record(&self, id: &ContainerId) -> PathBuf {
        self.processes.join(&id.0)
    }

    pub(super) fn scratch(&self, id: &ContainerId) -> PathBuf {
        self.containers.join(&id.0)
    }

    pub(super) fn logs(&self, id: &ContainerId) -> PathBuf {
        self.logs.join(&id.0)
    }

    /// The containers that were never cleaned up after.
    pub(super) fn unfinished(&self) -> io::Result<Vec<ContainerId>> {
        let mut ids = containers_in(&self.processes)?;
        let others = containers_in(&self.containers)?;
        ids.extend(others.into_iter().filter(|id| !self.record(id).exists()));
        Ok(ids)
    }

    /// The ended containers that still have logs.
    pub(super) fn ended(&self) -> io::Result<Vec<ContainerId>> {
        let mut ids = containers_in(&self.logs)?;
        let writing = self.writing.lock();
        ids.retain(|id| !writing.contains_key(id));
        Ok(ids)
    }

    /// Makes a container's directories, and fails if the container has run here before.
    pub(super) fn begin(&self, id: &ContainerId) -> io::Result<()> {
        self.writing.lock().insert(id.clone(), CancellationToken::new());
        DirBuilder::new().mode(PRIVATE).create(self.logs(id)).map_err(|error| {
            match error.kind() {
                ErrorKind::AlreadyExists => io::Error::other("it has already run on this node"),
                _ => error,
            }
        })?;
        File::create(self.logs(id).join(STDOUT))?;
        File::create(self.logs(id).join(STDERR))?;
        DirBuilder::new().mode(PRIVATE).create(self.scratch(id))
    }

    /// Opens a log for reading. The container can replace the file, and must not thereby make the
    /// agent read another, or wait on a pipe.
    pub(super) fn open_log(&self, id: &ContainerId, name: &str) -> io::Result<File> {
        let flags = nix::libc::O_NOFOLLOW | nix::libc::O_NONBLOCK;
        let log = File::options().read(true).custom_flags(flags).open(self.logs(id).join(name))?;
        let (metadata, owner) = (log.metadata()?, self.logs(id).metadata()?.uid());
        // A log with no other name is no one else's, even in the moment before it changes owner.
        match metadata.is_file() && (metadata.nlink() <= 1 || metadata.uid() == owner) {
            true => Ok(log),
            false => Err(io::Error::other("the container has replaced it")),
        }
    }

    /// Keeps only the logs of a container whose processes are all dead.
    pub(super) async fn finish(&self, id: &ContainerId) {
        // Retention runs from the directory's time.
        let _ = File::open(self.logs(id)).and_then(|logs| logs.set_modified(SystemTime::now()));
        if let Some(complete) = self.writing.lock().remove(id) {
            complete.cancel();
        }
        let scratch = tokio::fs::remove_dir_all(self.scratch(id)).await;
        for removal in [scratch, fs::remove_file(self.record(id))] {
            if let Err(error) = removal
                && error.kind() != ErrorKind::NotFound
            {
                tracing::warn!("cannot clean up after {id}: {error}");
            }
        }
    }

    /// A token that is cancelled once the container's logs are complete; `None` if they are now.
    pub(super) fn when_complete(&self, id: &ContainerId) -> Option<CancellationToken> {
        self.writing.lock().get(id).cloned()
    }
}

/// Anything not named as a container is not the agent's, and is left alone.
fn containers_in(directory: &Path) -> io::Result<Vec<ContainerId>> {
    let mut ids = Vec::new();
    for entry in fs::read_dir(directory)? {
        ids.extend(entry?.file_name().to_str().and_then(ContainerId::parse));
    }
    Ok(ids)
}

/// Replaces a file. A crash leaves either the old one or the new one.
pub(super) fn save_json(value: &impl serde::Serialize, path: &Path) -> io::Result<()> {
    let draft = path.with_extension("new");
    let file = File::create(&draft)?;
    serde_json::to_writer(&file, value)?;
    file.sync_all()?;
    fs::rename(draft, path)
}
