//! Hadoop's XML property files.

mod entities;
mod parser;

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use heddle_core::bounds::quote;
use heddle_core::config::Properties;
use roxmltree::Node;

use self::parser::line_of;
pub(crate) use self::parser::{Parser, malformed};
use crate::fair_scheduler::HOW_TO_CONVERT;
use crate::file::{MAX_BYTES, NOT_UTF8, read_text};
use crate::finding::{Findings, is_secret};
use crate::{FileError, Finding};

const MAX_FILES: usize = 1_000;
const MAX_INCLUDE_DEPTH: usize = 16;

#[derive(Clone, Debug, PartialEq)]
pub struct PropertyFile {
    pub properties: Properties,
    pub warnings: Vec<Finding>,
}

/// Reads a file such as `capacity-scheduler.xml` by Hadoop's rules. `${var}` is left as it is.
pub fn read_xml(path: &Path) -> Result<PropertyFile, FileError> {
    read_xml_layers(&[path.into()])
}

/// Reads several files as if they were one.
pub(crate) fn read_xml_layers(paths: &[PathBuf]) -> Result<PropertyFile, FileError> {
    let mut loader = Loader::default();
    for path in paths {
        loader.load(path, &read_text(path)?)?;
    }
    Ok(PropertyFile { properties: loader.properties, warnings: loader.warnings.into_vec() })
}

#[derive(Default)]
struct Loader {
    parser: Parser,
    properties: Properties,
    finals: BTreeSet<String>,
    warnings: Findings,
    /// The chain of includes that leads to the file being read.
    open_files: Vec<PathBuf>,
    /// Counts the includes that fall back too, since each costs an attempt to read.
    includes: usize,
    bytes_read: usize,
}

impl Loader {
    fn load(&mut self, path: &Path, text: &str) -> Result<(), FileError> {
        let document = self.parser.parse(path, text)?;
        let root = document.root_element();
        let name = root.tag_name().name();
        if name == "allocations" {
            let problem = "<allocations> are the FairScheduler's, and Heddle takes the CapacityScheduler's queues";
            return Err(malformed(path, root, format!("{problem}. Fix: {HOW_TO_CONVERT}")));
        }
        let is_included_property = name == "property" && !self.open_files.is_empty();
        if name != "configuration" && !is_included_property {
            let problem = format!("a Hadoop file starts with <configuration>, not <{name}>");
            return Err(malformed(path, root, problem));
        }
        self.bytes_read += text.len();
        self.open_files.push(identity(path));
        self.element(path, root)?;
        self.open_files.pop();
        Ok(())
    }

    fn element(&mut self, path: &Path, node: Node) -> Result<(), FileError> {
        match node.tag_name().name() {
            "configuration" => self.children(path, node),
            "property" => self.property(path, node),
            "include" => self.include(path, node),
            other => {
                let problem = format!("<{other}> is ignored, with all that it holds");
                self.warn_at(path, node, problem, "write <property>, or remove it");
                Ok(())
            }
        }
    }

    fn children(&mut self, path: &Path, node: Node) -> Result<(), FileError> {
        node.children().filter(Node::is_element).try_for_each(|child| self.element(path, child))
    }

    fn property(&mut self, path: &Path, node: Node) -> Result<(), FileError> {
        let name = field(node, "name").unwrap_or_default();
        let (name, value) = (name.trim(), field(node, "value"));
        if [name, value.as_deref().unwrap_or_default()].iter().any(|t| t.contains('\u{fffd}')) {
            return Err(malformed(path, node, NOT_UTF8.into()));
        }
        if ["name", "value"].iter().any(|tag| elements(node, tag).count() > 1) {
            let problem = "a <property> has several names or values, and only the last counts";
            self.warn_at(path, node, problem.into(), "give each key a <property> of its own");
        }
        if name.is_empty() {
            self.warn_at(path, node, "a <property> has no <name>".into(), "name it or remove it");
        } else {
            if value.is_none() {
                let problem = format!("has no <value> in {}", path.display());
                self.warnings.push(Finding::new(name, None, problem, "give it one or remove it"));
            }
            self.set(name, value.unwrap_or_default());
            if field(node, "final").is_some_and(|text| text.trim() == "true") {
                self.finals.insert(name.into());
            }
        }
        // A forgotten end tag leaves the next property inside this one, where Hadoop still reads it.
        elements(node, "property").try_for_each(|inner| self.property(path, inner))
    }

    /// An empty value sets nothing, which is why a single space is Hadoop's way to say "none".
    fn set(&mut self, name: &str, value: String) {
        let is_final = self.finals.contains(name);
        let problem = match self.properties.get(name) {
            _ if is_final => Some("is ignored, because an earlier entry is final".into()),
            Some(_) if is_secret(name) => Some("is set twice".into()),
            Some(old) if value.is_empty() => {
                Some(format!("is empty, so the earlier value {} stands", quote(old)))
            }
            Some(old) => Some(format!("is set twice, and replaces the earlier {}", quote(old))),
            None => None,
        };
        if let Some(problem) = problem {
            self.warnings.push(Finding::new(name, Some(&value), problem, "keep only one entry"));
        }
        if !is_final && !value.is_empty() {
            self.properties.insert(name.into(), value);
        }
    }

    fn include(&mut self, path: &Path, node: Node) -> Result<(), FileError> {
        let refuse = |problem: String| Err(malformed(path, node, problem));
        let href = node.attribute("href").unwrap_or_default().trim();
        let Some(target) = local_path(href) else {
            return refuse(format!("an include must name a local file, not {}", quote(href)));
        };
        let target = path.with_file_name("").join(target);
        if self.open_files.contains(&identity(&target)) {
            return refuse(format!("{} ends up including itself", target.display()));
        }
        self.includes += 1;
        if self.open_files.len() > MAX_INCLUDE_DEPTH || self.includes >= MAX_FILES {
            return refuse(format!(
                "includes are limited to {MAX_INCLUDE_DEPTH} levels and {MAX_FILES} files"
            ));
        }
        let too_large =
            || refuse(format!("with its includes the file is over {} MiB", MAX_BYTES >> 20));
        match (read_text(&target), elements(node, "fallback").next()) {
            (Ok(text), _) if self.bytes_read + text.len() > MAX_BYTES => too_large(),
            (Err(FileError::Unreadable { cause, .. }), _)
                if cause.kind() == ErrorKind::FileTooLarge =>
            {
                too_large()
            }
            (Ok(text), _) => self.load(&target, &text),
            (Err(_), Some(fallback)) => self.children(path, fallback),
            (Err(error), None) => refuse(format!("{error}, and the include has no fallback")),
        }
    }

    fn warn_at(&mut self, path: &Path, node: Node, problem: String, fix: &str) {
        if !self.warnings.is_full() {
            let place = format!("{}, line {}", path.display(), line_of(node));
            self.warnings.push(Finding::new(place, None, problem, fix));
        }
    }
}

fn elements<'a, 'i>(node: Node<'a, 'i>, tag: &str) -> impl Iterator<Item = Node<'a, 'i>> {
    node.children().filter(move |child| child.tag_name().name() == tag)
}

/// A property's part, written as an element or as an attribute.
fn field(property: Node, tag: &str) -> Option<String> {
    match elements(property, tag).last() {
        Some(node) => Some(node.children().filter(Node::is_text).flat_map(|n| n.text()).collect()),
        None => property.attribute(tag).map(str::to_owned),
    }
}

fn local_path(href: &str) -> Option<&str> {
    match href.strip_prefix("file://") {
        Some(path) => path.starts_with('/').then_some(path),
        None if href.is_empty() || href.contains("://") => None,
        None => Some(href.strip_prefix("file:").unwrap_or(href)),
    }
}

/// One path for all the ways of naming a file.
fn identity(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}
