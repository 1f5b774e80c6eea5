//! Copies: within a device, between devices, and to and from plain vectors.

use super::Array;
use crate::cost;
use crate::device::Device;
use crate::dtype::DType;
use crate::error::{Result, invalid, require};
use backend::kernels::{self, Formula, MapOp};
use backend::layout::Layout;
use backend::{Element, View, bytes};

impl Array {
    /// `bytes` holds the elements, little-endian.
    pub fn from_bytes(
        bytes: &[u8],
        shape: &[usize],
        dtype: DType,
        device: &Device,
    ) -> Result<Self> {
        let out = Self::to_hold(bytes.len() / dtype.size(), shape, dtype, device)?;
        out.upload(bytes)?;
        Ok(out)
    }

    fn to_hold(given: usize, shape: &[usize], dtype: DType, device: &Device) -> Result<Self> {
        let needed = Layout::contiguous(shape)?.numel();
        require!(given == needed, "{shape:?} takes {needed} values, not {given}");
        let out = Self::empty(shape, dtype, device)?;
        out.note_crossing();
        Ok(out)
    }

    /// Counts its values as traffic: the program is moving them in from plain vectors, or out to them.
    pub fn note_crossing(&self) -> &Self {
        if !self.device().is_host() {
            cost::note_traffic(self.numel() * self.dtype.size());
        }
        self
    }

    /// Overwrites a contiguous array.
    pub fn upload(&self, bytes: &[u8]) -> Result<()> {
        if self.dtype == DType::I64 {
            self.widen_index_bounds(bytes::i64_bounds(bytes));
        }
        Ok(self.device().backend().upload(bytes, self.span())?)
    }

    /// Overwrites a contiguous array of floats with the bytes of `f32`s, rounded if need be.
    pub fn upload_f32(&self, bytes: &[u8]) -> Result<()> {
        match self.dtype {
            DType::BF16 => self.upload(&bytes::round_to_bf16(bytes)),
            _ => self.upload(bytes),
        }
    }

    pub fn from_f32(
        values: &[f32],
        shape: &[usize],
        dtype: DType,
        device: &Device,
    ) -> Result<Self> {
        let out = Self::to_hold(values.len(), shape, dtype, device)?;
        out.upload_f32(&bytes::from_f32(values))?;
        Ok(out)
    }

    pub fn from_i64(values: &[i64], shape: &[usize], device: &Device) -> Result<Self> {
        Self::from_bytes(&bytes::from_i64(values), shape, DType::I64, device)
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        // Before the vector is made: a dry array may be larger than the machine's memory.
        if self.device().is_dry() {
            return Err(backend::no_values().into());
        }
        let source = self.contiguous()?;
        let mut bytes = vec![0; self.numel() * self.dtype.size()];
        self.device().backend().download(source.span(), &mut bytes)?;
        Ok(bytes)
    }

    pub fn to_f32(&self) -> Result<Vec<f32>> {
        self.expect_float("the tensor")?;
        let bytes = self.to_bytes()?;
        Ok(if self.dtype == DType::BF16 {
            bytes::bf16_to_f32(&bytes)
        } else {
            bytes::to_f32(&bytes)
        })
    }

    pub fn to_i64(&self) -> Result<Vec<i64>> {
        self.expect(DType::I64, "the tensor")?;
        Ok(bytes::to_i64(&self.to_bytes()?))
    }

    /// A contiguous copy on any device.
    pub fn to_device(&self, device: &Device) -> Result<Self> {
        let out = Self::empty(self.shape(), self.dtype, device)?;
        out.copy_from(self)?;
        Ok(out)
    }

    /// A contiguous copy in a buffer of its own.
    pub fn copy(&self) -> Result<Self> {
        self.to_device(self.device())
    }

    /// Overwrites this array with another of its shape, from another buffer. Only floats may differ
    /// in type.
    pub fn copy_from(&self, source: &Self) -> Result<()> {
        if source.device() != self.device() {
            let source = source.to_dtype(self.dtype)?;
            if !self.layout.is_contiguous() {
                return self.copy_from(&source.to_device(self.device())?);
            }
            cost::note_traffic(self.numel() * self.dtype.size());
            // Straight into place: loading from the host takes no second buffer on the device.
            if !self.device().is_dry() {
                return self.upload(&source.to_bytes()?);
            }
            // There are no values to move, but the bytes are counted as if there were.
            self.inherit_index_bounds(&source.contiguous()?);
            return Ok(());
        }
        if self.dtype != DType::I64 {
            return self.assign(MapOp::Copy, [source]);
        }
        self.inherit_index_bounds(source);
        for half in 0..2 {
            let inputs = &[source.half(half)];
            self.run(kernels::Map { formula: MapOp::Copy.into(), out: self.half(half), inputs })?;
        }
        Ok(())
    }

    /// Sets every element of an `i64` array.
    pub fn fill_i64(&self, value: i64) -> Result<()> {
        if self.is_whole() {
            self.buffer.index_bounds.set((value, value));
        }
        self.widen_index_bounds((value, value));
        for (half, bits) in [value as u32, (value >> 32) as u32].into_iter().enumerate() {
            let formula = Formula::fill(f32::from_bits(bits));
            self.run(kernels::Map { formula, out: self.half(half), inputs: &[] })?;
        }
        Ok(())
    }

    /// Adds one to a counter, without waiting for the GPU when its value is known.
    pub fn increment(&self) -> Result<()> {
        let value = match self.buffer.index_bounds.get() {
            (lowest, highest) if lowest == highest || self.device().is_dry() => highest,
            _ => self.to_i64()?[0],
        };
        self.fill_i64(value.saturating_add(1))
    }

    /// The low or the high 32 bits of each `i64`, which kernels move as they move an `f32`.
    fn half(&self, half: usize) -> View<'_> {
        let strides = self.layout.strides.map(|stride| stride * 2);
        let layout = Layout { strides, offset: self.layout.offset * 2 + half, ..self.layout };
        View { layout, span: self.view().span.of(Element::F32) }
    }

    /// Notes that this array's values come from `source`.
    pub fn inherit_index_bounds(&self, source: &Self) {
        self.widen_index_bounds(source.buffer.index_bounds.get());
    }

    /// Notes what a kernel may have written. A dry device has written nothing that could be wrong.
    pub fn note_index_range(&self, lowest: i64, highest: i64) {
        if !self.device().is_dry() {
            self.widen_index_bounds((lowest, highest));
        }
    }

    fn widen_index_bounds(&self, (low, high): (i64, i64)) {
        let (lowest, highest) = self.buffer.index_bounds.get();
        self.buffer.index_bounds.set((lowest.min(low), highest.max(high)));
    }

    /// Checks that these are indices below `limit`. `role` is what to call one in the error.
    pub fn check_indices(&self, limit: usize, role: &str) -> Result<()> {
        self.expect(DType::I64, role)?;
        let outside = |value: &i64| !(0..limit as i64).contains(value);
        let (lowest, highest) = self.buffer.index_bounds.get();
        if self.numel() == 0 || lowest > highest || !(outside(&lowest) || outside(&highest)) {
            return Ok(());
        }
        // The bounds are those of the whole buffer, and this view may leave the bad value out.
        let values = match (self.device().is_dry(), self.is_whole()) {
            (false, _) => self.to_i64()?,
            (true, true) => vec![lowest, highest],
            (true, false) => return Ok(()),
        };
        match values.into_iter().find(outside) {
            Some(value) => Err(invalid(format!("{role} is {value}, outside 0..{limit}"))),
            None => Ok(()),
        }
    }
}
