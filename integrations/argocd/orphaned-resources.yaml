# A merge patch for an AppProject that has orphanedResources. These objects of a Task have no owner
# reference, because a foreground deletion would remove them before its Delete commands have run.
spec:
  orphanedResources:
    ignore:
      - {kind: Secret, name: "*.record.baton.run"}
      - {kind: Secret, name: "*-[0-9]*-????????????"}
      - {kind: PersistentVolumeClaim, name: "*-workspace-????????????"}
      - {group: batch, kind: Job, name: "*-[0-9]*-????????????"}
