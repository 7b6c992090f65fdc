use heddle_core::Partition;
use heddle_core::config::{AppOrder, Capacity};

use crate::support::*;

const LEGACY: &str =
    "root.queues=p root.p.capacity=100 root.p.auto-create-child-queue.enabled=true";
const FLEXIBLE: &str =
    "root.queues=p root.p.capacity=1w root.p.auto-queue-creation-v2.enabled=true";

/// Spells out `V2`.
fn v2(keys: &str) -> String {
    keys.replace("V2", "auto-queue-creation-v2")
}

#[test]
fn a_legacy_parent_has_a_leaf_template_and_no_declared_children() {
    let keys = "root.p.leaf-queue-template.capacity=25 root.p.auto-create-child-queue.max-queues=4 \
                root.p.maximum-allocation-mb=2048 queue-mappings=u:%user:p.%user,u:ann:p.new";
    assert!(report(LEGACY, keys).leaf_queues.is_empty());
    let config = clean(LEGACY, keys);
    let creation = queue(&config, "p").auto_create.as_ref().unwrap();
    assert_eq!((creation.flexible, creation.max_queues, creation.idle_expiry_ms), (false, 4, None));
    assert_eq!(
        creation.leaf.capacity_in(&Partition::DEFAULT),
        Some(Capacity::Share(number("0.25")))
    );
    assert_eq!(creation.leaf.maximum_allocation.memory_mb(), 2048);
    assert!(creation.parent.is_none());

    let switch = "root.p.auto-create-child-queue.enabled";
    refused(NESTED, &format!("{switch}=true"), switch, "declared queues");
    let capacity = "root.p.leaf-queue-template.capacity";
    refused(LEGACY, &format!("{capacity}=[memory=1024]"), capacity, "both levels");
    warned(NESTED, &format!("{capacity}=5"), capacity, "creates no queues");
}

#[test]
fn flexible_queues_have_their_own_defaults() {
    let config = clean(FLEXIBLE, "root.p.L.x.capacity=1w");
    let creation = queue(&config, "p").auto_create.as_ref().unwrap();
    assert_eq!((creation.max_queues, creation.idle_expiry_ms), (1_000, Some(300_000)));
    let second_level = &creation.parent.as_ref().unwrap().auto_create.as_ref().unwrap();
    assert!(second_level.parent.is_none());
    for leaf in [&creation.leaf, &second_level.leaf] {
        assert_eq!((leaf.user_limit_factor, leaf.am_fraction), (None, number("1")));
        for partition in [Partition::DEFAULT, label("x")] {
            assert_eq!(leaf.capacity_in(&partition), Some(Capacity::Weight(number("1"))));
        }
    }
}

#[test]
fn the_most_specific_template_wins() {
    let keys = v2("root.p.V2.template.capacity=2w root.p.V2.leaf-template.capacity=3w \
                   root.*.V2.template.priority=4 root.p.*.V2.leaf-template.ordering-policy=fair \
                   root.p.V2.template.V2.queue-auto-removal.enable=false V2.queue-expiration-time=60");
    let config = clean(FLEXIBLE, &keys);
    let creation = queue(&config, "p").auto_create.as_ref().unwrap();
    let parent = creation.parent.as_ref().unwrap();
    let second_level = parent.auto_create.as_ref().unwrap();
    let weights =
        [&creation.leaf, parent, &second_level.leaf].map(|q| q.capacity_in(&Partition::DEFAULT));
    assert_eq!(weights, ["3", "2", "1"].map(|weight| Some(Capacity::Weight(number(weight)))));
    assert_eq!((creation.leaf.priority, creation.leaf.app_order), (4, AppOrder::Fifo));
    assert_eq!(second_level.leaf.app_order, AppOrder::Fair { size_based_weight: false });
    assert_eq!((creation.idle_expiry_ms, second_level.idle_expiry_ms), (None, Some(60_000)));
}

#[test]
fn flexible_creation_needs_weights_and_can_be_kept_to_one_level() {
    let switch = v2("root.p.V2.enabled");
    let config = warned(NESTED, &format!("{switch}=true"), &switch, "do not use weights");
    assert!(queue(&config, "p").auto_create.is_none());
    let capacity = v2("root.p.V2.leaf-template.capacity");
    refused(FLEXIBLE, &format!("{capacity}=50"), &capacity, "share by weight");
    let config = clean(FLEXIBLE, &v2("root.p.V2.maximum-queue-depth=1"));
    assert!(queue(&config, "p").auto_create.as_ref().unwrap().parent.is_none());
}
