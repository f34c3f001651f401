// Taking over from releases 0.2 to 0.4, in which each member wrote the files of their own leases.
#pragma once

namespace gpuslot {

/// Under the host's lock: closes every file to members, and takes their leases in, once. Such a file is only its
/// owner's word, so the lease gets no right that its owner does not have.
void take_in_members_files();

}  // namespace gpuslot
