#include "hooks/stages.hpp"
#include "sys/warn.hpp"

int main(int argc, char** argv) {
  using namespace gpuslot;
  return run_main([&] {
    const HookCall call = HookCall::parse({argv, argv + argc});
    if (call.stage == "prestart") prestart(call);
    if (call.stage == "precreate") precreate(call);
    if (call.stage == "poststop") poststop(call);
    if (call.stage == vendor_stage) run_vendor_hook(call);
    return 0;
  });
}
