// The engine's CUDA kernels. After a change, run `scripts/ptx` to remake kernels.ptx.
//
// ../kernels/ says what each does, and declares its parameters: a pointer or `Floats` for each operand
// (with a layout, if it is a view), and then the constants. The structs here mirror those in Rust.
// No kernel uses atomics, so sums add up in one order and a run repeats to the bit.

typedef unsigned long long usize;
typedef long long i64;

#define KERNEL extern "C" __global__ void
// Shares 0..count among all threads, among the blocks, or among the threads of one block.
#define EACH(i, count) \
    for (usize i = (usize)blockIdx.x * blockDim.x + threadIdx.x; i < (count); i += (usize)gridDim.x * blockDim.x)
#define EACH_BY_BLOCK(i, count) for (usize i = blockIdx.x; i < (count); i += gridDim.x)
#define EACH_IN_BLOCK(i, count) for (usize i = threadIdx.x; i < (count); i += blockDim.x)

enum { BLOCK = 256, MAX_DIMS = 6 };
enum Element { F32, BF16, I64, U8 };
enum MapOp {
    Fill, Copy, Affine, WeightedSum, Mul, Div, Relu, ReluGrad, Tanh, TanhGrad, Sigmoid, SigmoidGrad, Exp, Log, Abs,
    Sign, Rsqrt, Huber, HuberGrad, Sqrt, Pow, Sin, Cos, LeakyRelu, LeakyReluGrad, Gelu, GeluGrad, GeluTanh,
    GeluTanhGrad, Silu, SiluGrad, LogSigmoid, Bce, BceGrad, MaskedFill, FiniteOrZero, SubtractRatio, ClipFactor
};

struct Dims { usize len, items[MAX_DIMS]; };
struct Layout { Dims shape; usize strides[MAX_DIMS], offset; };
struct Formula { unsigned op; float p, q; };
struct Axis { usize outer, size, inner; };
struct Rows { usize count, table_rows, width; };
struct Window {
    usize batch, channels, height, width, out_channels, out_height, out_width;
    usize kernel_height, kernel_width, stride, padding;
};
struct SgdStep { float lr, momentum, one_minus_dampening; bool nesterov; };
struct AdamStep { float step_size, weight_decay, shrink, one_minus_beta1, one_minus_beta2, rsqrt_bias_correction2, eps; };
struct Choice { Axis indices; usize size; };
struct Heads { usize count, queries, keys, width, pitch; float scale; bool causal; };

// Elements that a kernel sees as floats, however they are stored. An operand that is left out has no data.
struct Floats { void *data; unsigned element; };
union Bits { float value; unsigned bits; };

__device__ __forceinline__ float get(const Floats &x, usize i) {
    if (x.element == F32) return ((float *)x.data)[i];
    if (x.element == I64) return ((i64 *)x.data)[i];
    if (x.element == U8) return ((unsigned char *)x.data)[i] != 0;
    Bits wide;
    wide.bits = (unsigned)((unsigned short *)x.data)[i] << 16;
    return wide.value;
}

__device__ __forceinline__ float get_or_zero(const Floats &x, usize i) { return x.data ? get(x, i) : 0; }

// Cards before Ampere have no instruction for bf16, so this rounds by itself: to the nearest, and a tie to even.
__device__ __forceinline__ void set(const Floats &x, usize i, float value) {
    Bits wide = {value};
    unsigned rounded = value != value ? 0x7fc0 : (wide.bits + 0x7fff + (wide.bits >> 16 & 1)) >> 16;
    if (x.element == F32) ((float *)x.data)[i] = value;
    else if (x.element == BF16) ((unsigned short *)x.data)[i] = rounded;
    else if (x.element == I64) ((i64 *)x.data)[i] = value;
    else ((unsigned char *)x.data)[i] = value != 0;
}

// Where the `index`th element of a strided view lies.
__device__ __forceinline__ usize locate(const Layout &layout, usize index) {
    usize at = layout.offset;
#pragma unroll
    for (int dim = MAX_DIMS - 1; dim > 0; dim--) {
        if (dim < (int)layout.shape.len) {
            at += index % layout.shape.items[dim] * layout.strides[dim];
            index /= layout.shape.items[dim];
        }
    }
    return at + index * layout.strides[0];
}

// Where element `index` of line `lane` along the middle axis lies.
__device__ __forceinline__ usize along(const Axis &axis, usize lane, usize index) {
    return (lane / axis.inner * axis.size + index) * axis.inner + lane % axis.inner;
}

// The sum of `value` over the block, for every thread of it.
__device__ float block_sum(float value) {
    __shared__ float sums[BLOCK];
    sums[threadIdx.x] = value;
    __syncthreads();
    for (unsigned half = blockDim.x / 2; half > 0; half /= 2) {
        if (threadIdx.x < half) sums[threadIdx.x] += sums[threadIdx.x + half];
        __syncthreads();
    }
    float total = sums[0];
    __syncthreads();  // The next call overwrites the sums.
    return total;
}

__device__ __forceinline__ float sigmoid(float x) { return 1 / (1 + expf(-x)); }
__device__ __forceinline__ float share_below(float x) { return 0.5f * (1 + erff(0.70710678f * x)); }
__device__ __forceinline__ float bent(float x) { return tanhf(0.79788456f * (x + 0.044715f * x * x * x)); }
__device__ __forceinline__ float floored(float log) { return log < -100 ? -100 : log; }

// The comparisons are written so that a NaN goes through, as in PyTorch.
__device__ __forceinline__ float evaluate(const Formula &f, float a, float b, float c) {
    switch (f.op) {
        case Fill: return f.p;
        case Affine: return f.p * a + f.q;
        case WeightedSum: return f.p * a + f.q * b;
        case Mul: return a * b;
        case Div: return a / b;
        case Relu: return a < 0 ? 0 : a;
        case ReluGrad: return b <= 0 ? 0 : a;
        case Tanh: return tanhf(a);
        case TanhGrad: return a * (1 - b * b);
        case Sigmoid: return sigmoid(a);
        case SigmoidGrad: return a * b * (1 - b);
        case Exp: return expf(a);
        case Log: return logf(a);
        case Abs: return fabsf(a);
        case Sign: return (a > 0) - (a < 0);
        case Rsqrt: return 1 / sqrtf(a + f.p);
        case Huber: return fabsf(a - b) > f.p ? f.p * (fabsf(a - b) - 0.5f * f.p) : 0.5f * (a - b) * (a - b);
        case HuberGrad: return f.q * a * (fabsf(b - c) > f.p ? copysignf(f.p, b - c) : b - c);
        case Sqrt: return sqrtf(a);
        case Pow: return f.p == 2 ? a * a : powf(a, f.p);
        case Sin: return sinf(a);
        case Cos: return cosf(a);
        case LeakyRelu: return a > 0 ? a : f.p * a;
        case LeakyReluGrad: return b > 0 ? a : f.p * a;
        case Gelu: return a * share_below(a);
        case GeluGrad: return a * (share_below(b) + b * 0.39894228f * expf(-0.5f * b * b));
        case GeluTanh: return 0.5f * a * (1 + bent(a));
        case GeluTanhGrad:
            return 0.5f * a * (1 + bent(b) + b * (1 - bent(b) * bent(b)) * 0.79788456f * (1 + 0.134145f * b * b));
        case Silu: return a * sigmoid(a);
        case SiluGrad: return a * sigmoid(b) * (1 + b * (1 - sigmoid(b)));
        case LogSigmoid: return fminf(a, 0) - log1pf(expf(-fabsf(a)));
        case Bce: return -b * floored(logf(a)) - (1 - b) * floored(log1pf(-a));
        case BceGrad: return a * (b - c) / fmaxf(b * (1 - b), 1e-12f);
        case MaskedFill: return b != 0 ? f.p : a;
        case FiniteOrZero: return fabsf(a) > 3.4028235e38f ? 0 : a;
        case SubtractRatio: return a - f.p * b / c;
        case ClipFactor: return f.p > a + 1e-6f ? 1 : f.p / (a + 1e-6f);
        default: return a;  // Copy
    }
}

// The `index`th element of a view; zero if the view is left out.
__device__ __forceinline__ float nth(const Floats &x, const Layout &at, usize index) {
    return x.data ? get(x, locate(at, index)) : 0;
}

KERNEL map(Floats out, Layout out_at, Floats a, Layout a_at, Floats b, Layout b_at, Floats c, Layout c_at,
           usize count, Formula formula) {
    EACH(i, count) set(out, locate(out_at, i), evaluate(formula, nth(a, a_at, i), nth(b, b_at, i), nth(c, c_at, i)));
}

KERNEL sum(Floats out, Floats x, Layout x_at, Axis axis, float scale) {
    EACH_BY_BLOCK(lane, axis.outer * axis.inner) {
        usize first = along(axis, lane, 0);
        float total = 0;
        EACH_IN_BLOCK(i, axis.size) total += nth(x, x_at, first + i * axis.inner);
        total = block_sum(total);
        if (threadIdx.x == 0) set(out, lane, total * scale);
    }
}

// Only for a product that cuBLAS refuses. Its layouts are [batch, rows, columns], and are not merged.
KERNEL matmul(Floats out, Floats a, Layout a_at, Floats b, Layout b_at, bool add) {
    usize rows = a_at.shape.items[1], terms = a_at.shape.items[2], columns = b_at.shape.items[2];
    EACH(i, a_at.shape.items[0] * rows * columns) {
        usize left = locate(a_at, i / columns * terms);
        usize right = locate(b_at, i / columns / rows * terms * columns + i % columns);
        float total = add ? get(out, i) : 0;
        for (usize term = 0; term < terms; term++)
            total += get(a, left + term * a_at.strides[2]) * get(b, right + term * b_at.strides[1]);
        set(out, i, total);
    }
}

KERNEL softmax(Floats out, Floats x, Axis axis, bool take_log) {
    EACH(lane, axis.outer * axis.inner) {
        usize first = along(axis, lane, 0), end = first + axis.size * axis.inner;
        float largest = get(x, first), total = 0;
        for (usize i = first; i < end; i += axis.inner) largest = fmaxf(largest, get(x, i));
        for (usize i = first; i < end; i += axis.inner) total += expf(get(x, i) - largest);
        for (usize i = first; i < end; i += axis.inner)
            set(out, i, take_log ? get(x, i) - largest - logf(total) : expf(get(x, i) - largest) / total);
    }
}

KERNEL softmax_grad(Floats out, Floats grad, Floats y, Axis axis, bool take_log) {
    EACH(lane, axis.outer * axis.inner) {
        usize first = along(axis, lane, 0), end = first + axis.size * axis.inner;
        float total = 0;
        for (usize i = first; i < end; i += axis.inner) total += get(grad, i);
        for (usize i = first; i < end; i += axis.inner)
            set(out, i, get(grad, i) - (take_log ? expf(get(y, i)) : get(y, i)) * total);
    }
}

// The ops refuse a label or an index that is out of range. The kernels still never follow one.
KERNEL gather(Floats out, Floats x, Layout x_at, const i64 *indices, Choice choice) {
    Axis own = choice.indices, source = {own.outer, choice.size, own.inner};
    EACH(i, own.outer * own.size * own.inner) {
        usize lane = i / (own.size * own.inner) * own.inner + i % own.inner, index = indices[i];
        set(out, i, index < choice.size ? nth(x, x_at, along(source, lane, index)) : 0);
    }
}

// A thread takes a whole line, since two of its indices may be equal.
KERNEL scatter_add(Floats out, Layout out_at, Floats values, Layout values_at, const i64 *indices, Choice choice,
                   float scale) {
    Axis own = choice.indices, target = {own.outer, choice.size, own.inner};
    EACH(lane, own.outer * own.inner) {
        for (usize entry = 0; entry < own.size; entry++) {
            usize i = along(own, lane, entry), index = indices[i];
            if (index >= choice.size) continue;
            usize at = locate(out_at, along(target, lane, index));
            set(out, at, get(out, at) + scale * nth(values, values_at, i));
        }
    }
}

KERNEL argmax(i64 *out, Floats x, Layout x_at, usize rows, usize columns) {
    EACH(row, rows) {
        float best = nth(x, x_at, row * columns);
        out[row] = 0;
        for (usize column = 1; column < columns && best == best; column++) {
            float value = nth(x, x_at, row * columns + column);
            if (value > best || value != value) best = value, out[row] = column;
        }
    }
}

KERNEL tril(unsigned char *x, Axis axis, i64 diagonal, usize element_size) {
    EACH(i, axis.outer * axis.size * axis.inner) {
        i64 row = i / axis.inner % axis.size, column = i % axis.inner;
        for (usize byte = 0; byte < element_size && column - row > diagonal; byte++) x[i * element_size + byte] = 0;
    }
}

KERNEL gather_rows(unsigned char *out, const unsigned char *table, const i64 *indices, Rows rows) {
    EACH(i, rows.count * rows.width) {
        usize row = indices[i / rows.width];
        out[i] = row < rows.table_rows ? table[row * rows.width + i % rows.width] : 0;
    }
}

// Of the indices that name one row, the first adds up the values of them all.
KERNEL scatter_rows(Floats table, Floats x, const i64 *indices, Rows rows) {
    EACH(i, rows.count * rows.width) {
        usize own = i / rows.width, column = i % rows.width, row = indices[own], first = 0;
        while (indices[first] != indices[own]) first++;
        if (first < own || row >= rows.table_rows) continue;
        float total = get(table, row * rows.width + column);
        for (usize other = own; other < rows.count; other++)
            if (indices[other] == indices[own]) total += get(x, other * rows.width + column);
        set(table, row * rows.width + column, total);
    }
}

// An element of a four-dimensional tensor.
struct Place { usize image, channel, y, x; };

__device__ __forceinline__ Place place(usize index, usize channels, usize height, usize width) {
    usize row = index / width, plane = row / height;
    return Place{plane / channels, plane % channels, row % height, index % width};
}

// Coordinates are unsigned: one in the padding before the image wraps round, and so fails the same
// test as one behind it.
KERNEL conv(Floats out, Floats x, Floats weight, Window w) {
    usize pixels = w.height * w.width, taps = w.kernel_height * w.kernel_width;
    EACH(i, w.batch * w.out_channels * w.out_height * w.out_width) {
        Place at = place(i, w.out_channels, w.out_height, w.out_width);
        float total = 0;
        for (usize down = 0; down < w.kernel_height; down++) {
            for (usize across = 0; across < w.kernel_width; across++) {
                usize row = at.y * w.stride + down - w.padding, column = at.x * w.stride + across - w.padding;
                if (row >= w.height || column >= w.width) continue;
                usize pixel = at.image * w.channels * pixels + row * w.width + column;
                usize tap = at.channel * w.channels * taps + down * w.kernel_width + across;
                for (usize c = 0; c < w.channels; c++) total += get(x, pixel + c * pixels) * get(weight, tap + c * taps);
            }
        }
        set(out, i, total);
    }
}

// The outputs whose windows cover an input coordinate are first..end.
struct Cover { usize first, end; };

__device__ __forceinline__ Cover cover(usize at, usize kernel, usize outputs, const Window &w) {
    usize padded = at + w.padding, end = padded / w.stride + 1;
    return Cover{padded < kernel ? 0 : (padded - kernel) / w.stride + 1, end < outputs ? end : outputs};
}

KERNEL conv_input_grad(Floats out, Floats grad, Floats weight, Window w) {
    usize outputs = w.out_height * w.out_width, taps = w.kernel_height * w.kernel_width;
    EACH(i, w.batch * w.channels * w.height * w.width) {
        Place at = place(i, w.channels, w.height, w.width);
        Cover rows = cover(at.y, w.kernel_height, w.out_height, w), columns = cover(at.x, w.kernel_width, w.out_width, w);
        float total = 0;
        for (usize row = rows.first; row < rows.end; row++) {
            for (usize column = columns.first; column < columns.end; column++) {
                usize down = at.y + w.padding - row * w.stride, across = at.x + w.padding - column * w.stride;
                usize pixel = at.image * w.out_channels * outputs + row * w.out_width + column;
                usize tap = at.channel * taps + down * w.kernel_width + across;
                for (usize c = 0; c < w.out_channels; c++)
                    total += get(grad, pixel + c * outputs) * get(weight, tap + c * w.channels * taps);
            }
        }
        set(out, i, total);
    }
}

KERNEL conv_weight_grad(Floats out, Floats grad, Floats x, Window w) {
    usize outputs = w.out_height * w.out_width, pixels = w.height * w.width;
    EACH_BY_BLOCK(i, w.out_channels * w.channels * w.kernel_height * w.kernel_width) {
        Place tap = place(i, w.channels, w.kernel_height, w.kernel_width);  // Its `image` is the filter.
        float total = 0;
        EACH_IN_BLOCK(output, outputs) {
            usize row = output / w.out_width * w.stride + tap.y - w.padding;
            usize column = output % w.out_width * w.stride + tap.x - w.padding;
            if (row >= w.height || column >= w.width) continue;
            for (usize image = 0; image < w.batch; image++)
                total += get(grad, (image * w.out_channels + tap.image) * outputs + output) *
                         get(x, (image * w.channels + tap.channel) * pixels + row * w.width + column);
        }
        total = block_sum(total);
        if (threadIdx.x == 0) set(out, i, total);
    }
}

KERNEL max_pool(Floats out, i64 *indices, Floats x, Window w) {
    EACH(i, w.batch * w.channels * w.out_height * w.out_width) {
        Place at = place(i, w.channels, w.out_height, w.out_width);
        usize plane = (at.image * w.channels + at.channel) * w.height * w.width;
        float best = 0;
        i64 best_at = -1;
        for (usize down = 0; down < w.kernel_height; down++) {
            for (usize across = 0; across < w.kernel_width; across++) {
                usize row = at.y * w.stride + down - w.padding, column = at.x * w.stride + across - w.padding;
                if (row >= w.height || column >= w.width) continue;
                float value = get(x, plane + row * w.width + column);
                if (best_at < 0 || value > best || value != value) best = value, best_at = row * w.width + column;
            }
        }
        set(out, i, best), indices[i] = best_at;
    }
}

KERNEL max_pool_grad(Floats out, Floats grad, const i64 *indices, Window w) {
    EACH(i, w.batch * w.channels * w.height * w.width) {
        Place at = place(i, w.channels, w.height, w.width);
        Cover rows = cover(at.y, w.kernel_height, w.out_height, w), columns = cover(at.x, w.kernel_width, w.out_width, w);
        float total = 0;
        for (usize row = rows.first; row < rows.end; row++) {
            for (usize column = columns.first; column < columns.end; column++) {
                usize output = ((at.image * w.channels + at.channel) * w.out_height + row) * w.out_width + column;
                if (indices[output] == (i64)(at.y * w.width + at.x)) total += get(grad, output);
            }
        }
        set(out, i, total);
    }
}

KERNEL moments(Floats variance, Floats mean, Floats x, Axis axis) {
    usize count = axis.outer * axis.inner;
    EACH_BY_BLOCK(group, axis.size) {
        float total = 0, squares = 0;
        EACH_IN_BLOCK(lane, count) total += get(x, along(axis, lane, group));
        float middle = mean.data ? block_sum(total) / count : 0;
        EACH_IN_BLOCK(lane, count) {
            float gap = get(x, along(axis, lane, group)) - middle;
            squares += gap * gap;
        }
        squares = block_sum(squares);
        if (threadIdx.x == 0) set(variance, group, squares / count);
        if (threadIdx.x == 0 && mean.data) set(mean, group, middle);
    }
}

#define NORM Floats x, Floats mean, Floats inverse_deviation, Floats weight, Axis axis, bool inner_weights

KERNEL normalize(Floats out, Floats bias, NORM) {
    EACH(i, axis.outer * axis.size * axis.inner) {
        usize group = i / axis.inner % axis.size, w = inner_weights ? i % axis.inner : group;
        float normal = (get(x, i) - get_or_zero(mean, group)) * get(inverse_deviation, group);
        set(out, i, normal * get(weight, w) + get_or_zero(bias, w));
    }
}

KERNEL normalize_grad(Floats out, Floats grad, NORM, bool own_moments) {
    usize count = axis.outer * axis.inner;
    EACH_BY_BLOCK(group, axis.size) {
        float middle = get_or_zero(mean, group), scale = get(inverse_deviation, group), shift = 0, slope = 0;
        if (own_moments) {
            EACH_IN_BLOCK(lane, count) {
                usize i = along(axis, lane, group);
                float weighted = get(grad, i) * get(weight, inner_weights ? lane % axis.inner : group);
                shift += weighted, slope += weighted * (get(x, i) - middle) * scale;
            }
            shift = mean.data ? block_sum(shift) / count : 0;
            slope = block_sum(slope) / count;
        }
        EACH_IN_BLOCK(lane, count) {
            usize i = along(axis, lane, group);
            float weighted = get(grad, i) * get(weight, inner_weights ? lane % axis.inner : group);
            set(out, i, (weighted - shift - (get(x, i) - middle) * scale * slope) * scale);
        }
    }
}

KERNEL normalize_weight_grad(Floats weight_grad, Floats bias_grad, Floats grad, NORM) {
    Axis weights = inner_weights ? Axis{axis.outer * axis.size, axis.inner, 1} : axis;
    EACH_BY_BLOCK(w, weights.size) {
        float with_x = 0, plain = 0;
        EACH_IN_BLOCK(lane, weights.outer * weights.inner) {
            usize i = along(weights, lane, w), group = inner_weights ? lane % axis.size : w;
            with_x += get(grad, i) * (get(x, i) - get_or_zero(mean, group)) * get(inverse_deviation, group);
            plain += get(grad, i);
        }
        with_x = block_sum(with_x);
        plain = block_sum(plain);
        if (threadIdx.x == 0) set(weight_grad, w, with_x);
        if (threadIdx.x == 0 && bias_grad.data) set(bias_grad, w, plain);
    }
}

KERNEL random_mask(unsigned char *mask, usize count, usize key, float p) {
    EACH(i, count) {
        usize bits = key + (i + 1) * 0x9e3779b97f4a7c15ull;
        bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9ull;
        bits = (bits ^ bits >> 27) * 0x94d049bb133111ebull;
        mask[i] = (float)((bits ^ bits >> 31) >> 40) / (1 << 24) >= p;
    }
}

KERNEL apply_mask(Floats out, Floats x, const unsigned char *mask, usize count, float scale) {
    EACH(i, count) set(out, i, get(x, i) * mask[i] * scale);
}

KERNEL sgd(Floats weight, Floats grad, Floats velocity, usize count, SgdStep step) {
    EACH(i, count) {
        float change = get(grad, i);
        if (step.momentum != 0) {
            float speed = step.momentum * get(velocity, i) + step.one_minus_dampening * change;
            set(velocity, i, speed);
            change = step.nesterov ? change + step.momentum * speed : speed;
        }
        set(weight, i, get(weight, i) - step.lr * change);
    }
}

KERNEL adam(Floats weight, Floats grad, Floats first_moment, Floats second_moment, Floats denominators, usize count,
            AdamStep step) {
    EACH(i, count) {
        float w = get(weight, i), first = get(first_moment, i), second = get(second_moment, i);
        float g = get(grad, i) + step.weight_decay * w;
        first += step.one_minus_beta1 * (g - first);
        second += step.one_minus_beta2 * (g * g - second);
        float denominator = sqrtf(second) * step.rsqrt_bias_correction2 + step.eps;
        set(first_moment, i, first), set(second_moment, i, second);
        if (denominators.data) set(denominators, i, denominator);
        set(weight, i, w * step.shrink - (denominators.data ? 0 : step.step_size * first / denominator));
    }
}

// Attention. A block has ROWS rows of one head, and a thread keeps one of them. The rows that these
// meet go by in tiles, which the block loads into shared memory together.
enum { ROWS = 32, TILE = 16, MAX_WIDTH = 256 };
typedef float Row[MAX_WIDTH];

#define ATTENTION Floats query, Layout query_at, Floats key, Layout key_at, Floats value, Layout value_at, \
                  Floats bias, Layout bias_at, Heads heads

__device__ void load_row(Row row, const Floats &x, const Layout &at, usize index, usize width) {
    for (usize i = 0; i < width; i++) row[i] = nth(x, at, index * width + i);
}

__device__ void store_row(const Row row, float scale, const Floats &x, const Layout &at, usize index, usize width) {
    for (usize i = 0; i < width; i++) set(x, locate(at, index * width + i), scale * row[i]);
}

// Called by the whole block. It waits until the tile before is no longer in use, and until this one is whole.
__device__ void load_tile(Row *tile, const Floats &x, const Layout &at, usize first, usize rows, usize width) {
    __syncthreads();
    EACH_IN_BLOCK(i, rows * width) tile[i / width][i % width] = nth(x, at, first * width + i);
    __syncthreads();
}

__device__ __forceinline__ float dot(const Row a, const Row b, usize width) {
    float total = 0;
    for (usize i = 0; i < width; i++) total += a[i] * b[i];
    return total;
}

__device__ __forceinline__ usize least(usize a, usize b) { return a < b ? a : b; }
__device__ __forceinline__ usize blocks_of(usize rows) { return (rows + ROWS - 1) / ROWS; }

KERNEL attention(Floats out, Layout out_at, Floats log_sum_exp, ATTENTION) {
    __shared__ Row keys[TILE], values[TILE];
    usize width = heads.width, blocks = blocks_of(heads.queries);
    EACH_BY_BLOCK(block, heads.count * blocks) {
        usize head = block / blocks, first = block % blocks * ROWS;
        // A thread past the last row does that row again, so that all reach the barriers.
        usize own = least(first + threadIdx.x, heads.queries - 1), row = head * heads.queries + own;
        usize end = heads.causal ? least(heads.keys, first + ROWS) : heads.keys;
        Row q, sum = {};
        load_row(q, query, query_at, row, width);
        float largest = -3.4028235e38f, total = 0;
        for (usize start = 0; start < end; start += TILE) {
            usize rows = least(TILE, end - start);
            load_tile(keys, key, key_at, head * heads.keys + start, rows, width);
            load_tile(values, value, value_at, head * heads.keys + start, rows, width);
            for (usize j = 0; j < rows && !(heads.causal && start + j > own); j++) {
                float score = heads.scale * dot(q, keys[j], width) + nth(bias, bias_at, row * heads.keys + start + j);
                // A larger score shrinks all that has been added up before it.
                float new_largest = fmaxf(largest, score);
                float shrink = expf(largest - new_largest), weight = expf(score - new_largest);
                for (usize i = 0; i < width; i++) sum[i] = sum[i] * shrink + weight * values[j][i];
                total = total * shrink + weight, largest = new_largest;
            }
        }
        if (own != first + threadIdx.x) continue;
        if (total == 0) total = 1;
        store_row(sum, 1 / total, out, out_at, row, width);
        if (log_sum_exp.data) set(log_sum_exp, head * heads.pitch + own, largest + logf(total));
    }
}

// In the first blocks a thread adds up one query's gradient, and in the rest one key's and its value's.
KERNEL attention_grad(Floats query_grad, Layout query_grad_at, Floats key_grad, Layout key_grad_at, Floats value_grad,
                      Layout value_grad_at, Floats grad, Layout grad_at, Floats out, Layout out_at, Floats log_sum_exp,
                      ATTENTION) {
    __shared__ Row first_tile[TILE], second_tile[TILE];
    __shared__ float deltas[TILE];
    usize width = heads.width, query_blocks = blocks_of(heads.queries), key_blocks = blocks_of(heads.keys);
    EACH_BY_BLOCK(block, heads.count * (query_blocks + key_blocks)) {
        if (block < heads.count * query_blocks) {
            usize head = block / query_blocks, first = block % query_blocks * ROWS;
            usize own = least(first + threadIdx.x, heads.queries - 1), row = head * heads.queries + own;
            usize end = heads.causal ? least(heads.keys, first + ROWS) : heads.keys;
            Row q, g, o, q_grad = {}, *keys = first_tile, *values = second_tile;
            load_row(q, query, query_at, row, width);
            load_row(g, grad, grad_at, row, width);
            load_row(o, out, out_at, row, width);
            float delta = dot(g, o, width), log_total = get(log_sum_exp, head * heads.pitch + own);
            for (usize start = 0; start < end; start += TILE) {
                usize rows = least(TILE, end - start);
                load_tile(keys, key, key_at, head * heads.keys + start, rows, width);
                load_tile(values, value, value_at, head * heads.keys + start, rows, width);
                for (usize j = 0; j < rows && !(heads.causal && start + j > own); j++) {
                    float score = heads.scale * dot(q, keys[j], width) + nth(bias, bias_at, row * heads.keys + start + j);
                    float score_grad = expf(score - log_total) * (dot(g, values[j], width) - delta);
                    for (usize i = 0; i < width; i++) q_grad[i] += score_grad * keys[j][i];
                }
            }
            if (own == first + threadIdx.x) store_row(q_grad, heads.scale, query_grad, query_grad_at, row, width);
        } else {
            usize number = block - heads.count * query_blocks, head = number / key_blocks, first = number % key_blocks * ROWS;
            usize own = least(first + threadIdx.x, heads.keys - 1), row = head * heads.keys + own;
            Row k, v, k_grad = {}, v_grad = {}, *queries = first_tile, *grads = second_tile;
            load_row(k, key, key_at, row, width);
            load_row(v, value, value_at, row, width);
            for (usize start = heads.causal ? first : 0; start < heads.queries; start += TILE) {
                usize rows = least(TILE, heads.queries - start), first_row = head * heads.queries + start;
                load_tile(grads, grad, grad_at, first_row, rows, width);
                // The outputs pass through the queries' tile first.
                load_tile(queries, out, out_at, first_row, rows, width);
                EACH_IN_BLOCK(j, rows) deltas[j] = dot(grads[j], queries[j], width);
                load_tile(queries, query, query_at, first_row, rows, width);
                for (usize j = 0; j < rows; j++) {
                    if (heads.causal && own > start + j) continue;
                    float score = heads.scale * dot(queries[j], k, width) + nth(bias, bias_at, (first_row + j) * heads.keys + own);
                    float weight = expf(score - get(log_sum_exp, head * heads.pitch + start + j));
                    float score_grad = weight * (dot(grads[j], v, width) - deltas[j]);
                    for (usize i = 0; i < width; i++) k_grad[i] += score_grad * queries[j][i], v_grad[i] += weight * grads[j][i];
                }
            }
            if (own != first + threadIdx.x) continue;
            store_row(k_grad, heads.scale, key_grad, key_grad_at, row, width);
            store_row(v_grad, 1, value_grad, value_grad_at, row, width);
        }
    }
}
