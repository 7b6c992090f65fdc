//! An unmanaged AM's calls.

use std::time::Instant;

use heddle_ipc::{Login, Token};
use heddle_yarn_proto::*;
use tokio::time::sleep;

use super::link::Link;
use super::wire::Allocation;
use super::{LOOK_EVERY, PATIENCE, Stage, resource};
use crate::shape::{self, TASK_MB};

pub(super) const CLIENT: &str = "org.apache.hadoop.yarn.api.ApplicationClientProtocolPB";
const SCHEDULER: &str = "org.apache.hadoop.yarn.api.ApplicationMasterProtocolPB";
const NOT_REGISTERED: &str =
    "org.apache.hadoop.yarn.exceptions.ApplicationMasterNotRegisteredException";

pub(super) struct Master {
    pub id: ApplicationIdProto,
    link: Link,
    label: String,
    is_registered: bool,
    response_id: i32,
    /// Counts asks, to give each the next size.
    turn: usize,
    /// The containers that the latest ask still awaits. An AM has one ask at a time, so that no grant can
    /// cross a new count.
    pub awaited: u32,
    is_ask_unsent: bool,
    pub releases: Vec<ContainerIdProto>,
}

impl Master {
    pub(super) async fn submit(stage: &Stage, number: u32) -> Self {
        let label = stage.shape.label(number);
        let link = Link::new(
            &stage.addresses.client,
            CLIENT,
            stage.addresses.logins.user(shape::user(number)),
        );
        let new: GetNewApplicationResponseProto = link.insist("getNewApplication", &()).await;
        let context = ApplicationSubmissionContextProto {
            application_id: new.application_id,
            queue: Some(shape::leaf(number)),
            unmanaged_am: Some(true),
            keep_containers_across_application_attempts: Some(true),
            am_container_spec: Some(Default::default()),
            node_label_expression: Some(label.clone()),
            ..Default::default()
        };
        let request =
            SubmitApplicationRequestProto { application_submission_context: Some(context) };
        let SubmitApplicationResponseProto {} = link.insist("submitApplication", &request).await;

        let request = GetApplicationReportRequestProto { application_id: new.application_id };
        let began = Instant::now();
        let TokenProto { identifier, password, kind, service } = loop {
            let reply: GetApplicationReportResponseProto =
                link.insist("getApplicationReport", &request).await;
            let report = reply.application_report.unwrap();
            let has_failed = report.yarn_application_state() == YarnApplicationStateProto::Failed;
            assert!(
                !has_failed && began.elapsed() < PATIENCE,
                "no token: {}",
                report.diagnostics()
            );
            match report.am_rm_token {
                Some(token) => break token,
                None => sleep(LOOK_EVERY + began.elapsed() / 10).await,
            }
        };
        let login = Login::Token(Token { identifier, password, kind, service });
        Self {
            id: new.application_id.unwrap(),
            link: Link::new(&stage.addresses.scheduler, SCHEDULER, login),
            label,
            is_registered: false,
            response_id: 0,
            turn: number as usize,
            awaited: 0,
            is_ask_unsent: false,
            releases: Vec::new(),
        }
    }

    /// The next poll sends it.
    pub(super) fn ask(&mut self, count: u32) {
        (self.turn, self.awaited, self.is_ask_unsent) = (self.turn + 1, count, true);
    }

    /// One allocate call, after registering if that is due. `None` if there was no answer.
    pub(super) async fn poll(&mut self) -> Option<Allocation> {
        loop {
            if !self.is_registered {
                self.register().await?;
            }
            let request = AllocateRequestProto {
                ask: Vec::from_iter(self.is_ask_unsent.then(|| self.request())),
                release: self.releases.clone(),
                response_id: Some(self.response_id),
                ..Default::default()
            };
            let reply: Allocation = match self.link.call("allocate", &request).await? {
                // Stock forgets its AMs and their asks when it fails over.
                Err(refusal) if refusal.class == NOT_REGISTERED => {
                    self.is_registered = false;
                    continue;
                }
                reply => reply.unwrap(),
            };
            (self.response_id, self.is_ask_unsent) = (reply.response_id, false);
            self.awaited = self.awaited.saturating_sub(reply.grants().len() as u32);
            self.releases.clear();
            return Some(reply);
        }
    }

    async fn register(&mut self) -> Option<()> {
        let request = RegisterApplicationMasterRequestProto {
            host: Some("localhost".into()),
            rpc_port: Some(-1),
            ..Default::default()
        };
        let reply = self.link.call("registerApplicationMaster", &request).await?;
        let _: RegisterApplicationMasterResponseProto = reply.unwrap();
        (self.is_registered, self.response_id, self.is_ask_unsent) = (true, 0, self.awaited > 0);
        Some(())
    }

    fn request(&self) -> ResourceRequestProto {
        let size = self.turn % TASK_MB.len();
        ResourceRequestProto {
            priority: Some(PriorityProto { priority: Some(1 + size as i32) }),
            resource_name: Some("*".into()),
            capability: resource(TASK_MB[size]),
            num_containers: Some(self.awaited as i32),
            node_label_expression: Some(self.label.clone()),
            ..Default::default()
        }
    }
}
