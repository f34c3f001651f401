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

/// Whether it is 32 small letters and digits. An id becomes a file's name.
bool is_id(std::string_view text);

std::string lease_text(const Lease& lease);
std::string waiter_text(const LeaseRequest& request);

/// Each returns nullopt for a file that is known to be of an earlier boot.
std::optional<Lease> parse_lease(std::string_view text);
std::optional<LeaseRequest> parse_waiter(std::string_view text);

/// Whether a file's boot id proves that. A sandbox can hide the id from the reader or the writer.
bool is_another_boot(const std::string& boot);

}  // namespace gpuslot
