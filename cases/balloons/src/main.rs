//! Teaches a fleet of weather balloons to hold their height, with an actor and a critic.

mod agent;
mod logbook;
mod replay;
mod sky;

use agent::Agent;
use kindling::Result;
use lab::Lab;
use logbook::Logbook;
use replay::{Replay, Transition};
use sky::Sky;
use std::process::ExitCode;

/// Names the random streams of this run.
const RUN: u32 = 100000;
const STEPS: usize = 24;
const STEPS_BETWEEN_TRIALS: usize = 4;
const TRIAL_MINUTES: usize = 20;

fn main() -> ExitCode {
    lab::run(train)
}

/// Flies for a minute, with some noise on the burners so that the critic sees other choices too.
fn explore(agent: &Agent, sky: &mut Sky) -> Result<Transition> {
    let _guard = kindling::no_grad();
    let before = sky.observe()?;
    let burn = agent.act(&before)?.add(&sky.gusts()?)?;
    let reward = sky.advance(&burn.detach())?;
    Ok(Transition { before, burn, reward, after: sky.observe()? })
}

/// The mean reward of a flight with no noise on the burners.
fn trial(agent: &Agent, mut sky: Sky) -> Result<f32> {
    let _quiet = kindling::no_grad();
    let mut total = 0.0;
    for _ in 0..TRIAL_MINUTES {
        let burn = agent.act(&sky.observe()?)?;
        total += sky.advance(&burn)?.mean()?.item()?;
    }
    Ok(total / TRIAL_MINUTES as f32)
}

fn train(lab: &Lab) -> Result<()> {
    let mut agent = Agent::new(&lab.rng(&format!("agent {RUN}")))?;
    let mut sky = Sky::new(lab.rng(&format!("sky {RUN}")))?;
    let mut replay = Replay::new(lab.rng(&format!("replay {RUN}")));
    let mut logbook = Logbook::new(lab.device())?;

    for step in lab.steps(1..=STEPS) {
        replay.push(explore(&agent, &mut sky)?);
        logbook.note_surprise(&agent.teach_critic(replay.sample())?)?;
        logbook.note_promise(&agent.teach_actor(replay.sample())?)?;
        agent.follow()?;
        if step % STEPS_BETWEEN_TRIALS == 0 {
            logbook.note_trial(trial(&agent, Sky::new(lab.rng(&format!("trial {step}")))?)?);
        }
    }

    println!("the best trial earned {:.3} a minute", logbook.best_trial());
    lab.report("mean_surprise", logbook.mean_surprise()?);
    lab.report("promise", logbook.promise()?);
    Ok(())
}
