# Two services, each on a GPU of its own. See docs/runners.md.
x-gpu-job: &gpu-job
  image: registry.example.com/rocm-ci
  devices:
    - vendor.com/gpu=any
  # Under `gpuslot run`, this leads containers from podman's socket to that job's GPUs.
  annotations:
    gpuslot.job: ${GPUSLOT_JOB:-}
  volumes:
    - .:/src:z
  working_dir: /src
  # Fails if the engine has dropped the request, as podman's socket does before 5.4.
  entrypoint: [sh, -ec, '. /dev/gpuslot.env; exec "$$@"', sh]

services:
  unit:
    <<: *gpu-job
    command: [./run-tests, unit]
  integration:
    <<: *gpu-job
    command: [./run-tests, integration]
