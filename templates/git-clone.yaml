apiVersion: baton.run/v1alpha1
kind: TaskTemplate
metadata:
  name: git-clone
spec:
  description: Clones a commit into the Task's workspace
  params:
    URL: {description: The repository}
    COMMIT: {description: The commit's hash, pattern: "[0-9a-f]{7,64}"}
    FOLDER:
      description: Where it goes, under /workspace. What is there is replaced.
      default: source
      pattern: "[A-Za-z0-9][A-Za-z0-9._-]*"
  defaults: {image: "buildpack-deps:bookworm-scm"}
  commands:
    - name: clone
      inputs:
        # Lines such as https://user:token@host. Git sends each to its own host only, whatever URL says.
        - {name: credentials, as: File, secret: {name: git-credentials, key: credentials}, default: ""}
      env:
        - {name: GIT_TERMINAL_PROMPT, value: "0"}
        - {name: GIT_ALLOW_PROTOCOL, value: "https:http:git"}
      script: |
        cd /workspace
        git() {
          command git -c credential.helper='!f() { [ "$1" != get ] || git credential-store --file "$BATON_INPUTS/credentials" get; }; f' "$@"
        }
        rm -rf "$FOLDER"
        git clone --quiet --no-checkout -- "$URL" "$FOLDER"
        cd "$FOLDER"
        # A pull request's commit is on no branch.
        git cat-file -e "$COMMIT^{commit}" 2>/dev/null || git fetch --quiet origin "$COMMIT"
        git switch --quiet --detach "$COMMIT"
      retry: {limit: 2}
