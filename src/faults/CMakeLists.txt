gpuslot_library(faults SOURCES cleaning examination holder_work kernel_faults live_work marking probe probe_record
                slot_probe startable trespass trespass_watch verdict NEEDS client observe)
