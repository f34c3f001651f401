## Every key of gpuslot's configuration, with its default. Each is optional. See gpuslot.yaml(5).
##
## Copy this file to /etc/gpuslot/config.yaml. Take the # off the lines that you want to change, and off the
## line of the section that they are in. Then run:
##
##     gpuslot setup --check && sudo gpuslot setup

## The CDI name before the equals sign.
#kind: vendor.com/gpu
## How long a container waits for its GPUs.
#wait: 200s
## The counts that containers can ask for, where the host has that many slots.
#counted: [any-2, any-3, any-4, any-5, any-6, any-7, any-8]
## GPUs never to hand out, by address or UUID, as in [0000:c1:00.0].
#exclude: []
## Or cooperative, where only variables keep a container to its GPU.
#isolation: fenced
## Whether podman's precreate hook is enabled.
#precreate: true
## Or all, for every variable that lists GPUs; none, for no such variable; or index, for numbers in the place of UUIDs.
#selectors: auto
## With deny, the kernel refuses the slots' GPUs to whatever holds no lease.
#unleased: allow
## The cgroups that may open them all the same, as in [system.slice/render.service].
#unleased_except: []
## A command that is run when a slot leaves or returns to service, and at a trespass.
#notify: none

## These apply to every slot. A named slot can have its own.
#defaults:
##  How many may hold it at once.
#  shares: 1
##  How many jobs with --vram each of its GPUs takes; 1 turns that sharing off.
#  vram_shares: 8
##  A list such as 0-15,32-47; or local, for its share of the CPUs near its GPU.
#  cpus: none
##  A limit such as 32G for each container or fenced job.
#  memory: none
##  Ends each holder after this long, such as 6h.
#  time_limit: none
##  Ends a holder whose GPUs have had no use for this long, while someone waits for the slot.
#  idle_limit: none
##  Who may have it, as in [ann, "@staff"].
#  users: all
##  Variables for its holders, as in {HSA_OVERRIDE_GFX_VERSION: 10.3.0}. The value null removes one.
#  env: {}

#queue:
##  Or fair, where the user who holds least is next.
#  order: arrival
##  The most slots that one user may hold.
#  per_user: none
##  Whether a job may use reserved GPUs if its time limit ends before their waiter could start.
#  backfill: true

#jobs:
##  With none, `gpuslot run` gives variables only. That is the default where containers are cooperative.
#  isolation: fenced
##  With end, what a command leaves running is ended with it.
#  leftovers: keep
##  How many finished jobs `gpuslot report` knows of.
#  history: 100000

#health:
##  Or none; or a command that fails if a slot's GPU does not work; or one for a vendor, as in {amd: COMMAND}.
#  probe: builtin
##  A command that probes a card that is bound to vfio-pci.
#  vfio_probe: none
##  When the probe runs after a holder: failure, always or never.
#  after_job: failure
##  When an AMD GPU's local memory is cleared for another user: auto (where that is known to be safe), always or never.
#  clean: auto
##  A command that mends a faulty card.
#  recover: none
##  Ends a holder that has done no work for this long since its card died; or never.
#  end_holders: 1m
##  A probe or `notify` that runs for longer has failed.
#  timeout: 30s
##  A periodic probe that has run this long is stopped if a job is waiting.
#  give_way: 30s
##  Whether to look for use of a GPU with no lease.
#  foreign: true
##  A process with this much video memory counts as using the GPU.
#  foreign_memory: 256M
##  The cgroups and programs that are no users of a GPU, as in [system.slice/mps.service, /usr/libexec/some-daemon].
#  foreign_except: []

## The rest are examples, and not defaults. `gpuslot list` shows this host's addresses.

## Named slots, in the place of one for each GPU. A GPU that is in none of them is not handed out.
## To adjust one slot and keep the others, give no gpus, as in {slot7: {shares: 4}}.
#slots:
#  left: {gpus: ["0000:09:00.0"]}
#  right: {gpus: ["0000:0c:00.0"], shares: 2}

## Named groups of slots, each of which is a request. A slot must fit every key that is given.
#pools:
#  big: {min_vram: 16G}
#  rdna2: {vendor: amd, arch: [gfx1030, gfx1032]}
#  tests: {slots: [right]}
