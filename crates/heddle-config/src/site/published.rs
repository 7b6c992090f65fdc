//! The configuration as `/conf` shows it to anyone: without its secrets.

use std::collections::BTreeSet;

use heddle_core::config::{Properties, Source};
use regex_lite::{Regex, RegexBuilder};

use super::keys::Keys;
use crate::check::values;
use crate::check::variables::{self, Expander};

const SITE_PATTERNS: &str = "hadoop.security.sensitive-config-keys";
/// These keys are hidden whatever the site lists. They include all that stock hides by default.
const SECRET_KEYS: &str = r"secret|passw|passphrase|credential|sensitive-config-keys|oauth|\.sas\.|(username|pass|pwd|token|key|[.-]auth)$|account\.key|encryption\.(key|algorithm)";
/// A password among a command's options, or within a URL.
const SECRET_VALUES: &str = r"(passw\w*|secret\w*|token)\s*=|://[^/\s@]*:[^/\s@]*@";

/// A folder's properties, and the means to tell which are secret. `Default` has no folder.
#[derive(Clone, Default)]
pub struct Published {
    files: Properties,
    site_patterns: Vec<Regex>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PublishedProperty {
    pub key: String,
    /// The value as it was written. `None` for a secret.
    pub written: Option<String>,
    /// The value with its variables filled in, up to the first that is secret or has no value.
    pub expanded: Option<String>,
    /// Whether the value is from the configuration in force, and not from this replica's folder.
    pub is_replicated: bool,
}

impl Published {
    pub(super) fn read(keys: &Keys, files: &Properties) -> Self {
        let pattern = |text: &str| {
            Regex::new(text).unwrap_or_else(|_| {
                let problem = "has a pattern that Heddle cannot read, so /conf hides every value";
                keys.reader.warn(SITE_PATTERNS, problem, "write it without look-around");
                Regex::new("").expect("the empty pattern is valid")
            })
        };
        let listed = keys.text(SITE_PATTERNS).unwrap_or_default();
        Self { files: files.clone(), site_patterns: values::list(&listed).map(pattern).collect() }
    }

    /// Every property, in order of key. The configuration in force outranks the folder.
    pub fn properties(&self, in_force: &Source) -> Vec<PublishedProperty> {
        let mut all = self.files.clone();
        all.extend(in_force.settings.clone());
        all.extend(in_force.queues.clone());
        // The replica's environment is no part of its configuration.
        all.retain(|key, _| !key.starts_with("env."));
        let secrets = self.secret_keys(&all);
        let keys = Vec::from_iter(all.keys().cloned());
        all.retain(|key, _| !secrets.contains(key));

        let expander = Expander::new(&all);
        let property = |key: String| {
            let written = all.get(&key).cloned();
            let expand = |raw: &String| expander.expand(raw).map_or(raw.clone(), |it| it.text);
            PublishedProperty {
                expanded: written.as_ref().map(expand),
                written,
                is_replicated: in_force.settings.contains_key(&key)
                    || in_force.queues.contains_key(&key),
                key,
            }
        };
        keys.into_iter().map(property).collect()
    }

    /// A key that a secret uses as a variable is secret too.
    fn secret_keys(&self, all: &Properties) -> BTreeSet<String> {
        let [secret_key, secret_value] = [SECRET_KEYS, SECRET_VALUES].map(|pattern| {
            RegexBuilder::new(pattern).case_insensitive(true).build().expect("the pattern is valid")
        });
        let is_secret = |key: &str, value: &str| {
            secret_key.is_match(key)
                || secret_value.is_match(value)
                || self.site_patterns.iter().any(|pattern| pattern.is_match(key))
        };
        let secret = all.iter().filter(|(key, value)| is_secret(key, value));
        let mut unvisited = Vec::from_iter(secret.map(|(key, _)| key.as_str()));
        let mut secrets = BTreeSet::new();
        while let Some(key) = unvisited.pop() {
            if secrets.insert(key.to_owned()) {
                unvisited.extend(all.get(key).into_iter().flat_map(|it| variables::names(it)));
            }
        }
        secrets
    }
}

/// The properties hold passwords, so no log line may have them.
impl std::fmt::Debug for Published {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Published").finish_non_exhaustive()
    }
}
