//! What a replica says of itself to whoever asks, and what others make of it.

use crate::membership::is_membership_committed;
use crate::peer::proto::{self, Greeting};
use crate::replica::Replica;
use crate::{Digest, Member, Options, PeerReport, ProtocolVersions, Raft, runtime};

impl Raft {
    /// Asks a member, which may be this replica, about itself. Gives up after a second.
    pub async fn ask_peer(&self, member: &Member) -> Result<PeerReport, String> {
        let replica = &self.replica;
        let greeting = match member.name == replica.options.name {
            true => replica.greeting(),
            false => replica.links.greet(member).await?,
        };
        let is_ours = greeting.cluster_id.as_ref() == replica.links.cluster_id.get();
        let digests = greeting.digests.into_iter().filter(|_| is_ours);
        let digests = digests.map(|it| Digest { index: it.index, part: it.part, value: it.value });
        Ok(PeerReport {
            level: greeting.level.try_into().unwrap_or(u8::MAX),
            digests: digests.collect(),
            wall_ms: greeting.wall_ms,
            expects_import: greeting.expects_import,
        })
    }
}

impl Replica {
    /// A peer's greeting if the peer is of this cluster. The members that it names become known peers.
    pub(crate) async fn greet_peer(&self, member: &Member) -> Option<Greeting> {
        let ours = Some(*self.links.cluster_id.get()?);
        let greeting = self.links.greet(member).await.ok().filter(|it| it.cluster_id == ours)?;
        self.heard_of.lock().extend(greeting.members.iter().map(Member::from));
        Some(greeting)
    }

    pub(crate) fn greeting(&self) -> Greeting {
        let options = &self.options;
        let membership = self.metrics(|metrics| metrics.membership_config.clone());
        let digest = |Digest { index, part, value }| proto::Digest { index, part, value };
        Greeting {
            oldest_protocol: options.protocol.oldest,
            newest_protocol: options.protocol.newest,
            cluster_name: options.cluster_name.clone(),
            name: options.name.clone(),
            directory_id: self.directory_id,
            cluster_id: self.links.cluster_id.get().copied(),
            configured: options.members.iter().map(Into::into).collect(),
            membership: membership.nodes().map(|(&id, it)| (it.name.clone(), id)).collect(),
            members: membership.nodes().map(|(_, member)| member.into()).collect(),
            awaits_admission: self.admitted_at.get().is_none(),
            level: options.level.into(),
            leads_committed_membership: self.leads_committed_membership(),
            digests: self.machine.digests().into_iter().map(digest).collect(),
            wall_ms: Some(runtime::wall_ms()),
            expects_import: options.expects_import,
        }
    }

    fn leads_committed_membership(&self) -> bool {
        let silence = self.since_leader_contact();
        self.consensus.is_leader()
            && silence.is_some_and(|it| it < self.options.tuning.in_touch())
            && self.metrics(is_membership_committed)
    }
}

impl From<&Member> for proto::Member {
    fn from(member: &Member) -> Self {
        let Member { name, peer_address, client_address } = member.clone();
        Self { name, peer_address, client_address }
    }
}

impl From<&proto::Member> for Member {
    fn from(member: &proto::Member) -> Self {
        let proto::Member { name, peer_address, client_address } = member.clone();
        Self { name, peer_address, client_address }
    }
}

/// Why the replica that gave this greeting cannot be in one cluster with this replica.
pub(crate) fn incompatibility(options: &Options, to: &Member, it: &Greeting) -> Option<String> {
    let what = match options.protocol.agree_with(ProtocolVersions::of(it)) {
        Err(why) => why,
        Ok(_) if it.cluster_name != options.cluster_name => {
            format!("is of cluster {}, not {}", it.cluster_name, options.cluster_name)
        }
        Ok(_) => return None,
    };
    Some(format!("the replica at {} {what}", to.peer_address))
}
