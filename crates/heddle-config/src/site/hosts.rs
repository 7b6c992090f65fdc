//! The include and exclude files, plain or XML.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::Path;

use heddle_core::yarn::HostLists;
use heddle_core::{NodeTarget, bounds};
use roxmltree::Node;

use super::folder::Folder;
use crate::check::settings::drain_timeout;
use crate::check::values;
use crate::file::read_text;
use crate::xml::{Parser, malformed};
use crate::{FileError, Finding};

pub(super) const KEYS: [&str; 2] =
    ["yarn.resourcemanager.nodes.include-path", "yarn.resourcemanager.nodes.exclude-path"];

/// The graceful decommission timeout in milliseconds; `None` is for ever.
type Timeout = Option<u64>;
/// Each host, with its own timeout if it has one.
type Hosts = BTreeMap<NodeTarget, Option<Timeout>>;

pub(super) fn read(folder: &Folder, graceful: Option<Option<u64>>) -> Result<HostLists, FileError> {
    read_with(folder, graceful, |_, path| read_file(path))
}

pub(super) fn read_first(folder: &Folder) -> Result<(HostLists, Vec<Finding>), FileError> {
    let mut warnings = Vec::new();
    let lists = read_with(folder, None, |key, path| match read_file(path) {
        Err(FileError::Unreadable { cause, .. }) if cause.kind() == ErrorKind::NotFound => {
            let problem = format!("there is no file {}, so it lists no host", path.display());
            warnings.push(Finding::new(key, None, problem, "create it, as -refreshNodes needs it"));
            Ok(Hosts::new())
        }
        read => read,
    });
    Ok((lists?, warnings))
}

fn read_with(
    folder: &Folder,
    graceful: Option<Option<u64>>,
    mut read: impl FnMut(&str, &Path) -> Result<Hosts, FileError>,
) -> Result<HostLists, FileError> {
    let (paths, drain_timeout_ms) = folder.with_keys(|keys| {
        let timeout = match graceful {
            None => Some(0),
            Some(None) => drain_timeout(&keys.reader),
            Some(Some(ms)) => (ms != u64::MAX).then_some(ms),
        };
        (KEYS.map(|key| (key, keys.path(key))), timeout)
    })?;
    let [include, exclude] =
        paths.map(|(key, path)| path.map_or(Ok(Hosts::new()), |path| read(key, &path)));
    let timeout = |own: Option<Timeout>| graceful.and(own).unwrap_or(drain_timeout_ms);
    Ok(HostLists {
        include: include?.into_keys().collect(),
        exclude: exclude?.into_iter().map(|(host, own)| (host, timeout(own))).collect(),
        drain_timeout_ms,
        ..HostLists::default()
    })
}

fn read_file(path: &Path) -> Result<Hosts, FileError> {
    let text = read_text(path)?;
    let is_xml = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("xml"));
    // Emptying the file is the usual way to let every host back in.
    let hosts =
        if is_xml && !text.trim().is_empty() { xml(path, &text) } else { plain(path, &text) }?;
    if hosts.len() > bounds::NODES {
        let cause = std::io::Error::other(format!("it lists over {} hosts", bounds::NODES));
        return Err(FileError::Unreadable { path: path.into(), cause });
    }
    Ok(hosts)
}

/// Parses hosts with white space between them. A word that starts with `#` begins a comment.
fn plain(path: &Path, text: &str) -> Result<Hosts, FileError> {
    let mut hosts = Hosts::new();
    for (line, words) in words_by_line(text) {
        for word in words {
            let refuse = |problem| FileError::Malformed { path: path.into(), line, problem };
            hosts.insert(target(word).map_err(refuse)?, None);
        }
    }
    Ok(hosts)
}

/// Each line's number, and its words before any comment.
pub(super) fn words_by_line(text: &str) -> impl Iterator<Item = (usize, Vec<&str>)> {
    // Java also ends a line at a lone carriage return.
    let lines = (1..).zip(text.lines().flat_map(|line| line.split('\r')));
    lines.map(|(number, line)| {
        (number, line.split_whitespace().take_while(|word| !word.starts_with('#')).collect())
    })
}

/// Parses each `<host><name>a,b</name><timeout>60</timeout></host>`, at any depth.
fn xml(path: &Path, text: &str) -> Result<Hosts, FileError> {
    let document = Parser::default().parse(path, text)?;
    let mut hosts = Hosts::new();
    for host in document.descendants().filter(|node| node.has_tag_name("host")) {
        let refuse = |problem| malformed(path, host, problem);
        let names = field(host, "name").ok_or_else(|| refuse("a <host> has no <name>".into()))?;
        let timeout = field(host, "timeout").map(|text| {
            values::optional_seconds_in_ms(text.trim()).map_err(|invalid| {
                refuse(format!("<timeout> {}: {}", invalid.problem, invalid.fix))
            })
        });
        let timeout = timeout.transpose()?;
        for name in names.split([',', '\n']).map(str::trim).filter(|name| !name.is_empty()) {
            hosts.insert(target(name).map_err(refuse)?, timeout);
        }
    }
    let root = document.root_element();
    if hosts.is_empty() && root.descendants().any(|n| n.is_text() && !is_blank(n)) {
        return Err(malformed(path, root, "no text here is in a <host><name>".into()));
    }
    Ok(hosts)
}

fn field(host: Node, tag: &str) -> Option<String> {
    let element = host.descendants().find(|node| node.has_tag_name(tag))?;
    Some(element.descendants().filter(Node::is_text).filter_map(|node| node.text()).collect())
}

fn is_blank(node: Node) -> bool {
    node.text().is_none_or(|text| text.trim().is_empty())
}

/// Refuses a word that is not a host, which stock would accept and match no node with.
fn target(word: &str) -> Result<NodeTarget, String> {
    word.parse().map_err(|refusal: heddle_core::Refusal| refusal.message)
}
