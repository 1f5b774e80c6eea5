//! Gathers the evidence for `why`, at a moment that the grader names.

mod camera;
mod handles;
mod scene;

pub use camera::Camera;

use crate::session::Sink;
use handles::Examined;
use inner_loops::heap;
use kindling::{Device, inspect};
use record::{
    Action, Aftermath, Cycle, Event, HeapBlock, Inquiry, Moment, Scene, Within, backtrace,
};
use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

/// Handles after this many have no callers, so that a long run is not slowed without end.
const MOST_TRACED: usize = 50_000;

pub struct Investigator {
    inquiry: Inquiry,
    devices: Vec<Device>,
    sink: Sink,
    steps: Cell<Option<usize>>,
    scenes: RefCell<Vec<Scene>>,
    /// Those of the last scene.
    examined: RefCell<Examined>,
    history: RefCell<Vec<Action>>,
    heap: RefCell<Vec<HeapBlock>>,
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
        let found = self.0.examined.borrow().whereabouts(Within::ThreadLocal);
        self.0.sink.send(Event::Whereabouts(found));
    }
}

impl Investigator {
    pub fn start(inquiry: Inquiry, devices: &[Device], sink: &Sink) -> Rc<Self> {
        let this = Rc::new(Self {
            inquiry,
            devices: devices.to_vec(),
            sink: sink.clone(),
            steps: Cell::new(None),
            scenes: RefCell::default(),
            examined: RefCell::default(),
            history: RefCell::default(),
            heap: RefCell::default(),
        });
        for (index, device) in devices.iter().enumerate() {
            let this = this.clone();
            inspect::observe(device, move |event| this.after_event(index, event));
        }
        // This comes first, so that the engine's list of handles outlasts the epilogue.
        let shows_holders = !inquiry.history && !matches!(inquiry.moment, Moment::Heap { .. });
        inspect::trace_handles(if shows_holders { MOST_TRACED } else { 0 });
        let _ = EPILOGUE.with(|epilogue| epilogue.set(Epilogue(this.clone())));
        this
    }

    pub fn after_step(&self, step: usize) {
        self.steps.set(Some(step));
        match self.inquiry.moment {
            Moment::LastStep | Moment::Heap { .. } if step == self.inquiry.last_step => {
                let block = |(bytes, trace): (u64, String)| HeapBlock {
                    bytes,
                    lines: backtrace::own_lines(&trace),
                };
                self.heap.replace(heap::take_noted().into_iter().map(block).collect());
                self.capture(None);
            }
            Moment::LastStep if step == 1 => {
                self.scenes.borrow_mut().push(scene::take(&self.devices).0);
            }
            Moment::Heap { step: traced } => heap::note_blocks(step + 1 == traced),
            _ => {}
        }
    }

    fn after_event(&self, index: usize, event: &inspect::Event) {
        if self.inquiry.history {
            self.history.borrow_mut().extend(scene::action(index, event));
        }
        let stats = self.devices[index].memory_stats();
        let first_time =
            event.action == inspect::Action::Allocate && self.scenes.borrow().is_empty();
        let now = match self.inquiry.moment {
            Moment::Allocated { device, bytes } => {
                first_time && device == index && stats.allocated as u64 >= bytes
            }
            Moment::Reserved { device, bytes } => {
                first_time && device == index && stats.reserved as u64 >= bytes
            }
            Moment::OutOfMemory => event.action == inspect::Action::OutOfMemory,
            _ => false,
        };
        if now {
            // The program may have recovered from an earlier failure.
            self.scenes.borrow_mut().clear();
            self.capture(scene::action(index, event));
        }
    }

    /// Takes the scene that is to be explained.
    fn capture(&self, request: Option<Action>) {
        let (mut scene, examined) = scene::take(&self.devices);
        scene.steps = self.steps.get();
        scene.request = request;
        for action in &*self.history.borrow() {
            scene.devices[action.device].history.push(action.clone());
        }
        self.scenes.borrow_mut().push(scene);
        examined.watch();
        self.examined.replace(examined);

        // A handle that leaves its container before it dies would say nothing of that container.
        if self.inquiry.stop && cfg!(panic = "unwind") && !std::thread::panicking() {
            std::panic::resume_unwind(Box::new(Stop));
        }
    }

    /// Called once `train` has returned.
    pub fn conclude(&self) {
        if self.inquiry.moment == Moment::End {
            self.capture(None);
        }
        self.devices.iter().for_each(inspect::stop_observing);
        let cycles = inspect::break_cycles().into_iter().map(|cycle| Cycle {
            role: cycle.role.to_owned(),
            name: backtrace::code_name(cycle.type_name, inspect::holder_name),
            origin: scene::origin(cycle.origin),
            held_its_owner: cycle.held_its_owner,
            freed: cycle.freed,
        });
        let aftermath = Aftermath {
            cycles: cycles.collect(),
            whereabouts: self.examined.borrow().whereabouts(Within::Program),
            survivors: inspect::census(&[]).roots.iter().map(|root| root.id).collect(),
            heap: self.heap.take(),
            held_in: Vec::new(),
        };
        self.scenes.take().into_iter().for_each(|scene| self.sink.send(Event::Scene(scene)));
        self.sink.send(Event::Aftermath(aftermath));
    }
}
