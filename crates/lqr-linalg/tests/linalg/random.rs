use lqr_linalg::{BatchNormalGenerator, Rng, derive_seed};

#[test]
fn lane_normals_are_standard_normal() {
    let seeds: Vec<u64> = (0..16).map(|lane| derive_seed(1, lane)).collect();
    let (mut normals, mut draws) = (BatchNormalGenerator::new(&seeds, 3), Vec::new());
    for _ in 0..100_000 {
        draws.extend(normals.draw().iter().flat_map(|lanes| lanes.0));
    }
    let count = draws.len() as f64;
    // Φ from Abramowitz and Stegun's tables.
    for (x, probability) in [
        (0.0, 0.5),
        (0.5, 0.691_462),
        (1.0, 0.841_345),
        (2.0, 0.977_250),
        (3.0, 0.998_650),
        (4.0, 0.999_968_3),
    ] {
        for sign in [1.0, -1.0] {
            let fraction = draws.iter().filter(|&&draw| sign * draw < x).count() as f64 / count;
            assert!(
                (fraction - probability).abs()
                    < 4.0 * (probability * (1.0 - probability) / count).sqrt(),
                "{x}: {fraction}"
            );
        }
    }
    // Neighbouring lanes, the two halves of a pair, and the next pair are uncorrelated, as are their squares.
    for lag in [1, 16, 32] {
        let mean = |f: fn(f64) -> f64| {
            draws.iter().zip(&draws[lag..]).map(|(&a, &b)| f(a) * f(b)).sum::<f64>() / count
        };
        assert!(mean(|x| x).abs() < 4.0 / count.sqrt());
        assert!(mean(|x| x * x - 1.0).abs() < 8.0 / count.sqrt());
    }
}

#[test]
fn a_stream_does_not_depend_on_its_lane() {
    let (mut alone, mut third) =
        (BatchNormalGenerator::new(&[9], 2), BatchNormalGenerator::new(&[1, 2, 9], 2));
    for _ in 0..100 {
        assert_eq!(alone.draw()[1].0[0], third.draw()[1].0[2]);
    }
}

#[test]
fn geometric_samples_have_the_expected_mean() {
    let mut rng = Rng::new(4);
    let mean = (0..100_000).map(|_| rng.sample_geometric(0.25) as f64).sum::<f64>() / 1e5;
    assert!((mean - 4.0).abs() < 0.05);
    assert_eq!((rng.sample_geometric(1.0), rng.sample_geometric(0.0)), (1, u64::MAX));
}
