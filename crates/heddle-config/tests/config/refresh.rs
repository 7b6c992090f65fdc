//! What a refresh keeps of the settings that were made by hand.

use heddle_config::Refresh;
use heddle_core::config::Source;

use crate::support::Folder;

const ACL: &str = "yarn.admin.acl";
const HOLD: &str = "heddle.labels.hold-unlabelled";

fn by_hand(source: &Source, key: &str, value: Option<&str>) -> Source {
    let mut next = source.clone();
    next.override_setting(key, value.map(Into::into));
    next
}

#[test]
fn the_later_of_a_change_by_hand_and_one_in_the_files_wins() {
    let folder = Folder::new(&format!("{ACL}=ann"));
    let site = folder.site();
    let files = site.source().unwrap();
    let changed = by_hand(&by_hand(&files, ACL, None), HOLD, Some("true"));
    assert_eq!(Refresh::Everything.apply(&changed, &files), changed);
    assert_eq!(site.differing_keys(&changed).unwrap(), [""; 0]);
    assert_eq!(by_hand(&by_hand(&changed, ACL, Some("ann")), HOLD, None), files);

    folder.xml("yarn-site.xml", &format!("{ACL}=bob"));
    assert_eq!(site.differing_keys(&changed).unwrap(), [ACL]);
    for refresh in [Refresh::Everything, Refresh::AdminAcl] {
        let refreshed = refresh.apply(&changed, &site.reread(refresh).unwrap());
        assert_eq!(refreshed, by_hand(&site.source().unwrap(), HOLD, Some("true")));
    }
    assert_eq!(Refresh::Groups.apply(&changed, &site.reread(Refresh::Groups).unwrap()), changed);
}

#[test]
fn a_variable_differs_through_the_keys_that_use_it() {
    let folder = Folder::new(&format!("{ACL}=${{boss}} boss=ann"));
    let site = folder.site();
    let founded = site.source().unwrap();
    folder.xml("yarn-site.xml", &format!("{ACL}=${{boss}} boss=bob"));
    assert_eq!(site.differing_keys(&founded).unwrap(), [ACL]);
    let refreshed = Refresh::AdminAcl.apply(&founded, &site.reread(Refresh::AdminAcl).unwrap());
    assert_eq!(site.differing_keys(&refreshed).unwrap(), [""; 0]);
}
