use lqr_linalg::{Cholesky, Eigenvalue, Inverse, Matrix, Rng};

const SIZES: [usize; 13] = [1, 2, 3, 4, 5, 8, 11, 13, 17, 24, 37, 70, 135];

fn naive_product(a: &Matrix, b: &Matrix) -> Matrix {
    Matrix::from_fn(a.rows(), b.cols(), |i, j| (0..a.cols()).map(|k| a[(i, k)] * b[(k, j)]).sum())
}

#[test]
fn products_match_the_definition() {
    let mut rng = Rng::new(1);
    for (rows, inner, cols) in
        SIZES.into_iter().flat_map(|n| [(n, n, n), (n, 3, 6), (2, n, 7), (6, 5, n)])
    {
        let (a, b) = (rng.normal_matrix(rows, inner), rng.normal_matrix(inner, cols));
        let (start, exact) = (rng.normal_matrix(rows, cols), naive_product(&a, &b));
        assert!((&a * &b).distance(&exact) < 1e-11);
        let mut sum = start.clone();
        sum.add_product(-2.0, &a, b.transpose().t());
        assert!(sum.distance(&(&start - &(&exact * 2.0))) < 1e-11);
        let mut y = vec![1.0; rows];
        a.mul_vec(b.col(0), &mut y);
        assert!(lqr_linalg::vector::distance(&y, exact.col(0)) < 1e-11);
        let form = lqr_linalg::vector::dot(start.col(0), exact.col(0));
        assert!((a.bilinear(start.col(0), b.col(0)) - form).abs() < 1e-11);
    }
}

#[test]
fn factorizations_solve_their_systems() {
    let mut rng = Rng::new(2);
    for n in SIZES {
        let (a, x) = (rng.normal_matrix(n, n), rng.normal_matrix(3, n));
        let mut inverse = a.clone();
        Inverse::new(n).invert(&mut inverse).unwrap();
        assert!((&a * &inverse).distance(&Matrix::identity(n)) < 1e-9);
        let definite = &(&a * &a.transpose()) + &Matrix::identity(n);
        let (mut factor, mut solved) = (Cholesky::new(n), &x * &definite);
        factor.factor(&definite).unwrap();
        factor.right_solve(&mut solved);
        assert!(solved.distance(&x) < 1e-10);
        let mut column = definite.col(0).to_vec();
        factor.solve(&mut column);
        assert!(lqr_linalg::vector::distance(&column, Matrix::identity(n).col(0)) < 1e-10);
    }
}

#[test]
fn singular_matrices_are_reported_and_have_square_roots() {
    let singular = Matrix::from([[1.0, 2.0, 0.0], [2.0, 4.0, 0.0], [0.0, 0.0, 9.0]]);
    assert!(Cholesky::new(3).factor(&singular).is_err());
    assert!(Inverse::new(3).invert(&mut singular.clone()).is_err());
    let root = Cholesky::square_root(&singular);
    assert!((&root * &root.transpose()).distance(&singular) < 1e-14);
}

#[test]
fn an_overflow_leaves_the_padding_zero() {
    let mut matrix = Matrix::zeros(1, 1);
    matrix.set_product(&[[1.0]].into(), &Matrix::from([[f64::INFINITY]]));
    assert!(!matrix.is_finite());
    matrix[(0, 0)] = 2.0;
    assert_eq!(matrix.norm(), 2.0);
}

#[test]
fn flat_slices_round_trip_and_wrong_lengths_are_errors() {
    let matrix = Matrix::from([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]);
    assert_eq!(matrix.to_row_major(), [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
    assert_eq!(Matrix::from_row_major(2, 3, &matrix.to_row_major()).unwrap(), matrix);
    assert_eq!(Matrix::from_column_major(2, 3, &[1.0, 4.0, 2.0, 5.0, 3.0, 6.0]).unwrap(), matrix);
    let message = Matrix::from_row_major(2, 2, &[1.0]).unwrap_err().to_string();
    assert!(message.contains("length 1, expected 2×2"), "{message}");
    assert!(Matrix::from_column_major(usize::MAX, 2, &[1.0]).is_err());
    let message = Matrix::from_rows(&[vec![1.0], vec![1.0, 2.0]]).unwrap_err().to_string();
    assert!(message.contains("row 2 has length 2"), "{message}");
}

#[test]
fn display_aligns_columns() {
    let matrix = Matrix::from([[1.0, -2.5], [30.0, 1e-20]]);
    assert_eq!(matrix.to_string(), "[ 1.0   -2.5]\n[30.0  1e-20]");
    assert_eq!(format!("{matrix:.2}"), "[ 1.00  -2.50]\n[30.00   0.00]");
}

#[test]
fn transposes_and_symmetric_parts_match_the_definition() {
    let mut rng = Rng::new(3);
    for n in SIZES {
        let (tall, mut square) = (rng.normal_matrix(n, 6), rng.normal_matrix(n, n));
        assert_eq!(tall.transpose(), Matrix::from_fn(6, n, |i, j| tall[(j, i)]));
        let expected = Matrix::from_fn(n, n, |i, j| 0.5 * (square[(i, j)] + square[(j, i)]));
        square.symmetrize();
        assert_eq!(square, expected);
    }
}

#[test]
fn empty_products_are_zero() {
    for (rows, inner, cols) in [(0, 3, 2), (2, 3, 0), (2, 0, 3), (9, 0, 9), (0, 0, 0)] {
        let (a, b) = (Matrix::zeros(rows, inner), Matrix::zeros(inner, cols));
        let mut product = Matrix::from_fn(rows, cols, |_, _| 1.0);
        product.set_product(&a, b.transpose().t());
        assert_eq!(
            (&product, &(&a * &b)),
            (&Matrix::zeros(rows, cols), &Matrix::zeros(rows, cols))
        );
    }
}

#[test]
fn eigenvalues_match_faer_on_well_scaled_matrices() {
    let mut rng = Rng::new(4);
    for trial in 0..2000 {
        let n = if trial % 101 == 0 { 70 } else { 1 + trial % 18 };
        let cycle = Matrix::from_fn(n, n, |i, j| f64::from((i + 1) % n == j));
        let matrix = match trial / 18 % 4 {
            0 => rng.normal_matrix(n, n),
            1 => &Matrix::identity(n) + &(&rng.normal_matrix(n, n) * 1e-6),
            2 => Matrix::from_fn(n, n, |i, j| {
                f64::from(i == j || rng.uniform() < 0.2) * rng.normal()
            }),
            _ => cycle,
        };
        let (actual, expected) = (matrix.eigenvalues(), matrix.as_faer().eigenvalues().unwrap());
        assert!(actual.len() == n && actual.is_sorted_by(|a, b| a.norm() >= b.norm()));
        for (values, others) in [(&actual, &expected), (&expected, &actual)] {
            let is_matched =
                |value| others.iter().any(|other| Eigenvalue::norm(value - other) < 1e-10);
            assert!(values.iter().all(is_matched), "trial {trial}");
        }
    }
}

#[test]
fn in_place_operations_allocate_nothing_on_a_new_thread() {
    let (a, mut result) = (Rng::new(5).normal_matrix(150, 150), Matrix::identity(150));
    let (mut cholesky, mut inverse) = (Cholesky::new(150), Inverse::new(150));
    let run = move || {
        result.add_product(1.0, &a, a.t());
        cholesky.factor(&result).unwrap();
        inverse.invert(&mut result).unwrap();
        cholesky.right_solve(&mut result);
    };
    assert_eq!(
        std::thread::spawn(|| allocation_counter::measure(run)).join().unwrap().count_total,
        0
    );
}

#[test]
#[cfg(all(feature = "nalgebra", feature = "ndarray"))]
fn nalgebra_and_ndarray_conversions_keep_each_entry() {
    let matrix = Matrix::from([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]);
    let array = ndarray::array![[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]];
    assert_eq!(
        (Matrix::from(&array), Matrix::from(array.t())),
        (matrix.clone(), matrix.transpose())
    );
    assert_eq!(ndarray::Array2::from(&matrix), array);
    let fixed = nalgebra::Matrix2x3::new(1.0, 2.0, 3.0, 4.0, 5.0, 6.0);
    assert_eq!(Matrix::from(fixed), matrix);
    assert_eq!(nalgebra::DMatrix::from(&matrix), fixed);
}
