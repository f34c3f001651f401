// Leases and waiters as JSON: in their files, and between our processes. Reading throws on anything malformed.
#pragma once

#include "policy/lease.hpp"
#include "sys/json.hpp"

namespace gpuslot {

void to_json(Json& json, const Allocation& value);
void from_json(const Json& json, Allocation& value);
void to_json(Json& json, const Termination& value);
void from_json(const Json& json, Termination& value);
void to_json(Json& json, const Predecessor& value);
void from_json(const Json& json, Predecessor& value);
void to_json(Json& json, const Lease& value);
void from_json(const Json& json, Lease& value);
void to_json(Json& json, const LeaseRequest& value);
void from_json(const Json& json, LeaseRequest& value);

/// Returns whether the text is 32 lower-case letters and digits. The rule is strict because an id becomes a file's
/// name.
bool is_id(std::string_view text);

std::string lease_text(const Lease& lease);
std::string waiter_text(const LeaseRequest& request);

/// Parse the file of a lease or of a waiter. Each returns nullopt if the file is known to be from an earlier boot.
std::optional<Lease> parse_lease(std::string_view text);
std::optional<LeaseRequest> parse_waiter(std::string_view text);

/// Returns whether `boot`, the boot id in a file, proves that the file is from another boot. A sandbox can hide the id
/// from the reader or the writer, so an empty id proves nothing.
bool is_another_boot(const std::string& boot);

}  // namespace gpuslot
