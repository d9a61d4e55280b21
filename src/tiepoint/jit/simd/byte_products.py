"""Dot products of bytes, with the instruction that each kind of processor has for them."""

from functools import cache
from typing import Any

from llvmlite import binding, ir
from numba.extending import intrinsic

from tiepoint.jit.simd import CPU_FEATURES, REGISTER_LANES, as_vector, call_llvm, shuffle

_WHOLE_DOT_PRODUCT = """
define i32 @probe(<16 x i8> %a, <16 x i8> %b) {
  %wide_a = zext <16 x i8> %a to <16 x i32>
  %wide_b = zext <16 x i8> %b to <16 x i32>
  %products = mul <16 x i32> %wide_a, %wide_b
  %sum = call i32 @llvm.vector.reduce.add.v16i32(<16 x i32> %products)
  ret i32 %sum
}"""


@intrinsic
def add_byte_products(_: Any, sums: Any, words: Any, word: Any) -> Any:
    """To each int32 lane, add the dot product of the four bytes in that lane of `words` with those of `word`.

    No byte may exceed 127. LLVM does not find the processor's instructions for this, so they are named.
    """

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        operands = values[0], values[1], as_vector(context, builder, values[2], word, words)
        pieces = [
            _in_one_register(
                context,
                builder,
                *(shuffle(builder, each, each, range(start, start + REGISTER_LANES)) for each in operands),
            )
            for start in range(0, sums.lanes, REGISTER_LANES)
        ]
        while len(pieces) > 1:
            pieces = [
                shuffle(builder, low, high, range(2 * low.type.count))
                for low, high in zip(pieces[::2], pieces[1::2], strict=True)
            ]
        return pieces[0]

    return sums(sums, words, word), generate


def _in_one_register(context: Any, builder: Any, sums: Any, left: Any, right: Any) -> Any:
    lanes = REGISTER_LANES
    if ("+avx512vnni" if lanes == 16 else "+avxvnni") in CPU_FEATURES:
        return call_llvm(builder, f"llvm.x86.avx512.vpdpbusd.{32 * lanes}", sums.type, sums, left, right)
    left, right = (builder.bitcast(each, ir.VectorType(ir.IntType(8), 4 * lanes)) for each in (left, right))
    if _has_arm_dot_product(context.codegen()):
        return call_llvm(builder, "llvm.aarch64.neon.udot.v4i32.v16i8", sums.type, sums, left, right)
    shorts = ir.VectorType(ir.IntType(16), 2 * lanes)
    if ("+avx512bw" if lanes == 16 else "+avx2") in CPU_FEATURES:
        bytewise, pairwise = (
            ("avx512.pmaddubs.w.512", "avx512.pmaddw.d.512") if lanes == 16 else ("avx2.pmadd.ub.sw", "avx2.pmadd.wd")
        )
        pairs = call_llvm(builder, f"llvm.x86.{bytewise}", shorts, left, right)
        return builder.add(sums, call_llvm(builder, f"llvm.x86.{pairwise}", sums.type, pairs, shorts([1] * 2 * lanes)))
    left, right = builder.bitcast(left, shorts), builder.bitcast(right, shorts)
    low = builder.mul(*(builder.and_(each, shorts([255] * 2 * lanes)) for each in (left, right)))
    high = builder.mul(*(builder.lshr(each, shorts([8] * 2 * lanes)) for each in (left, right)))
    pairs = builder.bitcast(builder.add(low, high), sums.type)
    halves = builder.and_(pairs, sums.type([65535] * lanes)), builder.lshr(pairs, sums.type([16] * lanes))
    return builder.add(sums, builder.add(*halves))


@cache
def _has_arm_dot_product(codegen: Any) -> bool:
    """An Arm processor's name implies features that no list shows, so LLVM is asked what it would use."""
    return "\tudot" in codegen._tm.emit_assembly(binding.parse_assembly(_WHOLE_DOT_PRODUCT))
