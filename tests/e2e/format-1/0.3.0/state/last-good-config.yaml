# gpuslot's last good configuration, format 1
wait: 90s
queue: {order: fair, per_user: 3}
jobs: {leftovers: end, history: 500}
health: {probe: "true", after_job: always, recover: "true"}
defaults: {time_limit: 9h}
pools: {big: {slots: [right]}}
slots:
  left: {gpus: "09:00.0", shares: 2, env: {A: b}}
  right: {gpus: "0c:00.0", users: [ci1]}
