//! An XML body, as the JSON that has the same fields. The reader does not recurse, and takes no DTD.

use heddle_core::bounds::quote;
use quick_xml::Reader;
use quick_xml::escape::unescape;
use quick_xml::events::Event;
use serde_json::map::Entry;
use serde_json::{Map, Value};

/// A submission, the deepest of bodies, has six levels. Dropping a `Value` recurses.
const MAX_DEPTH: usize = 32;

#[derive(Default)]
struct Element {
    name: String,
    text: String,
    children: Map<String, Value>,
}

impl Element {
    /// An empty element stands for nothing, except as the value of a map's entry.
    fn into_value(self) -> Value {
        match self {
            _ if !self.children.is_empty() => self.children.into(),
            _ if self.text.trim().is_empty() && self.name != "value" => Value::Null,
            _ => self.text.into(),
        }
    }

    /// Elements that repeat make a list.
    fn adopt(&mut self, child: Self) {
        match self.children.entry(child.name.clone()) {
            Entry::Vacant(place) => _ = place.insert(child.into_value()),
            Entry::Occupied(mut place) => match place.get_mut() {
                Value::Array(items) => items.push(child.into_value()),
                first => *first = vec![first.take(), child.into_value()].into(),
            },
        }
    }
}

/// The children of the root element, whose own name is passed over.
pub(super) fn read(text: &str) -> Result<Value, String> {
    let mut reader = Reader::from_str(text);
    reader.config_mut().expand_empty_elements = true;
    let (mut open, mut root) = (Vec::<Element>::new(), None);
    loop {
        let event = reader.read_event().map_err(|why| {
            format!("{} at byte {}", quote(&why.to_string()), reader.error_position())
        })?;
        let text = match event {
            Event::Start(_) if root.is_some() => return Err("it has two root elements".into()),
            Event::Start(_) if open.len() == MAX_DEPTH => {
                return Err(format!("elements nest over {MAX_DEPTH} deep"));
            }
            Event::Start(tag) => {
                let name = tag.local_name().into_inner().into();
                open.push(Element { name, ..Element::default() });
                continue;
            }
            Event::End(_) => {
                let ended = open.pop().ok_or("an element ends that did not begin")?;
                match open.last_mut() {
                    Some(parent) => parent.adopt(ended),
                    None => root = Some(ended.children),
                }
                continue;
            }
            Event::Text(text) => text.xml10_content(),
            Event::CData(text) => text.xml10_content(),
            Event::GeneralRef(name) => {
                let reference = format!("&{};", &*name);
                let unknown = |_| format!("{} stands for no character", quote(&reference));
                unescape(&reference).map_err(unknown)?.into_owned().into()
            }
            Event::DocType(_) => return Err("it may not have a DOCTYPE".into()),
            Event::Eof => return root.map(Value::from).ok_or("it has no whole XML element".into()),
            Event::Empty(_) | Event::Comment(_) | Event::Decl(_) | Event::PI(_) => continue,
        };
        if let Some(element) = open.last_mut() {
            element.text.push_str(&text);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn elements_become_fields_and_repeated_ones_lists() {
        let text = "<?xml version='1.0'?><r>\n <a>1</a><b> x &amp; &#65;<![CDATA[<y>]]></b><a>2</a>\
                    <a>3</a><!-- note --><c> </c><d><value/></d></r>";
        let fields = json!({"a": ["1", "2", "3"], "b": " x & A<y>", "c": null, "d": {"value": ""}});
        assert_eq!(read(text), Ok(fields));
    }

    #[test]
    fn what_is_not_one_plain_document_is_refused() {
        let deep = "<a>".repeat(1_000_000);
        for (text, words) in [
            ("{}", "no whole XML element"),
            ("<a><b>1</b>", "no whole XML element"),
            ("<a></b>", "at byte"),
            ("<a/><a/>", "two root"),
            ("<!DOCTYPE a [<!ENTITY e 'x'>]><a>&e;</a>", "DOCTYPE"),
            ("<a>&e;</a>", "no character"),
            (&deep, "32 deep"),
        ] {
            let why = read(text).unwrap_err();
            assert!(why.contains(words), "{why}");
        }
    }
}
