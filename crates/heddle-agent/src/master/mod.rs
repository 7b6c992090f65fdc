//! The shell AM: it runs one command as many tasks. This file does its I/O; `plan` decides.

mod blacklist;
mod plan;
mod resume;
#[cfg(test)]
mod tests;

use std::io;
use std::time::{Duration, Instant};

use heddle_client::proto::{
    AllocateRequest, FinalStatus, FinishMasterRequest, GetApplicationRequest, ListNodesRequest,
    Node, RegisterMasterRequest,
};
use heddle_client::{Client, Credentials, Error};
use tonic::Code;

use self::plan::Plan;
use self::resume::History;
use crate::environment;
use crate::journal::{self, Entry};
use crate::task_spec::TaskSpec;

const WAIT_MS: u32 = 1_000;
const NODE_LIST_INTERVAL: Duration = Duration::from_secs(2);

/// Why the shell AM stopped without finishing its application.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum MasterError {
    /// The process was not started as a job's AM.
    #[error("{0} is missing or malformed; the shell AM runs only in a container of `heddle run`")]
    Environment(&'static str),
    /// The AM could not record what it was about to do.
    #[error("cannot write the job's journal: {0}")]
    Journal(io::Error),
    /// The cluster refused the AM, as it does an attempt that has been killed or superseded.
    #[error(transparent)]
    Cluster(#[from] Error),
}

/// Runs the job that this process's environment describes, and finishes its application.
///
/// A job whose tasks fail is no error here. Stdout is the job's journal: write nothing else to it.
pub async fn run_shell_master() -> Result<(), MasterError> {
    let variable = |name| std::env::var(name).map_err(|_| MasterError::Environment(name));
    let spec = serde_json::from_str(&variable(environment::TASK_SPEC)?)
        .map_err(|_| MasterError::Environment(environment::TASK_SPEC))?;
    let credentials = variable(environment::AUTHORITY).ok().map(Credentials::anonymous);
    let mut client = Client::with_credentials(
        variable(environment::REPLICAS)?.split(','),
        credentials.as_ref(),
    )?;
    if credentials.is_some() {
        client = client.with_token(&variable(environment::TOKEN)?)?;
    }
    let follower = client.clone();
    tokio::spawn(async move { follower.follow_members(|_| {}).await });
    let master = Master {
        client,
        application_id: variable(environment::APPLICATION_ID)?,
        attempt_id: variable(environment::ATTEMPT_ID)?,
    };
    let (status, diagnostics) = match master.run(spec).await {
        Ok(outcome) => outcome,
        // Another attempt would only be refused in the same way.
        Err(MasterError::Cluster(error)) if error.code() != Some(Code::Aborted) => {
            (FinalStatus::Failed, error.to_string())
        }
        Err(error) => return Err(error),
    };
    let attempt_id = master.attempt_id.clone();
    let request = FinishMasterRequest { attempt_id, status: status.into(), diagnostics };
    match until_answered(|| master.client.finish_master(request.clone())).await {
        // A repeat of a call that took effect finds the attempt over.
        Err(error) if error.code() != Some(Code::Aborted) => Err(error.into()),
        _ => Ok(()),
    }
}

struct Master {
    client: Client,
    application_id: String,
    attempt_id: String,
}

impl Master {
    async fn run(&self, spec: TaskSpec) -> Result<(FinalStatus, String), MasterError> {
        let attempt_id = self.attempt_id.clone();
        let request = RegisterMasterRequest { attempt_id, ..Default::default() };
        let registered = until_answered(|| self.client.register_master(request.clone())).await?;
        let history = match self.history().await? {
            Ok(history) => history,
            Err(diagnostics) => return Ok((FinalStatus::Failed, diagnostics)),
        };
        let mut plan = Plan::new(spec, registered, &history.succeeded);
        let began = Instant::now();
        let (mut listed, mut listed_at) = (Vec::new(), began);
        loop {
            if let Some(outcome) = plan.outcome() {
                return Ok(outcome);
            }
            let hosts = plan.suspect_hosts();
            if !hosts.is_empty() && (hosts != listed || listed_at.elapsed() > NODE_LIST_INTERVAL) {
                plan.note_nodes(&self.nodes_on(&hosts).await?);
                (listed, listed_at) = (hosts, Instant::now());
            }
            let request = AllocateRequest {
                attempt_id: self.attempt_id.clone(),
                wait_ms: WAIT_MS,
                ..plan.next_request(began.elapsed())
            };
            record(&plan.take_journal())?;
            plan.note_reply(until_answered(|| self.client.allocate(request.clone())).await?);
            record(&plan.take_journal())?;
        }
    }

    /// What earlier attempts achieved, or why that cannot be known.
    async fn history(&self) -> Result<Result<History, String>, MasterError> {
        let application_id = self.application_id.clone();
        let request = GetApplicationRequest { application_id, stale: false, page_size: 1 };
        let mut earlier =
            until_answered(|| self.client.get_application(request.clone())).await?.attempts;
        // An AM that never registered launched nothing.
        earlier.retain(|attempt| attempt.registered && attempt.id != self.attempt_id);
        let history = History::read(&self.client, &earlier).await;
        if let (Ok(history), false) = (&history, earlier.is_empty()) {
            record(&[Entry::Notice { text: history.summary() }])?;
        }
        Ok(history)
    }

    async fn nodes_on(&self, hosts: &[String]) -> Result<Vec<Node>, Error> {
        let list = |targets| {
            self.client.list_nodes(ListNodesRequest { stale: false, targets, ..Default::default() })
        };
        let listing = match until_answered(|| list(hosts.to_vec())).await {
            // The cluster has forgotten one of the hosts.
            Err(Error::Refused(_)) => until_answered(|| list(Vec::new())).await,
            other => other,
        };
        Ok(listing?.nodes)
    }
}

fn record(entries: &[Entry]) -> Result<(), MasterError> {
    journal::write(entries, io::stdout().lock()).map_err(MasterError::Journal)
}

/// Having no leader is no reason to stop, however long it lasts.
async fn until_answered<T, F>(call: impl Fn() -> F) -> Result<T, Error>
where
    F: Future<Output = Result<T, Error>>,
{
    loop {
        match call().await {
            Err(error) if error.is_unavailable() => tracing::debug!("still waiting: {error}"),
            outcome => return outcome,
        }
    }
}
