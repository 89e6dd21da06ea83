//! The PodSpec of an attempt: the command's settings, with Baton's variables, volumes, agent and stop hook.

use k8s_openapi::api::core::v1::{Container, PodSpec, Volume, VolumeMount};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::{
    agent,
    input_secret::{InputSecret, LAUNCHER_KEY, REPORT_KEY, SCRIPT_KEY, input_key},
    job_input::{JobInput, Options},
    script::{LAUNCHER, Script},
    stop_hook, token,
    variables::{self, INPUTS_FOLDER, REPORT_FOLDER, Variables},
    volumes,
};
use crate::{
    agent::layout::SCRIPTS,
    api::{Delivery, Settings, keys},
};

const READABLE: i32 = 0o444;
const EXECUTABLE: i32 = 0o555;

/// It fails if a setting that Kubernetes defines has the wrong type, which the CRD's schema prevents.
pub fn build(
    input: &JobInput,
    script: Option<&Script>,
    secret: &InputSecret,
    options: &Options,
) -> serde_json::Result<PodSpec> {
    let settings = &input.command.settings;
    let mut pod: PodSpec = typed(&Value::Object(settings.pod.spec.clone()))?;
    let mut main = main_container(settings)?;
    for (position, flag) in input.inputs_as(Delivery::Flag) {
        main.args.get_or_insert_default().push(format!("--{}=$({})", flag.name, variables::flag_variable(position)));
    }
    let mut init_containers = init_containers(settings)?;

    let variables = Variables::new(input, &secret.name, options);
    let (mut volumes, mounts): (Vec<Volume>, Vec<VolumeMount>) =
        shared_volumes(input, &secret.name).into_iter().unzip();
    for container in init_containers.iter_mut().chain([&mut main]) {
        container.env = Some(variables.before(container.env.take().unwrap_or_default()));
        mounts.iter().for_each(|mount| mount_unless_taken(container, mount));
    }
    volumes.extend(script.map(|script| run_script(&mut main, &input.command.name, script, secret)));

    if !volumes.is_empty() {
        pod.volumes.get_or_insert_default().extend(volumes);
    }
    pod.containers = vec![main];
    pod.init_containers = (!init_containers.is_empty()).then_some(init_containers);
    pod.restart_policy = Some("Never".into());
    token::withhold_by_default(&mut pod, &settings.pod.annotations);

    let file_outputs = input.file_outputs();
    if !file_outputs.is_empty() {
        agent::attach(&mut pod, &file_outputs, &secret.name, &options.agent);
    }
    pod.containers.iter_mut().filter(|container| container.name == keys::MAIN_CONTAINER).for_each(stop_hook::attach);
    Ok(pod)
}

/// The container `main`. Every setting is named here, so a new one does not compile until it is given its place.
fn main_container(settings: &Settings) -> serde_json::Result<Container> {
    let Settings {
        image,
        image_pull_policy,
        command,
        args,
        working_dir,
        env,
        env_from,
        resources,
        volume_mounts,
        security_context,
        // These are about the pod, the Job or the attempt.
        pod: _,
        job: _,
        retry: _,
        timeout: _,
        start_timeout: _,
    } = settings;
    Ok(Container {
        name: keys::MAIN_CONTAINER.into(),
        image: image.clone(),
        image_pull_policy: image_pull_policy.clone(),
        command: command.written().map(<[String]>::to_vec),
        args: args.clone(),
        working_dir: working_dir.clone(),
        env: env.written().map(typed_list).transpose()?,
        env_from: env_from.written().map(typed_list).transpose()?,
        resources: typed(resources)?,
        volume_mounts: volume_mounts.written().map(typed_list).transpose()?,
        security_context: typed(security_context)?,
        ..Container::default()
    })
}

/// The sidecars, as init containers that keep running, and then the init containers.
fn init_containers(settings: &Settings) -> serde_json::Result<Vec<Container>> {
    let mut containers: Vec<Container> = typed_list(&settings.pod.sidecars)?;
    containers.iter_mut().for_each(|sidecar| sidecar.restart_policy = Some("Always".into()));
    containers.extend(typed_list(&settings.pod.init_containers)?);
    Ok(containers)
}

/// The spec keeps the settings that Kubernetes defines as JSON, so that they can be merged with `defaults`.
fn typed<T: DeserializeOwned>(json: &Value) -> serde_json::Result<T> {
    Deserialize::deserialize(json)
}

fn typed_list<T: DeserializeOwned>(entries: &[Value]) -> serde_json::Result<Vec<T>> {
    entries.iter().map(typed).collect()
}

/// The volumes that all the command's containers mount.
fn shared_volumes(input: &JobInput, secret: &str) -> Vec<(Volume, VolumeMount)> {
    let from_secret = |name, folder, files| {
        (volumes::from_secret(name, secret, files, Some(READABLE)), volumes::read_only_mount(name, folder))
    };
    let mut shared = Vec::new();
    let files: Vec<_> =
        input.inputs_as(Delivery::File).map(|(position, file)| (input_key(position), file.name.clone())).collect();
    if !files.is_empty() {
        shared.push(from_secret("baton-inputs", INPUTS_FOLDER, files));
    }
    if input.report.is_some() {
        shared.push(from_secret("baton-report", REPORT_FOLDER, vec![(REPORT_KEY.into(), REPORT_KEY.into())]));
    }
    if let Some(claim) = input.claim {
        let name = "baton-workspace";
        shared.push((volumes::from_claim(name, claim), volumes::writable_mount(name, "/workspace")));
    }
    shared
}

fn mount_unless_taken(container: &mut Container, mount: &VolumeMount) {
    let mounts = container.volume_mounts.get_or_insert_default();
    if !mounts.iter().any(|own| own.mount_path == mount.mount_path) {
        mounts.push(mount.clone());
    }
}

/// Makes `main` run the script, and returns the volume with its file.
fn run_script(main: &mut Container, command: &str, script: &Script, secret: &InputSecret) -> Volume {
    const VOLUME: &str = "baton-script";
    let script_path = format!("{SCRIPTS}/{command}");
    let mut files = vec![(SCRIPT_KEY.into(), command.into())];
    let command_line = if secret.data.contains_key(LAUNCHER_KEY) {
        files.push((LAUNCHER_KEY.into(), LAUNCHER_KEY.into()));
        script
            .command(&[&format!("{SCRIPTS}/{LAUNCHER_KEY}")], &script_path)
            .into_iter()
            .map(variables::escaped)
            .collect()
    } else {
        // The Secret had no room for the launcher, so it goes on the command line.
        script.command(&["-c", &LAUNCHER, LAUNCHER_KEY], &script_path).into_iter().map(variables::escaped).collect()
    };
    main.command = Some(command_line);
    main.volume_mounts.get_or_insert_default().push(volumes::read_only_mount(VOLUME, SCRIPTS));
    volumes::from_secret(VOLUME, &secret.name, files, Some(EXECUTABLE))
}
