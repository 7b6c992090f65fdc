//! A request's query string, or the fields of a form.

use std::convert::Infallible;
use std::str::FromStr;

use axum::extract::FromRequestParts;
use axum::http::Uri;
use axum::http::request::Parts;
use heddle_core::Refusal;
use heddle_core::bounds::quote;

/// An empty value counts as none, as in stock YARN and as an HTML form sends it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Params(Vec<(String, String)>);

impl Params {
    pub(crate) fn of(uri: &Uri) -> Self {
        Self::parse(uri.query().unwrap_or_default().as_bytes())
    }

    /// A query, or the body of a form.
    pub(crate) fn parse(text: &[u8]) -> Self {
        let pairs = form_urlencoded::parse(text);
        Self(pairs.into_owned().filter(|(_, value)| !value.trim().is_empty()).collect())
    }

    pub(crate) fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    pub(crate) fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.all(name).next()
    }

    pub(crate) fn get_in_any_case(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| &**value)
    }

    /// Values that are repeated, or joined with commas.
    pub(crate) fn list(&self, name: &str) -> Vec<&str> {
        let values = self.all(name).flat_map(|value| value.split(',')).map(str::trim);
        values.filter(|value| !value.is_empty()).collect()
    }

    pub(crate) fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>, Refusal> {
        let number = |text: &str| {
            let why = |_| format!("{name} is {}, and not a whole number from 0 up", quote(text));
            text.trim().parse().map_err(why).map_err(Refusal::invalid)
        };
        self.get(name).map(number).transpose()
    }

    pub(crate) fn with(&self, name: &str, value: &str) -> Self {
        self.without(name).and(name, value)
    }

    /// Adds a value to any that the name has.
    pub(crate) fn and(mut self, name: &str, value: &str) -> Self {
        self.0.push((name.into(), value.into()));
        self
    }

    pub(crate) fn without(&self, name: &str) -> Self {
        Self(self.0.iter().filter(|(key, _)| key != name).cloned().collect())
    }

    /// A link to the same page, with one value changed.
    pub(crate) fn link_with(&self, name: &str, value: &str) -> String {
        self.with(name, value).query()
    }

    /// With its question mark, unless there are no parameters.
    pub(crate) fn query(&self) -> String {
        let pairs = form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.0).finish();
        if pairs.is_empty() { pairs } else { format!("?{pairs}") }
    }
}

impl<S: Sync> FromRequestParts<S> for Params {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        Ok(Self::of(&parts.uri))
    }
}
