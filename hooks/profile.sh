# shellcheck shell=sh
# Mounted into containers as /etc/profile.d/gpuslot.sh. It brings the lease's variables back after `env -i` and `su -`.
if [ -r /dev/gpuslot.env ]; then
  # shellcheck source=/dev/null
  . /dev/gpuslot.env
fi
