//! Turns a kernel's checked operands into slices, so that most kernels are safe code.

use super::pointer;
use super::strided::Strided;
use crate::declaration::{Access, Operand};
use crate::element::{Bf16, Element, Stored};
use std::slice;

/// Hands out each operand once, in the order of the declaration. Asking for another type or
/// another access than the declared one is a panic.
///
/// A `bf16` operand is handed out as an `f32` copy. If the kernel writes to it, it is rounded once,
/// at the end. The copy is the processor's own working space, and shows in no curve.
pub struct Operands<'a> {
    rest: slice::Iter<'a, Operand<'a>>,
    widened: Vec<(&'a Operand<'a>, Vec<f32>)>,
}

impl<'a> Operands<'a> {
    /// # Safety
    /// The operands have passed `bounds::check`, and are in this processor's memory. No slice
    /// that this hands out is used after it has gone.
    pub(super) unsafe fn new(operands: &'a [Operand<'a>]) -> Self {
        Self { rest: operands.iter(), widened: Vec::new() }
    }

    pub(crate) fn read<T: Stored>(&mut self) -> &'a [T] {
        let (first, count) = self.next::<T>(Access::Read);
        // SAFETY: the check found it aligned, inside live memory and apart from all that is written.
        unsafe { slice::from_raw_parts(first, count) }
    }

    pub(crate) fn write<T: Stored>(&mut self) -> &'a mut [T] {
        let (first, count) = self.next::<T>(Access::Write);
        // SAFETY: the check found it aligned, inside live memory and apart from every other operand
        // that can become a slice.
        unsafe { slice::from_raw_parts_mut(first, count) }
    }

    /// A view, for a kernel that follows its strides.
    #[inline(always)]
    pub(crate) fn strided(&mut self) -> Strided<'a> {
        let operand = self.rest.next().expect("the kernel declared this operand");
        let layout = operand.layout.expect("it was declared as a view");
        Strided::new(operand.span.address, operand.stored(), layout)
    }

    /// Rounds what the kernel has written to copies, and puts it in its place.
    pub(super) fn finish(self) {
        for (operand, values) in self.widened.iter().filter(|(it, _)| it.access == Access::Write) {
            let first = pointer::<Bf16>(operand.span.address);
            // SAFETY: as in `write`. The kernel has only had the copy.
            let stored = unsafe { slice::from_raw_parts_mut(first, operand.count) };
            stored.iter_mut().zip(values).for_each(|(to, &value)| *to = Bf16::store(value));
        }
    }

    #[inline(always)]
    fn next<T: Stored>(&mut self, access: Access) -> (*mut T, usize) {
        let operand = self.rest.next().expect("the kernel declared this operand");
        assert!(operand.access == access && operand.element == T::ELEMENT, "not as declared");
        let first = match operand.stored() {
            // An empty span may have no address.
            _ if operand.count == 0 => std::ptr::dangling_mut(),
            stored if stored == T::ELEMENT => pointer(operand.span.address),
            Element::BF16 => self.widen(operand).cast(),
            other => panic!("this kernel takes floats, and not {other:?}"),
        };
        (first, operand.count)
    }

    fn widen(&mut self, operand: &'a Operand<'a>) -> *mut f32 {
        let first = pointer::<Bf16>(operand.span.address);
        // SAFETY: as in `read`.
        let stored = unsafe { slice::from_raw_parts(first, operand.count) };
        let mut values = Vec::from_iter(stored.iter().map(|value| value.load()));
        let copy = values.as_mut_ptr();
        self.widened.push((operand, values));
        copy
    }
}
