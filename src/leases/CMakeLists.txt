gpuslot_library(leases SOURCES acquire drained event file_format job_search ledger log log_files presence queue recovery report sleeper
                stuck_lock table totals NEEDS policy Threads::Threads)
