//! Linux's network namespaces. These have no names, so each ends with the last process in it.

use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;

use nix::sched::{CloneFlags, unshare};

#[derive(Debug)]
pub(crate) struct Namespace(File);

impl Namespace {
    pub(crate) fn new() -> Self {
        thread::spawn(Self::enter_new).join().unwrap()
    }

    /// Moves this thread into a new namespace, with the threads and processes that it starts later.
    pub(crate) fn enter_new() -> Self {
        if let Err(error) = unshare(CloneFlags::CLONE_NEWNET) {
            panic!("NOT RUN: making a network namespace needs root, or CAP_SYS_ADMIN: {error}");
        }
        let namespace = Self(File::open("/proc/thread-self/ns/net").unwrap());
        namespace.ip("link set lo up");
        namespace
    }

    /// By this path other processes can name the namespace.
    pub(crate) fn path(&self) -> String {
        format!("/proc/{}/fd/{}", std::process::id(), self.0.as_raw_fd())
    }

    /// `nsenter` becomes the program, so a signal to the child reaches it.
    pub(crate) fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new("nsenter");
        command.arg(format!("--net={}", self.path())).arg(program.as_ref());
        command
    }

    /// Gives `ip` a command on each line.
    pub(crate) fn ip(&self, script: &str) {
        feed(self.command("ip").args(["-batch", "-"]), script);
    }

    pub(crate) fn nft(&self, script: &str) {
        feed(self.command("nft").args(["--file", "-"]), script);
    }
}

fn feed(command: &mut Command, script: &str) {
    let child = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child = child.unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let written = writeln!(child.stdin.take().unwrap(), "{script}");
    let output = child.wait_with_output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && written.is_ok(), "{command:?}: {said}on:\n{script}");
}
