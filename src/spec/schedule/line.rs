//! Reads five cron fields by the rules of a CronJob's parser, robfig/cron v3.
//!
//! `croner` finds the times, but reads some lines in another way, and refuses others. So each
//! entry that a CronJob takes is first rewritten in a form on which both agree. Any other entry,
//! such as `7` for Sunday or `L`, is left for `croner` to take or refuse.

/// What a field may hold.
struct Bounds {
    min: u64,
    max: u64,
    /// Names for the values, from `min` on.
    names: &'static [&'static str],
}

const MINUTES: Bounds = Bounds { min: 0, max: 59, names: &[] };
const HOURS: Bounds = Bounds { min: 0, max: 23, names: &[] };
const DAYS: Bounds = Bounds { min: 1, max: 31, names: &[] };
const MONTHS: Bounds = Bounds {
    min: 1,
    max: 12,
    names: &["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"],
};
const WEEKDAYS: Bounds = Bounds { min: 0, max: 6, names: &["sun", "mon", "tue", "wed", "thu", "fri", "sat"] };

const ANY: &str = "*";

/// The line as `croner` must see it, or `None` if a field that it needs holds only commas.
pub fn normalize(line: &str) -> Option<String> {
    let [minutes, hours, days, months, weekdays] = line.split_whitespace().collect::<Vec<_>>()[..] else {
        return Some(line.to_owned());
    };
    // When both day fields are restricted, either may match, so one of them may be empty.
    let (days, weekdays) = match (DAYS.field(days), WEEKDAYS.field(weekdays)) {
        (Some(days), Some(weekdays)) => (days, weekdays),
        (Some(days), None) if is_restricted(&days) => (days, ANY.into()),
        (None, Some(weekdays)) if is_restricted(&weekdays) => (ANY.into(), weekdays),
        _ => return None,
    };
    Some([MINUTES.field(minutes)?, HOURS.field(hours)?, days, MONTHS.field(months)?, weekdays].join(" "))
}

impl Bounds {
    /// A comma-separated list. One plain wildcard anywhere in it makes the field unrestricted.
    fn field(&self, text: &str) -> Option<String> {
        let written = text.split(',').filter(|entry| !entry.is_empty());
        let mut entries: Vec<String> = written.map(|entry| self.entry(entry).unwrap_or_else(|| entry.into())).collect();
        if entries.iter().any(|entry| entry == ANY) {
            // The other entries stay behind the wildcard, so that a wrong one is still refused.
            entries.retain(|entry| entry != ANY);
            entries.insert(0, ANY.into());
        }
        (!entries.is_empty()).then(|| entries.join(","))
    }

    /// A wildcard, a value or a range, with or without a step. `None` if a CronJob refuses it.
    fn entry(&self, text: &str) -> Option<String> {
        let (range, step) = match text.split_once('/') {
            // Every step past the field's end gives the first value alone.
            Some((range, step)) => (range, Some(number(step).filter(|step| *step > 0)?.min(self.max + 1))),
            None => (text, None),
        };
        let range = match range.split('-').collect::<Vec<_>>()[..] {
            ["*" | "?", ..] => ANY.to_owned(),
            [first] if step.is_some() => format!("{}-{}", self.value(first)?, self.max),
            [only] => self.value(only)?.to_string(),
            [first, last] => {
                let (first, last) = (self.value(first)?, self.value(last)?);
                (first <= last).then(|| format!("{first}-{last}"))?
            }
            _ => return None,
        };
        Some(match step {
            Some(step) if step > 1 => format!("{range}/{step}"),
            _ => range,
        })
    }

    fn value(&self, text: &str) -> Option<u64> {
        let named = (self.min..).zip(self.names).find(|(_, name)| name.eq_ignore_ascii_case(text));
        named.map(|(value, _)| value).or_else(|| number(text)).filter(|value| (self.min..=self.max).contains(value))
    }
}

fn number(text: &str) -> Option<u64> {
    text.parse().ok()
}

fn is_restricted(field: &str) -> bool {
    field.split(',').next() != Some(ANY)
}
