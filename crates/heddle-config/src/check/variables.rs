//! `${key}` in a value stands for that key's value.

use heddle_core::config::Properties;

use super::values::Invalid;

/// Hadoop's limit, which also ends a cycle.
const MAX_SUBSTITUTIONS: usize = 20;
const MAX_EXPANDED_BYTES: usize = 1 << 20;

pub(crate) struct Expansion<'a> {
    pub text: String,
    pub used: Vec<&'a str>,
    /// As in Hadoop, expansion stops at the first name that has no value.
    pub undefined: Option<String>,
}

pub(crate) fn expand<'a>(raw: &str, properties: &'a Properties) -> Result<Expansion<'a>, Invalid> {
    let mut expansion = Expansion { text: raw.into(), used: Vec::new(), undefined: None };
    while let Some((start, name)) = first_variable(&expansion.text) {
        let Some((key, value)) = properties.get_key_value(name) else {
            expansion.undefined = Some(name.into());
            break;
        };
        if expansion.used.len() == MAX_SUBSTITUTIONS {
            return Err(Invalid::new(
                format!("still holds ${{{name}}} after {MAX_SUBSTITUTIONS} substitutions"),
                "make sure that no variable leads back to itself",
            ));
        }
        if expansion.text.len() + value.len() > MAX_EXPANDED_BYTES {
            return Err(Invalid::new("its variables make it over 1 MiB long", "shorten them"));
        }
        let end = start + "${}".len() + name.len();
        expansion.text.replace_range(start..end, value);
        expansion.used.push(key);
    }
    Ok(expansion)
}

pub(crate) fn names(text: &str) -> impl Iterator<Item = &str> {
    variables(text).map(|(_, name)| name)
}

fn first_variable(text: &str) -> Option<(usize, &str)> {
    variables(text).next()
}

/// Where each starts, and its name. Of nested variables, the innermost.
fn variables(text: &str) -> impl Iterator<Item = (usize, &str)> {
    text.match_indices("${").filter_map(|(start, opening)| {
        let rest = &text[start + opening.len()..];
        let (name, after) = rest.split_at(rest.find(['}', '$', ' '])?);
        (!name.is_empty() && after.starts_with('}')).then_some((start, name))
    })
}
