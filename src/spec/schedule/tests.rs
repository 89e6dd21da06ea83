use std::collections::BTreeSet;

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};

use super::Timetable;
use crate::api::Schedule;

fn timetable(line: &str, zone: &str) -> Result<Timetable, String> {
    let schedule = Schedule { cron: line.into(), time_zone: Some(zone.into()), starting_deadline: None };
    Timetable::parse(&schedule).map_err(|(_, why)| format!("{line}: {why}"))
}

fn time(text: &str) -> Timestamp {
    text.parse().unwrap()
}

/// The first two times after `from`.
fn times(line: &str, zone: &str, from: &str) -> Vec<String> {
    let (timetable, from) = (timetable(line, zone).unwrap(), time(from));
    let times = std::iter::successors(Some(from), |time| timetable.after(from, *time));
    times.skip(1).take(2).map(|time| time.to_string()).collect()
}

#[test]
fn schedules_run_once_across_clock_changes() {
    let table = [
        ("30 2 * * *", "2027-03-27T12:00:00Z", ["2027-03-28T01:00:00Z", "2027-03-29T00:30:00Z"]),
        ("30 2 * * *", "2027-10-30T12:00:00Z", ["2027-10-31T00:30:00Z", "2027-11-01T01:30:00Z"]),
        ("30 2-3 * * *", "2027-10-30T12:00:00Z", ["2027-10-31T00:30:00Z", "2027-10-31T02:30:00Z"]),
        ("30 */2 * * *", "2027-10-31T00:00:00Z", ["2027-10-31T00:30:00Z", "2027-10-31T01:30:00Z"]),
        ("0/20 * * * *", "2027-01-01T12:00:00.5Z", ["2027-01-01T12:20:00Z", "2027-01-01T12:40:00Z"]),
        ("@weekly", "2027-01-01T12:00:00Z", ["2027-01-02T23:00:00Z", "2027-01-09T23:00:00Z"]),
    ];
    for (line, from, expected) in table {
        assert_eq!(times(line, "Europe/Paris", from), expected, "{line}");
    }
}

#[test]
fn days_and_names_give_their_times() {
    let table = [
        ("0 4 */1 * 5", ["2027-01-08T04:00:00Z", "2027-01-15T04:00:00Z"]),
        ("0 4 */2 * 5", ["2027-01-05T04:00:00Z", "2027-01-07T04:00:00Z"]),
        ("@yearly", ["2028-01-01T00:00:00Z", "2029-01-01T00:00:00Z"]),
        ("@annually", ["2028-01-01T00:00:00Z", "2029-01-01T00:00:00Z"]),
        ("@monthly", ["2027-02-01T00:00:00Z", "2027-03-01T00:00:00Z"]),
        ("@daily", ["2027-01-05T00:00:00Z", "2027-01-06T00:00:00Z"]),
        ("@midnight", ["2027-01-05T00:00:00Z", "2027-01-06T00:00:00Z"]),
        ("@hourly", ["2027-01-04T13:00:00Z", "2027-01-04T14:00:00Z"]),
        // A CronJob takes none of these.
        ("0 4 */1 * 7", ["2027-01-10T04:00:00Z", "2027-01-17T04:00:00Z"]),
        ("0 4 * * sat-sun", ["2027-01-09T04:00:00Z", "2027-01-10T04:00:00Z"]),
        ("0 4 L * *", ["2027-01-31T04:00:00Z", "2027-02-28T04:00:00Z"]),
        ("0 4 * 2 5#5", ["2036-02-29T04:00:00Z", "2064-02-29T04:00:00Z"]),
    ];
    for (line, expected) in table {
        assert_eq!(times(line, "UTC", "2027-01-04T12:00:00Z"), expected, "{line}");
    }
}

#[test]
fn a_day_that_never_comes_gives_no_time() {
    for line in ["0 0 31 2 *", ", * * * *", "0 0 , * *", "0 0 , * ,"] {
        assert_eq!(times(line, "UTC", "2027-01-04T12:00:00Z"), [""; 0], "{line}");
    }
}

#[test]
fn every_counts_whole_seconds_from_its_start() {
    let table = [
        ("@every 36h", ["2027-03-29T00:00:07Z", "2027-03-30T12:00:07Z"]),
        ("@every 1h30m", ["2027-03-27T13:30:07Z", "2027-03-27T15:00:07Z"]),
        ("@every 4.35h", ["2027-03-27T16:21:07Z", "2027-03-27T20:42:07Z"]),
        ("@every 2900ms", ["2027-03-27T12:00:09Z", "2027-03-27T12:00:11Z"]),
        ("@every 0", ["2027-03-27T12:00:08Z", "2027-03-27T12:00:09Z"]),
        ("@every -1h", ["2027-03-27T12:00:08Z", "2027-03-27T12:00:09Z"]),
    ];
    for (line, expected) in table {
        assert_eq!(times(line, "Europe/Paris", "2027-03-27T12:00:07.9Z"), expected, "{line}");
    }
    let (hourly, start) = (timetable("@every 1h", "UTC").unwrap(), time("2027-01-01T00:10:00Z"));
    let late = time("2027-01-01T05:30:00Z");
    assert_eq!(hourly.latest(start, late), Some(time("2027-01-01T05:10:00Z")));
    assert_eq!(hourly.after(start, late), Some(time("2027-01-01T06:10:00Z")));
    assert_eq!(hourly.after(start, time("2026-12-31T00:00:00Z")), Some(time("2027-01-01T01:10:00Z")));
}

#[test]
fn the_latest_time_is_never_one_from_before_the_start() {
    let (fridays, tuesday) = (timetable("0 4 */1 * 5", "UTC").unwrap(), time("2027-01-05T04:00:00Z"));
    assert_eq!(fridays.latest(tuesday, tuesday), None);
}

#[test]
fn wrong_lines_are_refused() {
    let fields = ["", "* * * *", "* * * * * *", "60 * * * *", "5-1 * * * *", "*/0 * * * *", "* * 0 * *", "* * * * 8"];
    let names = ["@reboot", "@every", "@every ", "@every 1d", "@every 5", "@every 9999999h", "TZ=UTC @daily"];
    for line in fields.into_iter().chain(names) {
        assert!(timetable(line, "UTC").is_err(), "{line}");
    }
}

/// One field, with the meaning that the parser of CronJobs (robfig/cron v3) gives it. The text is
/// generated from the meaning, so the test shares no parsing with the code that it checks.
#[derive(Default)]
struct Field {
    text: String,
    values: BTreeSet<i8>,
    /// An entry is a wildcard, with no step above 1.
    unrestricted: bool,
}

impl Field {
    fn random(rng: &mut Rng, min: i8, max: i8, names: &str) -> Self {
        let mut field = Self::default();
        let count = if rng.u8(..60) == 0 { 0 } else { [1, 1, 1, 2, 3][rng.usize(..5)] };
        let mut entries: Vec<String> = (0..count).map(|_| field.add_entry(rng, min, max, names)).collect();
        while entries.join(",").is_empty() || rng.u8(..20) == 0 {
            entries.insert(rng.usize(..=entries.len()), String::new());
        }
        Self { text: entries.join(","), ..field }
    }

    fn add_entry(&mut self, rng: &mut Rng, min: i8, max: i8, names: &str) -> String {
        let step = rng.bool().then(|| [1, 1, 2, 3, 7, rng.usize(1..70), 4_000_000_000][rng.usize(..7)]);
        let low = rng.i8(min..=max);
        let high = rng.i8(low..=max);
        let mut spell = |value: i8| match (rng.u8(..10), names.split_whitespace().nth((value - min) as usize)) {
            (0, _) => format!("0{value}"),
            (1, _) => format!("+{value}"),
            (2 | 3, Some(name)) => name.to_lowercase(),
            (4, Some(name)) => name.to_uppercase(),
            (5, Some(name)) => name.to_owned(),
            _ => value.to_string(),
        };
        let (low_text, high_text) = (spell(low), spell(high));
        let (range, values) = match rng.u8(..3) {
            0 => {
                self.unrestricted |= step.is_none_or(|step| step == 1);
                (["*", "*", "*", "?", "*-5"][rng.usize(..5)].to_owned(), min..=max)
            }
            1 => (low_text, low..=if step.is_some() { max } else { low }),
            _ => (format!("{low_text}-{high_text}"), low..=high),
        };
        self.values.extend(values.step_by(step.unwrap_or(1)));
        step.map_or(range.clone(), |step| format!("{range}/{step}"))
    }
}

/// The first minute after `from` that the fields name, looked for day by day. The zone is UTC.
fn expected_after([minutes, hours, days, months, weekdays]: &[Field; 5], from: Timestamp) -> Option<Timestamp> {
    const DAY: i64 = 24 * 3600;
    let midnights = (from.as_second() / DAY..).take(5 * 366).map(|day| day * DAY);
    let is_named = |midnight: &i64| {
        let date = jiff::tz::Offset::UTC.to_datetime(Timestamp::from_second(*midnight).unwrap());
        let day = days.values.contains(&date.day());
        let weekday = weekdays.values.contains(&date.weekday().to_sunday_zero_offset());
        let needs_both = days.unrestricted || weekdays.unrestricted;
        months.values.contains(&date.month()) && if needs_both { day && weekday } else { day || weekday }
    };
    let seconds = midnights
        .filter(is_named)
        .flat_map(|midnight| hours.values.iter().map(move |hour| midnight + i64::from(*hour) * 3600))
        .flat_map(|hour| minutes.values.iter().map(move |minute| hour + i64::from(*minute) * 60));
    seconds.map(|second| Timestamp::from_second(second).unwrap()).find(|time| *time > from)
}

#[test]
fn generated_lines_give_the_times_of_a_cron_job() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..5000 {
        let fields = [
            Field::random(&mut rng, 0, 59, ""),
            Field::random(&mut rng, 0, 23, ""),
            Field::random(&mut rng, 1, 31, ""),
            Field::random(&mut rng, 1, 12, "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec"),
            Field::random(&mut rng, 0, 6, "Sun Mon Tue Wed Thu Fri Sat"),
        ];
        let line = fields.each_ref().map(|field| field.text.as_str()).join([" ", " ", "  ", "\t"][rng.usize(..4)]);
        let timetable = timetable(&line, "UTC").unwrap();
        for _ in 0..2 {
            let from = Timestamp::from_second(rng.i64(1_700_000_000..2_000_000_000)).unwrap();
            let next = timetable.after(from, from);
            assert_eq!(next, expected_after(&fields, from), "{line:?} after {from}");
            let Some(next) = next else { break };
            let following = timetable.after(next, next);
            assert_eq!(following, expected_after(&fields, next), "{line:?} after {next}");
            let just_before = following.unwrap() - SignedDuration::from_secs(1);
            assert_eq!(timetable.latest(next, just_before), Some(next), "{line:?} before {just_before}");
        }
    }
}
