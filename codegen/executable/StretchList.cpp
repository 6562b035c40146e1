#include "codegen/executable/StretchList.h"

namespace tw {

void StretchList::open() {
  auto atEnd = [](const auto &list) {
    return rt::Range{static_cast<uint32_t>(list.size()), static_cast<uint32_t>(list.size())};
  };
  executable.stretches.push_back({.span = {atEnd(executable.sizeOps), atEnd(executable.guards),
                                           atEnd(executable.launches), atEnd(executable.loops)}});
}

rt::Stretch &StretchList::close() {
  rt::Stretch &stretch = executable.stretches.back();
  stretch.span.sizeOps.end = executable.sizeOps.size();
  stretch.span.guards.end = executable.guards.size();
  stretch.span.launches.end = executable.launches.size();
  stretch.span.loops.end = executable.loops.size();
  return stretch;
}

uint32_t StretchList::leave(std::vector<rt::Jump> jumps, rt::SizeRef condition) {
  rt::Stretch &stretch = close();
  stretch.jumps = std::move(jumps);
  stretch.condition = condition;
  return position();
}

void StretchList::land(uint32_t from, size_t jump) {
  executable.stretches[from].jumps[jump].target = position();
}

uint32_t StretchList::goOn(rt::Jump jump) {
  uint32_t from = leave({std::move(jump)});
  open();
  land(from);
  return position();
}

void StretchList::finish(std::vector<rt::TensorSpec> outputs) {
  close().outputs = std::move(outputs);
}

rt::Stretch &StretchList::atStart() {
  if (position() == 0 ||
      executable.stretches.back().span.launches.begin != executable.launches.size())
    goOn();
  return executable.stretches.back();
}

} // namespace tw
