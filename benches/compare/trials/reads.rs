//! Linearizable reads on a follower of a cluster that is otherwise at rest.

use std::time::{Duration, Instant};

use futures::future::join_all;
use heddle_client::Client;
use heddle_client::proto::ListLabelsRequest;

use crate::Args;
use crate::load::Load;
use crate::report::{Report, Target};
use crate::shape::{Properties, Shape};
use crate::systems::{Etcd, Heddle};

/// Each has one call at a time, and all share a connection.
const READERS: [usize; 2] = [64, 1];

pub(crate) async fn reads(args: &Args, report: &mut Report) {
    let span = args.span() / 4;
    let etcd = Etcd::start(&args.etcd).await;
    let [follower, _] = etcd.followers().await;
    let mut baselines = Vec::new();
    for readers in READERS {
        baselines.push(rate(readers, span, async || follower.get().await.unwrap()).await);
    }
    drop(etcd);

    let shape = args.shape(Shape::STANDARD);
    let heddle = Heddle::start(&args.heddle, shape, Properties::new()).await;
    Load::with_labels(shape, &heddle.addresses_from(0)).await.add_nodes(0..shape.nodes).await;
    let follower = heddle.client_of(heddle.follower().await);
    for (readers, baseline) in READERS.into_iter().zip(baselines) {
        let reads = rate(readers, span, async || count_nodes(&follower, shape).await).await;
        let figure = format!("Linearizable reads a second on a follower, {readers} at a time");
        report.row(figure, reads, "").against("etcd", baseline).target(Target::AtLeast(1.0));
    }
}

async fn count_nodes(follower: &Client, shape: Shape) {
    let reply = follower.list_labels(ListLabelsRequest::default()).await.unwrap();
    let partitions = reply.labels.iter().chain(&reply.default_partition);
    assert_eq!(partitions.map(|partition| partition.active_nodes).sum::<u32>(), shape.nodes);
}

async fn rate(readers: usize, span: Duration, read: impl AsyncFn()) -> f64 {
    let began = Instant::now();
    let reader = async |_| {
        let mut reads = 0;
        while began.elapsed() < span {
            read().await;
            reads += 1;
        }
        reads
    };
    let reads: u32 = join_all((0..readers).map(reader)).await.into_iter().sum();
    f64::from(reads) / began.elapsed().as_secs_f64()
}
