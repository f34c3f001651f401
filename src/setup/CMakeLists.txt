gpuslot_library(setup SOURCES changes containers_conf directories host podman preview running_service setup snapshot NEEDS config cdi admin installed)
target_include_directories(setup SYSTEM PRIVATE ${TOML_INCLUDE_DIR})
target_compile_definitions(setup PUBLIC GPUSLOT_VERSION="${PROJECT_VERSION}")
