//! Typed access to the keys that say where things are, and so must be whole to be of any use.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use heddle_core::config::Properties;

use crate::check::reader::Reader;
use crate::check::values::Invalid;
use crate::check::variables;
use crate::{FileError, Finding};

pub(super) struct Keys<'a> {
    pub dir: &'a Path,
    pub reader: Reader<'a>,
}

impl<'a> Keys<'a> {
    pub(super) fn new(dir: &'a Path, properties: &'a Properties) -> Self {
        Self { dir, reader: Reader::new(properties) }
    }

    pub(super) fn is_set(&self, key: &str) -> bool {
        self.reader.raw(key).is_some_and(|value| !value.trim().is_empty())
    }

    /// `None` if the key is unset, blank or, after an error is recorded, invalid.
    pub(super) fn get<T>(
        &self,
        key: &str,
        parse: impl FnOnce(&str) -> Result<T, Invalid>,
    ) -> Option<T> {
        self.reader.get(key, |text| match variables::names(text).next() {
            None => parse(text),
            Some(name) if name.starts_with("env.") => Err(Invalid::new(
                format!("${{{name}}} is not in the environment"),
                "set that variable, or write the value",
            )),
            Some(name) => Err(Invalid::new(
                format!("${{{name}}} has no value"),
                "define it as a property; for the environment, write ${env.NAME}",
            )),
        })
    }

    pub(super) fn text(&self, key: &str) -> Option<String> {
        self.get(key, |text| Ok(text.into()))
    }

    /// A relative path starts at the folder.
    pub(super) fn path(&self, key: &str) -> Option<PathBuf> {
        self.get(key, |text| match text {
            _ if text.starts_with('~') => Err(Invalid::new(
                "starts with ~, which only a shell expands",
                "write the full path",
            )),
            _ if text.contains("://") => Err(Invalid::new("is a URL", "write a local path")),
            _ => Ok(self.dir.join(text)),
        })
    }

    /// The keys that were read, and the warnings.
    pub(super) fn finish(self) -> Result<(BTreeSet<String>, Vec<Finding>), FileError> {
        let read = self.reader.keys_read();
        match self.reader.into_findings() {
            (errors, warnings) if errors.is_empty() => Ok((read, warnings)),
            (errors, _) => Err(FileError::Invalid { path: self.dir.into(), errors }),
        }
    }
}

pub(super) fn manager(name: &str) -> String {
    format!("yarn.resourcemanager.{name}")
}
