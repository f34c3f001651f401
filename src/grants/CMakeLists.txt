gpuslot_library(grants SOURCES acquire NEEDS allocation monitor)
