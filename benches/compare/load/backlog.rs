//! Applications that wait for their AMs. They need no connection each, so there can be very many.

use futures::future::join_all;
use heddle_yarn_proto::*;

use super::link::Link;
use super::master::CLIENT;
use super::{Load, resource};
use crate::shape::{self, TASK_MB, USERS};

impl Load {
    /// Submits `count` applications whose AMs ask for `label`, which must have no node.
    pub(crate) async fn add_backlog(&self, count: u32, label: &str) {
        let addresses = &self.stage.addresses;
        let submit_own = async |user: u32| {
            let login = addresses.logins.user(format!("user-{user}"));
            let link = Link::new(&addresses.client, CLIENT, login);
            for number in (user..count).step_by(USERS as usize) {
                submit(&link, number, label).await;
            }
        };
        join_all((0..USERS).map(submit_own)).await;
    }
}

async fn submit(link: &Link, number: u32, label: &str) {
    let new: GetNewApplicationResponseProto = link.insist("getNewApplication", &()).await;
    let launch = ContainerLaunchContextProto { command: vec!["true".into()], ..Default::default() };
    let context = ApplicationSubmissionContextProto {
        application_id: new.application_id,
        application_name: Some(format!("nightly report {number}")),
        application_type: Some("SPARK".into()),
        application_tags: vec!["nightly".into()],
        queue: Some(shape::leaf(number)),
        resource: resource(TASK_MB[0]),
        am_container_spec: Some(launch),
        node_label_expression: Some(label.into()),
        ..Default::default()
    };
    let request = SubmitApplicationRequestProto { application_submission_context: Some(context) };
    let SubmitApplicationResponseProto {} = link.insist("submitApplication", &request).await;
}
