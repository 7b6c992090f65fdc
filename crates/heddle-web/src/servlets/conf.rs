//! `/conf`: the replica's Hadoop folder under the configuration in force, with secrets hidden.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use heddle_config::{Published, PublishedProperty};
use heddle_core::Refusal;
use heddle_core::bounds::quote;
use heddle_rm::Freshness;
use serde_json::json;

use crate::access::Authenticated;
use crate::door::Door;
use crate::failure::Failure;
use crate::params::Params;
use crate::ration::{Place, Sink};
use crate::rest::{Json, escape_xml};

const XML_START: &str =
    "<?xml version=\"1.0\" encoding=\"UTF-8\" standalone=\"no\"?><configuration>\n";

/// XML, unless JSON is asked for. `name` chooses one property.
pub(super) async fn show(
    State(door): State<Arc<Door>>,
    Authenticated(actor): Authenticated,
    place: Place,
    params: Params,
    headers: HeaderMap,
) -> Result<Response, Failure> {
    // Without a quorum this replica's own copy is the best that there is.
    let freshness =
        if door.service.is_ready() { Freshness::Linearizable } else { Freshness::Stale };
    let (_, in_force) = door.service.config_version(&actor, freshness, None).await?;
    let version = format!("configuration version {}", in_force.version);
    let properties = tokio::task::spawn_blocking(move || match &door.setup.site {
        Some(site) => site.files().published.properties(&in_force.source),
        None => Published::default().properties(&in_force.source),
    });
    let mut properties = properties.await.expect("hiding secrets does not panic");
    if let Some(name) = params.get("name") {
        properties.retain(|property| property.key == name);
        if properties.is_empty() {
            return Err(Refusal::not_found(format!("{} is not set", quote(name))).into());
        }
    }

    let accepted = headers.get(header::ACCEPT).and_then(|it| it.to_str().ok());
    let is_json = accepted.is_some_and(|it| it.contains("json"));
    let (start, end) = match (is_json, params.get("name")) {
        (true, Some(_)) => (r#"{"property":"#, "}"),
        (true, None) => (r#"{"properties":["#, "]}"),
        (false, _) => (XML_START, "</configuration>"),
    };
    let texts = properties.into_iter().enumerate().map(move |(position, property)| {
        let source = if property.is_replicated { &version } else { "the replica's files" };
        match is_json {
            true => format!("{}{}", if position > 0 { "," } else { "" }, json(property, source)),
            false => xml(property, source),
        }
    });
    let body = place.stream(|mut sink: Sink| async move {
        sink.push(start);
        sink.extend(texts).await?;
        sink.push(end);
        Ok(sink)
    });
    let body = body.await?;
    Ok(match is_json {
        true => Json(body).into_response(),
        false => ([(header::CONTENT_TYPE, "text/xml; charset=utf-8")], body).into_response(),
    })
}

/// As in stock, JSON has a value with its variables filled in, and XML has it as it was written.
fn json(PublishedProperty { key, expanded, .. }: PublishedProperty, source: &str) -> String {
    let value = expanded.as_deref().unwrap_or("<redacted>");
    json!({"key": key, "value": value, "resource": source}).to_string()
}

fn xml(PublishedProperty { key, written, .. }: PublishedProperty, source: &str) -> String {
    let (name, value) = (escape_xml(&key), escape_xml(written.as_deref().unwrap_or("******")));
    format!(
        "<property><name>{name}</name><value>{value}</value><source>{source}</source></property>\n"
    )
}
