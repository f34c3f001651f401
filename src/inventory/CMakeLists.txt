gpuslot_library(inventory SOURCES grant hook_call inventory request store NEEDS discovery)

# Apart, so that the hook has no YAML parser.
gpuslot_library(config SOURCES compile config config_entry cpus numbering NEEDS inventory nvidia_spec)
