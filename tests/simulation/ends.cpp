#include "tests/simulation/ends.hpp"

namespace gpuslot::simulation {
namespace {

using Leftover = Body::Leftover;
using Supervisor = Vitals::Supervisor;

Vitals vitals_of_body(const Body& body) { return {body.main, body.leftover != Leftover::none, body.monitor}; }

}  // namespace

void Ends::add(const Lease& lease) {
  Body& body = host_.bodies.emplace_back(Body{lease});
  if (lease.holder.kind == HolderKind::job && !one_in(4)) body.lease.holder.processes.caller = ProcessId{};
  if (lease.holder.kind == HolderKind::starting || lease.holder.kind == HolderKind::probe)
    body.monitor = Supervisor::dead;
}

void Ends::disturb() {
  if (host_.bodies.empty()) return;
  Body& body = host_.bodies[dice_() % host_.bodies.size()];
  if (one_in(12)) {
    hit_monitor(body);
  } else if (body.main && body.lease.is_acquired() && one_in(2)) {
    body.main = body.has_file = false;  // it gives the lease back, and lives on
    ++host_.table_events;
  } else if (body.main) {
    body.main = false;
    if (body.lease.is_run() && one_in(3)) body.leftover = one_in(2) ? Leftover::idle : Leftover::at_work;
  } else if (body.leftover != Leftover::none) {
    body.leftover = one_in(4) ? Leftover::idle : Leftover::none;
  }
}

void Ends::hit_monitor(Body& body) {
  if (body.monitor == Supervisor::dead) return;
  // One that goes on after a pause finds its lease again, so the simulation leaves it paused.
  body.monitor = one_in(4) ? Supervisor::paused : Supervisor::dead;
  if (body.monitor == Supervisor::dead)
    ++outcome_.monitors_killed.at(body.main ? 0 : std::min(body.step + 1, end_steps.size()));
  body.step = 0;
  ++host_.changes;
}

std::vector<std::size_t> Ends::ready() const {
  std::vector<std::size_t> found;
  for (std::size_t index = 0; index < host_.bodies.size(); ++index) {
    const Body& body = host_.bodies[index];
    const bool has_ender = body.monitor == Supervisor::running || body.service_asked;
    if (body.has_file && !body.main && has_ender && body.next_attempt <= host_.now) found.push_back(index);
  }
  return found;
}

std::string Ends::take_step(std::size_t index) {
  Body& body = host_.bodies[index];
  if (body.leftover == Leftover::idle && body.fence_is_open && one_in(8)) body.leftover = Leftover::at_work;
  if (body.monitor == Supervisor::running && one_in(25)) {
    hit_monitor(body);
    return "";
  }
  switch (rules_.end_steps.at(body.step++)) {
    case EndStep::last_process:
      if (body.leftover != Leftover::at_work) break;
      body.step = 0;
      body.service_asked = false;
      body.next_attempt = host_.now + polling_interval;
      break;
    case EndStep::close_fence:
      body.fence_is_open = false;
      break;
    case EndStep::verdict:
      body.is_judged = body.leftover != Leftover::at_work;
      break;
    case EndStep::log:
      break;
    case EndStep::release:
      body.has_file = false;
      ++host_.table_events;
      if (!body.is_judged) return fmt::format("promise 9: the work of lease {} got no verdict", body.lease.id);
  }
  return "";
}

void Ends::ask_service() {
  for (Body& body : host_.bodies)
    body.service_asked = body.service_asked || rules_.is_abandoned(body.lease, vitals_of_body(body));
}

void Ends::update_leases() {
  const std::size_t before = host_.leases.size();
  host_.leases.clear();
  std::erase_if(host_.bodies, [&](Body& body) {
    if (body.lease.deadline && *body.lease.deadline <= host_.now) return true;
    body.has_file = body.has_file && rules_.is_held(body.lease, vitals_of_body(body));
    if (body.has_file) host_.leases.push_back(body.lease);
    return !body.has_file && !body.can_reach_gpus();
  });
  host_.changes += before != host_.leases.size() ? 1 : 0;
}

}  // namespace gpuslot::simulation
