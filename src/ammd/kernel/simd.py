"""The inner loops that Numba's own vectoriser cannot produce, written with LLVM's portable vectors.

Numba's disk cache notices changes only in the calling function's file: delete `__pycache__` after an edit.
"""

import math
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic

VECTOR_BYTES = 64  # LLVM splits this into as many registers as the processor needs


def _has_wide_registers() -> bool:
    chosen = config.CPU_FEATURES  # type: ignore[attr-defined]
    return "+avx512f" in (binding.get_host_cpu_features().flatten() if chosen is None else chosen)


GROUP = 12 if _has_wide_registers() else 6  # points at a time: 12 registers of sums either way
BLOCK = 32  # centres that `nearest_in_blocks` compares at a time
BLOCK_GROUP = 8 if _has_wide_registers() else 3  # and points, whose sums then fit the registers
POSITIONS = 1 << 11  # the most centres that it can tell apart

# 2^f on [-1/2, 1/2], highest power first, with relative errors under 2e-7 and 1e-14.
_EXP2_SINGLE = (1.3264722e-3, 9.6715130e-3, 5.5507336e-2, 2.4022242e-1, 6.9314698e-1, 1.0)
_EXP2_DOUBLE = tuple(math.log(2) ** power / math.factorial(power) for power in range(11, -1, -1))


def _call(builder: Any, name: str, *values: Any) -> Any:
    kind = values[0].type
    vector = isinstance(kind, ir.VectorType)
    suffix = f"v{kind.count}{kind.element.intrinsic_name}" if vector else kind.intrinsic_name
    signature = ir.FunctionType(kind, [kind] * len(values))
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}")
    return builder.call(function, values)


def splat(builder: Any, value: Any, lanes: int) -> Any:
    """A vector with the value in every lane."""
    first = builder.insert_element(ir.VectorType(value.type, lanes)(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), lanes)(None))


def _exp2_negative(typing: Any, value: Any) -> Any:
    """2^-value, as straight-line code that vectorises. Results near underflow become 0."""
    single = value.bitwidth == 32
    mantissa, limit = (23, 100.0) if single else (52, 1000.0)
    series = _EXP2_SINGLE if single else _EXP2_DOUBLE

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (x,) = arguments
        real, integer = x.type, ir.IntType(value.bitwidth)
        whole = _call(builder, "rint", x)
        fraction, result = builder.fsub(whole, x), real(series[0])
        for coefficient in series[1:]:
            result = _call(builder, "fmuladd", result, fraction, real(coefficient))
        exponent = builder.shl(
            builder.sext(builder.fptosi(whole, ir.IntType(32)), integer), integer(mantissa)
        )
        scaled = builder.bitcast(builder.sub(builder.bitcast(result, integer), exponent), real)
        return builder.select(builder.fcmp_ordered("<", x, real(limit)), scaled, real(0))

    return value(value), generate


def _smaller(typing: Any, first: Any, second: Any) -> Any:
    """`min`, in a form that a loop can vectorise."""
    return first(first, first), lambda context, builder, signature, pair: _call(builder, "minnum", *pair)


exp2_negative: Any = intrinsic(_exp2_negative)
smaller: Any = intrinsic(_smaller)


def _row_operation(combine: Callable[[Any, Any, Any], Any]) -> Any:
    """An operation on z = w[0] + sum_j w[1 + j] x[j], for one vector of references and one group of points.

    w is the `length` + 1 vectors of flat `weights` from vector `row`. x is flat `tile` from element `group`,
    laid out as (column, point). Each z is combined into `out`, in GROUP rows from `point`, at vector `block`.
    """

    def operation(
        typing: Any,
        out: Any,
        point: Any,
        block: Any,
        weights: Any,
        row: Any,
        length: Any,
        tile: Any,
        group: Any,
    ) -> Any:
        n = types.intp
        return types.void(out, n, n, weights, n, n, tile, n), generate

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        out, weights, tile = (
            context.make_array(signature.args[i])(context, builder, arguments[i]) for i in (0, 3, 6)
        )
        _, point, block, _, row, length, _, group = arguments
        real, index = context.get_value_type(signature.args[0].dtype), point.type
        size = context.get_abi_sizeof(real)
        vector = ir.VectorType(real, VECTOR_BYTES // size)

        def vector_at(data: Any, offset: Any) -> Any:
            return builder.gep(builder.bitcast(data, vector.as_pointer()), [offset])

        bias = builder.load(vector_at(weights.data, row), align=size)
        registers = [cgutils.alloca_once_value(builder, bias) for _ in range(GROUP)]
        with cgutils.for_range(builder, length) as column:
            position = builder.add(row, builder.add(column.index, index(1)))
            weight = builder.load(vector_at(weights.data, position), align=size)
            values = builder.gep(tile.data, [builder.add(group, builder.mul(column.index, index(GROUP)))])
            for member, register in enumerate(registers):
                value = splat(builder, builder.load(builder.gep(values, [index(member)])), vector.count)
                builder.store(_call(builder, "fmuladd", weight, value, builder.load(register)), register)
        stride = builder.extract_value(out.shape, 1)
        for member, register in enumerate(registers):
            start = builder.mul(builder.add(point, index(member)), stride)
            target = vector_at(builder.gep(out.data, [start]), block)
            total = combine(builder, builder.load(register), builder.load(target, align=size))
            builder.store(total, target, align=size)

    return intrinsic(operation)


def _remainder(builder: Any, z: Any, total: Any) -> Any:
    difference, zero = builder.fsub(z, total), z.type(None)
    return builder.select(builder.fcmp_ordered(">", difference, zero), difference, zero)


set_to_square = _row_operation(lambda builder, z, total: builder.fmul(z, z))
add_square = _row_operation(lambda builder, z, total: _call(builder, "fmuladd", z, z, total))
subtract_from_row = _row_operation(_remainder)


def _nearest_in_blocks(
    typing: Any, weights: Any, positions: Any, blocks: Any, tile: Any, rows: Any, start: Any, out: Any
) -> Any:
    """For BLOCK_GROUP `rows` of `tile` from `start`, the nearest centre in a range of blocks.

    `tile` has each point x and then |x|^2. `weights`, of shape (blocks, d + 1, BLOCK), has -2 c and then
    |c|^2. `out` gets the bits of the least squared distance, with its centre's position in the last of them.
    Positive floats sort as their bits do, so one minimum of integers finds both.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        weights, positions, tile, rows, out = (
            context.make_array(signature.args[i])(context, builder, arguments[i]) for i in (0, 1, 3, 4, 6)
        )
        (first, last), start = cgutils.unpack_tuple(builder, arguments[2]), arguments[5]
        index, stride = start.type, builder.extract_value(tile.shape, 1)
        reals, integers = ir.VectorType(ir.FloatType(), BLOCK), ir.VectorType(ir.IntType(32), BLOCK)
        width, members = builder.sub(stride, index(1)), range(BLOCK_GROUP)
        own = [builder.load(builder.gep(rows.data, [builder.add(start, index(m))])) for m in members]
        points = [builder.gep(tile.data, [builder.mul(row, stride)]) for row in own]

        def vector_at(array: Any, kind: Any, offset: Any) -> Any:
            return builder.load(builder.gep(builder.bitcast(array.data, kind.as_pointer()), [offset]), align=4)

        def value_at(point: Any, column: Any) -> Any:
            return splat(builder, builder.load(builder.gep(point, [column])), BLOCK)

        def least_of_halves(vector: Any) -> Any:
            half = vector.type.count // 2
            lanes = (ir.VectorType(ir.IntType(32), half)(list(range(at, at + half))) for at in (0, half))
            return _call(builder, "smin", *(builder.shuffle_vector(vector, vector, own) for own in lanes))

        least = [cgutils.alloca_once_value(builder, least_of_halves(integers(2**31 - 1))) for _ in members]
        with cgutils.for_range(builder, last, start=first) as block:
            row = builder.mul(block.index, stride)
            lengths = vector_at(weights, reals, builder.add(row, width))
            sums = [cgutils.alloca_once_value(builder, builder.fadd(lengths, value_at(p, width))) for p in points]
            with cgutils.for_range(builder, width) as column:
                weight = vector_at(weights, reals, builder.add(row, column.index))
                for point, total in zip(points, sums, strict=True):
                    value = value_at(point, column.index)
                    builder.store(_call(builder, "fmuladd", weight, value, builder.load(total)), total)
            for total, best in zip(sums, least, strict=True):
                bits = builder.and_(builder.bitcast(builder.load(total), integers), integers(-POSITIONS))
                bits = least_of_halves(builder.or_(bits, vector_at(positions, integers, block.index)))
                builder.store(_call(builder, "smin", bits, builder.load(best)), best)
        for row, best in zip(own, map(builder.load, least), strict=True):
            while best.type.count > 1:
                best = least_of_halves(best)
            builder.store(builder.extract_element(best, index(0)), builder.gep(out.data, [row]))

    return types.void(weights, positions, types.UniTuple(types.intp, 2), tile, rows, types.intp, out), generate


nearest_in_blocks: Any = intrinsic(_nearest_in_blocks)
