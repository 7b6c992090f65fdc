//! The reply of `/jmx`, in stock's very layout, since scripts search it a line at a time.

use std::iter::once;

use heddle_core::{ResourceTypes, Resources};
use serde_json::{Map, Value, json};

use super::pattern::{DOMAIN, Pattern, SERVICE};
use crate::failure::Failure;
use crate::ration::Sink;
use crate::rest::long;

/// What a request asks for.
pub(super) struct Query {
    pub pattern: Pattern,
    /// With `get`, the one attribute that is wanted.
    pub attribute: Option<String>,
}

pub(super) struct Writer {
    pub query: Query,
    pub sink: Sink,
    host: String,
    is_first: bool,
}

impl Writer {
    pub(super) fn new(query: Query, mut sink: Sink) -> Self {
        sink.push("{\n  \"beans\" : [");
        let host = nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into();
        Self { query, sink, host, is_first: true }
    }

    /// Writes a source of Hadoop's metrics, if it is wanted. Its name is also its type.
    pub(super) async fn metrics(
        &mut self,
        name: &str,
        context: &str,
        attributes: impl FnOnce() -> Value,
    ) -> Result<(), Failure> {
        if !self.query.pattern.matches(name) {
            return Ok(());
        }
        let tags = json!({"tag.Context": context, "tag.Hostname": self.host});
        self.bean(name, name, crate::rest::object([tags, attributes()])).await
    }

    pub(super) async fn bean(&mut self, name: &str, kind: &str, all: Value) -> Result<(), Failure> {
        let shown = match &self.query.attribute {
            None => all,
            Some(wanted) => match all.get(wanted) {
                Some(value) => json!({wanted: value}),
                None => json!({
                    "result": "ERROR",
                    "message": format!("No attribute with name {wanted} was found."),
                }),
            },
        };
        self.begin(name, kind);
        let lines = shown.as_object().into_iter().flatten();
        let lines = lines.map(|(key, value)| format!(",\n    {} : {value}", json!(key)));
        self.sink.extend(lines.chain(once(END_OF_BEAN.into()))).await
    }

    /// Starts a bean whose attributes, and [`END_OF_BEAN`], the caller writes.
    pub(super) fn begin(&mut self, name: &str, kind: &str) {
        let comma = if std::mem::take(&mut self.is_first) { "" } else { "," };
        let (name, kind) = (json!(format!("{DOMAIN}:service={SERVICE},name={name}")), json!(kind));
        self.sink
            .push(&format!("{comma} {{\n    \"name\" : {name},\n    \"modelerType\" : {kind}"));
    }

    pub(super) fn finish(mut self) -> Sink {
        self.sink.push(" ]\n}\n");
        self.sink
    }
}

pub(super) const END_OF_BEAN: &str = "\n  }";

/// Memory and vcores under the first two of `names`, and each other resource behind the third.
pub(super) fn amounts(types: &ResourceTypes, names: [&str; 3], amount: Resources) -> Value {
    let [memory, vcores, prefix] = names;
    let attributes = types.each(amount).enumerate().map(|(position, (resource, amount))| {
        let name = match position {
            0 => memory.into(),
            1 => vcores.into(),
            _ => format!("{prefix}.{resource}"),
        };
        (name, long(amount).into())
    });
    Map::from_iter(attributes).into()
}
