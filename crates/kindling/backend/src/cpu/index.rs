//! Kernels that choose elements: by label, by row number or by mask.

use super::vector::{exp, vectorized};
use crate::{Axis, random};

/// Where the element lies that `label` names in line `lane`.
fn labelled(lane: usize, label: i64, axis: Axis) -> usize {
    (lane / axis.inner * axis.size + label as usize) * axis.inner + lane % axis.inner
}

pub fn pick(out: &mut [f32], x: &[f32], labels: &[i64], axis: Axis) {
    for (lane, (out, &label)) in out.iter_mut().zip(labels).enumerate() {
        *out = x[labelled(lane, label, axis)];
    }
}

pub fn cross_entropy_grad(out: &mut [f32], grad: f32, log_p: &[f32], labels: &[i64], axis: Axis) {
    let share = grad / labels.len() as f32;
    vectorized(
        #[inline(always)]
        || out.iter_mut().zip(log_p).for_each(|(out, &log_p)| *out = exp(log_p) * share),
    );
    for (lane, &label) in labels.iter().enumerate() {
        out[labelled(lane, label, axis)] -= share;
    }
}

pub fn gather(out: &mut [f32], table: &[f32], indices: &[i64], width: usize) {
    for (out, &index) in out.chunks_mut(width).zip(indices) {
        out.copy_from_slice(&table[index as usize * width..][..width]);
    }
}

pub fn scatter(table: &mut [f32], x: &[f32], indices: &[i64], width: usize) {
    for (x, &index) in x.chunks(width).zip(indices) {
        table[index as usize * width..][..width].iter_mut().zip(x).for_each(|(sum, x)| *sum += x);
    }
}

pub fn random_mask(mask: &mut [u8], key: u64, p: f32) {
    for (index, keep) in (0..).zip(mask) {
        *keep = u8::from(random::unit_interval(random::bits(key, index)) >= p);
    }
}

pub fn apply_mask(out: &mut [f32], x: &[f32], mask: &[u8], scale: f32) {
    for ((out, x), &keep) in out.iter_mut().zip(x).zip(mask) {
        *out = x * f32::from(keep) * scale;
    }
}
