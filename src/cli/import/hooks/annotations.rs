//! What an object's Helm and Argo CD annotations mean to those tools.

use std::collections::BTreeMap;

use serde_json::Value;

pub const SYNC_WAVE: &str = "argocd.argoproj.io/sync-wave";
const HELM_HOOK: &str = "helm.sh/hook";
const HELM_WEIGHT: &str = "helm.sh/hook-weight";
const ARGO_CD_HOOK: &str = "argocd.argoproj.io/hook";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Tool {
    Helm,
    ArgoCd,
}

/// When a hook runs, compared with the release's ordinary objects.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Stage {
    Before,
    /// Argo CD's `Sync`: among them, by wave.
    During,
    After,
    BeforeDeletion,
    AfterDeletion,
}

impl Stage {
    pub fn is_deletion(self) -> bool {
        self >= Self::BeforeDeletion
    }
}

/// Which releases a hook runs in.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Occasion {
    Install,
    Upgrade,
    Any,
}

/// An event that is no stage of an install, an upgrade or a deletion.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum OtherEvent {
    Test,
    Rollback,
    FailedSync,
    /// Argo CD's `Skip`, or an event for which the tool passes over the object.
    Never,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Hook {
    pub tool: Tool,
    pub stages: BTreeMap<Stage, Occasion>,
    pub other_events: Vec<OtherEvent>,
    /// Helm's weight, or Argo CD's wave.
    pub weight: i64,
}

enum Event {
    At(Stage, Occasion),
    Other(OtherEvent),
}

impl Hook {
    pub fn of(object: &Value) -> Option<Self> {
        let helm = annotation(object, HELM_HOOK);
        // Argo CD goes by its own annotation, and by Helm's only if its own names no phase that it knows.
        if let Some(phases) = annotation(object, ARGO_CD_HOOK) {
            let events: Vec<Event> = phases.split(',').filter_map(argo_cd_event).collect();
            if !events.is_empty() || helm.is_none() {
                return Some(Self::new(Tool::ArgoCd, events, wave_of(object)));
            }
        }
        // Helm passes over an object with an event that it does not know.
        let events: Option<Vec<Event>> = helm?.split(',').map(helm_event).collect();
        Some(Self::new(Tool::Helm, events.unwrap_or_default(), number(object, HELM_WEIGHT).unwrap_or(0)))
    }

    fn new(tool: Tool, events: Vec<Event>, weight: i64) -> Self {
        let mut hook = Self { tool, stages: BTreeMap::new(), other_events: Vec::new(), weight };
        if events.is_empty() {
            hook.other_events.push(OtherEvent::Never);
        }
        for event in events {
            match event {
                Event::At(stage, occasion) => {
                    let so_far = hook.stages.entry(stage).or_insert(occasion);
                    if *so_far != occasion {
                        *so_far = Occasion::Any;
                    }
                }
                Event::Other(other) => hook.other_events.push(other),
            }
        }
        hook
    }

    /// Whether it runs on a deletion.
    pub fn is_for_deletion(&self) -> bool {
        self.stages.keys().any(|stage| stage.is_deletion())
    }

    /// Whether it runs on an upgrade.
    pub fn is_for_upgrades(&self) -> bool {
        self.stages.iter().any(|(stage, occasion)| !stage.is_deletion() && *occasion != Occasion::Install)
    }
}

/// The wave in which Argo CD applies an object.
pub fn wave_of(object: &Value) -> i64 {
    number(object, SYNC_WAVE).or(number(object, HELM_WEIGHT)).unwrap_or(0)
}

fn annotation<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][key].as_str()
}

/// Both tools pass over a weight that is no number.
fn number(object: &Value, key: &str) -> Option<i64> {
    annotation(object, key)?.parse::<i32>().ok().map(i64::from)
}

fn helm_event(name: &str) -> Option<Event> {
    Some(match name.trim().to_lowercase().as_str() {
        "pre-install" => Event::At(Stage::Before, Occasion::Install),
        "pre-upgrade" => Event::At(Stage::Before, Occasion::Upgrade),
        "post-install" => Event::At(Stage::After, Occasion::Install),
        "post-upgrade" => Event::At(Stage::After, Occasion::Upgrade),
        "pre-delete" => Event::At(Stage::BeforeDeletion, Occasion::Any),
        "post-delete" => Event::At(Stage::AfterDeletion, Occasion::Any),
        "pre-rollback" | "post-rollback" => Event::Other(OtherEvent::Rollback),
        "test" | "test-success" => Event::Other(OtherEvent::Test),
        _ => return None,
    })
}

fn argo_cd_event(name: &str) -> Option<Event> {
    Some(match name.trim() {
        "PreSync" => Event::At(Stage::Before, Occasion::Any),
        "Sync" => Event::At(Stage::During, Occasion::Any),
        "PostSync" => Event::At(Stage::After, Occasion::Any),
        "PreDelete" => Event::At(Stage::BeforeDeletion, Occasion::Any),
        "PostDelete" => Event::At(Stage::AfterDeletion, Occasion::Any),
        "SyncFail" => Event::Other(OtherEvent::FailedSync),
        "Skip" => Event::Other(OtherEvent::Never),
        _ => return None,
    })
}
