//! The text form in which YARN passes an application's deadline.

use chrono::DateTime;
use heddle_core::Refusal;
use heddle_core::bounds::quote;

const FORMAT: &str = "%Y-%m-%dT%H:%M:%S%.3f%z";

/// A deadline that is still to come.
pub fn deadline(text: &str, now_ms: u64) -> Result<u64, Refusal> {
    match read(text)? {
        ends_ms if ends_ms > now_ms => Ok(ends_ms),
        _ => Err(Refusal::invalid(format!("{text} has already passed"))),
    }
}

fn read(text: &str) -> Result<u64, Refusal> {
    let time = DateTime::parse_from_str(text, FORMAT).ok();
    time.and_then(|time| time.timestamp_millis().try_into().ok()).ok_or_else(|| {
        Refusal::invalid(format!("{} is not a time like 2030-01-31T23:59:00.000+0000", quote(text)))
    })
}

/// `None` for a time so far off that it stands for never.
pub(super) fn write(unix_ms: u64) -> Option<String> {
    Some(DateTime::from_timestamp_millis(unix_ms.try_into().ok()?)?.format(FORMAT).to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_keeps_its_instant_whatever_its_zone() {
        let unix_ms = read("2030-01-01T05:30:00.250+0530").unwrap();
        assert_eq!(unix_ms, 1_893_456_000_250);
        assert_eq!(write(unix_ms).unwrap(), "2030-01-01T00:00:00.250+0000");
        assert_eq!(write(u64::MAX), None);
        assert!(read("tomorrow").unwrap_err().message.contains("'tomorrow' is not a time"));
    }
}
