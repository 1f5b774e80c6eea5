// What CUDA C takes for granted, and a grid of threads run on one.
//
// A barrier needs each thread of a block on a stack of its own. They are started with ucontext,
// and switched with _longjmp, which makes no system call.
#include <csetjmp>
#include <functional>
#include <ucontext.h>

#define __global__
#define __device__ static
#define __forceinline__ inline
#define __shared__ static

static struct { unsigned x; } threadIdx, blockIdx, blockDim, gridDim;

struct Fiber { jmp_buf resume; bool started, finished; char stack[64 << 10]; };

static Fiber fibers[1024], *running;
static jmp_buf scheduler;
static const std::function<void()> *kernel_body;

static void __syncthreads() {
    if (blockDim.x == 1) return;
    if (!running) die("a barrier that only some threads reach");
    if (!_setjmp(running->resume)) _longjmp(scheduler, 1);
}

static void fiber_main() {
    for (;;) {
        (*kernel_body)();
        running->finished = true;
        __syncthreads();
    }
}

// Runs one thread up to its next barrier, or to its end.
__attribute__((noinline)) static void advance(unsigned thread) {
    threadIdx.x = thread, running = &fibers[thread], running->finished = false;
    if (!_setjmp(scheduler)) {
        if (running->started) _longjmp(running->resume, 1);
        ucontext_t context;
        getcontext(&context);
        context.uc_stack.ss_sp = running->stack, context.uc_stack.ss_size = sizeof running->stack;
        makecontext(&context, fiber_main, 0);
        running->started = true;
        setcontext(&context);
    }
    running = nullptr;
}

static void run_grid(unsigned blocks, unsigned threads, const std::function<void()> &body) {
    static const bool reverse = setting("STANDIN_ORDER") == "reverse";
    auto nth = [](unsigned index, unsigned count) { return reverse ? count - 1 - index : index; };
    gridDim.x = blocks, blockDim.x = threads, kernel_body = &body;
    for (unsigned block = 0; block < blocks; block++) {
        blockIdx.x = nth(block, blocks);
        for (bool first_round = true, finished = false; !finished; first_round = false) {
            // The first thread shows whether there is a barrier ahead. If not, the rest are plain calls.
            if (threads > 1) advance(nth(0, threads));
            finished = threads == 1 || fibers[nth(0, threads)].finished;
            for (unsigned index = threads > 1; index < threads; index++) {
                unsigned thread = nth(index, threads);
                if (first_round && finished) {
                    threadIdx.x = thread, body();
                } else {
                    advance(thread);
                    if (fibers[thread].finished != finished) die("a barrier that only some threads reach");
                }
            }
        }
    }
}
