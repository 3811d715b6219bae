name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  release:
    name: Publish the binaries, the demo, the chart and the image
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    permissions:
      contents: write
      packages: write
    env:
      VERSION: ${{ github.ref_name }}
      # Set these variables, and the secret IMAGE_PASSWORD, in the repository's settings.
      IMAGE_REPOSITORY: ${{ vars.IMAGE_REPOSITORY }}
      IMAGE_USER: ${{ vars.IMAGE_USER || github.actor }}
    steps:
      - run: test -n "$IMAGE_REPOSITORY" || { echo "Set the variable IMAGE_REPOSITORY to HOST/PATH." && exit 1; }
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version: "1.26"
          cache: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - uses: docker/setup-buildx-action@v3
      - run: make dist VERSION="$VERSION"
      - name: Run the demo from its archive
        run: |
          tar -xzf dist/multiccm-demo-linux-amd64.tar.gz -C "$RUNNER_TEMP"
          DEMO_EXIT=1 "$RUNNER_TEMP/multiccm-demo/hack/demo.sh"
      - name: Push the image
        env:
          IMAGE_PASSWORD: ${{ secrets.IMAGE_PASSWORD || github.token }}
        run: |
          echo "$IMAGE_PASSWORD" | docker login "${IMAGE_REPOSITORY%%/*}" --username "$IMAGE_USER" --password-stdin
          make image CONTAINER_TOOL='docker buildx' VERSION="$VERSION" IMAGE="$IMAGE_REPOSITORY:$VERSION" \
            IMAGE_FLAGS='--platform linux/amd64,linux/arm64 --push'
      - name: Create the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$VERSION" dist/* --verify-tag --notes "The image is $IMAGE_REPOSITORY:$VERSION. CHANGELOG.md has the changes and the upgrade steps."
