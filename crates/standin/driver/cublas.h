// The five cuBLAS calls that the engine makes. Matrices go column by column.
#include <vector>

enum { BLAS_INVALID_VALUE = 7 };

static const float *matrix(size_t address, long rows, long columns, long leading) {
    return (float *)resolve(address, ((columns - 1) * leading + rows) * sizeof(float));
}

static int gemm(int a_transposed, int b_transposed, long m, long n, long k, float alpha, size_t a_at, long lda,
                size_t b_at, long ldb, float beta, size_t c_at, long ldc) {
    long a_rows = a_transposed ? k : m, b_rows = b_transposed ? n : k;
    if (m < 1 || n < 1 || k < 1 || lda < a_rows || ldb < b_rows || ldc < m) return BLAS_INVALID_VALUE;
    const float *a = matrix(a_at, a_rows, a_transposed ? m : k, lda), *b = matrix(b_at, b_rows, b_transposed ? k : n, ldb);
    float *c = (float *)matrix(c_at, m, n, ldc);
    // With the columns of `a` side by side, the innermost loop vectorises.
    std::vector<float> columns(m * k), sums(m);
    for (long i = 0; i < m; i++)
        for (long p = 0; p < k; p++) columns[p * m + i] = a_transposed ? a[i * lda + p] : a[p * lda + i];
    for (long j = 0; j < n; j++) {
        std::fill(sums.begin(), sums.end(), 0);
        for (long p = 0; p < k; p++) {
            float factor = b_transposed ? b[p * ldb + j] : b[j * ldb + p];
            for (long i = 0; i < m; i++) sums[i] += columns[p * m + i] * factor;
        }
        for (long i = 0; i < m; i++) c[j * ldc + i] = alpha * sums[i] + (beta == 0 ? 0 : beta * c[j * ldc + i]);
    }
    return 0;
}

struct Blas { size_t workspace, workspace_bytes; };

EXPORT cublasCreate_v2(Blas **handle) { CALL; *handle = new Blas{}; return 0; }
EXPORT cublasDestroy_v2(Blas *handle) { CALL; delete handle; return 0; }

EXPORT cublasSetWorkspace_v2(Blas *handle, size_t address, size_t bytes) {
    CALL;
    if (address % 256) return BLAS_INVALID_VALUE;
    *handle = {address, bytes};
    return 0;
}

EXPORT cublasSgemmStridedBatched(Blas *handle, int ta, int tb, int m, int n, int k, const float *alpha, size_t a, int lda,
                                 long long a_stride, size_t b, int ldb, long long b_stride, const float *beta, size_t c,
                                 int ldc, long long c_stride, int batch) {
    CALL;
    if (handle->workspace_bytes) resolve(handle->workspace, handle->workspace_bytes);
    for (long long i = 0; i < batch; i++) {
        auto nth = [&](size_t first, long long stride) { return first + i * stride * sizeof(float); };
        int status = gemm(ta, tb, m, n, k, *alpha, nth(a, a_stride), lda, nth(b, b_stride), ldb, *beta, nth(c, c_stride), ldc);
        if (status) return status;
    }
    return 0;
}

EXPORT cublasSgemm_v2(Blas *handle, int ta, int tb, int m, int n, int k, const float *alpha, size_t a, int lda, size_t b,
                      int ldb, const float *beta, size_t c, int ldc) {
    return cublasSgemmStridedBatched(handle, ta, tb, m, n, k, alpha, a, lda, 0, b, ldb, 0, beta, c, ldc, 0, 1);
}
