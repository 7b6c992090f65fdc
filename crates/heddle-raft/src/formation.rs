//! Forming a cluster, joining it, and finding out that one does not belong to it.
//!
//! A replica acts only on the answers to its own greetings, sent to the addresses in its own
//! configuration. Nothing that a stranger sends can make it join or stop.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;

use crate::directory::{Directory, Identity, random_id};
use crate::greeting::incompatibility;
use crate::options::list;
use crate::peer::proto::Greeting;
use crate::replica::Replica;
use crate::runtime::run_blocking;
use crate::types::{ClusterId, DirectoryId};
use crate::{Member, Options};

/// The pause between greetings while fresh, and while checking a directory that has a cluster.
const FRESH_PAUSE: Duration = Duration::from_millis(40);
const MEMBER_PAUSE: Duration = Duration::from_millis(250);

/// A configured member, and its greeting or the reason for there being none.
type Answer = (Member, Result<Greeting, String>);

pub(crate) struct Formation {
    pub(crate) replica: Arc<Replica>,
    pub(crate) directory: Arc<Directory>,
    pub(crate) identity: Identity,
}

impl Formation {
    pub(crate) async fn run(self) {
        let outcome = match self.identity.cluster_id {
            Some(cluster_id) => self.confirm(cluster_id).await,
            None => self.form().await,
        };
        if let Err(cause) = outcome {
            self.replica.failure.raise(cause);
        }
    }

    async fn greet_others(&self) -> Vec<Answer> {
        let Replica { options, links, .. } = &*self.replica;
        let others = options.members.iter().filter(|member| member.name != options.name);
        join_all(others.map(|member| async { (member.clone(), links.greet(member).await) })).await
    }

    async fn form(&self) -> Result<(), String> {
        let Replica { options, consensus, directory_id, .. } = &*self.replica;
        // Everyone else records the cluster's id before taking any entry. So a log without that
        // id is a founder's, which stopped between its two steps and has told nobody.
        let has_founded = consensus.is_initialized().await.map_err(|error| error.to_string())?;
        if has_founded {
            return self.adopt(random_id()).await;
        }
        loop {
            match decide(options, *directory_id, &self.greet_others().await) {
                Step::Found(members) => {
                    let founded = consensus.initialize(members).await;
                    founded.map_err(|error| format!("cannot found the cluster: {error}"))?;
                    return self.adopt(random_id()).await;
                }
                Step::Join(cluster_id) => return self.adopt(cluster_id).await,
                Step::Stop(cause) => return Err(cause),
                Step::Wait(why) if self.is_new_status(&why) => tracing::info!("{why}"),
                Step::Disagree(why) if self.is_new_status(&why) => {
                    tracing::error!("the cluster cannot form: {why}");
                }
                Step::Wait(_) | Step::Disagree(_) => {}
            }
            tokio::time::sleep(FRESH_PAUSE).await;
        }
    }

    fn is_new_status(&self, why: &str) -> bool {
        std::mem::replace(&mut *self.replica.formation_status.lock(), why.into()) != why
    }

    async fn adopt(&self, cluster_id: ClusterId) -> Result<(), String> {
        let identity = Identity { cluster_id: Some(cluster_id), ..self.identity.clone() };
        let directory = self.directory.clone();
        let stored = async { run_blocking(move || directory.store(&identity)).await? };
        stored.await.map_err(|error| format!("cannot write the identity file: {error}"))?;
        self.replica.links.cluster_id.get_or_init(|| cluster_id);
        *self.replica.formation_status.lock() = "waiting for the first leader".into();
        let Identity { name, cluster_name, .. } = &self.identity;
        tracing::info!("{name} is a member of cluster {cluster_name} ({cluster_id:016x})");
        Ok(())
    }

    /// Greets until a majority of the configured members turns out to be of one cluster.
    async fn confirm(&self, ours: ClusterId) -> Result<(), String> {
        let options = &self.replica.options;
        loop {
            let answers = self.greet_others().await;
            let theirs = answers.iter().filter_map(|(_, answer)| answer.as_ref().ok()?.cluster_id);
            match majority(theirs.chain([ours]).collect(), options.members.len()) {
                Some(id) if id == ours => return Ok(()),
                Some(id) => {
                    return Err(format!(
                        "the data directory {} is from another cluster: its cluster id is \
                         {ours:016x}, but a majority of the replicas have {id:016x}",
                        options.data_dir.display()
                    ));
                }
                None => tokio::time::sleep(MEMBER_PAUSE).await,
            }
        }
    }
}

fn majority(ids: Vec<ClusterId>, members: usize) -> Option<ClusterId> {
    ids.iter().copied().find(|id| ids.iter().filter(|other| *other == id).count() > members / 2)
}

/// What a replica that has no cluster does next.
enum Step {
    Found(BTreeMap<DirectoryId, Member>),
    Join(ClusterId),
    Wait(String),
    /// A disagreement also waits, since either side may be the one whose configuration is wrong.
    Disagree(String),
    Stop(String),
}

fn decide(options: &Options, own_id: DirectoryId, answers: &[Answer]) -> Step {
    let greeted = || answers.iter().filter_map(|(to, answer)| Some((to, answer.as_ref().ok()?)));

    let formed = || greeted().filter_map(|(to, it)| judge_formed(options, own_id, to, it));
    if let Some(step) = formed().find(|step| matches!(step, Step::Join(_))).or(formed().next()) {
        return step;
    }
    if options.joins {
        return Step::Wait("waiting for a replica of the running cluster to answer".into());
    }
    if let Some(why) = greeted().find_map(|(to, it)| disagreement(options, to, it)) {
        return Step::Disagree(why);
    }
    let awaited: Vec<_> = answers
        .iter()
        .filter_map(|(Member { name, peer_address, .. }, answer)| match answer {
            Err(cause) => Some(format!("{name} at {peer_address} ({cause})")),
            Ok(it) if it.cluster_id.is_some() => Some(format!("{name} to hear from a leader")),
            Ok(_) => None,
        })
        .collect();
    if !awaited.is_empty() {
        return Step::Wait(format!("waiting for {}", awaited.join(" and ")));
    }

    // With a single founder, there cannot be two clusters of the same members.
    match options.members.first() {
        Some(founder) if founder.name != options.name => {
            Step::Wait(format!("waiting for {} to found the cluster", founder.name))
        }
        own => {
            let others = greeted().map(|(member, it)| (it.directory_id, member.clone()));
            Step::Found(others.chain(own.map(|member| (own_id, member.clone()))).collect())
        }
    }
}

/// `None` unless the greeting is from a member of a cluster that knows its membership.
fn judge_formed(
    options: &Options,
    own_id: DirectoryId,
    to: &Member,
    it: &Greeting,
) -> Option<Step> {
    let cluster_id = it.cluster_id.filter(|_| !it.membership.is_empty())?;
    if let Some(why) = incompatibility(options, to, it) {
        return Some(Step::Stop(why));
    }
    let Options { name, cluster_name, data_dir, .. } = options;
    Some(match it.membership.get(name) {
        Some(&id) if id == own_id => Step::Join(cluster_id),
        Some(_) if options.joins => {
            Step::Wait(format!("waiting for `heddle replica replace {name}`"))
        }
        None if options.joins => Step::Wait(format!("waiting for `heddle replica add {name}`")),
        Some(id) => Step::Stop(format!(
            "the data directory {} was wiped or replaced: cluster {cluster_name} knows {name} by \
             directory id {id:016x}, and a replica that has forgotten its votes may not vote again. \
             Start it with --join, and run `heddle replica replace {name}`",
            data_dir.display()
        )),
        None => Step::Stop(format!(
            "cluster {cluster_name} has already formed, without {name}. Start it with --join, and \
             run `heddle replica add {name}`"
        )),
    })
}

fn disagreement(options: &Options, to: &Member, it: &Greeting) -> Option<String> {
    let theirs = Vec::from_iter(it.configured.iter().map(Member::from));
    incompatibility(options, to, it).or_else(|| {
        if it.name != to.name {
            Some(format!("the replica at {} is {}, not {}", to.peer_address, it.name, to.name))
        } else if theirs != options.members {
            let (name, ours, theirs) = (&options.name, list(&options.members), list(&theirs));
            Some(format!(
                "the member lists differ: {name} has {ours}, but {} has {theirs}",
                it.name
            ))
        } else {
            None
        }
    })
}
