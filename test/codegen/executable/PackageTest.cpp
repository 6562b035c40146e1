// Files whose checksums are right but whose index is not, and loading from memory.

#include "codegen/driver/AheadOfTime.h"
#include "codegen/driver/Compiler.h"
#include "codegen/executable/Writer.h"
#include "ir/dialect/Context.h"
#include "runtime/file/Reader.h"
#include "test/runtime/CApiSupport.h"

#include "llvm/ADT/StringExtras.h"

namespace tw::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

const rt::Package &squares() {
  static const rt::Package package = [] {
    Context context;
    auto module = llvm::cantFail(context.parse(R"(tw.graph(%x: f32[n]) {
      %y = tw.map mul %x, %x : f32[n]
      tw.output ["y"] %y : f32[n]
    })",
                                               "squares.mlir"));
    return llvm::cantFail(llvm::cantFail(jit::Destination::parse("cpu", "", "")).compile(*module));
  }();
  return package;
}

std::string bytesOf(const rt::Package &package) {
  return llvm::join(PackageBytes(package).parts(), "");
}

std::string load(StringRef bytes, ModelPtr &model, bool borrow = false) {
  tw_load_options options{.struct_size = sizeof(options), .borrow = borrow};
  tw_model *loaded = nullptr;
  std::string outcome = outcomeOf(tw_load_memory(bytes.data(), bytes.size(), &options, &loaded));
  model.reset(loaded);
  return outcome;
}

TEST(Package, LoadsFromMemoryAtAnyAlignment) {
  std::string bytes = bytesOf(squares());
  for (size_t shift = 0; shift < rt::sectionAlignment; ++shift) {
    for (bool borrow : {false, true}) {
      std::string memory = std::string(shift, ' ') + bytes;
      ModelPtr model;
      ASSERT_EQ(load(StringRef(memory).drop_front(shift), model, borrow), "ok");
      if (!borrow)
        std::ranges::fill(memory, '\xff');
      EXPECT_THAT(floatResult(model, {floats("x", {2}, {2, 3})}), ElementsAre(4, 9));
    }
  }
}

TEST(Package, KeepsItsLoops) {
  rt::Package package = squares();
  package.executables[0].slots = {0, 0};
  package.executables[0].loops = {{0, 1, 1, 0, {{1, 0}}}};
  std::string bytes = bytesOf(package);
  auto [notCopied, file] = rt::Mapping::copyOf(std::as_bytes(std::span(bytes)));
  ASSERT_FALSE(notCopied);
  auto [notRead, read] = rt::readPackage(file, "model", rt::Verify::WeightsToo);
  ASSERT_FALSE(notRead);
  EXPECT_EQ(read.executables[0].loops.size(), 1U);
  EXPECT_EQ(bytesOf(read), bytes);
}

TEST(Package, RefusesEveryReferenceThatIsOutOfRange) {
  static constexpr uint32_t far = 1000;
  using E = rt::Executable;
  const std::vector<void (*)(E &)> flaws = {
      [](E &e) { e.sizeOps.push_back({rt::SizeOp::Add, 0, far}); },
      [](E &e) { e.inputs[0].dims[0] = far; },
      [](E &e) { e.inputs[0].dims[0] = 1; },
      [](E &e) { e.inputs[0].dims.push_back(0); },
      [](E &e) { e.inputs.clear(); },
      [](E &e) { e.outputs[0].dims[0] = far; },
      [](E &e) { e.guards.push_back({0, far}); },
      [](E &e) { e.slots.push_back(far); },
      [](E &e) { e.launches[0].tasks = far; },
      [](E &e) { e.launches[0].scratchBytes = far; },
      [](E &e) { e.launches[0].flops = far; },
      [](E &e) { e.launches[0].bytes = far; },
      [](E &e) { e.launches[0].buffers[0] = {rt::BufferRef::Input, 1}; },
      [](E &e) { e.launches[0].buffers[0] = {rt::BufferRef::Output, 1}; },
      [](E &e) { e.launches[0].buffers[0] = {rt::BufferRef::Weight, 0}; },
      [](E &e) { e.launches[0].buffers[0] = {rt::BufferRef::Slot, 0}; },
      [](E &e) { e.launches[0].cuda.clusterSize = far; },
      [](E &e) { e.launches[0].cuda.groupsPerUnit = -1; },
      [](E &e) { e.launches[0].cuda.tensorMaps = {{far, TW_F16, 0, {{}}}}; },
      [](E &e) { e.launches[0].cuda.tensorMaps = {{0, TW_F16, far, {{}}}}; },
      [](E &e) { e.launches[0].cuda.tensorMaps = {{0, TW_F16, 0, {{0, 0, far}}}}; },
      [](E &e) { e.launches[0].cuda.tensorMaps = {{0, TW_F16, 0, {{}, {}, {}, {}, {}, {}}}}; },
      [](E &e) { e.launches[0].cuda.tensorMaps = {{0, TW_F16, 0, {{}}, 64}}; },
      [](E &e) { e.code = {"", {{e.launches[0].entry, 0}}}; },
      [](E &e) { e.loops = {{0, 2, 0, 0}}; },
      [](E &e) { e.loops = {{0, 1, far, 0}}; },
      [](E &e) { e.loops = {{0, 1, 0, 1}}; },
      [](E &e) { e.loops = {{0, 1, 0, 0, {{0, 0}}}}; },
      [](E &e) { e.loops = {{0, 1, 0, 0}, {0, 1, 0, 0}}; },
  };
  for (auto [number, spoil] : llvm::enumerate(flaws)) {
    rt::Package package = squares();
    spoil(package.executables[0]);
    ModelPtr model;
    EXPECT_THAT(load(bytesOf(package), model), HasSubstr("the index is damaged")) << number;
  }
}

TEST(Package, SurvivesAnyChangedByteOfTheIndex) {
  const std::string original = bytesOf(squares());
  rt::FileHeader header;
  std::memcpy(&header, original.data(), sizeof(header));
  size_t refusals = 0;
  for (size_t position = 0; position < header.indexBytes; ++position) {
    for (char change : {'\x01', '\x10', '\xff'}) {
      std::string bytes = original;
      std::span index = std::span(bytes).subspan(sizeof(header), header.indexBytes);
      index[position] = static_cast<char>(index[position] ^ change);
      header.indexChecksum = rt::checksumOf(std::as_bytes(index));
      header.headerChecksum = header.computeChecksum();
      std::memcpy(bytes.data(), &header, sizeof(header));
      ModelPtr model;
      refusals += load(bytes, model) == "ok" ? 0 : 1;
    }
  }
  // A changed name or constant is as valid as the original.
  EXPECT_GT(refusals, header.indexBytes);
}

} // namespace
} // namespace tw::test
