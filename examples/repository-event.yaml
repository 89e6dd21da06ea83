# Needs templates/git-clone.yaml, a volume provisioner, and the URL and commit of a repository.
# A webhook's receiver applies one such Task for each event. It is named after the event,
# so an event that is delivered twice runs once.
apiVersion: baton.run/v1alpha1
kind: Task
metadata:
  name: push-4f2a9c1
spec:
  include: [{template: git-clone}]
  trigger: Once
  params:
    URL: https://git.example.com/shop.git
    COMMIT: 4f2a9c1
    PLATFORM: github
    EVENT_TYPE: push
    PAYLOAD: '{"ref": "refs/heads/main"}'
  workspace: {size: 1Gi}
  timeout: 30m
  ttlAfterFinished: 24h
  defaults:
    image: buildpack-deps:bookworm-scm
    workingDir: /workspace
  commands:
    - name: inspect
      dependsOn: [clone]
      inputs:
        - {name: platform, as: Flag, param: PLATFORM}
        - {name: event-type, as: Flag, param: EVENT_TYPE}
        - {name: payload, as: Flag, param: PAYLOAD}
      script: |
        for flag; do
          case $flag in
            --platform=*) platform=${flag#*=} ;;
            --event-type=*) event=${flag#*=} ;;
            --payload=*) printf %s "${flag#*=}" > event.json ;;
          esac
        done
        echo "----- BEGIN OUTPUT -----"
        echo "version=$(git -C source describe --tags --always)"
        echo "origin=$platform-$event"
        echo "----- END OUTPUT -----"
      outputs: [{name: version, source: Log, public: true}, {name: origin, source: Log}]
    - name: package
      inputs:
        - {name: VERSION, output: {command: inspect, name: version}}
        - {name: ORIGIN, output: {command: inspect, name: origin}}
      script: |
        git -C source archive --prefix "$ORIGIN/$VERSION/" --add-file ../event.json HEAD > source.tar
        echo "----- BEGIN OUTPUT -----"
        echo "sha256=$(sha256sum < source.tar | cut -d' ' -f1)"
        echo "----- END OUTPUT -----"
      outputs: [{name: sha256, source: Log, public: true}]
