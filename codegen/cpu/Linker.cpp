#include "codegen/cpu/Linker.h"

#include "ir/Error.h"

#include "llvm/ExecutionEngine/Orc/Core.h"
#include "llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h"
#include "llvm/ExecutionEngine/Orc/SelfExecutorProcessControl.h"

namespace tw::cpu {
namespace {

namespace orc = llvm::orc;

class Session {
public:
  explicit Session(std::unique_ptr<orc::ExecutorProcessControl> process)
      : session(std::move(process)), layer(session), library(session.createBareJITDylib("model")) {
    session.setErrorReporter(
        [this](Error error) { problems += llvm::toString(std::move(error)) + "\n"; });
  }
  Session(const Session &) = delete;
  Session &operator=(const Session &) = delete;
  ~Session() { llvm::consumeError(session.endSession()); }

  Error add(StringRef object) {
    return layer.add(library, llvm::MemoryBuffer::getMemBufferCopy(object));
  }

  Expected<rt::KernelFunction> find(StringRef name) {
    Expected<orc::ExecutorSymbolDef> symbol = session.lookup({&library}, name);
    if (!symbol)
      return makeError(ErrorKind::Internal, "cannot link the generated code: {}{}", problems,
                       llvm::toString(symbol.takeError()));
    return symbol->toPtr<rt::KernelFunction>();
  }

private:
  std::string problems;
  orc::ExecutionSession session;
  orc::ObjectLinkingLayer layer;
  orc::JITDylib &library;
};

} // namespace

Expected<LinkedCode> link(ArrayRef<std::string> objects, ArrayRef<std::string> functions) {
  auto process = orc::SelfExecutorProcessControl::Create(
      nullptr, std::make_unique<orc::InPlaceTaskDispatcher>());
  if (!process)
    return process.takeError();
  auto session = std::make_shared<Session>(std::move(*process));
  for (const std::string &object : objects)
    if (Error error = session->add(object))
      return error;
  LinkedCode code{session, {}};
  for (const std::string &name : functions)
    if (Error error = session->find(name).moveInto(code.functions[name]))
      return error;
  return code;
}

} // namespace tw::cpu
