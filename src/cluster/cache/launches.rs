//! Jobs and pods. One that is deleted stays, marked as gone, until its Task's status has no more use for it.

use super::Cache;
use crate::{
    cluster::wire,
    plan::world::{Container, JobView, Launch, PodView, TaskKey},
};

impl Cache {
    /// Takes in a version of a Job.
    pub fn job_seen(&mut self, job: &wire::Job, gone: bool) {
        let Some(key) = job.metadata.task() else { return };
        let view = JobView { gone, ..job.view() };
        self.change(&key, &job.metadata.name, |launch| {
            let earlier = launch.job.as_ref();
            // A Job that someone made under the name of one that is gone is not that one.
            if earlier.is_some_and(|it| it.version > view.version || it.uid != view.uid && !launch.pods.is_empty()) {
                return false;
            }
            let deleting = view.deleting || earlier.is_some_and(|it| it.deleting && it.uid == view.uid);
            let news = match (earlier, launch.pod()) {
                (Some(old), Some(_)) => (old.gone, old.suspend) != (view.gone, view.suspend),
                (Some(old), None) => *old != JobView { version: old.version, ..view.clone() },
                (None, _) => !view.finished || gone,
            };
            if launch.claim.command.is_empty() || earlier.is_none() {
                launch.claim = job.metadata.claim();
            }
            launch.job = Some(JobView { deleting, ..view });
            news
        });
    }

    /// Takes in the metadata of a Job that Baton has just made, unless a watch was quicker.
    pub(in crate::cluster) fn job_created(&mut self, job: &wire::Job) {
        let Some(key) = job.metadata.task() else { return };
        self.change(&key, &job.metadata.name, |launch| {
            launch.claim = job.metadata.claim();
            launch.job.get_or_insert_with(|| job.view());
            false
        });
    }

    /// Takes in a version of a pod.
    pub fn pod_seen(&mut self, pod: &wire::Pod, gone: bool) {
        let Some(key) = pod.metadata.task() else { return };
        self.change(&key, pod.job(), |launch| {
            let position = launch.pods.iter().position(|known| known.uid == pod.metadata.uid);
            let earlier = position.map(|position| &launch.pods[position]);
            if earlier.is_some_and(|it| it.version > pod.metadata.version()) {
                return false;
            }
            let view = PodView { gone, ..pod.view(earlier) };
            let news = match earlier {
                Some(old) if is_spent(old) && is_spent(&view) => gone,
                Some(old) => *old != PodView { version: old.version, ..view.clone() },
                None => !is_spent(&view) || gone,
            };
            if launch.claim.command.is_empty() {
                launch.claim = pod.metadata.claim();
            }
            match position {
                Some(position) => launch.pods[position] = view,
                None => {
                    launch.warning = None;
                    launch.pods.reserve_exact(1);
                    launch.pods.push(view);
                }
            }
            news
        });
    }

    /// Takes in a warning Event. One that is `listed` may be from while the operator was away.
    pub fn event_seen(&mut self, event: &wire::Event, listed: bool) {
        let uid = &event.involved_object.uid;
        let Some((key, job)) = self.subjects.get(uid).cloned() else { return };
        // Each refusal names another pod, so only a new kind of refusal is news.
        let gist = |text: &str| text.rsplit_once("\" is ").map_or(text, |(_, gist)| gist).to_owned();
        self.change(&key, &job, |launch| {
            if let Some(obstacle) =
                event.obstacle().filter(|new| launch.warning.as_deref().map(gist) != Some(gist(new)))
            {
                launch.warning = Some(obstacle);
                return true;
            }
            // Any other pod that has ended has been judged, and that stands.
            let unjudged =
                |pod: &&mut PodView| listed || pod.may_be_evicted || !matches!(pod.main, Container::Ended(_));
            let evicted = launch.pods.iter_mut().find(|pod| pod.uid == *uid).filter(unjudged).zip(event.eviction());
            evicted.map(|(pod, why)| (pod.evicted, pod.interruption) = (true, Some(why))).is_some()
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
        let launch = entry.launches.entry(job.into()).or_default();
        let (was_running, was_over, old_subject) = (launch.is_running(), is_over(launch), subject(launch).cloned());
        let old_holders = lock_holders(launch);
        let news = change(launch);
        // Pruning removes thousands of pods one by one, and a pass for each would find nothing to do.
        if settled && was_over && is_over(launch) && has_gone(launch) {
            forget_gone(launch);
        } else if news {
            self.queue.wake(key);
        }
        if old_subject.as_ref() != subject(launch) {
            old_subject.map(|uid| self.subjects.remove(&uid));
            self.subjects.extend(subject(launch).map(|uid| (uid.clone(), (key.clone(), job.into()))));
        }
        self.slots.used = self.slots.used + usize::from(launch.is_running()) - usize::from(was_running);
        let ended = (was_running && !launch.is_running()).then(|| launch.claim.command.clone());
        let holders_changed = old_holders != lock_holders(launch);
        if is_empty(launch) {
            entry.launches.remove(job);
        }
        if let Some(command) = ended {
            entry.has_ended |= !entry.launches.values().any(|item| item.claim.command == command && item.is_running());
            self.slots.hand_out(&mut self.queue);
        }
        if holders_changed {
            self.index_lock(key);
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
                let was_running = launch.is_running();
                forget_gone(launch);
                self.slots.used = self.slots.used + usize::from(launch.is_running()) - usize::from(was_running);
            }
            !is_empty(launch)
        });
    }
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
    launch.pods.iter().filter(|pod| pod.lock.is_some() && pod.is_live()).map(|pod| pod.deleting).collect()
}

fn is_over(launch: &Launch) -> bool {
    !launch.is_running() && launch.pods.iter().all(is_spent)
}

/// Whether nothing more can come of a pod.
fn is_spent(pod: &PodView) -> bool {
    !pod.held && !pod.is_live() && !matches!(pod.agent, Container::Running(_))
}

/// The UID of the object whose Events can still say something about the launch.
fn subject(launch: &Launch) -> Option<&String> {
    match launch.pod() {
        Some(pod) => Some(&pod.uid).filter(|_| !pod.gone && (pod.held || pod.is_live())),
        None => launch.job.as_ref().filter(|job| job.is_active() && !job.had_pod).map(|job| &job.uid),
    }
}
