// The image's layout, and the objects that the linker refuses.

#include "codegen/llvm/Linker.h"

#include "codegen/llvm/Llvm.h"
#include "ir/support/Error.h"

#include "llvm/AsmParser/Parser.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

#include <gmock/gmock.h>

namespace tw {
namespace {

using testing::HasSubstr;

Expected<rt::MachineCode> linkTexts(ArrayRef<StringRef> texts) {
  auto registerBackEnd = [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
  };
  auto machine =
      llvm::cantFail(createMachine(registerBackEnd, "x86_64-unknown-linux-gnu", "x86-64-v2"));
  return linkObjects(llvm::map_to_vector(texts, [&](StringRef text) {
    llvm::LLVMContext context;
    llvm::SMDiagnostic problem;
    std::unique_ptr<llvm::Module> module = llvm::parseAssemblyString(text, problem, context);
    optimize(*module, *machine, Tidying::Vectors);
    return emitArtifact(*module, *machine, Artifact::Object);
  }));
}

std::string refusalOf(StringRef text) { return takeError(linkTexts(text).takeError()).text; }

TEST(Linker, KeepsTheOrderOfTheObjectsAndAddsNoStub) {
  rt::MachineCode code = llvm::cantFail(linkTexts({
      "declare void @d() define void @a() { tail call void @d() ret void }",
      "define void @b() { ret void }",
      "define void @c() { ret void }",
      "define void @d() { ret void }",
  }));
  // Functions start on 16 bytes. `ret` is one byte, and `jmp` has a distance from its own end.
  EXPECT_EQ(code.entries,
            (std::map<std::string, uint64_t>{{"a", 0}, {"b", 16}, {"c", 32}, {"d", 48}}));
  EXPECT_EQ(code.bytes.size(), 49U);
  EXPECT_EQ(code.bytes.substr(0, 5), (std::string{'\xE9', 48 - 5, 0, 0, 0}));
}

TEST(Linker, SeesNoSymbolOfTheProcess) {
  EXPECT_THAT(refusalOf("declare void @abort() define void @a() { call void @abort() ret void }"),
              HasSubstr("abort"));
}

TEST(Linker, RefusesWritableData) {
  EXPECT_THAT(refusalOf("@count = global i32 1"), HasSubstr("writable data in .data"));
}

TEST(Linker, RefusesAbsoluteAddresses) {
  EXPECT_THAT(refusalOf("@self = constant ptr @self"), HasSubstr("absolute address"));
}

} // namespace
} // namespace tw
