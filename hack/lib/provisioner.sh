# shellcheck shell=bash disable=SC2154
# The local cluster's volume provisioner. Each claim of the default StorageClass gets a folder,
# which is removed with the claim. Both loops sleep on a watch, so they cost nothing in between.

provisioner=local-cluster/folder

create_storage_class() {
  # As in most clusters, a claim gets its volume when a pod needs it.
  kubectl apply -f - <<YAML
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: standard, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}
provisioner: $provisioner
volumeBindingMode: WaitForFirstConsumer
YAML
}

# watch_objects RESOURCE JQ_FILTER: prints what the filter makes of each object, now and at each change.
watch_objects() {
  kubectl get "$1" --all-namespaces --watch --output-watch-events -o json |
    jq --unbuffered -rc --arg provisioner $provisioner "select(.type != \"DELETED\") | .object | $2"
}

# create_volume CLAIM_JSON FOLDER
create_volume() {
  jq --arg provisioner $provisioner --arg folder "$2" '{
    apiVersion: "v1", kind: "PersistentVolume",
    metadata: {name: "pvc-\(.metadata.uid)", annotations: {"pv.kubernetes.io/provisioned-by": $provisioner}},
    spec: {
      claimRef: (.metadata | {namespace, name, uid}),
      storageClassName: .spec.storageClassName, accessModes: .spec.accessModes, capacity: .spec.resources.requests,
      persistentVolumeReclaimPolicy: "Delete", hostPath: {path: $folder, type: "Directory"}}}' <<<"$1" |
    kubectl apply --server-side --validate=false -f -
}

provision_volumes() {
  local claim folder
  # The controller manager sets this annotation when it wants a volume.
  # shellcheck disable=SC2016
  watch_objects persistentvolumeclaims 'select(.spec.volumeName == null
    and .metadata.annotations["volume.kubernetes.io/storage-provisioner"] == $provisioner)' |
    while read -r claim; do
      folder=$state/volumes/pvc-$(jq -r .metadata.uid <<<"$claim")
      # Kubernetes applies no fsGroup to a host's folder, so every user may write to it.
      install -d -m 777 "$folder"
      await create_volume "$claim" "$folder"
    done
}

remove_released_volumes() {
  local name
  # shellcheck disable=SC2016
  watch_objects persistentvolumes 'select(.status.phase == "Released" and .metadata.deletionTimestamp == null
    and .spec.persistentVolumeReclaimPolicy == "Delete"
    and .metadata.annotations["pv.kubernetes.io/provisioned-by"] == $provisioner) | .metadata.name' |
    while read -r name; do
      rm -rf "$state/volumes/${name:?}"
      await kubectl delete persistentvolume "$name" --ignore-not-found --wait=false
    done
}

start_provisioner() {
  await create_storage_class
  supervise provision_volumes
  supervise remove_released_volumes
}
