use std::fs;

use heddle_config::{PropertyFile, read_xml};

/// Reads the first of these files.
fn read_files(files: &[(&str, &[u8])]) -> Result<PropertyFile, String> {
    let directory = tempfile::tempdir().unwrap();
    fs::create_dir(directory.path().join("sub")).unwrap();
    for (name, bytes) in files {
        fs::write(directory.path().join(name), bytes).unwrap();
    }
    read_xml(&directory.path().join(files[0].0)).map_err(|error| error.to_string())
}

fn read(bytes: impl AsRef<[u8]>) -> Result<PropertyFile, String> {
    read_files(&[("main.xml", bytes.as_ref())])
}

fn wrap(body: &str) -> String {
    format!("<configuration xmlns:xi='http://www.w3.org/2001/XInclude'>\n{body}\n</configuration>")
}

fn property(name: &str, value: &str) -> String {
    format!("<property><name>{name}</name><value>{value}</value></property>")
}

fn pairs(file: &PropertyFile) -> Vec<(&str, &str)> {
    file.properties.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect()
}

#[track_caller]
fn assert_refused(result: Result<PropertyFile, String>, text: &str) {
    let error = result.unwrap_err();
    assert!(error.contains(text), "{error}");
}

#[test]
fn the_way_a_file_is_saved_changes_nothing() {
    let body = "<property><!-- é --><name>\r\n  a\r\n</name><value>1<!-- x -->0</value>\
                <description>x</description></property><property name='b' value='${a}'/>";
    let text =
        format!("<?xml version='1.0'?>\r\n<?xml-stylesheet href='c.xsl'?>\r\n{}", wrap(body));
    let with_mark = format!("\u{feff}{text}");
    let utf16: Vec<_> = with_mark.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let latin1: Vec<_> = text.chars().map(|c| c as u8).collect();
    for bytes in [text.into_bytes(), with_mark.into_bytes(), utf16, latin1] {
        let file = read(bytes).unwrap();
        assert_eq!(pairs(&file), [("a", "10"), ("b", "${a}")]);
        assert_eq!(file.warnings, []);
    }
    let latin1_value: Vec<_> = wrap(&property("a", "José")).chars().map(|c| c as u8).collect();
    assert_refused(read(latin1_value), "line 2: this text is not UTF-8");
}

#[test]
fn a_file_is_read_in_the_encoding_that_it_declares() {
    let samples: [(&str, &[u8], &str); 2] =
        [("ISO-8859-1", b"Jos\xe9", "José"), ("GBK", b"\xd1\xd0\xb7\xa2", "研发")];
    for (encoding, bytes, text) in samples {
        let start = format!("<?xml version='1.0' encoding='{encoding}'?><configuration>");
        let file = [start.as_bytes(), b"<property name='a' value='", bytes, b"'/></configuration>"];
        assert_eq!(pairs(&read(file.concat()).unwrap()), [("a", text)]);
    }
}

#[test]
fn a_space_is_a_value_and_nothing_is_not() {
    let file = read(wrap(&(property("a", " ") + &property("b", "")))).unwrap();
    assert_eq!((pairs(&file), file.warnings.len()), (vec![("a", " ")], 0));
}

#[test]
fn the_last_duplicate_wins_unless_it_is_empty_or_follows_a_final_one() {
    let fixed = "<property><name>c</name><value>1</value><final>true</final></property>";
    let others =
        [("a", "1"), ("a", "2"), ("b", "1"), ("b", ""), ("c", "2")].map(|(k, v)| property(k, v));
    let file = read(wrap(&format!("{fixed}{}", others.concat()))).unwrap();
    assert_eq!(pairs(&file), [("a", "2"), ("b", "1"), ("c", "1")]);
    assert_eq!(file.warnings.iter().map(|w| &w.key).collect::<Vec<_>>(), ["a", "b", "c"]);
}

#[test]
fn what_is_skipped_is_warned_of() {
    for (body, subject) in [
        ("<propery/>", "line 2"),
        ("<property><value>1</value></property>", "line 2"),
        ("<property><name>a.b</name></property>", "a.b"),
    ] {
        let file = read(wrap(body)).unwrap();
        assert!(file.properties.is_empty() && file.warnings[0].key.ends_with(subject), "{body}");
    }
}

#[test]
fn includes_are_read_in_place_relative_to_their_own_file() {
    let main = wrap(&format!(
        "<xi:include href='sub/one.xml'/><xi:include href='absent.xml'><xi:fallback>{}</xi:fallback></xi:include>",
        property("c", "3")
    ));
    let one = wrap(&(property("a", "1") + "<xi:include href='two.xml'/>"));
    let two = property("b", "2");
    let files = [("main.xml", &main), ("sub/one.xml", &one), ("sub/two.xml", &two)];
    let file = read_files(&files.map(|(name, text)| (name, text.as_bytes()))).unwrap();
    assert_eq!(pairs(&file), [("a", "1"), ("b", "2"), ("c", "3")]);
}

#[test]
fn an_include_must_be_local_present_and_not_circular() {
    let include = |href: &str| read(wrap(&format!("<xi:include href='{href}'/>")));
    assert_refused(include("hdfs:///queues.xml"), "must name a local file");
    assert_refused(include("absent.xml"), "has no fallback");
    assert_refused(include("sub/../main.xml"), "including itself");
}

#[test]
fn external_entities_are_not_read() {
    let text =
        format!("<!DOCTYPE c [<!ENTITY e SYSTEM 'other.txt'>]>{}", wrap(&property("a", "&e;")));
    assert_refused(read_files(&[("main.xml", text.as_bytes()), ("other.txt", b"1")]), "never read");
}

#[test]
fn a_broken_file_names_its_line() {
    assert_refused(read(wrap("<property>\n<name>a</value>")), "line 3: not well-formed");
    assert_refused(read(wrap(&property("a", "x & y"))), "&amp;");
    assert_refused(read("<hosts/>"), "not <hosts>");
    assert_refused(read(""), "not well-formed");
    assert_refused(read(wrap(&"<property>".repeat(100_000))), "line 3: not well-formed");
    assert_refused(read(vec![b' '; (32 << 20) + 1]), "over 32 MiB");
}

fn with_entities(declarations: &str, body: &str) -> String {
    format!("<!DOCTYPE configuration [{declarations}]>{}", wrap(body))
}

#[test]
fn entities_stand_for_text_and_for_whole_properties() {
    let declarations = format!(
        "<!ENTITY host 'rm1'><!ENTITY\taddress\n\"&host;:8032\"><!ENTITY common '{}'>",
        property("a", "&address;")
    );
    let body = "&common;<property name='b' value='&host; &amp; co'/>";
    let file = read(with_entities(&declarations, body)).unwrap();
    assert_eq!(pairs(&file), [("a", "rm1:8032"), ("b", "rm1 & co")]);

    let many = String::from_iter((0..10_000).map(|n| property(&format!("q{n}"), "&address;")));
    assert_eq!(read(with_entities(&declarations, &many)).unwrap().properties.len(), 10_000);
}

#[test]
fn entities_cannot_expand_a_small_file_into_a_huge_one() {
    let large = format!("<!ENTITY e '{}'>", "x".repeat(100_000));
    let uses = "&e;".repeat(30_000);
    let nested = format!("<!ENTITY g '{}'><!ENTITY f '{}'>", "&f;".repeat(9), "&e;".repeat(9));
    for (declarations, body) in [
        (large.clone(), property("a", &uses)),
        (large.clone(), format!("<property name='a' value='{uses}'/>")),
        (format!("<!-- <!ENTITY e 'small'> -->{large}<!ENTITY e ''>"), property("a", &uses)),
        (format!("{nested}{large}"), property("a", "&g;&g;")),
        (format!("<!ENTITY e '{}'>", "<a/>".repeat(1_000)), uses.clone()),
        (format!("<!ENTITY z ''><!ENTITY e '{}'>", "&z;".repeat(200)), uses.clone()),
    ] {
        assert_refused(read(with_entities(&declarations, &body)), "entities expand to over 8 MiB");
    }
    assert_refused(read(with_entities(&"<!ENTITY e ''>".repeat(1_001), "")), "1000 entities");

    let part = with_entities(&large, &property("a", &"&e;".repeat(50)));
    let included = |times| {
        let main = wrap(&"<xi:include href='part.xml'/>".repeat(times));
        read_files(&[("main.xml", main.as_bytes()), ("part.xml", part.as_bytes())])
    };
    assert_eq!(included(1).unwrap().properties["a"].len(), 5_000_000);
    assert_refused(included(2), "part.xml, line 2: entities expand");
}

#[test]
fn includes_are_bounded_even_when_they_fall_back() {
    let include = "<xi:include href='part.xml'><xi:fallback/></xi:include>";
    let with_part = |times, part: &[u8]| {
        read_files(&[("main.xml", wrap(&include.repeat(times)).as_bytes()), ("part.xml", part)])
    };
    assert_refused(read(wrap(&include.repeat(1_000))), "1000 files");
    assert_refused(with_part(40, wrap(&" ".repeat(1 << 20)).as_bytes()), "over 32 MiB");
    assert_refused(with_part(1, &vec![b' '; (32 << 20) + 1]), "over 32 MiB");
}

#[test]
fn nesting_and_namespaces_are_bounded() {
    let nest = |tag: &str, depth| wrap(&(tag.repeat(depth) + &"</configuration>".repeat(depth)));
    assert!(read(nest("<configuration>", 31)).is_ok());
    for (tag, depth) in [("<configuration>", 32), ("<configuration x='/>'>", 100_000)] {
        assert_refused(read(nest(tag, depth)), "nest over 32 deep");
    }

    let declare = |prefix: usize| format!("<configuration xmlns:n{prefix}='u'/>");
    assert!(read(wrap(&declare(0).repeat(5_000))).is_ok());
    assert_refused(read(wrap(&String::from_iter((0..40).map(declare)))), "32 namespaces");
}

#[test]
fn a_password_that_is_set_twice_is_not_quoted() {
    let twice = ["first-secret", "second-secret"].map(|it| property("ldap.bind.password", it));
    let warnings = read(wrap(&twice.concat())).unwrap().warnings;
    assert_eq!(
        Vec::from_iter(warnings.iter().map(ToString::to_string)),
        ["ldap.bind.password: is set twice. Fix: keep only one entry."]
    );
}
