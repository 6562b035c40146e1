#include "codegen/driver/Source.h"

#include "codegen/driver/Specialize.h"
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

Expected<std::unique_ptr<Source>> Source::open(StringRef path) {
  if (isCompiledModel(path))
    return makeError(ErrorKind::Usage, "{} is compiled already; load it, or compile its source",
                     path);
  std::shared_ptr<InputFile> file = TW_TRY(InputFile::open(path));
  if (isLfsPointer(file->contents()))
    return makeError(ErrorKind::Model, "{}: it is {}", path, lfsAdvice);
  if (path.ends_with_insensitive(".mlir"))
    return fromModules([text = file, name = path.str()](Context &context) {
      return context.parse(text->contents(), name);
    });
  auto source = std::make_unique<Source>();
  source->name = path.str();
  source->model = TW_TRY(onnx::Model::read(file, path));
  return source;
}

Expected<std::unique_ptr<Source>> Source::fromOnnx(StringRef bytes) {
  auto source = std::make_unique<Source>();
  source->name = "model";
  source->model = TW_TRY(onnx::Model::read(bytes, source->name));
  return source;
}

std::unique_ptr<Source> Source::fromModules(MakeModule make) {
  auto source = std::make_unique<Source>();
  source->makeModule = std::move(make);
  return source;
}

Expected<mlir::OwningOpRef<ModuleOp>> Source::load(Context &context,
                                                   const Specialization &fixed) const {
  if (!model) {
    mlir::OwningOpRef<ModuleOp> module = TW_TRY(makeModule(context));
    TW_TRY(specialize(*module, fixed));
    return module;
  }

  onnx::Imported imported = TW_TRY(importGeneral(context, fixed));
  if (!imported.module)
    return missingFrom(imported);
  return std::move(imported.module);
}

Expected<onnx::Imported> Source::importGeneral(Context &context,
                                               const Specialization &fixed) const {
  if (!model)
    return makeError(ErrorKind::Internal, "only an ONNX model can be imported");
  auto importWith = [&](onnx::Namesakes namesakes) {
    onnx::ImportOptions options = fixed.importOptions();
    options.namesakes = namesakes;
    return onnx::import(context, *model, options);
  };
  Expected<onnx::Imported> usual = importWith(onnx::Namesakes::Named);
  if (usual && usual->module)
    return usual;
  auto prefer = [&](onnx::Imported &other) {
    llvm::consumeError(usual.takeError());
    return std::move(other);
  };
  // Some graphs serve all sizes only if the axes that share a placeholder are equal.
  if (!model->placeholders().empty())
    if (auto joined = llvm::expectedToOptional(importWith(onnx::Namesakes::All));
        joined && joined->module)
      return prefer(*joined);
  // Others have a meaning only if axes of one name differ, as `x[1:] + y` has.
  if (!usual)
    if (auto apart = llvm::expectedToOptional(importWith(onnx::Namesakes::None)))
      return prefer(*apart);
  return usual;
}

Error Source::missingFrom(const onnx::Imported &imported) const {
  if (!imported.neededValues.empty())
    return makeError(ErrorKind::Model,
                     "{}: the graph depends on the values of input \"{}\"; give them with --bind",
                     name, fmt::join(imported.neededValues, "\", \""));
  return makeError(ErrorKind::Model,
                   "{}: the graph depends on the shape of input \"{}\"; fix its dimensions with "
                   "--dim, or its values with --bind",
                   name, fmt::join(imported.neededShapes, "\", \""));
}

} // namespace tw
