gpuslot_library(faults SOURCES cleaning examination fault_log foreign_log holder_memory holder_work kernel_faults live_work marking notices
                probe probe_record slot_probe startable trespass trespass_watch verdict NEEDS client observe)
