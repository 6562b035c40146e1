// The functions of tenweld/runtime.h that load a model.

#include "runtime/cpu/Processors.h"
#include "runtime/file/LoadedModel.h"
#include "runtime/support/SizedStruct.h"

using namespace tw::rt;

/// `open` gives the file's bytes, and the file itself if they are mapped from it.
template <typename Open>
static Failure load(const Open &open, const char *name, const tw_load_options *given,
                    tw_model **result) {
  if (!result)
    return fail(TW_ERROR_USAGE, "the place for the model is null");
  *result = nullptr;
  tw_load_options options{};
  if (Failure failure = readOptions(given, "tw_load_options", options))
    return failure;
  if (Failure failure = resolveThreads(options.threads))
    return failure;
  Mapping file;
  std::unique_ptr<MappedFile> mapped;
  if (Failure failure = open(options, file, mapped))
    return failure;
  std::unique_ptr<LoadedModel> model;
  if (Failure failure = LoadedModel::load(file, std::move(mapped), name, options, model))
    return failure;
  *result = model.release();
  return nullptr;
}

tw_error *tw_load_file(const char *path, const tw_load_options *options, tw_model **model) {
  auto open = [&](const tw_load_options &, Mapping &file, std::unique_ptr<MappedFile> &mapped) {
    return path ? MappedFile::open(path, file, mapped)
                : fail(TW_ERROR_USAGE, "the model's path is null");
  };
  return atBoundary([&] { return load(open, path, options, model); });
}

tw_error *tw_load_memory(const void *bytes, size_t size, const tw_load_options *options,
                         tw_model **model) {
  auto open = [&](const tw_load_options &known, Mapping &file, auto &) -> Failure {
    if (!bytes && size > 0)
      return fail(TW_ERROR_USAGE, "the model's bytes are null");
    std::span given(static_cast<const std::byte *>(bytes), size);
    if (!known.borrow || reinterpret_cast<uintptr_t>(bytes) % sectionAlignment != 0)
      return Mapping::copyOf(given, file);
    file = Mapping::borrow(given);
    return nullptr;
  };
  return atBoundary([&] { return load(open, "model", options, model); });
}
