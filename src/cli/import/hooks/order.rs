//! The order of the hooks' Tasks: among themselves by `dependsOn`, and among other objects by Argo CD's waves.

use super::{
    Staged,
    annotations::{Hook, Stage, Tool, wave_of},
};
use crate::{
    api::Dependency,
    cli::import::{findings::Findings, hooks::annotations::SYNC_WAVE, input::Input, metadata::sync_wave},
};

/// Makes each Task wait for all that ran before it.
///
/// The one just before would not be enough: when that one has nothing to do, a failure further up must still hold.
pub fn link(all: &mut [Staged], findings: &mut Findings) {
    for index in 0..all.len() {
        let this = &all[index];
        let (near, far): (Vec<&Staged>, Vec<&Staged>) =
            all.iter().filter(|other| must_depend_on(this, other)).partition(|other| other.release() == this.release());
        if !far.is_empty() {
            findings.about(&this.task.origin).needs_action(
                "its order among the hooks of other namespaces is not kept; add dependsOn and allowDependentsFrom",
            );
        }
        if let Some(late) = near.iter().find(|other| sync_wave(&other.task.metadata) > sync_wave(&this.task.metadata)) {
            findings.about(&this.task.origin).blocker(format!(
                "it depends on {}, whose sync wave is later; under Argo CD, swap their waves or the sync never ends",
                late.task.name()
            ));
        }
        let on = |other: &&Staged| Dependency { task: Some(other.task.name().to_owned()), ..Dependency::default() };
        all[index].task.spec.depends_on = near.iter().map(on).collect();
    }
}

fn must_depend_on(this: &Staged, other: &Staged) -> bool {
    if this.tool != other.tool || this.stage.is_deletion() != other.stage.is_deletion() {
        return false;
    }
    // Dependents are deleted first, so at deletion the earlier hook depends on the later.
    if this.stage.is_deletion() { other.place() > this.place() } else { other.place() < this.place() }
}

/// Turns Argo CD's phases into waves below and above those of all other objects.
pub fn set_waves(all: &mut [Staged], input: &Input) {
    let of_others = input.others.iter().filter(|object| Hook::of(object).is_none()).map(wave_of);
    let of_jobs = input.originals.iter().filter(|job| job.hook.is_none()).map(|job| sync_wave(&job.metadata));
    let waves_at =
        |stage: Stage| all.iter().filter(move |it| it.tool == Tool::ArgoCd && it.stage == stage).map(|it| it.weight);
    let ordinary: Vec<i64> = of_others.chain(of_jobs).chain(waves_at(Stage::During)).collect();
    // Objects that are not in the input are most likely in the default wave, 0.
    let below = ordinary.iter().copied().fold(0, i64::min) - 1;
    let above = ordinary.iter().copied().fold(0, i64::max) + 1;
    let lower_by = waves_at(Stage::Before).map(|wave| wave - below).fold(0, i64::max);
    let raise_by = waves_at(Stage::After).map(|wave| above - wave).fold(0, i64::max);

    for staged in all.iter_mut().filter(|it| it.tool == Tool::ArgoCd) {
        let wave = match staged.stage {
            Stage::Before => staged.weight - lower_by,
            Stage::During => staged.weight,
            Stage::After => staged.weight + raise_by,
            // Argo CD deletes the highest wave first.
            Stage::BeforeDeletion => above,
            Stage::AfterDeletion => below,
        };
        staged.task.annotate(SYNC_WAVE, wave.to_string());
    }
}
