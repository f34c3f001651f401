# It calls vendors(), which the library of that name defines.
gpuslot_library(hardware SOURCES accel capture discovery driver_files drm drm_clients gpu host_files kernel_log
                pci_names probed_device vendor vfio work NEEDS sys vendors)
