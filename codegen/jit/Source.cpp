#include "codegen/jit/Source.h"

#include "codegen/jit/Specialize.h"
#include "runtime/file/Format.h"

namespace tw {

bool isCompiledModel(StringRef path) {
  std::optional<std::shared_ptr<MappedFile>> file =
      llvm::expectedToOptional(MappedFile::open(path));
  const auto &magic = rt::FileHeader::twmMagic;
  return path.ends_with_insensitive(".twm") ||
         (file && (*file)->contents().starts_with({magic.data(), magic.size()}));
}

Expected<std::unique_ptr<Source>> Source::open(StringRef path) {
  if (isCompiledModel(path))
    return makeError(ErrorKind::Usage, "{} is compiled already; load it, or compile its source",
                     path);
  Expected<std::shared_ptr<MappedFile>> file = MappedFile::open(path);
  if (!file)
    return file.takeError();
  if (path.ends_with_insensitive(".mlir"))
    return fromModules([text = *file, name = path.str()](Context &context) {
      return context.parse(text->contents(), name);
    });
  auto source = std::make_unique<Source>();
  source->name = path.str();
  if (Error error = onnx::Model::read(*file, path).moveInto(source->model))
    return error;
  return source;
}

Expected<std::unique_ptr<Source>> Source::fromOnnx(StringRef bytes) {
  auto source = std::make_unique<Source>();
  source->name = "model";
  if (Error error = onnx::Model::read(bytes, source->name).moveInto(source->model))
    return error;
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
    Expected<mlir::OwningOpRef<ModuleOp>> module = makeModule(context);
    if (module)
      if (Error error = specialize(**module, fixed))
        return error;
    return module;
  }

  Expected<onnx::Imported> imported =
      onnx::import(context, *model, {.dims = fixed.dims, .bound = fixed.bindings});
  if (!imported)
    return imported.takeError();
  if (!imported->module)
    return missingFrom(*imported);
  return std::move(imported->module);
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
