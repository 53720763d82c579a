"""The inner loops that Numba's own vectoriser cannot produce, written with LLVM's portable vectors.

Numba's disk cache notices changes only in the calling function's file: delete `__pycache__` after an edit.
"""

import math
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic

VECTOR_BYTES = 64  # LLVM splits this into as many registers as the processor needs


def _has_wide_registers() -> bool:
    chosen = config.CPU_FEATURES  # type: ignore[attr-defined]
    return "+avx512f" in (binding.get_host_cpu_features().flatten() if chosen is None else chosen)


GROUP = 12 if _has_wide_registers() else 6  # points at a time: a row's sums take 12 registers either way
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


def _arrays(context: Any, builder: Any, signature: Any, arguments: Any, *positions: int) -> list[Any]:
    """The arrays at these positions among an intrinsic's arguments."""
    return [context.make_array(signature.args[at])(context, builder, arguments[at]) for at in positions]


def _vector_at(builder: Any, data: Any, vector: Any, position: Any) -> Any:
    return builder.gep(builder.bitcast(data, vector.as_pointer()), [position])


def _group_distances(
    typing: Any, out: Any, block: Any, weights: Any, start: Any, lengths: Any, isotropic: Any, tile: Any
) -> Any:
    """q for one vector of references and one group of points, into the vector `block` of `out`'s first rows.

    `tile` is the group's points, laid out as (column, point). Flat `weights`, from vector `start`, has a row
    w for each of `lengths`, which gives z = w[0] + sum_j w[1 + j] x[j]. q is the sum of the squares of z or,
    if `isotropic`, the last z less the squares of the others.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        out, weights, lengths, tile = _arrays(context, builder, signature, arguments, 0, 2, 4, 6)
        block, isotropic = arguments[1], arguments[5]
        position = cgutils.alloca_once_value(builder, arguments[3])
        real, index = context.get_value_type(signature.args[0].dtype), block.type
        size = context.get_abi_sizeof(real)
        vector = ir.VectorType(real, VECTOR_BYTES // size)

        def next_weight() -> Any:
            at = builder.load(position)
            builder.store(builder.add(at, index(1)), position)
            return builder.load(_vector_at(builder, weights.data, vector, at), align=size)

        def next_row(number: Any) -> list[Any]:
            bias = next_weight()
            sums = [cgutils.alloca_once_value(builder, bias) for _ in range(GROUP)]
            with cgutils.for_range(builder, builder.load(builder.gep(lengths.data, [number]))) as column:
                weight = next_weight()
                values = builder.gep(tile.data, [builder.mul(column.index, index(GROUP))])
                for member, total in enumerate(sums):
                    value = splat(builder, builder.load(builder.gep(values, [index(member)])), vector.count)
                    builder.store(_call(builder, "fmuladd", weight, value, builder.load(total)), total)
            return [builder.load(total) for total in sums]

        squares = [cgutils.alloca_once_value(builder, vector(None)) for _ in range(GROUP)]
        n_squared = builder.sub(lengths.nitems, builder.zext(isotropic, index))
        with cgutils.for_range(builder, n_squared) as row:
            for z, total in zip(next_row(row.index), squares, strict=True):
                builder.store(_call(builder, "fmuladd", z, z, builder.load(total)), total)
        with builder.if_then(isotropic):
            for z, total in zip(next_row(n_squared), squares, strict=True):
                left, zero = builder.fsub(z, builder.load(total)), vector(None)
                builder.store(builder.select(builder.fcmp_ordered(">", left, zero), left, zero), total)
        for member, total in enumerate(squares):
            row = builder.gep(out.data, [builder.mul(index(member), builder.extract_value(out.shape, 1))])
            builder.store(builder.load(total), _vector_at(builder, row, vector, block), align=size)

    return types.void(out, types.intp, weights, types.intp, lengths, types.boolean, tile), generate


group_distances: Any = intrinsic(_group_distances)


def _nearest_in_blocks(
    typing: Any, weights: Any, positions: Any, blocks: Any, tile: Any, rows: Any, start: Any, out: Any
) -> Any:
    """For BLOCK_GROUP `rows` of `tile` from `start`, the nearest centre in a range of blocks.

    `tile` has each point x and then |x|^2. `weights`, of shape (blocks, d + 1, BLOCK), has -2 c and then
    |c|^2. `out` gets the bits of the least squared distance, with its centre's position in the last of them.
    Positive floats sort as their bits do, so one minimum of integers finds both.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        weights, positions, tile, rows, out = _arrays(context, builder, signature, arguments, 0, 1, 3, 4, 6)
        (first, last), start = cgutils.unpack_tuple(builder, arguments[2]), arguments[5]
        index, stride = start.type, builder.extract_value(tile.shape, 1)
        reals, integers = ir.VectorType(ir.FloatType(), BLOCK), ir.VectorType(ir.IntType(32), BLOCK)
        width, members = builder.sub(stride, index(1)), range(BLOCK_GROUP)
        numbers = [builder.load(builder.gep(rows.data, [builder.add(start, index(m))])) for m in members]
        points = [builder.gep(tile.data, [builder.mul(row, stride)]) for row in numbers]

        def vector_at(array: Any, kind: Any, offset: Any) -> Any:
            return builder.load(_vector_at(builder, array.data, kind, offset), align=4)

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
            sums = [
                cgutils.alloca_once_value(builder, builder.fadd(lengths, value_at(p, width))) for p in points
            ]
            with cgutils.for_range(builder, width) as column:
                weight = vector_at(weights, reals, builder.add(row, column.index))
                for point, total in zip(points, sums, strict=True):
                    value = value_at(point, column.index)
                    builder.store(_call(builder, "fmuladd", weight, value, builder.load(total)), total)
            for total, best in zip(sums, least, strict=True):
                bits = builder.and_(builder.bitcast(builder.load(total), integers), integers(-POSITIONS))
                bits = least_of_halves(builder.or_(bits, vector_at(positions, integers, block.index)))
                builder.store(_call(builder, "smin", bits, builder.load(best)), best)
        for row, best in zip(numbers, map(builder.load, least), strict=True):
            while best.type.count > 1:
                best = least_of_halves(best)
            builder.store(builder.extract_element(best, index(0)), builder.gep(out.data, [row]))

    pair = types.UniTuple(types.intp, 2)
    return types.void(weights, positions, pair, tile, rows, types.intp, out), generate


nearest_in_blocks: Any = intrinsic(_nearest_in_blocks)
