gpuslot_library(discovery SOURCES amd discovery drm gpu host_files vendor NEEDS sys)
