# gpuslot's last good configuration, format 1
defaults: {shares: 2}
