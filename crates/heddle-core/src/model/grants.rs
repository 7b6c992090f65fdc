use serde::ser::SerializeSeq;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::AskKey;
use crate::format::is_abridged;
use crate::{AttemptId, ContainerId, NodeId, Partition, Resources};

/// A container as its AM and its node hear of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    pub id: ContainerId,
    pub node: NodeId,
    pub partition: Partition,
    pub size: Resources,
    pub key: AskKey,
}

/// A delivery's grants. Every replica keeps each AM's latest, so neighbours share what they have in
/// common. Below level 3 they are stored as a list of [`Grant`].
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Grants(Vec<LikeGrants>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct LikeGrants {
    attempt: AttemptId,
    partition: Partition,
    size: Resources,
    key: AskKey,
    /// Each container's number and node.
    containers: Vec<(u64, NodeId)>,
}

impl Grants {
    pub(crate) fn to_vec(&self) -> Vec<Grant> {
        let mut grants = Vec::with_capacity(self.len());
        grants.extend(self.iter());
        grants
    }

    pub(crate) fn ids(&self) -> impl Iterator<Item = ContainerId> {
        self.0.iter().flat_map(|&LikeGrants { attempt, ref containers, .. }| {
            containers.iter().map(move |&(number, _)| ContainerId { attempt, number })
        })
    }

    fn iter(&self) -> impl Iterator<Item = Grant> {
        self.0.iter().flat_map(|LikeGrants { attempt, partition, size, key, containers }| {
            containers.iter().map(|(number, node)| Grant {
                id: ContainerId { attempt: *attempt, number: *number },
                node: node.clone(),
                partition: partition.clone(),
                size: *size,
                key: *key,
            })
        })
    }

    fn len(&self) -> usize {
        self.0.iter().map(|like| like.containers.len()).sum()
    }
}

impl FromIterator<Grant> for Grants {
    fn from_iter<I: IntoIterator<Item = Grant>>(grants: I) -> Self {
        let mut all = Vec::<LikeGrants>::new();
        for Grant { id: ContainerId { attempt, number }, node, partition, size, key } in grants {
            let is_like = |it: &&mut LikeGrants| {
                (it.attempt, it.key, &it.partition, it.size) == (attempt, key, &partition, size)
            };
            match all.last_mut().filter(is_like) {
                Some(like) => like.containers.push((number, node)),
                None => {
                    let containers = vec![(number, node)];
                    all.push(LikeGrants { attempt, partition, size, key, containers });
                }
            }
        }
        Self(all)
    }
}

impl Serialize for Grants {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if is_abridged() {
            return self.0.serialize(serializer);
        }
        let mut list = serializer.serialize_seq(Some(self.len()))?;
        self.iter().try_for_each(|grant| list.serialize_element(&grant))?;
        list.end()
    }
}

impl<'de> Deserialize<'de> for Grants {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match is_abridged() {
            true => Vec::deserialize(deserializer).map(Self),
            false => Vec::<Grant>::deserialize(deserializer).map(Self::from_iter),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::AppId;
    use crate::format::{decode, encode};

    #[test]
    fn grants_come_back_as_they_were_at_every_level() {
        let mut random = fastrand::Rng::with_seed(3);
        let mut seldom = || u32::from(random.u8(..8) == 0);
        let list = Vec::from_iter((0..500).map(|number| Grant {
            id: ContainerId {
                attempt: AppId { cluster_ms: 1, number: 1 }.attempt(seldom()),
                number,
            },
            node: NodeId { host: format!("node-{number}").into(), port: 8041 },
            partition: ["", "GPU"][seldom() as usize].parse().unwrap(),
            size: Resources::new(1024, seldom().into()),
            key: AskKey { priority: 1, request_id: seldom().into() },
        }));
        let grants = Grants::from_iter(list.clone());
        assert_eq!(grants.to_vec(), list);
        assert!(grants.ids().eq(list.iter().map(|grant| grant.id)));

        let [whole, abridged] = [2, 3].map(|level| encode(level, &grants).unwrap());
        assert_eq!(whole, encode(2, &list).unwrap());
        assert!(abridged.len() < whole.len());
        assert_eq!(decode::<Grants>(2, &mut &whole[..]).unwrap(), grants);
        assert_eq!(decode::<Grants>(3, &mut &abridged[..]).unwrap(), grants);
    }
}
