//! The part of a Job that can be far larger than its spec: each container gets every param, input and item variable.

use crate::{api::Delivery, render::JobInput};

/// The API server reads no larger request.
pub const MAX_BYTES: usize = 3 * 1024 * 1024;
/// `{"name":"","value":""}`.
const VARIABLE_BYTES: usize = 22;

/// About what these variables come to over all containers. It is found without building them.
pub fn variable_bytes(job: &JobInput) -> usize {
    let matrix = job.item.iter().flat_map(|item| &item.variables);
    let literals =
        job.spec.params.iter().chain(&job.command.params).chain(matrix).map(|(name, value)| name.len() + value.len());
    let item = job.item.filter(|item| !item.secret).map(|item| item.value.len());
    let inputs = job.inputs.iter().filter(|it| it.delivery != Delivery::File).map(|input| input.name.len());
    let each_container: usize = literals.chain(item).chain(inputs).map(|bytes| VARIABLE_BYTES + bytes).sum();
    let pod = &job.command.settings.pod;
    each_container.saturating_mul(job.command.steps.len().max(1) + pod.init_containers.len() + pod.sidecars.len())
}
