//! Gathers the evidence for `why`, at the moments that the grader names.

mod capture;
mod handles;
mod tracer;

pub use tracer::Tracer;

use crate::session::Sink;
use handles::Examined;
use inner_loops::heap;
use kindling::{Device, inspect};
use record::{
    Action, Allocation, Capture, CaptureRequest, Cycle, Event, HeapBlock, Moment, TeardownReport,
    Within, backtrace,
};
use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

/// Handles after this many have no callers, so that a long run is not slowed without end.
const MOST_TRACED: usize = 50_000;

pub struct Investigator {
    request: CaptureRequest,
    devices: Vec<Device>,
    sink: Sink,
    steps: Cell<Option<usize>>,
    captures: RefCell<Vec<Capture>>,
    /// The handles of the last capture.
    examined: RefCell<Examined>,
    history: RefCell<Vec<Action>>,
}

/// What the program is unwound with, once its moment has come.
pub struct Stop;

/// Reports the handles that die with the program's own thread-locals. Those are made after this
/// one, and so are dropped before it.
struct Epilogue(Rc<Investigator>);

thread_local! {
    static EPILOGUE: OnceCell<Epilogue> = const { OnceCell::new() };
}

impl Drop for Epilogue {
    fn drop(&mut self) {
        let found = self.0.examined.borrow().retainer_paths(Within::ThreadLocal);
        self.0.sink.send(Event::RetainerPaths(found));
    }
}

impl Investigator {
    pub fn start(request: CaptureRequest, devices: &[Device], sink: &Sink) -> Rc<Self> {
        let is_of_the_heap = |moment: &Moment| matches!(moment, Moment::Heap { .. });
        let shows_holders = !request.history && !request.moments.iter().any(is_of_the_heap);
        let this = Rc::new(Self {
            request,
            devices: devices.to_vec(),
            sink: sink.clone(),
            steps: Cell::new(None),
            captures: RefCell::default(),
            examined: RefCell::default(),
            history: RefCell::default(),
        });
        for (index, device) in devices.iter().enumerate() {
            let this = this.clone();
            inspect::observe(device, move |event| this.after_event(index, event));
        }
        // This comes first, so that the engine's list of handles outlasts the epilogue.
        inspect::trace_handles(if shows_holders { MOST_TRACED } else { 0 });
        let _ = EPILOGUE.with(|epilogue| epilogue.set(Epilogue(this.clone())));
        this
    }

    pub fn after_step(&self, step: usize) {
        self.steps.set(Some(step));
        for &moment in &self.request.moments {
            match moment {
                Moment::AfterStep { step: due } | Moment::Heap { last_step: due, .. }
                    if step == due =>
                {
                    self.capture(moment, None);
                }
                Moment::Heap { step: traced, .. } => heap::note_blocks(step + 1 == traced),
                _ => {}
            }
        }
    }

    fn after_event(&self, index: usize, event: &inspect::Event) {
        if self.request.history {
            self.history.borrow_mut().extend(capture::action(index, event));
        }
        let stats = self.devices[index].memory_stats();
        for &moment in &self.request.moments {
            let is_taken = self.captures.borrow().iter().any(|it| it.moment == moment);
            let is_first = event.action == inspect::Action::Allocate && !is_taken;
            let has_come = match moment {
                Moment::Allocated { device, bytes } => {
                    is_first && device == index && stats.allocated as u64 >= bytes
                }
                Moment::Reserved { device, bytes } => {
                    is_first && device == index && stats.reserved as u64 >= bytes
                }
                Moment::OutOfMemory => event.action == inspect::Action::OutOfMemory,
                _ => false,
            };
            if has_come {
                // The program may have recovered from an earlier OOM.
                self.captures.borrow_mut().retain(|it| it.moment != moment);
                self.capture(moment, Some(capture::allocation(index, event)));
            }
        }
    }

    fn capture(&self, moment: Moment, allocation: Option<Allocation>) {
        let block = |(bytes, trace): (u64, String)| HeapBlock {
            bytes,
            lines: backtrace::own_lines(&trace),
        };
        let heap = heap::take_noted().into_iter().map(block).collect();
        let (capture, examined) = capture::take(moment, &self.devices);
        let mut capture = Capture { steps: self.steps.get(), allocation, heap, ..capture };
        for action in &*self.history.borrow() {
            capture.devices[action.device].history.push(action.clone());
        }
        self.captures.borrow_mut().push(capture);

        // The last moment is the one to be explained. An earlier one is only compared with it.
        if self.request.moments.last() == Some(&moment) {
            examined.watch();
            self.examined.replace(examined);
            // If the program ran on, a handle could leave its container before it is dropped.
            if self.request.unwind && cfg!(panic = "unwind") && !std::thread::panicking() {
                std::panic::resume_unwind(Box::new(Stop));
            }
        }
    }

    /// Called once `train` has returned.
    pub fn conclude(&self) {
        if self.request.moments.contains(&Moment::End) {
            self.capture(Moment::End, None);
        }
        self.devices.iter().for_each(inspect::stop_observing);
        let cycles = inspect::break_cycles().into_iter().map(|cycle| Cycle {
            role: cycle.role.to_owned(),
            name: backtrace::code_name(cycle.type_name, inspect::holder_name),
            origin: capture::origin(cycle.origin),
            held_its_owner: cycle.held_its_owner,
            freed: cycle.freed,
        });
        let teardown = TeardownReport {
            cycles: cycles.collect(),
            retainer_paths: self.examined.borrow().retainer_paths(Within::Program),
            survivors: inspect::census(&[]).roots.iter().map(|root| root.id).collect(),
        };
        self.captures
            .take()
            .into_iter()
            .for_each(|capture| self.sink.send(Event::Capture(capture)));
        self.sink.send(Event::Teardown(teardown));
    }
}
