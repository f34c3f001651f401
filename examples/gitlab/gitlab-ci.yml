# As .gitlab-ci.yml, for a runner with the shell executor and the tag "gpu". See docs/runners.md.
test:
  tags: [gpu]
  parallel:
    matrix:
      - SUITE: [unit, integration]
  script:
    # The runner cancels a job by killing its shell, hence --die-with-parent. With --init, SIGTERM then reaches the tests.
    - >-
      gpuslot run --die-with-parent --gpu any --verbose --name "$CI_JOB_NAME" --
      podman run --rm --init --device vendor.com/gpu=all --volume "$CI_PROJECT_DIR:/src:z" --workdir /src
      registry.example.com/rocm-ci ./run-tests "$SUITE"
