//! The times of a schedule: those that a CronJob with the same line has.

mod line;
#[cfg(test)]
mod tests;

use croner::{
    Cron,
    parser::{CronParser, FixedTimeRule, Seconds, Year},
};
use jiff::{
    Timestamp,
    tz::{TimeZone, TimeZoneDatabase},
};

use super::digest;
use crate::api::Schedule;

/// The start of 4950. `croner` gives up a search in the year 5000, and every combination of a
/// date and a weekday comes within 40 years, so a short search from here shows if a line has any time.
const NEAR_THE_END_OF_SEARCH: i64 = 94_039_833_600;

/// The times of a schedule.
#[derive(Debug)]
pub struct Timetable {
    times: Times,
    /// Changes when the line or the time zone does.
    pub digest: String,
}

#[derive(Debug)]
enum Times {
    Calendar(Box<Cron>, TimeZone),
    Every {
        seconds: i64,
    },
    /// A line such as `0 0 31 2 *`, which people give to a CronJob that they only start by hand.
    Never,
}

impl Timetable {
    /// Reads a schedule, or says which of its fields is wrong and why.
    pub fn parse(schedule: &Schedule) -> Result<Self, (&'static str, String)> {
        let name = schedule.time_zone.as_deref().unwrap_or("UTC");
        // The bundled zones, so that the CLI and the operator agree on every machine.
        let zone = (TimeZoneDatabase::bundled().get(name).ok().filter(|zone| !zone.is_unknown()))
            .ok_or_else(|| ("timeZone", format!("{name:?} is no time zone; use an IANA name such as Europe/Paris")))?;
        let line = &schedule.cron;
        if line.contains("TZ=") {
            return Err(("cron", "give the time zone in spec.schedule.timeZone, not in the cron line".into()));
        }
        let times = match line.strip_prefix("@every") {
            Some(interval) => every(interval.trim()),
            None => calendar(line, zone),
        };
        Ok(Self { times: times.map_err(|why| ("cron", why))?, digest: digest::of_json(&[line, name]) })
    }

    /// The first time after `time`. `@every` counts its intervals from `start`.
    pub fn after(&self, start: Timestamp, time: Timestamp) -> Option<Timestamp> {
        match &self.times {
            Times::Calendar(cron, zone) => next_occurrence(cron, zone, time.as_second()),
            Times::Every { seconds } => Timestamp::from_second(interval_start(start, *seconds, time) + seconds).ok(),
            Times::Never => None,
        }
    }

    /// The last time from `start` to `time`, both included. For `@every`, `start` is itself a time.
    pub fn latest(&self, start: Timestamp, time: Timestamp) -> Option<Timestamp> {
        let latest = match &self.times {
            Times::Calendar(cron, zone) => {
                cron.find_previous_occurrence(&zoned(time.as_second(), zone)?, true).ok()?.timestamp()
            }
            Times::Every { seconds } => Timestamp::from_second(interval_start(start, *seconds, time)).ok()?,
            Times::Never => return None,
        };
        (start..=time).contains(&latest).then_some(latest)
    }
}

/// As in a CronJob, the interval is cut to whole seconds, and is at least one.
fn every(interval: &str) -> Result<Times, String> {
    let wrong = || format!("@every needs a duration such as 90m or 36h, not {interval:?}");
    let parsed: kube::core::Duration = interval.parse().ok().filter(|_| !interval.is_empty()).ok_or_else(wrong)?;
    let nanoseconds = i64::try_from(std::time::Duration::from(parsed).as_nanos()).map_err(|_| wrong())?;
    let seconds = if parsed.is_negative() { 0 } else { nanoseconds / 1_000_000_000 };
    Ok(Times::Every { seconds: seconds.max(1) })
}

/// The second in which the interval around `time` began.
fn interval_start(start: Timestamp, seconds: i64, time: Timestamp) -> i64 {
    let elapsed = (time.as_second() - start.as_second()).max(0);
    start.as_second() + elapsed / seconds * seconds
}

fn calendar(line: &str, zone: TimeZone) -> Result<Times, String> {
    let Some(normalized) = line::normalize(line) else { return Ok(Times::Never) };
    let parser = (CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed))
        .sloppy_ranges(true)
        .fixed_time_rule(FixedTimeRule::NoWildcard)
        .build();
    let form = "minute, hour, day of month, month and day of week";
    let cron = parser.parse(&normalized).map_err(|error| format!("{line:?} is no cron line of {form}: {error}"))?;
    Ok(match next_occurrence(&cron, &zone, NEAR_THE_END_OF_SEARCH) {
        Some(_) => Times::Calendar(Box::new(cron), zone),
        None => Times::Never,
    })
}

fn next_occurrence(cron: &Cron, zone: &TimeZone, second: i64) -> Option<Timestamp> {
    Some(cron.find_next_occurrence(&zoned(second, zone)?, false).ok()?.timestamp())
}

fn zoned(second: i64, zone: &TimeZone) -> Option<jiff::ZonedDateTime> {
    Some(Timestamp::from_second(second).ok()?.to_zoned_datetime(zone.clone()))
}
