gpuslot_library(leases SOURCES command endings event file_format idle_note job_search last_holders ledger log log_files
                presence queue report sightings sleeper stuck_lock table trust NEEDS policy Threads::Threads)
