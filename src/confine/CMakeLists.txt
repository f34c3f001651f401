gpuslot_library(confine SOURCES bpf cgroup fence filter_v1 filter_v2 guard limits membership processes NEEDS leases)
