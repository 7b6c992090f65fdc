//! One replica's service, and the calls that it takes.

use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use heddle_core::command::{Allocation, Founding, Outcome};
use heddle_core::config::Caller;
use heddle_core::model::NodeSpec;
use heddle_core::request::{AskRequest, Heartbeat, Request};
use heddle_core::{
    AllocateReply, AttemptId, MasterWelcome, Name, NodeWelcome, Orders, Refusal, Totals, bounds,
};
use heddle_raft::{LogSpan, Options, Raft, Standing, StartError};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::calls::{Call, expect_reply};
use crate::courier::Courier;
use crate::groups::Groups;
use crate::leader::{Seat, lead_when_elected};
use crate::machine::Replicated;
use crate::routing::forward_handler;
use crate::{ConfigChange, ConfigReport, Error};

/// A replica that has heard from no leader for this long says that it is not ready.
const OUT_OF_TOUCH: Duration = Duration::from_secs(2);

/// A write that has taken effect.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Written {
    pub outcome: Outcome,
    /// A replica that has applied this index shows it.
    pub index: u64,
}

/// A replica's own view of its cluster.
#[derive(Clone, Debug)]
pub struct Status {
    pub cluster: String,
    pub id: String,
    pub standing: Standing,
    pub log: LogSpan,
    pub applied_index: u64,
    /// The format level in force.
    pub level: u8,
    /// Since it heard from a leader with a quorum, if it has.
    pub silence: Option<Duration>,
    pub totals: Totals,
}

pub struct Service {
    pub(crate) cluster: String,
    pub(crate) id: String,
    pub(crate) raft: Raft,
    pub(crate) replicated: Arc<Replicated>,
    pub(crate) seat: Seat,
    pub(crate) courier: Courier,
    groups: Arc<Groups>,
}

impl Service {
    /// Opens the replica's data directory and joins its cluster. It cannot lead until it is `run`.
    pub async fn start(options: Options, peers: TcpListener) -> Result<Arc<Self>, StartError> {
        let (cluster, id) = (options.cluster_name.clone(), options.name.clone());
        let (replicated, seat) = (Arc::new(Replicated::new(options.level)), Seat::default());
        let raft =
            Raft::start(options, peers, replicated.clone(), forward_handler(seat.clone())).await?;
        let courier = Courier::start(raft.clone());
        Ok(Arc::new(Self { cluster, id, raft, replicated, seat, courier, groups: Arc::default() }))
    }

    /// Leads whenever elected, until the replica has to stop; then returns the cause.
    ///
    /// `founding` is used only if the cluster turns out to be new, and so is its error.
    pub async fn run(&self, founding: Result<Founding, String>) -> String {
        let (raft, replicated) = (self.raft.clone(), self.replicated.clone());
        tokio::select! {
            biased;
            cause = self.raft.failed() => cause,
            cause = lead_when_elected(raft, replicated, self.groups.clone(), self.seat.clone(), founding) => cause,
        }
    }

    pub async fn stop(&self) {
        self.seat.send_replace(None);
        self.raft.shutdown().await;
    }

    pub fn status(&self) -> Status {
        let (standing, log) = (self.raft.standing().borrow().clone(), self.raft.log_span());
        let applied = self.replicated.read();
        Status {
            cluster: self.cluster.clone(),
            id: self.id.clone(),
            standing,
            log,
            applied_index: applied.at.index,
            level: applied.level,
            silence: self.raft.since_leader_contact(),
            totals: applied.state.totals(),
        }
    }

    /// A user, with the groups that this replica knows it to have.
    pub async fn caller(&self, user: &Name) -> Caller {
        self.groups.caller(user, &self.replicated).await
    }

    pub fn standing(&self) -> watch::Receiver<Standing> {
        self.raft.standing()
    }

    /// Where clients can reach the leader.
    pub fn leader_address(&self) -> Option<String> {
        Some(self.raft.standing().borrow().leader.as_ref()?.client_address.clone())
    }

    /// Whether it is in touch with a leader that has a quorum.
    pub fn is_ready(&self) -> bool {
        self.raft.since_leader_contact().is_some_and(|silence| silence < OUT_OF_TOUCH)
            && self.replicated.read().state.is_founded()
    }

    /// A repeat with the same non-empty `request_id` has no second effect.
    pub async fn write(&self, request: Request, request_id: &str) -> Result<Written, Error> {
        // These are safe to repeat as they are, and too frequent to remember.
        let repeats_safely = matches!(
            request,
            Request::Submit(_)
                | Request::Kill { .. }
                | Request::FinishMaster { .. }
                | Request::UnregisterNode { .. }
                | Request::RegisterManager(_)
                | Request::DescribeMaster { .. }
        );
        let request_id = if repeats_safely { None } else { Some(given_or_fresh(request_id)?) };
        let call = Call::Write { request, request_id, by: None };
        expect_reply!(Written, self.call(call, Duration::ZERO).await)
    }

    /// A write that goes into the audit trail under the name `by`.
    pub async fn administer(
        &self,
        request: Request,
        by: &str,
        request_id: &str,
    ) -> Result<Written, Error> {
        let (request_id, by) = (Some(given_or_fresh(request_id)?), Some(by.into()));
        expect_reply!(
            Written,
            self.call(Call::Write { request, request_id, by }, Duration::ZERO).await
        )
    }

    pub async fn configure(
        &self,
        change: ConfigChange,
        dry_run: bool,
        by: &str,
        request_id: &str,
    ) -> Result<ConfigReport, Error> {
        let request_id = Some(given_or_fresh(request_id)?);
        let call = Call::Configure { change, dry_run, request_id, by: by.into() };
        expect_reply!(Configured, self.call(call, Duration::ZERO).await)
    }

    pub async fn register_node(&self, spec: NodeSpec) -> Result<NodeWelcome, Error> {
        expect_reply!(NodeWelcome, self.call(Call::RegisterNode(spec.into()), Duration::ZERO).await)
    }

    /// Waits up to `wait` for orders if there are none.
    pub async fn heartbeat(&self, beat: Heartbeat, wait: Duration) -> Result<Orders, Error> {
        expect_reply!(Orders, self.call(Call::Heartbeat(beat), wait).await)
    }

    pub async fn register_master(
        &self,
        attempt: AttemptId,
        tracking_url: String,
    ) -> Result<Box<MasterWelcome>, Error> {
        let call = Call::RegisterMaster { attempt, tracking_url };
        expect_reply!(MasterWelcome, self.call(call, Duration::ZERO).await)
    }

    /// Waits up to `wait` for news if the call changes nothing.
    pub async fn allocate(
        &self,
        call: Allocation<AskRequest>,
        wait: Duration,
    ) -> Result<Box<AllocateReply>, Error> {
        expect_reply!(Allocated, self.call(Call::Allocate(call), wait).await)
    }
}

/// The caller's request id, or a fresh one: this replica's own retries must have one effect too.
pub(crate) fn given_or_fresh(request_id: &str) -> Result<Name, Refusal> {
    match request_id.len() {
        0 => Ok(format!("{:022x}", fastrand::u128(..1 << 88)).into()),
        1..=bounds::NAME_BYTES => Ok(request_id.into()),
        _ => Err(Refusal::limit(format!("a request id has at most {} bytes", bounds::NAME_BYTES))),
    }
}
