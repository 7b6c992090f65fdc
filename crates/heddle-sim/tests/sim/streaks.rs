//! An ask that takes any node is served several containers at a time, and gets what it would get singly.

use heddle_core::command::{Command, Step};
use heddle_core::model::AskKey;

use crate::support::{Cluster, DOMINANT, node, tasks};

const LEAVES: [&str; 4] = ["root.p.a", "root.p.b", "root.q.c", "root.q.d"];

fn configuration(random: &mut fastrand::Rng) -> String {
    let mut text = "root.queues=p,q; root.p.queues=a,b; root.q.queues=c,d;".to_owned();
    for (first, second) in [("root.p", "root.q"), (LEAVES[0], LEAVES[1]), (LEAVES[2], LEAVES[3])] {
        let share = random.u8(10..=90);
        text += &format!("{first}.capacity={share}; {second}.capacity={};", 100 - share);
        text += &format!("{first}.maximum-capacity={};", random.u8(share..=100));
    }
    for leaf in LEAVES {
        let least = random.choice([20, 50, 100]).unwrap();
        text += &format!("{leaf}.minimum-user-limit-percent={least};");
        text += &format!("{leaf}.user-limit-factor={};", random.u8(1..5));
        text += &format!("{leaf}.user-settings.ann.weight=0.5;");
    }
    text + if random.bool() { DOMINANT } else { "" }
}

/// Every step of a seed's rounds. A blacklist, even of no real host, has an ask served singly.
fn steps(seed: u64, blacklist: &[&str]) -> Vec<Step> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut c = Cluster::logged(&configuration(&mut random));
    for number in 0..12 {
        let mut spec = node(&format!("n{number}"), 32);
        spec.capacity.vcores = 40;
        c.add(spec);
    }
    let apps = Vec::from_iter((0..8).map(|_| {
        c.unmanaged(random.choice(["ann", "bob", "eve"]).unwrap(), random.choice(LEAVES).unwrap())
    }));
    apps.iter().for_each(|app| c.blacklist(*app, blacklist));
    for priority in 1..5 {
        for app in &apps {
            let want = tasks(random.u32(..16), random.u64(1..3)).vcores(random.u64(1..4));
            let key = AskKey { priority, request_id: 0 };
            c.allocate(*app, |call| call.asks.push((key, want.0))).unwrap();
        }
        c.run();
        let app = *random.choice(&apps).unwrap();
        c.complete(app, c.count(app) / 2);
    }
    let proposals = c.take_log().into_iter().flat_map(|entry| entry.proposals);
    let rounds = proposals.filter_map(|proposal| match proposal.command {
        Command::Round(steps) => Some(steps),
        _ => None,
    });
    rounds.flatten().collect()
}

#[test]
fn a_streak_places_what_single_turns_would() {
    let (mut placed, mut in_a_row) = (0, 0);
    for seed in 0..60 {
        let together = steps(seed, &[]);
        assert_eq!(together, steps(seed, &["nowhere"]), "seed {seed}");
        for pair in together.windows(2) {
            if let [Step::Place(first), Step::Place(second)] = pair {
                placed += 1;
                in_a_row += usize::from(first.attempt == second.attempt);
            }
        }
    }
    // The seeds must have both streaks and changes of turn, or the above says little.
    assert!(
        placed > 60 * 50 && (placed / 5..placed / 10 * 9).contains(&in_a_row),
        "{in_a_row} of {placed}"
    );
}
