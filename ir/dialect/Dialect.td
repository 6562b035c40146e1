// The `tw` dialect's types, and the attributes that its ops share.

#ifndef TW_DIALECT
#define TW_DIALECT

include "ir/dialect/Base.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpAsmInterface.td"
include "mlir/IR/OpBase.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class Tw_Op<string mnemonic, list<Trait> traits = []> : Op<Tw_Dialect, mnemonic, traits>;

//===------------------------------------------------------------------------------------------===//
// Types
//===------------------------------------------------------------------------------------------===//

def Tw_Tensor : TypeDef<Tw_Dialect, "Tensor"> {
  let mnemonic = "tensor";
  let summary = "tensor";
  let description = [{
    A dense row-major tensor, written `f32[batch, seq, 384]`. Each dimension is an integer
    expression over the named dimensions of the graph's inputs. A scalar is written `f32`.

    The element types are `f16`, `bf16`, `f32`, `f64`, `i8` to `i64`, `u8` to `u64`, and `bool`.
  }];
  let parameters = (ins "DType":$dtype, TypeParameter<"Shape", "">:$dims);
  let genAccessors = 0;
  let hasCustomAssemblyFormat = 1;
  let extraClassDeclaration = [{
    DType getDtype() const;
    llvm::ArrayRef<Expr> getShape() const;
    int64_t getRank() const { return static_cast<int64_t>(getShape().size()); }
    Expr getNumElements() const { return product(getShape()); }
    Expr getNumBytes() const { return getNumElements() * sizeOf(getDtype()); }
    /// The dimensions, if all are constants.
    std::optional<llvm::SmallVector<int64_t, 4>> getStaticShape() const;
    TensorType withShape(llvm::ArrayRef<Expr> shape) const;
    TensorType withDtype(DType dtype) const;
    /// "f32[batch, 384]"
    std::string str() const;
  }];
}

def Tw_Scalar : Type<And<[Tw_Tensor.predicate,
                          CPred<"::llvm::cast<::tw::TensorType>($_self).getRank() == 0">]>,
                     "scalar", "::tw::TensorType">;

def Tw_Buffer : TypeDef<Tw_Dialect, "Buffer"> {
  let mnemonic = "buffer";
  let summary = "buffer";
  let description = [{
    The elements of a tensor as a kernel sees them: flat, and addressed by offset. A kernel's
    signature gives only the element type, as in `%in0: f32`.
  }];
  let parameters = (ins "DType":$dtype);
  let hasCustomAssemblyFormat = 1;
}

//===------------------------------------------------------------------------------------------===//
// Attributes
//===------------------------------------------------------------------------------------------===//

def Tw_ExprAttr : AttrDef<Tw_Dialect, "Expr"> {
  let mnemonic = "expr";
  let summary = "integer expression";
  let description = [{
    Sizes, guards and offsets are expressions such as `384 * d0 + d1`. They are made of integers,
    named dimensions, the indices `d0` to `d63`, `+`, `-`, `*`, `floordiv`, `mod`, `min(a, b)` and
    `max(a, b)`. A name that is not an identifier is quoted: `"past + 1"` is one dimension.

    Names and indices are never negative. `floordiv` rounds down; `x floordiv 0` is 0 and `x mod 0`
    is `x`. Expressions are kept in a canonical form, so `(n + 1) * 2` and `2 * n + 2` are equal.
  }];
  let parameters = (ins TypeParameter<"Expr", "">:$value);
  let hasCustomAssemblyFormat = 1;
  let returnType = "::tw::Expr";
  let convertFromStorage = "$_self.getValue()";
  let constBuilderCall = "::tw::ExprAttr::get($_builder.getContext(), $0)";
}

def Tw_ExprsAttr : AttrDef<Tw_Dialect, "Exprs"> {
  let mnemonic = "exprs";
  let summary = "list of integer expressions";
  let description = [{
    A list is written in brackets: `[batch, 2 * seq]`.
  }];
  let parameters = (ins TypeParameter<"Shape", "">:$values);
  let genAccessors = 0;
  let hasCustomAssemblyFormat = 1;
  let extraClassDeclaration = [{ llvm::ArrayRef<Expr> getValues() const; }];
  let returnType = "::llvm::ArrayRef<::tw::Expr>";
  let convertFromStorage = "$_self.getValues()";
  let constBuilderCall = "::tw::ExprsAttr::get($_builder.getContext(), ::tw::Shape($0))";
}

def Tw_BlobAttr : AttrDef<Tw_Dialect, "Blob"> {
  let mnemonic = "blob";
  let summary = "bytes held outside the IR";
  let description = [{
    The elements of a `tw.weight`: a range of a mapped file, or memory that the compiler owns.
  }];
  let parameters = (ins TypeParameter<"BlobRef", "">:$value);
  let hasCustomAssemblyFormat = 1;
  let returnType = "::tw::BlobRef";
  let convertFromStorage = "$_self.getValue()";
  let constBuilderCall = "::tw::BlobAttr::get($_builder.getContext(), $0)";
}

class Tw_Enum<string name, string summary, list<string> names>
    : I32EnumAttr<name, summary,
                  !foreach(i, !range(names), I32EnumAttrCase<names[i], i, !tolower(names[i])>)> {
  let cppNamespace = "::tw";
}

def Tw_Fn : Tw_Enum<"Fn", "scalar function", [
  "Add", "Sub", "Mul", "Div", "Mod", "Rem", "Pow", "Min", "Max",
  "Neg", "Abs", "Sqrt", "Exp", "Expm1", "Log", "Log1p", "Tanh", "Erf", "Sigmoid", "Sin", "Cos",
  "Atan", "Floor", "Ceil", "Round",
  "Eq", "Ne", "Lt", "Le", "And", "Or", "Xor", "Not", "Shl", "Shr", "Select", "Cast", "Bitcast"]>;

def Tw_Relation : Tw_Enum<"Relation", "relation", ["Eq", "Le"]>;

#endif // TW_DIALECT
