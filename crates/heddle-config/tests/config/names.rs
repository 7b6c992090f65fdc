//! `hadoop.security.auth_to_local`. `tests/hadoop/test_administration.py` compares with stock.

use heddle_config::NameRules;

use crate::support::Folder;

const KEY: &str = "hadoop.security.auth_to_local";

fn shorten(words: &str, name: &str) -> Option<String> {
    Folder::new(words).site().names.short_name(name).ok().map(Into::into)
}

#[test]
fn without_rules_a_principal_is_its_first_part() {
    for name in ["ann", "ann@EXAMPLE.COM", "ann/host@EXAMPLE.COM", "ann/host"] {
        assert_eq!(NameRules::default().short_name(name).unwrap(), "ann");
    }
    assert_eq!(shorten("", "a/b/c").unwrap(), "a/b/c");
    for name in ["ann@A@B", "@A", "ann@", &format!("ann@{}", "A".repeat(1000))] {
        assert_eq!(shorten("", name), None, "{name}");
    }
}

#[test]
fn the_first_rule_that_fits_rewrites_the_name() {
    let rules = [
        r"RULE:[2:$1@$0](rm@.*)s/.*/yarn/",
        r"RULE:[1:$1@$0](.*@\QA.COM\E$)s/@\QA.COM\E$///L",
        r"RULE:[2:$2.$1](.*\.svc)s/\./_/g",
        r"RULE:[1:$1](ext-.*)s/ext-(.*)/$1x\$/",
        r"RULE:[1:$1@$0](raw@.*)",
    ];
    let words = format!("{KEY}={}", rules.join("~"));
    for (name, short) in [
        ("rm/host@B", Some("yarn")),
        ("Ann@A.COM", Some("ann")),
        ("Ann@AxCOM", None),
        ("svc/a.b@B", Some("a_b_svc")),
        ("ext-bob@B", Some("bobx$")),
        ("raw@B", None),
        ("Plain", Some("Plain")),
    ] {
        assert_eq!(shorten(&words, name).as_deref(), short, "{name}");
    }
    for name in ["raw@B", "Ann@AxCOM"] {
        assert_eq!(shorten(&format!("{words} {KEY}.mechanism=MIT"), name).unwrap(), name);
    }
}

#[test]
fn a_rule_that_cannot_be_followed_stops_the_start() {
    for (rules, text) in [
        ("DEFAULT~RULE[1:$1]", "no rule starts at 'RULE[1:$1]'"),
        ("RULE:[1:$2]", "not one of $0 to $1"),
        ("RULE:[1:$1]s/a(?=b)//", "a pattern cannot be read"),
    ] {
        Folder::new(&format!("{KEY}={rules}")).refused(KEY, text);
    }
}
