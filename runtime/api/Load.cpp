// The functions of tenweld/runtime.h that load a model.

#include "runtime/cpu/Processors.h"
#include "runtime/file/LoadedModel.h"
#include "runtime/support/Arguments.h"

using namespace tw::rt;

/// `open` gives the file's bytes. If it maps them, it also sets its second argument.
template <typename Open>
static Failure load(const Open &open, const char *name, const tw_load_options *given,
                    tw_model **result) {
  TW_RT_TRY(clearResult(result, "model"));
  tw_load_options options = TW_RT_TRY(readOptions(given, "tw_load_options"));
  TW_RT_TRY(resolveThreads(options.threads));
  std::unique_ptr<MappedFile> mapped;
  Mapping file = TW_RT_TRY(open(options, mapped));
  *result = TW_RT_TRY(LoadedModel::load(file, std::move(mapped), name, options)).release();
  return nullptr;
}

tw_error *tw_load_file(const char *path, const tw_load_options *options, tw_model **model) {
  auto open = [&](const tw_load_options &, auto &mapped) -> FailureOr<Mapping> {
    TW_RT_TRY(checkNotNull(path, "model's path"));
    return MappedFile::open(path, mapped);
  };
  return atBoundary([&] { return load(open, path, options, model); });
}

tw_error *tw_load_memory(const void *bytes, size_t size, const tw_load_options *options,
                         tw_model **model) {
  auto open = [&](const tw_load_options &known, auto &) -> FailureOr<Mapping> {
    if (!bytes && size > 0)
      return fail(TW_ERROR_USAGE, "the model's bytes are null");
    std::span given(static_cast<const std::byte *>(bytes), size);
    if (!known.borrow || reinterpret_cast<uintptr_t>(bytes) % sectionAlignment != 0)
      return Mapping::copyOf(given);
    return Mapping::borrow(given);
  };
  return atBoundary([&] { return load(open, "model", options, model); });
}
