add_library(kfd-standin MODULE amdgpu_standin.cpp drm_standin.cpp intel_standin.cpp kfd_standin.cpp preload.cpp)

find_library(HSA_RUNTIME hsa-runtime64 REQUIRED)
add_executable(as-user as_user.cpp)
add_executable(rocm-agents rocm_agents.cpp)
target_link_libraries(rocm-agents PRIVATE ${HSA_RUNTIME})

add_library(nvml-standin MODULE nvml_standin.cpp)
add_library(cuda-standin MODULE cuda_standin.cpp)
