//! Bringing a folder's changes into the configuration in force.
//!
//! A setting can be changed in the files or by hand, with `heddle config set`, and the later change
//! wins: what was set by hand outlasts refreshes until the files change that very key.

use std::collections::BTreeSet;

use heddle_core::config::{Properties, Source};
use serde::{Deserialize, Serialize};

use crate::check::variables::Expander;
use crate::check::{GROUP_KEYS, PROXY_PREFIXES, service_acls};

/// What one of `yarn rmadmin`'s refreshes takes from the files. It travels between replicas.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Refresh {
    /// The queues and every setting.
    Everything,
    AdminAcl,
    Proxies,
    Groups,
    MaxPriority,
    ServiceAcls,
}

impl Refresh {
    pub(super) fn takes(self, key: &str) -> bool {
        match self {
            Self::Everything => true,
            Self::AdminAcl => key == "yarn.admin.acl",
            Self::Proxies => PROXY_PREFIXES.iter().any(|prefix| key.starts_with(prefix)),
            Self::Groups => GROUP_KEYS.contains(&key) || key == "hadoop.security.group.mapping",
            Self::MaxPriority => key == "yarn.cluster.max-application-priority",
            Self::ServiceAcls => service_acls::is_key(key),
        }
    }

    /// What `in_force` becomes when this refresh reads `files`.
    pub fn apply(self, in_force: &Source, files: &Source) -> Source {
        let mut next = in_force.clone();
        if self == Self::Everything && next.queues != files.queues {
            next.queues.clone_from(&files.queues);
            next.file_warnings.clear();
        }
        let Source { settings, overridden, .. } = &mut next;
        overridden.retain(|key, was| !self.takes(key) || files.settings.get(key) == was.as_ref());
        let is_taken = |key: &str| self.takes(key) && !overridden.contains_key(key);
        settings.retain(|key, _| !is_taken(key));
        settings.extend(files.settings.clone().into_iter().filter(|(key, _)| is_taken(key)));
        next
    }
}

/// The keys whose values a refresh from `files` would change.
pub(super) fn differing_keys(in_force: &Source, files: &Source) -> Vec<String> {
    let [before, after] = [in_force, &Refresh::Everything.apply(in_force, files)].map(expanded);
    let keys = BTreeSet::from_iter(before.keys().chain(after.keys()));
    // Any other key is a variable, which counts through the values that use it.
    let is_setting = |key: &str| {
        ["yarn.", "hadoop.", "heddle.", "security."].iter().any(|it| key.starts_with(it))
    };
    let differs = |key: &&String| is_setting(key) && before.get(*key) != after.get(*key);
    keys.into_iter().filter(differs).cloned().collect()
}

fn expanded(source: &Source) -> Properties {
    let mut merged = source.settings.clone();
    merged.extend(source.queues.clone());
    let expander = Expander::new(&merged);
    let expand = |raw: &String| expander.expand(raw).map_or_else(|_| raw.clone(), |it| it.text);
    merged.iter().map(|(key, raw)| (key.clone(), expand(raw))).collect()
}
