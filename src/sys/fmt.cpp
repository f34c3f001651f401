// fmt, compiled once for all programs. Distributions ship it only as a shared library, which the static hook cannot
// load, and in header-only mode it adds seconds to each source file.
#define FMT_HEADER_ONLY
#include <fmt/format.h>

namespace gpuslot {

/// fmt::format is a template around this one function. Taking its address makes the compiler emit it.
[[gnu::used]] std::string (*const emit_vformat)(fmt::string_view, fmt::format_args) = &fmt::vformat;

}  // namespace gpuslot
