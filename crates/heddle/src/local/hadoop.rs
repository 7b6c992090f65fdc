//! The Hadoop configuration folder of a local cluster, for its replicas, NodeManagers and jobs alike.

use heddle_core::config::Properties;

use super::Plan;
use super::founding::{CLUSTER_NAME, xml};

pub(super) const FOLDER: &str = "hadoop-conf";

/// The keys of a replica's RPC ports, in the order of [`super::plan::Replica::yarn`].
const RPC_ADDRESSES: [&str; 4] =
    ["address", "scheduler.address", "resource-tracker.address", "admin.address"];

const FIXED: [(&str, &str); 11] = [
    ("yarn.resourcemanager.ha.enabled", "true"),
    ("yarn.resourcemanager.cluster-id", CLUSTER_NAME),
    // Hadoop's default for each of these is every address.
    ("yarn.resourcemanager.hostname", "127.0.0.1"),
    ("yarn.resourcemanager.bind-host", "127.0.0.1"),
    ("yarn.nodemanager.hostname", "127.0.0.1"),
    // Any number of NodeManagers can then run side by side.
    ("yarn.nodemanager.localizer.address", "127.0.0.1:0"),
    ("yarn.nodemanager.webapp.address", "127.0.0.1:0"),
    // A client that has to try a third replica would sleep for 15 to 45 s first.
    ("yarn.client.failover-sleep-base-ms", "100"),
    ("yarn.client.failover-sleep-max-ms", "1000"),
    // Nothing else frees a client from a replica that is frozen.
    ("ipc.client.rpc-timeout.ms", "10000"),
    ("fs.defaultFS", "file:///"),
];

/// Each file's name and contents.
pub(super) fn files(plan: &Plan) -> [(&'static str, String); 3] {
    let mut site: Properties = FIXED.map(|(key, value)| (key.into(), value.into())).into();
    let ids: Vec<_> = plan.replicas().map(|replica| replica.id).collect();
    site.insert("yarn.resourcemanager.ha.rm-ids".into(), ids.join(","));
    // A NodeManager's pages link to one replica, and fail if they cannot tell which. The replicas
    // themselves go by `--id`.
    site.extend(ids.first().map(|id| ("yarn.resourcemanager.ha.id".into(), id.to_string())));
    for replica in plan.replicas() {
        let mut set =
            |key: &str, value: String| site.insert(format!("{key}.{}", replica.id), value);
        for (name, address) in RPC_ADDRESSES.iter().zip(replica.yarn) {
            set(&format!("yarn.resourcemanager.{name}"), address.to_string());
        }
        // An AM finds its proxy only by the name that the address resolves back to.
        set("yarn.resourcemanager.webapp.address", format!("localhost:{}", replica.http.port()));
        set("heddle.grpc.address", replica.grpc.to_string());
        set("heddle.peer.address", replica.peer.to_string());
    }
    site.extend(plan.settings.clone());

    let core =
        site.extract_if(.., |key, _| !key.starts_with("yarn.") && !key.starts_with("heddle."));
    let core = core.collect();
    let later = "After a change: yarn rmadmin -refreshQueues";
    [
        ("core-site.xml", xml("Written by heddle dev", &core)),
        ("yarn-site.xml", xml(later, &site)),
        ("capacity-scheduler.xml", xml(later, &plan.queues)),
    ]
}
