use std::collections::BTreeSet;

use heddle_harness::until;

use super::{Agent, Job, Rig, Writes};

const TASK: &str = r#"echo "$HEDDLE_TASK_INDEX" >> "$DIR/ran"; sleep 0.2"#;

/// A worker, a job of endless short tasks, and a stream of writes.
pub(crate) struct Load {
    pub job: Job,
    writes: Writes,
    _agent: Agent,
}

impl Load {
    pub(crate) async fn start(rig: &Rig) -> Self {
        let _agent = rig.agent("load", "").await;
        let job = Job::submit(&rig.cli, "-n 100000 --memory 2048", TASK).await;
        let load = Self { job, writes: Writes::start(rig), _agent };
        load.goes_on().await;
        load
    }

    pub(crate) async fn goes_on(&self) {
        let progress = || (self.job.notes("ran").len(), self.writes.acknowledged());
        let (tasks, writes) = progress();
        until("more tasks and writes", async || {
            progress().0 > tasks + 3 && progress().1 > writes + 1
        })
        .await;
    }

    /// No task may have run twice, no AM been replaced, and no write be missing on these replicas.
    pub(crate) async fn lost_nothing(self, rig: &Rig, replicas: &[usize]) {
        self.goes_on().await;
        let ran = self.job.notes("ran");
        assert_eq!(BTreeSet::from_iter(&ran).len(), ran.len());
        assert_eq!(rig.app(&self.job.id).await.attempts.len(), 1);
        self.writes.assert_all_on(rig, replicas).await;
    }
}
