gpuslot_library(verify SOURCES container inspect judge verify NEEDS admin installed library)
