add_executable(gpuslot acquire.cpp cdi.cpp check.cpp doctor.cpp env.cpp export.cpp job.cpp list.cpp log.cpp main.cpp
               metrics.cpp offline.cpp output.cpp run.cpp setup.cpp snapshot.cpp status.cpp sync.cpp)
target_link_libraries(gpuslot PRIVATE doctor CLI11::CLI11)
install(TARGETS gpuslot)
