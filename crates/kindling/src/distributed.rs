//! Collectives: the ways in which devices share tensors, as in `torch.distributed`.
//!
//! PyTorch runs one process for each GPU, a *rank*, and each calls a collective with its own tensor.
//! Here one thread plays all the ranks, so a collective takes a slice with one tensor for each.
//!
//! | with `n` ranks, and `S` bytes in the whole tensor | each rank ends with | traffic |
//! |---|---|---|
//! | [`broadcast`] | a copy of one rank's tensor | `(n - 1) S` |
//! | [`all_reduce`] | the sum of all ranks' tensors | `2 (n - 1) S` |
//! | [`all_gather`] | all ranks' shards, joined | `(n - 1) S` |
//! | [`reduce_scatter`] | its own shard of the sum | `(n - 1) S` |
//! | [`send`], [`recv_`] | (one rank gets another's tensor) | `S` |
//!
//! The traffic is that of all ranks together, as in NCCL's rings. The first four have gradients, like
//! those of `torch.distributed.nn.functional`, and save nothing. Those whose names end in `_` work in
//! place, take no memory and are never recorded.
//!
//! ```
//! # use kindling::{distributed::*, *};
//! let first = Device::cpu();
//! let second = first.sibling();
//! let gradients = [Tensor::full(&[4], 1.0, &first)?, Tensor::full(&[4], 2.0, &second)?];
//! let shards = reduce_scatter(&gradients, 0)?;
//! assert_eq!((shards[1].to_vec()?, shards[1].device()), (vec![3.0; 2], &second));
//! assert_eq!(all_gather(&shards, 0)?[0].to_vec()?, [3.0; 4]);
//! # Ok::<(), Error>(())
//! ```

use crate::array::Array;
use crate::autograd::{Backward, Grads, Node, Saver, is_grad_enabled, tape};
use crate::device::Device;
use crate::error::{Result, require};
use crate::tensor::Tensor;
use crate::{cost, origin};
use std::rc::Rc;

/// The tensor on each of these devices. Where it is already, it is not copied.
#[track_caller]
pub fn broadcast(tensor: &Tensor, devices: &[Device]) -> Result<Vec<Tensor>> {
    origin::begin("broadcast");
    devices.iter().map(|device| tensor.moved("broadcast", device)).collect()
}

/// The sum of the tensors, on the device of each.
#[track_caller]
pub fn all_reduce(tensors: &[Tensor]) -> Result<Vec<Tensor>> {
    begin("all_reduce", tensors)?;
    let sum = reduce(tensors, tensors[0].device())?;
    tensors.iter().map(|tensor| sum.moved("all_reduce", tensor.device())).collect()
}

/// The shards joined along `dim`, on the device of each.
#[track_caller]
pub fn all_gather(shards: &[Tensor], dim: usize) -> Result<Vec<Tensor>> {
    begin("all_gather", shards)?;
    let first = shards[0].array();
    first.check_dim(dim)?;
    let mut shape = first.shape().to_vec();
    shape[dim] *= shards.len();
    let on_one = |own: &Tensor| {
        let whole = Array::empty(&shape, first.dtype, own.device())?;
        gather_into(&whole, shards, dim)?;
        Ok(record(Gather { dim, devices: devices_of(shards) }, shards, whole))
    };
    shards.iter().map(on_one).collect()
}

/// The sum of the tensors, cut along `dim` into one equal shard for the device of each.
#[track_caller]
pub fn reduce_scatter(tensors: &[Tensor], dim: usize) -> Result<Vec<Tensor>> {
    let call = begin("reduce_scatter", tensors)?;
    tensors[0].array().check_dim(dim)?;
    let (size, ranks) = (tensors[0].shape()[dim], tensors.len());
    require!(size % ranks == 0, "{size} cannot be shared equally among {ranks} ranks; pad it");
    let length = size / ranks;
    let on_one = |(rank, own): (usize, &Tensor)| {
        let parts = tensors.iter().map(|tensor| tensor.narrow(dim, rank * length, length));
        let parts = parts.collect::<Result<Vec<_>>>()?;
        origin::resume(call);
        reduce(&parts, own.device())
    };
    tensors.iter().enumerate().map(on_one).collect()
}

/// A new tensor on `to` with these values. As in PyTorch, no gradient comes back by itself: a pipeline
/// sends it, and passes it to [`backward_with`](Tensor::backward_with).
#[track_caller]
pub fn send(tensor: &Tensor, to: &Device) -> Result<Tensor> {
    origin::begin("send");
    tape::refuse()?;
    Ok(Tensor::from_array(tensor.array().to_device(to)?))
}

/// Receives `sent` into a buffer that its rank has already.
#[track_caller]
pub fn recv_(buffer: &Tensor, sent: &Tensor) -> Result<()> {
    begin("recv_", &[buffer.clone(), sent.clone()])?;
    overwrite(buffer, sent.array())
}

/// Overwrites every tensor with that of the rank `root`.
#[track_caller]
pub fn broadcast_(tensors: &[Tensor], root: usize) -> Result<()> {
    begin("broadcast_", tensors)?;
    require!(root < tensors.len(), "there is no rank {root} among {}", tensors.len());
    let mut others = tensors.iter().enumerate().filter(|(rank, _)| *rank != root);
    others.try_for_each(|(_, tensor)| overwrite(tensor, tensors[root].array()))
}

/// Overwrites every tensor with the sum of all.
#[track_caller]
pub fn all_reduce_(tensors: &[Tensor]) -> Result<()> {
    begin("all_reduce_", tensors)?;
    sum_into(tensors[0].array(), tensors)?;
    tensors[0].array().mark_changed();
    tensors[1..].iter().try_for_each(|tensor| overwrite(tensor, tensors[0].array()))
}

/// Overwrites each of `wholes` with the shards, joined along their first dimension. A rank's shard may
/// be a view of its own part of its whole.
#[track_caller]
pub fn all_gather_(wholes: &[Tensor], shards: &[Tensor]) -> Result<()> {
    begin("all_gather_", wholes)?;
    begin("all_gather_", shards)?;
    let (whole, shard) = (wholes[0].array(), shards[0].array());
    shard.check_dim(0)?;
    let joined = [&[shard.shape()[0] * shards.len()], &shard.shape()[1..]].concat();
    require!(
        devices_of(wholes) == devices_of(shards)
            && whole.shape() == joined
            && whole.dtype == shard.dtype,
        "{} shards like {:?} do not fill {} tensors like {:?}, rank by rank",
        shards.len(),
        shards[0],
        wholes.len(),
        wholes[0]
    );
    for whole in wholes {
        gather_into(whole.array(), shards, 0)?;
        whole.array().mark_changed();
    }
    Ok(())
}

/// Where NCCL would hang or mix up bytes, this is an error.
#[track_caller]
fn begin(name: &'static str, tensors: &[Tensor]) -> Result<origin::Origin> {
    let call = origin::begin(name);
    tape::refuse()?;
    require!(!tensors.is_empty(), "there must be a tensor for each rank, and there is none");
    for (rank, tensor) in tensors.iter().enumerate() {
        let first = &tensors[0];
        require!(
            tensor.shape() == first.shape() && tensor.dtype() == first.dtype(),
            "the ranks must agree on the shape and the type, but they have {first:?} and {tensor:?}"
        );
        let is_alone = tensors[..rank].iter().all(|earlier| earlier.device() != tensor.device());
        require!(
            is_alone,
            "each rank needs a device of its own, and two are on {}",
            tensor.device()
        );
    }
    Ok(call)
}

fn devices_of(tensors: &[Tensor]) -> Vec<Device> {
    tensors.iter().map(|tensor| tensor.device().clone()).collect()
}

fn overwrite(tensor: &Tensor, source: &Array) -> Result<()> {
    tensor.array().mark_changed();
    tensor.array().copy_from(source)
}

fn gather_into(whole: &Array, shards: &[Tensor], dim: usize) -> Result<()> {
    for (rank, shard) in shards.iter().map(Tensor::array).enumerate() {
        let length = shard.shape()[dim];
        let place = whole.narrow(dim, rank * length, length);
        if shard.shares_buffer(whole) {
            let is_in_place = shard.layout.offset == place.layout.offset;
            require!(is_in_place, "the shard of rank {rank} is a view of another rank's part");
        } else {
            place.copy_from(shard)?;
        }
    }
    Ok(())
}

/// NCCL adds up in buffers of its own, which no allocator counts. So does this.
fn sum_into(out: &Array, parts: &[Tensor]) -> Result<()> {
    out.expect_float("a tensor that is summed")?;
    cost::note_traffic((parts.len() - 1) * out.numel() * out.dtype.size());
    cost::uncounted(|| {
        let buffers = out.device().scratch();
        buffers.set_caching(false);
        let sum = parts[0].array().to_device(&buffers)?;
        for part in &parts[1..] {
            sum.add_(&part.array().to_device(&buffers)?)?;
        }
        out.copy_from(&sum)
    })
}

/// The sum on one device.
fn reduce(parts: &[Tensor], to: &Device) -> Result<Tensor> {
    let sum = Array::empty(parts[0].shape(), parts[0].dtype(), to)?;
    sum_into(&sum, parts)?;
    Ok(record(Reduce { devices: devices_of(parts) }, parts, sum))
}

/// Gives the output a node. An ordinary op's inputs must all be on one device.
fn record(op: impl Backward + 'static, inputs: &[Tensor], output: Array) -> Tensor {
    let output = Tensor::from_array(output);
    let recording = is_grad_enabled() && inputs.iter().any(Tensor::requires_grad);
    Saver::new(&Vec::from_iter(inputs), recording).attach(Rc::new(op), &output);
    output
}

fn on(device: &Device, grad: Array) -> Result<Array> {
    if grad.device() == device { Ok(grad) } else { grad.to_device(device) }
}

/// The gradient of a sum is a broadcast.
struct Reduce {
    devices: Vec<Device>,
}

impl Backward for Reduce {
    fn backward(&self, grad: Array, node: &Node) -> Result<Grads> {
        let to_rank =
            |(rank, device)| node.needs(rank).then(|| on(device, grad.clone())).transpose();
        self.devices.iter().enumerate().map(to_rank).collect()
    }
}

/// Each rank's copy sends a shard of its gradient to each rank. Together, that is a reduce-scatter.
struct Gather {
    dim: usize,
    devices: Vec<Device>,
}

impl Backward for Gather {
    fn backward(&self, grad: Array, node: &Node) -> Result<Grads> {
        let length = node.shape(0)[self.dim];
        let to_rank = |(rank, device)| {
            // A copy for this rank too: a view would keep the whole gradient.
            let shard = grad.narrow(self.dim, rank * length, length);
            node.needs(rank).then(|| shard.to_device(device)).transpose()
        };
        self.devices.iter().enumerate().map(to_rank).collect()
    }
}
