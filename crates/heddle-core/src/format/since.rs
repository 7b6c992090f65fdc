//! Fields and variants that exist only from some format level on.

use std::cell::Cell;
use std::ops::{Deref, DerefMut};

use serde::ser::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::NEWEST_LEVEL;

thread_local! {
    /// The level being read or written. serde's derives have no way to pass a parameter down.
    static LEVEL_IN_USE: Cell<u8> = const { Cell::new(NEWEST_LEVEL) };
}

pub(super) fn level_in_use() -> u8 {
    LEVEL_IN_USE.get()
}

/// Has everything that `work` serialises or deserialises take the layout of `level`.
pub fn at_level<T>(level: u8, work: impl FnOnce() -> T) -> T {
    struct Restore(u8);

    impl Drop for Restore {
        fn drop(&mut self) {
            LEVEL_IN_USE.set(self.0);
        }
    }

    let _restore = Restore(LEVEL_IN_USE.replace(level));
    work()
}

/// A field that was added at format level `LEVEL`.
///
/// Below that level the field takes no bytes and reads as its default. Writing any other value
/// there fails, so no replica can come to hold what another would not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Since<const LEVEL: u8, T>(pub T);

impl<const LEVEL: u8, T: Default> Since<LEVEL, T> {
    /// `value` if a cluster at `level` can hold it, and otherwise the default. This suits a field
    /// that a request can do without.
    pub fn if_at(level: u8, value: T) -> Self {
        Self(if level >= LEVEL { value } else { T::default() })
    }
}

impl<const LEVEL: u8, T> Deref for Since<LEVEL, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<const LEVEL: u8, T> DerefMut for Since<LEVEL, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

impl<const LEVEL: u8, T: Serialize + Default + PartialEq> Serialize for Since<LEVEL, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if LEVEL_IN_USE.get() >= LEVEL {
            self.0.serialize(serializer)
        } else if self.0 == T::default() {
            serializer.serialize_unit()
        } else {
            Needs::<LEVEL>.serialize(serializer)
        }
    }
}

impl<'de, const LEVEL: u8, T: Deserialize<'de> + Default> Deserialize<'de> for Since<LEVEL, T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if LEVEL_IN_USE.get() >= LEVEL {
            T::deserialize(deserializer).map(Self)
        } else {
            <()>::deserialize(deserializer).map(|()| Self::default())
        }
    }
}

/// Marks an enum variant that was added at format level `LEVEL`. The marker takes no bytes, and
/// cannot be written below that level.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Needs<const LEVEL: u8>;

impl<const LEVEL: u8> Serialize for Needs<LEVEL> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if LEVEL_IN_USE.get() < LEVEL {
            return Err(S::Error::custom(format_args!("a value needs format level {LEVEL}")));
        }
        serializer.serialize_unit()
    }
}

impl<'de, const LEVEL: u8> Deserialize<'de> for Needs<LEVEL> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        /// Shows in a traced schema that the variant is no part of the level being traced.
        #[derive(Deserialize)]
        struct LaterLevel;

        if LEVEL_IN_USE.get() < LEVEL {
            LaterLevel::deserialize(deserializer).map(|_| Self)
        } else {
            <()>::deserialize(deserializer).map(|()| Self)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::{decode, encode, lowest_level};

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Grown {
        before: u8,
        added: Since<3, String>,
        after: Kind,
    }

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    enum Kind {
        Old,
        New(Needs<2>),
    }

    fn grown(added: &str, after: Kind) -> Grown {
        Grown { before: 7, added: Since(added.into()), after }
    }

    #[test]
    fn below_its_level_a_field_takes_no_bytes_and_reads_as_the_default() {
        assert_eq!(encode(2, &grown("", Kind::Old)).unwrap(), [7, 0]);
        assert_eq!(decode::<Grown>(2, &mut &[7, 0][..]).unwrap(), grown("", Kind::Old));
    }

    #[test]
    fn from_its_level_on_a_field_is_stored() {
        let bytes = encode(3, &grown("x", Kind::New(Needs))).unwrap();
        assert_eq!(bytes, [7, 1, b'x', 1]);
        assert_eq!(decode::<Grown>(3, &mut &bytes[..]).unwrap(), grown("x", Kind::New(Needs)));
    }

    #[test]
    fn what_a_level_cannot_hold_is_refused_rather_than_dropped() {
        let error = encode(2, &grown("x", Kind::Old)).unwrap_err().to_string();
        assert!(error.contains("needs format level 3"), "{error}");
        let values = [grown("", Kind::Old), grown("", Kind::New(Needs)), grown("x", Kind::Old)];
        assert_eq!(values.map(|value| lowest_level(&value)), [1, 2, 3]);
    }
}
