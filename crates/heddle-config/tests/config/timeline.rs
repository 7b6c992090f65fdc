//! The keys of the timeline service and its publisher.

use heddle_config::{Preflight, TimelineService};
use heddle_core::timeline::ContainerScope::{self, All, Masters};

use crate::support::Folder;

const ON: &str = "ts.enabled=true ts.hostname=history yarn.system-metrics-publisher.enabled=true";

fn folder(words: &str) -> Folder {
    Folder::new(&words.replace("ts.", "yarn.timeline-service."))
}

fn read(words: &str) -> TimelineService {
    folder(words).site().timeline
}

fn scopes(words: &str) -> [Option<ContainerScope>; 2] {
    read(words).settings.publishing.map(|it| it.map(|it| it.containers))
}

#[test]
fn publishing_takes_the_service_and_the_publisher_under_either_name() {
    assert_eq!(scopes(ON), [Some(All), None]);
    assert_eq!(scopes("ts.enabled=true rm.system-metrics-publisher.enabled=true"), scopes(ON));
    assert_eq!(scopes("yarn.system-metrics-publisher.enabled=true"), [None, None]);
    let collectors_only = read("ts.enabled=true ts.version=2.0f").settings;
    assert_eq!((collectors_only.has_collectors, collectors_only.publishing), (true, [None, None]));
}

#[test]
fn each_version_has_its_own_containers() {
    let both = format!("{ON} ts.version=1.0 ts.versions=1.5f,2.0f");
    assert_eq!(scopes(&both), [Some(All), Some(ContainerScope::None)]);
    let emitting = format!("{both} yarn.rm.system-metrics-publisher.emit-container-events=true");
    assert_eq!(scopes(&emitting), [Some(All), Some(All)]);
    let no_tasks = "ts.generic-application-history.save-non-am-container-meta-info=false";
    assert_eq!(scopes(&format!("{emitting} {no_tasks}")), [Some(Masters), Some(Masters)]);
    assert_eq!(folder(&format!("{ON} ts.version=two")).errors().len(), 1);
}

#[test]
fn the_server_comes_from_its_address_or_its_host() {
    let server = |more| read(&format!("{ON} {more}")).server.unwrap().to_string();
    assert_eq!(server(""), "history:8188");
    assert_eq!(server("ts.webapp.address=${ts.hostname}:9"), "history:9");
    assert_eq!(server("ts.webapp.address=[::1]:9"), "[::1]:9");
    assert_eq!(folder(&format!("{ON} ts.webapp.address=a/b:9")).errors().len(), 1);
}

#[test]
fn preflight_honours_the_keys_and_warns_of_a_server_that_would_get_nothing() {
    let preflight = |words: &str| Preflight::of(folder(words).0.path()).unwrap();
    let warned = |words: &str| {
        let keys = preflight(words).warnings.into_iter().map(|warning| warning.key);
        Vec::from_iter(keys.filter(|key| key.contains("timeline") || key.contains("publisher")))
    };
    assert_eq!(warned(ON), [""; 0]);
    for key in ["timeline-service.enabled", "system-metrics-publisher.enabled"] {
        assert!(preflight(ON).honoured.contains(&format!("yarn.{key}")), "{key}");
    }
    let kerberos = warned(&format!("{ON} ts.http-authentication.type=kerberos"));
    assert_eq!(kerberos, ["yarn.timeline-service.http-authentication.type"]);
    let unnamed = "ts.enabled=true rm.system-metrics-publisher.enabled=true \
        ts.webapp.address=${ts.hostname}:8188";
    assert_eq!(warned(unnamed), ["yarn.timeline-service.webapp.address"]);
}
