// JITLink reads the objects and computes their relocations. The layout is ours: no tables of
// addresses, no stubs and nothing writable, so that loading is a copy.

#include "codegen/cpu/Linker.h"

#include "ir/Error.h"

#include "llvm/ExecutionEngine/JITLink/aarch64.h"
#include "llvm/ExecutionEngine/JITLink/x86_64.h"

namespace tw::cpu {
namespace {

namespace jitlink = llvm::jitlink;
using llvm::orc::ExecutorAddr;
using llvm::orc::MemProt;
using llvm::BitmaskEnumDetail::operator&; // NOLINT(misc-unused-using-decls): MemProt needs it.

Error cannotLink(const llvm::Twine &reason) {
  return makeError(ErrorKind::Internal, "cannot link the generated code: {}", reason.str());
}

class Linker {
public:
  /// Appends the object's code and constants. `object` must outlive the linker.
  Error place(StringRef object);
  Expected<rt::MachineCode> finish();

private:
  Error relocate(jitlink::LinkGraph &graph, jitlink::Block &block);

  std::shared_ptr<llvm::orc::SymbolStringPool> names =
      std::make_shared<llvm::orc::SymbolStringPool>();
  SmallVector<std::unique_ptr<jitlink::LinkGraph>> graphs;
  SmallVector<std::pair<jitlink::LinkGraph *, jitlink::Block *>> placed;
  /// An address is an offset in this.
  rt::MachineCode code;
};

Error Linker::place(StringRef object) {
  if (Error error = jitlink::createLinkGraphFromObject({object, "kernels"}, names)
                        .moveInto(graphs.emplace_back()))
    return error;
  jitlink::LinkGraph &graph = *graphs.back();

  // JITLink keeps both in hash tables, and an ELF section is one block.
  auto sections = llvm::to_vector(llvm::make_pointer_range(graph.sections()));
  llvm::sort(sections, [](auto *a, auto *b) { return a->getName() < b->getName(); });
  for (jitlink::Section *section : sections) {
    // No exception passes through a kernel.
    if (section->getMemLifetime() == llvm::orc::MemLifetime::NoAlloc ||
        section->getName() == ".eh_frame")
      continue;
    if ((section->getMemProt() & MemProt::Write) != MemProt::None)
      return cannotLink("it has writable data in " + section->getName());
    for (jitlink::Block *block : section->blocks()) {
      code.bytes.resize(llvm::alignTo(code.bytes.size(), block->getAlignment()));
      block->setAddress(ExecutorAddr(code.bytes.size()));
      code.bytes.append(block->getContent().begin(), block->getContent().end());
      placed.emplace_back(&graph, block);
    }
  }
  for (jitlink::Symbol *symbol : graph.defined_symbols())
    if (symbol->getScope() != jitlink::Scope::Local)
      code.entries[(*symbol->getName()).str()] = symbol->getAddress().getValue();
  return Error::success();
}

Error Linker::relocate(jitlink::LinkGraph &graph, jitlink::Block &block) {
  block.setMutableContent({code.bytes.data() + block.getAddress().getValue(), block.getSize()});
  for (jitlink::Edge &edge : block.edges()) {
    if (StringRef kind = graph.getEdgeKindName(edge.getKind());
        kind.starts_with("Pointer") || kind.starts_with("MoveWide"))
      return cannotLink("it holds an absolute address");
    if (jitlink::Symbol &target = edge.getTarget(); target.isExternal()) {
      auto found = code.entries.find((*target.getName()).str());
      if (found == code.entries.end())
        return cannotLink("it calls " + *target.getName() + ", which it does not define");
      graph.makeAbsolute(target, ExecutorAddr(found->second));
    }
    if (Error error = graph.getTargetTriple().isAArch64()
                          ? jitlink::aarch64::applyFixup(graph, block, edge, nullptr)
                          : jitlink::x86_64::applyFixup(graph, block, edge, nullptr))
      return error;
  }
  return Error::success();
}

Expected<rt::MachineCode> Linker::finish() {
  for (auto [graph, block] : placed)
    if (Error error = relocate(*graph, *block))
      return error;
  return std::move(code);
}

} // namespace

Expected<rt::MachineCode> link(ArrayRef<std::string> objects) {
  Linker linker;
  for (const std::string &object : objects)
    if (Error error = linker.place(object))
      return error;
  return linker.finish();
}

} // namespace tw::cpu
