gpuslot_library(discovery SOURCES accel amd discovery drm gpu host_files intel nvidia vendor NEEDS sys)

# Apart, so that the hook has no YAML parser.
gpuslot_library(nvidia_spec SOURCES mig nvidia_spec NEEDS discovery yaml)
