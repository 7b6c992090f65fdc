//! What the replicas' statuses show when they are read together.

use std::collections::BTreeSet;

use heddle_client::proto::{ReplicaStatus, Role};
use heddle_core::format::{NEWEST_LEVEL, additions};
use heddle_core::units::duration;
use serde_json::{Value, json};

/// A sentence on the replicas whose states differ, if any do.
pub(super) fn differences(views: &[&ReplicaStatus]) -> Option<String> {
    let pairs = views.iter().flat_map(|view| view.differs_from.iter().map(|peer| (&view.id, peer)));
    let pairs = BTreeSet::from_iter(pairs.map(|(one, other)| (one.min(other), one.max(other))));
    let (first, second) = *pairs.first()?;
    let is_in_all = |id: &&String| pairs.iter().all(|(one, other)| one == id || other == id);
    Some(match [first, second].into_iter().find(is_in_all).filter(|_| pairs.len() > 1) {
        Some(odd) => format!(
            "The state of {odd} DIFFERS from the other replicas'. Stop it, keep a copy of its data \
             directory, empty that, and run `heddle replica replace {odd}`."
        ),
        None => {
            let pairs =
                Vec::from_iter(pairs.iter().map(|(one, other)| format!("{one} and {other}")));
            format!("The states of these replicas DIFFER: {}.", pairs.join("; "))
        }
    })
}

/// A sentence on a replica's wall clock, if it is further out than measuring it could explain.
pub(super) fn wrong_clock(view: &ReplicaStatus) -> Option<String> {
    let skew_ms = view.clock_skew_ms.filter(|ms| ms.unsigned_abs() > 2_000)?;
    let (by, way) =
        (duration(skew_ms.unsigned_abs()), if skew_ms > 0 { "ahead of" } else { "behind" });
    Some(format!("The clock of {} is {by} {way} the majority's.", view.id))
}

/// A sentence on a replica that is still forming, though the others have a quorum without it.
pub(super) fn outsider(view: &ReplicaStatus, views: &[&ReplicaStatus]) -> Option<String> {
    let (id, latest) = (&view.id, latest_with_quorum(views)?);
    let is_member = latest.members.iter().any(|member| member.id == *id);
    let step = if is_member { "replace" } else { "add" };
    (view.role() == Role::Forming).then(|| {
        format!("If {id} was started with --join, admit it with `heddle replica {step} {id}`.")
    })
}

fn latest_with_quorum<'a>(views: &[&'a ReplicaStatus]) -> Option<&'a ReplicaStatus> {
    views.iter().copied().filter(|view| view.has_quorum).max_by_key(|view| view.applied_index)
}

/// Whether the format level could be raised, and what the cluster goes without until it is.
pub(super) struct LevelAdvice {
    level: u32,
    /// The newest level that this command, or any replica, knows.
    newest: u32,
    /// Why the level cannot be raised to `newest` now.
    obstacles: Vec<String>,
}

impl LevelAdvice {
    /// `None` until some replica has applied an entry of a founded cluster.
    pub(super) fn of(views: &[&ReplicaStatus]) -> Option<Self> {
        let latest = latest_with_quorum(views)?;
        let newest = views.iter().map(|view| view.newest_level).fold(NEWEST_LEVEL.into(), u32::max);
        let obstacle = |id: &String| match views.iter().find(|view| view.id == *id) {
            None => Some(format!("{id} has not answered")),
            Some(view) => (view.newest_level < newest).then(|| format!("{id} needs an upgrade")),
        };
        let members = latest.members.iter().filter(|_| latest.level < newest);
        let obstacles = members.filter_map(|member| obstacle(&member.id)).collect();
        Some(Self { level: latest.level, newest, obstacles })
    }

    fn missing(&self) -> Vec<&'static str> {
        let levels = (self.level + 1..=self.newest).filter_map(|level| level.try_into().ok());
        levels.flat_map(additions).copied().collect()
    }

    pub(super) fn sentence(&self) -> Option<String> {
        let Self { level, newest, obstacles } = self;
        let missing = match self.missing().join("\n  ") {
            missing if missing.is_empty() => missing,
            missing => format!(" Until then it goes without:\n  {missing}"),
        };
        let step = match obstacles.is_empty() {
            true => format!("Once you will not roll back, run `heddle level raise {newest}`"),
            false => format!("Level {newest} must wait: {}", obstacles.join(", ")),
        };
        (level < newest)
            .then(|| format!("The cluster is at format level {level}. {step}.{missing}"))
    }

    pub(super) fn json(&self) -> Value {
        let can_be_raised = self.level < self.newest && self.obstacles.is_empty();
        json!({
            "level": self.level,
            "can_raise_to": can_be_raised.then_some(self.newest),
            "missing": self.missing(),
            "obstacles": self.obstacles,
        })
    }
}

#[cfg(test)]
mod tests {
    use heddle_client::proto::Member;

    use super::*;

    fn view(id: &str, newest_level: u32, differs_from: &[&str]) -> ReplicaStatus {
        ReplicaStatus {
            id: id.into(),
            has_quorum: true,
            level: 2,
            newest_level,
            members: ["rm1", "rm2", "rm3"]
                .map(|id| Member { id: id.into(), ..Member::default() })
                .into(),
            differs_from: differs_from.iter().map(ToString::to_string).collect(),
            ..ReplicaStatus::default()
        }
    }

    #[test]
    fn the_odd_replica_is_named_only_if_two_others_show_it() {
        let [one, two] = [view("rm1", 3, &["rm2"]), view("rm2", 3, &["rm1", "rm3"])];
        assert!(differences(&[&one, &two]).unwrap().starts_with("The state of rm2 DIFFERS"));
        assert!(differences(&[&one]).unwrap().ends_with("DIFFER: rm1 and rm2."));
        assert_eq!(differences(&[&view("rm1", 3, &[])]), None);
    }

    #[test]
    fn a_replica_that_waits_to_be_admitted_is_told_the_command() {
        let forming = |id| ReplicaStatus {
            role: Role::Forming.into(),
            has_quorum: false,
            ..view(id, 3, &[])
        };
        let (member, emptied, new) = (view("rm1", 3, &[]), forming("rm3"), forming("rm4"));
        let views = [&member, &emptied, &new];
        assert!(outsider(&new, &views).unwrap().ends_with("`heddle replica add rm4`."));
        assert!(outsider(&emptied, &views).unwrap().ends_with("`heddle replica replace rm3`."));
        assert_eq!(outsider(&member, &views), None);
        assert_eq!(outsider(&new, &[&emptied, &new]), None);
    }

    #[test]
    fn a_level_can_be_raised_once_every_member_answers_and_reads_it() {
        let newest = NEWEST_LEVEL.into();
        let [one, two, three] = ["rm1", "rm2", "rm3"].map(|id| view(id, newest, &[]));
        let held_back = LevelAdvice::of(&[&one, &view("rm2", 0, &[])]).unwrap().json();
        assert_eq!(held_back["obstacles"], json!(["rm2 needs an upgrade", "rm3 has not answered"]));
        assert_eq!(held_back["can_raise_to"], Value::Null);
        assert_eq!(LevelAdvice::of(&[&one, &two, &three]).unwrap().json()["can_raise_to"], newest);
        let raised = ReplicaStatus { level: newest, ..one };
        assert_eq!(LevelAdvice::of(&[&raised]).unwrap().sentence(), None);
    }
}
