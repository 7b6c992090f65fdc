use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Instant;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::wait::{PATIENCE, POLL, eventually};

/// A child process that is killed when this is dropped.
#[derive(Debug)]
pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    /// Appends both of its output streams to `log`.
    pub fn spawn(command: &mut Command, log: &Path) -> Self {
        Self::spawn_with(command, log, |command| command)
    }

    /// Like [`Self::spawn`], but `adjust` has the last word, and so can redirect a stream.
    pub fn spawn_with(
        command: &mut Command,
        log: &Path,
        adjust: impl FnOnce(&mut Command) -> &mut Command,
    ) -> Self {
        let output = || File::options().create(true).append(true).open(log).unwrap();
        let command = command.stdin(Stdio::null()).stdout(output()).stderr(output());
        Self { child: adjust(command).spawn().unwrap(), log: log.into() }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Does nothing once the process has exited, when its id may be another's.
    pub fn signal(&mut self, signal: Signal) {
        if self.exit_status().is_none() {
            kill(Pid::from_raw(self.id() as i32), signal).unwrap();
        }
    }

    /// Sends SIGKILL, and waits until the process has gone.
    pub fn kill(&mut self) {
        self.signal(Signal::SIGKILL);
        self.child.wait().unwrap();
    }

    /// Sends SIGTERM, which lets the process end its own children, and waits until it has gone.
    pub fn terminate(&mut self) {
        self.signal(Signal::SIGTERM);
        self.signal(Signal::SIGCONT);
        let began = Instant::now();
        while self.exit_status().is_none() && began.elapsed() < PATIENCE {
            std::thread::sleep(POLL);
        }
        self.kill();
    }

    /// Waits until the log holds `text`, which the process must write before it exits.
    pub async fn says(&mut self, text: &str) {
        eventually(&format!("{text:?} in {}", self.log.display()), async || {
            let exited = self.exit_status();
            let said = self.log().contains(text);
            assert!(said || exited.is_none(), "it ended with {exited:?} before saying {text:?}");
            said.then_some(())
        })
        .await;
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }

    pub async fn exited(&mut self) -> ExitStatus {
        eventually("a process to exit", async || self.exit_status()).await
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            let tail = lines[lines.len().saturating_sub(25)..].join("\n");
            eprintln!("--- the end of {}\n{tail}", self.log.display());
        }
    }
}
