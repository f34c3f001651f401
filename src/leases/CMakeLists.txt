gpuslot_library(leases SOURCES command endings event file_format foreign_spells last_holders ledger log log_files report
                sightings table NEEDS policy)
