gpuslot_library(inventory SOURCES access hook_call host_variables inventory keys numbering request store NEEDS hardware)

# Apart, so that the hook has no YAML parser.
gpuslot_library(config SOURCES compile config config_entry config_pools cpus users warnings NEEDS inventory vendor_tools yaml)
