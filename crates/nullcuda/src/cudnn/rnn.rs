//! Recurrent networks: where their weights lie in one flat buffer, and what else they ask for.

use super::tensor::{DataType, Tensor, read_sizes};
use super::{Need, note_workspace};
use crate::card::Card;
use crate::no_ops::succeed;
use crate::{Out, SUCCESS, Status, answer};
use std::ffi::c_int;

// From `cudnnRNNMode_t`. The others are plain RNNs.
const LSTM: c_int = 2;
const GRU: c_int = 3;
/// A flag of `cudnnSetRNNDescriptor_v8`.
const PADDED: c_int = 1;

const ALIGNMENT: usize = 256;
/// Each cell may run on a stream of its own, and so has one.
const CUBLAS_WORKSPACE: usize = 8 << 20;
/// In one direction, it works out the input's share of the gates for so many steps at a time.
const STEPS_AT_ONCE: usize = 256;
/// An assumption: a generator's state of 48 bytes for each of 1,024 threads.
const RANDOM_STATE_PER_MULTIPROCESSOR: usize = 48 * 1024;

#[derive(Default)]
struct Dropout {
    probability: f32,
}

#[derive(Default)]
struct Rnn {
    cell: c_int,
    data_type: DataType,
    inputs: usize,
    hidden: usize,
    /// The width of what a layer puts out, which is less than `hidden` if it has a projection.
    outputs: usize,
    layers: usize,
    directions: usize,
    has_dropout: bool,
    is_packed: bool,
}

#[derive(Default)]
struct Sequences {
    batch: usize,
    /// The sum of their lengths.
    tokens: usize,
}

impl Rnn {
    fn gates(&self) -> usize {
        match self.cell {
            LSTM => 4,
            GRU => 3,
            _ => 1,
        }
    }

    fn has_projection(&self) -> bool {
        self.outputs != self.hidden
    }

    /// Each direction of each layer has weights of its own.
    fn cells(&self) -> usize {
        self.layers * self.directions
    }

    /// A cell's: each gate's for the input, each gate's for the state, and then any projection.
    fn matrices(&self, cell: usize) -> Vec<[usize; 2]> {
        let is_first = cell < self.directions;
        let inputs = if is_first { self.inputs } else { self.outputs * self.directions };
        let mut shapes = vec![[self.hidden, inputs]; self.gates()];
        shapes.extend(vec![[self.hidden, self.outputs]; self.gates()]);
        if self.has_projection() {
            shapes.push([self.outputs, self.hidden]);
        }
        shapes
    }

    /// In elements. The matrices of all cells come first in the flat buffer.
    fn matrix_offset(&self, cell: usize, index: usize) -> usize {
        let earlier_cells = (0..cell).flat_map(|earlier| self.matrices(earlier));
        let earlier = earlier_cells.chain(self.matrices(cell).into_iter().take(index));
        earlier.map(|[rows, columns]| rows * columns).sum()
    }

    /// The biases follow: two for each gate, even if the module has none.
    fn bias_offset(&self, cell: usize, index: usize) -> usize {
        self.matrix_offset(self.cells(), 0) + (cell * 2 * self.gates() + index) * self.hidden
    }

    fn weight_bytes(&self) -> usize {
        self.bias_offset(self.cells(), 0) * self.data_type.bytes()
    }

    /// What forward leaves for backward: each cell's gates and states, at every token.
    fn reserve(&self, sequences: &Sequences) -> usize {
        let per_cell = match self.cell {
            LSTM if self.has_projection() => 7 * self.hidden + self.outputs,
            LSTM => 6 * self.hidden,
            GRU => 7 * self.hidden,
            _ => 2 * self.hidden,
        };
        // The last layer's states are the output, which autograd saves by itself.
        let per_token = self.cells() * per_cell - self.directions * self.hidden;
        // Dropout keeps a bit for each input of each cell above the first layer.
        let masked_cells = if self.has_dropout { self.cells() - self.directions } else { 0 };
        let mask_bits = sequences.tokens * masked_cells * self.directions * self.hidden;
        sequences.tokens * per_token * self.data_type.bytes() + mask_bits / 8 + ALIGNMENT
    }

    /// In training, forward and backward each ask for the larger of their two needs.
    fn workspace(&self, sequences: &Sequences, is_training: bool) -> usize {
        let backward = if is_training { self.backward_elements(sequences) } else { 0 };
        let elements = self.forward_elements(sequences).max(backward);
        self.cells() * CUBLAS_WORKSPACE + self.weight_bytes() + elements * self.data_type.bytes()
    }

    /// Unless the sequences are packed already, it packs a copy of the input and of the output.
    fn packed_elements(&self, sequences: &Sequences) -> usize {
        let width = self.inputs + self.directions * self.outputs;
        if self.is_packed { 0 } else { sequences.tokens * width }
    }

    fn forward_elements(&self, sequences: &Sequences) -> usize {
        let vectors = if self.directions == 2 {
            // Both directions' gates and states, for the whole length.
            sequences.tokens * 2 * (self.gates() + 2)
        } else {
            let at_once = sequences.tokens.min(STEPS_AT_ONCE * sequences.batch);
            at_once * self.gates() + if self.has_dropout { sequences.tokens } else { 0 }
        };
        let states = sequences.batch * self.cells() * (2 * self.gates() + self.directions);
        let projected = if self.has_projection() { self.directions * self.outputs } else { 0 };
        let copies = self.packed_elements(sequences) + sequences.tokens * projected;
        copies + (vectors + states) * self.hidden
    }

    /// The packed copies and their gradients, and the gradients that pass between layers.
    fn backward_elements(&self, sequences: &Sequences) -> usize {
        let widest = self.inputs.max(self.hidden);
        let per_token = match (self.directions, self.layers) {
            (1, 1) => widest + self.hidden,
            (1, _) => widest,
            (_, 1) => 4 * widest + 2 * self.hidden,
            _ => 4 * widest + 4 * self.hidden,
        };
        let states = sequences.batch * self.cells() * 5 * self.hidden;
        2 * self.packed_elements(sequences) + sequences.tokens * per_token + states
    }
}

descriptor!(Dropout: cudnnCreateDropoutDescriptor cudnnDestroyDropoutDescriptor);
descriptor!(Rnn: cudnnCreateRNNDescriptor cudnnDestroyRNNDescriptor);
descriptor!(Sequences: cudnnCreateRNNDataDescriptor cudnnDestroyRNNDataDescriptor);
succeed! { cudnnRNNForward cudnnRNNBackwardData_v8 cudnnRNNBackwardWeights_v8 }

#[unsafe(no_mangle)]
extern "C" fn cudnnDropoutGetStatesSize(_handle: usize, bytes: Out<'_, usize>) -> Status {
    answer(bytes, Card::get().multiprocessors as usize * RANDOM_STATE_PER_MULTIPROCESSOR)
}

#[unsafe(no_mangle)]
extern "C" fn cudnnSetDropoutDescriptor(
    dropout: &mut Dropout,
    _handle: usize,
    probability: f32,
) -> Status {
    dropout.probability = probability;
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn cudnnRestoreDropoutDescriptor(
    dropout: &mut Dropout,
    handle: usize,
    probability: f32,
) -> Status {
    cudnnSetDropoutDescriptor(dropout, handle, probability)
}

#[unsafe(no_mangle)]
extern "C" fn cudnnSetRNNDescriptor_v8(
    rnn: &mut Rnn,
    _algorithm: c_int,
    cell: c_int,
    _biases: c_int,
    is_bidirectional: c_int,
    _input_mode: c_int,
    data_type: DataType,
    _precision: DataType,
    _math: c_int,
    inputs: c_int,
    hidden: c_int,
    outputs: c_int,
    layers: c_int,
    dropout: Option<&Dropout>,
    flags: c_int,
) -> Status {
    *rnn = Rnn {
        cell,
        data_type,
        inputs: inputs as usize,
        hidden: hidden as usize,
        outputs: outputs as usize,
        layers: layers as usize,
        directions: 1 + is_bidirectional as usize,
        has_dropout: dropout.is_some_and(|dropout| dropout.probability > 0.0),
        is_packed: flags & PADDED == 0,
    };
    SUCCESS
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cudnnSetRNNDataDescriptor(
    sequences: &mut Sequences,
    _data_type: DataType,
    _layout: c_int,
    _longest: c_int,
    batch: c_int,
    _width: c_int,
    lengths: *const c_int,
) -> Status {
    // SAFETY: there is one for each sequence.
    let tokens = unsafe { read_sizes(lengths, batch) }.iter().sum();
    *sequences = Sequences { batch: batch as usize, tokens };
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn cudnnGetRNNWeightSpaceSize(
    _handle: usize,
    rnn: &Rnn,
    bytes: Out<'_, usize>,
) -> Status {
    answer(bytes, rnn.weight_bytes())
}

#[unsafe(no_mangle)]
extern "C" fn cudnnGetRNNWeightParams(
    _handle: usize,
    rnn: &Rnn,
    cell: c_int,
    _bytes: usize,
    buffer: usize,
    index: c_int,
    matrix: Option<&mut Tensor>,
    matrix_address: Option<Out<'_, usize>>,
    bias: Option<&mut Tensor>,
    bias_address: Option<Out<'_, usize>>,
) -> Status {
    let (cell, index) = (cell as usize, index as usize);
    let [rows, columns] = rnn.matrices(cell)[index];
    if let (Some(matrix), Some(address)) = (matrix, matrix_address) {
        *matrix = Tensor::contiguous(rnn.data_type, &[1, rows, columns]);
        address.write(buffer + rnn.matrix_offset(cell, index) * rnn.data_type.bytes());
    }
    if let (Some(bias), Some(address)) = (bias, bias_address) {
        *bias = Tensor::contiguous(rnn.data_type, &[1, rows, 1]);
        address.write(buffer + rnn.bias_offset(cell, index) * rnn.data_type.bytes());
    }
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn cudnnGetRNNTempSpaceSizes(
    _handle: usize,
    rnn: &Rnn,
    is_training: c_int,
    sequences: &Sequences,
    workspace: Option<Out<'_, usize>>,
    reserve: Option<Out<'_, usize>>,
) -> Status {
    let is_training = is_training != 0;
    let bytes = rnn.workspace(sequences, is_training);
    if let Some(workspace) = workspace {
        workspace.write(bytes);
    }
    if let Some(reserve) = reserve {
        reserve.write(if is_training { rnn.reserve(sequences) } else { 0 });
    }
    note_workspace(Need::Required, bytes)
}
