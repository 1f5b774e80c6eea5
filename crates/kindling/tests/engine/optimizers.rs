//! AdamW's three ways to update, and clipping.

use crate::{assert_close, device, strict_device};
use kindling::optim::{Adam, Implementation, Optimizer, ParameterGroup, Rule, clip_grad_norm};
use kindling::{DType, Device, ErrorKind, Result, Tensor};

const WAYS: [Implementation; 3] =
    [Implementation::Foreach, Implementation::PerParameter, Implementation::Fused];

fn rule(mut adam: Adam, implementation: Implementation) -> Rule {
    adam.implementation = implementation;
    Rule::Adam(adam)
}

fn with_a_gradient_of_ones(count: usize, device: &Device) -> Result<Tensor> {
    let weight = Tensor::zeros(&[count], device)?.requires_grad_(true)?;
    weight.sum()?.backward()?;
    Ok(weight)
}

/// The expected values are those of PyTorch's CPU.
#[test]
fn all_three_ways_give_pytorchs_numbers() -> Result<()> {
    let device = strict_device();
    for (decoupled, expected) in [(true, [0.571_879, -1.456_036]), (false, [0.699_774, -1.701_626])]
    {
        for (way, (dtype, tolerance)) in
            WAYS.into_iter().flat_map(|way| [(way, (DType::F32, 1e-6)), (way, (DType::BF16, 0.01))])
        {
            let mut adam = Adam::adamw();
            adam.weight_decay = 0.5;
            adam.decoupled_weight_decay = decoupled;
            let weight = Tensor::from_slice(&[1.0, -2.0], &[2], &device)?
                .to_dtype(dtype)?
                .requires_grad_(true)?;
            let optimizer = Optimizer::new(vec![weight.clone()], 0.1, rule(adam, way))?;
            for _ in 0..3 {
                optimizer.zero_grad();
                weight.sin()?.sum()?.backward()?;
                optimizer.step()?;
            }
            assert_close(&weight.to_vec()?, &expected, tolerance, &format!("{way:?} in {dtype}"));
        }
    }
    Ok(())
}

/// With a steady gradient, each of a parameter's own updates moves it by the learning rate.
#[test]
fn a_parameter_that_joins_late_counts_its_own_updates() -> Result<()> {
    let device = strict_device();
    for way in WAYS {
        let new_weight = || Tensor::zeros(&[1], &device)?.requires_grad_(true);
        let weights = [new_weight()?, new_weight()?, new_weight()?];
        let optimizer = Optimizer::new(weights.to_vec(), 0.1, rule(Adam::default(), way))?;
        for used in [&[0, 2][..], &[0, 2], &[0, 1, 2]] {
            optimizer.zero_grad();
            used.iter().try_for_each(|&index| weights[index].sum()?.backward())?;
            optimizer.step()?;
        }
        let values = [weights[0].item()?, weights[1].item()?, weights[2].item()?];
        assert_close(&values, &[-0.3, -0.1, -0.3], 1e-6, &format!("{way:?}"));
    }
    Ok(())
}

#[test]
fn each_way_has_its_own_temporaries() -> Result<()> {
    for (way, temporaries) in WAYS.into_iter().zip([100 + 10 + 300 + 1000, 300 + 2 * 1000, 0]) {
        let device = device();
        let weights =
            [100, 10, 300, 1000].map(|count| with_a_gradient_of_ones(count, &device).unwrap());
        let optimizer = Optimizer::new(weights.to_vec(), 0.1, rule(Adam::adamw(), way))?;
        optimizer.step()?;
        let stats = device.memory_stats();
        assert_eq!(stats.peak_requested - stats.requested, 4 * temporaries, "{way:?}");
    }
    Ok(())
}

#[test]
fn with_no_room_for_a_later_groups_temporaries_nothing_is_updated() -> Result<()> {
    let device = device();
    let weights = [1, 3 << 20].map(|count| with_a_gradient_of_ones(count, &device).unwrap());
    // The large weight, its gradient and its two moments fit, and its denominator does not.
    device.set_capacity(51 << 20);
    let group = |weight: &Tensor| {
        ParameterGroup::new(vec![weight.clone()], 0.5, Rule::Adam(Adam::default()))
    };
    let optimizer = Optimizer::with_groups(weights.iter().map(group).collect())?;
    let error = optimizer.step().unwrap_err();
    assert_eq!((error.kind(), error.origin().op), (ErrorKind::OutOfMemory, "step"));
    assert_eq!(weights[0].item()?, 0.0);
    device.set_capacity(100 << 20);
    optimizer.step()?;
    assert_close(&weights[0].to_vec()?, &[-0.5], 1e-6, "the first update");
    Ok(())
}

#[test]
fn clipping_takes_all_gradients_as_one_vector_and_only_ever_shrinks_them() -> Result<()> {
    let device = strict_device();
    let unused = Tensor::zeros(&[5], &device)?.requires_grad_(true)?;
    let weights = [
        with_a_gradient_of_ones(9, &device)?,
        unused,
        with_a_gradient_of_ones(16, &device.sibling())?,
    ];
    for (limit, norm, element) in [(10.0, 5.0, 1.0), (1.0, 5.0, 0.2), (2.0, 1.0, 0.2)] {
        assert_close(&clip_grad_norm(&weights, limit)?.to_vec()?, &[norm], 1e-5, "the norm");
        assert_close(&weights[2].grad().unwrap().to_vec()?, &[element; 16], 1e-5, "the gradient");
    }
    Ok(())
}
