//! The memory of a GPT-2 of any size, on the `dry` device. The book's calculator is tested against it.
//!
//! `transformer_memory LAYERS WIDTH HEADS VOCABULARY CONTEXT BATCH [WORD...]`
//!
//! The words are `autocast`, `scores`, `checkpoint`, `offload` (with `checkpoint`), `accumulate` and `fused`.
//!
//! It prints requested bytes, without the workspace: the weights, what forward saves, and the peak.
//! Then it prints a step's multiplications, products and traffic, and the host's peak.

mod gpt2;

use gpt2::{Gpt2, Layer};
use kindling::optim::{Adam, Implementation, Optimizer, Rule};
use kindling::{Device, Generator, Result, Tensor, autocast, checkpoint, inspect};

fn main() -> Result<()> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let has = |word: &str| arguments.iter().any(|argument| argument == word);
    let sizes = Vec::from_iter(arguments.iter().map_while(|argument| argument.parse().ok()));
    let [layers, width, heads, vocabulary, context, batch] = sizes[..] else {
        panic!("give the layers, width, heads, vocabulary, context and batch");
    };

    let device = Device::dry();
    device.set_capacity(1 << 50);
    let in_use = || device.memory_stats().requested - device.memory_stats().workspace;
    let rng = Generator::new(0, &device);
    let mut model = Gpt2::new(width, heads, vocabulary);
    if has("scores") {
        model = model.with_scores(context, &device)?;
    }
    let weights_of = |layer| {
        let weight = |shape: &Vec<usize>| Tensor::zeros(shape, &device)?.requires_grad_(true);
        model.shapes(layer).iter().map(weight).collect::<Result<Vec<_>>>()
    };
    let before = in_use();
    let words = weights_of(Layer::Embedding)?;
    let blocks = (0..layers).map(|_| weights_of(Layer::Block)).collect::<Result<Vec<_>>>()?;
    let head = weights_of(Layer::Head)?;
    let weights = in_use() - before;

    let parameters = [words.clone(), head.clone(), blocks.concat()].concat();
    let mut adamw = Adam::adamw();
    if has("fused") {
        adamw.implementation = Implementation::Fused;
    }
    let optimizer = Optimizer::new(parameters, 1e-4, Rule::Adam(adamw))?;
    let parts = if has("accumulate") { 4 } else { 1 };
    let tokens = rng.indices(&[batch / parts, context], vocabulary)?;
    // The real host would need real values, so another dry device stands in for it.
    let host = device.sibling();
    host.set_capacity(1 << 50);
    let shelf = if has("offload") { &host } else { &device };
    let forward = || {
        let _guard = has("autocast").then(autocast);
        let mut x = tokens.embedding(&words[0])?;
        for block in &blocks {
            let (model, block, device) = (model.clone(), block.clone(), device.clone());
            x = match has("checkpoint") {
                true => checkpoint(
                    move |x| model.block(&block, &x.to_device(&device)?),
                    &x.to_device(shelf)?,
                )?,
                false => model.block(&block, &x)?,
            };
        }
        model.loss(&head, &x, &tokens)
    };

    // The optimizer's state is there from the second step on.
    let mut saved = 0;
    for _ in 0..2 {
        optimizer.zero_grad();
        inspect::take_costs();
        for _ in 0..parts {
            let before = in_use();
            let loss = forward()?;
            saved = in_use() - before;
            loss.backward()?;
        }
        optimizer.step()?;
    }
    let peak = device.memory_stats().peak_requested - device.memory_stats().workspace;
    println!("{weights} {saved} {peak}");
    let costs = inspect::take_costs();
    let sum = |part: fn(&inspect::Cost) -> u64| costs.iter().map(|(_, it)| part(it)).sum::<u64>();
    let (multiplications, products) = (sum(|it| it.multiplications), sum(|it| it.products));
    let (traffic, on_the_host) = (sum(|it| it.traffic), host.memory_stats().peak_requested);
    println!("{multiplications} {products} {traffic} {on_the_host}");
    Ok(())
}
