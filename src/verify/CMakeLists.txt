gpuslot_library(verify SOURCES container inspect judge verify NEEDS confine health_tools installed library)
