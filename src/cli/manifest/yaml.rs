//! YAML and JSON as kubectl reads them, with the place of each value.

use std::{
    collections::{BTreeMap, HashMap},
    ops::Range,
    rc::Rc,
};

use granit_parser::{Event, Parser, ScalarStyle, Tag};
use serde::de::IgnoredAny;
use serde_json::Value;

use super::{Finding, scalar};

/// The most that a file may weigh. It bounds time and memory, whatever aliases do.
const MAX_WEIGHT: usize = 64 << 20;
const NODE_WEIGHT: usize = 16;
const MAX_DEPTH: usize = 200;

/// Bytes of a file.
pub type Span = Range<usize>;

/// A value and its place. An alias shares what it stands for.
#[derive(Clone)]
pub struct Node {
    pub span: Span,
    pub data: Data,
    /// About its size in bytes with all aliases spelled out.
    pub weight: usize,
    depth: usize,
}

#[derive(Clone)]
pub enum Data {
    Scalar(Value),
    List(Rc<[Node]>),
    Map(Rc<BTreeMap<String, Entry>>),
}

/// A field of a map.
#[derive(Clone)]
pub struct Entry {
    pub key: Span,
    pub value: Node,
}

impl Node {
    pub fn entry(&self, name: &str) -> Option<&Entry> {
        let Data::Map(entries) = &self.data else { return None };
        entries.get(name)
    }

    pub fn get(&self, name: &str) -> Option<&Node> {
        self.entry(name).map(|entry| &entry.value)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        let Data::Scalar(value) = &self.get(name)?.data else { return None };
        value.as_str()
    }

    pub fn is_null(&self) -> bool {
        matches!(self.data, Data::Scalar(Value::Null))
    }

    /// As JSON, without the fields that are null.
    pub fn to_value(&self) -> Value {
        match &self.data {
            Data::Scalar(value) => value.clone(),
            Data::List(items) => items.iter().map(Self::to_value).collect(),
            Data::Map(entries) => (entries.iter().filter(|(_, entry)| !entry.value.is_null()))
                .map(|(name, entry)| (name.clone(), entry.value.to_value()))
                .collect(),
        }
    }

    /// The place of a field such as `spec.commands[1].name`, or of as much of it as is written.
    pub fn locate(&self, path: &str) -> Span {
        let (mut node, mut span, mut rest) = (self, self.span.clone(), path);
        while let Some((key, inner, after)) = node.step(rest) {
            let is_word = matches!(inner.data, Data::Scalar(_)) && !inner.span.is_empty();
            span = key.filter(|_| !is_word).unwrap_or(&inner.span).clone();
            (node, rest) = (inner, after.trim_start_matches('.'));
        }
        span
    }

    fn step<'a>(&self, path: &'a str) -> Option<(Option<&Span>, &Node, &'a str)> {
        if let Data::List(items) = &self.data {
            let (index, rest) = path.strip_prefix('[')?.split_once(']')?;
            return Some((None, items.get(index.parse::<usize>().ok()?)?, rest));
        }
        // A key may hold dots itself, so the longest one that exists wins.
        let mut ends = [path.len()].into_iter().chain(path.rmatch_indices(['.', '[']).map(|(end, _)| end));
        ends.find_map(|end| self.entry(&path[..end]).map(|entry| (Some(&entry.key), &entry.value, &path[end..])))
    }
}

/// A document, and what kubectl would read in it otherwise than it looks.
pub struct Document {
    pub root: Node,
    pub warnings: Vec<Finding>,
}

/// The documents of a file up to its first syntax error, and that error.
pub fn parse(text: &str) -> (Vec<Document>, Option<Finding>) {
    let mut builder = Builder { text, ..Builder::default() };
    let error = json_values(text).into_iter().try_for_each(|part| builder.read(part)).err();
    (builder.documents, error)
}

/// JSON values may follow each other with no `---`. Anything else is one YAML stream.
fn json_values(text: &str) -> Vec<Span> {
    let (mut parts, mut start) = (Vec::new(), 0);
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    while text[start..].trim_start().starts_with('{') && values.next().is_some_and(|value| value.is_ok()) {
        parts.push(start..values.byte_offset());
        start = values.byte_offset();
    }
    parts.push(start..text.len());
    parts
}

#[derive(Default)]
struct Builder<'a> {
    text: &'a str,
    documents: Vec<Document>,
    warnings: Vec<Finding>,
    anchors: HashMap<usize, Node>,
    /// The collections that have begun: their start, anchor and children so far.
    open: Vec<(usize, usize, Vec<Node>)>,
    weight: usize,
}

impl Builder<'_> {
    fn read(&mut self, part: Span) -> Result<(), Finding> {
        let options = granit_parser::options! { emit_comments: false };
        for event in Parser::new_from_str_with_options(&self.text[part.clone()], options) {
            let (event, place) = event.map_err(|error| {
                let at = part.start + error.marker().byte_offset().unwrap_or_default();
                Finding::error(at..at, "", format!("not valid YAML: {}", error.info()))
            })?;
            let span = place.byte_range().unwrap_or_default();
            let span = part.start + span.start..part.start + span.end;
            match event {
                Event::Scalar { value: text, style, anchor_id: anchor, tag, .. } => {
                    let value = scalar_value(&text, style, tag.as_deref()).ok_or_else(|| {
                        Finding::error(span.clone(), "", "JSON cannot hold this value; quote it if it is text")
                    })?;
                    let node = Node { span, data: Data::Scalar(value), weight: NODE_WEIGHT + text.len(), depth: 0 };
                    self.add(node.weight, node, anchor)?;
                }
                Event::Alias { anchor_id: anchor, .. } => {
                    let inside = || Finding::error(span, "", "an alias cannot stand inside its own anchor");
                    let node = self.anchors.get(&anchor).cloned().ok_or_else(inside)?;
                    self.add(node.weight, node, 0)?;
                }
                Event::SequenceStart { anchor_id: anchor, .. } | Event::MappingStart { anchor_id: anchor, .. } => {
                    self.open.push((span.start, anchor, Vec::new()));
                }
                Event::SequenceEnd { .. } => self.close(false, span.end)?,
                Event::MappingEnd { .. } => self.close(true, span.end)?,
                _ => {}
            }
        }
        Ok(())
    }

    fn close(&mut self, is_map: bool, end: usize) -> Result<(), Finding> {
        let Some((start, anchor, children)) = self.open.pop() else { return Ok(()) };
        let weight = NODE_WEIGHT + children.iter().map(|child| child.weight).sum::<usize>();
        let depth = 1 + children.iter().map(|child| child.depth).max().unwrap_or(0);
        let data = if is_map { Data::Map(self.entries(children)?.into()) } else { Data::List(children.into()) };
        self.add(NODE_WEIGHT, Node { span: start..end.max(start), data, weight, depth }, anchor)
    }

    fn add(&mut self, weight: usize, node: Node, anchor: usize) -> Result<(), Finding> {
        self.weight += weight;
        if self.weight > MAX_WEIGHT {
            let message = format!("the file holds more than {} MiB with its aliases spelled out", MAX_WEIGHT >> 20);
            return Err(Finding::error(node.span, "", message));
        }
        if node.depth > MAX_DEPTH {
            return Err(Finding::error(node.span, "", format!("is nested more than {MAX_DEPTH} deep")));
        }
        if anchor != 0 {
            self.anchors.insert(anchor, node.clone());
        }
        match self.open.last_mut() {
            Some((_, _, children)) => children.push(node),
            None => {
                self.anchors.clear();
                self.documents.push(Document { root: node, warnings: std::mem::take(&mut self.warnings) });
            }
        }
        Ok(())
    }

    fn entries(&mut self, children: Vec<Node>) -> Result<BTreeMap<String, Entry>, Finding> {
        let mut entries = BTreeMap::new();
        let mut written = HashMap::new();
        let mut children = children.into_iter();
        while let (Some(key), Some(value)) = (children.next(), children.next()) {
            let name = self.key(&key)?;
            if self.text.get(key.span.clone()) == Some("<<") {
                for (name, entry) in merged(&value)? {
                    if let Some(span) = written.remove(&name) {
                        let message = format!("kubectl lets the << below replace {name:?}; put the << first");
                        self.warnings.push(Finding::warning(span, "", message));
                    }
                    entries.insert(name, entry);
                }
                continue;
            }
            if written.insert(name.clone(), key.span.clone()).is_some() {
                let message = format!("{name:?} is set twice; kubectl keeps only this one");
                self.warnings.push(Finding::warning(key.span.clone(), "", message));
            }
            entries.insert(name, Entry { key: key.span, value });
        }
        Ok(entries)
    }

    fn key(&mut self, key: &Node) -> Result<String, Finding> {
        match &key.data {
            Data::Scalar(Value::String(name)) => Ok(name.clone()),
            Data::Scalar(value) if !value.is_null() => {
                let (name, typed) = (value.to_string(), self.text.get(key.span.clone()).unwrap_or_default());
                if name != typed {
                    let message = format!("kubectl reads the key {typed} as {name:?}; quote it: {typed:?}");
                    self.warnings.push(Finding::warning(key.span.clone(), "", message));
                }
                Ok(name)
            }
            Data::Scalar(_) => Err(Finding::error(key.span.clone(), "", "a key must be text; quote it")),
            _ => Err(Finding::error(key.span.clone(), "", "a key must be text; is this a template, not yet rendered?")),
        }
    }
}

/// What a `<<` brings in. Of several maps, the first wins.
fn merged(value: &Node) -> Result<BTreeMap<String, Entry>, Finding> {
    let maps = if let Data::List(maps) = &value.data { maps } else { std::slice::from_ref(value) };
    let mut entries = BTreeMap::new();
    for map in maps.iter().rev() {
        let Data::Map(fields) = &map.data else {
            return Err(Finding::error(map.span.clone(), "", "<< takes a map, or a list of maps"));
        };
        entries.extend(fields.iter().map(|(name, entry)| (name.clone(), entry.clone())));
    }
    Ok(entries)
}

fn scalar_value(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Option<Value> {
    let tag = tag.map(|tag| tag.suffix_in_namespace("tag:yaml.org,2002:").unwrap_or_default());
    match tag.as_deref() {
        Some("bool" | "float" | "int" | "null") => scalar::resolve(text).filter(|value| !value.is_string()),
        Some("binary") => {
            let bytes = data_encoding::BASE64_MIME.decode(text.as_bytes()).ok()?;
            Some(String::from_utf8_lossy(&bytes).into())
        }
        None if matches!(style, ScalarStyle::Plain { .. }) => scalar::resolve(text),
        _ => Some(text.into()),
    }
}
