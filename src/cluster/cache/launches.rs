//! Jobs and pods. One that is deleted stays, marked as gone, until its Task's status has no more use for it.

use super::Cache;
use crate::{
    api::keys,
    cluster::wire,
    plan::world::{ContainerView, JobView, Launch, PodView, TaskKey},
};

impl Cache {
    /// Takes in a version of a Job.
    pub fn job_seen(&mut self, job: &wire::Job, gone: bool) {
        self.take_job(job, gone, true);
    }

    /// Takes in the answer to a write to a Job. The pass that made it needs no waking.
    pub(in crate::cluster) fn job_written(&mut self, job: &wire::Job) {
        self.take_job(job, false, false);
    }

    /// Takes in a version of a pod.
    pub fn pod_seen(&mut self, pod: &wire::Pod, gone: bool) {
        self.take_pod(pod, gone, true);
    }

    /// Takes in the answer to a pod's creation. The pass that made it needs no waking.
    pub(in crate::cluster) fn pod_written(&mut self, pod: &wire::Pod) {
        self.take_pod(pod, false, false);
    }

    fn take_job(&mut self, job: &wire::Job, gone: bool, wakes: bool) {
        let name = &job.metadata.name;
        let Some(key) = self.place(&job.metadata, name) else { return };
        let view = JobView { gone, ..job.view() };
        self.change(&key, name, |launch| {
            let earlier = launch.job.as_ref();
            // A Job that someone made under the name of one that is gone is not that one.
            if earlier.is_some_and(|it| it.version > view.version || it.uid != view.uid && !launch.pods.is_empty()) {
                return false;
            }
            let deleting = view.deleting || earlier.is_some_and(|it| it.deleting && it.uid == view.uid);
            let view = JobView { deleting, ..view };
            let news = match earlier {
                Some(old) => *old != JobView { version: old.version, ..view.clone() },
                None => !view.finished || gone,
            };
            launch.claim = launch.claim.take().or_else(|| job.metadata.claim(name));
            launch.job = Some(view);
            news && wakes
        });
    }

    fn take_pod(&mut self, pod: &wire::Pod, gone: bool, wakes: bool) {
        let Some(key) = self.place(&pod.metadata, pod.job()) else { return };
        self.change(&key, pod.job(), |launch| {
            let position = launch.pods.iter().position(|known| known.uid == pod.metadata.uid);
            let earlier = position.map(|position| &launch.pods[position]);
            if earlier.is_some_and(|it| it.version > pod.metadata.version()) {
                return false;
            }
            let mut view = PodView { gone, ..pod.view() };
            if !view.held && launch.job.as_ref().is_some_and(|job| job.finished) {
                view.release();
            }
            let news = match earlier {
                Some(old) if is_spent(old) && is_spent(&view) => gone,
                Some(old) => *old != PodView { version: old.version, ..view.clone() },
                None => !is_spent(&view) || gone,
            };
            launch.claim = launch.claim.take().or_else(|| pod.metadata.claim(pod.job()));
            match position {
                Some(position) => launch.pods[position] = view,
                None => {
                    launch.pods.reserve_exact(1);
                    launch.pods.push(view);
                }
            }
            news && wakes
        });
    }

    /// The Task that an object's label names. If that label was edited, the object is gone from where it was.
    fn place(&mut self, meta: &wire::Meta, job: &str) -> Option<TaskKey> {
        let key = meta.task();
        let moved = self.unfinished.get(&meta.uid).filter(|(old, name)| Some(old) != key.as_ref() || name != job);
        if let Some((old, name)) = moved.cloned() {
            self.gone(&old, &name, &meta.uid);
        }
        key
    }

    /// Takes in a warning Event.
    pub fn event_seen(&mut self, event: &wire::Event) {
        let Some((key, job)) = self.unfinished.get(&event.involved_object.uid).cloned() else { return };
        self.change(&key, &job, |launch| {
            let update = |known: &mut Option<String>, new: Option<String>| {
                new.is_some_and(|new| known.replace(new.clone()) != Some(new))
            };
            update(&mut launch.obstacle, event.obstacle()) | update(&mut launch.eviction, event.eviction())
        });
    }

    /// Notes that the Job or pod of this UID no longer exists.
    pub(in crate::cluster) fn gone(&mut self, key: &TaskKey, job: &str, uid: &str) {
        self.change(key, job, |launch| {
            let jobs = launch.job.iter_mut().filter(|job| job.uid == uid).map(|job| &mut job.gone);
            let pods = launch.pods.iter_mut().filter(|pod| pod.uid == uid).map(|pod| &mut pod.gone);
            jobs.chain(pods).any(|gone| !std::mem::replace(gone, true))
        });
    }

    /// Changes a launch, and wakes its Task if `change` says that it is news.
    pub(in crate::cluster) fn change(&mut self, key: &TaskKey, job: &str, change: impl FnOnce(&mut Launch) -> bool) {
        let entry = self.entries.entry(key.clone()).or_default();
        let settled = entry.present().is_some_and(|task| !task.standing.busy && task.deleted_at.is_none());
        let new = || Box::new(Launch { own: key.owner(&entry.id).owns(job), ..Launch::default() });
        let launch = entry.launches.entry(job.into()).or_insert_with(new);
        let (had_slot, was_over, old_holders) = (has_slot(launch), is_over(launch), lock_holders(launch));
        let old_uids = unfinished_uids(launch);
        let news = change(launch);
        // Pruning removes thousands of pods one by one, and a pass for each would find nothing to do.
        if settled && was_over && is_over(launch) && has_gone(launch) {
            forget_gone(launch);
        } else if news {
            self.queue.wake(key);
        }
        let uids = unfinished_uids(launch);
        if old_uids != uids {
            old_uids.iter().for_each(|uid| drop(self.unfinished.remove(uid)));
            self.unfinished.extend(uids.into_iter().map(|uid| (uid, (key.clone(), job.into()))));
        }
        self.slots.used = self.slots.used + usize::from(has_slot(launch)) - usize::from(had_slot);
        let ended = (had_slot && !has_slot(launch)).then(|| command_of(launch).map(str::to_owned));
        let holders_changed = old_holders != lock_holders(launch);
        if is_empty(launch) {
            entry.launches.remove(job);
        }
        if let Some(command) = ended {
            entry.has_ended |= !entry.launches.values().any(|it| command_of(it) == command.as_deref() && has_slot(it));
            self.slots.hand_out(&mut self.queue);
        }
        if holders_changed {
            self.index_lock(key);
        }
    }

    /// Notes the id of the Task of this name, which tells its launches from others that carry its label.
    pub(super) fn set_id(&mut self, key: &TaskKey, id: &str) {
        let Some(entry) = self.entries.get_mut(key).filter(|entry| entry.id != id && !id.is_empty()) else { return };
        entry.id = id.into();
        let owner = key.owner(id);
        for (name, launch) in entry.launches.iter_mut().filter(|(_, launch)| !launch.own) {
            launch.own = owner.owns(name);
            self.slots.used += usize::from(has_slot(launch));
        }
    }

    /// Whether one of a Task's commands has stopped running, with all its items, since this was last asked.
    pub(in crate::cluster) fn take_ended(&mut self, key: &TaskKey) -> bool {
        self.entries.get_mut(key).is_some_and(|entry| std::mem::take(&mut entry.has_ended))
    }

    /// Forgets what is gone, of the launches that are `recorded`.
    pub(in crate::cluster) fn sweep(&mut self, key: &TaskKey, recorded: impl Fn(&str, &Launch) -> bool) {
        let Some(entry) = self.entries.get_mut(key) else { return };
        entry.launches.retain(|name, launch| {
            if has_gone(launch) && recorded(name, launch) {
                let had_slot = has_slot(launch);
                forget_gone(launch);
                self.slots.used = self.slots.used + usize::from(has_slot(launch)) - usize::from(had_slot);
            }
            !is_empty(launch)
        });
    }
}

/// Whether it counts against the operator's cap on running Jobs.
fn has_slot(launch: &Launch) -> bool {
    launch.own && launch.is_running()
}

fn command_of(launch: &Launch) -> Option<&str> {
    launch.claim.as_ref().map(|claim| claim.command.as_str())
}

fn has_gone(launch: &Launch) -> bool {
    launch.job.as_ref().is_some_and(|job| job.gone) || launch.pods.iter().any(|pod| pod.gone)
}

fn forget_gone(launch: &mut Launch) {
    launch.pods.retain(|pod| !pod.gone);
    launch.job.take_if(|job| job.gone && launch.pods.is_empty());
}

fn is_empty(launch: &Launch) -> bool {
    launch.job.is_none() && launch.pods.is_empty()
}

/// For each pod that may be running under a lock, whether it is being deleted.
fn lock_holders(launch: &Launch) -> Vec<bool> {
    launch.pods.iter().filter(|pod| pod.lock.is_some() && pod.is_live()).map(|pod| pod.deletion.is_some()).collect()
}

fn is_over(launch: &Launch) -> bool {
    !launch.is_running() && launch.pods.iter().all(is_spent)
}

/// Whether nothing more can come of a pod.
fn is_spent(pod: &PodView) -> bool {
    !pod.held && !pod.is_live() && !pod.container(keys::AGENT_CONTAINER).is_some_and(ContainerView::is_running)
}

/// The UIDs of its Job and pods, of those that exist and can still matter.
fn unfinished_uids(launch: &Launch) -> Vec<String> {
    let job = launch.job.iter().filter(|job| job.is_active()).map(|job| &job.uid);
    let pods = launch.pods.iter().filter(|pod| !pod.gone && !is_spent(pod)).map(|pod| &pod.uid);
    job.chain(pods).cloned().collect()
}
