// Chooses the command, and turns its outcome into a message and an exit status.

#include "tools/cli/Commands.h"
#include "runtime/core/GuardBytes.h"

#include "codegen/driver/Pipeline.h"
#include "codegen/driver/Targets.h"
#include "ir/support/Try.h"
#include "tools/cli/Inputs.h"
#include "tools/cli/Output.h"

#include "llvm/ADT/StringExtras.h"

#include <unistd.h>

namespace tw::cli {

static Error checkNothingToCompile(const Options &options) {
  for (auto [name, isGiven] : {std::pair{"--dim", !options.dims.empty()},
                               {"--bind", !options.bindings.empty()},
                               {"--outputs", !options.outputs.empty()},
                               {"--arch", !options.arch.empty()},
                               {"--precision", !options.precision.empty()},
                               {"--disable", options.disable.has_value()},
                               {"--dump-ir", options.dumpFolder.has_value()}})
    if (isGiven)
      return makeError(ErrorKind::Usage,
                       "{} is compiled already; give {} when you compile its source", options.model,
                       name);
  return Error::success();
}

static Error dispatch(const Options &options, json::Object &report) {
  if (isCompiledModel(options.model))
    TW_TRY(checkNothingToCompile(options));
  // The runtime, which loads a .twm file, makes no suggestions.
  TW_TRY(jit::deviceNamed(options.device));
  // The compiler takes these from the environment, so that they also serve in a user's program.
  if (options.disable)
    ::setenv(disableVariable, options.disable->c_str(), /*replace=*/1);
  if (options.dumpFolder)
    ::setenv(dumpVariable, options.dumpFolder->c_str(), /*replace=*/1);
  if (options.command == Command::Check)
    ::setenv(rt::guardBytesVariable, "1", /*replace=*/0);
  Specialization fixed = TW_TRY(readSpecialization(options));
  switch (options.command) {
  case Command::Compile:
    return compileCommand(options, fixed, report);
  case Command::Run:
    return runCommand(options, fixed, report);
  case Command::Check:
    return checkCommand(options, fixed, report);
  case Command::Bench:
    return benchCommand(options, fixed, report);
  case Command::Explain:
    return explainCommand(options, fixed, report);
  case Command::Info:
    break;
  }
  return infoCommand(options, report);
}

static ExitStatus conclude(Error error) {
  if (!error)
    return Success;
  CompileError failure = takeError(std::move(error));
  llvm::errs() << (failure.kind == ErrorKind::Internal ? "internal error: " : "error: ");
  for (StringRef line : llvm::split(failure.text, '\n'))
    llvm::errs() << printable(line) << '\n';
  return failure.kind == ErrorKind::Usage ? WrongUsage : Failure;
}

void exitOutOfMemory() {
  llvm::errs() << "error: out of memory\n";
  if (isStandardOutputReserved())
    llvm::raw_fd_ostream(STDOUT_FILENO, /*shouldClose=*/false, /*unbuffered=*/true)
        << "{\"error\":\"out of memory\"}\n";
  std::_Exit(Failure);
}

ExitStatus execute(const Options &options) {
  llvm::install_bad_alloc_error_handler([](void *, const char *, bool) { exitOutOfMemory(); });
  std::set_new_handler(exitOutOfMemory);
  if (options.json)
    reserveStandardOutput();
  json::Object report;
  Error outcome = dispatch(options, report);
  if (options.json) {
    if (options.command == Command::Check)
      report["passed"] = !outcome;
    if (outcome)
      report["error"] = json::fixUTF8(toStringWithoutConsuming(outcome));
    llvm::outs() << toLine(std::move(report));
  }
  ExitStatus printing = conclude(flushStandardOutput());
  return std::max(printing, conclude(std::move(outcome)));
}

} // namespace tw::cli
