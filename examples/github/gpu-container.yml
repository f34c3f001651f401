# For .github/workflows/: the whole job runs in a container with a GPU. See docs/runners.md.
name: GPU tests in a job container
on: push

jobs:
  test:
    runs-on: self-hosted
    strategy:
      matrix:
        suite: [unit, integration]
    container:
      image: registry.example.com/rocm-ci
      options: --device vendor.com/gpu=any
    steps:
      - uses: actions/checkout@v4
      # The first line brings the variables, and fails if the engine has dropped the request.
      - shell: sh
        run: |
          . /dev/gpuslot.env
          ./run-tests ${{ matrix.suite }}
