//! Which function of `kernels.cu` runs each kernel, on what grid and with what arguments.

use super::Cuda;
use super::module::Grid;
use crate::error::Result;
use crate::{Axis, Kernel, Norm, View};
use std::any::Any;

/// `Norm` in `kernels.cu`, without its pointers.
#[repr(C)]
struct NormShape {
    axis: Axis,
    inner_weights: usize,
}

impl Cuda {
    /// # Safety
    /// The kernel has passed `bounds::check`.
    #[rustfmt::skip]
    pub unsafe fn launch(&self, kernel: &Kernel<'_>) -> Result<()> {
        // SAFETY: each function touches just the elements that were checked for its kernel, and
        // tests any index that it reads from memory.
        let run = |name, grid, arguments: &[&dyn Any]| unsafe { self.module.launch(name, grid, arguments) };
        let with_norm = |name, grid, norm: Norm<'_>, arguments: &[&dyn Any]| {
            let shape = NormShape { axis: norm.axis, inner_weights: norm.inner_weights.into() };
            let Norm { x, mean, inverse_deviation, weight, .. } = norm;
            let shared: [&dyn Any; 5] = [&x.address, &mean.address, &inverse_deviation.address, &weight.address, &shape];
            run(name, grid, &[&shared, arguments].concat())
        };
        let each = |shape: [usize; 4]| Grid::threads(shape.iter().product());
        match *kernel {
            Kernel::Map { formula, out, inputs } => {
                let count = out.layout.numel();
                let operand = |view: &View<'_>| (view.span.address, view.layout.merged());
                // A null pointer stands for an input that the formula does not have.
                let [a, b, c] = [0, 1, 2].map(|i| inputs.get(i).map_or((0, out.layout), operand));
                let out = operand(&out);
                run("map", Grid::threads(count), &[&formula, &count, &out.0, &out.1, &a.0, &a.1, &b.0, &b.1, &c.0, &c.1])
            }
            Kernel::Sum { out, x, axis, scale } => {
                let grid = Grid::blocks(axis.lanes(), axis.size);
                run("sum", grid, &[&out.address, &x.span.address, &x.layout.merged(), &axis, &scale])
            }
            // SAFETY: passed on to the caller.
            Kernel::Matmul { out, a, b, add, workspace } => unsafe { self.blas.matmul(out, [a, b], add, workspace) },
            Kernel::Softmax { out, x, axis, log } => {
                run("softmax", Grid::threads(axis.lanes()), &[&out.address, &x.address, &axis, &u32::from(log)])
            }
            Kernel::SoftmaxGrad { out, grad, y, axis, log } => {
                run("softmax_grad", Grid::threads(axis.lanes()), &[&out.address, &grad.address, &y.address, &axis, &u32::from(log)])
            }
            Kernel::Pick { out, x, labels, axis } => {
                run("pick", Grid::threads(axis.lanes()), &[&out.address, &x.address, &labels.address, &axis])
            }
            Kernel::CrossEntropyGrad { out, grad, log_p, labels, axis } => {
                run("cross_entropy_grad", Grid::threads(axis.numel()), &[&out.address, &grad.address, &log_p.address, &labels.address, &axis])
            }
            Kernel::GatherRows { out, table, indices, rows } => {
                run("gather_rows", Grid::threads(rows.count * rows.width), &[&out.address, &table.address, &indices.address, &rows])
            }
            Kernel::ScatterRows { table, x, indices, rows } => {
                run("scatter_rows", Grid::threads(rows.width), &[&table.address, &x.address, &indices.address, &rows])
            }
            Kernel::Conv { out, x, weight, window } => {
                run("conv", each(window.output()), &[&out.address, &x.address, &weight.address, &window])
            }
            Kernel::ConvInputGrad { out, grad, weight, window } => {
                run("conv_input_grad", each(window.input()), &[&out.address, &grad.address, &weight.address, &window])
            }
            Kernel::ConvWeightGrad { out, grad, x, window } => {
                // The threads share the output pixels, and each goes through the whole batch.
                let terms = window.out_height * window.out_width * window.batch.min(16);
                let grid = Grid::blocks(window.weight().iter().product(), terms);
                run("conv_weight_grad", grid, &[&out.address, &grad.address, &x.address, &window])
            }
            Kernel::MaxPool { out, indices, x, window } => {
                run("max_pool", each(window.output()), &[&out.address, &indices.address, &x.address, &window])
            }
            Kernel::MaxPoolGrad { out, grad, indices, window } => {
                run("max_pool_grad", each(window.input()), &[&out.address, &grad.address, &indices.address, &window])
            }
            Kernel::Moments { mean, variance, x, axis } => {
                run("moments", Grid::blocks(axis.size, axis.lanes()), &[&mean.address, &variance.address, &x.address, &axis])
            }
            Kernel::Normalize { out, norm, bias } => {
                with_norm("normalize", Grid::threads(norm.axis.numel()), norm, &[&bias.address, &out.address])
            }
            Kernel::NormalizeGrad { out, grad, norm, own_moments } => {
                let grid = Grid::blocks(norm.axis.size, norm.axis.lanes());
                with_norm("normalize_grad", grid, norm, &[&grad.address, &out.address, &u32::from(own_moments)])
            }
            Kernel::NormalizeWeightGrad { weight_grad, bias_grad, grad, norm } => {
                let grid = Grid::blocks(norm.weights(), norm.axis.numel() / norm.weights());
                with_norm("normalize_weight_grad", grid, norm, &[&grad.address, &weight_grad.address, &bias_grad.address])
            }
            Kernel::RandomMask { mask, count, key, p } => {
                run("random_mask", Grid::threads(count), &[&mask.address, &count, &key, &p])
            }
            Kernel::ApplyMask { out, x, mask, count, scale } => {
                run("apply_mask", Grid::threads(count), &[&out.address, &x.address, &mask.address, &count, &scale])
            }
            Kernel::Sgd { weight, grad, velocity, count, step } => {
                run("sgd", Grid::threads(count), &[&weight.address, &grad.address, &velocity.address, &count, &step])
            }
            Kernel::Adam { weight, grad, mean, square, count, step } => {
                run("adam", Grid::threads(count), &[&weight.address, &grad.address, &mean.address, &square.address, &count, &step])
            }
        }
    }
}
