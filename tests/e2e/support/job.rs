use std::fs;

use heddle_harness::{Process, eventually};
use tempfile::TempDir;

use super::{Cli, scratch};

/// A task that notes its start, and runs until the job is released or dropped.
pub(crate) const HELD_TASK: &str = r#"
    echo "$HEDDLE_TASK_INDEX $HEDDLE_NODE $$" >> "$DIR/starts"
    while [ -e "$DIR/hold" ]; do sleep 0.1; done
    echo "task $HEDDLE_TASK_INDEX done"
"#;

/// A `heddle run` in the background. Its tasks share the directory `$DIR`.
pub(crate) struct Job {
    pub id: String,
    pub process: Process,
    dir: TempDir,
}

#[derive(Debug)]
pub(crate) struct Start {
    pub task: u32,
    pub node: String,
    pub pid: u32,
}

impl Job {
    pub(crate) async fn submit(cli: &Cli, flags: &str, script: &str) -> Self {
        let dir = scratch();
        fs::write(dir.path().join("hold"), "").unwrap();
        let mut command = cli.command(&format!("run {flags}"));
        command.arg(format!("--env=DIR={}", dir.path().display())).args(["--", "sh", "-c", script]);
        let mut process = Process::spawn(&mut command, &dir.path().join("run.log"));
        process.says("submitted application_").await;
        let log = process.log();
        let id = log.split_whitespace().find(|word| word.starts_with("application_"));
        Self { id: id.unwrap().into(), process, dir }
    }

    /// The lines that the tasks have written to a file in `$DIR`.
    pub(crate) fn notes(&self, file: &str) -> Vec<String> {
        let text = fs::read_to_string(self.dir.path().join(file)).unwrap_or_default();
        text.lines().map(String::from).collect()
    }

    /// Each start of a [`HELD_TASK`] so far, in order.
    pub(crate) fn starts(&self) -> Vec<Start> {
        let parse = |line: &String| {
            let [task, node, pid] = line.split(' ').collect::<Vec<_>>().try_into().unwrap();
            Start { task: task.parse().unwrap(), node: node.into(), pid: pid.parse().unwrap() }
        };
        self.notes("starts").iter().map(parse).collect()
    }

    pub(crate) async fn started(&self, count: usize) -> Vec<Start> {
        let probe = async || Some(self.starts()).filter(|starts| starts.len() >= count);
        eventually(&format!("{count} tasks to start"), probe).await
    }

    pub(crate) fn release(&self) {
        _ = fs::remove_file(self.dir.path().join("hold"));
    }

    /// Releases the tasks, and returns all that the user saw.
    pub(crate) async fn succeeds(&mut self) -> String {
        self.release();
        assert!(self.process.exited().await.success());
        self.process.log()
    }

    /// Each of the tasks must have run, and been heard from, exactly once.
    pub(crate) async fn succeeds_running_each_once(&mut self, tasks: u32) {
        let output = self.succeeds().await;
        let mut started: Vec<_> = self.starts().iter().map(|start| start.task).collect();
        started.sort_unstable();
        assert_eq!(started, Vec::from_iter(0..tasks));
        for task in 0..tasks {
            assert_eq!(output.matches(&format!("task {task} done\n")).count(), 1, "{output}");
        }
    }
}
