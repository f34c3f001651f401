# gpuslot's last good configuration, format 1
slots:
  left: {gpus: "09:00.0", shares: 2}
  right: {gpus: "0c:00.0", idle_limit: 1h}
