//! Each application's client, which asks for its report as `spark-submit` does while it runs.

use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::future::join_all;
use heddle_yarn_proto::GetApplicationReportRequestProto;
use prost::Message;
use tokio::time::sleep_until;

use super::Load;
use super::link::Link;
use super::master::CLIENT;
use crate::shape;

/// `spark.yarn.report.interval`.
const REPORT_EVERY: Duration = Duration::from_secs(1);

/// A `GetApplicationReportResponseProto`, whose report stays encoded.
#[derive(Message)]
struct Reply {
    #[prost(bytes = "bytes", tag = "1")]
    report: Bytes,
}

pub(crate) struct Watchers(Vec<(Link, GetApplicationReportRequestProto)>);

impl Watchers {
    pub(crate) fn of(load: &Load) -> Self {
        let addresses = &load.stage.addresses;
        let watcher = |(id, number): (&_, u32)| {
            let login = addresses.logins.user(shape::user(number));
            let request = GetApplicationReportRequestProto { application_id: Some(*id) };
            (Link::new(&addresses.client, CLIENT, login), request)
        };
        Self(load.applications.iter().zip(0..).map(watcher).collect())
    }

    /// Returns how many reports they got. One that is late is not skipped, but asked for at once.
    pub(crate) async fn poll_for(&self, span: Duration) -> u64 {
        let began = Instant::now();
        let poll = async |(link, request): &(Link, _)| {
            let (mut due, mut reports) = (REPORT_EVERY.mul_f64(fastrand::f64()), 0);
            while due < span {
                sleep_until((began + due).into()).await;
                let reply: Reply = link.insist("getApplicationReport", request).await;
                assert!(!reply.report.is_empty(), "a reply has no report");
                (due, reports) = (due + REPORT_EVERY, reports + 1);
            }
            reports
        };
        join_all(self.0.iter().map(poll)).await.into_iter().sum()
    }
}
