//! The collectives' values, gradients, memory and traffic.

use crate::device;
use kindling::distributed::*;
use kindling::{Device, Result, Tensor, inspect};

fn three_like(first: Device) -> [Device; 3] {
    let (second, third) = (first.sibling(), first.sibling());
    [first, second, third]
}

/// Rank `r` has `[[r, r + 1, r + 2], [10 r, 10 r, 10 r]]`.
fn leaves(devices: &[Device]) -> Vec<Tensor> {
    let leaf = |(rank, device)| {
        let r = rank as f32;
        let values = [r, r + 1.0, r + 2.0, 10.0 * r, 10.0 * r, 10.0 * r];
        Tensor::from_slice(&values, &[2, 3], device)?.requires_grad_(true)
    };
    devices.iter().enumerate().map(leaf).collect::<Result<_>>().unwrap()
}

fn values(tensors: &[Tensor]) -> Vec<Vec<f32>> {
    tensors.iter().map(|tensor| tensor.to_vec().unwrap()).collect()
}

/// The leaves' gradients, where rank `r` weighs all its outputs by `r + 1`.
fn gradients(outputs: &[Tensor], leaves: &[Tensor]) -> Result<Vec<Vec<f32>>> {
    let mut total = Tensor::zeros(&[], outputs[0].device())?;
    for (rank, output) in outputs.iter().enumerate() {
        let loss = output.sum()?.scale(rank as f32 + 1.0)?;
        total = total.add(&loss.to_device(total.device())?)?;
    }
    total.backward()?;
    Ok(values(&Vec::from_iter(leaves.iter().filter_map(Tensor::grad))))
}

const SUM: [f32; 6] = [3.0, 6.0, 9.0, 30.0, 30.0, 30.0];

#[test]
fn each_collective_has_its_values_and_its_gradients() -> Result<()> {
    let devices = three_like(device());
    let x = leaves(&devices);
    let sums = all_reduce(&x)?;
    assert_eq!(values(&sums), [SUM; 3]);
    assert_eq!(gradients(&sums, &x)?, [[6.0; 6]; 3]);

    let x = leaves(&devices);
    let shards = reduce_scatter(&x, 1)?;
    assert_eq!(values(&shards), [[3.0, 30.0], [6.0, 30.0], [9.0, 30.0]]);
    assert_eq!(gradients(&shards, &x)?, [[1.0, 2.0, 3.0, 1.0, 2.0, 3.0]; 3]);

    let x = leaves(&devices);
    let wholes = all_gather(&x, 1)?;
    assert_eq!(wholes[2].to_vec()?[..9], [0.0, 1.0, 2.0, 1.0, 2.0, 3.0, 2.0, 3.0, 4.0]);
    assert_eq!(gradients(&wholes, &x)?, [[6.0; 6]; 3]);

    let x = leaves(&devices);
    let copies = broadcast(&x[1], &devices)?;
    assert_eq!(gradients(&copies, &x)?, [[6.0; 6]]);
    for outputs in [sums, shards, wholes, copies] {
        assert!(outputs.iter().map(Tensor::device).eq(&devices));
    }

    let sent = send(&x[1], &devices[0])?;
    assert!(!sent.requires_grad() && sent.to_vec()? == x[1].to_vec()?);
    Ok(())
}

#[test]
fn those_in_place_have_the_same_values_and_take_no_memory() -> Result<()> {
    let devices = three_like(device());
    let [sums, copies, wholes] = [(); 3].map(|()| leaves(&devices));
    let wholes = wholes.iter().map(|it| it.detach().reshape(&[6])).collect::<Result<Vec<_>>>()?;
    let own = |(rank, whole): (usize, &Tensor)| whole.narrow(0, 2 * rank, 2);
    let shards = wholes.iter().enumerate().map(own).collect::<Result<Vec<_>>>()?;

    all_reduce_(&sums)?;
    broadcast_(&copies, 2)?;
    recv_(&copies[0], &sums[1])?;
    all_gather_(&wholes, &shards)?;
    assert_eq!(values(&sums), [SUM; 3]);
    let of_the_last = [2.0, 3.0, 4.0, 20.0, 20.0, 20.0];
    assert_eq!(values(&copies), [SUM, of_the_last, of_the_last]);
    assert_eq!(values(&wholes), [[0.0, 1.0, 3.0, 10.0, 20.0, 20.0]; 3]);
    assert!(devices.iter().all(|it| it.memory_stats().peak_requested == 3 * 24));
    Ok(())
}

#[test]
fn traffic_and_memory_are_the_same_on_a_dry_device() -> Result<()> {
    type Collective = fn(&[Tensor]) -> Result<Vec<Tensor>>;
    // Each has a whole tensor of 24 bytes, but for the gather's 72.
    let cases: [(Collective, u64, usize); 4] = [
        (all_reduce, 4 * 24, 24),
        (|x| all_gather(x, 0), 2 * 72, 72),
        (
            |x| {
                reduce_scatter(&x.iter().map(|it| it.reshape(&[6])).collect::<Result<Vec<_>>>()?, 0)
            },
            2 * 24,
            8,
        ),
        (|x| broadcast(&x[0], &Vec::from_iter(x.iter().map(|it| it.device().clone()))), 2 * 24, 24),
    ];
    for (collective, traffic, bytes) in cases {
        for devices in [device(), Device::dry()].map(three_like) {
            let x = leaves(&devices);
            inspect::take_costs();
            collective(&x)?;
            let spent: u64 = inspect::take_costs().iter().map(|(_, cost)| cost.traffic).sum();
            assert_eq!((spent, devices[2].memory_stats().peak_requested), (traffic, 24 + bytes));
        }
    }
    Ok(())
}

#[test]
fn ranks_that_disagree_are_an_error_and_no_hang() -> Result<()> {
    let devices = three_like(device());
    let x = leaves(&devices);
    let other = Tensor::zeros(&[6], &devices[1])?;
    for (result, words) in [
        (all_reduce(&[x[0].clone(), other]), "must agree on the shape"),
        (all_gather(&[x[0].clone(), x[0].clone()], 0), "a device of its own"),
        (reduce_scatter(&x, 0), "2 cannot be shared equally among 3"),
        (all_reduce(&[]), "there is none"),
    ] {
        let error = result.unwrap_err().to_string();
        assert!(error.contains(words) && error.contains("collectives.rs"), "{error}");
    }
    Ok(())
}

#[test]
fn backward_adds_into_a_gradient_that_is_a_view_of_a_bucket() -> Result<()> {
    let device = device();
    let bucket = Tensor::full(&[4], 1.0, &device)?;
    let weight = Tensor::zeros(&[2], &device)?.requires_grad_(true)?;
    weight.set_grad(Some(&bucket.narrow(0, 2, 2)?))?;
    weight.sum()?.backward()?;
    bucket.add_(&bucket)?;
    assert_eq!(bucket.to_vec()?, [2.0, 2.0, 4.0, 4.0]);
    assert!(weight.set_grad(Some(&bucket)).is_err() && weight.add_(&weight).is_err());
    weight.set_grad(None)?;
    assert!(weight.grad().is_none());
    Ok(())
}
