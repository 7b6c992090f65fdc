//! Seeded random sequences. They keep clear of the differences that `docs/differences.md` lists.

use fastrand::Rng;
use serde_json::{Value, json};

pub(crate) const QUEUES: &str = "yarn.scheduler.capacity.";
/// Hadoop reads these once in a JVM's life, so every sequence has the same.
pub(crate) const GROUPS: &str =
    "ann=etl,ops;bob=staff,ops,etl;cat.lee=web;dan=ops;DAN=etl;xxx=web;yarn=staff";
/// Always an administrator.
pub(crate) const OPERATOR: &str = "yarn";

/// The names that NodeManagers register by. A resolver reads `127.2` as 127.0.0.2, so each has an
/// address that is spelt in another way, and none needs DNS.
const HOSTS: [&str; 4] = ["localhost", "127.2", "127.3", "127.0.0.4"];
const ADDRESSES: [&str; 4] = ["127.0.0.1", "127.0.0.2", "127.0.0.3", "127.0.0.9"];
const USERS: [&str; 9] = [
    "ann",
    "bob",
    "cat.lee",
    "dan",
    "ann@A.COM",
    "bob/host@A.COM",
    "DAN@A.COM",
    "dan@B.COM",
    "ann/host",
];
/// Every name that these make of [`USERS`] is in [`GROUPS`].
const NAME_RULES: [&str; 4] = [
    "",
    r"RULE:[1:$1@$0](.*@\QA.COM\E$)s/@\QA.COM\E$///L RULE:[2:$1] DEFAULT",
    "RULE:[2:$1/$2@$0](bob/.*@A.COM)s/.*/dan/\nRULE:[1:$1]/L",
    r"RULE:[1:$0.$1](B\..*)s/(.)\.COM\.(.*)/$2/ RULE:[1:$1@$0](ann.*) RULE:[1:$1]s/[A-Z]/x/g",
];
/// No fixed queue here goes by a short name that a created queue could make ambiguous.
const TARGETS: [&str; 16] = [
    "root.etl",
    "root.default",
    "teams.ops",
    "teams",
    "nowhere",
    "%user",
    "%primary_group",
    "%secondary_group",
    "root.teams.%primary_group",
    "root.teams.%secondary_group",
    "users.%user",
    "root.users.%primary_group.%user",
    "root.flex.%primary_group.%user",
    "root.flex.%application",
    "%specified",
    "%default",
];
const ASKED: [&str; 9] = [
    "default",
    "default",
    "default",
    "root.default",
    "etl",
    "teams",
    "nowhere",
    "root.users.named",
    "root.flex.a.b",
];
const APP_NAMES: [&str; 2] = ["nightly", "adhoc"];
const LABELS: [&str; 3] = ["x", "y", "bad name"];
const STEPS: usize = 60;

pub(crate) struct Script {
    pub name_rules: &'static str,
    pub steps: Vec<Step>,
}

#[derive(Debug)]
pub(crate) enum Step {
    Register(&'static str),
    Unregister(&'static str),
    /// Each `Refresh…` step changes the files, and then has `by` call the refresh that reads them.
    RefreshNodes {
        include: Vec<&'static str>,
        exclude: Vec<&'static str>,
        graceful: bool,
    },
    RefreshMappings(Vec<(String, String)>),
    RefreshMaxPriority(i32),
    RefreshAdmins(&'static str),
    /// Calls a method that only an administrator may.
    Administer {
        by: &'static str,
    },
    GetGroups(&'static str),
    Submit {
        user: &'static str,
        queue: &'static str,
        name: &'static str,
        priority: i32,
    },
    AddLabel {
        name: &'static str,
        exclusive: bool,
    },
    RemoveLabel(&'static str),
    SetLabel {
        host: &'static str,
        label: &'static str,
    },
}

impl Script {
    pub(crate) fn random(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let name_rules = pick(rng, &NAME_RULES);
        Self { name_rules, steps: (0..STEPS).map(|_| step(rng)).collect() }
    }
}

fn pick(rng: &mut Rng, choices: &[&'static str]) -> &'static str {
    choices[rng.usize(..choices.len())]
}

fn step(rng: &mut Rng) -> Step {
    match rng.u8(..30) {
        0..6 => Step::Register(pick(rng, &HOSTS)),
        6 => Step::Unregister(pick(rng, &HOSTS)),
        7..10 => {
            let mut some = |of_eight| {
                Vec::from_iter(
                    HOSTS.into_iter().chain(ADDRESSES).filter(|_| rng.u8(..8) < of_eight),
                )
            };
            let (include, exclude) = (some(4), some(1));
            let include = if rng.bool() { include } else { Vec::new() };
            Step::RefreshNodes { include, exclude, graceful: rng.bool() }
        }
        10..14 => Step::RefreshMappings(mappings(rng)),
        14 => Step::RefreshMaxPriority(rng.i32(0..6)),
        15 => {
            Step::RefreshAdmins(pick(rng, &["*", "yarn", "yarn,ann", "yarn etl", "yarn,dan web"]))
        }
        16 => Step::Administer { by: pick(rng, &USERS) },
        17 => Step::GetGroups(pick(rng, &USERS)),
        18 => Step::AddLabel { name: pick(rng, &LABELS), exclusive: rng.u8(..4) > 0 },
        19 if rng.bool() => Step::RemoveLabel(pick(rng, &LABELS)),
        19 | 20 => Step::SetLabel { host: pick(rng, &HOSTS), label: pick(rng, &["x", "y", ""]) },
        _ => Step::Submit {
            user: pick(rng, &USERS),
            queue: pick(rng, &ASKED),
            name: pick(rng, &APP_NAMES),
            priority: rng.i32(0..8),
        },
    }
}

fn mappings(rng: &mut Rng) -> Vec<(String, String)> {
    let key = |name| format!("{QUEUES}{name}");
    let mut keys = vec![(key("queue-mappings-override.enable"), rng.bool().to_string())];
    let count = rng.usize(1..5);
    if rng.bool() {
        let rules = Vec::from_iter((0..count).map(|_| json_rule(rng)));
        keys.push((key("mapping-rule-format"), "json".into()));
        keys.push((key("mapping-rule-json"), json!({ "rules": rules }).to_string()));
        return keys;
    }
    let subjects = ["u:%user", "u:ann", "u:cat.lee", "g:ops", "g:etl", "g:%primary_group"];
    let legacy = (0..count).map(|_| format!("{}:{}", pick(rng, &subjects), pick(rng, &TARGETS)));
    keys.push((key("queue-mappings"), Vec::from_iter(legacy).join(",")));
    if rng.bool() {
        let by_name =
            format!("{}:{}", pick(rng, &["nightly", "%application"]), pick(rng, &TARGETS));
        keys.push(("yarn.scheduler.queue-placement-rules.app-name".into(), by_name));
    }
    keys
}

fn json_rule(rng: &mut Rng) -> Value {
    let subjects = ["user *", "user *", "user bob", "group ops", "application nightly"];
    let (kind, matches) = pick(rng, &subjects).split_once(' ').expect("each has two words");
    let policies = [
        "specified",
        "reject",
        "defaultQueue",
        "user",
        "primaryGroup",
        "secondaryGroup",
        "primaryGroupUser",
        "secondaryGroupUser",
        "applicationName",
        "setDefaultQueue",
        "custom",
    ];
    let mut rule = json!({
        "type": kind,
        "matches": matches,
        "policy": pick(rng, &policies),
        "value": pick(rng, &["etl", "root.teams.ops", "root.users.%user", "nowhere"]),
        "customPlacement": pick(rng, &TARGETS),
    });
    let optional = [
        ("parentQueue", json!(pick(rng, &["root", "root.teams", "root.users", "root.flex"]))),
        ("fallbackResult", json!(pick(rng, &["skip", "reject", "placeDefault"]))),
        ("create", json!(rng.bool())),
    ];
    for (field, value) in optional.into_iter().filter(|_| rng.u8(..3) > 0) {
        rule[field] = value;
    }
    rule
}
