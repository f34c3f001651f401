gpuslot_library(leases SOURCES acquire event file_format job_search log log_files presence queue recovery sleeper
                stuck_lock table totals NEEDS policy Threads::Threads)
