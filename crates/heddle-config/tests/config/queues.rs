use heddle_core::bounds;
use heddle_core::config::{Acl, AppOrder, Caller, QueueOrder};

use crate::support::*;

#[test]
fn names_are_trimmed_and_may_repeat_under_other_parents() {
    let report = report(NESTED, "root.queues=~p~,a,");
    assert_eq!(report.leaf_queues, ["root.p.a", "root.p.b", "root.a"]);
    assert_eq!(report.errors, []);
    refused(ONE_LEAF, "root.queues=a,a", "root.queues", "listed twice");
    refused(ONE_LEAF, "root.queues=a,b.c", "root.queues", "cannot name a queue");
    refused("", "", "root.queues", "no queues");
}

#[test]
fn the_tree_is_bounded() {
    let chain = |levels: usize| -> String {
        let path = |level| format!("root{}", ".q".repeat(level));
        (1..levels).map(|l| format!("{}.queues=q {}.capacity=100 ", path(l - 1), path(l))).collect()
    };
    clean(&chain(bounds::QUEUE_DEPTH), "");
    let deepest = format!("root{}.queues", ".q".repeat(bounds::QUEUE_DEPTH - 1));
    refused(&chain(bounds::QUEUE_DEPTH + 1), "", &deepest, "at most 16 deep");

    let names: Vec<_> = (0..bounds::QUEUES).map(|n| format!("q{n}")).collect();
    let wide = format!("root.queues={} root.q0.capacity=100", names.join(","));
    let report = report(&wide, "");
    only(&report.errors, "root.queues", "over 10000 queues");
    assert_eq!(report.leaf_queues.len(), bounds::QUEUES - 1);
}

#[test]
fn user_and_application_limits_fall_back_to_the_global_keys_not_the_parent() {
    let config = clean(
        NESTED,
        "maximum-am-resource-percent=0.3 user-limit-factor=2 minimum-user-limit-percent=12.5 \
         global-queue-max-application=50 max-parallel-apps=6 \
         root.p.maximum-am-resource-percent=0.9 root.p.user-limit-factor=9 \
         root.p.b.user-limit-factor=-1 root.p.b.maximum-applications=7 root.p.b.priority=-2",
    );
    let (a, b) = (queue(&config, "p.a"), queue(&config, "p.b"));
    assert_eq!((a.am_fraction, a.user_limit_factor), (number("0.3"), Some(number("2"))));
    assert_eq!((a.minimum_user_limit, a.max_applications), (number("0.125"), Some(50)));
    assert_eq!((b.user_limit_factor, b.max_applications, b.priority), (None, Some(7), -2));
    assert_eq!(b.max_parallel_apps, Some(6));
    warned(NESTED, "maximum-am-resource-percent=50", "maximum-am-resource-percent", "0.2 for 20%");
}

#[test]
fn user_weights_are_inherited_and_bounded_by_the_user_limit() {
    let weights = "minimum-user-limit-percent=25 root.p.user-settings.ann.lee.weight=2 \
                   root.p.a.user-settings.ann.lee.weight=4";
    let config = clean(NESTED, weights);
    assert_eq!(queue(&config, "p.a").user_weight("ann.lee"), number("4"));
    assert_eq!(queue(&config, "p.b").user_weight("ann.lee"), number("2"));
    let key = "root.a.user-settings.ann.weight";
    refused(ONE_LEAF, &format!("{key}=1.5"), key, "minimum user limit of 100%");
}

#[test]
fn leaves_and_parents_have_their_own_ordering_policies() {
    let config = clean(
        NESTED,
        "root.ordering-policy=priority-utilization root.p.a.ordering-policy=fair \
         root.p.a.ordering-policy.fair.enable-size-based-weight=true",
    );
    assert_eq!(queue(&config, "p").queue_order, QueueOrder::PriorityUtilization);
    assert_eq!(queue(&config, "p.a").app_order, AppOrder::Fair { size_based_weight: true });
    assert_eq!(queue(&config, "p.b").app_order, AppOrder::Fifo);
    refused(NESTED, "root.p.ordering-policy=fifo", "root.p.ordering-policy", "parent queue");
    refused(
        NESTED,
        "root.p.a.ordering-policy=utilization",
        "root.p.a.ordering-policy",
        "leaf queue",
    );
}

#[test]
fn state_and_preemption_are_inherited() {
    let config = clean(
        NESTED,
        "root.p.state=stopped root.p.disable_preemption=true root.p.b.disable_preemption=false",
    );
    assert!(queue(&config, "p.a").stopped && !config.root.stopped);
    assert!(!queue(&config, "p.a").preemptable && queue(&config, "p.b").preemptable);
    refused(
        NESTED,
        "root.p.state=STOPPED root.p.a.state=RUNNING",
        "root.p.a.state",
        "stopped parent",
    );
}

#[test]
fn lifetimes() {
    let of = |keys: &str| {
        let config = clean(
            NESTED,
            &keys
                .replace("max=", "maximum-application-lifetime=")
                .replace("def=", "default-application-lifetime="),
        );
        let a = queue(&config, "p.a");
        (a.max_lifetime_ms, a.default_lifetime_ms)
    };
    assert_eq!(of("root.p.max=10 root.p.a.max=-1"), (Some(10_000), Some(10_000)));
    assert_eq!(of("root.p.max=10 root.p.a.max=20"), (Some(20_000), Some(20_000)));
    assert_eq!(of("root.p.max=10 root.p.def=10 root.p.a.max=20"), (Some(20_000), Some(10_000)));
    assert_eq!(of("root.def=30 root.p.a.max=20"), (Some(20_000), Some(20_000)));
    assert_eq!(of("root.p.max=10 root.p.a.max=0"), (None, None));
    let key = "root.p.a.default-application-lifetime";
    refused(NESTED, &format!("root.p.maximum-application-lifetime=5 {key}=6"), key, "of 5 s");
}

#[test]
fn maximum_allocation_is_inherited_and_stays_within_the_clusters() {
    let config = clean(
        NESTED,
        "yarn.resource-types=gpu root.p.maximum-allocation-mb=4096 \
         root.p.b.maximum-allocation=memory=2Gi,vcores=2",
    );
    let of = |path| config.settings.resource_types.name(queue(&config, path).maximum_allocation);
    assert_eq!(
        (of("p.a").memory_mb, of("p.a").vcores, of("p.a").named["gpu"]),
        (4096, 4, u64::MAX)
    );
    assert_eq!(of("p.b").to_string(), "<memory:2048, vCores:2>");
    let key = "root.p.maximum-allocation-vcores";
    refused(NESTED, &format!("{key}=5"), key, "<memory:8192, vCores:4>");
}

#[test]
fn a_space_parts_users_from_groups() {
    let allows = |acl: &str, user: &str, group: &str| {
        let config = clean(ONE_LEAF, &format!("root.a.acl_submit_applications={acl}"));
        queue(&config, "a")
            .submit_acl
            .allows(&Caller { user: user.into(), groups: vec![group.into()] })
    };
    assert!(allows("ann,bo~ops", "bo", "x") && allows("ann,bo~ops", "cy", "ops"));
    assert!(allows("~ops", "cy", "ops") && !allows("~ops", "ops", "x"));
    assert!(allows("~*~", "cy", "x") && !allows("~", "cy", "x"));
    let config = clean(ONE_LEAF, "yarn.acl.enable=true yarn.admin.acl=~");
    assert_eq!(
        (&config.root.admin_acl, &queue(&config, "a").admin_acl),
        (&Acl::Everyone, &Acl::NOBODY)
    );
    assert_eq!((config.settings.acls_enabled, config.settings.admin_acl), (true, Acl::NOBODY));
}

#[test]
fn priority_acls_are_cut_to_the_clusters_maximum() {
    let key = "root.a.acl_application_max_priority";
    let brackets = "[user=ann~max_priority=9~default_priority=2]~[group=ops~max_priority=3]";
    let config =
        clean(ONE_LEAF, &format!("yarn.cluster.max-application-priority=5 {key}={brackets}"));
    let acls = &queue(&config, "a").priority_acls;
    let limits: Vec<_> = acls.iter().map(|acl| (acl.max_priority, acl.default_priority)).collect();
    assert_eq!(limits, [(5, Some(2)), (3, None)]);
    assert!(acls[1].acl.allows(&Caller { user: "bo".into(), groups: vec!["ops".into()] }));
    refused(ONE_LEAF, &format!("{key}=[user=ann]"), key, "no max_priority");
}
