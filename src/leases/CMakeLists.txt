gpuslot_library(leases SOURCES command endings event file_format foreign_process foreign_spells last_holders ledger log log_files report
                table trespassers NEEDS policy)
