//! The queue editor. It is one form, which every button posts back with the whole draft, and only the
//! last button changes anything. That sends the edit that `scheduler-conf` would.

use std::sync::Arc;

use axum::response::{IntoResponse, Response};
use heddle_core::config::Source;
use heddle_core::format::Needs;
use heddle_core::{ConfigVersion, Partition, Refusal};
use heddle_rm::Freshness::Stale;
use heddle_rm::views::PartitionsView;
use heddle_rm::{Action, ConfigChange, QueueEdit};
use maud::{Markup, html};

use super::difference::{self, difference_table, differences};
use super::draft::{Clash, Draft, owner};
use super::fields::{Fields, in_partition};
use super::findings::findings_table;
use super::outline::Outline;
use super::review::{
    Review, check_is_mutable, configure, follows_file, for_the_files, not_applied, properties,
    refusal,
};
use crate::console::act::{Offer, Posted, command};
use crate::console::configuration::{made, version_address};
use crate::console::frame::Section;
use crate::console::parts::{counted, headings, list};
use crate::console::queues::chosen_partition;
use crate::console::text::sentence;
use crate::console::visit::Visit;
use crate::failure::Failure;
use crate::names::partition_name;
use crate::params::Params;
use crate::ration::Place;

pub(in crate::console) const EDITOR: &str = "/cluster/scheduler/edit";
const TITLE: &str = "Edit queues";
/// The value of `queue` for the keys that belong to none.
const NO_QUEUE: &str = "none";
/// The headings for the keys that both the visitor and someone else have changed.
const CLASH: [&str; 4] = ["Key", "You saw", "Theirs", "Yours"];

pub(super) struct Editor<'a> {
    visit: &'a Visit,
    /// What was posted besides the draft.
    form: &'a Params,
    partitions: PartitionsView,
    pub partition: Partition,
    pub in_force: Arc<ConfigVersion>,
    pub outline: Outline,
    pub draft: Draft,
    /// The queue whose keys are shown in place of the tree.
    queue: Option<String>,
    pub filter: String,
    pub page: usize,
    /// The key whose field gets the focus.
    focus: Option<String>,
    /// Why the queue or key that the visitor typed was not added.
    not_added: Option<Failure>,
}

pub(super) async fn page(visit: Visit) -> Response {
    let content = async {
        let form = Params::default();
        let mut editor = Editor::open(&visit, &form, Draft::default()).await?;
        chosen_partition(&editor.partitions, &visit.params)?;
        editor.draft.base = editor.in_force.version;
        Ok(editor.editing(None, html! {}).await)
    };
    visit.still_page(Section::QUEUES, Some(TITLE), content.await)
}

pub(super) async fn post(place: Place, posted: Posted) -> Response {
    let (visit, mut failure) = (&posted.visit, None);
    if posted.fields.get("confirmed").is_some() {
        match apply(&posted).await {
            Ok(response) => return response,
            Err(it) => failure = Some(it),
        }
    }
    let page = answer(&posted, place, failure.as_ref()).await;
    let page = page.unwrap_or_else(|it| visit.still_page(Section::QUEUES, Some(TITLE), Err(it)));
    match failure {
        Some(it) => (it.status, page).into_response(),
        None => page,
    }
}

/// The leader refuses the edit unless the version that the visitor reviewed is still in force.
async fn apply(posted: &Posted) -> Result<Response, Failure> {
    check_is_mutable(&posted.visit)?;
    let draft = Draft::read(posted.pairs())?;
    let mut outline = Outline::of(&posted.visit, &Partition::DEFAULT).await?;
    outline.graft(&draft.added);
    let edit = draft.edit(|it| outline.has(it)).bounded()?;
    let report =
        configure(posted, ConfigChange::EditQueues(Needs, edit), &posted.request_id).await?;
    let what = format!("Version {} is now in force.", report.version);
    Ok(posted.done(&version_address(report.version), what))
}

/// The page that follows any button. `failure` is why the last one did not apply the draft.
async fn answer(
    posted: &Posted,
    place: Place,
    failure: Option<&Failure>,
) -> Result<Response, Failure> {
    let (visit, form) = (&posted.visit, &posted.fields);
    let page = |content| Ok(visit.still_page(Section::QUEUES, Some(TITLE), Ok(content)));
    let mut editor = Editor::open(visit, form, Draft::read(posted.pairs())?).await?;
    let meanwhile = editor.catch_up().await;
    let is_busy = editor.follow_buttons(posted);
    let news = html! { @if let Some(failure) = failure { (not_applied(failure)) } (meanwhile) };
    let wants_review = !is_busy && (failure.is_some() || form.get("review").is_some());
    let (edit, after) = match editor.edit() {
        Ok((_, after)) if after == editor.in_force.source => {
            let note = html! { @if wants_review { p .callout role="status" { "There is no change to review." } } };
            return page(editor.editing(None, html! { (news) (note) }).await);
        }
        Ok(both) => both,
        Err(why) => {
            let news = html! { (news) (refusal("This cannot be applied", &why.into())) };
            return page(editor.editing(None, news).await);
        }
    };
    let review = Review::of(visit, ConfigChange::EditQueues(Needs, edit)).await;
    match review.report().and_then(|it| it.errors.first()) {
        None if wants_review => return Ok(editor.reviewing(place, review, after, news)),
        Some(first) if wants_review => editor.show_key(first.key.clone()),
        _ => {}
    }
    page(editor.editing(Some(&review), news).await)
}

impl<'a> Editor<'a> {
    async fn open(visit: &'a Visit, form: &'a Params, draft: Draft) -> Result<Self, Failure> {
        let (service, params) = (&visit.door.service, &visit.params);
        let (_, in_force) = service.config_version(&visit.actor, Stale, None).await?;
        let (_, partitions) = service.partitions(&visit.actor, Stale).await?;
        // A label that was removed meanwhile must not cost the draft.
        let partition = chosen_partition(&partitions, params).map(|it| it.name.clone());
        let partition = partition.unwrap_or(Partition::DEFAULT);
        Ok(Self {
            outline: Outline::of(visit, &partition).await?,
            queue: params.get("queue").map(String::from),
            filter: form.get("q").unwrap_or_default().trim().into(),
            page: params.number("page").ok().flatten().unwrap_or(1),
            focus: None,
            not_added: None,
            visit,
            form,
            partitions,
            partition,
            in_force,
            draft,
        })
    }

    /// Moves the draft on to the version in force, and says what others have changed meanwhile.
    async fn catch_up(&mut self) -> Markup {
        let (seen, now) = (self.draft.base, &self.in_force);
        let clashes = self.draft.rebase(now.version, &now.source, |it| self.outline.has(it));
        if seen == now.version {
            return html! {};
        }
        let seen =
            self.visit.door.service.config_version(&self.visit.actor, Stale, Some(seen)).await;
        let clash = |Clash { key, shown }: &Clash| {
            html! {
                tr {
                    th .name scope="row" { (difference::key(key)) }
                    @for (it, name) in [shown, QueueEdit::value_in(&now.source, key), &self.draft.keys[key]].iter().zip(&CLASH[1..]) {
                        td .name data-label=(name) { (difference::value(it)) }
                    }
                }
            }
        };
        html! {
            section #meanwhile .callout role="alert" {
                h2 { "The configuration has changed while you were editing" }
                p { "Version " (now.version) " is in force: " (made(now)) " All that you typed is still here, and now goes on top of it." }
                @if !clashes.is_empty() {
                    p { b { "Your values would replace theirs for " (counted(clashes.len() as u64, "key")) ":" } }
                    div .difference { (list("Keys that both have changed", headings(&CLASH), html! { @for it in &clashes { (clash(it)) } })) }
                }
                @if let Ok((_, seen)) = &seen {
                    details open[clashes.is_empty()] {
                        summary { "What has changed since version " (seen.version) }
                        (difference_table("Changes meanwhile", &Vec::from_iter(differences(&seen.source, &now.source))))
                    }
                }
            }
        }
    }

    /// Does what the button and the fields beside the draft ask. Returns whether they asked anything:
    /// the Enter key presses "Review" wherever it is typed, and then means no more than that.
    fn follow_buttons(&mut self, posted: &Posted) -> bool {
        let form = self.form;
        form.get("remove").into_iter().for_each(|path| self.draft.remove(path));
        form.all("keep").for_each(|path| _ = self.draft.removed.remove(path));
        form.all("undo").for_each(|key| _ = self.draft.keys.remove(key));
        let mut new_queue = None;
        if let Some(typed) = form.get("new_queue") {
            match self.outline.new_path(typed.trim(), &self.draft) {
                Ok(path) => self.draft.added.push(new_queue.insert(path).clone()),
                Err(why) => self.not_added = Some(why.into()),
            }
        }
        self.outline.graft(&self.draft.added);

        let is_new_search = self.filter != form.get("last_q").unwrap_or_default();
        if is_new_search {
            self.page = 1;
        }
        if let Some(path) = new_queue {
            self.show_key(QueueEdit::key(&path, &in_partition(&self.partition, "capacity")));
        }
        let value = posted.pairs().find(|(name, _)| name == "new_value").unwrap_or_default().1;
        match form.get("new_key").map(str::trim) {
            Some(name) => {
                let is_whole =
                    ["yarn.", "hadoop.", "heddle."].iter().any(|it| name.starts_with(it));
                let prefix = form.get("new_key_prefix").filter(|_| !is_whole).unwrap_or_default();
                let key = self.focus.insert(format!("{prefix}{name}")).clone();
                self.draft.set(key, value, &self.in_force.source);
            }
            None if value.is_empty() => {}
            None => self.not_added = Some(Refusal::invalid("that value has no key").into()),
        }
        is_new_search || self.focus.is_some() || self.not_added.is_some()
    }

    fn show_key(&mut self, key: String) {
        if let Some((path, _)) = owner(&key, |it| self.outline.has(it)) {
            self.queue.take_if(|it| it != path);
            self.turn_to(path);
        }
        self.focus = Some(key);
    }

    /// The draft as an edit, and the properties that it leads to.
    fn edit(&self) -> Result<(QueueEdit, Source), Refusal> {
        let edit = self.draft.edit(|it| self.outline.has(it)).bounded()?;
        let mut after = self.in_force.source.clone();
        edit.apply(&mut after)?;
        Ok((edit, after))
    }

    /// The query of the view that is shown.
    pub(super) fn place(&self) -> Params {
        let place = Params::default().and("partition", partition_name(&self.partition));
        let place = self.queue.iter().fold(place, |place, queue| place.and("queue", queue));
        if self.page > 1 { place.and("page", &self.page.to_string()) } else { place }
    }

    pub(super) fn address(&self, place: &Params) -> String {
        format!("{EDITOR}{}", place.query())
    }

    /// What was typed for a new queue or key, if that was not added.
    pub(super) fn kept(&self, name: &str) -> Option<&str> {
        self.form.get(name).filter(|_| self.not_added.is_some())
    }

    fn queues_page(&self) -> String {
        let query = Params::default().link_with("partition", partition_name(&self.partition));
        format!("{}{query}", Section::QUEUES.path)
    }

    async fn editing(&mut self, review: Option<&Review>, news: Markup) -> Markup {
        self.queue
            .take_if(|it| it != NO_QUEUE && (!self.outline.has(it) || self.draft.removes(it)));
        let permission = self.visit.may(Action::Administer).await;
        let errors = review.and_then(Review::report).map_or(&[][..], |it| &it.errors);
        let source = &self.in_force.source;
        let mut fields = Fields::new(source, &self.draft, errors, self.focus.as_deref());
        let view = match self.queue.as_deref() {
            None => self.tree(&mut fields),
            Some(NO_QUEUE) => self.scheduler_keys(&mut fields),
            Some(path) => self.queue_keys(path, &mut fields),
        };
        html! {
            h1 { "Edit queues" }
            form .editor method="post" action=(self.address(&self.place())) autocomplete="off" spellcheck="false" {
                // The first button of a form is the one that the Enter key presses.
                p .bar {
                    button .primary name="review" value="yes" { "Review" }
                    a .button href=(self.queues_page()) { "Cancel" }
                    span { "Version " (self.in_force.version) " is in force. Nothing changes until you have reviewed it." }
                }
                (news)
                @if follows_file(self.visit) {
                    p .callout { "The queues come from " code { "capacity-scheduler.xml" } ". You can try a change here, and get the properties to put there." }
                } @else if let Err(why) = &permission {
                    p .callout { b { "You may not apply a change: " } (sentence(why)) ". You can draft one, and get its command for someone who may." }
                }
                @if let Some(why) = &self.not_added { (refusal("It was not added", why)) }
                @if let Some(why) = review.and_then(Review::failure) { (refusal("It could not be checked", why)) }
                @if !errors.is_empty() {
                    section #errors .callout .refused role="alert" {
                        h2 { (counted(errors.len() as u64, "error")) " to correct" }
                        (findings_table("Errors", errors))
                    }
                }
                (self.pending()) (self.tabs()) (view) (self.carried(&fields, self.queue.is_some()))
            }
        }
    }

    /// The part of the form's state that the page has no field for.
    fn carried(&self, fields: &Fields<'_>, lacks_search: bool) -> Markup {
        html! {
            (self.draft.hidden(&self.in_force.source, &fields.made))
            input type="hidden" name="last_q" value=(self.filter);
            @if lacks_search { input type="hidden" name="q" value=(self.filter); }
        }
    }

    /// These are buttons, since a link would leave the draft behind.
    fn tabs(&self) -> Markup {
        let (place, current) = (self.place(), |is: bool| is.then_some("true"));
        html! {
            div .tabs role="group" aria-label="Partition" {
                span { "Partition" }
                @for it in self.partitions.all() {
                    @let name = partition_name(&it.name);
                    button formaction=(self.address(&place.with("partition", name))) aria-current=[current(it.name == self.partition)] { (name) }
                }
            }
            div .tabs role="group" aria-label="View" {
                span { "View" }
                button formaction=(self.address(&place.without("queue"))) aria-current=[current(self.queue.is_none())] { "Tree" }
                button formaction=(self.address(&place.with("queue", NO_QUEUE))) aria-current=[current(self.queue.as_deref() == Some(NO_QUEUE))] { "Scheduler-wide keys" }
            }
        }
    }

    /// The whole draft, of which the page may show only a part.
    fn pending(&self) -> Markup {
        let undo = |name: &str, subject: &str| {
            html! {
                " " button name=(name) value=(subject) aria-label={ "Undo " (subject) } { "Undo" }
            }
        };
        html! {
            @if self.draft.len() > 0 {
                details #pending {
                    summary { (counted(self.draft.len() as u64, "change")) " in this draft" }
                    ul {
                        @for path in &self.draft.added { li { "Add " (difference::value(path)) (undo("remove", path)) } }
                        @for path in &self.draft.removed { li { "Remove " (difference::value(path)) (undo("keep", path)) } }
                        @for (key, value) in &self.draft.keys { li { (difference::key(key)) ": " (difference::value(value)) (undo("undo", key)) } }
                    }
                }
            }
        }
    }

    fn reviewing(&self, place: Place, review: Review, after: Source, news: Markup) -> Response {
        let before = &self.in_force.source;
        let pairs = differences(before, &after)
            .map(|it| format!("{}={}", it.key, it.after.unwrap_or_default()));
        let arguments = Vec::from_iter(["queue".into(), "set".into()].into_iter().chain(pairs));
        // A command is shown as one line, so it cannot hold a value that has several.
        let has_command = !arguments.iter().any(|it| it.contains(char::is_control));
        let offer = Offer {
            permission: review.permission.clone(),
            label: "Apply".into(),
            destroys: !self.draft.removed.is_empty(),
            commands: Vec::from_iter(has_command.then(|| command(arguments))),
            back: self.queues_page(),
        };
        let end = html! {
            @if follows_file(self.visit) {
                (for_the_files(before, &after, &offer.commands))
            } @else {
                (offer.button())
                @if !has_command { details { summary { "The same as edits of a file" } (properties(before, &after)) } }
            }
            (self.carried(&Fields::new(before, &self.draft, &[], None), true))
        };
        let (visit, in_force) = (self.visit.clone(), self.in_force.clone());
        let address = self.address(&self.place());
        let form = async move {
            let sections = review.sections(&visit, &in_force.source, &after).await;
            Ok(html! {
                form .editor method="post" action=(address) {
                    (news)
                    p .tools {
                        button { "Keep editing" }
                        span { "It would become version " (in_force.version + 1) "." }
                    }
                    (sections) (end)
                }
            })
        };
        let opening = html! { h1 { "Review the change" } };
        self.visit.slow_page(place, (Section::QUEUES, TITLE), opening, form)
    }
}
