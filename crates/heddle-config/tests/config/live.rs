use heddle_config::{Live, Report, check};

use crate::support::*;

fn change(before: &str, more: &str, labels: &[&str], busy: &[&str]) -> Report {
    let config = &clean(before, "");
    let labels: Vec<_> = labels.iter().map(|name| label(name)).collect();
    let busy_queues = &busy.iter().map(|path| path.to_string()).collect();
    check(source(before, more), Some(Live { config, labels: &labels, busy_queues }))
}

#[test]
fn only_idle_queues_may_be_removed_moved_or_made_parents() {
    let removed = "root.p.queues=a root.p.a.capacity=100";
    let moved = "root.p.queues=a root.p.a.capacity=100 root.queues=p,b";
    let parent_removed = "root.queues=q root.q.capacity=100";
    let made_parent = "root.p.b.queues=c root.p.b.c.capacity=100";
    for (edit, key) in [
        (removed, "root.p.queues"),
        (moved, "root.p.queues"),
        (parent_removed, "root.queues"),
        (made_parent, "root.p.b.queues"),
    ] {
        assert_eq!(change(NESTED, edit, &[], &[]).errors, []);
        only(&change(NESTED, edit, &[], &["root.p.b"]).errors, key, "root.p.b has unfinished");
    }
    assert_eq!(change(NESTED, removed, &[], &["root.p.a"]).errors, []);
}

#[test]
fn a_busy_created_leaf_needs_its_parent_to_keep_creating() {
    let switch = "root.p.auto-queue-creation-v2.enabled";
    let before = format!("root.queues=p root.p.capacity=1w {switch}=true");
    let busy = ["root.p.ann", "root.p.team.bo"];
    assert_eq!(change(&before, "root.p.capacity=2w", &[], &busy).errors, []);
    assert_eq!(change(&before, "root.p.queues=ann root.p.ann.capacity=2w", &[], &busy).errors, []);
    only(
        &change(&before, &format!("{switch}=false"), &[], &busy[..1]).errors,
        switch,
        "root.p.ann",
    );
    let shallow = "root.p.auto-queue-creation-v2.maximum-queue-depth=1";
    only(&change(&before, shallow, &[], &busy).errors, switch, "root.p.team.bo");
}

#[test]
fn a_busy_queues_maximum_allocation_cannot_fall() {
    for key in ["root.a.maximum-allocation-mb", "yarn.scheduler.maximum-allocation-mb"] {
        let lower = format!("{key}=4096");
        only(&change(TWO_LEAVES, &lower, &[], &["root.a"]).errors, key, "<memory:8192, vCores:4>");
        assert_eq!(change(TWO_LEAVES, &lower, &[], &[]).errors, []);
    }
    let new_type = "yarn.resource-types=gpu yarn.resource-types.gpu.maximum-allocation=2";
    assert_eq!(change(TWO_LEAVES, new_type, &[], &["root.a"]).errors, []);
}

#[test]
fn resource_types_keep_their_places() {
    let before = format!("{ONE_LEAF} yarn.resource-types=gpu,fpga");
    let config = change(&before, "yarn.resource-types=tpu,fpga", &[], &[]).config.unwrap();
    assert_eq!(config.settings.resource_types.names(), ["gpu", "fpga", "tpu"]);
}

#[test]
fn the_clusters_labels_are_reviewed_too() {
    let before = format!("{ONE_LEAF} yarn.node-labels.enabled=true");
    assert_eq!(change(&before, "", &["", "x"], &[]).warnings, []);
    only(&change(&before, "root.a.L=~", &["x"], &[]).warnings, "root.a.L", "label x");
    let default = "root.a.default-node-label-expression";
    only(&change(&before, &format!("{default}=y"), &["x"], &[]).warnings, default, "no label y");
    let switch = "yarn.node-labels.enabled";
    only(&change(&before, &format!("{switch}=false"), &["x"], &[]).errors, switch, "has x");
}

#[test]
fn the_kind_of_worker_cannot_change() {
    let key = "heddle.workers";
    only(&change(ONE_LEAF, &format!("{key}=nodemanagers"), &[], &[]).errors, key, "is fixed");
    assert_eq!(change(ONE_LEAF, &format!("{key}=agents"), &[], &[]).errors, []);
}
