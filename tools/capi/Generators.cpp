// Finds and compiles the models of a generator, and reads the settings that lie beside them.

#include "ir/support/InputFile.h"
#include "ir/support/Try.h"
#include "runtime/generation/Generator.h"
#include "tools/capi/Compile.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/Path.h"

using namespace tw;

namespace {

/// The first of `names` that `folder` has, also in its subfolder "onnx". Empty if there is none.
std::string findFile(StringRef folder, ArrayRef<StringRef> names) {
  for (StringRef name : names)
    for (StringRef inner : {"", "onnx"}) {
      llvm::SmallString<128> path(folder);
      llvm::sys::path::append(path, inner, name);
      if (llvm::sys::fs::is_regular_file(path))
        return path.str().str();
    }
  return "";
}

/// Each setting comes from the first file that has it.
Error readSettings(StringRef folder, rt::Generator::Settings &settings) {
  for (StringRef name : {"genai_config.json", "generation_config.json", "config.json"}) {
    std::string path = findFile(folder, name);
    if (path.empty())
      continue;
    std::shared_ptr<InputFile> file = TW_TRY(InputFile::open(path));
    StringRef text = file->contents();
    text.consume_front("\xEF\xBB\xBF");
    Expected<llvm::json::Value> json = llvm::json::parse(text);
    if (!json)
      return makeError(ErrorKind::Model, "{}: {}", path, llvm::toString(json.takeError()));
    const llvm::json::Object *fields = json->getAsObject();
    if (fields && fields->getObject("model"))
      fields = fields->getObject("model");
    if (!fields)
      return makeError(ErrorKind::Model, "{}: it must hold an object", path);

    if (const llvm::json::Value *stops = fields->get("eos_token_id");
        stops && settings.stopTokens.empty())
      for (const llvm::json::Value &stop :
           stops->getAsArray() ? *stops->getAsArray() : llvm::json::Array{*stops})
        if (std::optional<int64_t> token = stop.getAsInteger())
          settings.stopTokens.push_back(*token);
    for (StringRef key :
         {"context_length", "max_position_embeddings", "max_target_positions", "n_positions"})
      if (settings.contextLength <= 0)
        settings.contextLength = fields->getInteger(key).value_or(0);
    if (!settings.startToken)
      settings.startToken = fields->getInteger("decoder_start_token_id");
  }
  return Error::success();
}

class Assembly {
public:
  explicit Assembly(const tw_compile_options &options) : options(options) {}

  Expected<std::unique_ptr<rt::Generator>> run(StringRef path) {
    bool isFolder = llvm::sys::fs::is_directory(path);
    llvm::SmallString<128> folder(isFolder ? path : llvm::sys::path::parent_path(path));
    TW_TRY(llvm::errorCodeToError(llvm::sys::fs::make_absolute(folder)));
    llvm::sys::path::remove_dots(folder);
    rt::Generator::Settings settings;
    TW_TRY(readSettings(folder, settings));
    if (llvm::sys::path::filename(folder) == "onnx")
      TW_TRY(readSettings(llvm::sys::path::parent_path(folder), settings));
    TW_TRY(isFolder ? addFolder(path) : addDecoder(path));
    auto generator = TW_TRY(jit::toExpected(rt::Generator::create(parts, std::move(settings))));
    generator->owned = std::move(owned);
    return generator;
  }

private:
  Error addFolder(StringRef folder) {
    if (std::string encoder = findFile(folder, {"encoder_model.onnx"}); !encoder.empty())
      parts.encoder = TW_TRY(compile(TW_TRY(Source::open(encoder)), /*generates=*/false));
    if (std::string whole =
            findFile(folder, {"decoder_model_merged.onnx", "model.onnx", "model.twm"});
        !whole.empty())
      return addDecoder(whole);
    std::string first = findFile(folder, {"decoder_model.onnx"});
    std::string later = findFile(folder, {"decoder_with_past_model.onnx"});
    if (first.empty() || later.empty())
      return makeError(ErrorKind::Model,
                       "{} has no model.onnx, no decoder_model_merged.onnx, and not both of "
                       "decoder_model.onnx and decoder_with_past_model.onnx",
                       folder);
    parts.reader = TW_TRY(compile(TW_TRY(Source::open(first)), /*generates=*/true));
    return addDecoder(later);
  }

  Error addDecoder(StringRef path) {
    if (isCompiledModel(path)) {
      tw_load_options loading{sizeof(loading), options.device, options.threads};
      tw_model *model = nullptr;
      TW_TRY(jit::toError(rt::Failure(tw_load_file(path.str().c_str(), &loading, &model))));
      parts.decoder = owned.emplace_back(static_cast<rt::Model *>(model)).get();
      return Error::success();
    }
    Source source = TW_TRY(Source::open(path));
    const std::optional<onnx::Model> &model = source.onnxModel();
    bool isMerged = model && llvm::any_of(model->inputs(), [](const onnx::Port &port) {
                      return port.name == branchInput;
                    });
    if (isMerged)
      parts.reader = TW_TRY(compile(source, /*generates=*/true, /*usesCache=*/false));
    parts.decoder =
        TW_TRY(compile(source, /*generates=*/true, isMerged ? std::optional(true) : std::nullopt));
    return Error::success();
  }

  /// A merged decoder holds two, and `usesCache` chooses one.
  Expected<rt::Model *> compile(const Source &source, bool generates,
                                std::optional<bool> usesCache = std::nullopt) {
    tw_compile_options own = options;
    own.generates = generates;
    constexpr int64_t one = 1;
    bool branch = usesCache.value_or(false);
    SmallVector<tw_tensor> bindings(ArrayRef(options.bindings, options.binding_count));
    if (usesCache)
      bindings.push_back({branchInput, TW_BOOL, 1, &one, &branch});
    own.bindings = bindings.data();
    own.binding_count = bindings.size();
    return owned.emplace_back(TW_TRY(jit::compileOpened(source, own))).get();
  }

  static constexpr const char *branchInput = "use_cache_branch";

  tw_compile_options options;
  rt::Generator::Parts parts;
  std::vector<std::unique_ptr<rt::Model>> owned;
};

} // namespace

tw_error *tw_compile_generator(const char *path, const tw_compile_options *options,
                               tw_generator **generator) {
  return jit::createObject(
      generator, "generator", [&]() -> Expected<std::unique_ptr<rt::Generator>> {
        TW_TRY(jit::toError(rt::checkNotNull(path, "model's path")));
        tw_compile_options given = TW_TRY(jit::toExpected(jit::readCompileOptions(options)));
        TW_TRY(jit::toError(rt::checkArray(given.bindings, given.binding_count, "bound inputs")));
        if (given.ahead_of_time || given.output_count > 0)
          return makeError(ErrorKind::Usage, "a generator takes neither ahead_of_time nor outputs");
        given.struct_size = sizeof(given);
        return Assembly(given).run(path);
      });
}
