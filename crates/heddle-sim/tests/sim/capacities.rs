//! From configured capacities to containers, under both calculators.

use heddle_core::RefusalKind;

use crate::support::*;

#[test]
fn busy_queues_divide_new_room_as_their_capacities_do() {
    let forms = [
        "root.a.capacity=75; root.b.capacity=25",
        "root.a.capacity=3w; root.b.capacity=1w",
        "root.a.capacity=[memory=12288,vcores=12]; root.b.capacity=[memory=4096,vcores=4]",
    ];
    for form in forms {
        let mut c = Cluster::new(&format!("{HALVES} {form}"));
        let (a, b) = (c.job("ann", "a", tasks(99, 1)), c.job("bob", "b", tasks(99, 1)));
        c.add(node("n1", 16));
        assert_eq!([c.count(a), c.count(b)], [12, 4], "{form}");
    }
}

#[test]
fn percentages_and_weights_alternate_between_levels() {
    let mut c = Cluster::new(&format!(
        "{HALVES} root.a.queues=a1,a2; root.a.a1.capacity=1w; root.a.a2.capacity=4w"
    ));
    c.add(node("n1", 20));
    assert_eq!(["a1", "a2", "b"].map(|queue| c.guaranteed_gb(queue, "")), [2, 8, 10]);
}

#[test]
fn a_share_is_exact_where_floats_would_lose_a_container() {
    let mut c = Cluster::new(&format!("{HALVES} root.a.maximum-capacity=70"));
    c.add(node("n1", 10));
    let app = c.job("ann", "a", tasks(99, 1));
    assert_eq!(c.count(app), 7);
}

#[test]
fn an_absolute_maximum_holds_as_the_cluster_grows() {
    let mut c = Cluster::new(&format!(
        "{HALVES} root.a.capacity=[memory=2048,vcores=2]; root.b.capacity=[memory=2048,vcores=2];
         root.a.maximum-capacity=[memory=6144,vcores=6]"
    ));
    c.add(node("n1", 4));
    let app = c.job("ann", "a", tasks(99, 1));
    assert_eq!(c.count(app), 4);
    c.add(node("n2", 60));
    assert_eq!((c.count(app), c.guaranteed_gb("a", "")), (6, 2));
}

#[test]
fn siblings_share_their_parents_maximum() {
    let mut c = Cluster::new(&format!(
        "{HALVES} root.a.maximum-capacity=50;
         root.a.queues=a1,a2; root.a.a1.capacity=50; root.a.a2.capacity=50"
    ));
    c.add(node("n1", 16));
    let (first, second) = (c.job("ann", "a1", tasks(6, 1)), c.job("bob", "a2", tasks(6, 1)));
    assert_eq!([c.count(first), c.count(second)], [6, 2]);
}

#[test]
fn a_queue_without_a_guarantee_gets_only_what_others_leave() {
    let mut c = Cluster::new(&format!(
        "{HALVES} root.a.capacity=0; root.b.capacity=100; root.a.maximum-applications=9"
    ));
    let (a, b) = (c.job("ann", "a", tasks(99, 1)), c.job("bob", "b", tasks(6, 1)));
    c.add(node("n1", 8));
    assert_eq!([c.count(a), c.count(b)], [2, 6]);
}

#[test]
fn a_label_without_capacities_is_shared_as_the_default_partition_is() {
    let mut c = Cluster::new(
        "root.queues=a,b,c; root.a.capacity=10; root.b.capacity=30; root.c.capacity=60;
         root.c.accessible-node-labels=",
    );
    c.add_in("x", node("n1", 16));
    assert_eq!(["a", "b", "c"].map(|queue| c.guaranteed_gb(queue, "x")), [4, 12, 0]);
    c.set("heddle.labels.inherit-capacity=false");
    assert_eq!(["a", "b", "root"].map(|queue| c.guaranteed_gb(queue, "x")), [0, 0, 16]);
}

#[test]
fn only_the_dominant_calculator_counts_vcores() {
    for (config, placed) in [("", 8), (DOMINANT, 2)] {
        let mut c = Cluster::new(config);
        c.add(node("n1", 8));
        let app = c.job("ann", "default", tasks(99, 1).vcores(4));
        assert_eq!(c.count(app), placed);
    }
}

/// The worked example of the DRF paper, with its 9 CPUs and 18 GB.
#[test]
fn queues_with_different_needs_get_equal_dominant_shares() {
    let mut c = Cluster::new(&format!("{HALVES} {DOMINANT}"));
    let a = c.job("ann", "a", tasks(99, 4).vcores(1));
    let b = c.job("bob", "b", tasks(99, 1).vcores(3));
    let mut spec = node("n1", 18);
    spec.capacity.vcores = 9;
    c.add(spec);
    assert_eq!([c.count(a), c.count(b)], [3, 2]);
}

#[test]
fn gpus_are_fitted_and_capped_like_any_resource() {
    let mut c = Cluster::new(&format!("{HALVES} {DOMINANT} root.a.maximum-capacity=75"));
    c.add(node("plain", 64));
    c.add(gpu_node("gpu", 64, 8));
    let app = c.job("ann", "a", tasks(99, 1).gpus(2));
    assert_eq!(c.hosts(app), ["gpu"; 3]);
}

#[test]
fn small_gpu_asks_are_packed_so_that_a_large_one_still_fits() {
    let mut c = Cluster::new(DOMINANT);
    c.add(gpu_node("n1", 64, 4));
    c.add(gpu_node("n2", 64, 4));
    let small = c.job("ann", "default", tasks(3, 1).gpus(1));
    let large = c.job("ann", "default", tasks(1, 1).gpus(4));
    assert_eq!((c.hosts(small), c.hosts(large)), (vec!["n1"; 3], vec!["n2"]));
}

#[test]
fn a_named_resource_is_refused_unless_it_would_be_counted() {
    for (config, remedy) in
        [("", "yarn.resource-types"), ("yarn.resource-types=yarn.io/gpu", "resource-calculator")]
    {
        let mut c = Cluster::new(config);
        let app = c.unmanaged("ann", "default");
        assert_has(&c.try_ask(app, 1, tasks(1, 1).gpus(1)).unwrap_err().message, remedy);
    }
}

#[test]
fn a_queue_can_lower_the_maximum_allocation() {
    let mut c = Cluster::new(&format!("{HALVES} root.a.maximum-allocation-mb=2048"));
    let (a, b) = (c.unmanaged("ann", "a"), c.unmanaged("bob", "b"));
    assert_eq!(c.try_ask(a, 1, tasks(1, 3)).unwrap_err().kind, RefusalKind::Invalid);
    assert_eq!(c.try_ask(b, 1, tasks(1, 3)), Ok(()));
}

#[test]
fn an_ask_that_its_leaf_has_no_room_for_holds_up_smaller_ones() {
    let mut c = Cluster::new(&format!("{HALVES} root.a.maximum-capacity=50"));
    c.add(node("n1", 16));
    let large = c.job("ann", "a", tasks(2, 6));
    let small = c.job("ann", "a", tasks(1, 1));
    assert_eq!([c.count(large), c.count(small)], [1, 0]);
}

#[test]
fn an_ask_that_no_node_could_hold_holds_up_nothing() {
    let mut c = Cluster::new("");
    c.add(node("n1", 8));
    let huge = c.job("ann", "default", tasks(1, 16));
    let small = c.job("ann", "default", tasks(8, 1));
    assert_eq!([c.count(huge), c.count(small)], [0, 8]);
}

#[test]
fn room_kept_for_a_blocked_ask_is_counted_once_however_deep_its_queue() {
    let mut c = Cluster::new(&format!(
        "{HALVES} {DOMINANT} root.a.queues=a1,a2; root.a.a1.capacity=50; root.a.a2.capacity=50"
    ));
    c.add(gpu_node("n1", 16, 1));
    c.job("bob", "b", tasks(1, 1).gpus(1));
    c.job("ann", "a1", tasks(1, 4).gpus(1));
    let plain = c.job("cat", "a2", tasks(99, 1));
    assert_eq!(c.count(plain), 16 - 1 - 4);
}

#[test]
fn a_user_whose_second_am_waits_counts_among_those_who_ask() {
    let mut c = Cluster::new("minimum-user-limit-percent=50; maximum-am-resource-percent=0.1");
    c.add(node("n1", 20));
    let bobs = c.unmanaged("bob", "default");
    c.managed("ann", "default", am(1));
    c.managed("ann", "default", am(1));
    c.ask(bobs, 1, tasks(99, 1));
    assert_eq!(c.count(bobs), 11);
}

#[test]
fn the_dominant_calculator_rounds_an_am_limit_up() {
    let mut c = Cluster::new(&format!("{DOMINANT} maximum-am-resource-percent=0.11"));
    c.add(node("n1", 10));
    let apps = [(); 3].map(|()| c.managed("ann", "default", am(1)));
    assert_eq!(apps.map(|app| c.am_host(app)), [Some("n1"), Some("n1"), None]);
}
