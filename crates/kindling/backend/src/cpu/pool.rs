//! Max pooling.

use super::threads;
use crate::Window;

pub fn forward(out: &mut [f32], indices: &mut [i64], x: &[f32], w: &Window) {
    let (pixels, outputs) = (w.height * w.width, w.out_height * w.out_width);
    let planes = threads::per_task(pixels);
    let results = out.chunks_mut(planes * outputs).zip(indices.chunks_mut(planes * outputs));
    let covered = |output: usize, kernel: usize, size: usize| {
        let start = output * w.stride;
        start.saturating_sub(w.padding)..(start + kernel - w.padding).min(size)
    };
    threads::for_each(results.zip(x.chunks(planes * pixels)), |((out, indices), x)| {
        let lines = out.chunks_mut(w.out_width).zip(indices.chunks_mut(w.out_width));
        for (line, (out, indices)) in lines.enumerate() {
            let plane = &x[line / w.out_height * pixels..][..pixels];
            let rows = covered(line % w.out_height, w.kernel_height, w.height);
            for (column, (out, index)) in out.iter_mut().zip(indices).enumerate() {
                let columns = covered(column, w.kernel_width, w.width);
                let (mut best, mut best_at) =
                    (f32::NEG_INFINITY, rows.start * w.width + columns.start);
                for row in rows.clone() {
                    for at in row * w.width + columns.start..row * w.width + columns.end {
                        // Which is larger is as good as random, so a branch would be mispredicted.
                        let better = (plane[at] > best) | plane[at].is_nan();
                        best_at = std::hint::select_unpredictable(better, at, best_at);
                        best = plane[best_at];
                    }
                }
                (*out, *index) = (best, best_at as i64);
            }
        }
    });
}

pub fn backward(out: &mut [f32], grad: &[f32], indices: &[i64], w: &Window) {
    let (pixels, outputs) = (w.height * w.width, w.out_height * w.out_width);
    let planes = threads::per_task(pixels);
    let inputs = grad.chunks(planes * outputs).zip(indices.chunks(planes * outputs));
    threads::for_each(out.chunks_mut(planes * pixels).zip(inputs), |(out, (grad, indices))| {
        let inputs = grad.chunks(outputs).zip(indices.chunks(outputs));
        for (plane, (grad, indices)) in out.chunks_mut(pixels).zip(inputs) {
            plane.fill(0.0);
            grad.iter().zip(indices).for_each(|(grad, &at)| plane[at as usize] += grad);
        }
    });
}
