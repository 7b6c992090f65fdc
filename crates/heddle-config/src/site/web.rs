//! What a folder says of the web port. Like stock, a replica reads these keys only as it starts.

use super::keys::{Keys, manager};
use super::security::has_kerberos;
use crate::check::values::{self, Invalid};

const FILTERS: &str = "hadoop.http.filter.initializers";
const ANONYMOUS_ALLOWED: &str = "hadoop.http.authentication.simple.anonymous.allowed";
const QUEUE_STORE: &str = "yarn.scheduler.configuration.store.class";
const MUTATION_POLICY: &str = "yarn.scheduler.configuration.mutation.acl-policy.class";

/// The servlet filters whose work Heddle does itself. Any other could be what keeps callers out.
#[rustfmt::skip]
const KNOWN_FILTERS: [(&str, Filter); 6] = [
    ("org.apache.hadoop.http.lib.StaticUserWebFilter", Filter::StaticUser),
    ("org.apache.hadoop.security.AuthenticationFilterInitializer", Filter::Names),
    ("org.apache.hadoop.security.authentication.server.ProxyUserAuthenticationFilterInitializer", Filter::NamesAndProxies),
    ("org.apache.hadoop.yarn.server.security.http.RMAuthenticationFilterInitializer", Filter::NamesAndProxies),
    ("org.apache.hadoop.security.HttpCrossOriginFilterInitializer", Filter::CrossOrigin),
    ("org.apache.hadoop.yarn.server.timeline.webapp.CrossOriginFilterInitializer", Filter::CrossOrigin),
];

#[derive(Clone, Copy, PartialEq)]
enum Filter {
    StaticUser,
    Names,
    NamesAndProxies,
    /// This one only lets more pages read, so doing without it opens nothing.
    CrossOrigin,
}

/// `Default` gives stock YARN's values.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WebSettings {
    /// Whether applications may be submitted through the REST API.
    pub takes_submissions: bool,
    /// Whether the console may change anything.
    pub has_ui_actions: bool,
    /// Whether a listing, at any door, leaves out the applications that its reader may not view.
    pub filters_lists: bool,
    /// Whether `user.name` names the caller.
    pub believes_names: bool,
    /// Whether a named caller may ask, with `doAs`, to act as another user.
    pub takes_proxy_users: bool,
    /// Whether a caller who gives no name is served.
    pub allows_anonymous: bool,
    /// Who such a caller is taken for. Without one, that caller may only read.
    pub static_user: Option<String>,
    /// Whether queues are changed through `scheduler-conf`, and not by reading the file again.
    pub has_mutable_queues: bool,
    /// The minutes at which `/jmx` divides the running applications by age, in ascending order.
    pub runtime_buckets: Vec<u32>,
    /// The server that shows aggregated logs, without a final slash.
    pub log_server: Option<String>,
}

impl WebSettings {
    /// Stock's name for a caller who has not given one.
    pub const NOBODY: &str = "dr.who";
}

impl Default for WebSettings {
    fn default() -> Self {
        Self {
            takes_submissions: true,
            has_ui_actions: true,
            filters_lists: false,
            believes_names: true,
            takes_proxy_users: true,
            allows_anonymous: true,
            static_user: Some(Self::NOBODY.into()),
            has_mutable_queues: false,
            runtime_buckets: vec![60, 300, 1440],
            log_server: None,
        }
    }
}

pub(super) fn read(keys: &Keys) -> WebSettings {
    let (stock, filters) = (WebSettings::default(), filters(keys));
    let takes_proxy_users = filters.contains(&Filter::NamesAndProxies);
    let believes_names = takes_proxy_users || filters.contains(&Filter::Names);
    let older_filter_key = keys.reader.flag(&manager("display.per-user-apps"), false);
    WebSettings {
        takes_submissions: keys.reader.flag("yarn.webapp.enable-rest-app-submissions", true),
        has_ui_actions: keys.reader.flag(&manager("webapp.ui-actions.enabled"), true),
        filters_lists: keys.reader.flag("yarn.webapp.filter-entity-list-by-user", older_filter_key),
        believes_names,
        takes_proxy_users,
        allows_anonymous: allows_anonymous(keys, believes_names),
        static_user: Some(static_user(keys)).filter(|_| filters.contains(&Filter::StaticUser)),
        has_mutable_queues: has_mutable_queues(keys),
        runtime_buckets: keys
            .get(&manager("metrics.runtime.buckets"), minutes)
            .unwrap_or(stock.runtime_buckets),
        log_server: log_server(keys),
    }
}

/// The key is NodeManagers' too, and may use variables that only they have. So a value that is no
/// address here only costs the console its links.
fn log_server(keys: &Keys) -> Option<String> {
    let url = keys.reader.get("yarn.log.server.url", |text| Ok(text.to_owned()))?;
    let is_address = ["http://", "https://"].iter().any(|it| url.starts_with(it));
    (is_address && !url.contains("${")).then(|| url.trim_end_matches('/').into())
}

/// Stock adds its own authentication filter only to a list that has nothing but the static user, and
/// only without Kerberos.
fn filters(keys: &Keys) -> Vec<Filter> {
    let known = |class: &str| {
        let found = KNOWN_FILTERS.iter().find(|(name, _)| *name == class);
        found.map(|(_, filter)| *filter).ok_or_else(|| {
            Invalid::new(
                format!("Heddle cannot run {class}, which may be what keeps callers out"),
                "remove it, and guard the web port with SPNEGO, heddle.tls-dir or a gateway",
            )
        })
    };
    let listed: Option<Vec<_>> = keys.get(FILTERS, |text| values::list(text).map(known).collect());
    match listed {
        Some(listed) if listed != [Filter::StaticUser] => listed,
        _ if has_kerberos(keys) => vec![Filter::StaticUser],
        _ => vec![Filter::NamesAndProxies, Filter::StaticUser],
    }
}

/// Hadoop takes any word but `true` for false here.
fn allows_anonymous(keys: &Keys, believes_names: bool) -> bool {
    let is_allowed = keys.text(ANONYMOUS_ALLOWED).is_none_or(|it| it.eq_ignore_ascii_case("true"));
    if !is_allowed && !believes_names {
        let problem = format!("has no effect, since no filter in {FILTERS} asks callers for names");
        keys.reader.warn(ANONYMOUS_ALLOWED, problem, format!("add {}", KNOWN_FILTERS[1].0));
    }
    is_allowed || !believes_names
}

/// HDFS's older key, a user and then groups, outranks the newer one.
fn static_user(keys: &Keys) -> String {
    let newer = keys.text("hadoop.http.staticuser.user");
    let older = keys.text("dfs.web.ugi").and_then(|it| values::list(&it).next().map(String::from));
    older.or(newer).unwrap_or_else(|| WebSettings::NOBODY.into())
}

/// The log stands in for every kind of store.
fn has_mutable_queues(keys: &Keys) -> bool {
    let Some(store) = keys.text(QUEUE_STORE).filter(|it| !it.eq_ignore_ascii_case("file")) else {
        return false;
    };
    if store != "memory" {
        keys.reader.warn(
            QUEUE_STORE,
            "a new cluster starts with capacity-scheduler.xml, and not with what stock has stored",
            "before the move, save stock's /ws/v1/cluster/scheduler-conf as that file",
        );
    }
    let is_default = |class: &String| class.ends_with(".DefaultConfigurationMutationACLPolicy");
    if keys.text(MUTATION_POLICY).is_some_and(|class| !is_default(&class)) {
        let problem = "Heddle lets yarn.admin.acl change every queue, and nobody else";
        keys.reader.error(MUTATION_POLICY, problem, "remove it");
    }
    true
}

fn minutes(text: &str) -> Result<Vec<u32>, Invalid> {
    let mut cuts: Vec<u32> = values::list(text).map(values::positive).collect::<Result<_, _>>()?;
    cuts.sort_unstable();
    cuts.dedup();
    Ok(cuts)
}
