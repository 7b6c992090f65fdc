//! A Hadoop folder's replicas, refusals and configuration.

use heddle_config::{ClusterFile, HadoopSite, Replica, YarnAddresses, check};
use heddle_core::config::{Settings, Workers};

use crate::support::{Folder, site_key};

const THREE: &str = "rm.ha.enabled=true rm.ha.rm-ids=a,~b,c rm.cluster-id=prod \
    rm.hostname.a=203.0.113.1 rm.hostname.b=203.0.113.2 rm.hostname.c=203.0.113.3";

fn three(more: &str) -> Folder {
    Folder::new(&format!("{THREE} {more}"))
}

#[test]
fn an_empty_site_has_stocks_defaults() {
    let folder = Folder::new("");
    let site = folder.site();
    let [client, scheduler, tracker, admin, web, grpc, peer, am_pages] =
        [8032, 8030, 8031, 8033, 8088, 8034, 8035, 0].map(|port| format!("0.0.0.0:{port}"));
    let replica =
        Replica { id: "rm".into(), grpc, peer, http: Some(web.clone()), data_dir: "".into() };
    assert_eq!(site.cluster.replicas, [replica]);
    assert_eq!(
        *site.addresses("rm"),
        YarnAddresses { client, scheduler, tracker, admin, web, am_pages }
    );
    assert_eq!((&*site.cluster.name, site.own_id().unwrap()), ("yarn_cluster", "rm"));
    assert!(!site.cluster.insecure);

    let initial = site.cluster.initial().unwrap();
    assert_eq!(initial.warnings, []);
    let settings = initial.config.settings;
    assert_eq!(settings, Settings { workers: Workers::NodeManagers, ..Settings::default() });
    assert_eq!((settings.labels.enabled, settings.timers.am_expiry_ms), (false, 900_000));
}

#[test]
fn an_address_comes_from_its_key_or_else_from_the_host_name() {
    let folder = three(
        "net=203.0.113 rm.address.b=${net}.9:1 rm.admin.address.b=${net}.8 rm.address=ignored:7 \
         rm.webapp.address.b=http://[::1]:80/ rm.bind-host=0.0.0.0 yarn.web-proxy.address=proxy",
    );
    let site = folder.site();
    let b = site.addresses("b");
    assert_eq!(
        [&b.client, &b.admin, &b.web, &b.tracker, &site.cluster.replicas[1].peer],
        ["203.0.113.9:1", "203.0.113.8:8033", "[::1]:80", "203.0.113.2:8031", "203.0.113.8:8035"]
    );
    assert_eq!(site.addresses("c").client, "203.0.113.3:8032");
    assert_eq!(site.bind_host.as_deref(), Some("0.0.0.0"));
    assert_eq!(site.web_proxy.as_deref(), Some("proxy:9099"));
    assert_eq!(three("yarn.web-proxy.address=203.0.113.1:8088").site().web_proxy, None);

    for off in ["false", "no", "OFF"] {
        let site = three(&format!("rm.ha.enabled={off} rm.hostname=solo rm.ha.id=a")).site();
        assert_eq!((&*site.addresses("rm").client, &site.ha_id), ("solo:8032", &None));
    }
    let site = Folder::new("rm.ha.enabled=maybe rm.hostname=solo").site();
    assert_eq!(site.addresses("rm").client, "solo:8032");
}

#[test]
fn heddles_own_keys() {
    let folder = three(
        "heddle.grpc.address=:7100 heddle.grpc.address.b=other:7 heddle.insecure=true \
         heddle.data-dir=data heddle.data-dir.c=/var/c heddle.raft.heartbeat-ms=20",
    );
    let cluster = folder.site().cluster;
    let grpc: Vec<_> = cluster.replicas.iter().map(|replica| &replica.grpc).collect();
    assert_eq!(grpc, ["203.0.113.1:7100", "other:7", "203.0.113.3:7100"]);
    assert_eq!(cluster.replicas[0].data_dir, folder.0.path().join("data"));
    assert_eq!(cluster.replicas[2].data_dir.to_str(), Some("/var/c"));
    assert_eq!((cluster.insecure, cluster.raft.heartbeat_ms), (true, Some(20)));
    assert_eq!(cluster.initial().unwrap().warnings, []);
}

#[test]
fn ams_pages_can_have_a_fixed_port_and_an_origin() {
    let folder = three("heddle.am-pages.address=:9099 heddle.am-pages.url=HTTPS://*.pages:443/");
    let site = folder.site();
    assert_eq!(site.addresses("b").am_pages, "203.0.113.2:9099");
    assert_eq!(site.am_pages_url.as_deref(), Some("https://*.pages"));
    assert_eq!(site.cluster.initial().unwrap().warnings, []);

    let refusal = |more: &str| HadoopSite::load(three(more).0.path()).unwrap_err().to_string();
    assert!(refusal("heddle.am-pages.address=8088").contains("is taken by"));
    for url in ["pages", "ftp://pages", "https://gateway/yarn", "https://a.*.pages"] {
        assert!(refusal(&format!("heddle.am-pages.url={url}")).contains("not an origin"), "{url}");
    }
}

#[test]
fn the_native_client_takes_a_folder_for_a_cluster_file() {
    let folder = three("");
    let site = folder.site();
    // A client needs neither the queues nor the topology.
    folder.xml("core-site.xml", "net.topology.script.file.name=missing.sh");
    std::fs::remove_file(folder.0.path().join("capacity-scheduler.xml")).unwrap();
    let file = ClusterFile::load(folder.0.path()).unwrap();
    assert_eq!((&*file.name, &file.replicas), ("prod", &site.cluster.replicas));
    assert!(file.initial().unwrap_err().to_string().contains("capacity-scheduler.xml"));
}

#[test]
fn a_replica_knows_itself_by_its_id_or_its_address() {
    let own = |more| three(more).site().own_id().map(String::from).map_err(|e| e.to_string());
    assert_eq!(own("rm.ha.id=c rm.hostname.a=127.0.0.1").unwrap(), "c");
    assert_eq!(own("rm.hostname.b=127.0.0.1").unwrap(), "b");
    assert!(own("").unwrap_err().contains("none of a, b, c has an address on this host"));
    let both = own("rm.address.a=127.0.0.1:1 rm.address.c=127.0.0.1:2").unwrap_err();
    assert!(both.contains("a, c all have addresses on this host"), "{both}");
}

#[test]
fn a_faulty_layout_is_refused_by_key() {
    for (more, key, text) in [
        ("rm.ha.enabled=yes", "rm.ha.enabled", "write true or false"),
        ("rm.ha.rm-ids=,", "rm.ha.rm-ids", "names no replica"),
        ("rm.ha.rm-ids=a,b,a", "rm.ha.rm-ids", "twice"),
        ("rm.ha.rm-ids=a,b,d", "rm.hostname.d", "replica d has no host"),
        ("rm.ha.id=d", "rm.ha.id", "use one of a, b, c"),
        ("rm.hostname.a=h:8032", "rm.hostname.a", "with no port"),
        ("rm.hostname.a=${HOST}", "rm.hostname.a", "${HOST} has no value"),
        ("rm.hostname.a=${env.HEDDLE_NO_SUCH}", "rm.hostname.a", "not in the environment"),
        ("rm.address.a=h:70000", "rm.address.a", "is not an address"),
        (
            "rm.address.b=203.0.113.1:8032",
            "rm.address.b",
            "taken by yarn.resourcemanager.address.a",
        ),
        ("rm.address.a=0.0.0.0:8034", "heddle.grpc.address.a", "203.0.113.1:8034 is taken by"),
        (
            "rm.address.c=203.0.113.1:8035 heddle.peer.address.c=9",
            "heddle.peer.address.a",
            "203.0.113.1:8035 is taken by",
        ),
        ("rm.admin.address.a=h:65534", "heddle.peer.address.a", "no port follows"),
        ("heddle.data-dir.a=hdfs://nn/rm", "heddle.data-dir.a", "local path"),
        (
            "heddle.data-dir=d heddle.peer.address.b=203.0.113.1:9",
            "heddle.data-dir",
            "both a and b",
        ),
        (
            "heddle.raft.heartbeat-ms=9 heddle.raft.election-min-ms=9",
            "heddle.raft.heartbeat-ms",
            "below election-min-ms",
        ),
    ] {
        three(more).refused(key, text);
    }
    let missing = HadoopSite::load(tempfile::tempdir().unwrap().path()).unwrap_err();
    assert!(missing.to_string().contains("yarn-site.xml"), "{missing}");
}

#[test]
fn everything_that_cannot_be_honoured_is_refused_at_once() {
    let core = "hadoop.security.authentication=token hadoop.security.group.mapping=com.example.Groups \
        net.topology.node.switch.mapping.impl=com.example.Racks";
    let yarn = "rm.scheduler.class=FairScheduler yarn.federation.enabled=TRUE \
        rm.opportunistic-container-allocation.enabled=true rm.reservation-system.enable=true \
        heddle.workers=agents";
    let folder = Folder::new(&format!("{yarn} yarn.acl.enable=true"));
    folder.xml("core-site.xml", core);
    let mut named: Vec<_> = folder.errors().into_iter().map(|error| error.key).collect();
    let words = core.split_whitespace().chain(yarn.split_whitespace());
    let mut expected: Vec<_> =
        words.map(|word| site_key(word.split_once('=').unwrap().0)).collect();
    named.sort();
    expected.sort();
    assert_eq!(named, expected);
}

#[test]
fn harmless_values_and_other_programs_keys_pass_in_silence() {
    let folder = three(
        "hadoop.rpc.protection=privacy,authentication yarn.http.policy=HTTP_AND_HTTPS \
         yarn.timeline-service.version=2.0f rm.reservation-system.enable=false \
         hadoop.security.group.mapping=com.example.Groups rm.zk-address=zk:2181 rm.keytab=/k \
         rm.webapp.https.address.a=h:8090 rm.nodes.exclude-path=x hadoop.zk.auth=digest:a:b \
         yarn.nodemanager.local-dirs=${UNSET} yarn.nodemanager.local-dirs=/twice",
    );
    folder.write("core-site.xml", "<configuration><property name='io.x'/></configuration>");
    assert_eq!(folder.site().cluster.initial().unwrap().warnings, []);
}

#[test]
fn warnings_name_a_misspelling_and_a_pair_of_replicas() {
    let folder = three("rm.ha.rm-ids=a,b rm.hostname.c= yarn.node-labels.enabeld=s3cret");
    let warnings = folder.site().cluster.initial().unwrap().warnings;
    let lines: String = warnings.iter().map(|warning| format!("{warning}\n")).collect();
    assert!(lines.contains("two replicas stop when either"), "{lines}");
    assert!(lines.contains("rename it to yarn.node-labels.enabled"), "{lines}");
    assert!(!lines.contains("s3cret"), "{lines}");
}

#[test]
fn only_the_schedulers_keys_and_their_variables_reach_the_log() {
    let folder = three("yarn.scheduler.maximum-allocation-mb=${big} big=${unit}000 share=100");
    folder.xml("core-site.xml", "unit=4 fs.s3a.secret.key=s3cret");
    folder.xml("resource-types.xml", "yarn.resource-types=yarn.io/gpu");
    let queues = "cs.root.queues=a cs.root.a.capacity=${share} ldap.password=s3cret \
        cs.root.a.acl_submit_applications=${env.CARGO_PKG_NAME},${env.HEDDLE_NO_SUCH:-ann}";
    folder.xml("capacity-scheduler.xml", queues);
    let site = folder.site();
    let source = site.source().unwrap();
    let settings: Vec<_> = source.settings.iter().map(|(k, v)| format!("{k}={v}")).collect();
    let expected = [
        "big=${unit}000",
        "env.CARGO_PKG_NAME=heddle-config",
        "env.HEDDLE_NO_SUCH:-ann=ann",
        "heddle.workers=nodemanagers",
        "share=100",
        "unit=4",
        "yarn.resource-types=yarn.io/gpu",
        "yarn.scheduler.maximum-allocation-mb=${big}",
    ];
    assert_eq!(settings, expected);
    assert!(!source.queues.contains_key("ldap.password"));

    let config = check(source, None).config.unwrap();
    assert_eq!(config.settings.maximum_allocation.memory_mb(), 4000);
    assert_eq!(site.cluster.initial().unwrap().config, config);
}

#[test]
fn a_refresh_reads_the_folder_again() {
    let folder = three("");
    let site = folder.site();
    folder.xml("capacity-scheduler.xml", "cs.root.queues=b cs.root.b.capacity=100");
    assert_eq!(check(site.source().unwrap(), None).leaf_queues, ["root.b"]);

    folder.xml("core-site.xml", "yarn.federation.enabled=true");
    assert!(site.source().unwrap_err().to_string().contains("yarn.federation.enabled"));
}

#[test]
fn a_later_file_outranks_an_earlier_one_unless_that_is_final() {
    let folder = Folder::new("rm.hostname=yarn rm.cluster-id=yarn");
    let core = r#"<configuration>
        <property name="yarn.resourcemanager.hostname" value="core"/>
        <property name="yarn.resourcemanager.cluster-id" value="core" final="true"/>
        </configuration>"#;
    folder.write("core-site.xml", core);
    let site = folder.site();
    assert_eq!((&*site.cluster.name, &*site.addresses("rm").client), ("core", "yarn:8032"));
}

#[test]
fn a_folder_whose_variables_add_too_much_is_refused_and_not_cut_short() {
    let folder = Folder::new(&format!("long={}", "x".repeat(100_000)));
    let keys = String::from_iter((0..200).map(|n| format!(" cs.unread{n}=${{long}}")));
    folder.xml("capacity-scheduler.xml", &format!("cs.root.queues=a cs.root.a.capacity=100{keys}"));
    let error = folder.site().source().unwrap_err().to_string();
    assert!(error.contains("variables add over 16 MiB"), "{error}");
}
