# Needs the repository variables REGISTRY (a host) and REGISTRY_NAMESPACE (the path under it).
# It logs in with the secrets REGISTRY_USERNAME and REGISTRY_PASSWORD, else with the workflow's token.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  REGISTRY: ${{ vars.REGISTRY }}
  REGISTRY_NAMESPACE: ${{ vars.REGISTRY_NAMESPACE }}
  IMAGE: ${{ vars.REGISTRY }}/${{ vars.REGISTRY_NAMESPACE }}/baton

jobs:
  check:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: The registry is set
        run: ': "${REGISTRY:?set this repository variable}" "${REGISTRY_NAMESPACE:?set this repository variable}"'
      - name: The tag is the chart's version
        run: 'grep -Fx "appVersion: ${GITHUB_REF_NAME#v}" charts/baton/Chart.yaml'

  # It also builds the CLI for macOS and Windows, and leaves the archives for publish.
  test:
    uses: ./.github/workflows/test.yaml

  linux:
    needs: [check, test]
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
      packages: write
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: docker/login-action@v3
        with:
          registry: ${{ vars.REGISTRY }}
          username: ${{ secrets.REGISTRY_USERNAME || github.actor }}
          password: ${{ secrets.REGISTRY_PASSWORD || github.token }}
      - name: Build and push the image
        run: |
          tag=$IMAGE:${GITHUB_REF_NAME#v}-$ARCH
          docker build --tag "$tag" .
          docker run --name baton "$tag" --version
          docker push "$tag"
      - name: Take the CLI out of it
        run: |
          docker cp baton:/baton .
          tar -czf "baton-linux-$ARCH.tar.gz" baton LICENSE
      - uses: actions/upload-artifact@v4
        with:
          name: cli-linux-${{ matrix.arch }}
          path: baton-*.tar.gz

  publish:
    needs: [linux, test]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v5
        with:
          pattern: cli-*
          path: dist
          merge-multiple: true
      - uses: docker/login-action@v3
        with:
          registry: ${{ vars.REGISTRY }}
          username: ${{ secrets.REGISTRY_USERNAME || github.actor }}
          password: ${{ secrets.REGISTRY_PASSWORD || github.token }}
      - name: Publish the image for both architectures, and the chart that names it
        run: |
          version=${GITHUB_REF_NAME#v}
          docker buildx imagetools create --tag "$IMAGE:$version" "$IMAGE:$version"-{amd64,arm64}
          digest=$(docker buildx imagetools inspect "$IMAGE:$version" --format '{{json .Manifest}}' | jq -r .digest)
          hack/install client
          eval "$(hack/cluster env)"
          hack/package dist "$IMAGE"
          helm push "dist/baton-$version.tgz" "oci://$REGISTRY/$REGISTRY_NAMESPACE/charts"
          sed -n "/^## $version\$/,/^## /{/^## /!p}" CHANGELOG.md >notes.md
          echo "The image is \`$IMAGE:$version\`, with the digest \`$digest\`." >>notes.md
      - name: Publish the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          (cd dist && sha256sum -- *) >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --notes-file notes.md dist/* SHA256SUMS
