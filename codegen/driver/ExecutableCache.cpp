#include "codegen/driver/ExecutableCache.h"

#include "runtime/core/Signature.h"

#include <algorithm>

namespace tw::jit {

static std::string_view contentsOf(const tw_tensor &tensor) {
  return {static_cast<const char *>(tensor.data),
          static_cast<size_t>(rt::bytesOf(tensor).value_or(0))};
}

void CacheKey::pinShape(Inputs inputs, size_t index) {
  const tw_tensor &input = *inputs[index];
  pins.push_back({index, {input.shape, input.shape + input.rank}});
}

void CacheKey::pinValue(Inputs inputs, size_t index) {
  pinShape(inputs, index);
  pins.back().bytes = contentsOf(*inputs[index]);
}

bool CacheKey::matches(Inputs inputs) const {
  return std::ranges::all_of(pins, [&](const Pin &pin) {
    const tw_tensor &input = *inputs[pin.input];
    return std::ranges::equal(pin.shape, std::span(input.shape, input.rank)) &&
           (pin.bytes.empty() || (input.data && pin.bytes == contentsOf(input)));
  });
}

rt::ProgramRef ExecutableCache::find(Inputs inputs, Sizing sizing) {
  if (isEmpty)
    return nullptr;
  std::scoped_lock lock(mutex);
  auto findMatch = [&](Sizing wanted) {
    return std::ranges::find_if(entries, [&](const Entry &entry) {
      return entry.key.sizing == wanted && entry.key.matches(inputs);
    });
  };
  auto found = findMatch(Sizing::Concrete);
  if (found == entries.end() && sizing != Sizing::Concrete)
    found = findMatch(sizing);
  if (found == entries.end())
    return nullptr;
  entries.splice(entries.begin(), entries, found);
  return found->program;
}

void ExecutableCache::insert(CacheKey key, rt::ProgramRef program) {
  std::scoped_lock lock(mutex);
  entries.push_front({std::move(key), std::move(program)});
  if (entries.size() > capacity)
    entries.pop_back();
  isEmpty = false;
}

} // namespace tw::jit
