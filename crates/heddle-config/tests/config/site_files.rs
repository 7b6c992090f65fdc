//! The files that a Hadoop folder points to: host lists and the topology.

use heddle_config::Topology;
use heddle_core::yarn::HostLists;

use crate::support::Folder;

const TABLE: &str = "net.topology.node.switch.mapping.impl=org.apache.hadoop.net.TableMapping \
    net.topology.table.file.name=racks";

fn excluded(lists: &HostLists) -> Vec<String> {
    lists.exclude.iter().map(|(host, timeout)| format!("{host} {timeout:?}")).collect()
}

#[test]
fn plain_lists_are_words_with_comments() {
    let folder = Folder::new("");
    let site = folder.site();
    assert_eq!(site.host_lists(None).unwrap().include.len(), 0);

    folder.xml("yarn-site.xml", "rm.nodes.include-path=in rm.nodes.exclude-path=out");
    folder.write("in", "\u{feff}n1\tN2 #n3 n4\r\n\r\n# old\rn5");
    folder.write("out", "n1\nn2:8041\n");
    let lists = site.host_lists(None).unwrap();
    let included: Vec<_> = lists.include.iter().map(ToString::to_string).collect();
    assert_eq!(included, ["n1", "n2", "n5"]);
    assert_eq!(excluded(&lists), ["n1 Some(0)", "n2:8041 Some(0)"]);
}

#[test]
fn a_hosts_own_timeout_counts_only_when_draining() {
    let folder = Folder::new(
        "rm.nodes.exclude-path=out.XML rm.nodemanager-graceful-decommission-timeout-secs=7",
    );
    let site = folder.site();
    folder.write(
        "out.XML",
        "<hosts><host><name>a</name></host>
         <host><name> b, c </name><timeout> 60 </timeout></host>
         <host><name>d</name><timeout>-1</timeout></host></hosts>",
    );
    for (graceful, others) in [(None, Some(7_000)), (Some(5), Some(5)), (Some(u64::MAX), None)] {
        let lists = site.host_lists(Some(graceful)).unwrap();
        let a = format!("a {others:?}");
        assert_eq!(excluded(&lists), [&a, "b Some(60000)", "c Some(60000)", "d None"]);
        assert_eq!(lists.drain_timeout_ms, others);
    }
    let lists = site.host_lists(None).unwrap();
    assert_eq!(excluded(&lists), ["a Some(0)", "b Some(0)", "c Some(0)", "d Some(0)"]);
    assert_eq!(lists.drain_timeout_ms, Some(0));

    for empty in ["\n", "<hosts/>"] {
        folder.write("out.XML", empty);
        assert!(site.host_lists(None).unwrap().exclude.is_empty());
    }
}

#[test]
fn a_faulty_list_is_refused_with_its_line() {
    for (name, text, expected) in [
        ("out", Some("n1\nn2,n3"), "line 2: 'n2,n3' is not a host"),
        ("out", None, "cannot read"),
        ("out.xml", Some("<hosts>\n<host/></hosts>"), "line 2: a <host> has no <name>"),
        ("out.xml", Some("<hosts><node>n1</node></hosts>"), "no text here is in a <host><name>"),
        ("out.xml", Some("<host><name>a</name><timeout>1h</timeout></host>"), "<timeout> is not"),
        ("out.xml", Some("n1\n"), "line 1"),
    ] {
        let folder = Folder::new(&format!("rm.nodes.exclude-path={name}"));
        text.inspect(|text| folder.write(name, text));
        let error = folder.site().host_lists(None).unwrap_err().to_string();
        assert!(error.contains(name) && error.contains(expected), "{error}");
    }
}

#[test]
fn a_new_cluster_is_warned_of_a_missing_list_and_keeps_the_other() {
    let folder = Folder::new("rm.nodes.include-path=in rm.nodes.exclude-path=out");
    folder.write("in", "n1");
    let (lists, warnings) = folder.site().first_host_lists().unwrap();
    assert_eq!((lists.include.len(), lists.exclude.len(), warnings.len()), (1, 0, 1));
    assert!(warnings[0].key.ends_with("exclude-path"), "{warnings:?}");
}

#[test]
fn a_nodemanager_must_be_as_new_as_the_site_demands() {
    for (oldest, admitted, refused) in [
        ("3.3.0", "3.3", "3.2.4"),
        ("2.10.1", "2.10.1-amzn-4", "2.9.2"),
        ("EqualToRM", "3.5.0", "3.4.1"),
        ("2", "3.1.1.3.1.4.0-315", ""),
    ] {
        let site = Folder::new(&format!("rm.nodemanager.minimum.version={oldest}")).site();
        let is_admitted = |version| site.admission.check_version(version, "3.4.2").is_ok();
        assert!(is_admitted(admitted) && !is_admitted(refused), "{oldest}");
    }
    assert_eq!(Folder::new("").site().admission.check_version("", "3.4.2"), Ok(()));
}

#[test]
fn racks_come_from_a_table_or_a_script() {
    assert_eq!(Folder::new("").site().topology(), Topology::Flat);

    let folder = Folder::new(TABLE);
    folder.write("racks", "# host rack\r\nN1\t/r1\r\n\r\n 192.0.2.7  /dc/R2 # new\r\n");
    let racks = [("n1", "/r1"), ("192.0.2.7", "/dc/R2")].map(|(h, r)| (h.into(), r.into()));
    assert_eq!(folder.site().topology(), Topology::Table(racks.into()));

    for key in ["net.topology.script.file.name", "topology.script.file.name"] {
        let folder = Folder::new(&format!("{key}=racks.sh"));
        folder.refused(key, "there is no file");
        folder.write("racks.sh", "");
        assert_eq!(folder.site().topology(), Topology::Script(folder.0.path().join("racks.sh")));
    }
}

#[test]
fn a_faulty_table_is_refused_with_its_line() {
    let folder = Folder::new(TABLE);
    let key = "net.topology.table.file.name";
    folder.refused(key, "cannot read");
    for (text, expected) in
        [("n1 /r1\nn2", "line 2: 'n2' is not a host and a rack"), ("n1 r1", "'r1' is not a rack")]
    {
        folder.write("racks", text);
        folder.refused(key, expected);
    }
}

#[test]
fn a_log_server_that_is_no_address_is_passed_over_and_stops_nothing() {
    let server = |url| Folder::new(&format!("yarn.log.server.url={url}")).site().web.log_server;
    assert_eq!(server("https://history:19890/logs/").unwrap(), "https://history:19890/logs");
    for odd in ["http://${mapreduce.jobhistory.webapp.address}/logs", "javascript:alert(1)"] {
        assert_eq!(server(odd), None, "{odd}");
    }
}
