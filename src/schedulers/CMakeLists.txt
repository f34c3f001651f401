gpuslot_library(allocation SOURCES allocation device_policy NEEDS confine schedulers)
gpuslot_library(scheduler_sync SOURCES sync NEEDS allocation observe_tools)

# A scheduler is a folder and a row here. Its folder makes the libraries scheduler_NAME, which defines
# NAME::scheduler(), and scheduler_NAME_tools, which defines NAME::tools(). One that may run inside another's job
# comes after it.
gpuslot_plugins(scheduler Scheduler schedulers
  slurm
  htcondor
)
