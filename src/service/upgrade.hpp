// Taking over from releases 0.2 to 0.4, in which each member wrote the files of their own leases.
#pragma once

namespace gpuslot {

/// Closes every file to members, and converts the leases that they wrote, once. Call it with the service's lock held. A
/// member could write anything in such a file, so the lease gets no right that its owner does not have.
void take_in_members_files();

}  // namespace gpuslot
