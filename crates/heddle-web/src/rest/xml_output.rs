//! XML for the callers who ask for it.
//!
//! Stock makes both of its notations from the same objects, so the one follows from the other: a
//! field is an element, and a list repeats its element. Every route writes JSON, which is turned into
//! XML a piece at a time, and so the two cannot come to differ.

use std::fmt::Write as _;
use std::mem;

use axum::body::{Body, HttpBody, to_bytes};
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures::{TryStreamExt, stream};
use heddle_rm::views::in_turn;

const DECLARATION: &str = r#"<?xml version="1.0" encoding="UTF-8" standalone="yes"?>"#;
/// These elements have subclasses in stock, so their first field, `type`, is an attribute.
const TYPED: [&str; 2] = ["schedulerInfo", "queue"];
const SCHEMA: &str = "http://www.w3.org/2001/XMLSchema-instance";

/// `root` names the root element, or is empty if the JSON's one field does, as a failure's always does.
pub(super) async fn if_asked_for(
    State(root): State<&'static str>,
    request: Request,
    next: Next,
) -> Response {
    let is_wanted = prefers_xml(request.headers());
    let (mut head, body) = next.run(request).await.into_parts();
    head.headers.append(header::VARY, HeaderValue::from_static("Accept"));
    let kind = head.headers.get(header::CONTENT_TYPE);
    if !is_wanted || !kind.is_some_and(|it| it.as_bytes().starts_with(b"application/json")) {
        return Response::from_parts(head, body);
    }
    let kind = HeaderValue::from_static("application/xml; charset=utf-8");
    head.headers.insert(header::CONTENT_TYPE, kind);
    head.headers.remove(header::CONTENT_LENGTH);
    let mut converter = Converter::new(if head.status.is_success() { root } else { "" });
    let body = match body.size_hint().exact() {
        None => converted(body, converter),
        Some(_) => match to_bytes(body, usize::MAX).await {
            Ok(whole) => converter.feed(&whole).into(),
            Err(_) => return StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        },
    };
    Response::from_parts(head, body)
}

/// Converting takes turns with the listings, as making the pieces does.
fn converted(json: Body, converter: Converter) -> Body {
    let start = (json.into_data_stream(), converter);
    Body::from_stream(stream::try_unfold(start, async |(mut pieces, mut converter)| {
        let Some(piece) = pieces.try_next().await? else { return Ok::<_, axum::Error>(None) };
        Ok(Some((in_turn(|| converter.feed(&piece)).await, (pieces, converter))))
    }))
}

/// The highest quality wins, then a named type over a wildcard, and then the first. A wildcard is JSON.
fn prefers_xml(headers: &HeaderMap) -> bool {
    let lines = headers.get_all(header::ACCEPT).iter().filter_map(|line| line.to_str().ok());
    let offers = lines.flat_map(|line| line.split(',')).filter_map(|range| {
        let mut parts = range.split(';').map(str::trim);
        let (is_named, is_xml) = match &*parts.next()?.to_ascii_lowercase() {
            "application/xml" | "text/xml" => (true, true),
            "application/json" => (true, false),
            "application/*" | "*/*" => (false, false),
            _ => return None,
        };
        let quality = parts.find_map(|it| it.strip_prefix("q=")?.parse().ok()).unwrap_or(1.0_f32);
        (quality > 0.0).then_some(((quality, is_named), is_xml))
    });
    offers.reduce(|best, next| if next.0 > best.0 { next } else { best }).is_some_and(|it| it.1)
}

/// Text as an element's content. A character that XML cannot hold is replaced.
pub(crate) fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '&' => escaped.push_str("&amp;"),
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '\r' => escaped.push_str("&#13;"),
            '\t' | '\n' => escaped.push(character),
            ..' ' | '\u{fffe}' | '\u{ffff}' => escaped.push(char::REPLACEMENT_CHARACTER),
            _ => escaped.push(character),
        }
    }
    escaped
}

/// Takes only the JSON that the routes write, in which every key is a fixed name.
struct Converter {
    /// The start of a token that the last piece cut short.
    unread: Vec<u8>,
    /// The objects and lists that have begun, each with its element's name.
    open: Vec<(Kind, String)>,
    /// The name of the next value, unless that is in a list.
    key: Option<String>,
    /// Whether the last start tag still lacks its `>`.
    is_in_tag: bool,
    xml: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Object,
    List,
}

impl Converter {
    fn new(root: &str) -> Self {
        let (key, xml) = (Some(root.into()), DECLARATION.into());
        Self { unread: Vec::new(), open: Vec::new(), key, is_in_tag: false, xml }
    }

    fn feed(&mut self, piece: &[u8]) -> String {
        let mut json = mem::take(&mut self.unread);
        json.extend_from_slice(piece);
        let mut rest = &json[..];
        while let Some(length) = token_length(rest) {
            self.take(&rest[..length]);
            rest = &rest[length..];
        }
        self.unread = rest.into();
        mem::take(&mut self.xml)
    }

    fn take(&mut self, token: &[u8]) {
        match token[0] {
            b',' | b':' | b' ' => {}
            b'[' => {
                let name = self.name().unwrap_or_default();
                self.open.push((Kind::List, name));
            }
            b']' => _ = self.open.pop(),
            b'{' => {
                let name = self.name().unwrap_or_default();
                self.start(&name);
                self.open.push((Kind::Object, name));
            }
            b'}' => {
                let name = self.open.pop().map(|(_, name)| name).unwrap_or_default();
                self.end(&name);
            }
            b'"' => self.text(serde_json::from_slice(token).unwrap_or_default()),
            b'n' => self.text(String::new()),
            _ => self.text(String::from_utf8_lossy(token).into()),
        }
    }

    /// `None` where a key is due.
    fn name(&mut self) -> Option<String> {
        match self.open.last() {
            Some((Kind::List, name)) => Some(name.clone()),
            _ => self.key.take(),
        }
    }

    fn text(&mut self, text: String) {
        let Some(name) = self.name() else { return self.key = Some(text) };
        let is_typed = self.open.last().is_some_and(|(_, parent)| TYPED.contains(&&**parent));
        if self.is_in_tag && is_typed && name == "type" {
            _ = write!(self.xml, r#" xmlns:xsi="{SCHEMA}" xsi:type="{text}""#);
            return;
        }
        self.start(&name);
        if !text.is_empty() {
            self.leave_tag();
            self.xml.push_str(&escape(&text));
        }
        self.end(&name);
    }

    fn start(&mut self, name: &str) {
        if !name.is_empty() {
            self.leave_tag();
            _ = write!(self.xml, "<{name}");
            self.is_in_tag = true;
        }
    }

    fn leave_tag(&mut self) {
        if mem::take(&mut self.is_in_tag) {
            self.xml.push('>');
        }
    }

    fn end(&mut self, name: &str) {
        if mem::take(&mut self.is_in_tag) {
            self.xml.push_str("/>");
        } else if !name.is_empty() {
            _ = write!(self.xml, "</{name}>");
        }
    }
}

/// `None` unless `json` starts with a whole token.
fn token_length(json: &[u8]) -> Option<usize> {
    let is_punctuation = |byte: &u8| b"{}[],: ".contains(byte);
    match json.first()? {
        byte if is_punctuation(byte) => Some(1),
        b'"' => {
            let mut position = 1;
            while *json.get(position)? != b'"' {
                position += if json[position] == b'\\' { 2 } else { 1 };
            }
            Some(position + 1)
        }
        _ => json.iter().position(is_punctuation),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_xml_is_the_same_wherever_the_json_is_cut() {
        let queues = json!([{"type": "leaf", "n": -1.5}, {"a": [], "b": {}, "c": null}]);
        let fields = json!({"type": "x", "queue": queues, "t": ["é\"\\<&\r\u{1b}", true]});
        let expected = format!(
            "{DECLARATION}<r><type>x</type><queue xmlns:xsi=\"{SCHEMA}\" xsi:type=\"leaf\">\
             <n>-1.5</n></queue><queue><b/><c/></queue><t>é\"\\&lt;&amp;&#13;\u{fffd}</t><t>true</t></r>"
        );
        for (root, json) in [("r", fields.to_string()), ("", json!({"r": fields}).to_string())] {
            for size in 1..=json.len() {
                let mut converter = Converter::new(root);
                let pieces = json.as_bytes().chunks(size).map(|piece| converter.feed(piece));
                assert_eq!(String::from_iter(pieces), expected, "in pieces of {size}");
            }
        }
    }

    #[test]
    fn xml_is_for_those_who_rank_it_first() {
        for (accept, is_xml) in [
            ("*/*", false),
            ("text/html, image/gif, image/jpeg, *; q=.2, */*; q=.2", false),
            ("application/json, application/xml", false),
            ("application/xml;q=0.5, application/json", false),
            ("application/xml;q=0", false),
            ("application/xml, application/json", true),
            ("*/*, Application/XML", true),
            ("text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8", true),
        ] {
            let headers =
                HeaderMap::from_iter([(header::ACCEPT, HeaderValue::from_static(accept))]);
            assert_eq!(prefers_xml(&headers), is_xml, "{accept}");
        }
    }
}
