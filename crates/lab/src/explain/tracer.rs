//! Takes a capture at each allocation of some steps. The book plays these one after another.

use super::capture;
use crate::session::Sink;
use kindling::{Device, inspect};
use record::{Allocation, Capture, Event, Moment, Trace};
use std::cell::Cell;
use std::rc::Rc;

pub struct Tracer {
    trace: Trace,
    device: Device,
    sink: Sink,
    /// The step that is under way.
    step: Cell<usize>,
}

impl Tracer {
    pub fn start(trace: Trace, device: &Device, sink: &Sink) -> Rc<Self> {
        let tracer =
            Rc::new(Self { trace, device: device.clone(), sink: sink.clone(), step: Cell::new(0) });
        let observer = tracer.clone();
        inspect::observe(device, move |event| {
            let moment = match event.action {
                inspect::Action::OutOfMemory => Moment::OutOfMemory,
                inspect::Action::Allocate if event.size as u64 >= trace.least_bytes => {
                    let bytes = observer.device.memory_stats().allocated as u64;
                    Moment::Allocated { device: 0, bytes }
                }
                _ => return,
            };
            observer.capture(moment, Some(capture::allocation(0, event)));
        });
        tracer
    }

    pub fn after_step(&self) {
        self.capture(Moment::AfterStep { step: self.step.get() }, None);
        self.step.set(self.step.get() + 1);
    }

    pub fn stop(&self) {
        inspect::stop_observing(&self.device);
    }

    fn capture(&self, moment: Moment, allocation: Option<Allocation>) {
        let step = self.step.get();
        if (self.trace.first_step..=self.trace.last_step).contains(&step) {
            // The blocks say enough. The handles and the graph would only make the record long.
            let devices = capture::take(moment, std::slice::from_ref(&self.device)).0.devices;
            let steps = step.checked_sub(1);
            let capture = Capture { moment, steps, devices, allocation, ..Capture::default() };
            self.sink.send(Event::Capture(capture));
        }
    }
}
