//! Groups, proxy users and attempts.

use heddle_core::config::Caller;

use crate::support::{ONE_LEAF, clean, refused};

const OVERRIDES: &str = "hadoop.user.group.static.mapping.overrides";

#[test]
fn static_groups_keep_their_order_whatever_the_spaces() {
    let users = clean(ONE_LEAF, &format!("{OVERRIDES}=ann=ops,~dev;~~bob=;cat;")).settings.users;
    assert_eq!(users.static_groups["ann"], ["ops", "dev"]);
    assert!(users.static_groups["bob"].is_empty() && users.static_groups["cat"].is_empty());
    refused(ONE_LEAF, &format!("{OVERRIDES}=ann=ops,bob=dev"), OVERRIDES, "cannot read");
}

#[test]
fn the_managers_own_proxy_keys_outrank_hadoops() {
    let words = "hadoop.proxyuser.a.b.hosts=* hadoop.proxyuser.a.b.groups=ops \
        yarn.resourcemanager.proxyuser.a.b.hosts=gateway,~10.0.0.0/8";
    let rule = &clean(ONE_LEAF, words).settings.users.proxies["a.b"];
    assert_eq!(rule.hosts, ["gateway", "10.0.0.0/8"]);
    assert!(rule.may_act_as.allows(&Caller { user: "ann".into(), groups: vec!["ops".into()] }));
    assert!(!rule.may_act_as.allows(&Caller::named("ops")));
    let key = "hadoop.proxyuser.hive.hosts";
    refused(ONE_LEAF, &format!("{key}=10.0.0.0/99"), key, "not a network");
}

#[test]
fn the_most_attempts_are_the_default_number_unless_set() {
    let most = |words| clean(ONE_LEAF, words).settings.most_attempts;
    assert_eq!(most("yarn.resourcemanager.am.max-attempts=3"), 3);
    assert_eq!(most("yarn.resourcemanager.am.global.max-attempts=9"), 9);
}
