use lqr_core::{Plant, Rng, vector};
use sysid::{ParameterSet, Parameterization};

use crate::{sample_normals, sample_plant};

#[test]
fn parameters_and_plants_agree() {
    let mut rng = Rng::new(1);
    let offset = sample_plant(&mut rng, 3, 2);
    let basis: Vec<Plant> = (0..4).map(|_| sample_plant(&mut rng, 3, 2)).collect();
    let family = Parameterization::new(offset.clone(), &basis).unwrap();
    let parameters = sample_normals(&mut rng, 4, 1.0);
    let mut plant = offset.clone();
    basis.iter().zip(&parameters).for_each(|(matrix, &value)| plant.add_scaled(value, matrix));
    assert!(family.plant(&parameters).unwrap().distance(&plant) < 1e-14);

    let mut actual = [0.0; 4];
    family.locate(&plant, &mut actual);
    assert!(vector::distance(&actual, &parameters) < 1e-12);
}

#[test]
fn listed_entries_replace_the_known_ones() {
    let known = Plant::new([[1.0, 2.0], [3.0, 4.0]], [[5.0], [6.0]]).unwrap();
    let family = Parameterization::entries(&known, &[(1, 2), (0, 1)]).unwrap();
    let expected = Plant::new([[1.0, 8.0], [3.0, 4.0]], [[5.0], [7.0]]).unwrap();
    assert_eq!(family.plant(&[7.0, 8.0]).unwrap(), expected);
    let all = Parameterization::unstructured(2, 1).unwrap();
    assert_eq!(all.plant(&[1.0, 3.0, 2.0, 4.0, 5.0, 6.0]).unwrap(), known);
}

#[test]
fn invalid_families_and_sets_are_named_in_the_error() {
    let plant = Plant::new([[0.5]], [[1.0]]).unwrap();
    let twice = Plant::new([[1.0]], [[2.0]]).unwrap();
    for basis in [vec![], vec![plant.clone(), twice], vec![Plant::zeros(2, 1)]] {
        assert_eq!(Parameterization::new(plant.clone(), &basis).unwrap_err().name(), Some("basis"));
    }
    for unknown in [&[][..], &[(0, 2)], &[(0, 0), (0, 0)]] {
        assert_eq!(Parameterization::entries(&plant, unknown).unwrap_err().name(), Some("unknown"));
    }
    assert_eq!(ParameterSet::ball(&[f64::NAN], 1.0).unwrap_err().name(), Some("center"));
    assert_eq!(ParameterSet::ball(&[0.0], 0.0).unwrap_err().name(), Some("radius"));
}
