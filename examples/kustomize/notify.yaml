# Adds one command to every Task: it posts the result to WEBHOOK, if that is set.
- op: add
  path: /spec/commands/-
  value:
    name: notify
    runOn: Always
    allowFailure: true
    image: tools
    inputs: [{configMap: {name: chat}}]
    script: |
      text="$BATON_NAMESPACE/$BATON_TASK, run $BATON_RUN: $BATON_OUTCOME"
      [ -z "$BATON_FAILED_COMMANDS" ] || text="$text ($BATON_FAILED_COMMANDS failed)"
      echo "$text"
      [ -z "$WEBHOOK" ] || wget -qO- --header 'Content-Type: application/json' --post-data "{\"text\": \"$text\"}" "$WEBHOOK"
