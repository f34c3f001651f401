# For .github/workflows/: the job runs on the host, and one step takes a GPU. See docs/runners.md.
name: GPU tests in a step
on: push

jobs:
  test:
    runs-on: self-hosted
    strategy:
      matrix:
        suite: [unit, integration]
    steps:
      - uses: actions/checkout@v4
      # With exec and --init, the signal that cancels the job reaches the tests.
      - run: >-
          exec gpuslot run --die-with-parent --gpu any --verbose --name "$GITHUB_JOB-${{ matrix.suite }}" --
          podman run --rm --init --device vendor.com/gpu=all --volume "$PWD:/src:z" --workdir /src
          registry.example.com/rocm-ci ./run-tests ${{ matrix.suite }}
