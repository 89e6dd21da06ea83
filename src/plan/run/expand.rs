//! Turns a command's outputs into the content of published objects, and back.

use std::collections::BTreeMap;

use serde_json::value::{RawValue, to_raw_value};

use crate::{
    api::{Expand, Publish},
    render::Data,
    spec::syntax,
};

/// The most objects that `expand: Objects` makes of one entry.
const MAX_OBJECTS: usize = 1000;

type Fields = BTreeMap<String, Box<RawValue>>;

/// A JSON string's text, or any other value as it was written, so that `1.10` stays `1.10`.
pub fn text(value: &RawValue) -> String {
    serde_json::from_str(value.get()).unwrap_or_else(|_| value.get().to_owned())
}

/// The data of each object that an entry writes, by name. An error quotes nothing of a value.
pub fn contents(entry: &Publish, name: &str, outputs: &Data) -> Result<BTreeMap<String, Data>, String> {
    let mut objects = BTreeMap::<String, Data>::new();
    if entry.expand != Some(Expand::Objects) {
        objects.entry(name.into()).or_default();
    }
    for (output, value) in outputs.iter().filter(|(output, _)| selects(entry, output)) {
        let fault = |why: String| format!("publish: output {output} {why}");
        match entry.expand {
            None => objects.entry(name.into()).or_default().extend([(output.clone(), value.clone())]),
            Some(Expand::Keys) => objects.entry(name.into()).or_default().extend(keys(value).map_err(fault)?),
            Some(Expand::Objects) => {
                for (key, inner) in fields(value).map_err(fault)? {
                    let name = format!("{name}-{key}");
                    syntax::object_name(&name)
                        .map_err(|why| fault(format!("has a key that makes no object's name: it {why}")))?;
                    let data = keys(inner.get().as_bytes()).map_err(|why| fault(format!("has a value that {why}")))?;
                    objects.entry(name).or_default().extend(data);
                }
            }
        }
    }
    if objects.len() > MAX_OBJECTS {
        return Err(format!("publish: the outputs expand to {} objects; the limit is {MAX_OBJECTS}", objects.len()));
    }
    Ok(objects)
}

/// `update: IfMissing`: puts the values that an entry's objects already hold into the outputs that
/// they are made from. `stored` has the name and data of each that exists.
pub fn adopt<'a>(
    entry: &Publish,
    base: &str,
    stored: &[(&str, &Data)],
    declared: impl Iterator<Item = &'a String>,
    outputs: &mut Data,
) -> Result<(), String> {
    let Some(&(first, data)) = stored.first() else { return Ok(()) };
    let overlaid = |name: &str, json: &[u8], data| overlaid(json, data).map_err(|why| format!("{name} {why}"));
    for output in declared.filter(|output| selects(entry, output)) {
        let adopted = match (entry.expand, outputs.get(output)) {
            (None, _) => data.get(output).cloned(),
            (Some(Expand::Keys), Some(json)) => overlaid(first, json, data)?.map(|json| json.get().into()),
            (Some(Expand::Objects), Some(json)) => {
                let (mut outer, mut changed) = (fields(json)?, false);
                for &(name, data) in stored {
                    if let Some(inner) = name.get(base.len() + 1..).and_then(|key| outer.get_mut(key))
                        && let Some(kept) = overlaid(name, inner.get().as_bytes(), data)?
                    {
                        (*inner, changed) = (kept, true);
                    }
                }
                serde_json::to_vec(&outer).ok().filter(|_| changed)
            }
            (Some(_), None) => None,
        };
        outputs.extend(adopted.map(|value| (output.clone(), value)));
    }
    Ok(())
}

/// A JSON object with the stored value for each of its keys that has one. `None` if that changes nothing.
fn overlaid(json: &[u8], stored: &Data) -> Result<Option<Box<RawValue>>, String> {
    let mut fields = fields(json)?;
    let mut changed = false;
    for (key, value) in &mut fields {
        if let Some(kept) = stored.get(key).filter(|kept| **kept != text(value).as_bytes()) {
            let kept = str::from_utf8(kept).ok().and_then(|kept| to_raw_value(kept).ok());
            *value = kept.ok_or("holds a value that is not UTF-8, which has no place in a JSON output")?;
            changed = true;
        }
    }
    Ok(to_raw_value(&fields).ok().filter(|_| changed))
}

fn selects(entry: &Publish, output: &String) -> bool {
    entry.outputs.is_empty() || entry.outputs.contains(output)
}

fn fields(json: &[u8]) -> Result<Fields, String> {
    serde_json::from_slice(json)
        .map_err(|error| format!("is not a JSON object (line {}, column {})", error.line(), error.column()))
}

fn keys(json: &[u8]) -> Result<Data, String> {
    let entry = |(key, value): (String, Box<RawValue>)| match syntax::data_key(&key) {
        Ok(()) => Ok((key, text(&value).into_bytes())),
        Err(why) => Err(format!("has a key that a Secret or ConfigMap cannot have: it {why}")),
    };
    fields(json)?.into_iter().map(entry).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn data(entries: &[(&str, &str)]) -> Data {
        entries.iter().map(|(key, value)| ((*key).into(), (*value).into())).collect()
    }

    #[test]
    fn outputs_expand_and_errors_quote_nothing() {
        let expand = |expand, json| contents(&Publish { expand, ..Publish::default() }, "s", &data(&[("o", json)]));
        let one = |name: &str, entries| Ok(BTreeMap::from([(name.to_owned(), data(entries))]));
        assert_eq!(expand(None, "{"), one("s", &[("o", "{")]));
        assert_eq!(expand(Some(Expand::Keys), r#"{"a": "x\n", "b": 1.10}"#), one("s", &[("a", "x\n"), ("b", "1.10")]));
        assert_eq!(expand(Some(Expand::Objects), r#"{"eu": {"a": [1]}}"#), one("s-eu", &[("a", "[1]")]));
        for json in ["hunter2", r#""hunter2""#, r#"{"hunter2/": {"hunter2/": 1}}"#, r#"["hunter2"]"#] {
            for kind in [Expand::Keys, Expand::Objects] {
                assert!(!expand(Some(kind), json).unwrap_err().contains("hunter2"));
            }
        }
        let many =
            |count| format!("{{{}}}", (0..count).map(|key| format!(r#""k{key}": {{}}"#)).collect::<Vec<_>>().join(","));
        let (most, more) = (many(1000), many(1001));
        assert!(expand(Some(Expand::Objects), &most).is_ok() && expand(Some(Expand::Objects), &more).is_err());
    }

    #[test]
    fn stored_values_become_the_outputs() {
        let table = [
            (None, "new", "old"),
            (Some(Expand::Keys), r#"{"o": "new", "p": 1}"#, r#"{"o":"old","p":1}"#),
            (
                Some(Expand::Objects),
                r#"{"eu": {"o": "new"}, "us": {"o": "new"}}"#,
                r#"{"eu":{"o":"old"},"us":{"o": "new"}}"#,
            ),
        ];
        for (expand, written, expected) in table {
            let mut outputs = data(&[("o", written)]);
            adopt(
                &Publish { expand, ..Publish::default() },
                "s",
                &[("s-eu", &data(&[("o", "old")]))],
                ["o".to_owned()].iter(),
                &mut outputs,
            )
            .unwrap();
            assert_eq!(outputs, data(&[("o", expected)]));
        }
        let (entry, binary) =
            (Publish { expand: Some(Expand::Keys), ..Publish::default() }, [("o".into(), vec![0xff])]);
        let refusal =
            adopt(&entry, "s", &[("s", &binary.into())], ["o".to_owned()].iter(), &mut data(&[("o", r#"{"o": 1}"#)]));
        assert!(refusal.unwrap_err().contains("not UTF-8"));
    }
}
