gpuslot_library(sys SOURCES channel clock command directory_watch error file fmt json local_socket lock process
                process_id text units users warn NEEDS nlohmann_json::nlohmann_json)
target_include_directories(sys PUBLIC ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR})
target_include_directories(sys SYSTEM PUBLIC ${FMT_INCLUDE_DIR})
# fmt.cpp must be the first to include fmt's header, so it is never compiled as one file with others.
set_source_files_properties(fmt.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

gpuslot_library(name_service SOURCES name_service NEEDS sys)

gpuslot_library(library SOURCES library NEEDS sys ${CMAKE_DL_LIBS})

gpuslot_library(installed SOURCES installed NEEDS sys)
file(RELATIVE_PATH to_libexec ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBEXECDIR}/gpuslot)
file(RELATIVE_PATH to_data ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_DATADIR}/gpuslot)
file(RELATIVE_PATH to_bin ${CMAKE_INSTALL_FULL_LIBEXECDIR}/gpuslot ${CMAKE_INSTALL_FULL_BINDIR})
target_compile_definitions(installed PRIVATE GPUSLOT_BIN_TO_LIBEXEC="${to_libexec}" GPUSLOT_BIN_TO_DATA="${to_data}"
                           GPUSLOT_LIBEXEC_TO_BIN="${to_bin}")

gpuslot_library(sandbox SOURCES sandbox NEEDS sys ${seccomp_LIBRARIES})
target_include_directories(sandbox SYSTEM PRIVATE ${seccomp_INCLUDE_DIRS})

gpuslot_library(yaml SOURCES yaml NEEDS sys)
target_include_directories(yaml SYSTEM PUBLIC ${yaml_INCLUDE_DIRS})
target_link_libraries(yaml PUBLIC $<IF:$<BOOL:${GPUSLOT_STATIC_HOOK}>,-l:libyaml-cpp.a,${yaml_LINK_LIBRARIES}>)
