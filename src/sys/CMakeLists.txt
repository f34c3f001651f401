gpuslot_library(sys SOURCES command error file json lock process text units NEEDS nlohmann_json::nlohmann_json)
target_include_directories(sys PUBLIC ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR})

gpuslot_library(sandbox SOURCES sandbox NEEDS sys ${seccomp_LIBRARIES})
target_include_directories(sandbox SYSTEM PRIVATE ${seccomp_INCLUDE_DIRS})

gpuslot_library(yaml SOURCES yaml NEEDS sys PkgConfig::yaml)
