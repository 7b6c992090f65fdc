//! Lists of containers, without a cluster's timestamp in every id.
//!
//! Starts and exits are most of the log, and the timestamp is half of each. From level 3 on, an id
//! holds only the bits in which its timestamp differs from the one before, which are nearly always none.

use std::mem::replace;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::since::level_in_use;
use crate::ContainerId;
use crate::model::Exit;

/// Whether the level in use stores containers in their short forms.
pub(crate) fn is_abridged() -> bool {
    level_in_use() >= 3
}

pub(super) trait OfContainer: Clone {
    fn cluster_ms(&mut self) -> &mut u64;
}

impl OfContainer for ContainerId {
    fn cluster_ms(&mut self) -> &mut u64 {
        &mut self.attempt.app.cluster_ms
    }
}

impl OfContainer for Exit {
    fn cluster_ms(&mut self) -> &mut u64 {
        self.container.cluster_ms()
    }
}

pub(super) fn serialize<T: OfContainer + Serialize, S: Serializer>(
    items: &[T],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    if !is_abridged() {
        return items.serialize(serializer);
    }
    let mut previous = 0;
    serializer.collect_seq(items.iter().cloned().map(|mut item| {
        let own = item.cluster_ms();
        *own ^= replace(&mut previous, *own);
        item
    }))
}

pub(super) fn deserialize<'de, T: OfContainer + Deserialize<'de>, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    let (mut items, mut previous) = (Vec::<T>::deserialize(deserializer)?, 0);
    if is_abridged() {
        for own in items.iter_mut().map(T::cluster_ms) {
            *own ^= previous;
            previous = *own;
        }
    }
    Ok(items)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::AppId;
    use crate::format::{decode, encode};

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct List(#[serde(with = "super")] Vec<ContainerId>);

    #[test]
    fn only_a_change_of_timestamp_takes_room() {
        let (own, inherited) = (1_735_000_000_000, 1_700_000_000_000);
        let list =
            List(Vec::from([own, own, inherited, inherited, inherited, own].map(|cluster_ms| {
                ContainerId { attempt: AppId { cluster_ms, number: 1 }.attempt(1), number: 2 }
            })));
        let [whole, abridged] = [2, 3].map(|level| encode(level, &list).unwrap());
        assert_eq!(whole, encode(2, &list.0).unwrap());
        assert_eq!(whole.len() - abridged.len(), 3 * 8);
        assert_eq!(decode::<List>(2, &mut &whole[..]).unwrap(), list);
        assert_eq!(decode::<List>(3, &mut &abridged[..]).unwrap(), list);
    }
}
