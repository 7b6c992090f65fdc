//! Group mappings. Heddle has only the operating system's, which is also Hadoop's default.

use heddle_core::config::{Acl, MappingSubject, QueueMapping, Settings};

use super::reader::Reader;

const MAPPING: &str = "hadoop.security.group.mapping";
const SYSTEM_MAPPINGS: [&str; 3] = [
    "JniBasedUnixGroupsMapping",
    "JniBasedUnixGroupsMappingWithFallback",
    "ShellBasedUnixGroupsMapping",
];

/// HDFS reads the mapping's key too, so it is refused only where something depends on groups.
pub(super) fn refuse_foreign(reader: &Reader, settings: &Settings) {
    let class = reader.get(MAPPING, |class| Ok(class.rsplit('.').next().map(String::from)));
    if let Some(class) = class.flatten()
        && !SYSTEM_MAPPINGS.contains(&class.as_str())
        && let Some(dependant) = dependant(settings)
    {
        let problem = format!("Heddle takes groups from the operating system, for {dependant}");
        let fix = "give the replicas' hosts the groups, as sssd does, and remove it there";
        reader.error(MAPPING, problem, fix);
    }
}

/// Something that would go wrong with other groups.
fn dependant(settings: &Settings) -> Option<&'static str> {
    let names_groups = |acl: &Acl| matches!(acl, Acl::Only { groups, .. } if !groups.is_empty());
    let mut proxies = settings.users.proxies.values();
    let uses = [
        (settings.acls_enabled, "ACLs"),
        (settings.queue_mappings.iter().any(uses_groups), "queue mappings"),
        (names_groups(&settings.admin_acl), "yarn.admin.acl"),
        (proxies.any(|rule| names_groups(&rule.may_act_as)), "proxy users' rules"),
    ];
    uses.into_iter().find_map(|(is_used, what)| is_used.then_some(what))
}

fn uses_groups(mapping: &QueueMapping) -> bool {
    let has_variable =
        |text: &str| text.contains("%primary_group") || text.contains("%secondary_group");
    has_variable(&mapping.target)
        || match &mapping.subject {
            MappingSubject::AnyUser => false,
            MappingSubject::Group(_) => true,
            MappingSubject::User(name) | MappingSubject::Application(_, name) => has_variable(name),
        }
}
