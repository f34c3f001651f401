find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
option(GPUSLOT_FUZZ "Link the fuzzer, which takes clang" OFF)

gpuslot_library(fuzz-targets SOURCES fuzz/targets NEEDS hooks service setup scheduler_tools)
add_library(fuzz-main OBJECT fuzz/main.cpp)
if(GPUSLOT_FUZZ)
  add_executable(fuzzer $<TARGET_OBJECTS:fuzz-main>)
  target_link_libraries(fuzzer PRIVATE fuzz-targets -fsanitize=fuzzer)
else()
  target_compile_options(fuzz-targets PRIVATE -O0)
endif()

gpuslot_library(simulation SOURCES simulation/oracle simulation/service simulation/simulation NEEDS policy)
add_executable(simulate simulation/main.cpp)
target_link_libraries(simulate PRIVATE simulation)

add_executable(unit-tests unit/cdi_test.cpp unit/config_test.cpp unit/discovery_test.cpp unit/ending_test.cpp
               unit/backfill_test.cpp unit/changes_test.cpp unit/shares_test.cpp
               unit/dead_cards_test.cpp unit/export_test.cpp unit/jobs_test.cpp unit/sparse_work_test.cpp
               unit/hardening_test.cpp unit/hooks_test.cpp unit/idle_test.cpp unit/inventory_test.cpp
               unit/kernel_log_test.cpp unit/lease_test.cpp unit/limits_test.cpp unit/rights_test.cpp unit/message_test.cpp
               unit/picker_test.cpp unit/probe_test.cpp unit/simulation_test.cpp unit/text_test.cpp)
target_link_libraries(unit-tests PRIVATE fuzz-targets jobs simulation GTest::gmock_main rapidcheck)
target_compile_options(unit-tests PRIVATE -O0)
target_compile_definitions(unit-tests PRIVATE FUZZ_INPUTS="${CMAKE_CURRENT_SOURCE_DIR}/fuzz/inputs")
add_test(NAME unit COMMAND unit-tests)

# The sanitizers' build and clang-tidy spend most of their time on the same headers for each file, so they get every library
# and the unit tests as one file. No two files may therefore give the same name to different things of their own.
if(CMAKE_UNITY_BUILD)
  add_executable(sanitized-tests EXCLUDE_FROM_ALL)
  get_property(libraries GLOBAL PROPERTY gpuslot_libraries)
  gpuslot_merge(sanitized-tests ${libraries} unit-tests)
  target_compile_options(sanitized-tests PRIVATE -O0 -Wno-shadow -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_link_options(sanitized-tests PRIVATE -fsanitize=address,undefined)
endif()

add_executable(stopwatch bench/stopwatch.cpp)
add_executable(week bench/week.cpp)
target_link_libraries(week PRIVATE policy)
add_executable(open-timer bench/open_timer.cpp)
add_executable(racer faults/racer.cpp)
target_link_libraries(racer PRIVATE sys -static)

add_subdirectory(hardware)
