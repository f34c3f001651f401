gpuslot_library(observe SOURCES card card_work foreign gpu_memory marks observe use NEEDS confine)

# Apart, so that the hook loads no library.
gpuslot_library(observe_tools SOURCES readings NEEDS observe vendor_tools)
