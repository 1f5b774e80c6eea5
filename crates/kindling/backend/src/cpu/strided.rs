//! Reads and writes a strided view a block at a time, so that arithmetic only ever sees slices
//! of `f32`.

use super::pointer;
use crate::element::{Bf16, Element, Stored};
use crate::layout::{Layout, MAX_DIMS};

/// Elements in a block. A few of them fit the first-level cache.
pub const BLOCK: usize = 512;

#[derive(Clone, Copy)]
pub struct Strided<'a> {
    address: usize,
    element: Element,
    layout: &'a Layout,
    /// Whether the elements are `f32`s that lie side by side.
    is_plain: bool,
}

impl<'l> Strided<'l> {
    pub fn new(address: usize, element: Element, layout: &'l Layout) -> Self {
        let is_plain = element == Element::F32 && layout.is_contiguous();
        Self { address, element, layout, is_plain }
    }

    pub fn shares_memory_with(&self, other: &Self) -> bool {
        self.address == other.address
    }

    fn at<T>(&self, offset: usize) -> *mut T {
        pointer::<T>(self.address).wrapping_add(offset)
    }

    /// Where element `start` is, if the elements are `f32`s that lie side by side.
    pub fn in_place(&self, start: usize) -> Option<*mut f32> {
        self.is_plain.then(|| self.at(self.layout.offset + start))
    }

    /// The elements from `start` on, as many as `scratch` holds, copied there only if need be.
    ///
    /// # Safety
    /// They exist, and nothing writes to them while the result is in use.
    #[inline(always)]
    pub unsafe fn read<'a>(&self, start: usize, scratch: &'a mut [f32]) -> &'a [f32] {
        // SAFETY: passed on to the caller.
        unsafe {
            match self.in_place(start) {
                Some(first) => std::slice::from_raw_parts(first, scratch.len()),
                None => self.gather(start, scratch),
            }
        }
    }

    /// Copies the elements from `start` on into `scratch`.
    ///
    /// # Safety
    /// They exist, and nothing writes to them meanwhile.
    pub unsafe fn gather<'a>(&self, start: usize, scratch: &'a mut [f32]) -> &'a [f32] {
        // SAFETY: passed on to the caller.
        unsafe {
            if let Some(first) = self.in_place(start) {
                scratch.copy_from_slice(std::slice::from_raw_parts(first, scratch.len()));
                return scratch;
            }
            match self.element {
                Element::F32 => self.load::<f32>(start, scratch),
                Element::BF16 => self.load::<Bf16>(start, scratch),
                Element::I64 => self.load::<i64>(start, scratch),
                Element::U8 => self.load::<u8>(start, scratch),
            }
        }
        scratch
    }

    /// # Safety
    /// As for `gather`, and the elements are stored as `T`.
    unsafe fn load<T: Stored>(&self, start: usize, values: &mut [f32]) {
        self.rows(start, values.len(), |first: *mut T, stride, range| {
            let row = &mut values[range];
            // SAFETY: `rows` gives only elements of the view.
            let nth = |offset: usize| unsafe { first.add(offset).read() }.load();
            // The compiler turns the first two into vector instructions.
            match stride {
                0 => row.fill(nth(0)),
                1 => row.iter_mut().enumerate().for_each(|(i, to)| *to = nth(i)),
                _ => row.iter_mut().enumerate().for_each(|(i, to)| *to = nth(i * stride)),
            }
        });
    }

    /// Writes `values` to the elements from `start` on.
    ///
    /// # Safety
    /// They exist, and nothing else uses them meanwhile.
    pub unsafe fn scatter(&self, start: usize, values: &[f32]) {
        // SAFETY: passed on to the caller.
        unsafe {
            match self.element {
                Element::F32 => self.store::<f32>(start, values),
                Element::BF16 => self.store::<Bf16>(start, values),
                Element::I64 => self.store::<i64>(start, values),
                Element::U8 => self.store::<u8>(start, values),
            }
        }
    }

    /// # Safety
    /// As for `scatter`, and the elements are stored as `T`.
    unsafe fn store<T: Stored>(&self, start: usize, values: &[f32]) {
        self.rows(start, values.len(), |first: *mut T, stride, range| {
            let row = values[range].iter().enumerate();
            // SAFETY: `rows` gives only elements of the view.
            let set =
                |offset: usize, value: f32| unsafe { first.add(offset).write(T::store(value)) };
            match stride {
                1 => row.for_each(|(i, &value)| set(i, value)),
                _ => row.for_each(|(i, &value)| set(i * stride, value)),
            }
        });
    }

    /// Visits `count` elements row by row: a row's first element, its stride and its place among them.
    #[inline(always)]
    fn rows<T>(
        &self,
        start: usize,
        count: usize,
        mut visit: impl FnMut(*mut T, usize, std::ops::Range<usize>),
    ) {
        let merged = self.layout.merged();
        let shape = &*merged.shape;
        let strides = &merged.strides;
        let last = shape.len() - 1;
        // Find the index of element `start` in each dimension, and its place in the buffer.
        let mut index = [0; MAX_DIMS];
        let mut offset = self.layout.offset;
        let mut rest = start;
        for dim in (0..=last).rev() {
            index[dim] = rest % shape[dim];
            rest /= shape[dim];
            offset += index[dim] * strides[dim];
        }
        let mut done = 0;
        while done < count {
            let length = (shape[last] - index[last]).min(count - done);
            visit(self.at(offset), strides[last], done..done + length);
            done += length;
            // On to the next row, carrying as an odometer does.
            offset -= index[last] * strides[last];
            index[last] = 0;
            for dim in (0..last).rev() {
                index[dim] += 1;
                offset += strides[dim];
                if index[dim] < shape[dim] {
                    break;
                }
                offset -= index[dim] * strides[dim];
                index[dim] = 0;
            }
        }
    }
}
