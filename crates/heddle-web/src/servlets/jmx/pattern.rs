//! The patterns by which JMX chooses beans, such as `Hadoop:name=QueueMetrics,q0=root,*`.

use std::collections::BTreeMap;

use heddle_core::Refusal;
use heddle_core::bounds::quote;
use regex_lite::Regex;

pub(super) const DOMAIN: &str = "Hadoop";
pub(super) const SERVICE: &str = "ResourceManager";
const PATTERN_BYTES: usize = 2048;

pub(super) struct Pattern {
    domain: Regex,
    keys: BTreeMap<String, Regex>,
    /// Whether a bean may have keys that the pattern does not name.
    is_open: bool,
}

impl Pattern {
    pub(super) fn parse(text: &str) -> Result<Self, Refusal> {
        let invalid = || Refusal::invalid(format!("{} is not a pattern of beans", quote(text)));
        let parts = text.split_once(':').filter(|_| text.len() <= PATTERN_BYTES);
        let (domain, properties) = parts.ok_or_else(invalid)?;
        let domain = wildcards(domain).ok_or_else(invalid)?;
        let mut pattern = Self { domain, keys: BTreeMap::new(), is_open: false };
        for property in properties.split(',') {
            if property == "*" {
                pattern.is_open = true;
                continue;
            }
            let (key, value) = property.split_once('=').ok_or_else(invalid)?;
            if pattern.keys.insert(key.into(), wildcards(value).ok_or_else(invalid)?).is_some() {
                return Err(invalid());
            }
        }
        Ok(pattern)
    }

    /// Whether the pattern could match a bean of this kind, whatever keys follow its name.
    pub(super) fn may_match(&self, kind: &str) -> bool {
        let admits = |key: &str, value| self.keys.get(key).is_none_or(|it| it.is_match(value));
        self.domain.is_match(DOMAIN) && admits("service", SERVICE) && admits("name", kind)
    }

    /// `name` is what follows `name=`, as in `QueueMetrics,q0=root`. The order of keys is free.
    pub(super) fn matches(&self, name: &str) -> bool {
        let mut parts = name.split(',');
        let fixed = [("service", SERVICE), ("name", parts.next().unwrap_or_default())];
        let keys = fixed.into_iter().chain(parts.filter_map(|part| part.split_once('=')));
        let mut named = 0;
        for (key, value) in keys {
            match self.keys.get(key) {
                Some(pattern) if pattern.is_match(value) => named += 1,
                None if self.is_open => {}
                _ => return false,
            }
        }
        named == self.keys.len() && self.domain.is_match(DOMAIN)
    }
}

/// `*` is any text, and `?` any one character.
fn wildcards(text: &str) -> Option<Regex> {
    let pattern = regex_lite::escape(text).replace(r"\*", ".*").replace(r"\?", ".");
    Regex::new(&format!("^{pattern}$")).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_match_in_any_order_and_only_a_star_admits_others() {
        let name = "PartitionQueueMetrics,partition=,q0=root";
        for (text, matches) in [
            ("*:*", true),
            ("Hadoop:q0=root,partition=,name=PartitionQueueMetrics,service=ResourceManager", true),
            ("Had??p:*,name=*Metrics,q0=r*", true),
            ("Hadoop:service=ResourceManager,name=PartitionQueueMetrics*", false),
            ("Hadoop:name=QueueMetrics,*", false),
            ("Hadoop:q1=*,*", false),
            ("Hadoop:q0=r..t,*", false),
            ("java.lang:*", false),
        ] {
            assert_eq!(Pattern::parse(text).unwrap().matches(name), matches, "{text}");
        }
        for text in ["Hadoop", "Hadoop:", "Hadoop:name", "Hadoop:a=1,a=2"] {
            assert!(Pattern::parse(text).is_err(), "{text}");
        }
    }
}
