//! Doing harm to a local cluster's processes, and undoing it.

use anyhow::{Context as _, Result};
use nix::sys::signal::Signal;

use super::LocalCluster;
use super::process::Process;

impl LocalCluster {
    fn process(&mut self, name: &str) -> Result<&mut Process> {
        let mut all = self.replicas.iter_mut().chain(&mut self.workers);
        all.find(|process| process.name == name).with_context(|| format!("there is no {name}"))
    }

    /// Signals a replica or a worker, and returns its process id.
    pub(crate) fn signal(&mut self, name: &str, signal: Signal) -> Result<u32> {
        let process = self.process(name)?;
        process.signal(signal)?;
        Ok(process.pid)
    }

    /// Waits for a process to end.
    pub(crate) async fn reap(&mut self, name: &str) -> Result<()> {
        self.process(name)?.ended().await
    }

    /// Waits for a process to end, and starts it again.
    pub(crate) async fn restart(&mut self, name: &str) -> Result<()> {
        let process = self.process(name)?;
        process.ended().await?;
        *process = Process::spawn(name, process.command.clone(), process.log.clone())?;
        Ok(())
    }
}
