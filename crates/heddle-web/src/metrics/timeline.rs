//! The metrics of publishing to the timeline service, which every replica has from the log.

use heddle_core::timeline::{Loss, Tally, TimelineVersion};

use super::exposition::{Lines, Series, counters, gauges, series};

fn number(version: TimelineVersion) -> (&'static str, &'static str) {
    match version {
        TimelineVersion::One => ("version", "1"),
        TimelineVersion::Two => ("version", "2"),
    }
}

fn losses((version, tally): &(TimelineVersion, Tally)) -> [Series; 4] {
    Loss::ALL.map(|loss| {
        let reason = match loss {
            Loss::Full => "backlog_full",
            Loss::Refused => "refused",
            Loss::NoCollector => "no_collector",
            Loss::TurnedOff => "turned_off",
        };
        series(&[("reason", reason), number(*version)], tally.lost[loss as usize] as f64)
    })
}

#[rustfmt::skip]
pub(super) fn lines(tallies: &[(TimelineVersion, Tally)]) -> Lines<'static> {
    let by_version = |value: fn(&Tally) -> u64| {
        Vec::from_iter(tallies.iter().map(|(version, it)| series(&[number(*version)], value(it) as f64)))
    };
    let families = [
        gauges("timeline_backlog_events", "Events that the timeline service has yet to take.", by_version(|it| it.waiting)),
        gauges("timeline_backlog_bytes", "The memory that those events count for.", by_version(|it| it.waiting_bytes)),
        counters("timeline_events_published_total", "Events that the timeline service has taken.", by_version(|it| it.published)),
        counters("timeline_events_dropped_total", "Events that the timeline service will never have.", Vec::from_iter(tallies.iter().flat_map(losses))),
    ];
    Box::new(families.into_iter().flatten())
}
