//! The memory of a GPT-2 of any size, on the `dry` device. The book's calculator is tested against it.
//!
//! `transformer_memory LAYERS WIDTH HEADS VOCABULARY CONTEXT BATCH [WORD...]`
//!
//! The words are `autocast`, `scores`, `checkpoint`, `offload` (with `checkpoint`), `accumulate` and `fused`.
//!
//! It prints requested bytes, without the workspace: the weights, what forward saves, and the peak.
//! Then it prints a step's multiplications, products and traffic, and the host's peak.

use kindling::nn::{
    AttentionOptions, Embedding, Gelu, LayerNorm, Linear, Module, Parts, Sequential,
};
use kindling::optim::{Adam, Implementation, Optimizer, Rule};
use kindling::{Device, Generator, INFER, Result, Tensor, autocast, checkpoint, inspect};

#[derive(Clone)]
struct Block {
    projection: Sequential,
    output: Linear,
    mlp: Sequential,
    heads: usize,
    /// The places that attention may not see, if it is written out and not fused.
    future: Option<Tensor>,
}

impl Block {
    fn new(width: usize, heads: usize, future: Option<Tensor>, rng: &Generator) -> Result<Self> {
        let normed = || LayerNorm::new(width, rng.device()).map(|it| Sequential::new().push(it));
        let projection = normed()?.push(Linear::new(width, 3 * width, rng)?);
        let widened = normed()?.push(Linear::new(width, 4 * width, rng)?);
        let mlp = widened.push(Gelu).push(Linear::new(4 * width, width, rng)?);
        Ok(Self { projection, output: Linear::new(width, width, rng)?, mlp, heads, future })
    }

    fn attend(&self, x: &Tensor) -> Result<Tensor> {
        let (length, width) = (x.shape()[1], x.shape()[2]);
        let projected = self.projection.forward(x)?;
        let part = |index: usize| {
            let rows = projected.narrow(2, index * width, width)?;
            rows.reshape(&[INFER, length, self.heads, width / self.heads])?.transpose(1, 2)
        };
        let (q, k, v) = (part(0)?, part(1)?, part(2)?);
        let mixed = match &self.future {
            None => q.scaled_dot_product_attention(&k, &v, None, AttentionOptions::causal())?,
            Some(future) => {
                let mut scores = q.matmul(&k.transpose(2, 3)?)?;
                scores = scores.scale(1.0 / ((width / self.heads) as f32).sqrt())?;
                scores = scores.masked_fill(future, f32::NEG_INFINITY)?;
                scores = scores.softmax(3)?;
                scores.matmul(&v)?
            }
        };
        self.output.forward(&mixed.transpose(1, 2)?.reshape(x.shape())?)
    }
}

impl Module for Block {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        let x = x.add(&self.attend(x)?)?;
        x.add(&self.mlp.forward(&x)?)
    }

    fn parts(&self) -> Parts<'_> {
        let parts = Parts::new().child("projection", &self.projection);
        parts.child("output", &self.output).child("mlp", &self.mlp)
    }
}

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
    let square = || Tensor::from_bools(&vec![true; context * context], &[context; 2], &device);
    let future = has("scores").then(|| square()?.tril(0)?.logical_not()).transpose()?;
    let before = in_use();
    let words = Embedding::new(vocabulary, width, &rng)?;
    let block = |_| Block::new(width, heads, future.clone(), &rng);
    let blocks = (0..layers).map(block).collect::<Result<Vec<_>>>()?;
    let head = Sequential::new().push(LayerNorm::new(width, &device)?);
    let head = head.push(Linear::new(width, vocabulary, &rng)?.without_bias());
    let weights = in_use() - before;

    let mut parameters = [words.parameters(), head.parameters()].concat();
    parameters.extend(blocks.iter().flat_map(Block::parameters));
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
        let mut x = words.forward(&tokens)?;
        for block in &blocks {
            let (block, device) = (block.clone(), device.clone());
            x = match has("checkpoint") {
                true => checkpoint(
                    move |x| block.forward(&x.to_device(&device)?),
                    &x.to_device(shelf)?,
                )?,
                false => block.forward(&x)?,
            };
        }
        head.forward(&x)?.reshape(&[INFER, vocabulary])?.cross_entropy(&tokens.reshape(&[INFER])?)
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
