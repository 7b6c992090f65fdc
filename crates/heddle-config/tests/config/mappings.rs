//! Queue mappings in each of Hadoop's formats, and the groups that they rest on.

use crate::support::*;

const GROUPS: &str = "hadoop.security.group.mapping";
const LDAP: &str = "hadoop.security.group.mapping=org.apache.hadoop.security.LdapGroupsMapping";
const BY_NAME: &str = "yarn.scheduler.queue-placement-rules.app-name";

#[test]
fn every_variable_of_hadoops_is_accepted() {
    let words =
        format!("queue-mappings=u:ann:%specified,g:%user:%default {BY_NAME}=etl:%application");
    assert_eq!(clean(NESTED, &words).settings.queue_mappings.len(), 3);
    refused(NESTED, &format!("{BY_NAME}=etl:gone"), BY_NAME, "leads to no queue");
}

#[test]
fn a_faulty_json_rule_is_refused_with_its_place() {
    for (rule, text) in [
        (r#"{"type":"user","matches":"*"}"#, "missing field `policy`"),
        (r#"{"type":"group","matches":"*","policy":"user"}"#, "rule 1 matches every group"),
        (r#"{"type":"user","matches":"*","policy":"custom"}"#, "rule 1 has no customPlacement"),
        (r#"{"type":"user","matches":"*","policy":"user","parentQueue":"x"}"#, "leads to no queue"),
    ] {
        let words = format!(r#"mapping-rule-format=json mapping-rule-json={{"rules":[{rule}]}}"#);
        refused(NESTED, &words, "mapping-rule-json", text);
    }
}

#[test]
fn rules_that_heddle_cannot_follow_are_refused() {
    for (key, value) in [
        ("mapping-rule-json-file", "/etc/rules.json mapping-rule-format=json"),
        ("workflow-priority-mappings", "w:root.p.a:3"),
        ("yarn.scheduler.queue-placement-rules", "user-group,com.example.Rule"),
    ] {
        refused(NESTED, &format!("{key}={value}"), key, "Heddle");
    }
}

#[test]
fn another_group_mapping_is_refused_wherever_groups_count() {
    clean(NESTED, &format!("{LDAP} queue-mappings=u:%user:%user hadoop.proxyuser.hive.groups=*"));
    for (words, text) in [
        ("queue-mappings=g:ops:a", "for queue mappings"),
        ("queue-mappings=u:%user:%primary_group", "for queue mappings"),
        ("yarn.acl.enable=true", "for ACLs"),
        ("yarn.admin.acl=~ops", "for yarn.admin.acl"),
        ("hadoop.proxyuser.hive.groups=ops", "for proxy users"),
    ] {
        refused(NESTED, &format!("{LDAP} {words}"), GROUPS, text);
        clean(
            NESTED,
            &format!("{GROUPS}=org.apache.hadoop.security.ShellBasedUnixGroupsMapping {words}"),
        );
    }
}

#[test]
fn another_group_mapping_stops_the_start_if_the_queue_file_uses_groups() {
    let folder = Folder::new(LDAP);
    folder.site();
    let queues = "cs.root.queues=a cs.root.a.capacity=100 cs.queue-mappings=g:ops:a";
    folder.xml("capacity-scheduler.xml", queues);
    folder.refused(GROUPS, "for queue mappings");
}
