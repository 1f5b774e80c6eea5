//! Seeded random programs.

use crate::catalogue::cases;
use crate::device;
use kindling::optim::Optimizer;
use kindling::{Device, ErrorKind, Generator, Result, Tensor, inspect, no_grad};

fn assert_consistent(device: &Device) {
    let (stats, segments) = (device.memory_stats(), inspect::segments(device));
    for segment in &segments {
        let mut end = 0;
        for block in &segment.blocks {
            assert_eq!(block.address.offset, end, "blocks overlap or leave a gap");
            assert!(block.requested <= block.size && block.size % 512 == 0);
            end += block.size;
        }
        assert_eq!(end, segment.size);
        assert!(
            segment.blocks.windows(2).all(|pair| pair[0].origin.or(pair[1].origin).is_some()),
            "free neighbours did not merge"
        );
    }
    let used = || {
        segments.iter().flat_map(|segment| &segment.blocks).filter(|block| block.origin.is_some())
    };
    assert_eq!(stats.requested, used().map(|block| block.requested).sum::<usize>());
    assert_eq!(stats.allocated, used().map(|block| block.size).sum::<usize>());
    assert_eq!(stats.reserved, segments.iter().map(|segment| segment.size).sum::<usize>());
    // Between ops there is no working memory, so the census finds a holder for every block.
    let holds = inspect::census(std::slice::from_ref(device)).holds.remove(0);
    assert!(
        used().all(|block| holds.contains_key(&block.address)) && holds.len() == used().count()
    );
}

#[test]
fn cpu_only_blocks_never_overlap_and_the_counters_add_up() {
    for seed in 0..12 {
        let device = Device::dry();
        device.set_capacity(150 << 20);
        let (rng, mut live) = (Generator::new(seed, &device), Vec::new());
        for _ in 0..250 {
            match rng.below(10) {
                0 => device.empty_cache(),
                1..5 if !live.is_empty() => drop(live.swap_remove(rng.below(live.len()))),
                _ => live.extend(Tensor::zeros(&[rng.below(2 << rng.below(23))], &device).ok()),
            }
            assert!(device.memory_stats().reserved <= 150 << 20);
            assert_consistent(&device);
        }
    }
}

#[test]
fn cpu_only_a_request_takes_the_best_fit_among_few_gaps_and_among_many() -> Result<()> {
    for count in [4, 60] {
        let device = Device::dry();
        let blocks = |count: usize| Tensor::zeros(&[count * 128], &device);
        // Gaps of `count` blocks down to one, with a live block after each.
        let pairs = (1..=count).rev().map(|size| Ok((blocks(size)?, blocks(1)?)));
        let (gaps, _walls): (Vec<_>, Vec<_>) = pairs.collect::<Result<_>>()?;
        drop(gaps);

        let _fillers: Vec<_> = (1..=count).map(blocks).collect::<Result<_>>()?;
        let segments = inspect::segments(&device);
        let free = segments[0].blocks.iter().filter(|block| block.origin.is_none());
        assert_eq!((segments.len(), free.count()), (1, 1), "only the segment's end is free");
        assert_consistent(&device);
    }
    Ok(())
}

fn random_step(rng: &Generator, live: &mut Vec<Tensor>, optimizer: &Optimizer) -> Result<()> {
    let (a, b) = (live[rng.below(live.len())].clone(), live[rng.below(live.len())].clone());
    let _guard = (rng.below(8) == 0).then(no_grad);
    let made = match rng.below(14) {
        0 => a.add(&b)?,
        1 => a.mul(&b)?.tanh()?,
        2 => a.matmul(&b)?,
        3 => a.transpose(0, 1)?,
        4 => a.softmax(1)?,
        5 => a.detach(),
        6 => Tensor::cat([&a, &b], 0)?.narrow(0, 5, 16)?,
        7 => kindling::checkpoint(|x| x.sigmoid()?.exp(), &a)?,
        8 => return a.mse_loss(&b)?.backward(),
        9 => return a.sum()?.backward_retain_graph(),
        10 => return optimizer.step(),
        11 => {
            optimizer.zero_grad();
            return Ok(());
        }
        _ => {
            live.swap_remove(rng.below(live.len()));
            a
        }
    };
    live.push(made);
    Ok(())
}

#[test]
fn a_dropped_program_gives_everything_back_also_after_errors() {
    let (device, mut kinds) = (device(), Vec::new());
    // Without caching, a capacity can bite after any number of bytes.
    device.set_caching(false);
    for seed in 0..40 {
        device.set_capacity(4096 + 700 * seed as usize);
        let rng = Generator::new(seed, &device);
        let leaf = |_| rng.normal(&[16, 16]).unwrap().requires_grad_(true).unwrap();
        let mut live: Vec<_> = (0..3).map(leaf).collect();
        let optimizer = Optimizer::adam(live.clone(), 0.01).unwrap();
        kinds.extend(
            (0..60)
                .filter_map(|_| random_step(&rng, &mut live, &optimizer).err())
                .map(|error| error.kind()),
        );
        drop((live, optimizer));
        assert_eq!((device.memory_stats().reserved, inspect::live_nodes()), (0, 0), "seed {seed}");
    }
    let expected = [
        ErrorKind::OutOfMemory,
        ErrorKind::GraphFreed,
        ErrorKind::ModifiedInPlace,
        ErrorKind::NoGraph,
    ];
    assert!(
        expected.iter().all(|kind| kinds.contains(kind))
            && kinds.iter().all(|kind| expected.contains(kind))
    );
}

#[test]
fn cpu_only_the_census_accounts_for_every_block_of_a_random_program() {
    for seed in 0..20 {
        let device = Device::cpu();
        let rng = Generator::new(seed, &device);
        let mut live = vec![rng.normal(&[16, 16]).unwrap().requires_grad_(true).unwrap()];
        let optimizer = Optimizer::adam(live.clone(), 0.01).unwrap();
        for _ in 0..60 {
            let _ = random_step(&rng, &mut live, &optimizer);
            assert_consistent(&device);
        }
    }
}

#[test]
fn cpu_only_running_out_of_memory_at_any_point_of_any_op_leaks_nothing() {
    for case in cases(3, 4) {
        let device = Device::cpu();
        device.set_caching(false);
        device.set_workspace_size(0);
        let attempt = || {
            let leaf = |shape: &Vec<usize>| Tensor::zeros(shape, &device)?.requires_grad_(true);
            (case.run)(&case.shapes.iter().map(leaf).collect::<Result<Vec<_>>>()?)?
                .sum()?
                .backward()
        };
        for capacity in (0..).step_by(4) {
            device.set_capacity(capacity);
            let result = attempt();
            assert_eq!(
                (device.memory_stats().reserved, inspect::live_nodes()),
                (0, 0),
                "{}",
                case.name
            );
            match result {
                Ok(()) => break,
                Err(error) => assert_eq!(error.kind(), ErrorKind::OutOfMemory, "{error}"),
            }
        }
    }
}

/// Every op, on shapes that are wrong, empty or of the wrong type: an error or a result, never a
/// panic and, on the stand-in, never a touch of a guard page.
#[test]
fn no_shape_makes_an_op_panic() {
    let device = crate::strict_device();
    let rng = Generator::new(3, &device);
    let (mut errors, mut results) = (0, 0);
    for case in cases(3, 4)
        .iter()
        .filter(|case| !case.name.starts_with("cross") && case.name != "embedding")
    {
        for _ in 0..40 {
            let mangle = |shape: &Vec<usize>| {
                let mut shape: Vec<_> = shape
                    .iter()
                    .map(|&size| if rng.below(4) == 0 { rng.below(3) } else { size })
                    .collect();
                shape.truncate(shape.len() - usize::from(rng.below(12) == 0));
                if rng.below(15) == 0 {
                    Tensor::zeros_i64(&shape, &device)
                } else {
                    rng.normal(&shape)?.requires_grad_(true)
                }
            };
            let inputs: Vec<_> = case.shapes.iter().map(mangle).collect::<Result<_>>().unwrap();
            match (case.run)(&inputs).and_then(|output| output.sum()?.backward()) {
                Ok(()) => results += 1,
                Err(_) => errors += 1,
            }
        }
    }
    assert!(errors > 200 && results > 200, "{errors} errors, {results} results");
}
