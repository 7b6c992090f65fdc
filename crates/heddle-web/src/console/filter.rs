//! The one filter of the console's lists. A list reads each part of it from the address, and that
//! makes the part's control, so the controls show exactly what was applied.

use std::ops::RangeInclusive;

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime};
use heddle_config::{nearest, parse_duration};
use heddle_core::bounds::quote;
use heddle_core::{Partition, Refusal};
use heddle_rm::views::PartitionsView;
use maud::{Markup, html};

use super::act::partition_options;
use super::parts::hidden;
use super::text::sentence;
use crate::names::partition_name;
use crate::params::Params;

/// The most words in a search, or names in a box. Each is tried on every row.
const MOST_VALUES: usize = 8;
/// Every row has links that repeat the whole filter.
const MOST_BYTES: usize = 4096;

/// Another spelling of a parameter and its value, and the filter's own.
pub(super) type Alias = ((&'static str, &'static str), (&'static str, &'static str));

pub(super) struct Filter {
    /// The address's parameters, in the filter's own spelling.
    pub params: Params,
    controls: Vec<Control>,
}

struct Control {
    name: &'static str,
    label: &'static str,
    kind: Kind,
    given: Vec<String>,
    error: Option<String>,
}

enum Kind {
    /// With its hint.
    Search(&'static str),
    Text(&'static str),
    /// With each value and its caption. An empty value stands for no choice.
    Menu(Vec<(String, String)>),
    Boxes(Vec<(String, String)>),
}

impl Filter {
    /// Also takes the names that the CLI and the REST API have for the same things.
    pub(super) fn of(given: &Params, aliases: &[Alias]) -> Result<Self, Refusal> {
        let (mut params, mut states) = (Params::default(), String::new());
        for (name, value) in given.pairs() {
            match name {
                "label" => params = params.and("partition", value),
                "state" | "states" => states += &format!("{value},"),
                // A link of stock's has been given a `partition` as well.
                "node.label" => {}
                _ => params = params.and(name, value),
            }
        }
        let states = states.to_lowercase().replace(" or ", ",");
        let states = Vec::from_iter(states.split(',').map(str::trim).filter(|it| !it.is_empty()));
        for state in &states {
            // Beside other states, one that stands for another parameter would turn "or" into "and".
            let fits = |(other, (name, _)): &&Alias| {
                *other == ("state", state) && (*name == "state" || states.len() == 1)
            };
            let (name, value) = aliases.iter().find(fits).map_or(("state", *state), |it| it.1);
            params = params.and(name, value);
        }
        if params.query().len() > MOST_BYTES {
            return Err(Refusal::limit(format!("a filter has at most {MOST_BYTES} bytes")));
        }
        Ok(Self { params, controls: Vec::new() })
    }

    fn add(&mut self, name: &'static str, label: &'static str, kind: Kind) -> Vec<String> {
        let values = match kind {
            Kind::Search(_) => Vec::from_iter(self.params.all(name)),
            _ => self.params.list(name),
        };
        let given = Vec::from_iter(values.into_iter().map(String::from));
        self.controls.push(Control { name, label, kind, given: given.clone(), error: None });
        given
    }

    /// Says beside a control why its value cannot be used. The list then has no rows.
    pub(super) fn refuse(&mut self, name: &str, why: String) {
        if let Some(control) = self.controls.iter_mut().find(|it| it.name == name) {
            control.error.get_or_insert(why);
        }
    }

    /// The first part that could not be used, and why.
    pub(super) fn refusal(&self) -> Option<&str> {
        self.controls.iter().find_map(|it| it.error.as_deref())
    }

    /// The words in the search box, in lower case.
    pub(super) fn words(&mut self, hint: &'static str) -> Vec<String> {
        let text = self.add("q", "Search", Kind::Search(hint)).join(" ");
        let words = Vec::from_iter(text.split_whitespace().map(str::to_lowercase));
        if words.len() > MOST_VALUES {
            self.refuse("q", format!("give at most {MOST_VALUES} words"));
        }
        words
    }

    /// Whole names, with commas between them.
    pub(super) fn names(&mut self, name: &'static str, label: &'static str) -> Vec<String> {
        let names = self.add(name, label, Kind::Text(""));
        if names.len() > MOST_VALUES {
            self.refuse(name, format!("give at most {MOST_VALUES} names"));
        }
        names
    }

    /// Any of the `options`, by their words in any case. `None` if none is chosen.
    pub(super) fn any_of<T: Copy>(
        &mut self,
        name: &'static str,
        label: &'static str,
        options: &[T],
        word: impl Fn(T) -> &'static str,
    ) -> Option<Vec<T>> {
        let words = Vec::from_iter(options.iter().map(|it| word(*it).to_lowercase()));
        let boxes = words.iter().map(|it| (it.clone(), it.clone())).collect();
        let given = self.add(name, label, Kind::Boxes(boxes));
        let is_given = |word: &str| given.iter().any(|it| it.eq_ignore_ascii_case(word));
        if let Some(odd) = given.iter().find(|it| !words.contains(&it.to_lowercase())) {
            self.refuse(name, format!("{} is not one of {}", quote(odd), words.join(", ")));
        }
        let chosen = options.iter().copied().filter(|it| is_given(word(*it)));
        (!given.is_empty()).then(|| chosen.collect())
    }

    /// Whether the list is to have only the rows that `caption` describes.
    pub(super) fn flag(&mut self, name: &'static str, caption: &str) -> bool {
        let given = self.add(name, "Only", Kind::Boxes(vec![("true".into(), caption.into())]));
        if given.iter().any(|it| !it.eq_ignore_ascii_case("true")) {
            self.refuse(name, format!("`{name}` can only be `true`"));
        }
        !given.is_empty()
    }

    /// The values that were given for a menu, which the caller has to check.
    pub(super) fn menu(
        &mut self,
        name: &'static str,
        label: &'static str,
        options: Vec<(String, String)>,
    ) -> Vec<String> {
        self.add(name, label, Kind::Menu(options))
    }

    pub(super) fn partitions(&mut self, known: &PartitionsView) -> Vec<Partition> {
        let names = || known.all().iter().map(|it| partition_name(&it.name));
        let mut options = vec![(String::new(), "Any".into())];
        options.extend(partition_options(known));
        let mut chosen = Vec::new();
        let given = self.menu("partition", "Partition", options);
        if given.len() > MOST_VALUES {
            self.refuse("partition", format!("give at most {MOST_VALUES} labels"));
        }
        for name in given.into_iter().take(MOST_VALUES) {
            match names().position(|it| it == name) {
                Some(position) => chosen.push(known.all()[position].name.clone()),
                None => {
                    let guess = nearest(&name, names()).map(|it| format!(", but it has {it}"));
                    let (name, guess) = (quote(&name), guess.unwrap_or_default());
                    self.refuse("partition", format!("the cluster has no label {name}{guess}"));
                    break;
                }
            }
        }
        chosen
    }

    /// From `since` to `until`, as Unix time in milliseconds.
    pub(super) fn period(
        &mut self,
        since: &'static str,
        until: &'static str,
        now_ms: u64,
    ) -> RangeInclusive<u64> {
        let start = self.time("since", since, now_ms).unwrap_or(0);
        let period = start..=self.time("until", until, now_ms).unwrap_or(u64::MAX);
        if period.is_empty() {
            self.refuse("until", "the period ends before it begins".into());
        }
        period
    }

    fn time(&mut self, name: &'static str, label: &'static str, now_ms: u64) -> Option<u64> {
        let text = self.add(name, label, Kind::Text("2h, or a date")).join(",");
        let time = moment(&text, now_ms);
        if time.is_none() && !text.is_empty() {
            let forms = "an age such as `2h`, or a time in UTC such as `2026-03-01 14:30`";
            self.refuse(name, format!("{} is not {forms}", quote(&text)));
        }
        time
    }

    /// The first page of the same list, with one part changed.
    pub(super) fn link(&self, name: &str, value: &str) -> String {
        self.params.without("page").link_with(name, value)
    }

    /// Only the parameters that decide which rows there are.
    pub(super) fn applied(&self) -> Params {
        let is_applied = |name: &str| name != "sort" && self.has_control(name);
        let applied = self.params.pairs().filter(|(name, _)| is_applied(name));
        applied.fold(Params::default(), |params, (name, value)| params.and(name, value))
    }

    /// A parameter that no part of the filter has read.
    pub(super) fn unknown(&self) -> Option<&str> {
        let is_known = |name: &str| name == "page" || is_identity(name) || self.has_control(name);
        self.params.pairs().map(|(name, _)| name).find(|name| !is_known(name))
    }

    fn has_control(&self, name: &str) -> bool {
        self.controls.iter().any(|it| it.name == name)
    }

    /// The parameters that are not the list's own, but must outlast a search.
    fn identity(&self) -> Params {
        let pairs = self.params.pairs().filter(|(name, _)| is_identity(name));
        pairs.fold(Params::default(), |params, (name, value)| params.and(name, value))
    }

    /// The controls of the list at `path`, and what is wrong with any of them.
    pub(super) fn form(&self, path: &str) -> Markup {
        let (boxes, fields): (Vec<_>, Vec<_>) =
            self.controls.iter().partition(|it| matches!(it.kind, Kind::Boxes(_)));
        let identity = self.identity();
        html! {
            form #search role="search" {
                (hidden(&identity))
                div .fields { @for it in fields { (it.render()) } }
                div .choices {
                    @for it in boxes { (it.render()) }
                    button .unscripted { "Search" }
                    @if self.applied().pairs().next().is_some() { a #clear href={ (path) (identity.query()) } { "Clear the filter" } }
                }
                div #objections role="status" {
                    @for it in &self.controls {
                        @if let Some(why) = &it.error { p .error id=(it.error_id()) { (it.label) ": " (sentence(why)) "." } }
                    }
                    @if let Some(name) = self.unknown() {
                        p #ignored .error { "This list has no filter " (sentence(&quote(name))) ", so that is ignored." }
                    }
                }
            }
        }
    }
}

fn is_identity(name: &str) -> bool {
    name == "user.name" || name.eq_ignore_ascii_case("doAs")
}

impl Control {
    fn error_id(&self) -> String {
        format!("{}-error", self.name)
    }

    fn render(&self) -> Markup {
        let (name, id) = (self.name, format!("filter-{}", self.name));
        let (invalid, why) = self.error.as_ref().map(|_| ("true", self.error_id())).unzip();
        let value = self.given.join(",");
        let field = |control: Markup| {
            html! { div .field data-key=(name) { label for=(id) { (self.label) } (control) } }
        };
        match &self.kind {
            Kind::Search(hint) => field(html! {
                input id=(id) type="search" name=(name) value=(self.given.join(" ")) placeholder=(hint)
                    aria-keyshortcuts="/" autocomplete="off" spellcheck="false" aria-invalid=[invalid] aria-describedby=[&why];
            }),
            Kind::Text(hint) => field(html! {
                input id=(id) name=(name) value=(value) placeholder=(hint) autocapitalize="off"
                    autocomplete="off" spellcheck="false" aria-invalid=[invalid] aria-describedby=[&why];
            }),
            // A value that is not among the options is shown all the same, so that it can be undone.
            Kind::Menu(options) => field(html! {
                select id=(id) name=(name) aria-invalid=[invalid] aria-describedby=[&why] {
                    @for (own, caption) in options { option data-key=(own) value=(own) selected[*own == value] { (caption) } }
                    @if options.iter().all(|(own, _)| *own != value) { option data-key=(value) value=(value) selected { (value) } }
                }
            }),
            Kind::Boxes(options) => {
                let is_given = |own: &str| self.given.iter().any(|it| it.eq_ignore_ascii_case(own));
                let is_odd =
                    |it: &&String| options.iter().all(|(own, _)| !it.eq_ignore_ascii_case(own));
                let odd = self.given.iter().filter(is_odd).take(MOST_VALUES).map(|it| (it, it));
                html! {
                    fieldset data-key=(name) aria-describedby=[&why] {
                        legend { (self.label) }
                        @for (own, caption) in options.iter().map(|(own, caption)| (own, caption)).chain(odd) {
                            label data-key=(own) { input type="checkbox" name=(name) value=(own) checked[is_given(own)]; (caption) }
                        }
                    }
                }
            }
        }
    }
}

/// Reads an age, which must have a unit, or a date and time, which is in UTC unless it says otherwise.
fn moment(text: &str, now_ms: u64) -> Option<u64> {
    let age =
        parse_duration(text, Default::default()).filter(|_| text.ends_with(char::is_alphabetic));
    if let Some(age) = age {
        return Some(now_ms.saturating_sub(age.as_millis().try_into().ok()?));
    }
    let formats = ["%F %T", "%F %R", "%FT%T", "%FT%R"];
    let time = (DateTime::parse_from_rfc3339(text).ok().map(|it| it.naive_utc()))
        .or_else(|| formats.iter().find_map(|it| NaiveDateTime::parse_from_str(text, it).ok()))
        .or_else(|| Some(text.parse::<NaiveDate>().ok()?.and_time(NaiveTime::MIN)))?;
    Some(time.and_utc().timestamp_millis().max(0).cast_unsigned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filter(query: &str) -> Filter {
        let draining = (("state", "draining"), ("state", "leaving"));
        let held = (("state", "held"), ("held", "true"));
        Filter::of(&Params::parse(query.as_bytes()), &[draining, held]).unwrap()
    }

    #[test]
    fn a_state_stands_for_another_parameter_only_by_itself() {
        assert_eq!(filter("state=held,,").params.query(), "?held=true");
        assert_eq!(filter("state=held&state=lost").params.query(), "?state=held&state=lost");
    }

    #[test]
    fn a_filter_that_would_swell_every_link_is_refused() {
        for query in [format!("state={}", "a,".repeat(600)), format!("x={}", "y".repeat(5_000))] {
            assert!(Filter::of(&Params::parse(query.as_bytes()), &[]).is_err());
        }
    }

    #[test]
    fn states_are_repeated_or_joined_and_have_other_spellings() {
        let states = |query| filter(query).any_of("state", "", &["UP", "LEAVING", "LOST"], |it| it);
        for query in ["state=lost&state=leaving", "states=LOST,Draining", "state=leaving+or+lost"] {
            assert_eq!(states(query), Some(vec!["LEAVING", "LOST"]), "{query}");
        }
        assert_eq!(states(""), None);
    }

    #[test]
    fn what_cannot_be_used_stays_in_its_control_with_the_reason() {
        let mut filter = filter("state=finished&colour=red&page=2&user.name=ann");
        filter.any_of("state", "State", &["UP"], |it| it);
        assert_eq!(filter.refusal(), Some("'finished' is not one of up"));
        let form = filter.form("/list").into_string();
        for part in
            [r#"value="finished" checked"#, "no filter <bdi>'colour'", "/list?user.name=ann"]
        {
            assert!(form.contains(part), "{part} is not in {form}");
        }
        assert_eq!(filter.applied().query(), "?state=finished");
    }

    #[test]
    fn a_moment_is_an_age_or_a_time() {
        let at = |text| moment(text, 10 * 86_400_000).map(|ms| ms / 60_000);
        assert_eq!(["9d", "1970-01-02", "1970-01-02T01:00:00+01:00"].map(at), [Some(1440); 3]);
        assert_eq!(
            ["1970-01-01 02:30", "11d", "1960-01-01"].map(at),
            [Some(150), Some(0), Some(0)]
        );
        assert_eq!(["", "2026", "yesterday", "1970-13-01"].map(at), [None; 4]);
    }
}
