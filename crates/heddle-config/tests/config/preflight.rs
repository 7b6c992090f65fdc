//! What a site is told before it moves, and what it then starts with.

use heddle_config::{LABELS_FILE, Preflight};

use crate::support::{Folder, site_key};

const TWO: &str = "rm.ha.enabled=true rm.ha.rm-ids=a,b rm.hostname.a=203.0.113.1 \
    rm.hostname.b=203.0.113.2 heddle.data-dir=/data";
const TIMEOUT: &str = "ipc.client.rpc-timeout.ms";

fn preflight(words: &str) -> Preflight {
    Preflight::of(Folder::new(words).0.path()).unwrap()
}

#[test]
fn each_key_has_one_verdict_and_no_secret_is_shown() {
    let found = preflight(&format!(
        "{TWO} rm.zk-address=zk:2181 rm.scheduler.class=Fair rm.am.max-attempts=4 \
         rm.webapp.password=hunter2 yarn.nodemanager.local-dirs=/x hadoop.proxyuser.hive.hosts=*"
    ));
    let refused = Vec::from_iter(found.refused.iter().map(|it| it.key.clone()));
    assert_eq!(refused, [site_key("rm.scheduler.class"), "heddle.tls-dir".into()]);
    assert!(found.ignored.keys().eq(&["rm.webapp.password", "rm.zk-address"].map(site_key)));
    for key in
        ["rm.am.max-attempts", "rm.hostname.a", "hadoop.proxyuser.hive.hosts", "cs.root.queues"]
    {
        assert!(found.honoured.contains(&site_key(key)), "{key}");
    }
    assert_eq!(found.for_others, 1);
    assert!(found.warnings.iter().any(|it| it.fix.contains("heddle.extra-replicas")));
    assert!(!format!("{found:?}").contains("hunter2"));
}

#[test]
fn clients_get_a_timeout_well_within_the_expiry() {
    let timeout = |words: &str| preflight(words).client_settings.remove(TIMEOUT);
    assert_eq!(timeout("").unwrap(), "30000");
    assert_eq!(timeout(&format!("{TIMEOUT}=0")).unwrap(), "30000");
    assert_eq!(timeout(&format!("{TIMEOUT}=120000")), None);
    let hasty = "yarn.nm.liveness-monitor.expiry-interval-ms=60000";
    assert_eq!(timeout(&format!("{TIMEOUT}=120000 {hasty}")).unwrap(), "20000");
}

#[test]
fn a_key_that_clients_need_is_never_called_removable() {
    let found = preflight(&format!("{TWO} rm.hostname=a rm.address=a:1 rm.webapp.address=a:2"));
    assert!(found.warnings.iter().all(|it| !it.fix.contains("remove")), "{found:#?}");
    assert!(found.ignored[&site_key("rm.hostname")].contains("keep it"));
}

#[test]
fn a_feature_that_is_asked_for_and_lacking_is_named_with_what_is_lost() {
    for (key, loss) in [("ui2.enable", "no /ui2"), ("api-service.enable", "yarn app -launch")] {
        let key = format!("yarn.webapp.{key}");
        for (value, warnings) in [(true, 1), (false, 0)] {
            let found = preflight(&format!("{key}={value}"));
            assert!(found.ignored[&key].contains(loss) && found.for_others == 0, "{found:#?}");
            assert_eq!(found.warnings.iter().filter(|it| it.key == key).count(), warnings);
        }
    }
}

#[test]
fn shorter_pauses_come_with_a_count_that_keeps_a_clients_patience() {
    let key = "yarn.client.failover-max-attempts";
    let attempts = |words: &str| preflight(words).client_settings.remove(key);
    // Of every 64 pauses, 55 are of a second and four add up to 1.5 s, so this is 15 minutes.
    assert_eq!(attempts("").unwrap(), "1020");
    assert_eq!(attempts("rm.connect.max-wait.ms=60000").unwrap(), "68");
    assert_eq!(attempts("rm.connect.max-wait.ms=-1"), None);
    assert_eq!(attempts(&format!("{key}=30")), None);
}

#[test]
fn a_third_replica_need_not_be_among_the_clients_ids() {
    let folder = Folder::new(&format!("{TWO} heddle.extra-replicas=c rm.hostname.c=203.0.113.3"));
    let site = folder.site();
    assert_eq!((site.cluster.replicas.len(), &site.extra_ids[..]), (3, &["c".to_owned()][..]));
    assert_eq!(site.cluster.initial().unwrap().warnings, []);
    for words in [&format!("{TWO} heddle.extra-replicas=b"), "heddle.extra-replicas=c"] {
        assert_eq!(Folder::new(words).errors()[0].key, "heddle.extra-replicas");
    }
}

#[test]
fn a_new_cluster_starts_with_the_folders_labels() {
    let folder = Folder::new("yarn.node-labels.enabled=true");
    let labels =
        "\u{feff}[initial]\r\nlabels = ['GPU(exclusive=false)']\r\nmappings = { n1 = 'GPU' }";
    folder.write(LABELS_FILE, labels);
    let initial = folder.site().cluster.initial().unwrap();
    assert_eq!((initial.labels[0].exclusive, initial.mappings.len()), (false, 1));

    folder.write(LABELS_FILE, &labels.replace("n1 = 'GPU'", "n1 = 'CPU'"));
    let error = folder.site().cluster.initial().unwrap_err().to_string();
    assert!(error.contains(LABELS_FILE) && error.contains("unknown label"), "{error}");
}

#[test]
fn nodes_sizes_are_honoured_in_the_site_files_and_checked_in_their_own() {
    let (nodes, memory) = ("yarn.resource.dynamic.nodes", "yarn.resource.dynamic.n:1.memory");
    let folder = Folder::new(&format!("heddle.insecure=true {nodes}=n:1 {memory}=1024"));
    let found = Preflight::of(folder.0.path()).unwrap();
    assert!([nodes, memory].iter().all(|key| found.honoured.iter().any(|it| it == key)));

    folder.xml("dynamic-resources.xml", &format!("{memory}=2048"));
    assert_eq!(folder.site().node_sizes().unwrap()[0].1.memory_mb, 2048);
    for (key, value) in [(memory, "-1"), (nodes, "n")] {
        folder.xml("dynamic-resources.xml", &format!("{key}={value}"));
        let refused = Preflight::of(folder.0.path()).unwrap().refused;
        assert_eq!(Vec::from_iter(refused.iter().map(|it| &it.key)), [key]);
    }
}
