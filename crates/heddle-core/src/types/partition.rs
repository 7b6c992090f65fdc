//! Partition names and the expressions that ask for them.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Name, Refusal, bounds};

/// A label's name, or the default partition, whose name is empty.
#[derive(Clone, Debug, Default, Eq, Serialize, Deserialize)]
pub struct Partition(Name);

// Each container has its partition compared a dozen times. Labels are short, so the call of `memcmp`
// in the derived forms would cost more than the comparison.
impl PartialEq for Partition {
    fn eq(&self, other: &Self) -> bool {
        self.0.len() == other.0.len() && self.cmp(other).is_eq()
    }
}

impl Ord for Partition {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.bytes().cmp(other.0.bytes())
    }
}

impl PartialOrd for Partition {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Partition {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.as_str().hash(hasher);
    }
}

impl Partition {
    pub const DEFAULT: Self = Self(Name::new_static(""));

    pub fn is_default(&self) -> bool {
        self.0.is_empty()
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// As stock YARN prints it; [`Partition::as_str`] gives the name.
impl fmt::Display for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if self.is_default() { "<DEFAULT_PARTITION>" } else { &self.0 })
    }
}

impl FromStr for Partition {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        let name = text.trim();
        let valid = name.len() <= bounds::NAME_BYTES
            && !name.starts_with(['_', '-'])
            && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_' || b == b'-');
        if !valid {
            return Err(Refusal::label(format!(
                "{} is not a label name: use up to 255 letters, digits, '_' and '-', starting \
                 with a letter or digit",
                bounds::quote(name)
            )));
        }
        Ok(Self(name.into()))
    }
}

/// The partitions that an ask accepts, in order of preference: `TASK|CORE`. Never empty.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct LabelExpr(Arc<[Partition]>);

impl LabelExpr {
    pub fn partitions(&self) -> &[Partition] {
        &self.0
    }

    /// The preferred partition: the one under which the ask counts as pending.
    pub fn first(&self) -> &Partition {
        static DEFAULT: Partition = Partition::DEFAULT;
        self.0.first().unwrap_or(&DEFAULT)
    }

    pub fn names(&self, partition: &Partition) -> bool {
        self.0.contains(partition)
    }

    /// Whether the expression names the default partition alone. Only such asks may borrow.
    pub fn is_unlabelled(&self) -> bool {
        self.0.iter().all(Partition::is_default)
    }
}

impl Default for LabelExpr {
    fn default() -> Self {
        Partition::DEFAULT.into()
    }
}

impl From<Partition> for LabelExpr {
    fn from(partition: Partition) -> Self {
        Self([partition].into())
    }
}

/// Prints the expression as users write it, which is empty for the default partition.
impl fmt::Display for LabelExpr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0.iter().map(Partition::as_str).collect::<Vec<_>>().join("|"))
    }
}

impl FromStr for LabelExpr {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        let refuse = |why: &str| {
            Err(Refusal::label(format!("label expression {} {why}", bounds::quote(text))))
        };
        if text.contains("&&") {
            return refuse("asks for two labels at once, but a node has only one");
        }
        let mut partitions = Vec::new();
        for name in text.split('|') {
            let partition: Partition = name.parse()?;
            if partition.is_default() && text.contains('|') {
                return refuse("has an empty choice: put a single '|' between labels");
            }
            if !partitions.contains(&partition) {
                partitions.push(partition);
            }
            if partitions.len() > bounds::LABELS_PER_EXPRESSION {
                return refuse(&format!("names over {} labels", bounds::LABELS_PER_EXPRESSION));
            }
        }
        Ok(Self(partitions.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expressions_are_trimmed_and_keep_their_order() {
        assert_eq!(" TASK | CORE|TASK".parse::<LabelExpr>().unwrap().to_string(), "TASK|CORE");
        assert!(" ".parse::<LabelExpr>().unwrap().is_unlabelled());
        for text in ["a && b", "a||b", "a|", "-a", "a.b", "a b"] {
            assert!(text.parse::<LabelExpr>().is_err(), "{text}");
        }
    }
}
