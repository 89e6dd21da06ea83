//! The TaskTemplates, and the Tasks that include each.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::{
    plan::world::{TaskKey, TemplateView, WantedTemplate},
    spec::TemplateId,
};

#[derive(Default)]
pub struct Templates {
    views: BTreeMap<TemplateId, TemplateView>,
    /// The Tasks that name each template, whether or not it exists or allows them.
    users: HashMap<TemplateId, BTreeSet<TaskKey>>,
    /// The templates whose status may be out of date.
    unreported: BTreeSet<TemplateId>,
}

impl Templates {
    pub fn get(&self, id: &TemplateId) -> Option<&TemplateView> {
        self.views.get(id)
    }

    /// The templates of a namespace, or of all.
    pub fn ids(&self, namespace: Option<&str>) -> BTreeSet<TemplateId> {
        self.views.keys().filter(|id| namespace.is_none_or(|namespace| namespace == id.namespace)).cloned().collect()
    }

    /// Replaces or removes a template. Returns the Tasks for which that is news.
    pub fn set(&mut self, id: &TemplateId, view: Option<TemplateView>) -> Vec<TaskKey> {
        let spec_version = |view: &TemplateView| (view.uid.clone(), view.generation);
        let is_news = self.views.get(id).map(spec_version) != view.as_ref().map(spec_version);
        match view {
            Some(view) => self.views.insert(id.clone(), view),
            None => self.views.remove(id),
        };
        self.report_again(id);
        self.users(id).filter(|_| is_news).cloned().collect()
    }

    pub fn users(&self, id: &TemplateId) -> impl Iterator<Item = &TaskKey> + use<'_> {
        self.users.get(id).into_iter().flatten()
    }

    /// Notes which templates a Task names now.
    pub fn set_includes(&mut self, key: &TaskKey, old: &[WantedTemplate], new: &[WantedTemplate]) {
        if old == new {
            return;
        }
        for WantedTemplate { id, .. } in old {
            super::remove_from_set(&mut self.users, id, key);
            self.report_again(id);
        }
        for WantedTemplate { id, .. } in new {
            self.users.entry(id.clone()).or_default().insert(key.clone());
            self.report_again(id);
        }
    }

    pub fn report_again(&mut self, id: &TemplateId) {
        if self.views.contains_key(id) {
            self.unreported.insert(id.clone());
        }
    }

    pub fn take_unreported(&mut self) -> BTreeSet<TemplateId> {
        std::mem::take(&mut self.unreported)
    }
}
