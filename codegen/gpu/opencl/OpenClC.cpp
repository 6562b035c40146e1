// Each instruction becomes an assignment and each branch a `goto`, from which the driver's compiler
// recovers the same graph. Integers are unsigned, so that they wrap, and pointers are to `void`.

#include "codegen/gpu/opencl/OpenClC.h"

#include "codegen/gpu/common/GpuEmitter.h"
#include "codegen/gpu/opencl/OpenClSubset.h"
#include "ir/support/Error.h"

#include "llvm/ADT/PostOrderIterator.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Demangle/Demangle.h"
#include "llvm/IR/CFG.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Module.h"

#include <fmt/ranges.h>

namespace tw::gpu {
namespace {

using llvm::Instruction;

StringRef qualifierOf(const llvm::Type *pointer) {
  switch (pointer->getPointerAddressSpace()) {
  case Global:
    return "__global";
  case AddressSpace::Constant:
    return "__constant";
  case Shared:
    return "__local";
  default:
    return "__private";
  }
}

StringRef signedNameOf(const llvm::Type *integer) {
  constexpr std::array names{"char", "short", "int", "long"};
  return names[llvm::Log2_32(integer->getIntegerBitWidth() / 8)];
}

std::string nameOf(const llvm::Type *type) {
  if (type->isPointerTy())
    return fmt::format("{} void *", qualifierOf(type));
  if (const auto *vector = dyn_cast<llvm::FixedVectorType>(type))
    return fmt::format("{}{}", nameOf(vector->getElementType()), vector->getNumElements());
  if (type->isFloatingPointTy())
    return type->isFloatTy() ? "float" : "double";
  return type->isIntegerTy(1) ? "bool" : fmt::format("u{}", signedNameOf(type));
}

/// An expression of exactly the constant's type and value.
std::string literal(const llvm::Constant *constant) {
  llvm::Type *type = constant->getType();
  if (isa<llvm::UndefValue>(constant))
    return literal(llvm::Constant::getNullValue(type));
  if (const auto *vector = dyn_cast<llvm::FixedVectorType>(type)) {
    auto lanes = llvm::map_to_vector(llvm::seq(vector->getNumElements()), [&](unsigned lane) {
      return literal(constant->getAggregateElement(lane));
    });
    return fmt::format("({})({})", nameOf(type), llvm::join(lanes, ", "));
  }
  if (const auto *real = dyn_cast<llvm::ConstantFP>(constant)) {
    const llvm::APFloat &number = real->getValue();
    if (number.isFinite()) {
      std::array<char, 32> digits{};
      number.convertToHexString(digits.data(), /*HexDigits=*/0, /*UpperCase=*/false,
                                llvm::RoundingMode::NearestTiesToEven);
      return fmt::format("{}{}", digits.data(), type->isFloatTy() ? "f" : "");
    }
    return fmt::format(
        "as_{}({})", nameOf(type),
        literal(llvm::ConstantInt::get(type->getContext(), number.bitcastToAPInt())));
  }
  if (type->isPointerTy()) // What is left of an address that LLVM has shown to be unused.
    return "0";
  uint64_t bits = cast<llvm::ConstantInt>(constant)->getZExtValue();
  if (type->getIntegerBitWidth() < 32)
    return fmt::format("({}){}", nameOf(type), bits);
  return fmt::format("{}{}", bits, type->isIntegerTy(32) ? "u" : "ul");
}

/// The C operator for LLVM's name of a binary instruction or a predicate. Such a name ends in its
/// operation, after any letter for the operands' type: "fadd", "udiv", "oeq", "slt".
StringRef operatorFor(StringRef name) {
  return llvm::StringSwitch<StringRef>(name)
      .EndsWith("add", "+")
      .EndsWith("sub", "-")
      .EndsWith("mul", "*")
      .EndsWith("div", "/")
      .EndsWith("rem", "%")
      .EndsWith("shl", "<<")
      .EndsWith("shr", ">>")
      .Case("and", "&")
      .Case("or", "|")
      .Case("xor", "^")
      .EndsWith("eq", "==")
      .EndsWith("ne", "!=")
      .EndsWith("lt", "<")
      .EndsWith("le", "<=")
      .EndsWith("gt", ">")
      .EndsWith("ge", ">=");
}

std::string functionOf(const llvm::CallInst &call) {
  llvm::Intrinsic::ID intrinsic = call.getIntrinsicID();
  if (intrinsic == llvm::Intrinsic::roundeven)
    return "rint";
  if (intrinsic != llvm::Intrinsic::not_intrinsic)
    return llvm::Intrinsic::getBaseName(intrinsic).rsplit('.').second.str();
  std::string signature = llvm::demangle(call.getCalledFunction()->getName());
  return signature.substr(0, signature.find('('));
}

class KernelPrinter {
public:
  KernelPrinter(const llvm::Function &kernel, llvm::raw_ostream &os) : kernel(kernel), os(os) {}

  void print() {
    printSignature();
    printVariables();
    llvm::ReversePostOrderTraversal blocks(&kernel);
    for (const llvm::BasicBlock *block : blocks) {
      if (!block->isEntryBlock())
        os << use(block) << ":\n";
      for (const Instruction &instruction : *block)
        printStatement(instruction);
    }
    os << "}\n";
  }

private:
  template <typename... Args>
  void line(fmt::format_string<Args...> format, Args &&...args) {
    os << "  " << fmt::format(format, std::forward<Args>(args)...) << '\n';
  }

  std::string use(const llvm::Value *value) {
    if (isa<llvm::GlobalVariable>(value))
      return value->getName().str();
    if (const auto *constant = dyn_cast<llvm::Constant>(value))
      return literal(constant);
    unsigned number = numbers.try_emplace(value, numbers.size()).first->second;
    return fmt::format("{}{}", isa<llvm::BasicBlock>(value) ? "block" : "v", number);
  }

  std::string withSign(const llvm::Value *value) {
    return fmt::format("as_{}({})", signedNameOf(value->getType()), use(value));
  }

  std::string pointerTo(StringRef pointee, const llvm::Value *address) {
    return fmt::format("({} {} *){}", qualifierOf(address->getType()), pointee, use(address));
  }

  void printSignature() {
    auto parameters = llvm::map_to_vector(kernel.args(), [&](const llvm::Argument &argument) {
      if (!argument.getType()->isPointerTy())
        return fmt::format("{} {}", nameOf(argument.getType()), use(&argument));
      return fmt::format("{}__global uchar *restrict {}",
                         argument.onlyReadsMemory() ? "const " : "", use(&argument));
    });
    const llvm::MDOperand &threads = kernel.getMetadata("reqd_work_group_size")->getOperand(0);
    os << fmt::format(
        "\n__kernel __attribute__((reqd_work_group_size({}, 1, 1)))\nvoid {}({}) {{\n",
        llvm::mdconst::extract<llvm::ConstantInt>(threads)->getZExtValue(), kernel.getName(),
        llvm::join(parameters, ", "));
  }

  void printArray(const llvm::Value *address, const llvm::Type *array, llvm::Align alignment) {
    line("{} {} {}[{}] __attribute__((aligned({})));", qualifierOf(address->getType()),
         nameOf(array->getArrayElementType()), use(address), array->getArrayNumElements(),
         alignment.value());
  }

  void printVariables() {
    llvm::SmallPtrSet<const llvm::Value *, 4> declared;
    for (const Instruction &instruction : llvm::instructions(kernel)) {
      for (const llvm::Value *operand : instruction.operand_values())
        if (const auto *array = dyn_cast<llvm::GlobalVariable>(operand);
            array && array->getAddressSpace() == Shared && declared.insert(array).second)
          printArray(array, array->getValueType(), array->getAlign().valueOrOne());
      if (const auto *slot = dyn_cast<llvm::AllocaInst>(&instruction))
        printArray(slot, slot->getAllocatedType(), slot->getAlign());
      else if (isa<llvm::PHINode>(instruction))
        line("{0} {1}, {1}_next;", nameOf(instruction.getType()), use(&instruction));
      else if (!instruction.getType()->isVoidTy())
        line("{} {};", nameOf(instruction.getType()), use(&instruction));
    }
  }

  /// A phi has a second variable, because all of a block's phis take their values at once.
  void printBranch(const llvm::BranchInst &branch) {
    for (const llvm::BasicBlock *successor : branch.successors())
      for (const llvm::PHINode &phi : successor->phis())
        line("{}_next = {};", use(&phi), use(phi.getIncomingValueForBlock(branch.getParent())));
    if (branch.isConditional())
      line("if ({}) goto {};", use(branch.getCondition()), use(branch.getSuccessor(0)));
    line("goto {};", use(branch.getSuccessor(branch.getNumSuccessors() - 1)));
  }

  void printStatement(const Instruction &instruction) {
    auto operand = [&](unsigned position) { return instruction.getOperand(position); };
    switch (instruction.getOpcode()) {
    case Instruction::Alloca:
      return;
    case Instruction::Br:
      return printBranch(cast<llvm::BranchInst>(instruction));
    case Instruction::Ret:
      return line("return;");
    case Instruction::Store:
      return line("*{} = {};", pointerTo(nameOf(operand(0)->getType()), operand(1)),
                  use(operand(0)));
    case Instruction::InsertElement:
      return line("{0} = {1}; {0}.s{2} = {3};", use(&instruction), use(operand(0)),
                  cast<llvm::ConstantInt>(operand(2))->getZExtValue(), use(operand(1)));
    default:
      if (instruction.getType()->isVoidTy())
        return line("{};", expression(instruction));
      return line("{} = {};", use(&instruction), expression(instruction));
    }
  }

  std::string comparison(const llvm::CmpInst &compare) {
    auto operand = [&](unsigned position) {
      const llvm::Value *value = compare.getOperand(position);
      return compare.isSigned() ? withSign(value) : use(value);
    };
    StringRef name = llvm::CmpInst::getPredicateName(compare.getPredicate());
    return fmt::format("{} {} {}", operand(0), operatorFor(name), operand(1));
  }

  std::string arithmetic(const llvm::BinaryOperator &op) {
    auto operand = [&](const llvm::Value *value) {
      if (llvm::is_contained({Instruction::SDiv, Instruction::SRem, Instruction::AShr},
                             op.getOpcode()))
        return withSign(value);
      // C would promote these to `int`, which must not overflow.
      bool isNarrow = op.getType()->isIntegerTy(8) || op.getType()->isIntegerTy(16);
      return (isNarrow ? "(uint)" : "") + use(value);
    };
    return fmt::format("{} {} {}", operand(op.getOperand(0)), operatorFor(op.getOpcodeName()),
                       operand(op.getOperand(1)));
  }

  std::string expression(const Instruction &instruction) {
    auto operand = [&](unsigned position) { return instruction.getOperand(position); };
    const llvm::Type *type = instruction.getType();
    switch (instruction.getOpcode()) {
    case Instruction::PHI:
      return use(&instruction) + "_next";
    case Instruction::FNeg:
      return fmt::format("-({})", use(operand(0)));
    case Instruction::Select:
      return fmt::format("{} ? {} : {}", use(operand(0)), use(operand(1)), use(operand(2)));
    case Instruction::ICmp:
    case Instruction::FCmp:
      return comparison(cast<llvm::CmpInst>(instruction));
    case Instruction::BitCast:
      return fmt::format("as_{}({})", nameOf(type), use(operand(0)));
    case Instruction::SExt:
    case Instruction::SIToFP:
      return fmt::format("({}){}", nameOf(type), withSign(operand(0)));
    case Instruction::FPToSI:
      return fmt::format("({}){}", signedNameOf(type), use(operand(0)));
    case Instruction::ExtractElement:
      return fmt::format("({}).s{}", use(operand(0)),
                         cast<llvm::ConstantInt>(operand(1))->getZExtValue());
    case Instruction::GetElementPtr: {
      llvm::Type *element = cast<llvm::GetElementPtrInst>(instruction).getSourceElementType();
      return fmt::format("{} + {}", pointerTo(nameOf(element), operand(0)), withSign(operand(1)));
    }
    case Instruction::Load:
      return "*" + pointerTo(nameOf(type), operand(0));
    case Instruction::Call: {
      const auto &call = cast<llvm::CallInst>(instruction);
      // The only pointer that a built-in function takes is to the word of an atomic operation.
      auto arguments = llvm::map_to_vector(call.args(), [&](const llvm::Value *argument) {
        return argument->getType()->isPointerTy() ? pointerTo(nameOf(type), argument)
                                                  : use(argument);
      });
      return fmt::format("{}({})", functionOf(call), llvm::join(arguments, ", "));
    }
    default:
      if (instruction.isCast())
        return fmt::format("({}){}", nameOf(type), use(operand(0)));
      return arithmetic(cast<llvm::BinaryOperator>(instruction));
    }
  }

  const llvm::Function &kernel;
  llvm::raw_ostream &os;
  llvm::DenseMap<const llvm::Value *, unsigned> numbers;
};

void printTable(const llvm::GlobalVariable &table, llvm::raw_ostream &os) {
  auto bytes =
      llvm::map_to_vector(llvm::seq(table.getValueType()->getArrayNumElements()), [&](unsigned at) {
        return cast<llvm::ConstantInt>(table.getInitializer()->getAggregateElement(at))
            ->getZExtValue();
      });
  os << fmt::format("\n__constant uchar {}[] __attribute__((aligned({}))) = {{{}}};\n",
                    table.getName(), table.getAlign().valueOrOne().value(), fmt::join(bytes, ", "));
}

} // namespace

std::string printOpenClC(const llvm::Module &module) {
  std::string text;
  llvm::raw_string_ostream os(text);
  os << "#pragma OPENCL FP_CONTRACT OFF\n";
  if (findF64Kernel(module))
    os << "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n";
  for (const llvm::GlobalVariable &global : module.globals())
    if (global.isConstant())
      printTable(global, os);
  for (const llvm::Function &kernel : module)
    if (!kernel.isDeclaration())
      KernelPrinter(kernel, os).print();
  return text;
}

} // namespace tw::gpu
