//! Takes a scene at each request of some steps. The book plays these one after another.

use super::scene;
use crate::session::Sink;
use kindling::{Device, inspect};
use record::{Action, Event, Film, Scene};
use std::cell::Cell;
use std::rc::Rc;

pub struct Camera {
    film: Film,
    device: Device,
    sink: Sink,
    /// The one that is under way.
    step: Cell<usize>,
}

impl Camera {
    pub fn start(film: Film, device: &Device, sink: &Sink) -> Rc<Self> {
        let camera =
            Rc::new(Self { film, device: device.clone(), sink: sink.clone(), step: Cell::new(0) });
        let observer = camera.clone();
        inspect::observe(device, move |event| {
            let is_large = event.size as u64 >= film.least_bytes;
            let is_wanted = event.action == inspect::Action::Allocate && is_large;
            if is_wanted || event.action == inspect::Action::OutOfMemory {
                observer.shoot(scene::action(0, event));
            }
        });
        camera
    }

    pub fn after_step(&self) {
        self.shoot(None);
        self.step.set(self.step.get() + 1);
    }

    pub fn stop(&self) {
        inspect::stop_observing(&self.device);
    }

    fn shoot(&self, request: Option<Action>) {
        let step = self.step.get();
        if (self.film.first_step..=self.film.last_step).contains(&step) {
            // The blocks say enough. The handles and the graph would only make the record long.
            let devices = scene::take(std::slice::from_ref(&self.device)).0.devices;
            let steps = step.checked_sub(1);
            self.sink.send(Event::Scene(Scene { steps, devices, request, ..Scene::default() }));
        }
    }
}
