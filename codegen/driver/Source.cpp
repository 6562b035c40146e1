#include "codegen/driver/Source.h"

#include "codegen/driver/AddSampler.h"
#include "codegen/driver/Specialize.h"
#include "ir/frontend/onnx/ModelData.h"
#include "ir/support/InputFile.h"
#include "ir/support/LfsPointer.h"
#include "ir/support/Try.h"
#include "runtime/file/Format.h"

namespace tw {

bool isCompiledModel(StringRef path) {
  std::optional<std::shared_ptr<InputFile>> file = llvm::expectedToOptional(InputFile::peek(path));
  const auto &magic = rt::FileHeader::twmMagic;
  return path.ends_with_insensitive(".twm") ||
         (file && (*file)->contents().starts_with({magic.data(), magic.size()}));
}

Error checkNoOutputs(ArrayRef<std::string> outputs) {
  if (outputs.empty())
    return Error::success();
  return makeError(ErrorKind::Usage, "only an ONNX model's outputs can be chosen when compiling");
}

Expected<Source> Source::open(StringRef path, ArrayRef<std::string> outputs) {
  if (isCompiledModel(path))
    return makeError(ErrorKind::Usage, "{} is compiled already; load it, or compile its source",
                     path);
  std::shared_ptr<InputFile> file = TW_TRY(InputFile::open(path));
  if (isLfsPointer(file->contents()))
    return makeError(ErrorKind::Model, "{}: it is {}", path, lfsAdvice);
  if (path.ends_with_insensitive(".mlir")) {
    TW_TRY(checkNoOutputs(outputs));
    return fromModules([text = file, name = path.str()](Context &context) {
      return context.parse(text->contents(), name);
    });
  }
  Source source;
  source.name = path.str();
  source.model = TW_TRY(onnx::Model::read(file, path, outputs));
  return source;
}

Expected<Source> Source::fromOnnx(StringRef bytes, ArrayRef<std::string> outputs) {
  Source source;
  source.name = "model";
  source.model = TW_TRY(onnx::Model::read(bytes, source.name, outputs));
  return source;
}

Source Source::fromModules(MakeModule make) {
  Source source;
  source.makeModule = std::move(make);
  return source;
}

/// The graph that serves all sizes, or else what the importer has to know.
static Expected<onnx::Imported> importGeneral(Context &context, const onnx::Model &model,
                                              const Specialization &fixed) {
  auto importWith = [&](onnx::Namesakes namesakes) {
    onnx::ImportOptions options = fixed.importOptions();
    options.namesakes = namesakes;
    return onnx::import(context, model, options);
  };
  Expected<onnx::Imported> usual = importWith(onnx::Namesakes::Named);
  if (usual && usual->module)
    return usual;
  auto prefer = [&](onnx::Imported &other) {
    llvm::consumeError(usual.takeError());
    return std::move(other);
  };
  // Some graphs serve all sizes only if the axes that share a placeholder are equal.
  if (!model.placeholders().empty())
    if (auto joined = llvm::expectedToOptional(importWith(onnx::Namesakes::All));
        joined && joined->module)
      return prefer(*joined);
  // Others have a meaning only if axes of one name differ, as `x[1:] + y` has.
  if (!usual)
    if (auto apart = llvm::expectedToOptional(importWith(onnx::Namesakes::None)))
      return prefer(*apart);
  return usual;
}

Expected<Source::General> Source::loadGeneral(Context &context, const Specialization &fixed) const {
  if (fixed.generates) {
    Specialization plain = fixed;
    plain.generates = false;
    Expected<mlir::OwningOpRef<ModuleOp>> module = withSampler(TW_TRY(load(context, plain)));
    if (!module)
      return onnx::prefixed(name, module.takeError());
    return General{std::move(*module)};
  }
  General general;
  if (!model) {
    general.module = TW_TRY(makeModule(context));
    TW_TRY(specialize(*general.module, fixed));
    return general;
  }
  onnx::Imported imported = TW_TRY(importGeneral(context, *model, fixed));
  general.module = std::move(imported.module);
  if (!imported.neededValues.empty())
    general.dependence =
        fmt::format("{}: the graph depends on the values of input \"{}\", which decide a rank or "
                    "an axis of {}; give them with --bind",
                    name, fmt::join(imported.neededValues, "\", \""), imported.neededBy);
  else if (!general.module)
    general.dependence =
        fmt::format("{}: the graph depends on the shape of input \"{}\", at {}; fix its "
                    "dimensions with --dim, or its values with --bind",
                    name, fmt::join(imported.neededShapes, "\", \""), imported.neededBy);
  return general;
}

Expected<mlir::OwningOpRef<ModuleOp>> Source::load(Context &context,
                                                   const Specialization &fixed) const {
  General general = TW_TRY(loadGeneral(context, fixed));
  if (!general.module)
    return makeError(ErrorKind::Model, "{}", general.dependence);
  return std::move(general.module);
}

Expected<mlir::OwningOpRef<ModuleOp>> importWithAnswers(Context &context, const onnx::Model &model,
                                                        onnx::ImportOptions options,
                                                        Answer answer) {
  while (true) {
    onnx::Imported imported = TW_TRY(onnx::import(context, model, options));
    if (imported.module)
      return std::move(imported.module);
    size_t answers = options.shapes.size() + options.values.size();
    TW_TRY(answer(imported, options));
    if (options.shapes.size() + options.values.size() == answers)
      return makeError(ErrorKind::Internal, "the importer asks for inputs that it was given");
  }
}

} // namespace tw
