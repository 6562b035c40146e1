// ORC resolves the symbols and applies the relocations. Its memory manager is ours: it places every
// section in one string, with no tables of addresses, no stubs and nothing writable. Loading is
// then a copy, which the runtime does without LLVM.

#include "codegen/llvm/Linker.h"

#include "ir/support/Try.h"

#include "llvm/ExecutionEngine/Orc/ObjectFileInterface.h"
#include "llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h"
#include "llvm/ExecutionEngine/Orc/SelfExecutorProcessControl.h"

#include <deque>

namespace tw {
namespace {

namespace jitlink = llvm::jitlink;
namespace orc = llvm::orc;
using llvm::BitmaskEnumDetail::operator&; // NOLINT(misc-unused-using-decls): MemProt needs it.

/// Where ORC believes the image to be. Any start of a page serves, except null.
constexpr orc::ExecutorAddr imageStart(uint64_t{1} << 16);

/// Appends each object's code and constants to the image.
class ImageMemory : public jitlink::JITLinkMemoryManager {
public:
  explicit ImageMemory(std::string &image) : image(image) {}

  void allocate(const jitlink::JITLinkDylib *, jitlink::LinkGraph &graph,
                OnAllocatedFunction done) override {
    auto allocation = std::make_unique<Allocation>(image);
    // JITLink keeps the sections in a hash table. An ELF section is one block.
    auto sections = llvm::to_vector(llvm::make_pointer_range(graph.sections()));
    llvm::sort(sections, [](auto *a, auto *b) { return a->getName() < b->getName(); });
    for (jitlink::Section *section : sections) {
      if (section->getMemLifetime() == orc::MemLifetime::NoAlloc)
        continue;
      if ((section->getMemProt() & orc::MemProt::Write) != orc::MemProt::None)
        return done(llvm::createStringError("it has writable data in " + section->getName()));
      for (jitlink::Block *block : section->blocks()) {
        size_t offset = llvm::alignTo(image.size(), block->getAlignment());
        image.resize(offset + block->getSize());
        block->setAddress(imageStart + offset);
        allocation->blocks.emplace_back(offset, block->getMutableContent(graph));
      }
    }
    done(std::move(allocation));
  }

  void deallocate(std::vector<FinalizedAlloc> allocations, OnDeallocatedFunction done) override {
    llvm::for_each(allocations, std::mem_fn(&FinalizedAlloc::release));
    done(Error::success());
  }

private:
  /// The image moves as it grows, so blocks are relocated in copies of their own.
  struct Allocation : InFlightAlloc {
    explicit Allocation(std::string &image) : image(image) {}

    void abandon(OnAbandonedFunction done) override { done(Error::success()); }
    void finalize(OnFinalizedFunction done) override {
      for (auto [offset, content] : blocks)
        llvm::copy(content, image.data() + offset);
      done(FinalizedAlloc(imageStart));
    }

    std::string &image;
    SmallVector<std::pair<size_t, ArrayRef<char>>> blocks;
  };

  std::string &image;
};

/// Keeps out of the image whatever would tie it to an address.
class PositionIndependence : public orc::ObjectLinkingLayer::Plugin {
public:
  void modifyPassConfig(orc::MaterializationResponsibility &, jitlink::LinkGraph &,
                        jitlink::PassConfiguration &passes) override {
    // These replace the default passes, which would add stubs and a table of addresses.
    passes.PrePrunePasses.clear();
    passes.PostPrunePasses.clear();
    passes.PrePrunePasses.emplace_back(dropUnwindTables);
    passes.PrePrunePasses.emplace_back(jitlink::markAllSymbolsLive);
    passes.PostPrunePasses.emplace_back(refuseAbsoluteAddresses);
  }
  Error notifyFailed(orc::MaterializationResponsibility &) override { return Error::success(); }
  Error notifyRemovingResources(orc::JITDylib &, orc::ResourceKey) override {
    return Error::success();
  }
  void notifyTransferringResources(orc::JITDylib &, orc::ResourceKey, orc::ResourceKey) override {}

private:
  /// No exception passes through a kernel.
  static Error dropUnwindTables(jitlink::LinkGraph &graph) {
    if (jitlink::Section *tables = graph.findSectionByName(".eh_frame"))
      graph.removeSection(*tables);
    return Error::success();
  }

  static Error refuseAbsoluteAddresses(jitlink::LinkGraph &graph) {
    for (jitlink::Block *block : graph.blocks())
      for (jitlink::Edge &edge : block->edges())
        if (StringRef kind = graph.getEdgeKindName(edge.getKind());
            kind.starts_with("Pointer") || kind.starts_with("MoveWide"))
          return llvm::createStringError("it holds an absolute address");
    return Error::success();
  }
};

/// Runs ORC's tasks first in, first out, so that the objects lie in the image in their own order.
class TaskQueue : public orc::TaskDispatcher {
public:
  void dispatch(std::unique_ptr<orc::Task> task) override { tasks.push_back(std::move(task)); }
  void shutdown() override { runAll(); }
  void runAll() {
    for (; !tasks.empty(); tasks.pop_front())
      tasks.front()->run();
  }

private:
  std::deque<std::unique_ptr<orc::Task>> tasks;
};

/// Adds `object` to `library`, and asks for its symbols. They reach `code` once the tasks have run.
Error request(StringRef object, orc::ObjectLayer &layer, orc::JITDylib &library,
              rt::MachineCode &code) {
  orc::ExecutionSession &session = library.getExecutionSession();
  auto buffer =
      llvm::MemoryBuffer::getMemBuffer(object, "kernels", /*RequiresNullTerminator=*/false);
  auto defined = TW_TRY(orc::getObjectFileInterface(session, *buffer));
  auto names = orc::SymbolLookupSet::fromMapKeys(defined.SymbolFlags);
  TW_TRY(layer.add(library, std::move(buffer), std::move(defined)));
  auto record = [&](Expected<orc::SymbolMap> symbols) {
    if (!symbols)
      return session.reportError(symbols.takeError());
    for (auto &[name, symbol] : *symbols)
      code.entries[(*name).str()] = symbol.getAddress() - imageStart;
  };
  session.lookup(orc::LookupKind::Static, {{&library, orc::JITDylibLookupFlags::MatchAllSymbols}},
                 std::move(names), orc::SymbolState::Ready, record, orc::NoDependenciesToRegister);
  return Error::success();
}

} // namespace

Expected<rt::MachineCode> linkObjects(ArrayRef<std::string> objects) {
  rt::MachineCode code;
  auto queue = std::make_unique<TaskQueue>();
  TaskQueue &tasks = *queue;
  orc::ExecutionSession session(
      TW_TRY(orc::SelfExecutorProcessControl::Create(nullptr, std::move(queue))));
  SmallVector<std::string> problems;
  session.setErrorReporter([&](Error error) { problems.push_back(toString(std::move(error))); });
  orc::ObjectLinkingLayer layer(session, std::make_unique<ImageMemory>(code.bytes));
  layer.addPlugin(std::make_shared<PositionIndependence>());

  // A bare library sees none of the process's symbols.
  orc::JITDylib &library = session.createBareJITDylib("kernels");
  for (const std::string &object : objects)
    if (Error error = request(object, layer, library, code))
      session.reportError(std::move(error));
  tasks.runAll();
  if (Error error = session.endSession())
    session.reportError(std::move(error));
  if (!problems.empty())
    return makeError(ErrorKind::Internal, "cannot link the generated code: {}", problems.front());
  return code;
}

} // namespace tw
