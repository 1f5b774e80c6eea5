//! Very long graphs, custom functions, and who holds what.

use crate::device;
use kindling::inspect::{self, Link};
use kindling::nn::{Linear, Module, Relu, Sequential};
use kindling::{Context, DType, Device, ErrorKind, Function, Generator, Result, Tensor, no_grad};

fn on_a_2_mib_stack(work: fn() -> Result<()>) {
    std::thread::Builder::new().stack_size(2 << 20).spawn(work).unwrap().join().unwrap().unwrap();
}

#[test]
fn cpu_only_a_million_nodes_go_through_backward_and_drop() {
    on_a_2_mib_stack(|| {
        let x = Tensor::full(&[], 1.0, &Device::cpu())?.requires_grad_(true)?;
        // `abs` saves its input, so each node holds the one before in two ways.
        let y = (0..1_000_000).try_fold(x.clone(), |y, _| y.abs())?;
        assert_eq!(inspect::census(&[]).roots[1].nodes, 1_000_001);
        y.backward_retain_graph()?;
        assert_eq!(x.grad().unwrap().item()?, 1.0);
        drop(y);
        assert_eq!((inspect::live_nodes(), x.device().memory_stats().requested), (0, 8));
        Ok(())
    });
}

/// Doubles its input, and keeps what it is told to.
#[derive(Default)]
struct Double {
    keep_input: bool,
    keep_output: bool,
    kept: Option<Tensor>,
}

impl Function for Double {
    fn forward(&mut self, ctx: &mut Context, inputs: &[&Tensor]) -> Result<Tensor> {
        let output = inputs[0].scale(2.0)?;
        ctx.save_for_backward("output", &output);
        self.kept =
            self.keep_input.then(|| inputs[0].clone()).or(self.keep_output.then(|| output.clone()));
        Ok(output)
    }

    fn backward(&self, ctx: &Context, grad: &Tensor) -> Result<Vec<Option<Tensor>>> {
        assert_eq!(ctx.saved("output")?.shape(), grad.shape());
        Ok(vec![Some(grad.scale(2.0)?)])
    }
}

#[test]
fn cpu_only_a_long_chain_of_functions_that_hold_their_inputs_drops() {
    on_a_2_mib_stack(|| {
        let x = Tensor::zeros(&[], &Device::dry())?.requires_grad_(true)?;
        drop(
            (0..100_000).try_fold(x, |y, _| {
                Double { keep_input: true, ..Double::default() }.apply(&[&y])
            })?,
        );
        assert_eq!(inspect::live_nodes(), 0);
        Ok(())
    });
}

#[test]
fn a_saved_output_is_no_cycle_and_a_stored_one_is() -> Result<()> {
    let device = device();
    let x = Tensor::zeros(&[100], &device)?.requires_grad_(true)?;
    let loss = Double::default().apply(&[&x])?.sum()?;
    assert_eq!(device.memory_stats().requested, 804);
    loss.backward()?;
    assert_eq!(
        (x.grad().unwrap().to_vec()?, device.memory_stats().requested),
        (vec![2.0; 100], 804)
    );
    assert_eq!(loss.backward().unwrap_err().kind(), ErrorKind::GraphFreed);
    drop(loss);

    Double { keep_output: true, ..Double::default() }.apply(&[&x])?.sum()?.backward()?;
    drop(x);
    assert_eq!(device.memory_stats().requested, 1200);
    let cycles = inspect::break_cycles();
    assert!(
        cycles.len() == 1 && cycles[0].held_its_owner && cycles[0].type_name.ends_with("Double")
    );
    assert_eq!(device.memory_stats().requested, 0);
    Ok(())
}

#[test]
fn a_function_that_returns_the_wrong_gradient_is_named() -> Result<()> {
    struct Shrink;
    impl Function for Shrink {
        fn forward(&mut self, _: &mut Context, inputs: &[&Tensor]) -> Result<Tensor> {
            inputs[0].sum()
        }
        fn backward(&self, _: &Context, grad: &Tensor) -> Result<Vec<Option<Tensor>>> {
            Ok(vec![Some(grad.clone())])
        }
    }
    let x = Tensor::zeros(&[3], &device())?.requires_grad_(true)?;
    let message = Shrink.apply(&[&x])?.backward().unwrap_err().to_string();
    assert!(
        message.starts_with("Shrink: backward returned Tensor([]") && message.contains("[3]"),
        "{message}"
    );
    Ok(())
}

#[test]
fn a_view_keeps_its_graph_even_under_no_grad_and_a_copy_does_not() -> Result<()> {
    let device = device();
    let w = Tensor::zeros(&[100], &device)?.requires_grad_(true)?;
    let y = w.exp()?.scale(2.0)?;
    let _guard = no_grad();
    let view = y.narrow(0, 0, 1)?;
    drop(y);
    assert_eq!(device.memory_stats().requested, 1200);
    let _copy = view.copy()?;
    drop(view);
    assert_eq!(device.memory_stats().requested, 404);
    Ok(())
}

#[test]
fn lines_are_the_users_own_through_layers_and_trait_objects() -> Result<()> {
    let device = device();
    let rng = Generator::new(0, &device);
    let inner = Sequential::new().push(Linear::new(2, 2, &rng)?).push(Relu);
    let model = Sequential::new().push(inner).push(Linear::new(2, 2, &rng)?);
    let x = rng.normal(&[1, 2])?;
    let (_kept, line) = (model.layers()[0].forward(&model.forward(&x)?)?, line!());
    let census = inspect::census(&[device]);
    let saved = census.holds[0]
        .values()
        .filter_map(|hold| if let Link::Saved { by, .. } = hold.link { Some(by) } else { None });
    assert_eq!(
        saved.map(|by| (by.site.file(), by.site.line())).collect::<Vec<_>>(),
        [(file!(), line); 2]
    );
    assert!(census.roots.iter().all(|root| root.origin.site.file() == file!()));
    Ok(())
}

#[test]
fn an_op_that_is_made_of_others_gives_its_own_name_to_its_result() -> Result<()> {
    let device = device();
    let rng = Generator::new(0, &device);
    let zeros = |shape: &[usize]| Tensor::zeros(shape, &device);
    let _results = [
        zeros(&[2, 2, 3, 4])?.matmul(&zeros(&[2, 2, 4, 3])?)?,
        zeros(&[2, 3, 4])?.matmul(&zeros(&[4, 3])?)?,
        zeros(&[3, 4])?.matmul(&zeros(&[4])?)?,
        zeros(&[3, 4])?.to_dtype(DType::BF16)?.rms_norm(&zeros(&[4])?, 1e-6)?,
        zeros(&[3, 4])?.dropout(1.0, &rng)?,
    ];
    let mut ops = Vec::from_iter(inspect::census(&[]).roots.iter().map(|root| root.origin.op));
    ops.sort();
    assert_eq!(ops, ["dropout", "matmul", "matmul", "matmul", "rms_norm"]);
    Ok(())
}
