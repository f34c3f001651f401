# As .gitlab-ci.yml, for a runner with the shell executor and the tag "gpu". See docs/runners.md.
test:
  tags: [gpu]
  parallel:
    matrix:
      - SUITE: [unit, integration]
  script:
    # With --init, the signal that cancels the job reaches the tests.
    - >-
      gpuslot run --gpu any --verbose --name "$CI_JOB_NAME" --
      podman run --rm --init --device vendor.com/gpu=all --volume "$CI_PROJECT_DIR:/src:z" --workdir /src
      registry.example.com/rocm-ci ./run-tests "$SUITE"
