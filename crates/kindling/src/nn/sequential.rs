//! Layers one after another.

use super::{Hooks, Module, Parts};
use crate::{Device, Result, Tensor, origin};
use std::rc::Rc;

/// Feeds each layer's output to the next, and drops it as soon as that has run.
///
/// ```
/// # use kindling::{nn::*, *};
/// # let device = Device::cpu();
/// # let rng = Generator::new(0, &device);
/// let model = Sequential::new().push(Linear::new(4, 8, &rng)?).push(Relu).push(Linear::new(8, 2, &rng)?);
/// assert_eq!(model.forward(&rng.normal(&[5, 4])?)?.shape(), [5, 2]);
/// assert_eq!(model.layers()[2].parameters().len(), 2);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Sequential {
    layers: Vec<Rc<dyn Module>>,
    hooks: Hooks,
}

impl Sequential {
    /// No layers yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a layer at the end.
    pub fn push(mut self, layer: impl Module + 'static) -> Self {
        self.layers.push(Rc::new(layer));
        self
    }

    /// The layers, in order.
    pub fn layers(&self) -> &[Rc<dyn Module>] {
        &self.layers
    }
}

impl Module for Sequential {
    #[track_caller]
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        let call = origin::begin("Sequential");
        let mut y = None;
        for layer in &self.layers {
            // The layer before may have been the user's own, with lines of its own.
            origin::resume(call);
            y = Some(Module::forward(&**layer, y.as_ref().unwrap_or(x))?);
        }
        self.hooks.run(self, x, y.unwrap_or_else(|| x.clone()))
    }

    fn parts(&self) -> Parts<'_> {
        let layers = self.layers.iter().enumerate();
        layers.fold(Parts::new().hooks(&self.hooks), |parts, (index, layer)| {
            parts.child(&index.to_string(), layer)
        })
    }

    fn replicate(&self, device: &Device) -> Result<Rc<dyn Module>> {
        let layers =
            self.layers.iter().map(|layer| layer.replicate(device)).collect::<Result<_>>()?;
        Ok(Rc::new(Self { layers, hooks: self.hooks.clone() }))
    }
}
