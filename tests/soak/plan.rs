//! Which faults come when.

use crate::arguments::Arguments;
use crate::fault::Fault;
use crate::phase::Phase;

/// One episode, with one step for each phase or fewer.
#[derive(Debug)]
pub(crate) struct Plan {
    pub(crate) seed: u64,
    pub(crate) steps: Vec<(Fault, Phase)>,
}

/// A Latin square: any run of as many steps as there are kinds has each kind once, and as many episodes as there are
/// kinds have each kind in each phase.
pub(crate) fn draw(arguments: &Arguments) -> Vec<Plan> {
    let (mut random, mut kinds) = (fastrand::Rng::with_seed(arguments.seed), arguments.kinds.clone());
    let mut steps = Vec::new();
    while steps.len() < arguments.faults {
        random.shuffle(&mut kinds);
        // With a number of kinds that the phases divide, the cycles would stay in step.
        let shifts = kinds.len() % Phase::ALL.len() == 0;
        for at in 0..kinds.len() * Phase::ALL.len() {
            let shift = if shifts { at / kinds.len() } else { 0 };
            steps.push((kinds[(at + shift) % kinds.len()], Phase::ALL[at % Phase::ALL.len()]));
        }
    }
    let episodes = steps[..arguments.faults].chunks(Phase::ALL.len());
    episodes.map(|steps| Plan { seed: random.u64(..), steps: steps.to_vec() }).collect()
}
