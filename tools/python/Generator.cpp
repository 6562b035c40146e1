// Generating tokens.

#include "tools/python/Binding.h"
#include "tools/python/Tensors.h"

#include "tenweld/compiler.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

namespace tw::python {
namespace {

using Tokens = std::vector<int64_t>;

struct Generator {
  Owned<tw_generator, tw_generator_free> handle;
};

struct Generation {
  Tokens next(nb::handle isCancelled) const {
    Tokens tokens(count);
    check(
        callReleased([&] { return tw_generation_next(handle.get(), tokens.data()); }, isCancelled));
    return tokens;
  }

  /// It comes first, so that it outlives the generation.
  nb::object generator;
  Owned<tw_generation, tw_generation_free> handle;
  size_t count;
};

Generator *compile(const nb::bytes &path, const std::string &device, const std::string &precision,
                   size_t threads) {
  tw_compile_options options{.struct_size = sizeof(options),
                             .device = device.c_str(),
                             .threads = threads,
                             .precision = precision.c_str()};
  return new Generator{Owned<tw_generator, tw_generator_free>(
      callForObject<tw_generator>(tw_compile_generator, path.c_str(), &options))};
}

Generation *start(const Generator &generator, const std::vector<Tokens> &prompts, size_t most,
                  const std::optional<Tokens> &stops, float temperature, size_t topK, float topP,
                  uint64_t seed, const nb::dict &encoderInputs) {
  std::vector<tw_tokens> views;
  views.reserve(prompts.size());
  for (const Tokens &prompt : prompts)
    views.push_back({prompt.data(), prompt.size()});
  tw_tokens stopTokens = stops ? tw_tokens{stops->data(), stops->size()} : tw_tokens{};
  Inputs inputs(encoderInputs);
  tw_generate_options options{sizeof(options),
                              most,
                              stops ? &stopTokens : nullptr,
                              temperature,
                              topK,
                              topP,
                              seed,
                              inputs.views.data(),
                              inputs.views.size()};
  auto *generation = callForObject<tw_generation>(tw_generator_start, generator.handle.get(),
                                                  views.data(), views.size(), &options);
  return new Generation{nb::find(&generator), Owned<tw_generation, tw_generation_free>(generation),
                        views.size()};
}

} // namespace

void bindGenerators(nb::module_ &module) {
  nb::class_<Generation>(module, "Generation").def("next", &Generation::next, nb::arg().none());
  nb::class_<Generator>(module, "Generator")
      .def("start", start, nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg(), nb::arg(),
           nb::arg(), nb::arg());
  module.def("compile_generator", compile);
}

} // namespace tw::python
