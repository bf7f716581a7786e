#pragma once

#include "observe/profiler.hpp"

namespace supple::observe {

/// One page of HTML that needs nothing else.
std::string to_report(const Profiler& profiler, const ReportFacts& facts);

}  // namespace supple::observe
